//! What a node has, and what a slice takes of it.

use std::fmt;
use std::ops::{Add, Sub};

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Amount {
    pub cores: u32,
    pub gpus: u32,
    /// In bytes.
    pub memory: u64,
    /// In bytes.
    pub disk: u64,
}

/// How busy a node is, in millionths.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Load(pub u32);

impl Load {
    pub const IDLE: Self = Self(0);
    pub const FULL: Self = Self(1_000_000);
}

impl Amount {
    pub fn is_zero(self) -> bool {
        self == Self::default()
    }

    pub fn fits_in(self, room: Self) -> bool {
        self.cores <= room.cores
            && self.gpus <= room.gpus
            && self.memory <= room.memory
            && self.disk <= room.disk
    }

    pub fn times(self, count: u32) -> Self {
        Self {
            cores: self.cores * count,
            gpus: self.gpus * count,
            memory: self.memory * u64::from(count),
            disk: self.disk * u64::from(count),
        }
    }

    /// How many of it fit in `room`.
    pub fn times_in(self, room: Self) -> u32 {
        let axes = |it: Self| [it.cores.into(), it.gpus.into(), it.memory, it.disk];
        let counts = axes(room).into_iter().zip(axes(self));
        let counts = counts.filter_map(|(room, each): (u64, u64)| room.checked_div(each));
        counts.fold(u32::MAX.into(), u64::min) as u32
    }

    /// The larger on each axis.
    pub(crate) fn at_least(self, other: Self) -> Self {
        Self {
            cores: self.cores.max(other.cores),
            gpus: self.gpus.max(other.gpus),
            memory: self.memory.max(other.memory),
            disk: self.disk.max(other.disk),
        }
    }

    /// A slice that states no memory takes its cores' share, so that it cannot crowd out the others.
    pub(crate) fn on_node_with(self, capacity: Self) -> Self {
        let share =
            u128::from(capacity.memory) * u128::from(self.cores) / u128::from(capacity.cores);
        Self { memory: if self.memory == 0 { share as u64 } else { self.memory }, ..self }
    }

    /// The share of cores in use or, on a node with GPUs, the mean of that and the share of GPUs.
    pub fn load_on(self, capacity: Self) -> Load {
        let share =
            |used: u32, all: u32| u64::from(used) * u64::from(Load::FULL.0) / u64::from(all);
        let cores = share(self.cores, capacity.cores);
        let mean = match capacity.gpus {
            0 => cores,
            gpus => (cores + share(self.gpus, gpus)) / 2,
        };
        Load(mean as u32)
    }
}

impl Add for Amount {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        Self {
            cores: self.cores + other.cores,
            gpus: self.gpus + other.gpus,
            memory: self.memory + other.memory,
            disk: self.disk + other.disk,
        }
    }
}

impl Sub for Amount {
    type Output = Self;
    fn sub(self, other: Self) -> Self {
        Self {
            cores: self.cores - other.cores,
            gpus: self.gpus - other.gpus,
            memory: self.memory - other.memory,
            disk: self.disk - other.disk,
        }
    }
}

impl fmt::Display for Amount {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let plural = |count: u32| if count == 1 { "" } else { "s" };
        write!(out, "{} core{}", self.cores, plural(self.cores))?;
        if self.gpus > 0 {
            write!(out, ", {} GPU{}", self.gpus, plural(self.gpus))?;
        }
        for (bytes, what) in [(self.memory, "memory"), (self.disk, "disk")] {
            if bytes > 0 {
                write!(out, ", {} of {what}", size(bytes))?;
            }
        }
        Ok(())
    }
}

/// In the largest unit that counts it exactly, which is how it was probably typed.
fn size(bytes: u64) -> String {
    const UNITS: [(u64, &str); 5] = [
        (1 << 40, "TiB"),
        (1_000_000_000_000, "TB"),
        (1 << 30, "GiB"),
        (1_000_000_000, "GB"),
        (1 << 20, "MiB"),
    ];
    match UNITS.iter().find(|(unit, _)| bytes.is_multiple_of(*unit)) {
        Some((unit, name)) => format!("{}{name}", bytes / unit),
        None => format!("{}MB", bytes as f64 / 1e6),
    }
}
