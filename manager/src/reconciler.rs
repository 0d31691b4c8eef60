//! Compares the power that each node should have with what was last seen, and acts on the
//! difference. It remembers nothing that it cannot read again, so a restart needs no special path.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use eridis_devices::{DeviceError, Power, PowerSwitch, SimulatedSwitch};
use eridis_engine::{Inventory, NodeId, PowerDriver, PowerState};
use futures::FutureExt;
use futures::future::BoxFuture;
use futures::stream::{FuturesUnordered, StreamExt};
use tokio::time::{Instant, sleep, sleep_until, timeout};

use crate::error::Failure;
use crate::writer::{Ledger, Writer};

/// Nodes asked about in one turn of the writer, so that bookings never wait long behind them.
const SLICE: usize = 512;
const MOST_CALLS: usize = 512;
const CALL_TIMEOUT: Duration = Duration::from_secs(30);
/// How long a reading is trusted. It is also the longest wait after a failure.
const FRESH: Duration = Duration::from_secs(60);
const FIRST_RETRY: Duration = Duration::from_millis(250);

/// Makes the switch of the named node.
pub type Drivers = Box<dyn Fn(&PowerDriver, &str) -> Arc<dyn PowerSwitch> + Send>;

pub fn built_in_driver(_driver: &PowerDriver, _node: &str) -> Arc<dyn PowerSwitch> {
    Arc::new(SimulatedSwitch::default())
}

struct Node {
    switch: Arc<dyn PowerSwitch>,
    /// `None` leaves the node as it is.
    wanted: Option<Power>,
    seen: Option<Power>,
    /// `None` while a call is under way: a node has one at a time.
    due: Option<Instant>,
    retry: Duration,
}

struct Reconciler {
    inventory: Arc<Inventory>,
    /// Only nodes that have a driver.
    nodes: HashMap<NodeId, Node>,
    queue: BTreeSet<(Instant, NodeId)>,
    calls: FuturesUnordered<BoxFuture<'static, (NodeId, Result<Power, DeviceError>)>>,
}

/// The site changes only at a start, so the switches are made once.
pub async fn run(writer: Writer, drivers: Drivers) {
    let mut reconciler = Reconciler::new(writer.roster().inventory.clone(), drivers);
    let mut driven: Vec<_> = reconciler.nodes.keys().copied().collect();
    driven.sort_unstable();
    let mut changes = writer.power_changes();
    changes.mark_changed();
    loop {
        let next = reconciler.queue.first().filter(|_| reconciler.calls.len() < MOST_CALLS);
        let due = next.map_or_else(|| Instant::now() + FRESH, |&(due, _)| due);
        tokio::select! {
            // What is wanted comes first, so that no order goes out on an old plan.
            biased;
            changed = changes.changed() => {
                if changed.is_err() {
                    return;
                }
                while reconciler.read_plan(&writer, &driven).await.is_err() {
                    sleep(FIRST_RETRY).await;
                }
            }
            Some((id, outcome)) = reconciler.calls.next() => reconciler.note(id, outcome),
            () = sleep_until(due) => {}
        }
        reconciler.call_due_nodes();
    }
}

impl Reconciler {
    fn new(inventory: Arc<Inventory>, drivers: Drivers) -> Self {
        let now = Instant::now();
        let node = |id| {
            let switch = drivers(inventory.group(id)?.power.as_ref()?, inventory.name(id));
            Some((
                id,
                Node { switch, wanted: None, seen: None, due: Some(now), retry: FIRST_RETRY },
            ))
        };
        let nodes: HashMap<_, _> = inventory.nodes().iter().filter_map(node).collect();
        let queue = nodes.keys().map(|&id| (now, id)).collect();
        Self { inventory, nodes, queue, calls: FuturesUnordered::new() }
    }

    async fn read_plan(&mut self, writer: &Writer, driven: &[NodeId]) -> Result<(), Failure> {
        for slice in driven.chunks(SLICE) {
            let asked = slice.to_vec();
            let plan =
                writer.run(move |ledger| Ok(asked.iter().map(|&id| wanted(ledger, id)).collect()));
            let plan: Vec<_> = plan.await?;
            for (&id, wanted) in slice.iter().zip(plan) {
                let node = self.node(id);
                if std::mem::replace(&mut node.wanted, wanted) != wanted
                    && let Some(due) = node.due
                {
                    self.queue.remove(&(due, id));
                    self.schedule(id, Duration::ZERO);
                }
            }
        }
        Ok(())
    }

    fn call_due_nodes(&mut self) {
        while self.calls.len() < MOST_CALLS
            && let Some(&(due, id)) = self.queue.first()
            && due <= Instant::now()
        {
            self.queue.pop_first();
            let node = self.node(id);
            node.due = None;
            let (switch, order) = (node.switch.clone(), node.order());
            if let Some(power) = order {
                tracing::debug!(node = self.inventory.name(id), ?power, "switching");
            }
            self.calls.push(async move { (id, call(&*switch, order).await) }.boxed());
        }
    }

    fn note(&mut self, id: NodeId, outcome: Result<Power, DeviceError>) {
        let node = self.node(id);
        node.seen = outcome.as_ref().ok().copied();
        let wait = match outcome {
            Ok(_) if node.order().is_some() => Duration::ZERO,
            Ok(_) => {
                node.retry = FIRST_RETRY;
                FRESH
            }
            Err(error) => {
                let wait = node.retry;
                node.retry = FRESH.min(wait * 2);
                let node = self.inventory.name(id);
                tracing::warn!(node, "the power switch failed: {error}; trying again in {wait:?}");
                wait
            }
        };
        self.schedule(id, wait);
    }

    fn schedule(&mut self, id: NodeId, wait: Duration) {
        let due = Instant::now() + wait;
        self.node(id).due = Some(due);
        self.queue.insert((due, id));
    }

    fn node(&mut self, id: NodeId) -> &mut Node {
        self.nodes.get_mut(&id).expect("only driven nodes are asked about")
    }
}

impl Node {
    /// No order goes to a node that has not been seen.
    fn order(&self) -> Option<Power> {
        self.wanted.filter(|&wanted| self.seen.is_some_and(|seen| seen != wanted))
    }
}

fn wanted(ledger: &Ledger, node: NodeId) -> Option<Power> {
    match ledger.state().power(node, ledger.now()) {
        PowerState::On | PowerState::Booting => Some(Power::On),
        PowerState::Stopping | PowerState::Off => (!ledger.clock_in_doubt()).then_some(Power::Off),
    }
}

/// Gives the order or, with none, takes a reading.
async fn call(switch: &dyn PowerSwitch, order: Option<Power>) -> Result<Power, DeviceError> {
    let answer = timeout(CALL_TIMEOUT, async {
        match order {
            Some(power) => switch.set(power).await.map(|()| power),
            None => switch.read().await,
        }
    });
    answer.await.unwrap_or_else(|_| Err(DeviceError(format!("no answer in {CALL_TIMEOUT:?}"))))
}
