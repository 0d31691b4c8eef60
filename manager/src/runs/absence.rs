//! Gives up on the nodes whose agents stay away from their tasks.

use std::collections::HashMap;
use std::time::Duration;

use eridis_engine::run::RunCommand;
use eridis_engine::{Actor, Change, Command, NodeId, NodeSet, ReservationId, Seconds, Time};
use itertools::Itertools;

use crate::agents::Agents;
use crate::writer::{Ledger, Writer};

const PERIOD: Duration = Duration::from_secs(1);
/// Enough for an agent to restart. Its tasks go on meanwhile.
const LEAST_PATIENCE: Seconds = Seconds(120);

pub async fn watch(writer: &Writer, agents: &Agents) {
    let mut away_since = HashMap::new();
    loop {
        tokio::time::sleep(PERIOD).await;
        let Ok((now, awaited)) = writer.run(|ledger| Ok((ledger.now(), awaited(ledger)))).await
        else {
            continue;
        };
        let is_there = |node| agents.report(node).is_some_and(|seen| seen.connected);
        let away = awaited.keys().map(|&(_, node)| node);
        let away = away.filter(|&node| !is_there(node) || !agents.may_enforce(node));
        away_since = away.map(|node| (node, *away_since.get(&node).unwrap_or(&now))).collect();
        let absent: NodeSet = away_since.keys().copied().collect();
        for ((id, node), started) in awaited {
            // It waits for as long as the work that would be lost has taken.
            let is_lost = |&since: &Time| {
                now - since >= LEAST_PATIENCE.max(since - started) || !agents.may_enforce(node)
            };
            if away_since.get(&node).is_some_and(is_lost) {
                // If this fails, the next round tries again.
                let absent = absent.clone();
                let _ = writer.run(move |ledger| give_up(ledger, id, node, absent)).await;
            }
        }
    }
}

/// The first start of the attempts that each run has under way on each node.
fn awaited(ledger: &Ledger) -> HashMap<(ReservationId, NodeId), Time> {
    let runs = ledger.state().runs().filter(|_| !ledger.state().awaits_operator());
    let starts = runs.flat_map(|(id, run)| {
        run.under_way().map(move |(attempt, task)| ((id, attempt.node), task.slot.interval.start))
    });
    starts.into_grouping_map().min()
}

fn give_up(
    ledger: &mut Ledger,
    id: ReservationId,
    node: NodeId,
    absent: NodeSet,
) -> Result<(), crate::error::Failure> {
    let text = format!(
        "the agent of {} is away; its tasks go to other nodes if they can, and else wait for it",
        ledger.state().inventory().name(node)
    );
    ledger.execute(&Actor::System, Command::Change { id, change: Change::Notice(text) })?;
    ledger.execute(&Actor::System, Command::Run(RunCommand::GiveUp { id, node, absent })).map(drop)
}
