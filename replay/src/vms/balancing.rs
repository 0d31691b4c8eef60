//! The paper's balancing scheme: VMs migrate until the hosts have about as many each.

use eridis_engine::vm::{Motive, Role, VmCommand};
use eridis_engine::{Actor, Command, Event, Reservation, State, Time};

/// Begins one migration from the fullest host to the emptiest, if that evens them out.
pub(super) fn next_move(state: &State, now: Time) -> Option<Vec<Event>> {
    let hosts = state.inventory().vm_hosts();
    let mut counts = vec![0_u32; state.inventory().nodes().len() as usize];
    for vm in state.active_vms().flat_map(Reservation::vms) {
        counts[vm.host.index()] += u32::from(!matches!(vm.role, Role::Leaves { .. }));
    }
    let from = hosts.iter().max_by_key(|host| counts[host.index()])?;
    let to = hosts.iter().min_by_key(|host| counts[host.index()])?;
    let is_uneven = counts[from.index()] > counts[to.index()] + 1;
    state.vms_on(from).filter(|vm| is_uneven && vm.role == Role::Runs).find_map(|vm| {
        // Those that are kept together would all go, and then all come back.
        let is_free = vm.terms.spread != eridis_engine::vm::Spread::Together;
        let migrate = VmCommand::Migrate { vm: vm.id, to, cause: Motive::Operator };
        let decision = is_free.then(|| state.decide(now, &Actor::System, Command::Vm(migrate)))?;
        Some(decision.ok()?.events)
    })
}
