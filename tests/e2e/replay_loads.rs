//! `eridis replay` of a folder of load traces.

use std::collections::{BTreeMap, HashMap};
use std::fs;
use std::path::Path;

use serde_json::Value;
use tempfile::TempDir;

use crate::harness::{Outcome, eridis, run};

const WATTS: [[f64; 11]; 2] = [
    [86.0, 89.4, 92.6, 96.0, 99.5, 102.0, 106.0, 108.0, 112.0, 114.0, 117.0],
    [93.7, 97.0, 101.0, 105.0, 110.0, 116.0, 121.0, 125.0, 129.0, 133.0, 135.0],
];

fn replay(folder: &Path, options: &str) -> Outcome {
    run(eridis(&format!("replay day {options}")).current_dir(folder))
}

fn day(traces: impl IntoIterator<Item = (String, String)>) -> TempDir {
    let folder = TempDir::new().unwrap();
    fs::create_dir(folder.path().join("day")).unwrap();
    for (name, text) in traces {
        fs::write(folder.path().join("day").join(name), text).unwrap();
    }
    folder
}

/// Sixty VMs, whose loads differ between seeds only from step 20 on.
fn random_day(seed: u64) -> TempDir {
    day((0..60).map(|vm| {
        let (mut early, mut late) =
            (fastrand::Rng::with_seed(vm), fastrand::Rng::with_seed(vm + 100 * seed));
        let sample = |step| (if step < 20 { &mut early } else { &mut late }).u64(..=vm + 30);
        (format!("vm {vm:02}"), (0..40).map(sample).map(|it| format!("{it}\n")).collect())
    }))
}

fn placements(folder: &Path) -> Vec<(usize, String, usize)> {
    let text = fs::read_to_string(folder.join("out/placements.csv")).unwrap();
    let rows = text.strip_prefix("step,vm,host\n").unwrap().lines().map(|row| {
        let cells: Vec<_> = row.split(',').collect();
        (cells[0].parse().unwrap(), cells[1].into(), cells[2].parse().unwrap())
    });
    rows.collect()
}

/// Replays, and works the figures out again from the placements.
#[track_caller]
fn audited(folder: &Path, policy: &str) -> Value {
    let figures = replay(folder, &format!("--json --out out --policy {policy}")).json();
    let traces = fs::read_dir(folder.join("day")).unwrap().map(Result::unwrap).map(|file| {
        let text = fs::read_to_string(file.path()).unwrap();
        let samples: Vec<u64> = text.lines().map(|it| it.parse().unwrap()).collect();
        (file.file_name().into_string().unwrap(), samples)
    });
    let (traces, rows): (BTreeMap<_, _>, _) = (traces.collect(), placements(folder));
    let (mut at, mut kwh, mut active, mut full) = (HashMap::new(), 0.0, 0.0, 0.0);
    for step in 0..traces.values().next().unwrap().len() {
        for (_, vm, host) in rows.iter().filter(|row| row.0 == step) {
            assert_ne!(at.insert(vm, *host), Some(*host), "a move goes somewhere else");
        }
        let mut used = [(0, 0); 800];
        for (number, (vm, samples)) in traces.iter().enumerate() {
            let kind = number / traces.len().div_ceil(4);
            used[at[vm]].0 += samples[step] * [2500, 2000, 1000, 500][kind];
            used[at[vm]].1 += [870, 1740, 1740, 613][kind];
        }
        assert!(step > 0 || used.iter().all(|host| host.1 <= 4096));
        for (host, (demand, _)) in used.into_iter().enumerate().filter(|it| it.1.0 > 0) {
            let tenths = (demand as f64 / [37_200.0, 53_200.0][host % 2]).min(10.0);
            let (watts, below) = (WATTS[host % 2], (tenths as usize).min(9));
            let rise = (watts[below + 1] - watts[below]) * (tenths - below as f64);
            kwh += (watts[below] + rise) / 12_000.0;
            active += 1.0;
            full += f64::from(u8::from(tenths == 10.0));
        }
    }
    assert_eq!(figures["migrations"], rows.len() - traces.len());
    for (key, expected) in [("energy_kwh", kwh), ("full_load_share", full / active)] {
        assert!((number(&figures, key) - expected).abs() <= expected * 1e-4, "{key}: {figures}");
    }
    figures
}

fn number(figures: &Value, key: &str) -> f64 {
    figures[key].as_f64().unwrap()
}

#[test]
fn the_figures_of_every_policy_follow_from_its_placements() {
    let folder = random_day(1);
    let green = audited(folder.path(), "green");
    for policy in ["thr", "mad", "iqr", "lr"] {
        let other = audited(folder.path(), policy);
        assert_eq!(other["policy"], policy);
        assert!(number(&green, "energy_kwh") < number(&other, "energy_kwh"), "{green} {other}");
    }
    let text = replay(folder.path(), "").text();
    assert!(text.contains("60 VMs on 800 hosts for 3h20m") && text.contains("\nlr "), "{text}");
}

#[test]
fn a_move_is_decided_before_the_load_of_its_step_is_seen() {
    let [one, other] = [1, 2].map(|seed| {
        let folder = random_day(seed);
        replay(folder.path(), "--out out").text();
        placements(folder.path()).into_iter().partition::<Vec<_>, _>(|row| row.0 <= 20)
    });
    assert_eq!(one.0, other.0);
    assert_ne!(one.1, other.1);
}

#[test]
fn a_site_gives_the_hosts() {
    let folder = day(["a", "b", "c"].map(|name| (name.into(), "10\n10\n10\n10\n".into())));
    fs::write(folder.path().join("site"), "[[nodes]]\nnames = \"n[1-2]\"\ncores = 2").unwrap();
    let figures = replay(folder.path(), "--json --site site").json();
    assert_eq!((&figures["hosts"], number(&figures, "mean_hosts_on")), (&2.into(), 1.25));
    fs::write(folder.path().join("site"), "[[nodes]]\nnames = \"n1\"\ncores = 2").unwrap();
    replay(folder.path(), "--site site").fails(1, "room for only 2");
}

#[test]
fn traces_are_read_as_people_save_them_and_faults_are_named() {
    let with = |text: &str| {
        let files = [("a", "10\n20\n"), ("b", text), ("c", "0\n0"), (".DS_Store", "\0")];
        let folder = day(files.map(|(name, text)| (name.into(), text.into())));
        let outcome = replay(folder.path(), "--json --out out");
        assert_eq!(folder.path().join("out").exists(), outcome.code == Some(0));
        outcome
    };
    assert_eq!(with("\u{feff}cpu\r\n\r\n30 %\r\n\"40.0\"\r\n\r\n").json(), with("30\n40").json());
    with("30\n101").fails(1, "day/b, line 2");
    with("30\nNaN").fails(1, "one percentage");
    with("30").fails(1, "day/b: it has 1 samples where others have 2");
    with("").fails(1, "no samples");
    replay(day([]).path(), "").fails(1, "it is empty");
    replay(day([]).path(), "--policy timer").fails(1, "green, thr, mad, iqr or lr");
}

mod datasets {
    use std::process::Command;

    use super::*;
    use crate::datasets::dataset;

    #[test]
    #[ignore = "needs the public data sets"]
    fn a_day_of_planetlab_meets_its_limits() {
        let (folder, mut tar) = (day([]), Command::new("tar"));
        tar.args(["--strip-components=1", "-xf"]).arg(dataset("planetlab/20110303.tar.gz"));
        run(tar.current_dir(folder.path().join("day"))).text();
        let green = audited(folder.path(), "green");
        println!("{green}");
        assert_eq!(green["vms"], 1052);
        assert!(number(&green, "energy_kwh") <= 155.0);
        assert!(number(&green, "migrations") <= 4440.0);
        assert!(number(&green, "full_load_share") <= 0.0677 / 2.0);
        // One host that is given up would count as little time at full load.
        assert!(number(&green, "overload_loss") <= 0.005);
        for (run, policy, cloudsim) in [(1, "thr", 253.76), (2, "lr", 221.38)] {
            assert_eq!(green["runs"][run]["policy"], policy);
            assert!((number(&green["runs"][run], "energy_kwh") / cloudsim - 1.0).abs() <= 0.15);
        }
    }
}
