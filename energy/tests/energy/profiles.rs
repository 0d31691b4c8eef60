//! Profiles from a calibration, and from everyday readings.

use eridis_energy::{Evidence, History, Steps, Unfit, Use, account, fit_cycle, fit_load};
use eridis_engine::{Load, PowerState, Profile, Seconds, Time, Transition};

use crate::rig::*;

/// Steps of 20 s, at loads from 0 to 1, each of which begins with an overshoot.
fn fit(powers: [f32; 5], read_until: i64) -> Result<Profile, Unfit> {
    let power = |at: i64| powers[(at as usize / 20).min(4)] * if at % 20 < 4 { 1.5 } else { 1.0 };
    let steps =
        [0, 1, 2, 3, 4].map(|it| (Load(it as u32 * 250_000), during(it * 20, it * 20 + 20)));
    fit_load(&profile(), &metered(each_second(0..=read_until, power)).whole, &steps)
}

#[test]
fn load_steps_give_a_curve_that_never_falls() {
    let curve = [(250_000, 140.0), (500_000, 175.0), (750_000, 175.0)];
    let curve = curve.map(|(load, power)| (Load(load), watts(power))).to_vec();
    let expected = Profile { idle: watts(80.0), full: watts(220.0), curve, ..profile() };
    assert_eq!(fit([80.0, 140.0, 180.0, 170.0, 220.0], 100), Ok(expected));
}

#[test]
fn a_calibration_with_bad_readings_gives_no_profile() {
    assert_eq!(fit([0.0; 5], 100), Err(Unfit::Dead));
    for powers in
        [[200.0, 150.0, 150.0, 150.0, 150.0], [360.0; 5], [360.0, 365.0, 358.0, 362.0, 367.0]]
    {
        let [idle, loaded] = [powers[0], powers[4]].map(|power| watts(f64::from(power)));
        assert_eq!(fit(powers, 100), Err(Unfit::NoRise { idle, loaded }));
    }
    assert_eq!(fit([100.0; 5], 88), Err(Unfit::Uncovered("the step at 100% load".into())));
}

#[test]
fn a_cycle_gives_the_transitions_and_the_off_power() {
    let instants = [0, 20, 80, 200].map(Time);
    let fit = |power: fn(i64) -> f32| {
        fit_cycle(&profile(), &metered(each_second(0..=200, power)).whole, instants)
    };
    let fitted =
        fit(|at| [90.0, 7.0, 130.0][usize::from(at > 20) + usize::from(at >= 80)]).unwrap();
    assert_eq!(fitted.off, watts(7.0));
    assert_eq!(fitted.shutdown, Transition { length: Seconds(20), energy: joules(1_800.0) });
    assert_eq!(fitted.boot, Transition { length: Seconds(120), energy: joules(15_600.0) });
    assert_eq!(fit(|_| 100.0), Err(Unfit::NeverOff));
}

#[test]
fn only_plenty_of_steady_readings_refresh_a_profile() {
    const HOURS: i64 = 4 * 3_600;
    let with_use = |used| History { uses: Steps(vec![(Time(0), used)]), ..history(false) };
    let off = |real| History { power: Steps(vec![(Time(0), PowerState::Off)]), ..history(real) };
    let wild = |at: i64| 30.0 + (at / 60 % 9) as f32 * 10.0;
    type Power<'a> = &'a dyn Fn(i64) -> f32;
    let rows: [(_, _, _, Power, _); 11] = [
        ("idle drifted", history(false), HOURS, &|_| 115.0, Some((10.0, 115.0, 200.0))),
        ("no drift to speak of", history(false), HOURS, &|_| 101.0, None),
        ("too short", history(false), 7_200, &|_| 115.0, None),
        ("unsteady", history(false), HOURS, &wild, None),
        ("a dead meter", history(false), HOURS, &|_| 0.0, None),
        ("it may be working", history(false), HOURS, &|_| 180.0, None),
        ("it is working", with_use(Use::InUse), HOURS, &|_| 115.0, None),
        ("it is unused", with_use(Use::Unused), HOURS, &|_| 300.0, Some((10.0, 300.0, 400.0))),
        ("off drifted", off(true), HOURS, &|_| 14.0, Some((14.0, 100.0, 200.0))),
        ("a stuck meter", off(true), HOURS, &|_| 95.0, None),
        ("off only in simulation", off(false), HOURS, &|_| 14.0, None),
    ];
    for (rule, history, end, power, expected) in rows {
        let (metered, mut evidence) = (metered(each_second(0..=end, power)), Evidence::default());
        evidence.add(&account(&history, &metered, during(0, end), &[]), &metered.whole);
        let powers = |new: Profile| (new.off.watts(), new.idle.watts(), new.full.watts());
        assert_eq!(evidence.refresh(&profile()).map(powers), expected, "{rule}");
    }
}
