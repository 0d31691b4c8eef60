//! From readings to energy.

use eridis_energy::{Flaw, Meter, Metered, Millis, Reading, Series};
use eridis_engine::Time;

use crate::rig::*;

#[test]
fn impossible_values_and_times_are_refused() {
    let check = |at, watts| Reading::checked(Millis(at), watts, during(10, 20));
    for watts in [-0.1, f32::NAN, f32::INFINITY, 65_535.0] {
        assert!(matches!(check(15_000, watts), Err(Flaw::Impossible(_))), "{watts}");
    }
    assert_eq!(check(9_999, 1.0), Err(Flaw::Old(Time(9))));
    assert_eq!(check(20_000, 1.0), Err(Flaw::Early(Time(20))));
    assert_eq!(check(10_000, 0.0).map(Reading::watts), Ok(0.0));
}

#[test]
fn power_is_linear_between_readings_whatever_their_order() {
    let readings = [(2_000, 300.0), (0, 100.0), (2_000, 300.0), (3_000, 0.0), (9_000, 50.0)];
    assert_eq!(metered(series(readings)).whole.sum(during(0, 10)), (joules(550.0), 3_000));
}

#[test]
fn the_finer_whole_node_meter_counts_and_the_other_fills_its_gaps() {
    let fine = each_second((0..=10).chain(20..=30), |_| 100.0);
    let coarse = each_second((0..=30).step_by(5), |_| 120.0);
    let gpu = (Meter { component: true, ..meter("gpu", 100) }, each_second(0..=30, |_| 70.0));
    let all =
        Metered::new(&[(meter("bmc", 5_000), coarse), (meter("wall", 1_000), fine), gpu].into());
    assert_eq!(all.whole.sum(during(0, 30)), (joules(3_200.0), 30_000));
}

#[test]
fn thinning_and_compression_keep_the_energy_between_cuts() {
    for seed in 0..20 {
        let mut random = fastrand::Rng::with_seed(seed);
        let series = random_series(&mut random);
        let unpacked: Series = rmp_serde::from_slice(&rmp_serde::to_vec(&series).unwrap()).unwrap();
        assert_eq!(unpacked, series);

        let mut cuts: Vec<_> = (0..8).map(|_| Time(random.i64(0..3_000))).collect();
        cuts.sort();
        let full = metered(series);
        let packed = rmp_serde::to_vec(&full.thinned(&cuts)).unwrap();
        let mut thin: Metered = rmp_serde::from_slice(&packed).unwrap();
        assert!(packed.len() < 1_500, "{} bytes", packed.len());
        thin.fill_from(&full);
        for pair in cuts.windows(2) {
            for interval in [during(pair[0].0, pair[1].0), during(600, pair[1].0.max(600))] {
                assert_eq!(thin.whole.sum(interval), full.whole.sum(interval), "seed {seed}");
            }
        }
    }
}
