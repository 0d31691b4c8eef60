//! Power over time, in a bounded number of equal steps.

use eridis_engine::{Seconds, Time};

const MOST_STEPS: usize = 360;

#[derive(Clone, Debug)]
pub(crate) struct Timeline {
    pub step: Seconds,
    joules: Vec<f64>,
}

/// The shortest round length that is at least `least`.
pub(crate) fn round_length(least: i64) -> Seconds {
    const SECONDS: [i64; 4] = [1, 5, 15, 30];
    let minutes = [1, 2, 5, 10, 15, 30].map(|count| Seconds::MINUTE * count);
    let hours = [1, 2, 3, 6, 12].map(|count| Seconds::HOUR * count);
    let days = [1, 2, 7, 14, 30, 60, 100, 200, 365].map(|count| Seconds::DAY * count);
    let mut round = SECONDS.map(Seconds).into_iter().chain(minutes).chain(hours).chain(days);
    let year = Seconds::DAY.0 * 365;
    round.find(|length| length.0 >= least).unwrap_or(Seconds((least / year + 1) * year))
}

impl Timeline {
    pub fn for_about(end: Time) -> Self {
        Self { step: round_length(end.0 * 3 / 2 / MOST_STEPS as i64), joules: Vec::new() }
    }

    /// Spreads `joules` evenly from `from` to `to`.
    pub fn add(&mut self, from: Time, to: Time, joules: f64) {
        let to = to.max(from + Seconds(1));
        while to.0 > self.step.0 * MOST_STEPS as i64 {
            self.step = self.step * 2;
            self.joules = self.joules.chunks(2).map(|pair| pair.iter().sum()).collect();
        }
        let (step, watts) = (self.step.0, joules / (to - from).0 as f64);
        let last = (to.0 - 1) / step;
        self.joules.resize(self.joules.len().max(last as usize + 1), 0.0);
        for index in from.0 / step..=last {
            let seconds = to.0.min((index + 1) * step) - from.0.max(index * step);
            self.joules[index as usize] += watts * seconds as f64;
        }
    }

    /// The start, the end and the mean watts of each step up to `end`.
    pub fn steps(&self, end: Time) -> impl Iterator<Item = (Time, Time, f64)> {
        let starts = (0..end.0).step_by(self.step.0 as usize).map(Time);
        starts.zip(&self.joules).map(move |(from, joules)| {
            let to = end.min(from + self.step);
            (from, to, joules / (to - from).0 as f64)
        })
    }
}
