//! Each attempt at a task is a grant of its own.

use eridis_engine::run::{Attempt, Progress, Run, TaskState};
use eridis_engine::{Amount, Inventory, NodeId, Reservation, Seconds, Time};
use eridis_proto::v1::{Grant, Member, TaskAttempt, TaskFile, TaskGrant};

use super::file_key;
use crate::api::views;

/// How long a task may overrun while no manager is there to extend it, if nobody else is due.
const UNATTENDED: Seconds = Seconds::HOUR;
/// For the `ssh` that stands for a task in a VM.
const BESIDE_VM: Amount = Amount { cores: 1, gpus: 0, memory: 256 << 20, disk: 0 };

/// The run's name on the nodes, while `node` should keep its files.
pub fn kept_on(reservation: &Reservation, node: NodeId) -> Option<String> {
    let run = reservation.run.as_ref()?;
    let is_needed = run.progress.iter().any(|task| task.slot.node == node && !task.state.is_over());
    is_needed.then(|| run.folder.clone())
}

/// `others` are the times at which other bookings take more of the node.
pub fn of(
    reservation: &Reservation,
    (node, inventory): (NodeId, &Inventory),
    owner: &Member,
    others: &[Time],
) -> Vec<Grant> {
    let Some(run) = &reservation.run else { return Vec::new() };
    let id = reservation.id.0;
    let grant = |(Attempt { task, number, .. }, progress): (Attempt, &Progress)| {
        let (slot, wanted) = (&progress.slot, &run.job.tasks[task]);
        let on_node = Amount { memory: slot.amount.memory.max(wanted.need.memory), ..slot.amount };
        let overdue = progress.state == TaskState::Overdue;
        let later = others.iter().copied().filter(|&start| start >= slot.interval.end);
        let last = later.fold(slot.interval.end + UNATTENDED, Time::min);
        Grant {
            reservation_id: format!("{id}-{}-{number}", task + 1),
            start: views::time(slot.interval.start),
            end: views::time(if overdue { slot.interval.end } else { last }),
            members: vec![owner.clone()],
            slice: Some(views::amount(if slot.vm.is_some() { BESIDE_VM } else { on_node })),
            command: wanted.command.clone(),
            hostlist: inventory.name(node).into(),
            task: Some(TaskGrant {
                attempt: Some(TaskAttempt { reservation: id, task: task as u32, number }),
                name: wanted.name.clone(),
                run: run.folder.clone(),
                cores: slot.cores.clone(),
                node_cores: inventory.class(node).map_or(0, |class| class.capacity.cores),
                inputs: files(run, &wanted.inputs),
                outputs: files(run, &wanted.outputs),
                overdue,
                vm: super::vms::uuid(run, slot),
            }),
            ..<_>::default()
        }
    };
    run.under_way().filter(|(attempt, _)| attempt.node == node).map(grant).collect()
}

fn files(run: &Run, numbers: &[usize]) -> Vec<TaskFile> {
    let file = |&file: &usize| TaskFile {
        name: run.job.files[file].name.clone(),
        key: file_key(run, file),
    };
    numbers.iter().map(file).collect()
}
