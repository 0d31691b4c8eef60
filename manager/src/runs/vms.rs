//! The VMs in which tasks run.

use eridis_engine::ReservationId;
use eridis_engine::run::{Run, Slot};

/// Empty for a task that runs on the node itself.
pub(super) fn uuid(run: &Run, slot: &Slot) -> String {
    let uuid = |vm| format!("{} {vm}", run.folder);
    slot.vm.map(uuid).unwrap_or_default()
}

pub fn name(id: ReservationId, slot: &Slot) -> Option<String> {
    slot.vm.map(|vm| format!("eridis-{id}-{}", vm + 1))
}
