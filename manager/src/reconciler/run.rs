//! The loop that gives nodes their turns, and makes the calls that come of them.

use std::mem::take;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use eridis_engine::{NodeId, NodeSet};
use futures::FutureExt;
use tokio::sync::broadcast::error::TryRecvError;
use tokio::task::JoinSet;
use tokio::time::Instant;

use super::Reconciler;
use super::machine::Outcome;
use super::wiring::{self, Wiring};
use crate::error::Failure;
use crate::writer::Ledger;

/// Nodes stepped in one job of the writer, so that bookings never wait long behind them.
const SLICE: u32 = 512;

struct Loop {
    reconciler: Reconciler,
    calls: JoinSet<(Arc<Wiring>, Outcome)>,
    /// The nodes whose turn it is.
    due: NodeSet,
    /// Those whose plan has changed. Simulated ones wait here for the next second.
    stirred: NodeSet,
    /// The site or its agents have changed, and the fleet has yet to follow.
    rewired: bool,
}

impl Reconciler {
    /// Runs until it is dropped. The writer's clock drives it, so it has no timer of its own.
    pub async fn run(self) {
        tokio::join!(
            self.give_turns(),
            self.keep_stand_ins(),
            self.keep_routers(),
            self.keep_slurm()
        );
    }

    async fn give_turns(&self) {
        let (writer, agents) = (&self.0.writer, &self.0.agents);
        let (mut plan, mut reports) = (writer.power_changes(), agents.changes());
        plan.mark_changed();
        let mut turns = Loop {
            reconciler: self.clone(),
            calls: JoinSet::new(),
            due: self.fleet().inventory.nodes().clone(),
            stirred: NodeSet::default(),
            rewired: false,
        };
        loop {
            let mut heard = Vec::new();
            tokio::select! {
                biased;
                changed = plan.changed() => if changed.is_err() { return },
                Ok(id) = reports.recv() => heard.push(id),
                Some(Ok(done)) = turns.calls.join_next() => heard.push(turns.finish(done)),
            }
            while let Some(Ok(done)) = turns.calls.try_join_next() {
                heard.push(turns.finish(done));
            }
            // A report that is missed is found within a second anyway.
            while let result @ (Ok(_) | Err(TryRecvError::Lagged(_))) = reports.try_recv() {
                heard.extend(result.ok());
            }
            turns.due = turns.due.union(&heard.into_iter().collect());
            if let Err(failure) = turns.take_turns().await {
                tracing::debug!("the nodes wait for the next second: {failure}");
            }
        }
    }

    pub(super) async fn follow_site(&self) -> Result<(), Failure> {
        let read = self.0.writer.run(|ledger| {
            let (state, inventory) = (ledger.state(), ledger.state().inventory());
            let residents = state.agents().filter(|(_, agent)| agent.resident);
            let homes: NodeSet = residents.filter_map(|(name, _)| inventory.id(name)).collect();
            Ok((inventory.clone(), homes, ledger.now()))
        });
        let (inventory, with_agents, now) = read.await?;
        let old = self.fleet().wirings();
        let wirings = wiring::wire(&inventory, &with_agents, &self.0.drivers, &old);
        self.fleet().rewire(inventory, &with_agents, wirings, now);
        Ok(())
    }
}

impl Loop {
    fn finish(&self, (wiring, outcome): (Arc<Wiring>, Outcome)) -> NodeId {
        let mut fleet = self.reconciler.fleet();
        let node = fleet.watched.get_mut(&wiring.node);
        if let Some(node) = node.filter(|node| Arc::ptr_eq(&node.wiring, &wiring)) {
            node.machine.finish(outcome);
        }
        wiring.node
    }

    async fn take_turns(&mut self) -> Result<(), Failure> {
        let writer = self.reconciler.0.writer.clone();
        let (now, stir) = writer.run(|ledger| Ok((ledger.now(), ledger.take_stir()))).await?;
        let stirred: NodeSet = stir.nodes.iter().collect();
        self.stirred = self.stirred.union(&stirred);
        self.rewired |= stir.rewired;
        if self.rewired {
            self.reconciler.follow_site().await?;
            (self.rewired, self.due) = (false, self.reconciler.fleet().inventory.nodes().clone());
        }
        let more = {
            let mut fleet = self.reconciler.fleet();
            match std::mem::replace(&mut fleet.now, now) == now {
                true => stirred.intersection(&fleet.watched_nodes),
                false => take(&mut self.stirred).union(&fleet.settling).union(&fleet.watched_nodes),
            }
        };
        self.due = self.due.union(&more);
        while !self.due.is_empty() {
            let (slice, reconciler) = (self.due.lowest(SLICE), self.reconciler.clone());
            let rest = self.due.without(&slice);
            let turn = move |ledger: &mut Ledger| {
                let mut fleet = reconciler.fleet();
                // No order goes to a switch that the site has just taken away.
                let is_current = Arc::ptr_eq(&fleet.inventory, ledger.state().inventory());
                Ok(is_current.then(|| fleet.turn(ledger, &reconciler.0.agents, &slice)))
            };
            let decided = Instant::now();
            let Some(calls) = writer.run(turn).await? else { break };
            self.due = rest;
            for (wiring, call) in calls {
                let reconciler = self.reconciler.clone();
                self.calls.spawn(async move {
                    let call = reconciler.perform_in_time(&wiring, call, decided);
                    let done = AssertUnwindSafe(call).catch_unwind();
                    let crashed = |_| Outcome::Failed("the driver met a fault of its own".into());
                    let outcome = done.await.unwrap_or_else(crashed);
                    (wiring, outcome)
                });
            }
        }
        Ok(())
    }
}
