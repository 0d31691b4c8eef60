mod load;
mod moving;
mod placement;
mod properties;

use eridis_engine::vm::*;
use eridis_engine::*;

use crate::lab::{self, Lab};

/// So many of the paper's units: a core, 512 MiB and 5 GB.
pub fn units([cores, memory, disk]: [u32; 3]) -> Amount {
    Amount {
        cores,
        gpus: 0,
        memory: u64::from(memory) << 29,
        disk: u64::from(disk) * 5_000_000_000,
    }
}

/// Hosts of 8 cores, 16 GiB and 200 GB.
pub fn cloud(hosts: u32, policy: Policy) -> Site {
    let mut site = lab::site(hosts, policy);
    site.groups[0].capacity = units([8, 32, 40]);
    site
}

pub fn order(count: u32, flavor: &str) -> VmOrder {
    VmOrder::new(count, Need::Flavor(flavor.into()))
}

impl Lab {
    pub fn book_vms(&mut self, order: VmOrder, when: Terms) -> Result<Reservation, Refusal> {
        self.book(self.state.site().vms.terms(order, when)?)
    }

    /// Of each VM, and then of each migration's target.
    pub fn hosts(&self, booking: &Reservation) -> String {
        let hosts = self[booking].vms().map(|vm| self.state.inventory().name(vm.host));
        hosts.collect::<Vec<_>>().join(",")
    }

    pub fn node(&self, name: &str) -> NodeId {
        self.state.inventory().id(name).unwrap()
    }

    pub fn command(&mut self, command: VmCommand) -> Result<(), Refusal> {
        self.run(&Actor::System, Command::Vm(command))?;
        self.run_until(self.now.0);
        Ok(())
    }

    pub fn hypervisor(&mut self, host: &str, state: Hypervisor) {
        self.command(VmCommand::Hypervisor { host: self.node(host), state }).unwrap();
    }

    /// About the booking's first VM.
    pub fn report(&mut self, booking: &Reservation, host: &str, report: Report) {
        let (vm, host) = (VmId { reservation: booking.id, index: 0 }, self.node(host));
        self.command(VmCommand::Report { vm, host, report }).unwrap();
    }
}
