//! The system's clocks, and the time that the engine is given.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use eridis_engine::{Seconds, Time};
use rustix::time::{ClockId, clock_gettime};

/// A smaller step of the wall clock is taken as a correction.
const LARGEST_STEP: Duration = Duration::from_secs(60);

pub trait Clock: Send + Sync {
    /// The wall time since 1970, which may jump either way, and the monotonic time since any fixed
    /// moment, which never jumps.
    fn read(&self) -> (Duration, Duration);
}

/// Unlike `Instant`, this counts the time that the machine is suspended, which is not a jump.
pub struct SystemClock(ClockId);

impl Default for SystemClock {
    fn default() -> Self {
        Self(cfg_select! {
            target_os = "linux" => ClockId::Boottime,
            _ => ClockId::Monotonic,
        })
    }
}

impl Clock for SystemClock {
    fn read(&self) -> (Duration, Duration) {
        let wall = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        (wall, clock_gettime(self.0).try_into().unwrap_or_default())
    }
}

/// Follows the wall clock until it jumps, and from then on the monotonic one. It never goes back.
pub(crate) struct Timekeeper {
    clock: Arc<dyn Clock>,
    /// The best knowledge of the time, when the monotonic clock read `read_at`.
    reading: Duration,
    read_at: Duration,
    now: Time,
    in_doubt: bool,
}

impl Timekeeper {
    /// Goes on from the time and the doubt that the store holds.
    pub fn new(clock: Arc<dyn Clock>, stored: Time, in_doubt: bool) -> Self {
        let (wall, read_at) = clock.read();
        let last_known = since_1970(stored);
        let in_doubt = in_doubt || wall + LARGEST_STEP < last_known;
        let reading = if in_doubt { last_known } else { wall };
        Self { clock, reading, read_at, now: whole(reading).max(stored), in_doubt }
    }

    /// For a new leader, whose clock must not be far from the last one's, if that is `inherited`.
    pub fn restart(&mut self, stored: Time, in_doubt: bool, inherited: Option<Time>) {
        let own = self.reading + self.clock.read().1.saturating_sub(self.read_at);
        *self = Self::new(self.clock.clone(), stored, in_doubt);
        self.reading = inherited.map_or(own, since_1970).max(since_1970(stored));
        self.now = stored;
        self.read();
    }

    pub fn read(&mut self) {
        let (wall, monotonic) = self.clock.read();
        let expected = self.reading + monotonic.saturating_sub(self.read_at);
        // Many small steps back, which `now` does not follow, add up to a jump.
        let behind = self.now - whole(wall) > Seconds(LARGEST_STEP.as_secs() as i64);
        self.in_doubt |= behind || wall.abs_diff(expected) > LARGEST_STEP;
        self.reading = if self.in_doubt { expected } else { wall };
        self.read_at = monotonic;
        self.now = self.now.max(whole(self.reading));
    }

    /// Trusts the wall clock again, with the engine at `now`.
    pub fn confirm(&mut self, now: Time) {
        *self = Self::new(self.clock.clone(), now, false);
    }

    pub fn now(&self) -> Time {
        self.now
    }

    pub fn reading(&self) -> Duration {
        self.reading
    }

    pub fn wall(&self) -> Time {
        whole(self.clock.read().0)
    }

    pub fn in_doubt(&self) -> bool {
        self.in_doubt
    }
}

fn whole(since_1970: Duration) -> Time {
    Time(since_1970.as_secs() as i64)
}

fn since_1970(time: Time) -> Duration {
    Duration::from_secs(time.0.try_into().unwrap_or(0))
}
