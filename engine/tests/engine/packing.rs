//! Packing by measured load.

use eridis_engine::packing::{Detector, Guest, Host, Packer, Relocation, Usage};
use eridis_engine::{Amount, Profile};

use crate::lab::{seeds, taurus};

fn memory(memory: u64) -> Amount {
    Amount { memory, ..Amount::default() }
}

fn hosts(profile: &Profile, count: usize, stays_on: bool) -> Vec<Host<'_>> {
    vec![Host { cpu: 4.0, profile, room: memory(100), stays_on, celsius: None }; count]
}

fn usage(samples: impl IntoIterator<Item = f64>) -> Usage {
    let mut usage = Usage::default();
    samples.into_iter().for_each(|sample| usage.record(sample));
    usage
}

fn guest(host: usize, cpu: f64, size: u64, usage: &Usage) -> Guest<'_> {
    Guest { host, cpu, size: memory(size), usage, may_move: true, barred: &[] }
}

#[test]
fn each_detector_has_its_own_threshold_and_the_least_memory_leaves() {
    let profile = taurus();
    let steady = |load| vec![load; 20];
    // Half of the samples are 0.3 lower, so the MAD is 0.15 and the IQR 0.3.
    let swinging = |last: f64| [last - 0.3, last].repeat(10);
    let rising = |last: f64| (0..10).rev().map(|age| last - 0.05 * f64::from(age)).collect();
    for (detector, calm, overloaded) in [
        (Detector::Thr, steady(0.79), steady(0.81)),
        (Detector::Mad, swinging(0.62), swinging(0.63)),
        (Detector::Mad, steady(0.95), vec![0.71; 11]),
        (Detector::Iqr, swinging(0.54), swinging(0.56)),
        (Detector::Lr, rising(0.78), rising(0.79)),
        (Detector::Lr, steady(0.83), steady(0.84)),
    ] {
        let moves = [calm, overloaded].map(|samples: Vec<f64>| {
            let used = usage(samples);
            let guests =
                [guest(0, 1.0, 9, &used), guest(0, 1.5, 2, &used), guest(0, 1.5, 5, &used)];
            Packer::new(detector, None).rebalance(&hosts(&profile, 2, true), &guests)
        });
        assert_eq!(moves, [vec![], vec![Relocation { guest: 1, to: 1 }]], "{detector}");
    }
}

#[test]
fn a_host_is_emptied_wholly_or_not_at_all() {
    let (profile, used) = (taurus(), usage([0.2; 20]));
    for detector in Detector::ALL {
        for (room, moves) in [(20, 2), (19, 0)] {
            let mut hosts = hosts(&profile, 2, false);
            (hosts[0].room, hosts[1].room) = (memory(0), memory(room));
            let guests = [0, 0, 1].map(|host| guest(host, 1.0, 10, &used));
            let moved = Packer::new(detector, None).rebalance(&hosts, &guests);
            assert_eq!(moved.len(), moves, "{detector}");
        }
    }
}

#[test]
fn a_hot_host_gives_its_busiest_guest_to_the_coolest() {
    let (profile, idle, busy) = (taurus(), usage([0.1; 20]), usage([0.6; 20]));
    let mut hosts = hosts(&profile, 4, true);
    for (host, celsius) in hosts.iter_mut().zip([85.0, 60.0, 40.0, 78.0]) {
        host.celsius = Some(celsius);
    }
    let guests = [guest(0, 1.0, 1, &idle), guest(0, 1.0, 2, &busy)];
    for detector in Detector::ALL {
        let moved = Packer::new(detector, Some(80.0)).rebalance(&hosts, &guests);
        assert_eq!(moved, [Relocation { guest: 1, to: 2 }], "{detector}");
        assert_eq!(Packer::new(detector, Some(90.0)).rebalance(&hosts, &guests), []);
    }
}

#[test]
fn properties_every_move_is_allowed_and_has_room() {
    let (profile, mut moves) = (taurus(), 0);
    for seed in seeds(100) {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut hosts = hosts(&profile, 6, false);
        for host in &mut hosts {
            (host.room, host.stays_on) = (memory(random.u64(..20)), random.u8(..4) == 0);
            host.celsius = Some(random.f64() * 100.0);
        }
        let used: Vec<_> =
            (0..20).map(|_| usage((0..random.u8(..30)).map(|_| random.f64()))).collect();
        let guests = used.iter().map(|used| Guest {
            barred: &[2],
            may_move: random.u8(..5) > 0,
            ..guest(random.usize(..6), 0.5 + random.f64() * 2.0, random.u64(1..8), used)
        });
        let guests: Vec<_> = guests.collect();
        for detector in Detector::ALL {
            let mut arrived = [0; 6];
            for Relocation { guest, to } in
                Packer::new(detector, Some(80.0)).rebalance(&hosts, &guests)
            {
                arrived[to] += guests[guest].size.memory;
                assert!(
                    guests[guest].may_move && guests[guest].host != to && to != 2,
                    "seed {seed}"
                );
                assert!(arrived[to] <= hosts[to].room.memory, "seed {seed}");
                assert!(hosts[to].celsius < Some(80.0), "seed {seed}");
                moves += 1;
            }
        }
    }
    assert!(moves > 100);
}
