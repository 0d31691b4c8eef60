//! The `[vms.load]` table of a site file.

use eridis_engine::packing::Detector;
use eridis_engine::vm::{LoadRules, Throttle};
use serde::Deserialize;

use super::values::{Fault, Setting, optional};
use super::vms::one_of;
use super::write::{Entries, entries, length, value};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a [vms.load] table")]
pub(super) struct LoadTable {
    detector: Option<Setting>,
    every: Option<Setting>,
    max_celsius: Option<Setting>,
    throttle: Option<Setting>,
    throttle_percent: Option<Setting>,
}

impl LoadTable {
    pub fn check(&self) -> Result<LoadRules, Fault> {
        let usual = LoadRules::default();
        let detector = |it: &Setting| it.parsed(|name| one_of("detector", name, Detector::ALL));
        let throttle = |it: &Setting| {
            it.parsed(|name| one_of("throttle", name, [Throttle::Cap, Throttle::Pin]))
        };
        Ok(LoadRules {
            detector: optional(&self.detector, detector)?.unwrap_or(usual.detector),
            every: optional(&self.every, Setting::positive_duration)?.unwrap_or(usual.every),
            max_celsius: optional(&self.max_celsius, |it| it.whole(30..=125))?,
            throttle: optional(&self.throttle, throttle)?.unwrap_or(usual.throttle),
            throttle_percent: optional(&self.throttle_percent, |it| it.whole(1..=99))?
                .unwrap_or(usual.throttle_percent),
        })
    }
}

pub(super) fn table(rules: &LoadRules) -> Entries {
    entries([
        ("detector", value(rules.detector.to_string())),
        ("every", length(rules.every)),
        ("max_celsius", rules.max_celsius.and_then(value)),
        ("throttle", value(rules.throttle.to_string())),
        ("throttle_percent", value(rules.throttle_percent)),
    ])
}
