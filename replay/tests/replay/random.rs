//! The streamed figures must equal those of the written schedule, priced second by second.

use eridis_engine::{Policy, Seconds};
use eridis_formats::hostlist;
use eridis_replay::Settings;

use crate::{Folder, assert_joules, on, swf};

const SITE: &str = r#"
    [profiles.a]
    boot = { seconds = 20, joules = 3000 }
    shutdown = { seconds = 5, joules = 750 }
    [profiles.b]
    idle_watts = 190
    boot = { seconds = 40, joules = 6000 }
    shutdown = { seconds = 10, joules = 1500 }
    [[nodes]]
    names = "a[1-3]"
    profile = "a"
    [[nodes]]
    names = "b[1-2]"
    profile = "b"
    cores = 2
"#;

fn rows(table: &str, width: usize) -> Vec<Vec<&str>> {
    table.lines().skip(1).map(|row| row.splitn(width, ',').collect()).collect()
}

fn joules(folder: &Folder, node: &str, origin: usize, end: usize) -> i64 {
    let scale = if node.starts_with('b') { 2 } else { 1 };
    let mut watts = vec![None; end];
    let mut draw = |from: usize, to: usize, power: usize| {
        for second in &mut watts[from.min(end)..to.min(end)] {
            assert!(second.replace(power).is_none(), "{node} does two things at once");
        }
    };
    for row in rows(&folder.read("bookings.csv"), 5) {
        if hostlist::expand(row[4].trim_matches('"')).unwrap().contains(&node.into()) {
            draw(row[2].parse().unwrap(), row[3].parse().unwrap(), 190 * scale);
        }
    }
    for row in rows(&folder.read("sleeps.csv"), 3).iter().filter(|row| row[0] == node) {
        let (stop, boot) = (row[1].parse().unwrap(), row[2].parse().unwrap_or(end + 10));
        draw(stop, stop + 5 * scale, 150);
        draw(stop + 5 * scale, boot, 10);
        draw(boot, boot + 20 * scale, 150);
    }
    watts[origin..].iter().map(|watts| watts.unwrap_or(95 * scale) as i64).sum()
}

#[test]
fn the_figures_are_those_of_the_files() {
    for seed in 0..40 {
        let mut random = fastrand::Rng::with_seed(seed);
        let job = |_| (random.i64(0..3_000), random.i64(1..200), random.i64(1..=7));
        let jobs: Vec<_> = (0..15).map(job).collect();
        let timer = Policy::Timer { idle_timeout: Seconds(30) };
        let policy = random.choice([Policy::Green, Policy::Paper, timer]).unwrap();
        let settings = Settings { policy, slack: Seconds(random.i64(0..3) * 100), ..on(SITE) };
        let folder = Folder::new();
        let replay = folder.replay(&swf(&jobs), settings).unwrap();
        let origin = jobs.iter().map(|job| job.0 as usize).min().unwrap();
        let end = origin + replay.duration_s as usize;
        let nodes = ["a1", "a2", "a3", "b1", "b2"];
        let priced = nodes.map(|node| joules(&folder, node, origin, end)).iter().sum();
        assert_joules(replay.chosen.energy_kwh, priced);
    }
}
