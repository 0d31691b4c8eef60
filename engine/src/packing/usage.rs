//! What is remembered of one VM's load.

use std::collections::VecDeque;

const KEPT: usize = 30;
/// The weight of a new sample, once there are many. Loads drift faster than their spread does.
const MEAN_WEIGHT: f64 = 0.05;
const VARIANCE_WEIGHT: f64 = 0.015;

/// Samples are shares of the VM's own processors, from 0 to 1, at a fixed period.
#[derive(Clone, Debug, Default)]
pub struct Usage {
    /// Newest first.
    recent: VecDeque<f64>,
    count: f64,
    mean: f64,
    variance: f64,
}

impl Usage {
    pub fn record(&mut self, share: f64) {
        self.recent.push_front(share);
        self.recent.truncate(KEPT);
        let (surprise, known) = (share - self.mean, self.count);
        self.count += 1.0;
        self.mean += surprise * MEAN_WEIGHT.max(1.0 / self.count);
        if known > 0.0 {
            let squared = surprise * surprise * known / self.count;
            self.variance += (squared - self.variance) * VARIANCE_WEIGHT.max(1.0 / known);
        }
    }

    /// The sample that is `age` periods old. A VM that was never measured counts as busy.
    pub(super) fn before(&self, age: usize) -> f64 {
        self.recent.get(age).or(self.recent.back()).copied().unwrap_or(1.0)
    }

    pub(super) fn samples(&self) -> usize {
        self.recent.len()
    }

    /// The mean and the variance of the next sample.
    pub(super) fn forecast(&self) -> (f64, f64) {
        if self.recent.is_empty() {
            return (1.0, 0.0);
        }
        // A few calm samples prove little, so what is usual at this mean counts as one more.
        let usual = 0.003 + 0.07 * self.mean * (1.0 - self.mean);
        let weight = (self.count - 1.0).min(1.0 / VARIANCE_WEIGHT);
        let variance = (self.variance * weight + usual) / (weight + 1.0);
        (self.mean, variance * (1.0 + 1.0 / self.count))
    }
}
