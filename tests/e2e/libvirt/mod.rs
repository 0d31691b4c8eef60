//! VMs on real libvirt daemons, with QEMU.

mod cloud;
mod faults;
mod load;

use std::fs;
use std::process::Command;

use serde_json::json;

use self::cloud::{Cloud, HOSTS};
use crate::agent::node::{Process, service};
use crate::harness::{eventually, run, text};

const KEY: &str =
    "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIDbFwz2VEwhKrB+NDYA5HxlV4g3yaMu9yQe3plINHxce";
/// The commands run in the manager's directory, where each node's state is in a file.
const SWITCHED: &str = r#"
profile = "quick"

[nodes.power]
driver = "command"
on = "/bin/sh -c 'echo on > {node}'"
off = "/bin/sh -c 'echo off > {node}'"
status = "/bin/sh -c 'if [ -e {node} ]; then read -r state < {node}; fi; echo ${state:-on}'"

[profiles.quick]
off_watts = 10
idle_watts = 100
full_watts = 200
boot = { seconds = 1, joules = 150 }
shutdown = { seconds = 1, joules = 100 }
"#;

#[test]
#[ignore = "needs libvirt, QEMU and root"]
fn a_vm_migrates_live_and_the_emptied_host_is_switched_off() {
    let cloud = Cloud::start("", SWITCHED);
    // Nobody would boot these pretend hosts, so they are kept on until they have their VMs.
    cloud.nodes.iter().for_each(|it| it.start(500, Process { user: 1000, ..service("python3") }));
    let cloud = cloud.with_agents();
    let [first, filler, second] = [(); 3].map(|()| cloud.book("--for 2h"));
    let hosts = [&first, &second].map(|(_, vm)| cloud.host_of(vm));
    assert_ne!(hosts[0], hosts[1]);
    cloud.nodes.iter().for_each(|node| node.end(500));

    cloud.lab.json(&format!("release {}", filler.0));
    let switch = |host: usize| fs::read_to_string(cloud.lab.directory.path().join(HOSTS[host]));
    let emptied = eventually(|| (0..2).find(|&host| switch(host).is_ok_and(|it| it == "off\n")));
    let (kept, moved) = (1 - emptied, if hosts[0] == emptied { &first } else { &second });
    assert_eq!((cloud.domains(emptied), cloud.files(emptied)), (vec![], vec![]));
    assert_eq!(cloud.domains(kept).len(), 2);
    assert!(
        cloud.virsh(kept, &format!("domstate --reason {}", moved.1)).text().contains("migrated")
    );
    assert_eq!(cloud.lab.json(&format!("show {}", moved.0))["nodes"], json!([HOSTS[kept]]));
    assert!(switch(kept).is_err());

    for (id, _) in [first, second] {
        cloud.lab.json(&format!("shorten {id} --until +5s"));
    }
    cloud.await_nothing_on(kept);
}

#[test]
#[ignore = "needs libvirt, QEMU and root"]
fn a_vm_has_its_image_and_keys_and_leaves_its_disk_at_the_end() {
    let cloud = Cloud::start("keep_disks = true", "").with_agents();
    let key = cloud.lab.directory.path().join("key.pub");
    fs::write(&key, KEY).unwrap();
    cloud.lab.json(&format!("key add {}", key.display()));
    let (id, vm) = cloud.book("--for 1h --image busy");
    let host = cloud.host_of(&vm);

    let folder = text(&cloud.status(host, &vm).unwrap()["folder"]).to_owned();
    let mut seed = Command::new("isoinfo");
    let seed =
        run(seed.args(["-R", "-x", "/user-data", "-i", &format!("{folder}/seed.iso")])).text();
    assert!(seed.starts_with("#cloud-config\n") && seed.contains(KEY), "{seed}");
    let card = cloud.virsh(host, &format!("domiflist {vm}")).text();
    let mac = card.split_whitespace().last().unwrap();
    cloud.nodes[host].write("proc/net/arp", &format!("IP address\n192.0.2.7 0x1 0x2 {mac} * br0"));
    cloud.await_shown(&id, "192.0.2.7");
    eventually(|| (cloud.status(host, &vm)?["cpu_use"].as_f64()? > 0.05).then_some(()));

    cloud.lab.json(&format!("release {id}"));
    let kept = eventually(|| cloud.files(host).into_iter().find(|it| it.contains("/kept/")));
    assert!(kept.contains(&vm) && cloud.domains(host).is_empty());
    eventually(|| (cloud.files(host) == [kept.clone()]).then_some(()));
    assert!(run(Command::new("qemu-img").args(["info", &kept])).text().contains("/busy"));
}

#[test]
#[ignore = "needs libvirt, QEMU and root"]
fn a_calibration_measures_a_boot_a_migration_and_a_halt() {
    let mut cloud = Cloud::start("", "");
    // Each part comes later than the idle step, so a meter that rises with time will do.
    let since = jiff::Timestamp::now().as_second() - 10;
    let meter = format!("command:sh -c 'echo $(( ($(date +%s) - {since}) * 10 ))'");
    cloud.start_agent(0, "{node}", &["--meter", &meter]);
    cloud.start_agent(1, "{node}", &[]);
    let profile = cloud.lab.json("profile calibrate n1 --step 2s");
    assert_eq!(profile["skipped"].as_array().unwrap().len(), 1, "{profile}");
    for cost in ["vm_boot", "vm_migration", "vm_halt"] {
        let [stated, measured] = ["stated", "measured"].map(|it| &profile[it][cost]);
        assert!(measured != stated && measured["joules"].as_f64() > Some(0.0), "{profile}");
    }
    (0..2).for_each(|host| cloud.await_nothing_on(host));
    assert_eq!(cloud.lab.listed("--all", "state"), ["finished", "finished"]);
}
