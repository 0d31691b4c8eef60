//! The paper's guess at the next of a series, such as a node's idle gaps.

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use crate::Seconds;

const REMEMBERED: usize = 5;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Predictor {
    /// The last values, each with how much larger it was than predicted.
    recent: SmallVec<[(i64, i64); REMEMBERED]>,
}

impl Predictor {
    /// The mean of the last values plus the mean of the last errors. `None` before the first.
    pub fn next_value(&self) -> Option<i64> {
        let total: i64 = self.recent.iter().map(|&(value, error)| value + error).sum();
        total.checked_div(self.recent.len() as i64)
    }

    pub fn add(&mut self, value: i64) {
        let error = self.next_value().map_or(0, |predicted| value - predicted);
        if self.recent.len() == REMEMBERED {
            self.recent.remove(0);
        }
        self.recent.push((value, error));
    }

    pub fn next_gap(&self) -> Option<Seconds> {
        self.next_value().map(Seconds)
    }

    pub fn observe(&mut self, gap: Seconds) {
        self.add(gap.0);
    }
}
