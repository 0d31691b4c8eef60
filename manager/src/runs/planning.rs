//! From tasks and the free time of nodes to slots. This runs outside the writer.

use eridis_engine::run::{self, Job, Openings, Slot};
use eridis_engine::{Interval, Seconds, Time};
use eridis_tasks::batch::{self, Batch};
use eridis_tasks::workflow::{self, Plan};
use eridis_tasks::{Busy, Fault, Millis, Platform, Workflow};
use itertools::Itertools;

/// What a task takes beyond its own time: to be handed to its node, and to be reported on.
pub const HANDLING: Millis = 2_000;
/// Planning takes time too, so the plan must end this long before its deadline.
const PLANNING: Seconds = Seconds(15);

pub enum Work {
    Workflow(Workflow, workflow::Options),
    Batch(Batch, batch::Options),
}

pub struct Order {
    pub name: String,
    pub work: Work,
    /// In place of each task's own.
    pub retries: Option<u32>,
    pub after: Option<Time>,
    pub by: Option<Time>,
}

impl Order {
    /// See [`run::Submission::plan`].
    pub fn plan(self, openings: &Openings) -> Result<(Job, Vec<(usize, Slot)>), Fault> {
        let zero = self.after.map_or(openings.now, |after| after.max(openings.now));
        let mut platform = platform(openings, zero);
        let (workflow, plan) = match &self.work {
            Work::Batch(batch, options) => batch::book(batch, &platform, options)?,
            Work::Workflow(workflow, options) => {
                let deadline = self.by.map(|by| millis((by - PLANNING - zero).max(Seconds::ZERO)));
                let options = workflow::Options { deadline, ..*options };
                let mut plan = workflow::plan(workflow, &platform, &options)?;
                if let Some(fewer) =
                    openings.most_nodes.and_then(|most| busiest(&platform, &plan, most))
                    && let Ok(within_limit) = workflow::plan(workflow, &fewer, &options)
                {
                    (platform, plan) = (fewer, within_limit);
                }
                (workflow.clone(), plan)
            }
        };
        // Rounding every time up keeps each order, and each host's load.
        let time = |at: Millis| zero + Seconds((at + 999) / 1_000);
        let starts = plan.slots.iter().filter_map(|slot| Some((slot.vm?, slot.start)));
        let first_in_vm = starts.into_grouping_map().min();
        let slot = |task: usize| {
            let planned = &plan.slots[task];
            // The first task of a VM waits for its boot.
            let booted = planned.vm.filter(|vm| first_in_vm[vm] == planned.start);
            let start = booted.map_or(planned.start, |vm| plan.vms[vm].start);
            let node = openings.inventory.id(&platform.hosts[planned.host].name);
            Slot {
                node: node.expect("hosts are nodes"),
                cores: planned.cores.clone(),
                vm: planned.vm.map(|vm| vm as u32),
                amount: workflow.tasks()[task].need,
                interval: Interval::new(time(start), time(planned.end)),
            }
        };
        let order = workflow.order().iter().copied().sorted_by_key(|&task| plan.slots[task].start);
        Ok((self.job(&workflow, time), order.map(|task| (task, slot(task))).collect()))
    }

    fn job(&self, workflow: &Workflow, time: impl Fn(Millis) -> Time) -> Job {
        let deadline = |number: usize| match &self.work {
            Work::Batch(batch, _) => batch.tasks[number].deadline.map(eridis_tasks::millis),
            Work::Workflow(..) => None,
        };
        let tasks = workflow.tasks().iter().enumerate().map(|(number, task)| run::Task {
            deadline: deadline(number).map(&time),
            name: task.name.clone(),
            command: task.command.clone(),
            need: task.need,
            is_bound: task.host.is_some(),
            retries: self.retries.unwrap_or(task.retries),
            parents: task.parents.clone(),
            inputs: task.inputs.clone(),
            outputs: task.outputs.clone(),
        });
        let files = workflow.files().iter().enumerate().map(|(number, file)| run::File {
            name: file.name.clone(),
            writer: workflow.writer(number),
        });
        Job {
            name: self.name.clone(),
            image: workflow.image.clone(),
            tasks: tasks.collect(),
            files: files.collect(),
        }
    }
}

fn millis(length: Seconds) -> Millis {
    length.0.min(Seconds::CENTURY.0 * 10) * 1_000
}

/// The hosts that may be chosen, with what others have booked from `zero` on.
fn platform(openings: &Openings, zero: Time) -> Platform {
    let inventory = &openings.inventory;
    let mut taken = openings.taken(zero);
    let mut platform = Platform::of(inventory.site());
    platform.hosts.retain_mut(|host| {
        let node = inventory.id(&host.name);
        let Some(taken) = node.and_then(|node| taken.remove(&node)) else { return false };
        let busy = taken.into_iter().map(|(Interval { start, end }, amount)| Busy {
            start: millis(start - zero),
            end: millis(end - zero),
            amount,
        });
        host.busy = busy.collect();
        // Agents set the speed of whole nodes, and never that of one task's cores.
        host.levels.clear();
        true
    });
    platform
}

/// The `most` hosts that have most to do in `plan`, if it uses more than that.
fn busiest(platform: &Platform, plan: &Plan, most: u32) -> Option<Platform> {
    let work = plan.slots.iter().map(|slot| (slot.host, slot.end - slot.start));
    let work = work.into_grouping_map().sum();
    (work.len() > most as usize).then(|| {
        let ranked = work.into_iter().sorted_by_key(|&(host, work)| (-work, host));
        let hosts = ranked.take(most as usize).map(|(host, _)| platform.hosts[host].clone());
        Platform { hosts: hosts.collect(), storage_rate: platform.storage_rate }
    })
}
