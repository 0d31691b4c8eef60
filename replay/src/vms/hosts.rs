//! What the VMs ask of each host's CPUs, and what they do not get.

use eridis_engine::{Amount, Class, Load, Milliwatts, NodeId, Time};

/// CPU is counted in millionths of a core.
const CORE: u64 = Load::FULL.0 as u64;

#[derive(Clone, Copy, Default)]
struct Host {
    vms: u32,
    demand: u64,
}

/// What the hosts with VMs are doing at one instant, or that times the seconds for which it held.
#[derive(Clone, Copy, Default)]
pub(super) struct Service {
    pub hosts: f64,
    /// The hosts that have no CPU to spare.
    pub full: f64,
    pub demand: f64,
    pub unserved: f64,
}

pub(super) struct Hosts {
    all: Vec<Host>,
    present: Service,
    since: Time,
    pub total: Service,
}

impl Host {
    /// `None` with no VM. An idle VM adds nothing, nor does one that finds every core busy.
    fn power(self, class: &Class) -> Option<Milliwatts> {
        let cores = Amount { cores: class.capacity.cores, ..Amount::default() };
        let busy = (self.demand / u64::from(cores.cores)).min(CORE);
        let load = u64::from(cores.load_on(class.capacity).0) * busy / CORE;
        (self.vms > 0).then(|| class.profile.power(Load(load as u32)))
    }

    fn add_to(self, service: &mut Service, class: &Class, sign: f64) {
        let supply = u64::from(class.capacity.cores) * CORE;
        service.hosts += sign * f64::from(self.vms > 0);
        service.full += sign * f64::from(self.demand >= supply);
        service.demand += sign * self.demand as f64;
        service.unserved += sign * self.demand.saturating_sub(supply) as f64;
    }
}

impl Hosts {
    pub fn new(count: usize) -> Self {
        let (present, total) = <_>::default();
        Self { all: vec![Host::default(); count], present, since: Time(0), total }
    }

    /// A VM with `cores` at `load` comes or goes. Gives the host's power before and after.
    pub fn change(
        &mut self,
        now: Time,
        (node, class): (NodeId, &Class),
        (cores, load): (u32, Load),
        comes: bool,
    ) -> [Option<Milliwatts>; 2] {
        let seconds = (now - std::mem::replace(&mut self.since, now)).0 as f64;
        self.total.hosts += self.present.hosts * seconds;
        self.total.full += self.present.full * seconds;
        self.total.demand += self.present.demand * seconds;
        self.total.unserved += self.present.unserved * seconds;
        let (before, demand) = (self.all[node.index()], u64::from(cores) * u64::from(load.0));
        let after = match comes {
            true => Host { vms: before.vms + 1, demand: before.demand + demand },
            false => Host { vms: before.vms - 1, demand: before.demand - demand },
        };
        self.all[node.index()] = after;
        before.add_to(&mut self.present, class, -1.0);
        after.add_to(&mut self.present, class, 1.0);
        [before.power(class), after.power(class)]
    }
}
