//! A switch with no machine behind it.

use std::sync::atomic::{AtomicBool, Ordering};

use futures::FutureExt;
use futures::future::BoxFuture;

use crate::{DeviceError, Power, PowerSwitch};

/// Starts out on, and obeys at once.
#[derive(Debug, Default)]
pub struct SimulatedSwitch {
    off: AtomicBool,
}

impl PowerSwitch for SimulatedSwitch {
    fn read(&self) -> BoxFuture<'_, Result<Power, DeviceError>> {
        async { Ok(if self.off.load(Ordering::Relaxed) { Power::Off } else { Power::On }) }.boxed()
    }

    fn set(&self, power: Power) -> BoxFuture<'_, Result<(), DeviceError>> {
        async move {
            self.off.store(power == Power::Off, Ordering::Relaxed);
            Ok(())
        }
        .boxed()
    }
}
