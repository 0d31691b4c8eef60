//! Shows that a node comes back from off, inside a booking that keeps users away from it.

use eridis_engine::{Actor, NodeChange, NodeId, ReservationId, Seconds};
use tonic::Status;

use super::{Api, power, status};
use crate::error::Failure;
use crate::reconciler::machine::Happening;
use crate::reconciler::{Cycle, cycle_timeout};
use crate::stopped;
use crate::trial::{self, give_up};
use crate::writer::Ledger;

/// So that the packet does not come while the node is still going down.
const OFF_FOR: Seconds = Seconds(10);
/// To become ready, to be unused, to go off, and to become ready again.
const TIMEOUTS: u32 = 4;

impl Api {
    pub(super) async fn wake_test(self, actor: Actor, name: String) -> Result<Cycle, Status> {
        let inventory = self.inventory();
        let nodes = inventory.resolve([&*name]).map_err(Failure::from)?;
        let node = nodes.first().ok_or(Failure::Internal)?;
        let refused = |why: &str| status::wake_test_refused(&name, why);
        let timeout = cycle_timeout(&inventory, node).map_err(refused)?;
        if let Some(why) = self.writer.run(move |ledger| Ok(hindrance(ledger, node))).await? {
            return Err(refused(&why));
        }
        let booker = actor.clone();
        let booked = self.writer.run(move |ledger| book(ledger, &booker, node, timeout));
        let id = booked.await?.ok_or_else(|| refused("it is booked; test it when it is free"))?;

        let result = tokio::select! {
            result = self.cycle_when_ready(id, node) => result,
            () = stopped(self.stop.clone()) => Err("the manager was stopped".into()),
        };
        let (reconciler, outcome) = (self.reconciler.clone(), result.clone());
        let finished = self.writer.run(move |ledger| {
            let verdict = match outcome {
                Ok(_) => {
                    power::change(ledger, &actor, &nodes, NodeChange::WakeTested)?;
                    "passed".into()
                }
                Err(why) => format!("failed: {why}"),
            };
            reconciler.with_log(|log| log.add(ledger, nodes, Happening::Tested, &verdict));
            give_up(ledger, id)
        });
        finished.await?;
        result.map_err(|why| status::wake_test_failed(&name, &why))
    }

    async fn cycle_when_ready(&self, id: ReservationId, node: NodeId) -> Result<Cycle, String> {
        let mut seconds = self.writer.power_changes();
        while !self.reconciler.condition(node).ready_for.contains(&id) {
            let lost = self.writer.run(move |ledger| {
                let (state, gone) = (ledger.state(), format!("reservation {id} is over"));
                let aside = state.aside(node).map(|aside| aside.reason.clone());
                Ok(aside.or(state.reservation(id).is_none().then_some(gone)))
            });
            lost.await.map_err(|failure| failure.to_string())?.map_or(Ok(()), Err)?;
            seconds.changed().await.map_err(|_| Failure::Stopping.to_string())?;
        }
        self.reconciler.cycle(id, node, OFF_FOR).await
    }
}

/// Why a test could not pass, with the remedy.
fn hindrance(ledger: &Ledger, node: NodeId) -> Option<String> {
    let state = ledger.state();
    let name = state.inventory().name(node);
    if let Some(aside) = state.aside(node) {
        Some(format!("it is set aside ({}); run `eridis node restore {name}`", aside.reason))
    } else if state.power_paused() || state.is_restored() {
        Some("switching off is paused; run `eridis power resume`".into())
    } else if ledger.clock_in_doubt() {
        Some("the clock is in doubt; check it, then run `eridis clock confirm`".into())
    } else if !state.agents().any(|(other, agent)| agent.resident && other == name) {
        Some("it has no agent; run `eridis agent` on it".into())
    } else {
        None
    }
}

/// `None` if the node is not free for the test within the time that it takes to wake.
fn book(
    ledger: &mut Ledger,
    actor: &Actor,
    node: NodeId,
    timeout: Seconds,
) -> Result<Option<ReservationId>, Failure> {
    let (id, start) = trial::book(ledger, actor, node.into(), timeout * TIMEOUTS + OFF_FOR)?;
    if ledger.state().upcoming(start).any(|other| other.id != id && other.nodes().contains(node)) {
        return give_up(ledger, id).map(|()| None);
    }
    Ok(Some(id))
}
