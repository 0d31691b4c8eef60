//! Nodes that Slurm schedules too, and what is known of its use of them.

use serde::{Deserialize, Serialize};

use crate::{
    Event, Interval, Inventory, NodeId, NodeSet, Outage, OutageKind, Reservation, Seconds, State,
};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct SlurmRules {
    /// By the names that both systems give them.
    pub nodes: Vec<String>,
    /// The path of `slurm.conf`, if Slurm's commands do not find it by themselves.
    pub conf: Option<String>,
    /// How long a node idles before it is taken from Slurm to sleep. With `None`, none is.
    pub sleep_after: Option<Seconds>,
}

/// What the manager has just seen of Slurm.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct SlurmView {
    /// When Slurm needs nodes for other work than bookings, and why.
    pub uses: Vec<(NodeSet, Interval, String)>,
    /// Empty, and drained by Eridis. No other of Slurm's nodes sleeps, or stays asleep.
    pub parked: NodeSet,
    /// Slurm is known not to switch nodes itself.
    pub leaves_power: bool,
}

impl Reservation {
    /// Its nodes that Slurm has yet to hand over.
    pub fn awaited_from_slurm(&self, inventory: &Inventory) -> NodeSet {
        match inventory.slurm_nodes() {
            none if none.is_empty() => NodeSet::default(),
            all => self.nodes().intersection(all).without(&self.handed),
        }
    }
}

impl State {
    pub fn slurm(&self) -> &SlurmView {
        &self.core.slurm
    }

    /// Whether the node is Slurm's, and Slurm may be switching it.
    pub fn slurm_may_switch(&self, node: NodeId) -> bool {
        self.inventory.slurm_nodes().contains(node) && !self.core.slurm.leaves_power
    }

    /// The nodes on which Slurm may start a job at any moment.
    pub fn in_slurms_hands(&self) -> NodeSet {
        self.inventory.slurm_nodes().without(&self.core.slurm.parked)
    }

    /// What closed reservations still hold for their clean-up.
    pub fn cleaning(&self) -> impl Iterator<Item = (crate::ReservationId, &[crate::Claim])> {
        self.core.cleaning.iter().map(|(&(_, id), claims)| (id, &claims[..]))
    }

    pub(crate) fn see_slurm(&self, view: SlurmView) -> Option<Event> {
        (view != self.core.slurm).then(|| Event::SlurmSeen(Box::new(view)))
    }

    /// What was seen holds only for the nodes that the site still shares.
    pub(crate) fn forget_slurm_unless_shared(&mut self) {
        let view = self.site().slurm.as_ref().map(|_| self.core.slurm.clone());
        self.apply_slurm(&view.unwrap_or_default());
    }

    pub(crate) fn apply_slurm(&mut self, view: &SlurmView) {
        let old = std::mem::replace(&mut self.core.slurm, view.clone());
        let mut outages = Vec::new();
        for (nodes, during, reason) in view.uses.iter().cloned() {
            let nodes = nodes.intersection(self.inventory.slurm_nodes());
            let known = old.uses.iter().filter(|it| it.1 == during).map(|it| &it.0).collect();
            let gained = nodes.without(&known);
            if !gained.is_empty() {
                self.strand(&gained, during);
            }
            let kind = OutageKind::Slurm;
            outages.push(Outage { id: 0, kind, reason, nodes, during, in_force: false });
        }
        self.core.outages.edit(|all| {
            all.retain(|outage| outage.kind != OutageKind::Slurm);
            all.extend(outages);
        });
    }
}
