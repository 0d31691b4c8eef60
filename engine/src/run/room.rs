//! What other bookings leave of the nodes.

use std::collections::BTreeMap;
use std::sync::Arc;

use itertools::Itertools;

use crate::admission::Applicant;
use crate::agenda::{Agenda, Gap, Order, Query};
use crate::{
    Actor, Amount, Claim, Interval, Inventory, Millijoules, NodeId, NodeSet, Refusal, Seconds,
    Share, State, Terms, Time, UserName,
};

/// A copy of the agenda, to plan on while the state goes on.
pub struct Openings {
    pub inventory: Arc<Inventory>,
    pub now: Time,
    /// How many nodes the owner may hold.
    pub most_nodes: Option<u32>,
    nodes: NodeSet,
    agenda: Agenda,
}

/// What is taken of a node, in order.
type Taken = Vec<(Interval, Amount)>;

impl State {
    /// Of the nodes that `actor` may have on `terms`.
    pub fn openings(
        &self,
        now: Time,
        actor: &Actor,
        terms: &Terms,
        in_vms: bool,
    ) -> Result<Openings, Refusal> {
        self.starts_within(now, terms)?;
        let nodes = self.usable_by(&actor.name(), terms, in_vms);
        if nodes.is_empty() {
            return Err(Refusal::NoSuchNodes(match in_vms {
                true => {
                    "no node that is open to you has both a hypervisor and an agent that enforces \
                     access; leave the image out, or ask an operator"
                }
                false => {
                    "every node that could run the tasks is out of service, closed to you or kept \
                     for VMs or Slurm; choose others, or ask an operator"
                }
            }));
        }
        let allowance = self.allowance(now, &Applicant::new(actor, &actor.name(), terms));
        let most_nodes = allowance.and_then(|it| it.most_nodes());
        let (inventory, agenda) = (self.inventory.clone(), self.agenda.clone());
        Ok(Openings { inventory, now, most_nodes, nodes, agenda })
    }

    pub(super) fn usable_by(&self, owner: &UserName, terms: &Terms, in_vms: bool) -> NodeSet {
        let all = self.inventory.nodes();
        let confined = self.confined(owner, terms);
        let among = confined.map(|terms| terms.among.as_ref().unwrap_or(all).intersection(all));
        let among = among.unwrap_or_default().without(&self.nodes_aside());
        // Slurm hands a node over for a whole booking, and not task by task.
        let among = among.without(self.inventory.slurm_nodes());
        if in_vms {
            return self
                .able_to_host(among)
                .ok()
                .filter(|_| self.has_hypervisors())
                .unwrap_or_default();
        }
        // Where VMs overcommit the cores, none can be promised to a task.
        let shared_out =
            self.inventory.classes().iter().filter(|class| class.room != class.capacity);
        shared_out.fold(among, |among, class| among.without(&class.nodes))
    }
}

impl Openings {
    /// From `from` on. A node that is not up yet counts as wholly taken.
    pub fn taken(&self, from: Time) -> BTreeMap<NodeId, Taken> {
        let future = Interval::new(from, Time::NEVER);
        let mut all = BTreeMap::new();
        for (number, class, nodes) in self.inventory.split(&self.nodes) {
            let mut open = BTreeMap::<NodeId, Taken>::new();
            for (gap, members) in self.agenda.gaps[number].overlapping(future) {
                let free = Interval::new(class.ready_at(gap, self.now), gap.end).overlap(future);
                for node in members.intersection(&nodes).iter() {
                    open.entry(node).or_default().extend(free.map(|it| (it, Amount::default())));
                }
            }
            for (node, free) in open {
                let shared = self.agenda.use_of(node, future).filter(|(_, used)| !used.is_zero());
                let (mut taken, mut until) = (Taken::new(), from);
                for (stretch, used) in shared.chain(free).sorted_by_key(|(it, _)| it.start) {
                    let cores = used.cores.min(class.capacity.cores);
                    let whole = Interval::new(until, stretch.start);
                    taken.extend([(whole, class.capacity), (stretch, Amount { cores, ..used })]);
                    until = stretch.end;
                }
                taken.retain(|(stretch, used)| !stretch.is_empty() && !used.is_zero());
                all.insert(node, taken);
            }
        }
        all
    }
}

impl Agenda {
    /// The first start from `start` on at which the node has room for `amount`, if it ever has.
    pub(super) fn first_fit(
        &self,
        inventory: &Inventory,
        (node, amount): (NodeId, Amount),
        (mut start, length): (Time, Seconds),
        now: Time,
    ) -> Option<Time> {
        let (number, class, nodes) = inventory.split(&node.into()).next()?;
        let mut claim = Claim { nodes, share: Share::Slice(amount), interval: Interval::EVER };
        while start < Time::NEVER {
            claim.interval = Interval::lasting(start, length);
            if self.has_room(inventory, &claim, now) {
                return Some(start);
            }
            let rest = Interval::new(start, Time::NEVER);
            let next_gap = |sleep| {
                let gaps = self.gaps[number].find(sleep, Query::overlapping(rest), Order::Rising);
                let own = gaps.filter(|(_, members)| members.contains(node));
                own.map(|(gap, _)| class.ready_at(gap, now)).find(|&ready| ready > start)
            };
            let next_change = self.use_of(node, rest).map(|(stretch, _)| stretch.end).next();
            start = Gap::STATES.into_iter().filter_map(next_gap).chain(next_change).min()?;
        }
        None
    }

    /// Adds a slice, and gives what that adds to the plan: its work, and its switching.
    pub(super) fn add_priced(
        &mut self,
        inventory: &Inventory,
        claim: &Claim,
        now: Time,
    ) -> (Millijoules, Millijoules) {
        let (mut work, mut switching) = (Millijoules::ZERO, Millijoules::ZERO);
        let (Share::Slice(amount), Some(node)) = (claim.share, claim.nodes.first()) else {
            return (work, switching);
        };
        for (number, class, nodes) in inventory.split(&claim.nodes) {
            let power = |used: Amount| class.profile.power(used.load_on(class.capacity));
            for (stretch, used) in self.use_of(node, claim.interval).collect_vec() {
                let gaps = self.gaps[number].locate(&nodes, stretch);
                let gap = gaps.and_then(|gaps| Some(gaps.first()?.0));
                let before = gap.map_or(power(used), |_| class.profile.off);
                work += (power(used + amount) - before) * stretch.length();
                switching += gap.map(|gap| class.switching(gap, stretch, now)).unwrap_or_default();
                self.add(inventory, &Claim { interval: stretch, ..claim.clone() });
            }
        }
        (work, switching)
    }
}
