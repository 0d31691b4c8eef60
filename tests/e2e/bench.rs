//! `eridis bench`.

use std::path::Path;
use std::process::Stdio;

use rustix::process::Signal;

use crate::harness::{Background, eridis, eventually, run};

fn entries(directory: &Path) -> Vec<std::path::PathBuf> {
    directory.read_dir().unwrap().map(|entry| entry.unwrap().path()).collect()
}

#[test]
fn stages_count_the_confirmed_bookings() {
    let scratch = tempfile::tempdir().unwrap();
    let mut bench = eridis("bench --nodes 100 --reservations 600 --clients 4 --json");
    let report = run(bench.env("TMPDIR", scratch.path())).json();
    let [first, second] = report["stages"].as_array().unwrap().as_slice() else {
        panic!("600 requests make two stages: {report}")
    };
    assert_eq!([&first["book"], &first["sent"], &second["sent"]], [0, 500, 100]);
    assert_eq!(second["book"], first["accepted"]);
    let refused = report["refusals"]["NO_ROOM"].as_u64().unwrap();
    assert_eq!(report["accepted"], 600 - refused);
    assert!(first["accepted_per_s"].as_f64() < first["requests_per_s"].as_f64());
    assert!(first["p50_ms"].as_f64() <= first["p99_ms"].as_f64());
    assert!(entries(scratch.path()).is_empty());
}

#[test]
fn an_interrupted_run_clears_up() {
    let scratch = tempfile::tempdir().unwrap();
    let mut bench = Background::start(
        eridis("bench --reservations 100000000")
            .env("TMPDIR", scratch.path())
            .stderr(Stdio::null()),
    );
    eventually(|| {
        entries(scratch.path()).pop().filter(|run| run.join("data/admin.token").exists())
    });
    assert_eq!(bench.stop(Signal::INT), Some(1));
    assert!(entries(scratch.path()).is_empty());
}

#[test]
fn the_cost_of_readings_is_measured() {
    let scratch = tempfile::tempdir().unwrap();
    let rows = (0..50).map(|second| format!("{second};{},5\r\n", 100 + second % 7));
    let series = scratch.path().join("series.csv");
    std::fs::write(&series, format!("time;watts\r\n{}", rows.collect::<String>())).unwrap();
    let mut bench = eridis("bench readings --rate 5000 --for 1s --json --series");
    let report = run(bench.arg(&series).env("TMPDIR", scratch.path())).json();
    let stored = |stage: usize| report["stages"][stage]["readings_per_s"].as_f64().unwrap();
    assert!(stored(0) == 0.0 && (1.0..=5_000.0).contains(&stored(1)), "{report}");
    assert_eq!(report["storage"]["readings"], 50_000);
    assert!(report["agent"]["peak_mib"].as_f64() > Some(1.0), "{report}");
    assert_eq!(entries(scratch.path()), [series]);
}

#[test]
fn every_page_in_the_menu_is_timed() {
    let report =
        run(&mut eridis("bench pages --nodes 200 --reservations 100 --rounds 1 --json")).json();
    let pages = report["pages"].as_array().unwrap();
    for path in ["/agenda", "/bookings", "/bookings/1", "/energy", "/nodes", "/profile"] {
        let page =
            pages.iter().find(|page| page["path"] == path).unwrap_or_else(|| panic!("{path}"));
        assert!(page["gzip_bytes"].as_u64() < page["bytes"].as_u64(), "{page}");
    }
    assert!(report["booked"].as_u64() > Some(90), "{report}");
}

#[test]
fn replicas_are_compared_with_one_manager_and_lose_their_leader() {
    let mut bench = eridis("bench replicas --nodes 500 --reservations 100 --kills 2 --json");
    let report = run(&mut bench).json();
    let figures = ["one_per_s", "three_per_s", "resumed_p50_ms"].map(|name| report[name].as_f64());
    assert!(figures.iter().all(|&figure| figure > Some(0.0)), "{report}");
}

#[test]
#[ignore = "slow"]
fn offers_are_timed_beside_backups_and_a_flood() {
    let line = "bench disturbance --nodes 100 --reservations 50 --offers 5 --json";
    let cases = run(&mut eridis(line)).json();
    assert_eq!([&cases[1]["beside"], &cases[2]["beside"]], ["backups", "a flood"]);
    assert!(cases[2]["p50_ms"].as_f64() > Some(0.0));
}
