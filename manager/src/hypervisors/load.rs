//! Samples the load of VMs, and proposes the packer's moves.

use std::collections::BTreeMap;
use std::sync::Arc;

use eridis_engine::packing::Packer;
use eridis_engine::vm::{LoadRules, Measured, VmCommand, VmId};
use eridis_engine::{Actor, Command, NodeId, Seconds, Time};
use tokio::task::spawn_blocking;

use super::Hypervisors;
use crate::error::Failure;

/// Heat and power are looked at at least this often.
const LIMITS_PERIOD: Seconds = Seconds(20);
/// Each plan avoids the moves that were refused before it. The last is made as far as it can be.
const MOST_PLANS: usize = 8;

#[derive(Default)]
pub(super) struct Balancer {
    /// The sum and the number of each VM's reports since the last sample.
    reports: BTreeMap<VmId, (f64, f64)>,
    measured: Measured,
    packer: Option<(LoadRules, Packer)>,
    next_look: Time,
    next_sample: Time,
}

impl Balancer {
    pub fn add(&mut self, busy: &[(VmId, f64)]) {
        for &(vm, share) in busy {
            let (sum, count) = self.reports.entry(vm).or_default();
            (*sum, *count) = (*sum + share, *count + 1.0);
        }
    }
}

impl Hypervisors {
    fn rules(&self) -> LoadRules {
        self.writer.roster().inventory.site().vms.load
    }

    pub(super) fn celsius(&self, node: NodeId) -> Option<f64> {
        let seen = self.agents.report(node).filter(|seen| seen.connected)?;
        seen.node()?.temperature_celsius.map(f64::from)
    }

    pub(super) async fn follow_load(&mut self) -> Result<(), Failure> {
        let (now, rules) = (self.writer.run(|ledger| Ok(ledger.now())).await?, self.rules());
        if now < self.balancer.next_look {
            return Ok(());
        }
        self.balancer.next_look = now + rules.every.min(LIMITS_PERIOD);
        self.keep_within_limits(now, &rules).await?;
        if now < self.balancer.next_sample {
            return Ok(());
        }
        self.balancer.next_sample = now + rules.every;
        let reports = std::mem::take(&mut self.balancer.reports).into_iter();
        let busy = reports.map(|(vm, (sum, count))| (vm, sum / count)).collect();
        let packs = self.writer.roster().inventory.site().vms.packs_by_load();
        if packs { self.rebalance(rules, busy).await } else { Ok(()) }
    }

    async fn rebalance(
        &mut self,
        rules: LoadRules,
        busy: BTreeMap<VmId, f64>,
    ) -> Result<(), Failure> {
        let floor = Arc::new(self.writer.run(|it| Ok(it.state().floor(it.now()))).await?);
        let mut measured = std::mem::take(&mut self.balancer.measured);
        floor.sample(&mut measured, &busy);
        measured.barred.clear();
        let celsius = self.hosts.keys().filter_map(|&node| Some((node, self.celsius(node)?)));
        measured.celsius = celsius.collect();
        let known = self.balancer.packer.take().filter(|(known, _)| *known == rules);
        let new = || Packer::new(rules.detector, rules.max_celsius.map(f64::from));
        let before = known.map_or_else(new, |(_, packer)| packer);
        for plan in 1..=MOST_PLANS {
            let (floor, mut packer) = (floor.clone(), before.clone());
            let planned =
                spawn_blocking(move || (floor.moves(&mut packer, &measured), packer, measured));
            let moves;
            (moves, packer, measured) = planned.await.map_err(|_| Failure::Internal)?;
            self.balancer.packer = Some((rules, packer));
            let refused = self.writer.run(move |ledger| {
                let command =
                    |&(vm, to, cause): &_| Command::Vm(VmCommand::Migrate { vm, to, cause });
                let (state, now) = (ledger.state(), ledger.now());
                let is_refused = |it: &&_| state.decide(now, &Actor::System, command(it)).is_err();
                let refused: Vec<_> = moves.iter().filter(is_refused).copied().collect();
                for proposal in moves.iter().filter(|_| refused.is_empty() || plan == MOST_PLANS) {
                    if let Err(failure) = ledger.execute(&Actor::System, command(proposal)) {
                        tracing::debug!(vm = %proposal.0, "a move by load is not made: {failure}");
                    }
                }
                Ok(refused)
            });
            let refused = refused.await?;
            if refused.is_empty() {
                break;
            }
            for (vm, to, _) in refused {
                let barred = measured.barred.entry(vm).or_default();
                *barred = barred.union(&to.into());
            }
        }
        self.balancer.measured = measured;
        Ok(())
    }
}
