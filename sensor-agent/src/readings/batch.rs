//! A few seconds of readings, with the clock by which they were taken.

use std::collections::BTreeMap;
use std::sync::LazyLock;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use eridis_devices::Scope;
use eridis_proto::v1::Series;
use rustix::time::{ClockId, clock_gettime};

use super::Read;

/// The system clock counts as set when it moves this far against the time since boot.
const LEAST_STEP_MS: u64 = 1_000;
const SINCE_BOOT: ClockId = cfg_select! {
    target_os = "linux" => ClockId::Boottime,
    _ => ClockId::Monotonic,
};

#[derive(prost::Message)]
pub struct Batch {
    #[prost(message, repeated, tag = "1")]
    pub series: Vec<Series>,
    #[prost(message, required, tag = "2")]
    pub clock: ClockSetting,
}

/// How the system clock stood. The manager refuses readings whose clock is wrong, and this lets it
/// judge those that were taken before the clock was last set.
#[derive(Clone, prost::Message)]
pub struct ClockSetting {
    #[prost(bytes = "vec", tag = "1")]
    boot: Vec<u8>,
    #[prost(int64, tag = "2")]
    booted_at_ms: i64,
}

impl ClockSetting {
    pub fn present() -> Self {
        static BOOT: LazyLock<Vec<u8>> = LazyLock::new(|| {
            let id = std::fs::read("/proc/sys/kernel/random/boot_id").unwrap_or_default();
            id.into_iter().take(8).collect()
        });
        let uptime = Duration::try_from(clock_gettime(SINCE_BOOT)).unwrap_or_default();
        let booted_at_ms = milliseconds(SystemTime::now()) - uptime.as_millis() as i64;
        Self { boot: BOOT.clone(), booted_at_ms }
    }

    pub fn agrees_with(&self, other: &Self) -> bool {
        self.boot == other.boot && self.booted_at_ms.abs_diff(other.booted_at_ms) < LEAST_STEP_MS
    }

    /// What the clock would read now, had it not been set since. A boot hides that.
    pub fn now_ms(&self) -> i64 {
        let present = Self::present();
        let step = present.booted_at_ms.saturating_sub(self.booted_at_ms);
        let step = if self.boot == present.boot { step } else { 0 };
        milliseconds(SystemTime::now()).saturating_sub(step)
    }
}

/// A batch in the making.
#[derive(Default)]
pub struct Gathered {
    /// Each with the time of its last reading, by node and source.
    series: BTreeMap<(String, String), (Series, i64)>,
    pub clock: ClockSetting,
    pub readings: usize,
}

impl Gathered {
    pub fn add(&mut self, Read { node, period, samples }: Read) {
        self.readings += samples.len();
        for sample in samples {
            let (series, last) = self.series.entry((node.clone(), sample.source)).or_default();
            let at = milliseconds(sample.at);
            series.component = sample.scope == Scope::Component;
            series.period_ms = period.as_millis() as u32;
            series.time_deltas_ms.push(at - std::mem::replace(last, at));
            series.watts.push(sample.watts as f32);
        }
    }

    pub fn take(&mut self) -> Option<Batch> {
        let named = |((node, source), (series, _))| Series { node, source, ..series };
        let series: Vec<_> = std::mem::take(&mut self.series).into_iter().map(named).collect();
        self.readings = 0;
        (!series.is_empty()).then(|| Batch { series, clock: self.clock.clone() })
    }
}

fn milliseconds(time: SystemTime) -> i64 {
    time.duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as i64
}
