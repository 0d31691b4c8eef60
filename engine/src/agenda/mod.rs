//! What every node is doing when, derived from the claims.
//!
//! At any instant a node is in a free gap, shared between slices, or wholly taken. Gaps are indexed
//! by class, shared nodes have a time-capacity list each, and the rest needs no record.

mod gaps;
mod tree;

pub(crate) use gaps::{Gap, Gaps};
use imbl::OrdMap;
pub(crate) use tree::{Order, Query};

use crate::timeline::Timeline;
use crate::{Amount, Claim, Class, Interval, Inventory, NodeId, NodeRecord, NodeSet, Share, Time};

#[derive(Clone, Debug, Default)]
pub(crate) struct Agenda {
    /// By class.
    pub gaps: Vec<Gaps>,
    pub shared: OrdMap<NodeId, Timeline<Amount>>,
}

impl Agenda {
    pub fn build<'a>(
        inventory: &Inventory,
        records: &[NodeRecord],
        claims: impl Iterator<Item = &'a Claim>,
        now: Time,
    ) -> Self {
        let gaps = inventory.classes().iter().map(|class| Gaps::new(class.reach())).collect();
        let mut agenda = Self { gaps, shared: OrdMap::new() };
        let mut claims: Vec<_> = claims.collect();
        claims.sort_by_key(|claim| claim.interval.start);
        let forever = Interval::new(Time::NEVER, Time::NEVER);
        let last =
            Claim { nodes: inventory.nodes().clone(), share: Share::Whole, interval: forever };
        let mut next_gap: Vec<_> =
            records.iter().map(|record| (record.free_from(), record.sleep())).collect();
        for &Claim { ref nodes, share, interval } in claims.into_iter().chain([&last]) {
            for (class, _, nodes) in inventory.split(nodes) {
                for ((start, sleep), nodes) in nodes.group_by(|node| next_gap[node.index()]) {
                    agenda.gaps[class].insert(Gap { start, end: interval.start, sleep }, nodes);
                }
            }
            for node in nodes.intersection(inventory.nodes()).iter() {
                next_gap[node.index()] = (next_gap[node.index()].0.max(interval.end), None);
                if let Share::Slice(amount) = share {
                    agenda.shared.entry(node).or_default().add(interval, amount);
                }
            }
        }
        agenda.settle(now);
        agenda
    }

    pub fn settle(&mut self, now: Time) {
        self.gaps.iter_mut().for_each(|gaps| gaps.settle(now));
    }

    /// Whether every node of the claim has room for it, and can be on in time.
    pub fn has_room(&self, inventory: &Inventory, claim: &Claim, now: Time) -> bool {
        let is_free = |number: usize, class: &Class, nodes: &NodeSet, interval: Interval| {
            self.gaps[number].locate(nodes, interval).is_some_and(|pieces| {
                pieces.iter().all(|(gap, _)| class.ready_at(*gap, now) <= interval.start.max(now))
            })
        };
        claim.nodes.without(inventory.nodes()).is_empty()
            && inventory.split(&claim.nodes).all(|(number, class, nodes)| match claim.share {
                Share::Whole => is_free(number, class, &nodes, claim.interval),
                Share::Slice(amount) => nodes.iter().all(|node| {
                    self.use_of(node, claim.interval).all(|(stretch, used)| {
                        (used + amount).fits_in(class.room)
                            && (!used.is_zero() || is_free(number, class, &node.into(), stretch))
                    })
                }),
            })
    }

    pub fn add(&mut self, inventory: &Inventory, claim: &Claim) {
        for (class, _, nodes) in inventory.split(&claim.nodes) {
            let Share::Slice(amount) = claim.share else {
                self.gaps[class].take(&nodes, claim.interval);
                continue;
            };
            for node in nodes.iter() {
                let usage = self.shared.entry(node).or_default();
                for stretch in unused(usage, claim.interval) {
                    self.gaps[class].take(&node.into(), stretch);
                }
                usage.add(claim.interval, amount);
            }
        }
    }

    pub fn remove(&mut self, inventory: &Inventory, records: &[NodeRecord], claim: &Claim) {
        let free_from = |node: NodeId| records[node.index()].free_from();
        for (class, _, nodes) in inventory.split(&claim.nodes) {
            let Share::Slice(amount) = claim.share else {
                self.gaps[class].give_back(&nodes, claim.interval, free_from);
                continue;
            };
            for node in nodes.iter() {
                let usage = self.shared.entry(node).or_default();
                usage.remove(claim.interval, amount);
                for stretch in unused(usage, claim.interval) {
                    self.gaps[class].give_back(&node.into(), stretch, free_from);
                }
                if usage.is_empty() {
                    self.shared.remove(&node);
                }
            }
        }
    }

    /// What slices use of the node, stretch by stretch.
    pub fn use_of(
        &self,
        node: NodeId,
        interval: Interval,
    ) -> impl Iterator<Item = (Interval, Amount)> + '_ {
        static UNSHARED: Timeline<Amount> = Timeline::EMPTY;
        self.shared.get(&node).unwrap_or(&UNSHARED).stretches(interval)
    }
}

fn unused(usage: &Timeline<Amount>, within: Interval) -> impl Iterator<Item = Interval> + '_ {
    usage.stretches(within).filter(|(_, used)| used.is_zero()).map(|(stretch, _)| stretch)
}
