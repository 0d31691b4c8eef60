//! A batch on real hosts, where it is a workflow with no edges.

use eridis_engine::Amount;
use itertools::Itertools;

use super::{Batch, Matrix, Options, plan};
use crate::workflow::{self, Plan};
use crate::{Fault, Host, Millis, Platform, Task, Workflow, millis, seconds};

/// Machines are the hosts of their names, or else the first hosts. Each task takes all of its
/// host's cores, in the planned order, around what others have booked.
pub fn book(
    batch: &Batch,
    platform: &Platform,
    options: &Options,
) -> Result<(Workflow, Plan), Fault> {
    let hosts = hosts_of(batch, platform)?;
    let mut batch = batch.clone();
    for (machine, host) in batch.machines.iter_mut().zip(&hosts) {
        machine.ready = machine.ready.max(seconds(host.ready_at));
        machine.watts.get_or_insert(super::Watts { busy: host.full_watts, idle: host.idle_watts });
    }
    // A machine counts as ready later by the time that others take of it before the batch ends.
    let rough = Matrix::new(&batch, *options)?;
    let horizon = millis(rough.makespan(&super::min_min::assign(&rough)));
    let mut platform = platform.clone();
    for (machine, host) in batch.machines.iter_mut().zip(&hosts) {
        let ready_at = millis(machine.ready);
        machine.ready += seconds(taken_within(host, ready_at, horizon));
        platform
            .hosts
            .iter_mut()
            .filter(|it| it.name == host.name)
            .for_each(|it| it.ready_at = ready_at);
    }
    let runs = plan(&batch, options)?.runs;
    let tasks = batch.tasks.iter().zip(&runs).map(|(job, run)| Task {
        need: Amount { cores: hosts[run.machine].capacity.cores, ..Amount::default() },
        host: Some(hosts[run.machine].name.clone()),
        command: job.command.clone(),
        ..Task::new(&job.name, millis(job.times[run.machine].unwrap_or_default()))
    });
    let workflow = Workflow::new("batch".into(), tasks.collect(), Vec::new())?;
    let plan = workflow::in_order(&workflow, &platform, |task| millis(runs[task].start))?;
    Ok((workflow, plan))
}

fn hosts_of<'a>(batch: &Batch, platform: &'a Platform) -> Result<Vec<&'a Host>, Fault> {
    let (machines, hosts) = (batch.machines.len(), platform.hosts.len());
    let host = |(number, machine): (usize, &super::Machine)| match &machine.name {
        Some(name) => (platform.hosts.iter().find(|host| host.name == *name))
            .ok_or_else(|| Fault::UnknownMachine(name.clone())),
        None => platform.hosts.get(number).ok_or(Fault::TooFewHosts { machines, hosts }),
    };
    batch.machines.iter().enumerate().map(host).collect()
}

/// The time from `from` on that others hold, in the bookings that begin before `horizon`.
fn taken_within(host: &Host, from: Millis, horizon: Millis) -> Millis {
    let early = host.busy.iter().filter(|busy| busy.start < horizon).sorted_by_key(|it| it.start);
    let (taken, _) = early.fold((0, from), |(taken, counted), busy| {
        (taken + (busy.end - busy.start.max(counted)).max(0), busy.end.max(counted))
    });
    taken
}
