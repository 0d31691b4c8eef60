//! Prices a plan, whichever scheduler made it.

use std::collections::BTreeMap;
use std::ops::Range;

use itertools::Itertools;

use super::usage::Usage;
use super::{Pinning, Plan, PowerModel};
use crate::{Host, Millis, Platform, Workflow, seconds};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Figures {
    pub makespan: Millis,
    /// Under the model that knows about sockets and I/O.
    pub joules: f64,
    pub traditional_joules: f64,
    /// By task: what its cores add to idle.
    pub task_joules: Vec<f64>,
    /// Those that run a task.
    pub hosts: Vec<HostFigures>,
    /// How long the link carries files.
    pub transferring: Millis,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct HostFigures {
    pub host: usize,
    /// How much longer it is on than others' bookings would keep it.
    pub on: Millis,
    /// How long some task on it moves files, or waits to.
    pub saturated: Millis,
    /// Idle power, boots and VMs.
    pub base_joules: f64,
    pub joules: f64,
    pub traditional_joules: f64,
}

/// A host that is off counts for nothing, and one that is on draws its idle power once.
pub fn evaluate(
    workflow: &Workflow,
    platform: &Platform,
    plan: &Plan,
    pinning: Pinning,
) -> Figures {
    let mut task_joules = vec![0.0; plan.slots.len()];
    let mut by_host: BTreeMap<usize, Vec<usize>> = BTreeMap::new();
    for (task, slot) in plan.slots.iter().enumerate() {
        by_host.entry(slot.host).or_default().push(task);
    }
    let vms = plan.vms.iter().into_group_map_by(|vm| vm.host);
    let price = |(number, tasks): (usize, Vec<usize>)| {
        let (host, vms) = (&platform.hosts[number], vms.get(&number).map_or(&[][..], |it| it));
        let others = || host.busy.iter().map(|busy| busy.start..busy.end);
        let slots = tasks.iter().map(|&task| plan.slots[task].start..plan.slots[task].end);
        let own = slots.chain(vms.iter().map(|vm| vm.start..vm.end));
        let (before, after) = (keeping_on(host, others()), keeping_on(host, others().chain(own)));
        let base_joules = after.1 - before.1 + vms.len() as f64 * host.vm_joules;
        let mut figures = HostFigures {
            host: number,
            on: after.0 - before.0,
            saturated: 0,
            base_joules,
            joules: base_joules,
            traditional_joules: base_joules,
        };
        add_cores(&mut figures, &mut task_joules, host, workflow, plan, &tasks, pinning);
        figures
    };
    let hosts = by_host.into_iter().map(price).collect_vec();
    let length = |span: &Range<Millis>| span.end - span.start;
    Figures {
        makespan: plan.makespan(),
        joules: hosts.iter().map(|host| host.joules).sum(),
        traditional_joules: hosts.iter().map(|host| host.traditional_joules).sum(),
        task_joules,
        hosts,
        transferring: plan.slots.iter().map(|it| length(&it.fetch) + length(&it.write)).sum(),
    }
}

/// The time on and the joules of a host that sleeps wherever that pays between `uses`.
fn keeping_on(host: &Host, uses: impl Iterator<Item = Range<Millis>>) -> (Millis, f64) {
    let mut usage = Usage::default();
    uses.sorted_by_key(|span| span.start).for_each(|span| usage.add(span, 1u32));
    // The first stretch is the sleep that the host is found in.
    let stretches = usage.stretches(-super::usage::FAR).skip(1);
    stretches.fold((0, 0.0), |(on, joules), (stretch, users)| {
        let length = stretch.end - stretch.start;
        match users == 0 && host.sleeps_in(length) {
            true => (on, joules + host.cycle_joules),
            false => (on + length, joules + host.idle_watts * seconds(length)),
        }
    })
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Moment {
    End,
    Start,
    ComputeEnd,
    ComputeStart,
}

/// A task draws for as long as it holds its cores, also while it waits for the link.
fn add_cores(
    figures: &mut HostFigures,
    task_joules: &mut [f64],
    host: &Host,
    workflow: &Workflow,
    plan: &Plan,
    tasks: &[usize],
    pinning: Pinning,
) {
    use Moment::*;
    let moments = tasks.iter().flat_map(|&task| {
        let slot = &plan.slots[task];
        let times = [slot.start, slot.compute.start, slot.compute.end, slot.end];
        times.into_iter().zip([Start, ComputeStart, ComputeEnd, End]).zip([task; 4])
    });
    // The busy cores in rising order, each with its task and its load.
    let mut cores: Vec<(u32, usize, f64)> = Vec::new();
    let (mut moving, mut before) = (0, 0);
    for ((time, moment), task) in moments.sorted_unstable() {
        if time > before && !cores.is_empty() {
            let length = seconds(time - before);
            let loads = || cores.iter().map(|&(core, _, load)| (core, load));
            let watts = PowerModel::Realistic(pinning).core_watts(host, loads(), moving > 0);
            for (watts, &(_, task, _)) in watts.zip(&cores) {
                task_joules[task] += watts * length;
                figures.joules += watts * length;
            }
            let watts: f64 = PowerModel::Traditional.core_watts(host, loads(), false).sum();
            figures.traditional_joules += watts * length;
            figures.saturated += if moving > 0 { time - before } else { 0 };
        }
        before = time;
        moving += if matches!(moment, Start | ComputeEnd) { 1 } else { -1 };
        let slot = &plan.slots[task];
        if moment == End {
            cores.retain(|&(_, other, _)| other != task);
        } else if moment == Start {
            let power = slot.level.map_or(1.0, |level| host.levels[level].power);
            for &core in &slot.cores {
                let at = cores.partition_point(|busy| busy.0 < core);
                cores.insert(at, (core, task, workflow.tasks()[task].load * power));
            }
        }
    }
}
