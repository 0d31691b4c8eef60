//! One booking through a BMC emulator, sshd and an agent that streams the BMC's watts.

use std::fs;

use super::node::Method::EridisKey;
use super::node::*;
use super::sandbox;
use crate::emulators::Emulator;
use crate::harness::seconds;

/// The machine that runs the tests is busy, and never boots.
const OWN_KERNEL_FILES: &str = "echo 0.00 0.00 0.00 1/1 1 > /run/loadavg; echo first > /run/boot_id
    mount --bind /run/loadavg /proc/loadavg; mount --bind /run/boot_id /proc/sys/kernel/random/boot_id";

#[test]
#[ignore = "needs root, sshd, pyghmi and ipmitool"]
fn a_node_wakes_for_a_booking_and_sleeps_after_it() {
    if !sandbox::is_inside() {
        return;
    }
    sh(OWN_KERNEL_FILES);
    let bmc = Emulator::pyghmi();
    let settings = |quote| {
        let pairs = bmc.settings.iter().map(|(key, value)| format!("{key}={quote}{value}{quote}"));
        pairs.collect::<Vec<_>>().join(",")
    };
    let power = format!(
        "power = {{ driver = 'ipmi', timeout = '1m', wake_early = '0', {} }}",
        settings("'")
    );
    let mut node = Node::start(&format!("{SITE}{power}"));
    let token = node.user("ana");
    let meter = format!("--meter ipmi:{}", settings(""));

    // The emulator switches no machine, so the test stops and starts the agent as it is told to.
    node.spawn_agent(&meter);
    until(|| bmc.log() == "soft\n");
    node.kill_agent();
    let id = node.book(&token, "--nodes 1 --for 10m");
    until(|| bmc.log() == "soft\non\n");
    assert!(!gets_in("eridis-ana", EridisKey));
    fs::write("/run/boot_id", "second").unwrap();
    node.spawn_agent(&meter);

    until(|| gets_in("eridis-ana", EridisKey));
    detach("eridis-ana", EridisKey, 1001);
    login("eridis-ana", "sleep 10").text();
    assert_eq!(bmc.log(), "soft\non\n");
    node.close(&id);
    assert!(!sleeps(1001) && !gets_in("eridis-ana", EridisKey));

    let shown = || node.lab.json(&format!("show {id}"));
    until(|| shown()["receipt"]["coverage"].as_f64().unwrap() > 0.5);
    let shown = shown();
    let hours = (seconds(&shown["end"]) - seconds(&shown["start"])) as f64 / 3600.0;
    let figure = |name: &str| shown["receipt"][name].as_f64().unwrap();
    let measured_watts = figure("measured_wh") / (hours * figure("coverage"));
    assert!((measured_watts - 180.0).abs() < 5.0, "{shown}");

    until(|| bmc.log() == "soft\non\nsoft\n");
}
