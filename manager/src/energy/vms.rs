//! How busy each VM is, by which receipts split what its host draws above idle.

use eridis_engine::vm::VmId;
use eridis_engine::{Load, NodeId, Seconds, Time};

use super::Energy;
use super::vault::Mark;

/// With [`LEAST_CHANGE`], it bounds what is stored of VMs whose load never settles.
const LEAST_PAUSE: Seconds = Seconds(30);
const LEAST_CHANGE: u32 = Load::FULL.0 / 50;

impl Energy {
    /// Each load is the share of the VM's own CPUs that is busy. It holds from now on, and never for
    /// the past, since the receipts of neighbours may be settled already.
    pub fn vm_use(&self, node: NodeId, mut used: Vec<(VmId, Load)>) {
        let now = Time(self.clock.read().0.as_secs() as i64);
        used.sort_unstable();
        let mut marks = self.marks();
        let (since, known) = marks.busy.get(&node).map_or((now, &[][..]), |it| (it.0, &it.1[..]));
        let are_others = !known.iter().map(|it| it.0).eq(used.iter().map(|it| it.0));
        let has_moved =
            known.iter().zip(&used).any(|(old, new)| old.1.0.abs_diff(new.1.0) >= LEAST_CHANGE);
        if are_others || has_moved && (now - since).0.abs() >= LEAST_PAUSE.0 {
            marks.waiting.push((node, now, Mark::Busy(used.clone())));
            marks.busy.insert(node, (now, used));
        }
    }
}
