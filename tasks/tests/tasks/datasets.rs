//! Published instances, against their known values and bounds.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use eridis_tasks::workflow::{Options, Scheduler};
use eridis_tasks::{Platform, batch, seconds};
use strum::VariantArray;

use crate::assert_near;
use crate::workflows::planned;

fn dataset(name: &str) -> PathBuf {
    Path::new(&std::env::var_os("ERIDIS_DATASETS").expect("ERIDIS_DATASETS is set")).join(name)
}

/// Each instance's name, with its figures by heading.
fn table(name: &str) -> Vec<(String, HashMap<String, f64>)> {
    let text = std::fs::read_to_string(dataset(name)).unwrap();
    let rows: Vec<Vec<_>> = text.lines().map(|line| line.split(',').collect()).collect();
    let figures = |row: &[&str]| {
        rows[0]
            .iter()
            .zip(row)
            .skip(1)
            .map(|(key, it)| (key.to_string(), it.parse().unwrap()))
            .collect()
    };
    rows[1..].iter().map(|row| (row[0].into(), figures(row))).collect()
}

#[test]
#[ignore = "needs ERIDIS_DATASETS"]
fn the_wfcommons_instances_plan_validly_and_green_beats_iobalance() {
    let (instances, mut shares) = (table("wfcommons/bounds.csv"), 0.0);
    assert_eq!(instances.len(), 34);
    for (name, bounds) in instances {
        let workflow =
            eridis_formats::workflow::read(&dataset(&format!("wfcommons/{name}.json.gz"))).unwrap();
        assert_eq!(workflow.tasks().len() as f64, bounds["tasks"]);
        assert_eq!(
            workflow.tasks().iter().map(|it| it.parents.len() as f64).sum::<f64>(),
            bounds["edges"]
        );
        let floor = bounds["energy_lb_realistic_wh"] * 3600.0;
        let with = |&scheduler| {
            let (_, figures) =
                planned(&workflow, &Platform::paper(), Options { scheduler, ..<_>::default() });
            assert!(
                seconds(figures.makespan) >= bounds["makespan_lb_s"] && figures.joules >= floor
            );
            assert!(figures.traditional_joules >= bounds["energy_lb_traditional_wh"] * 3600.0);
            figures
        };
        let all: Vec<_> = Scheduler::VARIANTS.iter().map(with).collect();
        let (green, reference) = (&all[0], &all[1]);
        assert!(green.makespan <= reference.makespan && green.joules <= reference.joules, "{name}");
        let share = (green.joules - floor) / (reference.joules - floor);
        println!("{name} {share:.2} {:.3}", green.joules / reference.joules);
        shares += share / 34.0;
    }
    assert!(shares < 0.5, "of IOBalance's energy above the bound: {shares}");
}

#[test]
#[ignore = "needs ERIDIS_DATASETS"]
fn every_version_of_wfformat_plans() {
    let read = |name: &str| {
        eridis_formats::workflow::read(&dataset(&format!("{name}-001.json.gz"))).unwrap()
    };
    let with = |name| planned(&read(name), &Platform::paper(), Options::default());
    for (name, tasks) in [
        ("wfformat/v1.2-epigenomics-chameleon-hep-1seq-100k", 41),
        ("wfformat/v1.3-cycles-chameleon-1l-1c-9p", 67),
        ("wfformat/v1.4-bwa-chameleon-small", 104),
        ("wfformat/v1.5-bacass-dirt02", 11),
    ] {
        assert_eq!(with(name).0.slots.len(), tasks);
    }
    let (old, new) =
        ("wfcommons/montage-chameleon-dss-05d", "wfformat/v1.5-montage-chameleon-dss-05d");
    assert_eq!(with(old).1, with(new).1);
}

#[test]
#[ignore = "needs ERIDIS_DATASETS"]
fn brauns_instances_come_within_a_percent_of_the_best_known() {
    let mut instances = table("braun/values.csv");
    instances.retain(|(name, _)| dataset("braun").join(name).exists());
    assert!(instances.len() >= 8);
    for (name, values) in instances {
        let batch = eridis_formats::batch::read(&dataset("braun").join(&name)).unwrap();
        let with = |scheduler| {
            batch::plan(&batch, &batch::Options { scheduler, ..<_>::default() })
                .unwrap()
                .figures
                .makespan
        };
        assert_near(with(batch::Scheduler::MinMin), values["min_min"], 0.006);
        assert!(with(batch::Scheduler::Genetic) < values["min_min"]);
        let green = with(batch::Scheduler::Green);
        println!("{name} {:.3}%", (green / values["best_known"] - 1.0) * 100.0);
        assert!(
            (values["lp_lower_bound"]..=values["best_known"] * 1.01).contains(&green),
            "{name}"
        );
    }
}
