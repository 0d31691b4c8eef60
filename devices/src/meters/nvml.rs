//! The draw of each NVIDIA GPU.

use std::time::{Duration, SystemTime};

use futures::FutureExt;
use futures::future::BoxFuture;
use tokio::task::{JoinHandle, spawn_blocking};

use super::{LOCAL_PERIOD, Model, Probe, Sample, Scope};
use crate::gpus::{each_gpu, if_supported};
use crate::{Result, error};

pub const METER: Model =
    Model { name: "nvml", keys: &[], make: |_| Ok(Box::new(Gpus { asking: None })) };

struct Gpus {
    /// A call into the driver cannot be cancelled. Waiting for it again keeps a hang to one thread.
    asking: Option<JoinHandle<Result<Vec<Sample>>>>,
}

impl Probe for Gpus {
    fn period(&self) -> Duration {
        LOCAL_PERIOD
    }

    fn read(&mut self, now: SystemTime) -> BoxFuture<'_, Result<Vec<Sample>>> {
        async move {
            let answer = self.asking.get_or_insert_with(|| spawn_blocking(move || ask(now))).await;
            self.asking = None;
            answer.map_err(|cause| error!("cannot ask the NVIDIA driver: {cause}"))?
        }
        .boxed()
    }
}

fn ask(at: SystemTime) -> Result<Vec<Sample>> {
    let samples = each_gpu(|device| {
        let source = format!("nvml:gpu{}", device.minor_number()?);
        let watts = if_supported(device.power_usage())?.map(|mw| f64::from(mw) / 1e3);
        Ok(watts.map(|watts| Sample { source, scope: Scope::Component, at, watts }))
    })?;
    let samples: Vec<_> = samples.into_iter().flatten().collect();
    if samples.is_empty() {
        return Err(error!("no NVIDIA GPU reports its power here; is the driver loaded?"));
    }
    Ok(samples)
}
