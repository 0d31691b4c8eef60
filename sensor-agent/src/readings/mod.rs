//! From meters to the manager. Each meter is read by a task of its own, so none can hold up another.

mod batch;
mod faults;
mod spool;
mod upload;

use std::time::{Duration, SystemTime};

use eridis_devices::{Meter, Sample, Settings};
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::{Instant, MissedTickBehavior, interval_at};

pub use self::faults::Faults;
pub use self::spool::Spool;
pub use self::upload::Uploader;

const WAITING_READS: usize = 4096;

/// One meter of one node.
pub struct NodeMeter {
    pub(crate) node: String,
    driver: String,
    /// Tells apart a node's meters that have the same driver, as in `command#2`.
    suffix: String,
    pub(crate) meter: Meter,
}

impl NodeMeter {
    /// `earlier` is how many meters with this driver the node has already.
    pub fn new(
        node: &str,
        driver: &str,
        settings: &Settings,
        earlier: usize,
    ) -> anyhow::Result<Self> {
        let suffix = if earlier == 0 { String::new() } else { format!("#{}", earlier + 1) };
        let meter = eridis_devices::meter(driver, settings, node)?;
        Ok(Self { node: node.into(), driver: driver.into(), suffix, meter })
    }

    pub(crate) fn name(&self) -> String {
        format!("{}{}", self.driver, self.suffix)
    }
}

/// What one read of one meter gave.
pub struct Read {
    node: String,
    period: Duration,
    samples: Vec<Sample>,
}

/// The meters are read until the set is dropped.
pub fn start(meters: Vec<NodeMeter>, faults: &Faults) -> (JoinSet<()>, mpsc::Receiver<Read>) {
    let (reads, received) = mpsc::channel(WAITING_READS);
    let count = meters.len() as u32;
    let tasks = meters.into_iter().zip(0..).map(|(meter, place)| {
        // Many devices are not all called in the same instant.
        let delay = meter.meter.period() * place / count;
        poll(meter, delay, reads.clone(), faults.clone())
    });
    (tasks.collect(), received)
}

async fn poll(mut meter: NodeMeter, delay: Duration, reads: mpsc::Sender<Read>, faults: Faults) {
    let (name, period) = (meter.name(), meter.meter.period());
    let mut ticks = interval_at(Instant::now() + delay, period);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Skip);
    loop {
        ticks.tick().await;
        let read = meter.meter.read(SystemTime::now()).await;
        faults.note_read(&meter.node, &name, read.as_ref().err().map(ToString::to_string));
        let Ok(mut samples) = read else { continue };
        samples.iter_mut().for_each(|sample| sample.source += &meter.suffix);
        if reads.send(Read { node: meter.node.clone(), period, samples }).await.is_err() {
            return;
        }
    }
}
