//! What one booking holds over time, in the terms of the limits.

use std::ops::{Add, Mul};

use itertools::Itertools;

use super::Measure;
use super::calendar::joined;
use crate::reservation::within;
use crate::{Claim, Class, Interval, Inventory, Load, Placement, Share, SpeedLevel, Time};

/// At one instant.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Held {
    /// 1 while the booking runs.
    bookings: i64,
    /// A slice counts as a node.
    nodes: i64,
    /// Of nodes, in millionths. A slice counts by its cores.
    share: i64,
    gpus: i64,
    /// In milliwatts, at full load. A slice counts by its load.
    power: i64,
}

impl Held {
    pub const WHOLE: i64 = 1_000_000;
    const BOOKING: Self = Self { bookings: 1, nodes: 0, share: 0, gpus: 0, power: 0 };

    /// For nodes of which no more is known.
    pub fn of_nodes(count: u32, are_whole: bool) -> Self {
        let share = if are_whole { Self::WHOLE } else { 0 };
        Self { nodes: 1, share, ..Self::default() } * i64::from(count)
    }

    pub fn on(class: &Class, share: Share, level: Option<SpeedLevel>) -> Self {
        let power = level.map_or(class.profile.full, |level| level.power_on(&class.profile)).0;
        let (amount, load) = match share {
            Share::Whole => (class.capacity, Load::FULL),
            Share::Slice(amount) => (amount, amount.load_on(class.capacity)),
        };
        Self {
            bookings: 0,
            nodes: 1,
            share: Self::WHOLE * i64::from(amount.cores) / i64::from(class.capacity.cores),
            gpus: amount.gpus.into(),
            power: power * i64::from(load.0) / i64::from(Load::FULL.0),
        }
    }

    pub fn spread_over(self, nodes: u32) -> Self {
        Self { nodes: nodes.into(), ..self }
    }

    pub fn least(self, other: Self) -> Self {
        self.with(other, i64::min)
    }

    pub fn most(self, other: Self) -> Self {
        self.with(other, i64::max)
    }

    /// As all that a running booking holds.
    pub(super) fn as_booking(self) -> Self {
        Self { bookings: 1, ..self }
    }

    /// What it counts for at once, or in a second.
    pub(super) fn rate(self, measure: Measure) -> i128 {
        i128::from(match measure {
            Measure::Duration | Measure::Horizon => self.bookings,
            Measure::Nodes => self.nodes,
            Measure::NodeHours => self.share,
            Measure::Gpus | Measure::GpuHours => self.gpus,
            Measure::Energy => self.power,
        })
    }

    fn with(self, other: Self, join: fn(i64, i64) -> i64) -> Self {
        Self {
            bookings: join(self.bookings, other.bookings),
            nodes: join(self.nodes, other.nodes),
            share: join(self.share, other.share),
            gpus: join(self.gpus, other.gpus),
            power: join(self.power, other.power),
        }
    }
}

impl Add for Held {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        self.with(other, i64::saturating_add)
    }
}

impl Mul<i64> for Held {
    type Output = Self;
    fn mul(self, times: i64) -> Self {
        let all = Self { bookings: times, nodes: times, share: times, gpus: times, power: times };
        self.with(all, i64::saturating_mul)
    }
}

/// Stretches in order, which do not overlap. Deploy time and clean-up are no part of it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Usage(Vec<(Interval, Held)>);

impl Usage {
    pub fn even(pieces: &[Interval], held: Held) -> Self {
        Self(pieces.iter().map(|&piece| (piece, held.as_booking())).collect())
    }

    pub fn of(inventory: &Inventory, placement: &Placement) -> Self {
        let (mut parts, mut slices) = (Vec::new(), Vec::new());
        for claim in counted_claims(placement) {
            for (_, class, nodes) in inventory.split(&claim.nodes) {
                let mut each = Held::on(class, claim.share, placement.level);
                if claim.share != Share::Whole {
                    each.nodes = 0;
                    slices.extend(nodes.iter().map(|node| (node, claim.interval)));
                }
                parts.push((claim.interval, each * i64::from(nodes.len())));
            }
        }
        // Slices of one node count as one node together.
        slices.sort_unstable_by_key(|(node, _)| *node);
        for on_node in slices.chunk_by(|one, other| one.0 == other.0) {
            let stretches = joined(on_node.iter().map(|(_, interval)| *interval));
            parts.extend(stretches.into_iter().map(|it| (it, Held::of_nodes(1, false))));
        }
        for holding in placement.borrowed().map(|part| &part.holding) {
            let seconds = (holding.end - placement.booked.start).0.max(1);
            let power = (holding.estimate.running.0 / i128::from(seconds)) as i64;
            parts.push((placement.booked, Held { power, ..Held::of_nodes(holding.count, true) }));
        }
        if !parts.is_empty() || placement.traffic.is_some() {
            parts.extend(placement.pieces().map(|piece| (piece, Held::BOOKING)));
        }
        Self::sum_of(&parts)
    }

    fn sum_of(parts: &[(Interval, Held)]) -> Self {
        let steps = parts.iter().flat_map(|&(it, held)| [(it.start, held), (it.end, held * -1)]);
        let (mut stretches, mut held) = (Vec::new(), Held::default());
        for ((start, step), (end, _)) in steps.sorted_unstable_by_key(|it| it.0).tuple_windows() {
            held = held + step;
            if start < end && held != Held::default() {
                stretches.push((Interval::new(start, end), held));
            }
        }
        Self(stretches)
    }

    pub(super) fn span(&self) -> Option<Interval> {
        Some(Interval::new(self.0.first()?.0.start, self.0.last()?.0.end))
    }

    pub(super) fn within(&self, window: Interval) -> impl Iterator<Item = (Interval, Held)> {
        let later = &self.0[self.0.partition_point(|(it, _)| it.end <= window.start)..];
        later.iter().map_while(move |&(it, held)| Some((it.overlap(window)?, held)))
    }

    pub(super) fn peak(&self) -> Held {
        self.0.iter().fold(Held::default(), |peak, (_, held)| peak.most(*held))
    }

    /// What it adds up to over `stretches`.
    pub(super) fn total(&self, measure: Measure, stretches: &[Interval]) -> i128 {
        let parts = stretches.iter().flat_map(|&stretch| self.within(stretch));
        parts.map(|(part, held)| held.rate(measure) * i128::from(part.length().0)).sum()
    }

    pub(super) fn until(&self, end: Time) -> Self {
        Self(self.within(Interval::new(Time::LONG_AGO, end)).collect())
    }

    pub(super) fn shifted_to(&self, start: Time) -> Self {
        let shift = start - self.span().map_or(start, |span| span.start);
        let shifted = |it: Interval| Interval::new(it.start + shift, it.end + shift);
        Self(self.0.iter().map(|&(it, held)| (shifted(it), held)).collect())
    }

    /// Whether it is larger in any way, wherever it lies.
    pub(super) fn outgrows(&self, other: &Self) -> bool {
        let total = |usage: &Self, measure| usage.total(measure, &[Interval::EVER]);
        let totals = [Measure::Duration, Measure::NodeHours, Measure::GpuHours, Measure::Energy];
        self.peak().most(other.peak()) != other.peak()
            || totals.into_iter().any(|measure| total(self, measure) > total(other, measure))
    }
}

/// A VM that migrates has two claims for a while, and counts once: where it is going.
fn counted_claims(placement: &Placement) -> Vec<Claim> {
    let Some(vms) = &placement.vms else { return placement.claims_in_use() };
    let stays = vms.past.iter().map(|stay| (stay.index, &stay.claim));
    let indexes = (0..vms.machines.len() as u32).chain(vms.migrations.iter().map(|it| it.index));
    let mut left = vec![placement.booked; vms.machines.len()];
    let oldest_first = stays.chain(indexes.zip(&placement.claims)).collect_vec();
    let counted = oldest_first.into_iter().rev().flat_map(|(index, claim)| {
        let left = &mut left[index as usize];
        let part = within(std::slice::from_ref(claim), *left);
        left.end = left.end.min(claim.interval.start);
        part
    });
    counted.collect()
}
