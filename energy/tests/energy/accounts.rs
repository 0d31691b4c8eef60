//! Where the energy went.

use eridis_energy::{
    Booked, History, Meter, Metered, Purpose, Steps, Stretch, Tally, Use, account,
};
use eridis_engine::{
    Amount, Millijoules, Milliwatts, PowerState, ReservationId, Seconds, Share, SpeedLevel, Time,
};

use crate::rig::*;

fn booked(id: u64, start: i64, end: i64, cores: u32) -> Booked {
    let slice = Share::Slice(Amount { cores, ..Amount::default() });
    let share = if cores == 8 { Share::Whole } else { slice };
    Booked { id: ReservationId(id), interval: during(start, end), share, level: None, vm: None }
}

fn receipt(stretches: &[Stretch], id: u64) -> Tally {
    let mut sum = Tally::default();
    let parts = stretches.iter().flat_map(|stretch| &stretch.bookings);
    parts.filter(|(of, _)| of.0 == id).for_each(|&(_, part)| sum += part);
    sum
}

fn sum(stretches: &[Stretch], of: impl Fn(&Stretch) -> Millijoules) -> Millijoules {
    stretches.iter().map(of).sum()
}

#[test]
fn a_gap_is_modelled_and_zero_watts_is_not_a_gap() {
    let history = History { bookings: vec![booked(1, 0, 3_600, 8)], ..history(false) };
    let tally = |series| receipt(&account(&history, &metered(series), during(0, 3_600), &[]), 1);
    let lost = tally(each_second((0..=1_000).chain(1_300..=3_600), |_| 100.0));
    assert_eq!((lost.measured, lost.modelled), (joules(330_000.0), joules(60_000.0)));
    assert_eq!(lost.coverage(), 11.0 / 12.0);
    let zero = tally(each_second(0..=3_600, |_| 0.0));
    assert_eq!((zero.energy(), zero.coverage()), (Millijoules::ZERO, 1.0));
}

#[test]
fn a_slowed_booking_is_modelled_at_its_levels_share_of_full_power() {
    let (power, full) = (Milliwatts(300_000), Milliwatts(400_000));
    let level = SpeedLevel { speed_ppm: 800_000, power, full, cpu_mhz: None, gpu_limit: None };
    let slowed = Booked { level: Some(level), ..booked(1, 0, 10, 8) };
    let history = History { bookings: vec![slowed], ..history(false) };
    let stretches = account(&history, &Metered::default(), during(0, 10), &[]);
    assert_eq!(receipt(&stretches, 1).energy(), joules(1_500.0));
}

#[test]
fn components_are_shown_beside_the_model_and_never_added() {
    let history = History { bookings: vec![booked(1, 0, 10, 8)], ..history(false) };
    let part =
        |name| (Meter { component: true, ..meter(name, 1_000) }, each_second(0..=10, |_| 30.0));
    let metered = Metered::new(&[part("cpu"), part("gpu")].into());
    let tally = receipt(&account(&history, &metered, during(0, 10), &[]), 1);
    assert_eq!((tally.energy(), tally.components), (joules(2_000.0), joules(600.0)));
    assert_eq!(tally.coverage(), 0.0);
}

#[test]
fn slices_split_their_node_by_the_load_that_they_book() {
    let bookings = vec![booked(1, 0, 20, 2), booked(2, 10, 20, 6)];
    let history = History { bookings, ..history(false) };
    let stretches = account(&history, &metered(each_second(0..=20, |_| 100.0)), during(0, 20), &[]);
    assert_eq!([1, 2].map(|id| receipt(&stretches, id).measured), [1_250.0, 750.0].map(joules));
}

#[test]
fn vms_split_idle_power_by_what_they_book_and_the_rest_by_what_they_use() {
    let id = |booking| eridis_engine::vm::VmId { reservation: ReservationId(booking), index: 0 };
    let vm = |booking, cores| Booked { vm: Some(0), ..booked(booking, 0, 10, cores) };
    for (rule, [one, two], watts, parts) in [
        ("an idle VM pays for its room", [0, 100], Some(160.0), [250.0, 1_350.0]),
        ("equal use splits the rest equally", [60, 20], Some(160.0), [550.0, 1_050.0]),
        ("all are idle", [0, 0], Some(120.0), [300.0, 900.0]),
        ("an idle VM adds nothing to the model", [0, 0], None, [250.0, 750.0]),
        ("the model follows what is used", [100, 0], None, [500.0, 750.0]),
    ] {
        let loads = [(1, one), (2, two)]
            .map(|(of, percent)| (id(of), eridis_engine::Load(percent * 10_000)));
        let busy = Steps(vec![(Time(0), loads.into())]);
        let history = History { bookings: vec![vm(1, 2), vm(2, 6)], busy, ..history(false) };
        let meter = watts.map_or_else(
            || Metered::new(&<_>::default()),
            |it| metered(each_second(0..=10, |_| it)),
        );
        let stretches = account(&history, &meter, during(0, 10), &[]);
        assert_eq!([1, 2].map(|id| receipt(&stretches, id).energy()), parts.map(joules), "{rule}");
        assert_eq!(stretches[0].vms[1].0, id(2));
    }
}

#[test]
fn the_parts_add_up_to_what_the_meter_saw() {
    use PowerState::*;
    for seed in 0..50 {
        let mut random = fastrand::Rng::with_seed(seed);
        let metered = metered(random_series(&mut random));
        let slice = |id| {
            let start = random.i64(0..2_500);
            booked(id, start, start + random.i64(1..500), random.u32(1..=2))
        };
        let bookings = (0..4).map(slice).collect();
        let step =
            |number: i64| (Time(number * 170), [On, Stopping, Off, Booting][random.usize(..4)]);
        let history =
            History { bookings, power: Steps((1..15).map(step).collect()), ..history(true) };
        let within = during(random.i64(0..500), random.i64(2_000..3_000));
        let stretches = account(&history, &metered, within, &[Time(1_234)]);

        let unbooked = sum(&stretches, |stretch| match stretch.purpose {
            Purpose::Booked => Millijoules::ZERO,
            _ => stretch.tally.measured,
        });
        let receipts: Millijoules = (0..4).map(|id| receipt(&stretches, id).measured).sum();
        assert_eq!(receipts + unbooked, metered.whole.sum(within).0, "seed {seed}");
    }
}

#[test]
fn a_switched_node_saves_what_it_did_not_draw() {
    use PowerState::*;
    let power = [(100, Stopping), (110, Off), (900, Booting), (1_000, On)];
    let power = Steps(power.map(|(at, state)| (Time(at), state)).to_vec());
    let history = History { power, ..history(true) };
    let stretches = account(&history, &Metered::default(), during(0, 5_000), &[]);
    assert_eq!(sum(&stretches, |it| it.saved), joules(90_000.0 - 900.0 - 7_900.0 - 15_000.0));
    assert_eq!(sum(&stretches, |it| it.would_save), Millijoules::ZERO);
}

#[test]
fn only_gaps_without_bookings_or_work_would_have_saved() {
    let gap = |seconds| profile().sleep_saving(Seconds(seconds));
    let in_use = Steps(vec![(Time(1_200), Use::InUse), (Time(2_400), Use::Unused)]);
    let unused = Steps(vec![(Time(0), Use::Unused)]);
    // Whole minutes of work, with the ramps inside them.
    let busy =
        || each_second(0..=3_600, |at| if (1_201..2_400).contains(&at) { 190.0 } else { 100.0 });
    let plain = history(false);
    for (rule, history, series, saving) in [
        ("one gap", plain.clone(), series([]), gap(3_600)),
        (
            "a booking splits it, and a short gap saves nothing",
            History { bookings: vec![booked(1, 60, 600, 8)], ..plain.clone() },
            series([]),
            gap(3_000),
        ),
        (
            "the agent saw work",
            History { uses: in_use, ..plain.clone() },
            series([]),
            gap(1_200) * 2,
        ),
        ("the meter saw work", plain.clone(), busy(), gap(1_200) * 2),
        ("the agent knows better", History { uses: unused, ..plain.clone() }, busy(), gap(3_600)),
        ("no more than it drew", plain, each_second(0..=3_600, |_| 11.0), joules(3_600.0)),
    ] {
        let stretches = account(&history, &metered(series), during(0, 3_600), &[Time(777)]);
        assert_eq!(sum(&stretches, |stretch| stretch.would_save), saving, "{rule}");
    }
}

#[test]
fn a_simulated_node_stays_on_and_would_never_have_saved_less_than_nothing() {
    use PowerState::*;
    let power = [(0, Stopping), (10, Off), (20, Booting), (120, On)];
    let power = Steps(power.map(|(at, state)| (Time(at), state)).to_vec());
    let history = History { power, ..history(false) };
    for (seconds, saving) in [(120, 0.0), (1_000, 100_000.0 - 900.0 - 8_900.0 - 15_000.0)] {
        let stretches = account(&history, &Metered::default(), during(0, seconds), &[]);
        assert!(stretches.iter().all(|stretch| stretch.purpose == Purpose::Idle));
        assert_eq!(sum(&stretches, |it| it.tally.energy()), profile().idle * Seconds(seconds));
        assert_eq!(sum(&stretches, |it| it.saved), Millijoules::ZERO);
        assert_eq!(sum(&stretches, |it| it.would_save), joules(saving));
    }
}

#[test]
fn a_timer_waits_ten_minutes_of_each_gap_but_for_one_that_began_before_the_report() {
    let gap = |seconds| profile().sleep_saving(Seconds(seconds));
    let bookings = vec![booked(1, 1_000, 2_000, 8), booked(2, 2_500, 3_000, 8)];
    let history = History { bookings, ..history(false) };
    let stretches = account(&history, &Metered::default(), during(0, 9_000), &[Time(3_100)]);
    assert_eq!(sum(&stretches, |it| it.would_save), gap(1_000) + gap(500) + gap(6_000));
    assert_eq!(sum(&stretches, |it| it.timer_would_save), gap(1_000) + gap(5_400));
}
