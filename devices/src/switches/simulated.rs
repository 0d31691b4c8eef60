//! A switch with no machine behind it.

use std::sync::atomic::{AtomicBool, Ordering};

use futures::FutureExt;
use futures::future::BoxFuture;

use super::{Abilities, Driver, Power, PowerSwitch};
use crate::Result;

pub const DRIVER: Driver =
    Driver { name: "simulated", keys: &[], make: |_| Ok(Box::new(SimulatedSwitch::default())) };

/// Starts out on, and obeys at once.
#[derive(Debug, Default)]
pub struct SimulatedSwitch {
    off: AtomicBool,
}

impl PowerSwitch for SimulatedSwitch {
    fn abilities(&self) -> Abilities {
        Abilities::ALL
    }

    fn read(&self) -> BoxFuture<'_, Result<Power>> {
        async { Ok(if self.off.load(Ordering::Relaxed) { Power::Off } else { Power::On }) }.boxed()
    }

    fn set(&self, power: Power) -> BoxFuture<'_, Result<()>> {
        async move {
            self.off.store(power == Power::Off, Ordering::Relaxed);
            Ok(())
        }
        .boxed()
    }

    fn cut(&self) -> BoxFuture<'_, Result<()>> {
        self.set(Power::Off)
    }
}
