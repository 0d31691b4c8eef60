//! The draw of a Redfish chassis, from whichever of the standard places this BMC fills in.

use std::time::SystemTime;

use futures::FutureExt;
use futures::future::BoxFuture;
use serde_json::Value;

use super::{Model, Probe, Sample, plausible};
use crate::protocols::http;
use crate::protocols::redfish::{CHASSIS, Redfish, links, members, named, only};
use crate::{Result, error};

/// Bounds the search through a collection.
const MOST_MEMBERS: usize = 32;

pub const METER: Model = Model {
    name: "redfish",
    keys: &[http::KEYS, &["system", "chassis"]],
    make: |setup| {
        let (bmc, path) = (Redfish::new(setup)?, named(setup, "chassis", CHASSIS)?);
        Ok(Box::new(Chassis { bmc, path, gauges: Vec::new() }))
    },
};

struct Chassis {
    bmc: Redfish,
    path: Option<String>,
    /// They add up to the whole. Once found they are kept, since the places disagree a little.
    gauges: Vec<Gauge>,
}

struct Gauge {
    resource: String,
    /// JSON pointers to the object that has the reading and its status, and to the reading in it.
    place: (&'static str, &'static str),
}

impl Gauge {
    fn watts(&self, resource: &Value) -> Option<f64> {
        let holder = resource.pointer(self.place.0)?;
        let working = holder["Status"]["State"].as_str().is_none_or(|state| state == "Enabled");
        holder.pointer(self.place.1)?.as_f64().filter(|_| working)
    }
}

impl Probe for Chassis {
    fn read(&mut self, now: SystemTime) -> BoxFuture<'_, Result<Vec<Sample>>> {
        async move {
            if self.gauges.is_empty() {
                self.gauges = self.find_gauges().await?;
            }
            let mut total = 0.0;
            for gauge in &self.gauges {
                let resource = self.bmc.get_optional(&gauge.resource).await?;
                let Some(watts) = gauge.watts(&resource) else {
                    // New firmware may keep it elsewhere.
                    if resource.is_null() {
                        self.gauges.clear();
                    }
                    return Err(error!("the BMC has no power reading at present"));
                };
                total += plausible(watts)?;
            }
            Ok(vec![Sample::node(METER.name, now, total)])
        }
        .boxed()
    }
}

impl Chassis {
    /// Among several, such as an enclosure and its blades, the system says which one is its own.
    async fn find(&self) -> Result<String> {
        if let Some(path) = &self.path {
            return Ok(path.clone());
        }
        if !self.bmc.names_system()
            && let [path] = &members(&self.bmc.get(CHASSIS).await?)[..]
        {
            return Ok(path.clone());
        }
        let system = self.bmc.get(&self.bmc.system().await?).await?;
        only(&links(&system["Links"]["Chassis"]), "chassis")
    }

    async fn find_gauges(&self) -> Result<Vec<Gauge>> {
        let chassis = self.find().await?;
        for (name, place) in [
            ("EnvironmentMetrics", ("/PowerWatts", "/Reading")),
            ("Power", ("/PowerControl/0", "/PowerConsumedWatts")),
        ] {
            let gauge = Gauge { resource: format!("{chassis}/{name}"), place };
            if gauge.watts(&self.bmc.get_optional(&gauge.resource).await?).is_some() {
                return Ok(vec![gauge]);
            }
        }
        if let Some(sensor) = self.total_sensor(&chassis).await? {
            return Ok(vec![sensor]);
        }
        let supplies = self.supplies(&chassis).await?;
        if supplies.is_empty() {
            return Err(error!("the BMC has no power reading for the chassis; try the ipmi meter"));
        }
        Ok(supplies)
    }

    async fn total_sensor(&self, chassis: &str) -> Result<Option<Gauge>> {
        let sensors = members(&self.bmc.get_optional(&format!("{chassis}/Sensors")).await?);
        let id =
            |path: &str| path.rsplit('/').next().unwrap_or(path).to_lowercase().replace('_', "");
        let likely = |path: &String| ["power", "pwr"].iter().any(|word| id(path).contains(word));
        for resource in sensors.into_iter().filter(likely).take(MOST_MEMBERS) {
            let sensor = self.bmc.get_optional(&resource).await?;
            let whole = match sensor["PhysicalContext"].as_str() {
                Some(context) => context == "Chassis",
                None => ["totalpower", "powertotalpower"].contains(&id(&resource).as_str()),
            };
            let gauge = Gauge { resource, place: ("", "/Reading") };
            if whole && sensor["ReadingType"] == "Power" && gauge.watts(&sensor).is_some() {
                return Ok(Some(gauge));
            }
        }
        Ok(None)
    }

    /// The input of each fitted supply. The subsystem itself has only capacities and allocations.
    async fn supplies(&self, chassis: &str) -> Result<Vec<Gauge>> {
        let bays = format!("{chassis}/PowerSubsystem/PowerSupplies");
        let mut gauges = Vec::new();
        for bay in members(&self.bmc.get_optional(&bays).await?).iter().take(MOST_MEMBERS) {
            if self.bmc.get(bay).await?["Status"]["State"] != "Absent" {
                let place = ("/InputPowerWatts", "/Reading");
                gauges.push(Gauge { resource: format!("{bay}/Metrics"), place });
            }
        }
        Ok(gauges)
    }
}
