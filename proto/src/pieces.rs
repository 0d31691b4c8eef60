//! When a reservation runs, whether or not it is divided.

use crate::v1::{Reservation, TimeRange};

impl Reservation {
    /// Its pieces, or else all of its time.
    pub fn periods(&self) -> Vec<TimeRange> {
        match self.pieces.is_empty() {
            true => vec![TimeRange { start: self.start, end: self.end }],
            false => self.pieces.clone(),
        }
    }

    /// Without the pauses between its pieces.
    pub fn seconds(&self) -> i64 {
        self.periods().iter().map(TimeRange::seconds).sum()
    }
}

impl TimeRange {
    pub fn between(start: i64, end: i64) -> Self {
        Self { start: Some(crate::timestamp(start)), end: Some(crate::timestamp(end)) }
    }

    pub fn seconds(&self) -> i64 {
        self.end.unwrap_or_default().seconds - self.start.unwrap_or_default().seconds
    }
}
