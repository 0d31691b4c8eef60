//! A node and its meters.

use std::sync::Arc;

use eridis_energy::{History, Meter, Metered, Millis, Reading, Series, Setup, Steps};
use eridis_engine::{
    Amount, Interval, Millijoules, Milliwatts, Profile, Seconds, Time, Transition,
};

pub fn during(start: i64, end: i64) -> Interval {
    Interval::new(Time(start), Time(end))
}

pub fn joules(joules: f64) -> Millijoules {
    Millijoules::from_joules(joules)
}

pub fn watts(watts: f64) -> Milliwatts {
    Milliwatts::from_watts(watts)
}

pub fn profile() -> Profile {
    Profile {
        off: watts(10.0),
        idle: watts(100.0),
        full: watts(200.0),
        curve: Vec::new(),
        boot: Transition { length: Seconds(100), energy: joules(15_000.0) },
        shutdown: Transition { length: Seconds(10), energy: joules(900.0) },
        suspend: None,
        vm: <_>::default(),
    }
}

/// Of a node with 8 cores that has always been on.
pub fn history(switched: bool) -> History {
    let capacity = Amount { cores: 8, ..Amount::default() };
    let setup = Arc::new(Setup { profile: profile(), capacity, switched });
    History { setups: Steps(vec![(Time(0), Some(setup))]), ..History::default() }
}

pub fn meter(source: &str, period_ms: u32) -> Meter {
    Meter { period_ms, source: source.into(), component: false }
}

pub fn series(readings: impl IntoIterator<Item = (i64, f32)>) -> Series {
    let checked = |(at, watts)| Reading::checked(Millis(at), watts, during(0, 1 << 40)).unwrap();
    Series::new(readings.into_iter().map(checked).collect())
}

pub fn each_second(seconds: impl IntoIterator<Item = i64>, power: impl Fn(i64) -> f32) -> Series {
    series(seconds.into_iter().map(|second| (second * 1_000, power(second))))
}

/// From one whole-node meter that is read each second.
pub fn metered(series: Series) -> Metered {
    Metered::new(&[(meter("wall", 1_000), series)].into())
}

/// Uneven in time and power, with gaps.
pub fn random_series(random: &mut fastrand::Rng) -> Series {
    let mut at = 0;
    series((0..2_000).map(|_| {
        at += if random.u8(..100) == 0 { random.i64(0..90_000) } else { random.i64(0..2_000) };
        (at, random.f32() * 500.0)
    }))
}
