//! What it takes to start, stop and move a VM.

use serde::{Deserialize, Serialize};

use crate::profile::repaid_after;
use crate::{Millijoules, Profile, Seconds, Transition};

const GIB: u128 = 1 << 30;

/// Each energy is beyond what the host draws anyway.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct VmCosts {
    pub boot: Transition,
    pub halt: Transition,
    /// For each GiB of memory, and on each of the two hosts.
    pub migration: Transition,
}

impl Default for VmCosts {
    /// One busy core of a usual server, and two for a migration over 1 Gb/s.
    fn default() -> Self {
        let transition = |seconds, joules| Transition {
            length: Seconds(seconds),
            energy: Millijoules::from_joules(joules),
        };
        Self {
            boot: transition(30, 300.0),
            halt: transition(10, 100.0),
            migration: transition(10, 200.0),
        }
    }
}

impl VmCosts {
    /// Of a boot and a halt.
    pub fn life(&self) -> Millijoules {
        self.boot.energy + self.halt.energy
    }

    /// One host's part in moving a VM with `memory` bytes.
    pub fn migration_of(&self, memory: u64) -> Transition {
        let scaled = |figure: u128| figure.saturating_mul(memory.into()).div_ceil(GIB);
        let length = scaled(self.migration.length.0.unsigned_abs().into());
        Transition {
            length: Seconds(length.clamp(1, Seconds::CENTURY.0 as u128) as i64),
            energy: Millijoules(scaled(self.migration.energy.0.unsigned_abs()) as i128),
        }
    }
}

impl Profile {
    /// The paper's Tm: the time that a VM must have left, for switching its host off to repay moving
    /// it to a like one. `None` if being off saves nothing.
    pub fn migration_break_even(&self, memory: u64) -> Option<Seconds> {
        let Transition { length, energy } = self.vm.migration_of(memory);
        Some(length + repaid_after(energy * 2, self.idle - self.off)?)
    }
}
