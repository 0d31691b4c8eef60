//! Measured energy over time, with gaps where nothing was measured.

use std::collections::BTreeMap;
use std::ops::Sub;

use eridis_engine::{Interval, Millijoules, Milliwatts, Time};
use itertools::izip;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::column::Column;
use crate::{Meter, Series};

pub(crate) const MINUTE_MS: i64 = 60_000;

/// Milliseconds since 1970, in UTC.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Millis(pub i64);

impl Millis {
    /// The second that it lies in.
    pub fn second(self) -> Time {
        Time(self.0.div_euclid(1_000))
    }
}

impl From<Time> for Millis {
    fn from(time: Time) -> Self {
        Self(time.0.saturating_mul(1_000))
    }
}

impl Sub for Millis {
    type Output = i64;
    fn sub(self, earlier: Self) -> i64 {
        self.0.saturating_sub(earlier.0)
    }
}

/// Never empty.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Span {
    pub start: Millis,
    pub end: Millis,
    pub millijoules: i64,
}

impl Span {
    pub fn power(self) -> Milliwatts {
        Milliwatts(self.millijoules * 1_000 / (self.end - self.start))
    }

    /// Parts that meet add up to the whole, with nothing lost to rounding.
    fn part(self, start: Millis, end: Millis) -> Option<Self> {
        if start <= self.start && self.end <= end {
            return Some(self);
        }
        let (start, end) = (start.max(self.start), end.min(self.end));
        let until = |time: Millis| {
            let scaled = i128::from(self.millijoules) * i128::from(time - self.start);
            (scaled / i128::from(self.end - self.start)) as i64
        };
        (start < end).then(|| Self { start, end, millijoules: until(end) - until(start) })
    }
}

/// Spans in order of time, which do not overlap. It is serialized compressed.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Curve(pub(crate) Vec<Span>);

impl Curve {
    /// The energy in `interval`, and the milliseconds of it that were measured.
    pub fn sum(&self, interval: Interval) -> (Millijoules, i64) {
        self.within(interval).fold((Millijoules::ZERO, 0), |(energy, covered), span| {
            (energy + Millijoules(span.millijoules.into()), covered + (span.end - span.start))
        })
    }

    pub(crate) fn within(&self, interval: Interval) -> impl Iterator<Item = Span> {
        self.between(interval.start.into(), interval.end.into())
    }

    fn between(&self, start: Millis, end: Millis) -> impl Iterator<Item = Span> {
        let first = self.0.partition_point(|span| span.end <= start);
        self.0[first..].iter().map_while(move |span| span.part(start, end))
    }

    /// Takes from `other` only the times that this curve lacks, so nothing counts twice.
    fn fill_from(&mut self, other: &Self) {
        let Some(first) = other.0.first() else { return };
        // Curves are mostly built in order of time, so this tail is short.
        let tail = self.0.split_off(self.0.partition_point(|span| span.end <= first.start));
        let mut filled = first.start;
        for span in tail {
            if filled < span.start {
                self.0.extend(other.between(filled, span.start));
            }
            self.0.push(span);
            filled = span.end;
        }
        self.0.extend(other.between(filled, Millis(i64::MAX)));
    }

    /// One span for each minute, split at gaps and at `cuts`, which are in order. The energy and
    /// the coverage between any two of those stay exactly as they were.
    pub(crate) fn thinned(&self, cuts: &[Time]) -> Self {
        let mut thin: Vec<Span> = Vec::new();
        let mut edge = Millis(i64::MIN);
        for span in &self.0 {
            let mut start = span.start;
            while start < span.end {
                let crossed = start >= edge;
                if crossed {
                    let minute = Millis((start.0.div_euclid(MINUTE_MS) + 1) * MINUTE_MS);
                    let cut = cuts.get(cuts.partition_point(|&cut| Millis::from(cut) <= start));
                    edge = cut.map_or(minute, |&cut| minute.min(cut.into()));
                }
                let part = span.part(start, edge).expect("the edge is after the start");
                match thin.last_mut().filter(|last| !crossed && last.end == part.start) {
                    Some(last) => {
                        last.end = part.end;
                        last.millijoules += part.millijoules;
                    }
                    None => thin.push(part),
                }
                start = part.end;
            }
        }
        Self(thin)
    }
}

impl Serialize for Curve {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        let starts = Column::of_rising(self.0.iter().map(|span| span.start.0));
        let lengths = Column::of(self.0.iter().map(|span| span.end - span.start));
        (starts, lengths, Column::of(self.0.iter().map(|span| span.millijoules))).serialize(out)
    }
}

impl<'de> Deserialize<'de> for Curve {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let [starts, lengths, energies] = <[Column; 3]>::deserialize(from)?
            .map(|column| column.values().map_err(de::Error::custom));
        let span = |(start, length, millijoules)| Span {
            start: Millis(start),
            end: Millis(start + length),
            millijoules,
        };
        Ok(Self(izip!(starts?, lengths?, energies?).map(span).collect()))
    }
}

/// All that the meters of one node say.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Metered {
    /// From one whole-node meter at a time: the finest that has readings.
    pub whole: Curve,
    /// By source. They are never added to `whole`.
    components: BTreeMap<String, Curve>,
}

impl Metered {
    pub fn new(series: &BTreeMap<Meter, Series>) -> Self {
        let mut metered = Self::default();
        for (meter, series) in series {
            let curve = match meter.component {
                true => metered.components.entry(meter.source.clone()).or_default(),
                false => &mut metered.whole,
            };
            curve.fill_from(&series.curve(meter));
        }
        metered
    }

    pub fn is_empty(&self) -> bool {
        self.whole.0.is_empty() && self.components.is_empty()
    }

    /// Takes from `other` only the times that are not measured yet.
    pub fn fill_from(&mut self, other: &Self) {
        self.whole.fill_from(&other.whole);
        for (source, curve) in &other.components {
            self.components.entry(source.clone()).or_default().fill_from(curve);
        }
    }

    pub fn within(&self, interval: Interval) -> Self {
        self.map(|curve| Curve(curve.within(interval).collect()))
    }

    /// Keeps a figure for each minute, and for each side of the `cuts`, which are in order.
    pub fn thinned(&self, cuts: &[Time]) -> Self {
        self.map(|curve| curve.thinned(cuts))
    }

    pub(crate) fn components_energy(&self, interval: Interval) -> Millijoules {
        self.components.values().map(|curve| curve.sum(interval).0).sum()
    }

    fn map(&self, change: impl Fn(&Curve) -> Curve) -> Self {
        let components = self.components.iter().map(|(name, curve)| (name.clone(), change(curve)));
        let components = components.filter(|(_, curve)| !curve.0.is_empty()).collect();
        Self { whole: change(&self.whole), components }
    }
}
