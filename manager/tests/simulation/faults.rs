//! What goes wrong, and when.

use std::ops::Range;

use super::disk::Disk;
use super::managers::{self, Which};
use super::network::Network;
use super::nodes::{self, Fault};
use super::scheduler::{self, Lane, Place};
use super::world::{OUTSIDE, PEER, outside, pause, with};

/// In milliseconds: from less than an election to more than a booking.
const LENGTH: Range<u64> = 200..16_000;

pub async fn strike() {
    with(|world| {
        let mut chances =
            std::iter::repeat_with(|| fastrand::choice([0.0, 0.0, 0.01, 0.05]).unwrap());
        let [loss, repeat, delay] = [(); 3].map(|()| chances.next().unwrap());
        world.network = Network { loss, repeat: repeat * 4.0, delay, ..Network::default() };
    });
    let calm = fastrand::u64(4_000..14_000);
    pause(2_000..10_000).await;
    while with(|world| world.is_stormy) {
        let anyone = fastrand::choice(Vec::from_iter(managers())).unwrap();
        let place = Which::Home.any_leader().filter(|_| fastrand::bool()).unwrap_or(anyone);
        match fastrand::u8(..12) {
            0 => crash(place),
            1 => with(|world| world.hosts[place].disk.set_fuse(Some(fastrand::u32(1..12)))),
            2 => managers().for_each(crash),
            3 => stall(place, &[Lane::Tasks, Lane::Store], "pauses"),
            4 => stall(place, &[Lane::Store], "slow disks"),
            5..=7 => partition(place),
            8 => jump(place),
            9 => fill_disk(place),
            10 => break_switch(),
            _ => lose_disk(place),
        }
        pause(0..calm).await;
    }
}

pub fn stop() {
    with(|world| {
        world.trace("the faults stop");
        (world.is_stormy, world.network) = (false, Network::default());
        world.nodes.iter_mut().for_each(|node| node.fault = None);
        for host in &mut world.hosts {
            (host.room, host.jump) = (u64::MAX, 0);
            host.disk.set_fuse(None);
        }
    });
    for place in managers() {
        scheduler::set_stopped(place, Lane::Tasks, false);
        scheduler::set_stopped(place, Lane::Store, false);
        managers::boot(place);
    }
}

fn managers() -> impl Iterator<Item = Place> {
    with(|world| world.replicas.clone()).chain([PEER])
}

fn later(mend: impl FnOnce() + 'static) {
    outside(async {
        pause(LENGTH.start..fastrand::u64(LENGTH) + 1).await;
        mend();
    });
}

/// A power cut. A clock that is wrong at a start cannot be told from time that has passed.
pub fn crash(place: Place) {
    let ended = with(|world| {
        let host = &mut world.hosts[place];
        let process = (host.replica.take(), host.leader.take());
        (host.is_up, host.jump) = (false, 0);
        host.lose_witness();
        let lost = host.disk.lose_power();
        *world.tally.entry("writes lost").or_default() += lost as u64;
        world.note("crashes", format_args!("{place}, losing {lost} writes"));
        process
    });
    drop(ended);
    scheduler::kill(place);
    later(move || managers::boot(place));
}

/// Only one in a run, and only where a majority is left.
fn lose_disk(place: Place) {
    let may = with(|world| {
        place != PEER && world.checker.voters() >= 3 && !world.tally.contains_key("disks lost")
    });
    if may {
        crash(place);
        with(|world| {
            world.note("disks lost", place);
            world.hosts[place].disk = Disk::default();
        });
    }
}

/// The worst moment for a pause is between deciding on an order and sending it.
pub fn perhaps_freeze(place: Place) {
    if with(|world| world.is_stormy) && fastrand::u8(..8) == 0 {
        stall(place, &[Lane::Tasks, Lane::Store], "pauses");
    }
}

fn stall(place: Place, lanes: &'static [Lane], what: &'static str) {
    with(|world| world.note(what, place));
    let set =
        move |stopped| lanes.iter().for_each(|&lane| scheduler::set_stopped(place, lane, stopped));
    set(true);
    later(move || set(false));
}

/// Cuts `place` off from some or all of the other managers, and perhaps from its users.
fn partition(place: Place) {
    let is_total = fastrand::bool();
    let others = managers().filter(|&other| other != place && (is_total || fastrand::bool()));
    let others = others.chain((fastrand::u8(..4) == 0).then_some(OUTSIDE));
    let ways = fastrand::choice([0..1, 1..2, 0..2, 0..2]).unwrap();
    let cut = others.flat_map(|other| [(place, other), (other, place)][ways.clone()].to_vec());
    let cut = Vec::from_iter(cut);
    with(|world| {
        world.note("partitions", format_args!("{cut:?}"));
        world.network.cut.extend(cut.clone());
    });
    later(move || with(|world| world.network.cut.retain(|ends| !cut.contains(ends))));
}

fn jump(place: Place) {
    let jump = fastrand::choice([-86_400, -3_600, 3_600, 86_400]).unwrap();
    with(|world| {
        if world.hosts[place].replica.is_some() {
            world.note("clock jumps", format_args!("{place} by {jump} s"));
            world.hosts[place].jump = jump;
        }
    });
    later(move || with(|world| world.hosts[place].jump = 0));
}

fn fill_disk(place: Place) {
    with(|world| {
        world.hosts[place].room = fastrand::choice([0, 2 << 20]).unwrap();
        world.note("full disks", place);
    });
    later(move || with(|world| world.hosts[place].room = u64::MAX));
}

fn break_switch() {
    let node = fastrand::usize(..nodes::COUNT);
    let fault = fastrand::choice([Fault::Errors, Fault::Hangs, Fault::DropsOrders]);
    with(|world| {
        world.note("failing devices", format_args!("n{node}: {fault:?}"));
        world.nodes[node].fault = fault;
    });
    later(move || with(|world| world.nodes[node].fault = None));
}
