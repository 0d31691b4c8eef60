//! The reset action of a Redfish computer system.

use futures::FutureExt;
use futures::future::BoxFuture;
use serde_json::{Value, json};
use tokio::sync::OnceCell;

use super::{Abilities, Driver, Power, PowerSwitch};
use crate::protocols::http;
use crate::protocols::redfish::Redfish;
use crate::{Result, error, excerpt};

pub const DRIVER: Driver = Driver {
    name: "redfish",
    keys: &[http::KEYS, &["system"]],
    make: |setup| Ok(Box::new(System { bmc: Redfish::new(setup)?, path: OnceCell::new() })),
};

struct Order {
    /// The reset types that carry it out, best first.
    types: &'static [&'static str],
    /// The states in which it is not sent: BMCs refuse it then, and a button would undo it.
    done_in: &'static [&'static str],
}

const BOOT: Order = Order { types: &["On", "ForceOn"], done_in: &["On", "PoweringOn"] };
const SHUT_DOWN: Order =
    Order { types: &["GracefulShutdown", "PushPowerButton"], done_in: &["Off", "PoweringOff"] };
const CUT: Order = Order { types: &["ForceOff"], done_in: &["Off"] };

struct System {
    bmc: Redfish,
    path: OnceCell<String>,
}

impl System {
    async fn fetch(&self) -> Result<Value> {
        self.bmc.get(self.path.get_or_try_init(|| self.bmc.system()).await?).await
    }

    async fn give(&self, order: Order) -> Result<()> {
        let system = self.fetch().await?;
        power(&system)?;
        if order.done_in.iter().any(|&state| system["PowerState"] == state) {
            return Ok(());
        }
        let reset = &system["Actions"]["#ComputerSystem.Reset"];
        let target = reset["target"].as_str().ok_or_else(|| error!("the BMC offers no reset"))?;
        let allowed = self.allowed_types(reset).await?;
        let is_allowed = |kind: &&&str| allowed.is_empty() || allowed.contains(&json!(kind));
        let kind = order.types.iter().find(is_allowed).ok_or_else(|| {
            let allowed = excerpt(&json!(allowed).to_string());
            error!("the BMC does not allow {}, only {allowed}", order.types[0])
        })?;
        self.bmc.post(target, json!({ "ResetType": kind })).await
    }

    /// Empty if the BMC does not say.
    async fn allowed_types(&self, reset: &Value) -> Result<Vec<Value>> {
        let list = |value: &Value| value.as_array().cloned().unwrap_or_default();
        let inline = list(&reset["ResetType@Redfish.AllowableValues"]);
        let Some(path) = reset["@Redfish.ActionInfo"].as_str().filter(|_| inline.is_empty()) else {
            return Ok(inline);
        };
        let parameters = list(&self.bmc.get_optional(path).await?["Parameters"]);
        let kind = parameters.iter().find(|parameter| parameter["Name"] == "ResetType");
        Ok(kind.map(|kind| list(&kind["AllowableValues"])).unwrap_or_default())
    }
}

fn power(system: &Value) -> Result<Power> {
    let state = &system["PowerState"];
    match state.as_str() {
        Some("On" | "PoweringOn" | "PoweringOff" | "Paused") => Ok(Power::On),
        Some("Off") => Ok(Power::Off),
        _ => Err(error!("the BMC gives the power state as {}", excerpt(&state.to_string()))),
    }
}

impl PowerSwitch for System {
    fn abilities(&self) -> Abilities {
        Abilities::ALL
    }

    fn read(&self) -> BoxFuture<'_, Result<Power>> {
        async { power(&self.fetch().await?) }.boxed()
    }

    fn set(&self, power: Power) -> BoxFuture<'_, Result<()>> {
        self.give(if power == Power::On { BOOT } else { SHUT_DOWN }).boxed()
    }

    fn cut(&self) -> BoxFuture<'_, Result<()>> {
        self.give(CUT).boxed()
    }

    fn targets(&self) -> Vec<String> {
        vec![self.bmc.target()]
    }
}
