//! From the engine's VMs to what an agent is told.

use eridis_engine::vm::{Hosted, Role, VmId, VmState};
use eridis_engine::{NodeId, Reservation, State, Time};
use eridis_proto::v1::{VmAgenda, VmDeparture, VmOrder, VmPhase};

use super::Hypervisors;
use super::hearing::PATIENCE;
use crate::api::views;
use crate::startup::digest;

/// A VM at one host.
pub(super) struct Stay {
    pub id: VmId,
    pub order: VmOrder,
    pub may_cap: bool,
    /// It runs, and goes nowhere.
    pub is_settled: bool,
    role: Role,
    from: Time,
}

/// The same for the same `seed`, and otherwise as good as random.
pub fn uuid(seed: &str) -> String {
    let hex = hex::encode(digest(seed.as_bytes()).0);
    format!("{}-{}-8{}-8{}-{}", &hex[..8], &hex[8..12], &hex[12..15], &hex[15..18], &hex[18..30])
}

/// A restored manager may give a reservation's number out again.
pub(super) fn uuid_of(vm: &Hosted) -> String {
    uuid(&format!("{} {} {}", vm.id, vm.reservation.owner, vm.reservation.requested_at.0))
}

pub(super) fn stays(state: &State, host: NodeId) -> Vec<Stay> {
    let stay = |vm: Hosted| Stay {
        id: vm.id,
        order: order(state, &vm),
        may_cap: vm.terms.may_cap,
        is_settled: vm.role == Role::Runs && matches!(vm.vm.state, VmState::Running { .. }),
        role: vm.role,
        from: vm.from,
    };
    // No VM starts on a node of Slurm's until that has left it.
    let is_handed = |vm: &Hosted| {
        !state.inventory().slurm_nodes().contains(host)
            || vm.reservation.handed.contains(host)
            || matches!(vm.vm.state, VmState::Running { .. })
    };
    state.vms_on(host).filter(is_handed).map(stay).collect()
}

fn order(state: &State, vm: &Hosted) -> VmOrder {
    // An image that has left the site must fail, and not pass for a blank disk.
    let path = |name: &String| state.site().vms.images.get(name).unwrap_or(name).clone();
    VmOrder {
        uuid: uuid_of(vm),
        name: format!("eridis-{}", vm.id),
        vcpus: vm.size.cores,
        memory_bytes: vm.size.memory,
        disk_bytes: vm.size.disk,
        image: vm.terms.image.as_ref().map(path).unwrap_or_default(),
        keys: keys(state, vm.reservation),
        end: views::time(vm.reservation.interval().end),
        keeps_disk: vm.terms.keeps_disk,
        arrival: matches!(vm.role, Role::Arrives { .. }).then_some(vm.from.0),
        departure: None,
        throttle: None,
        run: String::new(),
    }
}

fn keys(state: &State, booking: &Reservation) -> Vec<String> {
    let users = [&booking.owner].into_iter().chain(&booking.team);
    let users = users.filter_map(|name| state.user(name)).filter(|user| !user.disabled);
    let guests = booking.loan.iter().flat_map(|loan| &loan.guests).flat_map(|guest| &guest.keys);
    users.flat_map(|user| &user.keys).chain(guests).cloned().collect()
}

impl Hypervisors {
    pub(super) fn agenda(
        &self,
        host: NodeId,
        stays: &[Stay],
        now: Time,
        is_held: bool,
    ) -> VmAgenda {
        let throttle = self.throttle(host, stays);
        // One that leaves is here already, whenever its migration may begin.
        let is_due = |stay: &&Stay| stay.from <= now || stay.is_settled || stay.role != Role::Runs;
        let order = |stay: &Stay| VmOrder {
            departure: self.departure(stay, now),
            throttle: throttle.filter(|_| stay.may_cap),
            ..stay.order.clone()
        };
        VmAgenda { vms: stays.iter().filter(is_due).map(order).collect(), is_held }
    }

    /// Never late, since by then the migration may be given up.
    fn departure(&self, stay: &Stay, now: Time) -> Option<VmDeparture> {
        let Role::Leaves { to } = stay.role else { return None };
        let there = self.status(to, &stay.order.uuid)?;
        let is_awaited = there.phase() == VmPhase::Awaited && there.migration == stay.from.0;
        (is_awaited && (stay.from..stay.from + PATIENCE).contains(&now)).then(|| VmDeparture {
            migration: stay.from.0,
            node: self.writer.roster().inventory.name(to).into(),
            folder: there.folder.clone(),
        })
    }
}
