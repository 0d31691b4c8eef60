//! Replicas, a peer, agents and users in one thread, on a made-up clock, network and disk.
//!
//! It is built with the manager's own source, of which it replaces `platform` and the disk, so it
//! is the library's test and not a part of the `service` tests. A seed decides everything.

mod checker;
mod clients;
pub mod disk;
mod faults;
mod managers;
mod network;
mod nodes;
pub mod planted;
pub mod platform;
mod recovery;
mod scheduler;
mod world;

use std::any::Any;
use std::panic::catch_unwind;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

pub use self::checker::observe_applied;
use self::planted::Planted;
use self::world::Tally;

const QUICK_SEEDS: u64 = 10;

fn setting(name: &str) -> Option<u64> {
    std::env::var(name).ok().map(|text| text.parse().expect("a whole number"))
}

/// Gives what happened, or the first promise that was broken.
fn run(seed: u64, planted: Option<Planted>) -> Result<Tally, String> {
    let outcome = catch_unwind(|| world::run(seed, planted));
    let said = |panic: Box<dyn Any + Send>| match panic.downcast::<String>() {
        Ok(text) => *text,
        Err(other) => other.downcast_ref::<&str>().unwrap_or(&"").to_string(),
    };
    let outcome = outcome.unwrap_or_else(|panic| Err(format!("a panic: {}", said(panic))));
    outcome.map_err(|why| format!("seed {seed}: {why}"))
}

/// `ERIDIS_SEEDS` says how many, `ERIDIS_FIRST_SEED` from where, and `ERIDIS_TRACE` prints the story.
#[test]
fn every_promise_holds_under_every_fault() {
    let first = setting("ERIDIS_FIRST_SEED").unwrap_or(0);
    let (next, count) = (AtomicU64::new(first), setting("ERIDIS_SEEDS").unwrap_or(QUICK_SEEDS));
    let work = || {
        let seeds = std::iter::repeat_with(|| next.fetch_add(1, Relaxed));
        Vec::from_iter(seeds.take_while(|&seed| seed < first + count).map(|seed| run(seed, None)))
    };
    let outcomes = std::thread::scope(|scope| {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let threads = Vec::from_iter((0..cores).map(|_| scope.spawn(work)));
        Vec::from_iter(threads.into_iter().flat_map(|thread| thread.join().unwrap()))
    });
    let (mut total, mut failures) = (Tally::new(), Vec::new());
    for outcome in outcomes {
        match outcome {
            Ok(tally) => {
                tally.into_iter().for_each(|(what, n)| *total.entry(what).or_default() += n)
            }
            Err(why) => failures.push(why),
        }
    }
    total.remove(world::FINGERPRINT);
    println!("{count} seeds, {} failed: {total:#?}", failures.len());
    assert!(failures.is_empty(), "{}", failures.join("\n"));
    // A run in which nothing happens would pass too.
    let expected = ["bookings", "elections", "snapshots", "switched off", "loans", "crashes"];
    for what in expected.into_iter().filter(|_| count >= QUICK_SEEDS) {
        assert!(total.contains_key(what), "there were no {what}");
    }
}

#[test]
fn a_seed_gives_the_same_run_again() {
    assert_eq!(run(2, None), run(2, None));
}

#[track_caller]
fn assert_caught(planted: Planted, sign: &str) {
    let mut failures = (0..60).filter_map(|seed| run(seed, Some(planted)).err());
    let caught = failures.find(|why| why.contains(sign));
    println!("{planted:?} is caught by {}", caught.expect("no seed catches it"));
}

#[test]
fn a_skipped_sync_is_caught() {
    assert_caught(Planted::SkippedSync, checker::LOST);
}

/// The agenda's own assertion stops the leader before the checker gets to see the entry.
#[test]
fn a_skipped_admission_check_is_caught() {
    assert_caught(Planted::SkippedAdmission, "claims are admitted first");
}

#[test]
fn a_stale_leader_that_acts_is_caught() {
    assert_caught(Planted::StaleLeader, checker::STALE_ORDER);
}
