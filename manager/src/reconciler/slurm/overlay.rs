//! Lets nodes sleep while Slurm goes on scheduling them: an idle one is drained first, and is resumed
//! once it has been woken for a job or a booking.

use std::collections::BTreeMap;

use eridis_devices::slurm::Node;
use eridis_engine::{NodeId, NodeSet, Seconds, Time};
use itertools::Itertools;

use super::Plan;
use super::borrowing::booking_of;
use super::sighting::Sighting;

/// A node is back in Slurm's hands this long before a booking, whose jobs may need it.
const BEFORE_BOOKING: Seconds = Seconds(30);
/// Slurm's scheduler has looked at a resumed node within this time.
const TIME_TO_SCHEDULE: Seconds = Seconds::MINUTE;

#[derive(Default)]
pub struct Overlay {
    idle_since: BTreeMap<NodeId, Time>,
    /// Those that still wait for their first job.
    resumed_at: BTreeMap<NodeId, Time>,
}

pub struct Turn {
    /// Idle for long enough to be drained.
    pub to_park: NodeSet,
    /// Drained and seen empty since, so they may sleep.
    pub parked: NodeSet,
    /// Drained, and to be resumed as soon as they are up.
    pub recalled: NodeSet,
}

impl Overlay {
    pub fn turn(&mut self, sleep_after: Option<Seconds>, seen: &Sighting, plan: &Plan) -> Turn {
        let (now, busy, drained) = (plan.now, seen.busy(), seen.nodes(Node::is_parked));
        let sleep_after = sleep_after.filter(|_| seen.resume_timeout.is_none());
        let classes =
            plan.inventory.classes().iter().filter(|it| it.sleeps() && sleep_after.is_some());
        let booked = plan.wanted.needed_by(now + BEFORE_BOOKING);
        let spare =
            classes.map(|class| &class.nodes).collect::<NodeSet>().without(&busy).without(&booked);
        self.resumed_at
            .retain(|&node, &mut at| !busy.contains(node) && now < at + TIME_TO_SCHEDULE);

        let (called, contested) =
            self.demand(seen, plan, &drained.intersection(&spare).without(&plan.aside));
        let idle = seen.nodes(|node| !node.is_down() && !node.is_parked()).intersection(&spare);
        let idle = idle.without(&contested).without(&plan.aside);
        let since = |node| (node, self.idle_since.get(&node).copied().unwrap_or(now));
        self.idle_since = idle.iter().map(since).collect();
        let is_due =
            |since: Time| !plan.is_paused && sleep_after.is_some_and(|it| now >= since + it);
        let to_park =
            self.idle_since.iter().filter(|(_, since)| is_due(**since)).map(|(node, _)| *node);
        let parked = drained.intersection(&spare).without(&called);
        Turn {
            to_park: to_park.collect(),
            recalled: drained.without(&parked).without(&plan.aside),
            parked,
        }
    }

    pub fn note_resumed(&mut self, nodes: &NodeSet, now: Time) {
        self.resumed_at.extend(nodes.iter().map(|node| (node, now)));
    }

    /// Those of `drained` that waiting jobs need, and all nodes that such jobs could use. If the first
    /// do not suit a job, it still waits at a later turn, and more are called.
    fn demand(&self, seen: &Sighting, plan: &Plan, drained: &NodeSet) -> (NodeSet, NodeSet) {
        let waiting = seen
            .jobs
            .iter()
            .filter(|(job, _)| job.waits_for_nodes() && booking_of(&job.reservation).is_none());
        let by_partitions = waiting.map(|it| (&it.0.partitions, it)).into_group_map();
        let (mut called, mut contested) = (NodeSet::default(), NodeSet::default());
        for (partitions, jobs) in
            by_partitions.into_iter().sorted_by_key(|(partitions, _)| *partitions)
        {
            let usable = seen.nodes(|node| partitions.contains(&node.partition));
            let named =
                jobs.iter().map(|(_, nodes)| nodes).collect::<NodeSet>().intersection(drained);
            let coming =
                self.resumed_at.keys().filter(|&&node| usable.contains(node)).count() as u32;
            let asked =
                jobs.iter().fold(0, |sum: u32, (job, _)| sum.saturating_add(job.node_count));
            let others = usable.intersection(drained).without(&called).without(&named);
            // Those that were called before come first, and then those that are still on.
            let nearest = others
                .iter()
                .sorted_by_key(|&it| (plan.parked.contains(it), plan.asleep.contains(it)));
            let more: NodeSet =
                nearest.take(asked.saturating_sub(coming + named.len()) as usize).collect();
            (called, contested) = (called.union(&named).union(&more), contested.union(&usable));
        }
        (called, contested)
    }
}
