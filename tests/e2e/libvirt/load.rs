//! The limits of heat and power.

use super::cloud::Cloud;
use crate::harness::eventually;

const SENSOR: &str = "sys/class/hwmon/hwmon0/temp1_input";

fn is_pinned(cloud: &Cloud, vm: &str) -> bool {
    cloud.virsh(0, &format!("vcpupin {vm} 0")).text().split_whitespace().eq(["0", "0"])
}

#[test]
#[ignore = "needs libvirt, QEMU, root and two cores"]
fn a_hot_host_pins_the_vms_that_agreed_restores_them_and_sheds_load() {
    let mut cloud = Cloud::start("load = { every = '1s', max_celsius = 80, throttle = 'pin' }", "");
    cloud.start_agent(0, "{node}", &[]);
    let [willing, other] = ["--allow-capping", ""].map(|it| cloud.book(&format!("--for 1h {it}")));
    assert_eq!([&willing, &other].map(|(_, vm)| cloud.host_of(vm)), [0, 0]);

    cloud.nodes[0].write(SENSOR, "90000");
    eventually(|| is_pinned(&cloud, &willing.1).then_some(()));
    cloud.await_shown(&willing.0, "heat limit");
    assert!(!is_pinned(&cloud, &other.1));
    cloud.nodes[0].write(SENSOR, "60000");
    eventually(|| (!is_pinned(&cloud, &willing.1)).then_some(()));
    cloud.await_shown(&willing.0, "speed back");

    cloud.lab.json(&format!("release {}", willing.0));
    cloud.start_agent(1, "{node}", &[]);
    cloud.nodes[0].write(SENSOR, "90000");
    eventually(|| (cloud.domains(1) == [other.1.clone()]).then_some(()));
    cloud.await_nothing_on(0);
}

#[test]
#[ignore = "needs libvirt, QEMU, root and two cores"]
fn a_measured_draw_above_a_power_cap_pins_until_there_is_room_again() {
    let rules = "load = { every = '1s', throttle = 'pin' }";
    let mut cloud = Cloud::start(rules, "[[power_caps]]\nwatts = 1000");
    cloud.nodes[0].write("watts", "1500");
    let meter = format!("command:cat {}", cloud.nodes[0].path("watts").display());
    cloud.start_agent(0, "{node}", &["--meter", &meter]);
    let (id, vm) = cloud.book("--for 1h --allow-capping");
    cloud.host_of(&vm);
    eventually(|| is_pinned(&cloud, &vm).then_some(()));
    cloud.await_shown(&id, "power limit");
    cloud.nodes[0].write("watts", "150");
    eventually(|| (!is_pinned(&cloud, &vm)).then_some(()));
}
