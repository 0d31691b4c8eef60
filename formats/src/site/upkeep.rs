//! The `[[power_caps]]` and `[slurm]` tables of a site file.

use std::collections::HashSet;

use eridis_engine::{Milliwatts, PowerCap, Site, SlurmRules, Time};
use serde::Deserialize;
use toml::Spanned;

use super::power::known;
use super::values::{Fault, Setting, optional};
use super::write::{Entries, entries, length, value};
use crate::calendar::{DateOrder, Written};
use crate::error::{quoted, suggest};
use crate::{Invalid, hostlist};

const MOST_CAPS: usize = 1_000;
const MOST_WATTS: f64 = 1e10;
const LONGEST_PATH: usize = 4_096;

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a [[power_caps]] table")]
pub(super) struct CapTable {
    watts: Setting,
    label: Option<Setting>,
    period: Option<Setting>,
    from: Option<Setting>,
    until: Option<Setting>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a [slurm] table")]
pub(super) struct SlurmTable {
    nodes: Option<Setting>,
    conf: Option<Setting>,
    sleep_after: Option<Setting>,
}

/// `site` has its nodes and its periods by now.
pub(super) fn caps(tables: &[CapTable], site: &Site) -> Result<Vec<PowerCap>, Fault> {
    if let Some(extra) = tables.get(MOST_CAPS) {
        let cause = format!(
            "a site may have at most {MOST_CAPS} caps; use label = \"rack\" for all racks at once"
        );
        return Err(extra.watts.fault(cause));
    }
    tables.iter().map(|table| table.check(site)).collect()
}

impl CapTable {
    fn check(&self, site: &Site) -> Result<PowerCap, Fault> {
        let time = |setting: &Setting| {
            setting.parsed(|text| {
                Written::parse(text, DateOrder::Unknown)?.instant(&super::zone(&site.timezone)?)
            })
        };
        let (from, until) = (optional(&self.from, time)?, optional(&self.until, time)?);
        if let Some(setting) = self.until.as_ref().filter(|_| until <= from) {
            return Err(setting.fault("until is not after from; give a later one".into()));
        }
        let periods = site.sharing.periods.keys().map(String::as_str).collect::<Vec<_>>();
        let period = |name: &str| match periods.contains(&name) {
            true => Ok(name.to_owned()),
            false if periods.is_empty() => Err(Invalid(format!(
                "there is no period {}; add a [periods.NAME] table",
                quoted(name)
            ))),
            false => Err(Invalid(format!(
                "there is no period {}; {}",
                quoted(name),
                suggest(name, &periods)
            ))),
        };
        Ok(PowerCap {
            power: self.watts.such_that("a power above zero, such as 5000 or \"5kW\"", power)?,
            label: optional(&self.label, |it| it.parsed(|text| label(text, site)))?,
            period: optional(&self.period, |it| it.parsed(period))?,
            from,
            until,
        })
    }
}

fn power(text: &str) -> Option<Milliwatts> {
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let each = match unit.trim() {
        "" | "W" | "w" => 1.0,
        "kW" | "kw" | "KW" => 1e3,
        "MW" => 1e6,
        _ => return None,
    };
    let watts = number.trim().parse::<f64>().ok()? * each;
    (1e-3..=MOST_WATTS).contains(&watts).then(|| Milliwatts::from_watts(watts))
}

/// A slip would leave the rack that it was to protect without a cap.
fn label(text: &str, site: &Site) -> Result<String, Invalid> {
    let typed = text
        .split_once('=')
        .map_or(text.trim().into(), |(key, value)| format!("{}={}", key.trim(), value.trim()));
    let labels = site.groups.iter().flat_map(|group| &group.labels);
    let all = labels.flat_map(|(key, value)| [key.clone(), format!("{key}={value}")]);
    let all: std::collections::BTreeSet<_> = all.collect();
    let hint = match all.iter().map(String::as_str).collect::<Vec<_>>() {
        _ if all.contains(&typed) => return Ok(typed),
        none if none.is_empty() => "give nodes labels such as { rack = \"a\" }".into(),
        known => suggest(&typed, &known),
    };
    Err(Invalid(format!("no node has the label {}; {hint}", quoted(&typed))))
}

pub(super) fn slurm(
    table: &Spanned<SlurmTable>,
    site: &Site,
    all: &HashSet<String>,
) -> Result<SlurmRules, Fault> {
    let SlurmTable { nodes, conf, sleep_after } = table.get_ref();
    let fault = |cause| Fault { at: Some(table.span().start), cause };
    let mut nodes =
        optional(nodes, |list| known(list, all))?.unwrap_or_else(|| all.iter().cloned().collect());
    nodes.sort_unstable();
    let sleep_after = optional(sleep_after, Setting::positive_duration)?;
    let mut driven =
        site.groups.iter().filter(|group| group.power.is_some()).flat_map(|it| &it.names);
    match (driven.find(|name| nodes.binary_search(name).is_ok()), sleep_after) {
        _ if nodes.is_empty() => {
            Err(fault("slurm.nodes names no node; leave it out for all".into()))
        }
        (Some(name), None) => Err(fault(format!(
            "{name} is Slurm's, and has a power driver; set slurm.sleep_after to let Eridis switch \
             Slurm's idle nodes, or remove their `power`"
        ))),
        (None, Some(_)) => Err(fault(
            "slurm.sleep_after needs nodes with a power driver; give them a `power`".into(),
        )),
        _ => Ok(SlurmRules {
            conf: optional(conf, |it| it.line_of_up_to(LONGEST_PATH))?,
            nodes,
            sleep_after,
        }),
    }
}

pub(super) fn slurm_table(rules: &SlurmRules) -> (String, Entries) {
    let table = entries([
        ("nodes", value(hostlist::fold(rules.nodes.iter().map(String::as_str)))),
        ("conf", rules.conf.clone().and_then(value)),
        ("sleep_after", rules.sleep_after.and_then(length)),
    ]);
    ("slurm".into(), table)
}

pub(super) fn cap_table(cap: &PowerCap) -> Entries {
    let time = |time: Option<Time>| value(time?.to_string());
    entries([
        ("watts", value(cap.power.watts())),
        ("label", cap.label.clone().and_then(value)),
        ("period", cap.period.clone().and_then(value)),
        ("from", time(cap.from)),
        ("until", time(cap.until)),
    ])
}
