//! Hosts that overcommit, and go by measured load.

use eridis_engine::packing::{Detector, Packer};

use super::*;
use crate::lab::{HOUR, soon};

/// Two hosts of 8 cores, of which the first has three running VMs of 4 vCPUs.
fn overcommitted(spread: Spread) -> (Lab, Reservation) {
    let mut site = cloud(2, Policy::Green);
    site.groups[0].capacity = units([8, 64, 80]);
    site.vms.vcpus_per_core_percent = 200;
    let mut lab = Lab::new(site);
    ["n1", "n2"].into_iter().for_each(|host| lab.hypervisor(host, Hypervisor::Up));
    let vms = lab.book_vms(VmOrder { spread, ..order(3, "large") }, soon(1, 9 * HOUR)).unwrap();
    assert_eq!(lab.hosts(&vms), "n1,n1,n1");
    lab.run_until(600);
    for index in 0..3 {
        let (vm, report) = (VmId { reservation: vms.id, index }, Report::Running { address: None });
        lab.command(VmCommand::Report { vm, host: lab.node("n1"), report }).unwrap();
    }
    (lab, vms)
}

/// Makes the moves that follow from a long time at `share`, and gives their motives.
fn rebalance(lab: &mut Lab, vms: &Reservation, detector: Detector, share: f64) -> Vec<Motive> {
    let (floor, mut measured) = (lab.state.floor(lab.now), Measured::default());
    let busy = lab[vms].vms().map(|vm| (vm.id, share)).collect();
    (0..30).for_each(|_| floor.sample(&mut measured, &busy));
    let moves = floor.moves(&mut Packer::new(detector, None), &measured);
    for &(vm, to, cause) in &moves {
        lab.command(VmCommand::Migrate { vm, to, cause }).unwrap();
    }
    moves.into_iter().map(|(_, _, cause)| cause).collect()
}

#[test]
fn an_overloaded_host_wakes_another_which_is_emptied_once_the_load_falls() {
    for detector in Detector::ALL {
        let (mut lab, vms) = overcommitted(Spread::Any);
        assert_eq!(rebalance(&mut lab, &vms, detector, 0.7), [], "they are too new to move");
        lab.run_until(HOUR);
        assert_eq!(rebalance(&mut lab, &vms, detector, 0.3), [], "{detector}");
        assert_eq!(rebalance(&mut lab, &vms, detector, 0.7), [Motive::Overload], "{detector}");
        assert_eq!(rebalance(&mut lab, &vms, detector, 0.7), [], "it counts at its target");

        lab.run_until(HOUR + 200);
        let (vm, host) = (lab[&vms].vms().last().unwrap().id, lab.node("n2"));
        lab.command(VmCommand::Report { vm, host, report: Report::Migrated }).unwrap();
        lab.run_until(2 * HOUR);
        assert_eq!(lab[&vms].vms().count(), 3, "its booked size alone does not take it back");
        assert_eq!(rebalance(&mut lab, &vms, detector, 0.3), [Motive::Consolidation], "{detector}");
    }
}

#[test]
fn vms_that_are_kept_together_are_not_parted() {
    for detector in Detector::ALL {
        let (mut lab, vms) = overcommitted(Spread::Together);
        lab.run_until(HOUR);
        assert_eq!(rebalance(&mut lab, &vms, detector, 0.7), [], "{detector}");
    }
}
