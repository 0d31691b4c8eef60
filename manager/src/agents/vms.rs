//! The VMs that each host's agent is told of.

use std::collections::HashMap;

use eridis_engine::NodeId;
use eridis_proto::v1::{HypervisorReport, VmAgenda, VmOrder};

use super::{Agents, Seen};

pub(super) type Hosts = HashMap<NodeId, Host>;

#[derive(Default)]
pub(super) struct Host {
    /// What its agent said in its last hello.
    runs_vms: bool,
    /// `None` until it is known, since an agent destroys whatever is not listed.
    booked: Option<VmAgenda>,
    others: Vec<VmOrder>,
}

impl Agents {
    /// `None` unless an agent on `node` has said hello since the manager started.
    pub(crate) fn runs_vms(&self, node: NodeId) -> Option<bool> {
        self.report(node)?;
        Some(self.register().hosts.get(&node).is_some_and(|host| host.runs_vms))
    }

    pub(crate) fn is_enrolled_on(&self, node: NodeId) -> bool {
        self.register().resident(node).is_some()
    }

    pub(crate) fn set_booked_vms(&self, node: NodeId, agenda: VmAgenda) {
        self.register().hosts.entry(node).or_default().booked = Some(agenda);
        self.0.grantor.wake(node);
    }

    /// Those that are no VM booking's, on a node that the caller has booked.
    pub(crate) fn set_vms(&self, node: NodeId, vms: Vec<VmOrder>) {
        self.register().hosts.entry(node).or_default().others = vms;
        self.0.grantor.wake(node);
    }

    pub(super) fn learn_whether_runs_vms(&self, node: NodeId, runs_vms: bool) {
        let hosts = &mut self.register().hosts;
        if runs_vms || hosts.contains_key(&node) {
            hosts.entry(node).or_default().runs_vms = runs_vms;
        }
    }

    pub(super) fn vm_agenda(&self, node: NodeId) -> Option<VmAgenda> {
        let register = self.register();
        let host = register.hosts.get(&node).filter(|host| host.runs_vms)?;
        let mut agenda = host.booked.clone()?;
        agenda.vms.extend_from_slice(&host.others);
        Some(agenda)
    }
}

impl Seen {
    /// Only while the agent is connected, since VMs come and go.
    pub fn hypervisor(&self) -> Option<&HypervisorReport> {
        self.report.hypervisor.as_ref().filter(|_| self.connected)
    }
}
