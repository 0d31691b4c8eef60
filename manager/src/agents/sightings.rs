//! Tells the engine how much of each running booking the agents see in use.

use std::time::Duration;

use eridis_engine::{Actor, Command, Inventory, Reservation, Share, Sighting, Status};
use eridis_proto::v1::{GrantPhase, NodeReport, NodeUseKind};
use itertools::Itertools;

use super::Agents;
use crate::error::Failure;

/// Agents report each change at once, and a use that is over within this may go unseen.
const PERIOD: Duration = Duration::from_secs(10);
/// Bounds the time for which one step holds up the writer.
const AT_ONCE: usize = 256;

impl Agents {
    pub(super) async fn watch_use(&self) {
        let mut had_agents = true;
        loop {
            let warns_after = self.0.writer.roster().inventory.site().reuse.warn_unused;
            let often = warns_after.map(|it| Duration::from_secs(it.0.unsigned_abs()) / 2);
            tokio::time::sleep(often.unwrap_or(PERIOD).min(PERIOD)).await;
            // One more look after the last agent has left ends what it was seen to do.
            let has_agents = self.count().1 > 0;
            if has_agents || had_agents {
                had_agents = self.report_use().await.is_err() || has_agents;
            }
        }
    }

    async fn report_use(&self) -> Result<(), Failure> {
        let writer = &self.0.writer;
        let running =
            writer.run(|it| Ok(it.state().active().map(|it| it.id).collect_vec())).await?;
        for some in running.chunks(AT_ONCE) {
            let (agents, some) = (self.clone(), some.to_vec());
            let reported = writer.run(move |ledger| {
                for id in some {
                    let state = ledger.state();
                    let booking = state.reservation(id).filter(|it| it.status == Status::Active);
                    if let Some(seen) = booking.map(|it| agents.sighting(it, state.inventory())) {
                        ledger.execute(&Actor::System, Command::SeeUse { id, seen })?;
                    }
                }
                Ok(())
            });
            reported.await?;
        }
        Ok(())
    }

    /// An agent speaks of its whole node, so any use counts for every slice on it.
    fn sighting(&self, booking: &Reservation, inventory: &Inventory) -> Sighting {
        let (mut seen, id) = (Sighting::default(), booking.id.to_string());
        let piece = booking.placement.piece();
        let claims = match &booking.run {
            Some(run) => run.under_way().map(|(_, task)| task.slot.claim()).collect(),
            None => booking.placement.claims.clone(),
        };
        for claim in claims.iter().filter(|claim| claim.interval.overlap(piece).is_some()) {
            for node in claim.nodes.iter() {
                let report = self.report(node).filter(|report| report.connected);
                let report =
                    report.as_ref().and_then(|it| it.node()).filter(|it| is_usable(it, &id));
                let Some(NodeReport { uses, .. }) = report else { continue };
                let gpus = match claim.share {
                    Share::Slice(amount) => amount.gpus,
                    Share::Whole => inventory.class(node).map_or(0, |class| class.capacity.gpus),
                };
                seen.watched.nodes += 1;
                seen.watched.gpus += gpus;
                seen.busy.nodes += u32::from(!uses.is_empty());
                seen.busy.gpus +=
                    gpus * u32::from(uses.iter().any(|it| it.kind() == NodeUseKind::Gpu));
            }
        }
        seen
    }
}

/// Nobody is to blame for not using a node that is faulty, or does not let them in yet.
fn is_usable(node: &NodeReport, booking: &str) -> bool {
    let grants = node.access.iter().flat_map(|access| &access.grants);
    let mut own = grants.filter(|grant| grant.reservation_id == booking);
    node.faults.is_empty() && own.all(|it| it.phase() == GrantPhase::Open && !it.owner_shut_out)
}
