//! A real wattmeter at 50 Hz, on a node with 12 cores that ran a program at several widths.

use std::path::{Path, PathBuf};

use eridis_energy::{Meter, Millis, Reading, fit_load};
use eridis_engine::{Interval, Load, Time};

use super::*;
use crate::harness::*;

fn dataset(name: &str) -> PathBuf {
    Path::new(&std::env::var_os("ERIDIS_DATASETS").unwrap()).join("power").join(name)
}

fn recorded() -> Vec<(i64, f32)> {
    eridis_formats::power::read(&dataset("taurus7_50hz_load_steps.csv.gz")).unwrap()
}

#[tokio::test]
#[ignore = "needs ERIDIS_DATASETS"]
async fn the_receipt_of_a_real_series_is_its_integral() {
    let recorded = recorded();
    let shift = T0 * 1_000 - recorded[0].0;
    let seconds = (recorded[recorded.len() - 1].0 - recorded[0].0) / 1_000;
    let area = |(one, next): (&(i64, f32), &(i64, f32))| {
        f64::from(one.1 + next.1) / 2.0 * (next.0 - one.0) as f64
    };
    let integral_wh = recorded.iter().tuple_windows().map(area).sum::<f64>() / 3.6e6;

    let lab = Lab::new(site(1)).await;
    let token = lab.meter_token("n1", "").await;
    let id = lab.book_now(Size::Nodes(1), seconds).await;
    lab.run_until(T0 + seconds + 1).await;
    for batch in recorded.chunks(250).rev().chain(recorded.chunks(9_999)) {
        let shifted = batch.iter().map(|&(at, watts)| (at + shift, watts));
        assert_eq!(lab.send(&token, vec![series("n1", 20, shifted)]).await, []);
    }
    let receipt = lab.receipt(&id, 1.0).await;
    println!("{} Wh against an integral of {integral_wh} Wh", receipt.energy_wh);
    assert!((receipt.energy_wh / integral_wh - 1.0).abs() < 0.001);
}

#[test]
#[ignore = "needs ERIDIS_DATASETS"]
fn a_profile_from_real_load_steps_predicts_their_repeat() {
    let reading = |(at, watts): (i64, f32)| {
        Reading::checked(Millis(at), watts, Interval::new(Time(0), Time(T0))).unwrap()
    };
    let meter = Meter { period_ms: 20, source: "wall".into(), component: false };
    let curve =
        eridis_energy::Series::new(recorded().into_iter().map(reading).collect()).curve(&meter);
    let runs = std::fs::read_to_string(dataset("taurus7_50hz_load_steps_runs.csv")).unwrap();
    let steps = runs.lines().skip(1).filter_map(|line| {
        let cells = line.split(',').collect_vec();
        let [threads, index, start, end] = [2, 4, 5, 6].map(|at| cells[at].parse::<f64>().unwrap());
        let busy = if cells[1].starts_with("sleep") { 0.0 } else { threads / 12.0 };
        let interval = Interval::new(Time(start.ceil() as i64), Time(end as i64));
        (busy <= 1.0).then_some((index < 8.0, (Load((busy * 1e6) as u32), interval)))
    });
    let mut passes = steps.into_group_map();
    let [first, second] = [true, false].map(|pass| {
        fit_load(&site(1).profiles["plain"], &curve, &passes.remove(&pass).unwrap()).unwrap()
    });
    println!("{first:?}\n{second:?}");
    assert!(first.curve.len() == 5 && first.full.watts() > 1.5 * first.idle.watts());
    for cores in 0..=12 {
        let [fitted, repeated] = [&first, &second].map(|it| it.power(Load(cores * 83_333)).watts());
        assert!((fitted / repeated - 1.0).abs() < 0.05, "{cores} cores: {fitted} and {repeated} W");
    }
}
