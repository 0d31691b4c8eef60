//! Which sleeping nodes are suspended rather than off, and when that stops paying.

use super::Due;
use crate::agenda::Gap;
use crate::{Class, Depth, Interval, NodeId, NodeSet, PowerState, Seconds, State, Time};

/// How often a node that should be off is looked at again, while the wake rate has no room for it.
const RETRY: Seconds = Seconds(20);

impl State {
    /// Shares out the nodes that go to sleep now: by the length of a known gap, and by what is
    /// expected of an open one.
    pub(super) fn by_depth(
        &self,
        nodes: &NodeSet,
        now: Time,
    ) -> impl Iterator<Item = (Depth, NodeSet)> + use<> {
        let mut suspended = NodeSet::default();
        for (number, class, nodes) in self.inventory.split(nodes) {
            let Some(rule) = class.sleep.filter(|_| class.suspends()) else { continue };
            let wanted = self.worth_suspending(class, now).to_enter;
            let mut room = wanted.saturating_sub(self.standing_by(number).len());
            let gaps = self.agenda.gaps[number].locate(&nodes, Interval::lasting(now, Seconds(1)));
            for (gap, nodes) in gaps.into_iter().flatten() {
                if gap.is_open() {
                    let chosen = nodes.lowest(room);
                    room -= chosen.len();
                    suspended = suspended.union(&chosen);
                } else if rule.depth_in(gap, now) == Some(Depth::Suspend) {
                    suspended = suspended.union(&nodes);
                }
            }
        }
        let shares = [(Depth::Off, nodes.without(&suspended)), (Depth::Suspend, suspended)];
        shares.into_iter().filter(|(_, nodes)| !nodes.is_empty())
    }

    /// The suspended nodes to wake so that they can be switched off, `slots` at most.
    pub(super) fn deepening(&self, now: Time, slots: u32) -> Due {
        let (mut due, mut next) = (Vec::new(), Time::NEVER);
        for (number, class) in self.inventory.classes().iter().enumerate() {
            let gaps = &self.agenda.gaps[number];
            let Some(rule) = class.sleep.filter(|_| gaps.has_any(Some(Depth::Suspend))) else {
                continue;
            };
            let standby = self.worth_suspending(class, now);
            let standing_by = self.standing_by(number);
            let kept = standing_by.lowest(standby.to_stay);
            if !kept.is_empty() {
                next = next.min(standby.until);
            }
            for (gap, nodes) in gaps.asleep(Depth::Suspend, now + rule.min_deepen) {
                for node in nodes.without(&kept).iter() {
                    match self.deepens_at(class, gap, node, now) {
                        Some(at) if at > now => next = next.min(at),
                        Some(_) if due.len() < slots as usize => due.push(node),
                        Some(_) => next = next.min(now + RETRY),
                        None => {}
                    }
                }
            }
        }
        Due { now: due.into_iter().collect(), next }
    }

    /// When, from `from` on, a node that is suspended in `gap` could be woken and then shut down.
    /// `None` if that does not pay, or if a guard would keep it on.
    pub(super) fn deepens_at(
        &self,
        class: &Class,
        gap: Gap,
        node: NodeId,
        from: Time,
    ) -> Option<Time> {
        let at = from.max(gap.start).max(self.rested_at(node));
        let is_held =
            self.awaits_operator() || self.core.power_paused || self.aside(node).is_some();
        (!is_held && class.sleep?.depth_in(gap, at) == Some(Depth::Off)).then_some(at)
    }

    /// Of a node that no booking needs soon.
    pub(super) fn is_deepening(&self, node: NodeId, now: Time) -> bool {
        self.power(node, now) == PowerState::Resuming && self.site().power.warm_spares == 0
    }

    /// The nodes of a class that are in service, suspended, and have no booking.
    fn standing_by(&self, class: usize) -> NodeSet {
        let open = self.agenda.gaps[class].asleep(Depth::Suspend, Time::NEVER);
        open.map(|(_, nodes)| nodes).collect::<NodeSet>().without(&self.nodes_aside())
    }
}
