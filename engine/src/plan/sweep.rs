//! Searches over time for nodes that are wholly free.
//!
//! A gap's cost is linear in the start near each of its ends, and flat between. The sum over the
//! cheapest nodes is therefore least where one of those pieces begins or ends, or where the
//! weight of energy changes.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use itertools::Itertools;

use super::search::{Lot, Search, cheapest};
use super::weights::Cost;
use crate::agenda::{Gap, Order, Query};
use crate::{Interval, Millijoules, Seconds, Time};

/// The starts that a gap can take, from `first` to `last`.
#[derive(Clone, Copy)]
pub(super) struct Opening {
    pub first: Time,
    pub last: Time,
    pub gap: Gap,
    pub pool: usize,
    pub count: u32,
}

impl Search<'_> {
    pub(super) fn earliest_in_gaps(&self, from: Time) -> Time {
        let mut open = BinaryHeap::new();
        let mut weight = 0;
        for opening in self.openings(from, Time::NEVER) {
            open.push(Reverse((opening.last, self.weight(&opening))));
            weight += self.weight(&opening);
            while let Some(&Reverse((_, closed))) =
                open.peek().filter(|Reverse((last, _))| *last < opening.first)
            {
                weight -= closed;
                open.pop();
            }
            if weight >= u64::from(self.need) {
                return opening.first;
            }
        }
        unreachable!("enough nodes match, and each has a last gap that never ends")
    }

    pub(super) fn costs_in_gaps(&self, first: Time, last: Time) -> Vec<(Cost, Time)> {
        let mut starts = self.bends(first, last);
        let mut sloped = Vec::new();
        // Flat pieces need no record of their own: each pool only counts them.
        let mut flat_changes = Vec::new();
        let mut flat: Vec<(Millijoules, i64)> = vec![Default::default(); self.pools.len()];
        for opening in self.openings(first, last) {
            let pool = &self.pools[opening.pool];
            let (from, to) =
                pool.class.flat_starts(opening.gap, self.duration, self.now).into_inner();
            let (from, to) = (from.max(opening.first), to.min(opening.last));
            starts.extend([opening.first, opening.last]);
            if let Some(bends) = pool.class.suspend_bends(opening.gap, self.duration, self.now) {
                starts.extend(bends.iter().filter(|at| (opening.first..opening.last).contains(at)));
            }
            if from > to {
                // A long shutdown and boot can make the cost drop where sleeping becomes possible.
                starts.extend(
                    [from, to]
                        .into_iter()
                        .filter(|start| (opening.first..=opening.last).contains(start)),
                );
                sloped.push(opening);
                continue;
            }
            starts.extend([from, to]);
            flat[opening.pool].0 = self.each(&opening, from);
            flat_changes.push((from, opening.pool, i64::from(opening.count)));
            flat_changes.push((to + Seconds(1), opening.pool, -i64::from(opening.count)));
            let sides = [
                Opening { last: from - Seconds(1), ..opening },
                Opening { first: to + Seconds(1), ..opening },
            ];
            sloped.extend(sides.into_iter().filter(|side| side.first <= side.last));
        }
        starts.sort_unstable();
        starts.dedup();
        sloped.sort_unstable_by_key(|piece| Reverse(piece.first));
        flat_changes.sort_unstable_by_key(|change| Reverse(change.0));

        let (mut costs, mut current, mut lots) = (Vec::new(), Vec::new(), Vec::new());
        let mut timing = Vec::new();
        for start in starts {
            while let Some((_, pool, change)) = flat_changes.pop_if(|change| change.0 <= start) {
                flat[pool].1 += change;
            }
            current.extend(std::iter::from_fn(|| sloped.pop_if(|piece| piece.first <= start)));
            current.retain(|piece| piece.last >= start);
            let flat_weight = flat
                .iter()
                .zip(&self.pools)
                .map(|(flat, pool)| flat.1 as u64 * u64::from(pool.weight));
            if flat_weight.chain(current.iter().map(|piece| self.weight(piece))).sum::<u64>()
                < u64::from(self.need)
            {
                continue;
            }
            let booked = Interval::lasting(start, self.duration);
            timing.clear();
            timing
                .extend(self.pools.iter().map(|pool| self.weights.beyond_usual(pool.draw, booked)));
            let lot = |pool: usize, each, count| Lot {
                each: self.weights.usual(each) + timing[pool],
                weight: self.pools[pool].weight,
                count,
                what: (),
            };
            lots.clear();
            lots.extend(flat.iter().enumerate().map(|(pool, &(each, count))| {
                let relief =
                    self.is_patient.then(|| self.pools[pool].class.relief_at(start, self.now));
                lot(pool, each - relief.unwrap_or_default(), count as u32)
            }));
            lots.extend(current.iter().map(|piece| {
                let relief = self.relief(&self.pools[piece.pool], piece.gap, booked);
                lot(piece.pool, self.each(piece, start) - relief, piece.count)
            }));
            costs.push((
                cheapest(&mut lots, self.need).map(|(lot, taken)| lot.each * taken).sum(),
                start,
            ));
        }
        costs
    }

    /// Earliest first.
    pub(super) fn openings(&self, first: Time, last: Time) -> impl Iterator<Item = Opening> {
        let trees = self.pools.iter().enumerate().cartesian_product(Gap::STATES);
        let trees = trees.filter(|((_, pool), sleep)| pool.gaps.has_any(*sleep));
        let trees =
            trees.flat_map(move |tree| tree.0.1.stretches(first, last).map(move |it| (tree, it)));
        let openings = trees.map(move |(((number, pool), sleep), (first, last))| {
            let query = Query {
                starts: Time::LONG_AGO..=last,
                min_end: first + self.duration,
                min_length: self.duration,
            };
            pool.gaps.find(sleep, query, Order::Rising).filter_map(move |(gap, nodes)| {
                let first = first.max(pool.class.ready_at(gap, self.now));
                let last = last.min(gap.end - self.duration);
                let count = pool.matching(nodes).len();
                (first <= last && count > 0).then_some(Opening {
                    first,
                    last,
                    gap,
                    pool: number,
                    count,
                })
            })
        });
        // Boxed, because merging moves the searches about and each carries its path.
        openings.map(Box::new).kmerge_by(|one, other| one.first < other.first)
    }

    fn weight(&self, opening: &Opening) -> u64 {
        u64::from(opening.count) * u64::from(self.pools[opening.pool].weight)
    }

    pub(super) fn each(&self, opening: &Opening, start: Time) -> Millijoules {
        let pool = &self.pools[opening.pool];
        pool.work
            + pool.class.switching(opening.gap, Interval::lasting(start, self.duration), self.now)
    }
}
