//! Judges a plan by the manual's rules, from its slots alone.

use std::ops::Range;

use eridis_tasks::workflow::{Plan, Slot};
use eridis_tasks::{Millis, Platform, Workflow};

fn overlap(one: &Range<Millis>, other: &Range<Millis>) -> bool {
    one.start.max(other.start) < one.end.min(other.end)
}

pub fn check(workflow: &Workflow, platform: &Platform, plan: &Plan) {
    assert_eq!(plan.slots.len(), workflow.tasks().len());
    for task in 0..plan.slots.len() {
        check_task(workflow, platform, plan, task);
    }
    let mut transfers: Vec<_> = plan.slots.iter().flat_map(|it| [&it.fetch, &it.write]).collect();
    transfers.retain(|span| !span.is_empty());
    transfers.sort_by_key(|span| span.start);
    assert!(transfers.windows(2).all(|two| two[0].end <= two[1].start), "the link is shared");
    for host in 0..platform.hosts.len() {
        check_host(workflow, platform, plan, host);
    }
}

fn check_task(workflow: &Workflow, platform: &Platform, plan: &Plan, number: usize) {
    let (task, slot) = (&workflow.tasks()[number], &plan.slots[number]);
    let (host, Slot { fetch, compute, write, .. }) = (&platform.hosts[slot.host], slot);
    let moments = [slot.start, fetch.start, fetch.end, compute.start, compute.end, write.start];
    assert!(moments.is_sorted() && write.start <= write.end && write.end <= slot.end, "{slot:?}");
    assert!(slot.start >= host.ready_at && task.host.iter().all(|name| *name == host.name));
    assert!(task.parents.iter().all(|&parent| plan.slots[parent].end <= slot.start), "{slot:?}");
    let speed = slot.level.map_or(1.0, |level| host.levels[level].speed);
    assert!((compute.end - compute.start) as f64 + 0.01 >= task.time as f64 / speed);

    let neighbours =
        || workflow.tasks().iter().zip(&plan.slots).filter(|it| it.1.host == slot.host);
    let is_there = |file: &usize| {
        neighbours().any(|(other, its)| {
            let fetched = other.name != task.name && other.inputs.contains(file);
            fetched && its.fetch.end <= compute.start
                || other.outputs.contains(file) && its.end <= compute.start
        })
    };
    let bytes = |file: &usize| workflow.files()[*file].bytes as f64;
    let carried = |span: &Range<Millis>| {
        (span.end - span.start) as f64 / 1e3 * host.io_rate.min(platform.storage_rate) + 1.0
    };
    let lacking = task.inputs.iter().filter(|file| !is_there(file));
    assert!(carried(fetch) >= lacking.map(bytes).sum(), "{} lacks an input", task.name);
    assert!(carried(write) >= task.outputs.iter().map(bytes).sum());

    let mut cores = slot.cores.clone();
    cores.sort();
    cores.dedup();
    assert_eq!(cores.len(), task.need.cores as usize);
    assert!(cores.iter().all(|&core| core < host.capacity.cores));
    for (other, its) in neighbours().filter(|(other, _)| other.name != task.name) {
        if overlap(&(its.start..its.end), &(slot.start..slot.end)) {
            assert!(its.cores.iter().all(|it| !cores.contains(it)), "{} shares a core", other.name);
        }
    }
    assert_eq!(slot.vm.is_some(), workflow.image.is_some());
    if let Some(vm) = slot.vm.map(|vm| &plan.vms[vm]) {
        assert_eq!((vm.host, vm.need), (slot.host, task.need));
        assert!(
            vm.start >= host.ready_at
                && vm.start + host.vm_boot <= slot.start
                && slot.end <= vm.end
        );
    }
}

fn check_host(workflow: &Workflow, platform: &Platform, plan: &Plan, number: usize) {
    let host = &platform.hosts[number];
    let tasks = plan.slots.iter().zip(workflow.tasks());
    let tasks = tasks.filter(|(slot, _)| slot.host == number && slot.vm.is_none());
    let vms = plan.vms.iter().filter(|vm| vm.host == number);
    let held: Vec<_> = (tasks.map(|(slot, task)| (slot.start..slot.end, task.need)))
        .chain(vms.map(|vm| (vm.start..vm.end, vm.need)))
        .chain(host.busy.iter().map(|busy| (busy.start..busy.end, busy.amount)))
        .collect();
    for (span, _) in &held {
        let then = || held.iter().filter(|it| it.0.contains(&span.start)).map(|it| it.1);
        assert!(then().map(|it| it.cores).sum::<u32>() <= host.capacity.cores);
        assert!(then().map(|it| it.memory).sum::<u64>() <= host.capacity.memory);
    }
}
