//! What a node draws in each of its states.

use serde::{Deserialize, Serialize};

use crate::{Load, Millijoules, Milliwatts, Seconds};

/// A way into sleep or out of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Transition {
    pub length: Seconds,
    pub energy: Millijoules,
}

/// How deeply a node sleeps.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Depth {
    Suspend,
    Off,
}

impl Depth {
    pub const ALL: [Self; 2] = [Self::Suspend, Self::Off];
}

/// What a node draws at one depth, and what it takes to get there and back.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct SleepState {
    pub power: Milliwatts,
    pub down: Transition,
    pub up: Transition,
}

impl SleepState {
    pub fn cycle(&self) -> Seconds {
        self.down.length + self.up.length
    }

    /// What going down and up again uses, beyond drawing this state's power for as long.
    pub(crate) fn toll(&self) -> Millijoules {
        self.down.energy + self.up.energy - self.power * self.cycle()
    }

    /// The shortest gap in which this state beats drawing `power`, rounded up.
    pub(crate) fn break_even(&self, power: Milliwatts) -> Option<Seconds> {
        Some(repaid_after(self.toll(), power - self.power)?.max(self.cycle()))
    }
}

/// `None` if nothing is saved.
pub(crate) fn repaid_after(cost: Millijoules, saved: Milliwatts) -> Option<Seconds> {
    let saved = u128::try_from(saved.0).ok().filter(|&saved| saved > 0)?;
    let repaid = u128::try_from(cost.0).unwrap_or(0).div_ceil(saved);
    Some(Seconds(repaid.min(Seconds::CENTURY.0 as u128) as i64))
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Profile {
    pub off: Milliwatts,
    pub idle: Milliwatts,
    pub full: Milliwatts,
    /// Points between idle and full load, in rising order. Power is linear between them.
    pub curve: Vec<(Load, Milliwatts)>,
    pub boot: Transition,
    pub shutdown: Transition,
    pub suspend: Option<SleepState>,
    pub vm: crate::vm::VmCosts,
}

impl Profile {
    pub fn power(&self, load: Load) -> Milliwatts {
        let mut below = (Load::IDLE, self.idle);
        for &above in self.curve.iter().chain([&(Load::FULL, self.full)]) {
            if load < above.0 {
                let rise = (above.1 - below.1).0 * i64::from(load.0 - below.0.0);
                return below.1 + Milliwatts(rise / i64::from(above.0.0 - below.0.0));
            }
            below = above;
        }
        self.full
    }

    /// A profile that does not say how a node suspends takes that for being off.
    pub fn asleep(&self, depth: Depth) -> SleepState {
        let off = SleepState { power: self.off, down: self.shutdown, up: self.boot };
        self.suspend.filter(|_| depth == Depth::Suspend).unwrap_or(off)
    }

    /// The suspended state, if it lies between idle and off, and is no slower than off.
    pub fn useful_suspend(&self) -> Option<SleepState> {
        self.suspend.filter(|it| {
            let is_quick = it.up.length <= self.boot.length && it.cycle() <= self.cycle();
            self.off < it.power && it.power < self.idle && is_quick
        })
    }

    /// What a transition uses beyond staying off for as long.
    pub fn above_off(&self, transition: Transition) -> Millijoules {
        transition.energy - self.off * transition.length
    }

    /// The time to shut down and boot again.
    pub fn cycle(&self) -> Seconds {
        self.shutdown.length + self.boot.length
    }

    /// What the best sleep through an idle gap saves, or nothing if it is too short.
    pub fn sleep_saving(&self, gap: Seconds) -> Millijoules {
        let states = self.useful_suspend().into_iter().chain([self.asleep(Depth::Off)]);
        let paying = states.filter(|it| it.break_even(self.idle).is_some_and(|least| gap >= least));
        paying.map(|state| self.cycle_saving(state, gap)).max().unwrap_or_default()
    }

    /// What [`crate::Policy::Timer`] saves in an idle gap. A sleep too short to pay is a loss.
    pub fn timer_saving(&self, gap: Seconds, idle_timeout: Seconds) -> Millijoules {
        let asleep = gap - idle_timeout;
        match asleep >= self.cycle() {
            true => self.cycle_saving(self.asleep(Depth::Off), asleep),
            false => Millijoules::ZERO,
        }
    }

    /// From the start of the way down to the end of the way up.
    fn cycle_saving(&self, state: SleepState, length: Seconds) -> Millijoules {
        (self.idle - state.power) * length - state.toll()
    }

    /// The paper's Ts, rounded up: the shortest idle gap that is worth switching off for.
    /// `None` if the node draws no less off than idle.
    pub fn break_even(&self) -> Option<Seconds> {
        self.asleep(Depth::Off).break_even(self.idle)
    }
}
