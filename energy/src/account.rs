//! Where a node's energy went. Each second of it lies in exactly one stretch.

use std::ops::AddAssign;
use std::sync::Arc;

use eridis_engine::vm::VmId;
use eridis_engine::{
    Footprint, Interval, Millijoules, Milliwatts, PowerState, Receipt, ReservationId, Scales, Time,
};
use itertools::Itertools;

use crate::savings::add_savings;
use crate::split::Split;
use crate::{Booked, Curve, History, Metered, Setup, Steps, Use};

/// Energy, with how much of it a whole-node meter vouches for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    pub measured: Millijoules,
    /// From the profile, for the time that no whole-node meter covered.
    pub modelled: Millijoules,
    /// What component meters saw. It is no part of [`Self::energy`].
    pub components: Millijoules,
    /// Of [`Self::energy`]. It is empty until [`Stretch::weigh`].
    pub footprint: Footprint,
    covered_ms: i64,
    length_ms: i64,
}

impl Tally {
    pub fn energy(self) -> Millijoules {
        self.measured + self.modelled
    }

    /// The share of the time that was measured, from 0 to 1.
    pub fn coverage(self) -> f64 {
        self.covered_ms as f64 / self.length_ms.max(1) as f64
    }

    pub fn receipt(self, interval: Interval) -> Receipt {
        let coverage_ppm = (self.coverage() * 1e6).round() as u32;
        Receipt {
            interval,
            energy: self.energy(),
            measured: self.measured,
            coverage_ppm,
            footprint: self.footprint,
        }
    }

    /// The part from `from` to `to`, out of `whole`. It lasts as long as the whole does.
    fn share(self, from: i128, to: i128, whole: i128) -> Self {
        let part = |energy| part(energy, from, to, whole);
        let (measured, modelled) = (part(self.measured), part(self.modelled));
        Self { measured, modelled, components: part(self.components), ..self }
    }
}

/// Parts that meet add up to the whole, with nothing lost to rounding.
pub(crate) fn part(energy: Millijoules, from: i128, to: i128, whole: i128) -> Millijoules {
    Millijoules(energy.0 * to / whole - energy.0 * from / whole)
}

impl AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        self.footprint = match (self.length_ms, other.length_ms) {
            (0, _) => other.footprint,
            (_, 0) => self.footprint,
            _ => self.footprint + other.footprint,
        };
        self.measured += other.measured;
        self.modelled += other.modelled;
        self.components += other.components;
        self.covered_ms += other.covered_ms;
        self.length_ms += other.length_ms;
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    Booked,
    /// On, and not booked.
    Idle,
    /// On the way into sleep or out of it.
    Transition,
    Suspended,
    Off,
}

/// A time in which nothing changed for a node.
#[derive(Clone, Debug)]
pub struct Stretch {
    pub interval: Interval,
    pub purpose: Purpose,
    pub tally: Tally,
    /// Slices split `tally` by the load that each of them books, and VMs also by what they use.
    pub bookings: Vec<(ReservationId, Tally)>,
    /// The energy of those among them that are VMs.
    pub vms: Vec<(VmId, Millijoules)>,
    /// Against staying idle, by really being switched.
    pub saved: Millijoules,
    /// Against staying idle, had the node had a real power driver.
    pub would_save: Millijoules,
    /// Against staying idle, had an idle timer switched the node.
    pub timer_would_save: Millijoules,
    pub setup: Arc<Setup>,
    /// On, and neither booked nor evidently working.
    pub(crate) free: bool,
}

/// The node's stretches in `within`, for as long as it was in the site. They also end at `cuts`.
pub fn account(
    history: &History,
    metered: &Metered,
    within: Interval,
    cuts: &[Time],
) -> Vec<Stretch> {
    let changes = history.cuts();
    let working = working(history, &metered.whole.thinned(&changes));
    let inner = changes.into_iter().chain(working.times()).chain(cuts.iter().copied());
    let inner = inner.filter(|&cut| within.start < cut && cut < within.end);
    let edges = inner.chain([within.start, within.end]).sorted_unstable().dedup();

    let mut waiting = history.bookings.iter().sorted_by_key(|one| one.interval.start).peekable();
    let mut running: Vec<Booked> = Vec::new();
    let mut stretches = Vec::new();
    for (start, end) in edges.tuple_windows().filter(|_| !within.is_empty()) {
        running.extend(waiting.peeking_take_while(|one| one.interval.start <= start));
        running.retain(|one| start < one.interval.end);
        let Some(setup) = history.setup_at(start) else { continue };
        let state = history.power.at(start).copied().unwrap_or(PowerState::On);
        let split = Split::new(setup, &running, history.busy.at(start));
        let interval = Interval::new(start, end);
        let mut stretch = Stretch::new(interval, setup, state, (&running, &split), metered);
        stretch.free &= match history.uses.at(start).copied().unwrap_or_default() {
            Use::Unknown => working.at(start) != Some(&true),
            known => known == Use::Unused,
        };
        stretches.push(stretch);
    }
    add_savings(&mut stretches, within.start);
    stretches
}

/// Whether the node drew more than a quarter of the way from idle to full power.
fn working(history: &History, minutes: &Curve) -> Steps<bool> {
    let mut steps: Vec<(Time, bool)> = Vec::new();
    for span in &minutes.0 {
        let (start, end) = (span.start.second(), span.end.second());
        let Some(Setup { profile, .. }) = history.setup_at(start).map(Arc::as_ref) else {
            continue;
        };
        // The second term is for a profile so flat that noise would pass for work.
        let margin = Milliwatts(((profile.full - profile.idle).0 / 4).max(profile.idle.0 / 20));
        if span.power() > profile.idle + margin {
            if steps.pop_if(|(last_end, _)| *last_end == start).is_none() {
                steps.push((start, true));
            }
            steps.push((end, false));
        }
    }
    Steps(steps)
}

impl Stretch {
    /// Exact if its power or the rates stay the same throughout.
    pub fn weigh(&mut self, scales: &Scales) {
        for tally in self.bookings.iter_mut().map(|(_, part)| part).chain([&mut self.tally]) {
            tally.footprint = scales.weigh(tally.energy(), self.interval);
        }
    }

    fn new(
        interval: Interval,
        setup: &Arc<Setup>,
        state: PowerState,
        (running, split): (&[Booked], &Split),
        metered: &Metered,
    ) -> Self {
        let profile = &setup.profile;
        let (purpose, power) = setup.draw(state, running.iter().map(|one| one.share));
        let power = split.load_in_use().map_or(power, |load| profile.power(load));
        let level = running.iter().find_map(|one| one.level);
        let power = level.map_or(power, |level| level.power_on(profile));
        let (measured, covered_ms) = metered.whole.sum(interval);
        let length_ms = interval.length().0 * 1_000;
        let modelled =
            Millijoules(i128::from(power.0) * i128::from(length_ms - covered_ms) / 1_000);
        let components = metered.components_energy(interval);
        let tally =
            Tally { measured, modelled, components, covered_ms, length_ms, ..<_>::default() };

        let weights = split.weights(tally.energy(), profile.idle * interval.length());
        let (all, mut given) = (weights.iter().sum(), 0);
        let bookings = running.iter().zip(&weights).map(|(one, weight)| {
            given += weight;
            (one.id, tally.share(given - weight, given, all))
        });
        let bookings = bookings.collect_vec();
        let vms = running.iter().zip(&bookings);
        let vms = vms.filter_map(|(one, (_, part))| Some((one.vm_id()?, part.energy()))).collect();
        let saved = match purpose {
            Purpose::Booked | Purpose::Idle => Millijoules::ZERO,
            Purpose::Transition | Purpose::Suspended | Purpose::Off => {
                profile.idle * interval.length() - tally.energy()
            }
        };
        let (would_save, timer_would_save) = (Millijoules::ZERO, Millijoules::ZERO);
        let free = purpose == Purpose::Idle;
        Self {
            interval,
            purpose,
            tally,
            bookings,
            vms,
            saved,
            would_save,
            timer_would_save,
            setup: setup.clone(),
            free,
        }
    }
}
