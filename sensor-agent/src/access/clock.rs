//! The time that bookings begin and end by, and whether to believe it.

use std::time::{Duration, SystemTime};

use eridis_proto::Timestamp;
use rustix::time::{ClockId, clock_gettime};

use super::state;

/// A smaller step of the wall clock is taken as a correction.
const LARGEST_STEP: Duration = Duration::from_secs(60);
const FILE: &str = "clock.json";

#[derive(Clone, Copy, Debug)]
pub struct Clocks {
    pub wall: SystemTime,
    /// Never jumps, and counts the time that the machine is suspended.
    pub uptime: Duration,
}

impl Clocks {
    pub(crate) fn read() -> Self {
        let uptime = clock_gettime(ClockId::Boottime).try_into().unwrap_or_default();
        Self { wall: SystemTime::now(), uptime }
    }

    pub(super) fn until_next_second(self) -> Duration {
        let since_1970 = self.wall.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        Duration::from_secs(1) - Duration::new(0, since_1970.subsec_nanos())
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Now {
    pub wall: SystemTime,
    /// A time that has passed on the manager too, whose clock may be a little behind.
    pub agreed: SystemTime,
    pub in_doubt: bool,
}

/// Knows when the machine booted. A wall clock that implies another time has jumped.
#[derive(Debug, Default)]
pub struct Timekeeper {
    booted: Option<SystemTime>,
    booted_by_manager: Option<SystemTime>,
}

impl Timekeeper {
    pub fn hear_manager(&mut self, time: SystemTime, at: Clocks) {
        self.booted = Some(time - at.uptime);
        self.booted_by_manager = self.booted;
    }

    pub fn now(&mut self, Clocks { wall, uptime }: Clocks) -> Now {
        let implied = wall - uptime;
        let in_doubt = self.booted.is_some_and(|booted| apart(booted, implied) > LARGEST_STEP);
        if !in_doubt {
            self.booted = Some(implied);
        }
        let by_manager = self.booted_by_manager.map_or(wall, |booted| booted + uptime);
        Now { wall, agreed: by_manager.clamp(wall - LARGEST_STEP, wall), in_doubt }
    }
}

/// The system's clocks, with a doubt that a restart of the agent does not clear.
pub struct KeptClock {
    keeper: Timekeeper,
    boot_id: String,
    saved: Option<SystemTime>,
    heard: Option<Timestamp>,
}

impl KeptClock {
    pub fn load() -> Self {
        let boot_id =
            std::fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default();
        let kept: Option<(String, SystemTime)> = state::read(FILE).ok().flatten();
        let saved = kept.filter(|(id, _)| *id == boot_id).map(|(_, booted)| booted);
        let keeper = Timekeeper { booted: saved, booted_by_manager: None };
        Self { keeper, boot_id, saved, heard: None }
    }

    pub fn hear(&mut self, manager_time: Option<Timestamp>, at: Clocks) {
        // One that is passed on again is no longer the present.
        let fresh = manager_time.filter(|&time| self.heard.replace(time) != Some(time));
        if let Some(time) = fresh.and_then(|time| SystemTime::try_from(time).ok()) {
            self.keeper.hear_manager(time, at);
        }
    }

    pub fn now(&mut self) -> Now {
        let now = self.keeper.now(Clocks::read());
        if let Some(booted) = self.keeper.booted
            && self.saved.is_none_or(|saved| apart(saved, booted) > LARGEST_STEP / 10)
            && state::write(FILE, state::PRIVATE, &(&self.boot_id, booted)).is_ok()
        {
            self.saved = Some(booted);
        }
        now
    }
}

fn apart(one: SystemTime, other: SystemTime) -> Duration {
    one.duration_since(other).unwrap_or_else(|earlier| earlier.duration())
}
