//! The site file. `docs/site.md` describes its keys.

mod profile;
mod values;

use std::collections::{BTreeMap, HashSet};
use std::path::Path;

use eridis_engine::{Amount, Labels, Limits, NodeGroup, Policy, PowerDriver, Seconds, Site};
use jiff::tz::TimeZone;
use serde::Deserialize;

use crate::error::{quoted, suggest};
use crate::input::Input;
use crate::{FileError, Invalid, hostlist};
use profile::ProfileTable;
use values::{Fault, Setting, optional};

pub use profile::generic as generic_profile;

/// The profile of nodes that name none.
pub const GENERIC_PROFILE: &str = "generic";
pub const POLICIES: [&str; 4] = ["green", "paper", "timer", "always-on"];
pub const DEFAULT_IDLE_TIMEOUT: Seconds = Seconds(600);
pub const MOST_CORES: u32 = 1_000_000;
const MOST_GPUS: u32 = 10_000;
const MOST_MIB: u64 = 64;

pub fn read(path: &Path) -> Result<Site, FileError> {
    let Input { origin, text, .. } = Input::open(path, MOST_MIB)?;
    parse(&std::io::read_to_string(text).map_err(|error| origin.error(error))?, &origin.0)
}

/// `origin` names the text in errors.
pub fn parse(text: &str, origin: &str) -> Result<Site, FileError> {
    let site = toml::from_str(text).map_err(Fault::from).and_then(SiteFile::check);
    site.map_err(|Fault { at, cause }| {
        let breaks = |at| text.bytes().take(at).filter(|&byte| byte == b'\n').count() as u64;
        FileError::new(origin, at.map(|at| breaks(at) + 1), cause)
    })
}

/// One of [`POLICIES`]. Only the timer uses `idle_timeout`.
pub fn policy(name: &str, idle_timeout: Seconds) -> Result<Policy, Invalid> {
    let all = [Policy::Green, Policy::Paper, Policy::Timer { idle_timeout }, Policy::AlwaysOn];
    all.into_iter().find(|policy| policy.to_string().eq_ignore_ascii_case(name)).ok_or_else(|| {
        Invalid(format!("there is no policy {}; {}", quoted(name), suggest(name, &POLICIES)))
    })
}

pub fn zone(name: &str) -> Result<TimeZone, Invalid> {
    TimeZone::get(name).map_err(|_| {
        Invalid(format!(
            "this system knows no time zone {}; use an IANA name, such as Europe/Paris",
            quoted(name)
        ))
    })
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a site")]
struct SiteFile {
    name: Option<Setting>,
    timezone: Option<Setting>,
    booking: BookingTable,
    power: PowerTable,
    limits: LimitsTable,
    profiles: BTreeMap<String, ProfileTable>,
    nodes: Vec<NodesTable>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a [booking] table")]
struct BookingTable {
    hold: Option<Setting>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a [power] table")]
struct PowerTable {
    policy: Option<Setting>,
    idle_timeout: Option<Setting>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a [limits] table")]
struct LimitsTable {
    max_duration: Option<Setting>,
    max_nodes: Option<Setting>,
    max_holds: Option<Setting>,
    horizon: Option<Setting>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a [[nodes]] table")]
struct NodesTable {
    names: Setting,
    profile: Option<Setting>,
    cores: Option<Setting>,
    memory: Option<Setting>,
    disk: Option<Setting>,
    gpus: Option<Setting>,
    #[serde(default)]
    labels: BTreeMap<String, Setting>,
    power: Option<DriverTable>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table such as { driver = \"simulated\" }")]
struct DriverTable {
    driver: Setting,
}

impl SiteFile {
    fn check(self) -> Result<Site, Fault> {
        let mut site = Site::default();
        site.name = optional(&self.name, Setting::line_of_text)?.unwrap_or(site.name);
        if let Some(timezone) = &self.timezone {
            let known = timezone.parsed(zone)?;
            site.timezone = known.iana_name().map_or(site.timezone, Into::into);
        }
        site.hold = optional(&self.booking.hold, Setting::positive_duration)?.unwrap_or(site.hold);
        let idle_timeout = optional(&self.power.idle_timeout, Setting::duration)?;
        if let Some(name) = &self.power.policy {
            let idle_timeout = idle_timeout.unwrap_or(DEFAULT_IDLE_TIMEOUT);
            site.policy = name.parsed(|name| policy(name, idle_timeout))?;
        }
        site.limits = self.limits.check()?;
        for (name, profile) in &self.profiles {
            site.profiles.insert(name.clone(), profile.check()?);
        }
        let mut taken = HashSet::new();
        for nodes in &self.nodes {
            let group = nodes.check(&mut taken)?;
            if group.profile == GENERIC_PROFILE && !site.profiles.contains_key(GENERIC_PROFILE) {
                site.profiles.insert(GENERIC_PROFILE.into(), generic_profile());
            }
            if let Some(named) = &nodes.profile
                && !site.profiles.contains_key(&group.profile)
            {
                let known = self.profiles.keys().map(String::as_str).chain([GENERIC_PROFILE]);
                let hint = suggest(&group.profile, &known.collect::<Vec<_>>());
                let name = quoted(&group.profile);
                return Err(named.fault(format!("there is no profile {name}; {hint}")));
            }
            site.groups.push(group);
        }
        if site.groups.is_empty() {
            let cause = "the site has no nodes; add a [[nodes]] table with names = \"n[1-4]\"";
            return Err(Fault { at: None, cause: cause.into() });
        }
        Ok(site)
    }
}

impl LimitsTable {
    fn check(&self) -> Result<Limits, Fault> {
        let default = Limits::default();
        let count = |setting: &Setting| setting.whole(1..=hostlist::MOST_NAMES as u32);
        let length = Setting::positive_duration;
        Ok(Limits {
            horizon: optional(&self.horizon, length)?.unwrap_or(default.horizon),
            max_duration: optional(&self.max_duration, length)?,
            max_nodes: optional(&self.max_nodes, count)?,
            max_holds: optional(&self.max_holds, count)?.unwrap_or(default.max_holds),
        })
    }
}

impl NodesTable {
    fn check(&self, taken: &mut HashSet<String>) -> Result<NodeGroup, Fault> {
        let names = self.names.parsed(hostlist::expand)?;
        if taken.len() + names.len() > hostlist::MOST_NAMES {
            let most = hostlist::MOST_NAMES;
            return Err(self.names.fault(format!("a site may have at most {most} nodes")));
        }
        if let Some(twice) = names.iter().find(|&name| !taken.insert(name.clone())) {
            return Err(self.names.fault(format!("the node {twice} is listed twice; remove one")));
        }
        let capacity = Amount {
            cores: optional(&self.cores, |cores| cores.whole(1..=MOST_CORES))?.unwrap_or(1),
            gpus: optional(&self.gpus, |gpus| gpus.whole(0..=MOST_GPUS))?.unwrap_or(0),
            memory: optional(&self.memory, Setting::size)?.unwrap_or(0),
            disk: optional(&self.disk, Setting::size)?.unwrap_or(0),
        };
        let profile = optional(&self.profile, Setting::line_of_text)?;
        Ok(NodeGroup {
            address: None,
            names,
            profile: profile.unwrap_or(GENERIC_PROFILE.into()),
            capacity,
            labels: self.labels()?,
            power: self.power.as_ref().map(DriverTable::check).transpose()?,
        })
    }

    fn labels(&self) -> Result<Labels, Fault> {
        let plain = |letter: char| letter.is_ascii_alphanumeric() || "._-/".contains(letter);
        let check = |(key, value): (&String, &Setting)| {
            if !(1..=64).contains(&key.len()) || !key.chars().all(plain) {
                let rule = "use 1 to 64 letters, digits and . _ - /";
                return Err(value.fault(format!("{} cannot name a label; {rule}", quoted(key))));
            }
            Ok((key.clone(), value.line_of_text()?))
        };
        self.labels.iter().map(check).collect()
    }
}

impl DriverTable {
    fn check(&self) -> Result<PowerDriver, Fault> {
        self.driver.parsed(|name| match name.to_lowercase().as_str() {
            "simulated" => Ok(PowerDriver::simulated()),
            _ => Err(Invalid(format!(
                "there is no power driver {}; use \"simulated\", or leave `power` out so that the \
                 nodes are never switched",
                quoted(name)
            ))),
        })
    }
}
