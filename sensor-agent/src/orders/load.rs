//! A load on the processors, for calibration.

use std::hint::black_box;
use std::sync::{Arc, Weak};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::ensure;

const LONGEST: Duration = Duration::from_secs(3_600);
/// A thread that is partly busy works and rests within each such period.
const PERIOD: Duration = Duration::from_millis(50);

/// Its threads end when their time is up, or when it is dropped.
#[derive(Default)]
pub struct Load(Arc<()>);

impl Load {
    /// Keeps whole processors busy, as real work does, and one more for the remainder.
    pub fn start(share: f64, length: Duration) -> anyhow::Result<Self> {
        ensure!((0.0..=1.0).contains(&share), "a load's share is from 0 to 1");
        ensure!(length <= LONGEST, "a load lasts an hour at most");
        let (load, end) = (Self::default(), Instant::now() + length);
        let processors = share * thread::available_parallelism()?.get() as f64;
        for number in 0..processors.ceil() as u32 {
            let (wanted, busy) = (Arc::downgrade(&load.0), processors - f64::from(number));
            let busy = PERIOD.mul_f64(busy.min(1.0));
            thread::Builder::new().name("load".into()).spawn(move || work(&wanted, busy, end))?;
        }
        Ok(load)
    }

    pub fn is_running(&self) -> bool {
        Arc::weak_count(&self.0) > 0
    }
}

fn work(wanted: &Weak<()>, busy: Duration, end: Instant) {
    let mut lanes = [1.5_f64; 64];
    while wanted.strong_count() > 0 && Instant::now() < end {
        let began = Instant::now();
        while began.elapsed() < busy {
            for _ in 0..64 {
                lanes = black_box(lanes).map(|value| value * 0.999 + 0.25);
            }
        }
        thread::sleep(PERIOD.saturating_sub(began.elapsed()));
    }
}
