//! What is known of the real nodes, and how bookings get away from those that failed.

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::admission::Applicant;
use crate::plan::Margins;
use crate::{
    Actor, Claim, Depth, Event, NodeChange, NodeId, NodeSet, Placement, Refusal, Reservation,
    ReservationId, Seconds, Share, Size, StartReason, State, Terms, Time, Timing,
};

/// Why a node is out of service.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Aside {
    pub reason: String,
    pub since: Time,
    pub by_operator: bool,
}

impl State {
    pub fn aside(&self, node: NodeId) -> Option<&Aside> {
        self.core.aside.get(&node)
    }

    pub fn may_sleep(&self, node: NodeId) -> bool {
        self.core.may_sleep.contains(node)
    }

    pub fn wake_tested(&self, node: NodeId) -> bool {
        self.core.wake_tested.contains(node)
    }

    pub fn nodes_aside(&self) -> NodeSet {
        self.core.aside.keys().copied().collect()
    }

    pub(crate) fn check_in_service(&self, nodes: &NodeSet) -> Result<(), Refusal> {
        let aside = self.nodes_aside().intersection(nodes);
        aside.first().map_or(Ok(()), |first| {
            let nodes = self.inventory.names(&aside).map(String::from).collect();
            Err(Refusal::SetAside { nodes, reason: self.core.aside[&first].reason.clone() })
        })
    }

    /// Leaves out the nodes for which it changes nothing.
    pub(crate) fn change_nodes(&self, nodes: &NodeSet, change: NodeChange) -> Option<Event> {
        let nodes = nodes.intersection(self.inventory.nodes());
        let is_changed = |&node: &NodeId| match &change {
            NodeChange::SetAside { reason, by_operator } => self
                .aside(node)
                .is_none_or(|old| *by_operator && (!old.by_operator || old.reason != *reason)),
            NodeChange::Restore => self.aside(node).is_some(),
            NodeChange::MaySleep(may) => self.may_sleep(node) != *may,
            NodeChange::FoundOn => self.nodes[node.index()].asleep,
            NodeChange::FoundOff => self.nodes[node.index()].sleep() == Some(Depth::Suspend),
            NodeChange::CannotSuspend => !self.core.cannot_suspend.contains(node),
            NodeChange::WakeTested => {
                !self.wake_tested(node) || self.core.cannot_suspend.contains(node)
            }
        };
        let nodes: NodeSet = nodes.iter().filter(is_changed).collect();
        (!nodes.is_empty()).then_some(Event::NodesChanged { nodes, change })
    }

    pub(crate) fn apply_node_change(&mut self, nodes: &NodeSet, change: &NodeChange, now: Time) {
        let core = &mut self.core;
        match change {
            NodeChange::SetAside { reason, by_operator } => {
                let aside = Aside { reason: reason.clone(), since: now, by_operator: *by_operator };
                core.aside.extend(nodes.iter().map(|node| (node, aside.clone())));
                let movable =
                    self.book.all().filter(|live| !live.status.has_begun() || !by_operator);
                let stranded = movable.filter(|live| !live.nodes().intersection(nodes).is_empty());
                core.stranded.extend(stranded.map(|live| live.id));
            }
            NodeChange::Restore => core.aside.retain(|node, _| !nodes.contains(*node)),
            NodeChange::MaySleep(true) => core.may_sleep = core.may_sleep.union(nodes),
            NodeChange::MaySleep(false) => core.may_sleep = core.may_sleep.without(nodes),
            NodeChange::WakeTested => {
                core.wake_tested = core.wake_tested.union(nodes);
                self.bar_from_suspending(self.core.cannot_suspend.without(nodes), now);
            }
            NodeChange::CannotSuspend => {
                self.bar_from_suspending(self.core.cannot_suspend.union(nodes), now);
            }
            NodeChange::FoundOn => self.turn_on(nodes, |_, _| now),
            NodeChange::FoundOff => {
                nodes.iter().for_each(|node| self.nodes[node.index()].depth = Depth::Off);
                self.rebuild_agenda();
            }
        }
    }

    /// Such nodes are classes of their own, so that the planner knows what they cost.
    fn bar_from_suspending(&mut self, nodes: NodeSet, now: Time) {
        if nodes != self.core.cannot_suspend {
            self.core.cannot_suspend = nodes;
            self.take_stock(self.site().clone(), now);
        }
    }

    /// Gives a stranded reservation as many other nodes as it can, and tells its owner.
    pub(crate) fn replace_nodes(&self, id: ReservationId, now: Time) -> Vec<Event> {
        let reservation = self.book.get(id).expect("only live reservations are stranded");
        if reservation.run.is_some() {
            return self.rehouse_run(reservation, now);
        }
        if reservation.placement.vms.is_some() {
            return self.replace_hosts(reservation, now);
        }
        let is_lost = |aside: &Aside| !reservation.status.has_begun() || !aside.by_operator;
        let mut lost: NodeSet = reservation
            .nodes()
            .iter()
            .filter(|&node| self.aside(node).is_some_and(is_lost))
            .collect();
        let names = |nodes: &NodeSet| self.inventory.names(nodes).take(20).join(", ");
        let mut text = match lost.first() {
            Some(first) => {
                format!("{} set aside, because {}", names(&lost), self.core.aside[&first].reason)
            }
            None => "its nodes were set aside, and are back in service".into(),
        };
        let mut events = Vec::new();
        if !lost.is_empty() && reservation.placement.division.done > 0 {
            text += "; the booking keeps its nodes, since its work is on them";
            return vec![Event::Noticed { id, text }];
        }

        let mut counts = std::iter::successors(Some(lost.len()), |count| Some(count / 2))
            .take_while(|&count| count > 0);
        let found = counts.find_map(|count| self.substitute(reservation, &lost.lowest(count), now));
        if let Some((mut placement, new)) = found {
            lost = lost.without(&lost.lowest(new.nodes.len()));
            text += &format!("; you have {} instead", names(&new.nodes));
            if new.interval.start > reservation.prepare_at() {
                text += &format!(", from {}", new.interval.start);
            }
            placement.estimate = self.estimate_anew(reservation, &placement);
            events.push(Event::Changed { id, placement: Box::new(placement) });
        }
        if !lost.is_empty() {
            text += &format!(
                "; no other node that meets the terms is free in place of {}",
                names(&lost)
            );
        }
        events.push(Event::Noticed { id, text });
        events
    }

    /// The placement with other nodes in place of `lost`, and the new claim among them. It begins late
    /// if that is the only way to allow for a boot.
    fn substitute(
        &self,
        reservation: &Reservation,
        lost: &NodeSet,
        now: Time,
    ) -> Option<(Placement, Claim)> {
        let old = &reservation.placement.claims;
        let (share, end) = (old.first()?.share, old.last()?.interval.end);
        let confined = self.confined(&reservation.owner, &reservation.terms).ok()?;
        let among = confined.among.as_ref().unwrap_or(self.inventory.nodes());
        let terms = |timing, duration| Terms {
            size: if let Share::Slice(amount) = share {
                Size::Slice(amount)
            } else {
                Size::Nodes(lost.len())
            },
            pace: crate::Pace::of(reservation.placement.level),
            among: Some(among.without(&reservation.nodes())),
            timing,
            duration,
            pieces_of: None,
            ..reservation.terms.clone()
        };
        let plan = |terms| self.plan(now, &terms, Margins::default(), None, false).ok();
        let on_time = reservation.prepare_at().max(now);
        let boots = self
            .inventory
            .classes()
            .iter()
            .flat_map(|class| Depth::ALL.map(|depth| class.profile.asleep(depth)))
            .flat_map(|state| [state.up.length, state.cycle()]);
        let waits = [Seconds::ZERO, Seconds::MINUTE, self.inventory.longest_wake_queue];
        let late =
            boots.cartesian_product(waits).map(|(boot, wait)| (now + boot + wait).max(on_time));
        let starts = late.chain([on_time]).sorted().dedup();
        let applicant = Applicant::changing(&Actor::System, reservation);
        starts.take_while(|&start| start < reservation.placement.piece().end).find_map(|start| {
            let placement = plan(terms(Timing::At(start), end - start))?;
            let on_terms = placement.explanation.reason != StartReason::CounterOffer;
            let new = placement.claims.into_iter().next().filter(|_| on_terms)?;
            let kept =
                old.iter().map(|claim| Claim { nodes: claim.nodes.without(lost), ..claim.clone() });
            let claims = kept
                .filter(|claim| !claim.nodes.is_empty())
                .chain(reservation.placement.between_pauses(&new))
                .collect_vec();
            let placement = Placement { claims, ..reservation.placement.clone() };
            self.admit(now, &applicant, &placement).ok()?;
            Some((placement, new))
        })
    }
}
