//! The hosts that tasks are planned on, and the store that holds their files.

use eridis_engine::Amount;

use crate::{Millis, seconds};

/// What others have booked on a host.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Busy {
    pub start: Millis,
    pub end: Millis,
    pub amount: Amount,
}

/// A way to run cores slower.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Level {
    /// From 0 to 1.
    pub speed: f64,
    /// The share that is left of what a core adds to idle.
    pub power: f64,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Host {
    pub name: String,
    pub capacity: Amount,
    pub sockets: u32,
    /// In bytes a second.
    pub io_rate: f64,
    pub idle_watts: f64,
    pub full_watts: f64,
    /// To shut down and boot again.
    pub cycle: Millis,
    pub cycle_joules: f64,
    /// From a VM's creation until it can run a task.
    pub vm_boot: Millis,
    /// To boot a VM and to halt it.
    pub vm_joules: f64,
    pub levels: Vec<Level>,
    pub ready_at: Millis,
    pub busy: Vec<Busy>,
}

impl Host {
    /// Memory or disk that is no limit.
    pub const AMPLE: u64 = 1 << 50;

    /// What the first core of a socket adds to idle.
    pub(crate) fn core_watts(&self) -> f64 {
        (self.full_watts - self.idle_watts) / f64::from(self.capacity.cores)
    }

    pub(crate) fn cores_per_socket(&self) -> u32 {
        self.capacity.cores.div_ceil(self.sockets)
    }

    /// Whether it is switched off between two uses that are `gap` apart.
    pub(crate) fn sleeps_in(&self, gap: Millis) -> bool {
        gap >= self.cycle && self.idle_watts * seconds(gap) > self.cycle_joules
    }

    pub(crate) fn gap_joules(&self, gap: Millis) -> f64 {
        if self.sleeps_in(gap) { self.cycle_joules } else { self.idle_watts * seconds(gap) }
    }

    /// Whether planning on either gives the same.
    pub(crate) fn is_like(&self, other: &Self) -> bool {
        let figures = |it: &Self| {
            let watts = [it.io_rate, it.idle_watts, it.full_watts, it.cycle_joules, it.vm_joules];
            (it.capacity, it.sockets, watts, it.cycle, it.vm_boot, it.ready_at)
        };
        figures(self) == figures(other) && self.levels == other.levels && self.busy == other.busy
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Platform {
    pub hosts: Vec<Host>,
    /// Of the one link to the store, in bytes a second.
    pub storage_rate: f64,
}

impl Platform {
    /// The four hosts of Coleman et al. They boot in no time, and have room for any memory or disk.
    pub fn paper() -> Self {
        let host = |number| Host {
            name: format!("host{number}"),
            capacity: Amount { cores: 12, gpus: 0, memory: Host::AMPLE, disk: Host::AMPLE },
            sockets: 2,
            io_rate: 100e6,
            idle_watts: 112.727273,
            full_watts: 200.0,
            cycle: 0,
            cycle_joules: 0.0,
            vm_boot: 0,
            vm_joules: 0.0,
            levels: Vec::new(),
            ready_at: 0,
            busy: Vec::new(),
        };
        Self { hosts: (1..=4).map(host).collect(), storage_rate: 55e6 }
    }
}
