//! The VMs in which tasks run.

use eridis_engine::run::{Run, Slot, TaskState};
use eridis_engine::{NodeId, ReservationId, State, Time};
use eridis_proto::v1::VmOrder;
use itertools::Itertools;

use crate::api::views;

/// Empty for a task that runs on the node itself.
pub(super) fn uuid(run: &Run, slot: &Slot) -> String {
    let uuid = |vm| crate::hypervisors::uuid(&format!("{} {vm}", run.folder));
    slot.vm.map(uuid).unwrap_or_default()
}

pub fn name(id: ReservationId, slot: &Slot) -> Option<String> {
    slot.vm.map(|vm| format!("eridis-{id}-{}", vm + 1))
}

/// Those that `host` should have now.
pub fn orders(state: &State, host: NodeId, now: Time) -> Vec<VmOrder> {
    let mut orders = Vec::new();
    for (id, run) in state.runs() {
        let Some(image) = &run.job.image else { continue };
        let tasks = run.job.tasks.iter().zip(&run.progress).filter(|(_, it)| it.slot.node == host);
        orders.extend(tasks.filter_map(|(task, progress)| {
            let idle = progress.idle.as_ref().map(|it| it.interval).filter(|it| it.start <= now);
            let running = (progress.state == TaskState::Running).then_some(progress.slot.interval);
            Some(VmOrder {
                end: views::time(running.or(idle)?.end),
                uuid: uuid(run, &progress.slot),
                name: name(id, &progress.slot)?,
                vcpus: task.need.cores,
                memory_bytes: task.need.memory,
                disk_bytes: task.need.disk,
                image: state.site().vms.images.get(image).unwrap_or(image).clone(),
                run: run.folder.clone(),
                ..<_>::default()
            })
        }));
    }
    orders.into_iter().unique_by(|order| order.uuid.clone()).collect()
}
