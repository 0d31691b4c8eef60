//! Has agents answer ping for the sleeping nodes on their subnets.

use std::collections::{BTreeMap, BTreeSet};
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use eridis_engine::NodeId;
use eridis_proto::v1::{AnswerPingOrder, order};
use futures::future::join_all;
use tokio::time::{Instant, timeout};

use super::Reconciler;
use super::machine::Presence;
use super::wiring::Wiring;

/// An agent that cannot be told to stop does so by itself after this long, which few boots beat.
const LEASE: Duration = Duration::from_secs(45);
const RENEW_AFTER: Duration = Duration::from_secs(15);
/// A wake order waits for the agents.
const PATIENCE: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct StandIns {
    /// Of the nodes that sleep. `None` if the name gives no address.
    addresses: BTreeMap<NodeId, Option<Ipv4Addr>>,
    told: BTreeMap<NodeId, Told>,
    /// Why nobody answers for a node that sleeps.
    faults: BTreeMap<NodeId, String>,
}

struct Told {
    addresses: BTreeSet<Ipv4Addr>,
    at: Instant,
    refusal: Option<String>,
}

impl Reconciler {
    pub(super) async fn keep_stand_ins(&self) {
        let mut changes = self.0.writer.power_changes();
        while changes.changed().await.is_ok() {
            let mut new = self.sleepers();
            let known = self.0.stand_ins.lock().await;
            new.retain(|id, _| !known.addresses.contains_key(id));
            drop(known);
            let found = join_all(new.iter().map(async |(&id, node)| (id, node.ipv4().await))).await;
            self.0.stand_ins.lock().await.addresses.extend(found);
            self.tell_stand_ins().await;
        }
    }

    pub async fn ping_faults(&self) -> BTreeMap<NodeId, String> {
        self.0.stand_ins.lock().await.faults.clone()
    }

    /// Brings each agent's list up to date. The lock keeps an older list from overtaking it.
    pub(super) async fn tell_stand_ins(&self) {
        let StandIns { addresses, told, faults } = &mut *self.0.stand_ins.lock().await;
        if addresses.is_empty() && told.is_empty() {
            return;
        }
        let sleepers = self.sleepers();
        addresses.retain(|id, _| sleepers.contains_key(id));
        let mut lists: BTreeMap<_, _> = told.keys().map(|&id| (id, BTreeSet::new())).collect();
        faults.clear();
        for (&id, address) in addresses.iter() {
            let agent = address.and_then(|address| self.neighbours(address).first().copied());
            let fault = match (*address, agent) {
                (Some(address), Some(agent)) => {
                    lists.entry(agent).or_default().insert(address);
                    told.get(&agent).and_then(|told| told.refusal.clone())
                }
                (Some(_), None) => Some("no node on its subnet has an agent and stays on".into()),
                (None, _) => Some("it has no IPv4 address; set its `address`".into()),
            };
            faults.extend(fault.map(|fault| (id, fault)));
        }
        lists.retain(|agent, list| {
            told.get(agent).is_none_or(|it| it.addresses != *list || it.at.elapsed() > RENEW_AFTER)
        });
        let orders = lists.into_iter().map(|(agent, list)| self.tell_stand_in(agent, list));
        told.extend(join_all(orders).await);
        told.retain(|_, told| !told.addresses.is_empty());
    }

    async fn tell_stand_in(&self, agent: NodeId, addresses: BTreeSet<Ipv4Addr>) -> (NodeId, Told) {
        let order = order::Kind::AnswerPing(AnswerPingOrder {
            addresses: addresses.iter().map(ToString::to_string).collect(),
            lease: LEASE.try_into().ok(),
        });
        let refusal = match timeout(PATIENCE, self.0.agents.order(agent, order)).await {
            Ok(answer) => answer.err().map(|error| error.to_string()),
            Err(_) => Some("the agent on its subnet did not answer".into()),
        };
        (agent, Told { addresses, at: Instant::now(), refusal })
    }

    /// The nodes to answer for.
    fn sleepers(&self) -> BTreeMap<NodeId, Arc<Wiring>> {
        let fleet = self.fleet();
        let wanted = fleet.inventory.site().power.answer_ping;
        let real = fleet.watched.iter().take_while(|_| wanted).filter(|it| it.1.wiring.is_real());
        let asleep = real.filter(|(_, node)| node.machine.condition().presence == Presence::Asleep);
        asleep.map(|(&id, node)| (id, node.wiring.clone())).collect()
    }
}
