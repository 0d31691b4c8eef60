//! A profile from the readings of a calibration.

use eridis_engine::{Interval, Load, Millijoules, Milliwatts, Profile, Seconds, Time, Transition};
use itertools::Itertools;

use crate::Curve;

/// The share of a step that the meter must cover, in percent.
const LEAST_COVERAGE: i64 = 70;
/// How far the top load must lift power above idle, in percent. Less could be a meter's noise.
const LEAST_RISE: i64 = 5;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unfit {
    #[error("the meter covered too little of {0}; check it, or make the steps longer")]
    Uncovered(String),
    #[error("the meter read 0 W while the node was on; check that it measures this node")]
    Dead,
    #[error(
        "power did not rise with load: {:.0} W idle and {:.0} W loaded; check that the meter is \
         not stuck, that it measures this node alone, that it updates many times in a step, and \
         that nothing else runs on the node",
        idle.watts(),
        loaded.watts()
    )]
    NoRise { idle: Milliwatts, loaded: Milliwatts },
    #[error("the node drew no less off than idle; check that the meter measures this node")]
    NeverOff,
}

/// Replaces the idle power, the curve and the full power of `profile`. `steps` must have one at
/// idle. If they have none at full load, full power only ever rises.
pub fn fit_load(
    profile: &Profile,
    measured: &Curve,
    steps: &[(Load, Interval)],
) -> Result<Profile, Unfit> {
    let mut points = Vec::new();
    for (load, steps) in steps.iter().copied().into_group_map().into_iter().sorted_by_key(|s| s.0) {
        let settled = steps.into_iter().map(settled);
        let unseen = || Unfit::Uncovered(format!("the step at {}% load", load.0 / 10_000));
        points.push((load, mean(measured, settled).ok_or_else(unseen)?));
    }
    let (Some(&(Load::IDLE, first)), Some(&(top, last))) = (points.first(), points.last()) else {
        return Err(Unfit::Uncovered("the idle step".into()));
    };
    if points.iter().any(|&(_, power)| power == Milliwatts::ZERO) {
        return Err(Unfit::Dead);
    }
    let powers = rising(points.iter().map(|&(_, power)| power));
    let (idle, most) = (powers[0], powers[powers.len() - 1]);
    if most.0 * 100 < idle.0 * (100 + LEAST_RISE) {
        return Err(Unfit::NoRise { idle: first, loaded: last });
    }
    let curve = points.iter().map(|&(load, _)| load).zip(powers).skip(1);
    Ok(Profile {
        off: profile.off.min(idle),
        idle,
        full: if top == Load::FULL { most } else { most.max(profile.full) },
        curve: curve.filter(|&(load, _)| load < Load::FULL).collect(),
        ..profile.clone()
    })
}

/// Replaces the shutdown, the off power and the boot of `profile`. The instants are when the node
/// was told to shut down, was off, was told to boot, and was ready.
pub fn fit_cycle(
    profile: &Profile,
    measured: &Curve,
    [stop, off, wake, ready]: [Time; 4],
) -> Result<Profile, Unfit> {
    let power = |interval, what: &str| {
        mean(measured, [interval]).ok_or_else(|| Unfit::Uncovered(what.into()))
    };
    let transition = |start: Time, end: Time, what| {
        let length = (end - start).max(Seconds(1));
        Ok(Transition { length, energy: power(Interval::lasting(start, length), what)? * length })
    };
    let fitted = Profile {
        shutdown: transition(stop, off, "the shutdown")?,
        off: power(settled(Interval::new(off, wake)), "the time off")?,
        boot: transition(wake, ready, "the boot")?,
        ..profile.clone()
    };
    if fitted.off < fitted.idle { Ok(fitted) } else { Err(Unfit::NeverOff) }
}

/// What the node used in `interval` beyond idling. Noise cannot make it less than nothing.
pub fn fit_surplus(
    profile: &Profile,
    measured: &Curve,
    interval: Interval,
    what: &str,
) -> Result<Millijoules, Unfit> {
    let power = mean(measured, [interval]).ok_or_else(|| Unfit::Uncovered(what.into()))?;
    Ok((power - profile.idle).max(Milliwatts::ZERO) * interval.length())
}

/// Leaves out the first quarter, in which fans and clocks settle, and the very end, which a meter
/// blends with the next step.
fn settled(step: Interval) -> Interval {
    let length = step.length().0;
    Interval::new(step.start + Seconds(length / 4), step.end - Seconds((length + 6) / 10))
}

fn mean(measured: &Curve, intervals: impl IntoIterator<Item = Interval>) -> Option<Milliwatts> {
    let (mut millijoules, mut covered_ms, mut seconds) = (0, 0, 0);
    for interval in intervals {
        let (energy, covered) = measured.sum(interval);
        millijoules += energy.0;
        covered_ms += covered;
        seconds += interval.length().0;
    }
    let enough = covered_ms > 0 && covered_ms * 100 >= seconds * 1_000 * LEAST_COVERAGE;
    enough.then(|| Milliwatts((millijoules * 1_000 / i128::from(covered_ms)) as i64))
}

/// The nearest powers that never fall: neighbours that do fall share their mean.
fn rising(powers: impl Iterator<Item = Milliwatts>) -> Vec<Milliwatts> {
    let mut pools: Vec<(i64, i64)> = Vec::new();
    for power in powers {
        let (mut sum, mut count) = (power.0, 1);
        while let Some(higher) = pools.pop_if(|last| last.0 * count > sum * last.1) {
            (sum, count) = (sum + higher.0, count + higher.1);
        }
        pools.push((sum, count));
    }
    let spread = |(sum, count)| (0..count).map(move |_| Milliwatts(sum / count));
    pools.into_iter().flat_map(spread).collect()
}
