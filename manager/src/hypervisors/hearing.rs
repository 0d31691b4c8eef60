//! From what a host's agent says to the engine's commands.

use std::net::IpAddr;

use eridis_engine::vm::{Hosted, Hypervisor, Report, Role, VmCommand, VmState};
use eridis_engine::{Actor, Command, NodeId, Seconds, Time};
use eridis_proto::v1::{VmPhase, VmStatus};

use super::orders::uuid_of;
use crate::writer::Ledger;

/// For a host to start a VM, or to get ready for one.
pub(super) const PATIENCE: Seconds = Seconds(300);

pub(super) enum Word {
    Up(Vec<VmStatus>),
    Down(String),
    Absent,
    /// As a host that sleeps is.
    Silent,
}

pub(super) fn hear(ledger: &mut Ledger, host: NodeId, word: &Word, since: Time) {
    let state = match word {
        Word::Up(_) => Some(Hypervisor::Up),
        Word::Down(why) => Some(Hypervisor::Down(why.clone())),
        Word::Absent => Some(Hypervisor::Absent),
        Word::Silent => None,
    };
    let now = ledger.now();
    let reports = ledger.state().vms_on(host).filter_map(|vm| {
        let report = report(&vm, word, now - vm.from.max(since))?;
        Some(VmCommand::Report { vm: vm.id, host, report })
    });
    let commands = state.map(|state| VmCommand::Hypervisor { host, state });
    for command in reports.chain(commands).collect::<Vec<_>>() {
        if let Err(failure) = ledger.execute(&Actor::System, Command::Vm(command)) {
            tracing::warn!("cannot record what a hypervisor reports: {failure}");
        }
    }
}

/// A migration fails only on the word of a host that knows the VM to be where it was.
fn report(vm: &Hosted, word: &Word, waited: Seconds) -> Option<Report> {
    let (uuid, has_run) = (uuid_of(vm), matches!(vm.vm.state, VmState::Running { .. }));
    let status = match word {
        Word::Up(all) => all.iter().find(|status| status.uuid == uuid),
        _ => None,
    };
    let Some(status) = status else {
        let is_late = vm.role == Role::Runs && vm.vm.state == VmState::Waiting && waited > PATIENCE;
        return is_late.then(|| Report::WillNotStart("its agent does not answer".into()));
    };
    let (problem, is_this_one) = (status.problem.clone(), status.migration == vm.from.0);
    Some(match (vm.role, status.phase()) {
        (Role::Arrives { .. }, VmPhase::Running) | (Role::Leaves { .. }, VmPhase::Left)
            if is_this_one =>
        {
            Report::Migrated
        }
        (Role::Arrives { .. }, VmPhase::Failed) if is_this_one => Report::MigrationFailed(problem),
        (Role::Leaves { .. }, _) if is_this_one && !status.migration_problem.is_empty() => {
            Report::MigrationFailed(status.migration_problem.clone())
        }
        (Role::Leaves { .. }, VmPhase::Running | VmPhase::Failed) if waited > PATIENCE * 2 => {
            Report::MigrationFailed("the other host did not get ready".into())
        }
        // A new start elsewhere would lose the disk of one that has run.
        (Role::Runs, VmPhase::Failed) if !has_run => Report::WillNotStart(problem),
        (Role::Runs, VmPhase::Running) => {
            let address = status.address.parse::<IpAddr>().ok().map(|it| it.to_string());
            // A host that it has just come to may not know the address yet.
            return (address.is_some() || !has_run).then_some(Report::Running { address });
        }
        _ => return None,
    })
}
