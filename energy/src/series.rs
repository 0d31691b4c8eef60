//! The readings of one meter.

use eridis_engine::{Interval, Time};
use itertools::Itertools;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::column::Column;
use crate::curve::{Curve, Millis, Span};

/// Above any one server.
const MOST_WATTS: f32 = 50_000.0;
/// However fast a meter is read, a busy machine may be this late.
const SHORTEST_GAP_MS: i64 = 3_000;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Meter {
    /// First, so that the finer of two meters sorts first.
    pub period_ms: u32,
    pub source: String,
    /// It sees only a part of its node.
    pub component: bool,
}

impl Meter {
    pub const LONGEST_PERIOD_MS: u32 = 3_600_000;

    /// Readings that are further apart have a gap between them.
    pub fn reach_ms(&self) -> i64 {
        SHORTEST_GAP_MS.max(3 * i64::from(self.period_ms))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reading {
    pub at: Millis,
    /// Finer steps would only store a meter's noise.
    pub centiwatts: i64,
}

impl Reading {
    /// `times` are those that can be believed.
    pub fn checked(at: Millis, watts: f32, times: Interval) -> Result<Self, Flaw> {
        if !(0.0..=MOST_WATTS).contains(&watts) {
            Err(Flaw::Impossible(watts))
        } else if at >= times.end.into() {
            Err(Flaw::Early(at.second()))
        } else if at < times.start.into() {
            Err(Flaw::Old(at.second()))
        } else {
            Ok(Self { at, centiwatts: (f64::from(watts) * 100.0).round() as i64 })
        }
    }

    pub fn watts(self) -> f64 {
        self.centiwatts as f64 / 100.0
    }
}

/// Why a reading never becomes energy.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum Flaw {
    #[error("it says {0:?} W, and a node draws 0 to {MOST_WATTS} W; check the meter and its unit")]
    Impossible(f32),
    #[error("its time, {0}, is in the future; set the meter's clock")]
    Early(Time),
    #[error("its time, {0}, is older than any energy that is kept; set the meter's clock")]
    Old(Time),
}

/// Readings in order of time, and at most one for each time. It is serialized compressed.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Series(Vec<Reading>);

impl Series {
    /// Of readings that have one time, the first stays.
    pub fn new(mut readings: Vec<Reading>) -> Self {
        readings.sort_by_key(|reading| reading.at);
        readings.dedup_by_key(|reading| reading.at);
        Self(readings)
    }

    pub fn readings(&self) -> &[Reading] {
        &self.0
    }

    /// Power is linear between readings that are within the meter's reach of each other.
    pub fn curve(&self, meter: &Meter) -> Curve {
        // Twice the centiwatts, times milliseconds, for each millijoule.
        const SCALE: i64 = 200;
        let (reach, mut remainder) = (meter.reach_ms(), SCALE / 2);
        let pairs = self.0.iter().tuple_windows().filter(|(one, next)| next.at - one.at <= reach);
        let spans = pairs.map(|(one, next): (&Reading, &Reading)| {
            let area = (one.centiwatts + next.centiwatts) * (next.at - one.at) + remainder;
            remainder = area % SCALE;
            Span { start: one.at, end: next.at, millijoules: area / SCALE }
        });
        Curve(spans.collect())
    }
}

impl Serialize for Series {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        let times = Column::of_rising(self.0.iter().map(|reading| reading.at.0));
        (times, Column::of(self.0.iter().map(|reading| reading.centiwatts))).serialize(out)
    }
}

impl<'de> Deserialize<'de> for Series {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let [times, powers] = <[Column; 2]>::deserialize(from)?
            .map(|column| column.values().map_err(de::Error::custom));
        let reading = |(at, centiwatts)| Reading { at: Millis(at), centiwatts };
        Ok(Self(times?.into_iter().zip(powers?).map(reading).collect()))
    }
}
