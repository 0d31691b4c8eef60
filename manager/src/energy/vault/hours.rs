//! Each hour of a node: its readings, its minutes, and their end.

use std::collections::BTreeMap;

use eridis_energy::{Meter, Metered, Millis, Reading, Series};
use eridis_engine::{Interval, NodeId, Seconds, Time};
use serde::{Deserialize, Serialize};

use super::shelf::Place;
use super::{MINUTES, SEGMENT, UNTHINNED, Vault, encode, key, keys, reach};
use crate::Error;

/// How long an hour must be over, and have had no new readings, before it is thinned.
const QUIET: Seconds = Seconds::MINUTE;
/// Beyond the reach of the slowest meter.
const WIDEST_REACH: Seconds = Seconds(4 * Meter::LONGEST_PERIOD_MS as i64 / 1_000);

/// Hours since 1970.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Hour(pub(super) i64);

impl Hour {
    pub fn of(time: Time) -> Self {
        Self(time.0.div_euclid(Seconds::HOUR.0))
    }

    pub fn all_of(interval: Interval) -> impl Iterator<Item = Self> {
        (Self::of(interval.start).0..=Self::of(interval.end - Seconds(1)).0).map(Self)
    }

    pub fn start(self) -> Time {
        Time(self.0 * Seconds::HOUR.0)
    }

    pub fn interval(self) -> Interval {
        Interval::lasting(self.start(), Seconds::HOUR)
    }
}

impl Vault {
    /// What the node's meters say of `interval`.
    pub fn metered(&self, node: NodeId, interval: Interval) -> Result<Metered, Error> {
        let mut all = Metered::default();
        if !self.metered.contains(&node) || interval.is_empty() {
            return Ok(all);
        }
        let (first, last) = (Hour::of(interval.start), Hour::of(interval.end));
        let stored =
            self.values(keys(MINUTES, node, Interval::new(first.start(), interval.end)))?;
        let mut hours: BTreeMap<Hour, Metered> = stored.into_iter().collect();
        for (&(_, hour), _) in self.unthinned.range((node, first)..=(node, last)) {
            hours.entry(hour).or_default();
        }
        for (hour, minutes) in hours {
            let Some(part) = hour.interval().overlap(interval) else { continue };
            if part == hour.interval() && !self.unthinned.contains_key(&(node, hour)) {
                all.fill_from(&minutes);
                continue;
            }
            let mut sources = [self.read(node, part)?, minutes.within(part)];
            // Where readings were deleted, one that is sent again must not displace their energy.
            if hour.start() < self.progress.readings_from {
                sources.reverse();
            }
            let [mut best, other] = sources;
            best.fill_from(&other);
            all.fill_from(&best);
        }
        Ok(all)
    }

    pub fn due_for_thinning(&self, now: Time) -> Vec<(NodeId, Hour)> {
        let is_due = |hour: Hour, touched: Time| hour.interval().end.max(touched) + QUIET <= now;
        let due = self.unthinned.iter().filter(|&(&(_, hour), &touched)| is_due(hour, touched));
        due.map(|(&due, _)| due).collect()
    }

    /// Keeps the energy of each hour by the minute, and exactly on each side of its cuts.
    pub fn thin(&mut self, hours: Vec<(NodeId, Hour, Vec<Time>)>) -> Result<(), Error> {
        for (node, hour, cuts) in hours {
            let minutes = self.metered(node, hour.interval())?.thinned(&cuts);
            self.tree.remove(keys(MINUTES, node, hour.interval()))?;
            if !minutes.is_empty() {
                self.put(&key(MINUTES, node, hour.start()), &(hour, minutes));
            }
            self.tree.remove(keys(UNTHINNED, node, hour.interval()))?;
            self.unthinned.remove(&(node, hour));
        }
        self.commit()
    }

    /// The first hour whose readings must stay: that of `kept_from`, or one that is not yet thinned.
    pub fn first_needed(&self, kept_from: Time) -> Hour {
        self.unthinned.keys().map(|&(_, hour)| hour).fold(Hour::of(kept_from), Hour::min)
    }

    /// Forgets the readings of `nodes` before `readings_from`, and all else before `all_from`.
    pub fn expire(
        &mut self,
        nodes: &[NodeId],
        readings_from: Hour,
        all_from: Hour,
    ) -> Result<(), Error> {
        let before = |hour: Hour| Interval::new(Time(0), hour.start());
        let readings_from = self.first_needed(readings_from.start());
        for &node in nodes {
            self.expire_marks(node, before(all_from))?;
            if self.metered.contains(&node) {
                self.tree.remove(keys(SEGMENT, node, before(readings_from)))?;
                self.tree.remove(keys(MINUTES, node, before(all_from)))?;
            }
        }
        self.progress.readings_from = self.progress.readings_from.max(readings_from.start());
        self.commit()
    }

    /// Frees the space of the readings that every node has forgotten.
    pub fn clear_shelf(&self, readings_from: Hour) -> Result<(), Error> {
        self.shelf
            .remove_before(self.first_needed(readings_from.start()))
            .map_err(self.file_error())
    }

    /// `readings` lie in one hour.
    pub(super) fn put_segment(&mut self, node: NodeId, meter: &Meter, readings: &[Reading]) {
        self.progress.segments += 1;
        let hour = Hour::of(readings[0].at.second());
        let mut key = key(SEGMENT, node, hour.start());
        key.extend(self.progress.segments.to_be_bytes());
        let place = self.shelf.stage(hour, &encode(&Series::new(readings.to_vec())));
        self.put(&key, &(meter, reach(meter, readings), place));
    }

    /// From the readings themselves.
    fn read(&self, node: NodeId, interval: Interval) -> Result<Metered, Error> {
        let around = Interval::new(
            Hour::of(interval.start - WIDEST_REACH).start(),
            interval.end + WIDEST_REACH,
        );
        let mut found = BTreeMap::<Meter, Vec<Reading>>::new();
        let mut keep = |meter: &Meter, readings: &[Reading]| {
            let near = |reading: &&Reading| {
                let outside = (reading.at - interval.end.into())
                    .max(Millis::from(interval.start) - reading.at);
                outside <= meter.reach_ms()
            };
            found.entry(meter.clone()).or_default().extend(readings.iter().filter(near));
        };
        for (meter, reach, place) in
            self.values::<(Meter, Interval, Place)>(keys(SEGMENT, node, around))?
        {
            if let Some(bytes) = reach.overlap(interval).and_then(|_| self.shelf.read(&place)) {
                keep(&meter, self.decode::<Series>(&bytes)?.readings());
            }
        }
        self.logged.get(&node).into_iter().flatten().for_each(|(meter, some)| keep(meter, some));
        let series = found.into_iter().map(|(meter, readings)| (meter, Series::new(readings)));
        Ok(Metered::new(&series.collect()).within(interval))
    }
}
