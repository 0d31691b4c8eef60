//! Kills, pauses and partitions of three real replicas, each in a network of its own.

use std::collections::BTreeMap;
use std::time::Duration;

use futures::future::join_all;
use porcupine_rs::CheckResult;
use rustix::process::Signal;
use tokio::sync::mpsc;

use super::Group;
use super::history::History;
use crate::lab::SITE;
use crate::namespaces::{Neighbour, in_own_network, shell};

const QUICK_FAULTS: u32 = 12;
const CLIENTS: usize = 8;
/// Frames for it go nowhere, so a partition is silence and not a refusal.
const NOBODY: &str = "02:00:00:00:00:99";

fn ip(replica: usize) -> String {
    format!("10.77.0.{}", replica + 1)
}

/// The clients are on the bridge, and always reach every replica.
fn networks() -> [Neighbour; 3] {
    assert!(shell(
        "ip link add lan type bridge; ip address add 10.77.0.100/24 dev lan; ip link set lan up"
    ));
    [0, 1, 2].map(|replica| {
        let network = Neighbour::start();
        let (id, there, ip) = (network.id(), network.enter(), ip(replica));
        assert!(shell(&format!(
            "ip link add port{replica} type veth peer name eth0 netns {id}
             ip link set port{replica} master lan up
             {there} ip address add {ip}/24 dev eth0
             {there} ip link set eth0 up; {there} ip link set lo up"
        )));
        network
    })
}

/// Returns once the fault has come and gone, and gives its name.
fn strike(group: &mut Group, networks: &[Neighbour; 3], number: u32) -> &'static str {
    let victim = if fastrand::u8(..3) > 0 { group.leader() } else { fastrand::usize(..3) };
    let others = [(victim + 1) % 3, (victim + 2) % 3];
    // From less than an election to more than a leader's patience.
    let last = || std::thread::sleep(Duration::from_millis(fastrand::u64(100..1_900)));
    let mut kill = |victims: &[usize]| {
        victims.iter().for_each(|&it| group.replicas[it].process.signal(Signal::KILL));
        last();
        for &it in victims {
            group.replicas[it].process.exit_code();
            group.replicas[it].start_again();
        }
    };
    let cut = |from: &[usize]| {
        let each_way = |change: &str| {
            for (here, there) in from.iter().flat_map(|&other| [(victim, other), (other, victim)]) {
                let (here, there) = (networks[here].enter(), ip(there));
                assert!(shell(&format!("{here} ip neighbour {}", change.replace("IP", &there))));
            }
        };
        each_way(&format!("replace IP dev eth0 lladdr {NOBODY} nud permanent"));
        last();
        each_way("delete IP dev eth0");
    };
    let name = ["kill", "pause", "partition", "partial partition", "kill of two", "kill of all"];
    let kind = [0, 1, 2, 3, 0, 1, 2, 4, 0, 1, 2, 5][number as usize % 12];
    match kind {
        0 => kill(&[victim]),
        1 => {
            group.replicas[victim].process.signal(Signal::STOP);
            last();
            group.replicas[victim].process.signal(Signal::CONT);
        }
        2 => cut(&others),
        3 => cut(&others[..1]),
        4 => kill(&[victim, others[0]]),
        _ => kill(&[0, 1, 2]),
    }
    name[kind]
}

/// `ERIDIS_FAULTS` says how many.
#[test]
#[ignore = "needs root and iproute2"]
fn the_history_of_concurrent_clients_is_linearizable() {
    if !in_own_network() {
        return;
    }
    let faults = std::env::var("ERIDIS_FAULTS").map_or(QUICK_FAULTS, |it| it.parse().unwrap());
    let (networks, listen) = (networks(), |replica| format!("{}:7420", ip(replica)));
    let mut group = Group::found(SITE, &networks[0].enter(), &listen(0));
    (1..3).for_each(|replica| group.grow(&networks[replica].enter(), &listen(replica)));
    let history = History::new((0..3).map(listen).collect(), group.token.clone());

    let (struck, mut news) = mpsc::unbounded_channel();
    let mut tally = BTreeMap::<_, u32>::new();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    std::thread::scope(|scope| {
        let (group, networks) = (&mut group, &networks);
        scope
            .spawn(move || (0..faults).try_for_each(|it| struck.send(strike(group, networks, it))));
        let follow_faults = async {
            while let Some(fault) = news.recv().await {
                *tally.entry(fault).or_default() += 1;
                history.hour.set(Some(tally.values().sum()));
            }
            history.hour.set(None);
        };
        runtime.block_on(async {
            tokio::join!(follow_faults, join_all((0..CLIENTS).map(|_| history.run_client())));
            history.look_at_all().await;
        });
    });
    group.until_whole();

    let (calls, booked) = (history.operations.borrow().len(), history.booked.borrow().len());
    println!("{tally:?}: {calls} calls, {booked} acknowledged bookings");
    assert!(booked > 0);
    assert_eq!(history.check(), CheckResult::Ok);
}
