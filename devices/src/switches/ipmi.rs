//! The chassis power of a BMC that speaks IPMI.

use futures::FutureExt;
use futures::future::BoxFuture;

use super::{Abilities, Driver, Power, PowerSwitch, printed_power};
use crate::Result;
use crate::protocols::ipmi::{Bmc, KEYS};

pub const DRIVER: Driver =
    Driver { name: "ipmi", keys: &[KEYS], make: |setup| Ok(Box::new(Bmc::new(setup)?)) };

/// `soft` presses the power button, which can start a node that is already off.
async fn order(bmc: &Bmc, goal: Power, verb: &str) -> Result<()> {
    if bmc.read().await? != goal {
        bmc.ask(&["chassis", "power", verb]).await?;
    }
    Ok(())
}

impl PowerSwitch for Bmc {
    fn abilities(&self) -> Abilities {
        Abilities::ALL
    }

    fn read(&self) -> BoxFuture<'_, Result<Power>> {
        async { printed_power(&self.ask(&["chassis", "power", "status"]).await?) }.boxed()
    }

    fn set(&self, power: Power) -> BoxFuture<'_, Result<()>> {
        order(self, power, if power == Power::On { "on" } else { "soft" }).boxed()
    }

    fn cut(&self) -> BoxFuture<'_, Result<()>> {
        order(self, Power::Off, "off").boxed()
    }

    fn targets(&self) -> Vec<String> {
        vec![self.target()]
    }
}
