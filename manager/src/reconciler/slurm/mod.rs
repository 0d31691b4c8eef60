//! Keeps Slurm in step with the plan. Each round reads both afresh, so none depends on the last.

mod borrowing;
mod overlay;
mod sighting;

use std::sync::{Arc, PoisonError};
use std::time::Duration;

use eridis_devices::slurm::{Order, Slurm};
use eridis_engine::{
    Actor, Change, Command, Inventory, NodeSet, PowerState, SlurmRules, SlurmView, Time,
};
use tokio::sync::broadcast::error::RecvError;
use tokio::time::{sleep, timeout};

use self::borrowing::Wanted;
pub use self::borrowing::reservation_name;
use self::overlay::Overlay;
use self::sighting::Sighting;
use super::Reconciler;
use super::machine::Presence;
use crate::error::Failure;
use crate::writer::{Changes, Ledger};

/// Between two rounds: at least, and while nothing is under way.
const SHORT_PAUSE: Duration = Duration::from_secs(1);
const LONG_PAUSE: Duration = Duration::from_secs(4);
/// The others wait for the next round, so that a hand-over never waits long behind them.
const MOST_ORDERS: usize = 50;

/// What the last round found.
#[derive(Clone, Default)]
pub struct SlurmStatus {
    /// When Slurm last answered.
    pub seen_at: Option<Time>,
    pub problems: Vec<String>,
    /// How many bookings have their reservation in Slurm.
    pub reserved: u32,
}

/// What a round knows of the plan.
struct Plan {
    now: Time,
    inventory: Arc<Inventory>,
    wanted: Wanted,
    parked: NodeSet,
    asleep: NodeSet,
    /// Those that may not be taken from Slurm to sleep, or given back to it.
    aside: NodeSet,
    is_paused: bool,
}

impl Plan {
    fn read(ledger: &Ledger) -> Self {
        let (state, now) = (ledger.state(), ledger.now());
        let parked = state.slurm().parked.clone();
        Self {
            now,
            inventory: state.inventory().clone(),
            wanted: Wanted::read(state, now),
            asleep: parked.iter().filter(|&node| state.power(node, now).is_asleep()).collect(),
            parked,
            aside: state.nodes_aside(),
            is_paused: state.power_paused() || state.awaits_operator(),
        }
    }
}

impl Reconciler {
    pub fn slurm_status(&self) -> SlurmStatus {
        self.0.slurm.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub(super) async fn keep_slurm(&self) {
        let (writer, mut overlay) = (&self.0.writer, Overlay::default());
        let mut roster = writer.roster_changes();
        loop {
            let rules = roster.borrow_and_update().inventory.site().slurm.clone();
            let Some(rules) = rules else {
                if roster.changed().await.is_err() {
                    return;
                }
                continue;
            };
            let round = self.slurm_round(&rules, &mut overlay).await;
            sleep(SHORT_PAUSE).await;
            match round {
                Ok(Some((changes, nodes))) => {
                    drop(timeout(LONG_PAUSE, booked(changes, &nodes)).await)
                }
                Ok(None) => {}
                Err(failure) => tracing::debug!("Slurm waits for the next round: {failure}"),
            }
        }
    }

    /// Gives what to watch, unless the next round should come at once.
    async fn slurm_round(
        &self,
        rules: &SlurmRules,
        overlay: &mut Overlay,
    ) -> Result<Option<(Changes, NodeSet)>, Failure> {
        let (writer, slurm) = (&self.0.writer, Slurm { conf: rules.conf.clone() });
        let looked = slurm.look().await;
        let read =
            writer.run_then(|it| Ok(Plan::read(it)), |plan, outlet| Ok((plan, outlet.watch_all())));
        let (plan, changes) = read.await?;
        let watched = (changes, plan.inventory.slurm_nodes().clone());
        let seen = match looked {
            Ok(cluster) => Sighting::new(cluster, &plan.inventory, plan.now),
            Err(error) => {
                self.lose_sight_of_slurm(plan.asleep, error.0).await?;
                return Ok(Some(watched));
            }
        };

        let mut orders = plan.wanted.orders(&seen, &plan);
        let turn = overlay.turn(rules.sleep_after, &seen, &plan);
        let leaves_power = seen.resume_timeout.is_none();
        let view = SlurmView { uses: seen.uses(), parked: turn.parked, leaves_power };
        let (ready, recalled) = (plan.wanted.ready(&seen), turn.recalled.clone());
        let tell = move |ledger: &mut Ledger| {
            ledger.execute(&Actor::System, Command::SeeSlurm(Box::new(view)))?;
            for (id, nodes) in ready {
                if ledger.state().reservation(id).is_some() {
                    ledger.execute(
                        &Actor::System,
                        Command::Change { id, change: Change::HandOver(nodes) },
                    )?;
                }
            }
            let is_on = |&node: &_| ledger.state().power(node, ledger.now()) == PowerState::On;
            Ok(recalled.iter().filter(is_on).collect::<NodeSet>())
        };
        // From this commit on, the plan puts none of the recalled nodes to sleep.
        let on = self.presences(&writer.run(tell).await?).into_iter();
        let up = on.filter(|(_, it)| matches!(it, Presence::Ready | Presence::Unwatched));
        let up: NodeSet = up.map(|(node, _)| node).collect();
        overlay.note_resumed(&up, plan.now);
        let resume = (!up.is_empty()).then(|| Order::Resume(seen.hostlist(&up)));
        let park = (!turn.to_park.is_empty()).then(|| Order::Park(seen.hostlist(&turn.to_park)));
        orders.splice(..0, resume.into_iter().chain(park));

        let (mut problems, mut given) = (seen.problems(rules), 0);
        for order in &orders {
            match writer.while_leading(slurm.order(order)).await {
                Ok(()) => given += 1,
                Err(error) => problems.push(format!("cannot {}: {error}", purpose(order))),
            }
            if given == MOST_ORDERS {
                break;
            }
        }
        let reserved = plan.wanted.reserved(&seen);
        self.note_slurm(SlurmStatus { seen_at: Some(plan.now), problems, reserved });
        let is_busy = given > 0 || !turn.recalled.is_empty() || plan.wanted.awaits_nodes(plan.now);
        Ok((!is_busy).then_some(watched))
    }

    /// Nothing more goes to sleep, as a node may have been given back to Slurm by hand.
    async fn lose_sight_of_slurm(&self, asleep: NodeSet, why: String) -> Result<(), Failure> {
        let problems = vec![format!("Slurm cannot be read: {why}")];
        self.note_slurm(SlurmStatus { problems, ..self.slurm_status() });
        let tell = move |ledger: &mut Ledger| {
            let view = SlurmView { parked: asleep, ..ledger.state().slurm().clone() };
            ledger.execute(&Actor::System, Command::SeeSlurm(Box::new(view))).map(drop)
        };
        self.0.writer.run(tell).await
    }

    fn note_slurm(&self, status: SlurmStatus) {
        let mut last = self.0.slurm.lock().unwrap_or_else(PoisonError::into_inner);
        for problem in status.problems.iter().filter(|problem| !last.problems.contains(problem)) {
            tracing::warn!("{problem}");
        }
        *last = status;
    }
}

/// Resolves when a booking on some of `nodes` has changed.
async fn booked(mut changes: Changes, nodes: &NodeSet) {
    loop {
        match changes.recv().await {
            Ok(changed) if changed.nodes().intersection(nodes).is_empty() => {}
            Ok(_) | Err(RecvError::Lagged(_) | RecvError::Closed) => return,
        }
    }
}

fn purpose(order: &Order) -> String {
    match order {
        Order::Create(it) | Order::Change { to: it, .. } => {
            format!("reserve {} as {}", it.nodes, it.name)
        }
        Order::SetUsers(it) => format!("let {} use {}", it.users.join(", "), it.name),
        Order::Delete(name) => format!("give {name} back yet"),
        Order::Park(nodes) => format!("drain {nodes}"),
        Order::Resume(nodes) => format!("resume {nodes}"),
        Order::PowerUp(nodes) => format!("have Slurm wake {nodes}"),
    }
}
