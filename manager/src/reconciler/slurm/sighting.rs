//! What Slurm said, in the site's terms.

use std::collections::BTreeMap;
use std::sync::Arc;

use eridis_devices::slurm::{Cluster, Job, Node, Reservation};
use eridis_engine::{Interval, Inventory, NodeId, NodeSet, Seconds, SlurmRules, Time};
use eridis_formats::hostlist;
use itertools::Itertools;

use super::borrowing::booking_of;

/// A job that is this far past its limit is stuck, and nobody should wait for its nodes.
const OVERRUN: Seconds = Seconds(5 * 60);

/// Every set holds only nodes that the site shares with Slurm.
pub struct Sighting {
    pub now: Time,
    inventory: Arc<Inventory>,
    pub reservations: Vec<(Reservation, NodeSet)>,
    nodes: Vec<(Node, NodeId)>,
    pub jobs: Vec<(Job, NodeSet)>,
    pub resume_timeout: Option<Seconds>,
}

impl Sighting {
    pub fn new(cluster: Cluster, inventory: &Arc<Inventory>, now: Time) -> Self {
        let id = |name: &str| inventory.id(name).filter(|&id| inventory.slurm_nodes().contains(id));
        let ids = |list: &str| -> NodeSet {
            hostlist::expand(list).unwrap_or_default().iter().filter_map(|name| id(name)).collect()
        };
        Self {
            now,
            reservations: cluster
                .reservations
                .into_iter()
                .map(|it| (ids(&it.nodes), it))
                .map(swapped)
                .collect(),
            nodes: cluster
                .nodes
                .into_iter()
                .filter_map(|it| Some((id(&it.name)?, it)))
                .map(swapped)
                .collect(),
            jobs: cluster.jobs.into_iter().map(|it| (ids(&it.nodes), it)).map(swapped).collect(),
            resume_timeout: cluster.resume_timeout.map(Seconds),
            inventory: inventory.clone(),
        }
    }

    pub fn hostlist(&self, nodes: &NodeSet) -> String {
        hostlist::fold(self.inventory.names(nodes))
    }

    pub fn nodes(&self, is_meant: impl Fn(&Node) -> bool) -> NodeSet {
        self.nodes.iter().filter(|(node, _)| is_meant(node)).map(|&(_, id)| id).collect()
    }

    /// The nodes on which such jobs run, or have yet to end.
    pub fn under(&self, is_meant: impl Fn(&Job) -> bool) -> NodeSet {
        let jobs = self.jobs.iter().filter(|(job, _)| !job.is_pending && is_meant(job));
        jobs.map(|(_, nodes)| nodes).collect()
    }

    pub fn busy(&self) -> NodeSet {
        self.under(|_| true).union(&self.nodes(Node::has_work))
    }

    fn unknown(&self) -> NodeSet {
        self.inventory.slurm_nodes().without(&self.nodes(|_| true))
    }

    /// When Slurm needs nodes for anything but bookings.
    pub fn uses(&self) -> Vec<(NodeSet, Interval, String)> {
        let until = |end| Interval::new(Time::LONG_AGO, end);
        let mut free_at = BTreeMap::new();
        for (job, nodes) in self.jobs.iter().filter(|(job, _)| !job.is_pending) {
            let end =
                job.end.map(Time).filter(|&end| self.now < end + OVERRUN).unwrap_or(Time::NEVER);
            if end == Time::NEVER || end > self.now && booking_of(&job.reservation).is_none() {
                for node in nodes.iter() {
                    let last = free_at.entry(node).or_insert(end);
                    *last = end.max(*last);
                }
            }
        }
        let running = free_at.keys().copied().collect::<NodeSet>().group_by(|node| free_at[&node]);
        let running =
            running.into_iter().map(|(end, nodes)| (nodes, until(end), "a job runs there".into()));
        let others = self.reservations.iter().filter(|(it, _)| booking_of(&it.name).is_none());
        let reserved = others.filter(|(it, _)| Time(it.end) > self.now).map(|(it, nodes)| {
            let during = Interval::new(Time(it.start), Time(it.end));
            (nodes.clone(), during, format!("it has the reservation {}", it.name))
        });
        let out = [
            (self.nodes(Node::is_down), "it has them down or drained"),
            (self.unknown(), "it does not know them"),
        ];
        let out = out.map(|(nodes, why)| (nodes, until(Time::NEVER), why.into()));
        running.chain(reserved).chain(out).filter(|(nodes, ..)| !nodes.is_empty()).collect_vec()
    }

    pub fn problems(&self, rules: &SlurmRules) -> Vec<String> {
        let unknown = Some(self.unknown()).filter(|nodes| !nodes.is_empty()).map(|nodes| {
            format!("Slurm has no {} in any partition; correct slurm.nodes", self.hostlist(&nodes))
        });
        let rivalry = rules.sleep_after.and(self.resume_timeout).map(|_| {
            "Slurm switches nodes itself, so Eridis switches none; remove either SuspendProgram from \
             slurm.conf, or slurm.sleep_after and the nodes' power drivers from the site"
                .into()
        });
        unknown.into_iter().chain(rivalry).collect()
    }
}

fn swapped<A, B>((one, other): (A, B)) -> (B, A) {
    (other, one)
}
