//! A site, written back as a site file.

use eridis_engine::{
    Amount, Labels, Load, NodeGroup, Policy, PowerDriver, Profile, Seconds, Site, Transition,
};
use toml::{Table, Value};

use super::network;
use crate::hostlist;

/// Every default is spelled out, and the text reads back as `site`.
pub fn to_toml(site: &Site) -> String {
    let mut text = String::new();
    for (head, table) in rules(site).into_iter().filter(|(_, table)| !table.is_empty()) {
        if !head.is_empty() {
            text += &format!("\n[{head}]\n");
        }
        text += &lines(table);
    }
    for cap in &site.caps {
        text += &format!("\n[[power_caps]]\n{}", lines(super::upkeep::cap_table(cap)));
    }
    for group in &site.groups {
        text += &nodes_table(&hostlist::fold_in_order(&group.names), of_group(group));
    }
    for (head, name, table) in network::write::parts(&site.network) {
        text += &format!("\n[[{head}]]\nname = {}\n{}", Value::from(name), lines(table));
    }
    text
}

/// Keys and values, in the order to write them.
pub(crate) type Entries = Vec<(String, Value)>;

pub(crate) fn nodes_table(hostlist: &str, entries: Entries) -> String {
    format!("\n[[nodes]]\nnames = {}\n{}", Value::from(hostlist), lines(entries))
}

pub(crate) fn profile_table(name: &str, entries: Entries) -> String {
    format!("\n[profiles.{}]\n{}", key(name), lines(entries))
}

fn lines(entries: Entries) -> String {
    entries.iter().map(|(key, value)| format!("{key} = {value}\n")).collect()
}

pub(crate) fn entries<const N: usize>(all: [(&str, Option<Value>); N]) -> Entries {
    all.into_iter().filter_map(|(key, value)| Some((key.into(), value?))).collect()
}

pub(crate) fn value(value: impl Into<Value>) -> Option<Value> {
    Some(value.into())
}

pub(super) fn inline(entries: Entries) -> Option<Value> {
    value(Table::from_iter(entries))
}

pub(super) fn length(length: Seconds) -> Option<Value> {
    value(length.to_string())
}

/// All but the nodes, by the head of each table.
pub(super) fn rules(site: &Site) -> Vec<(String, Entries)> {
    let Site { name, timezone, hold, cleanup, limits, power, trust_directory, .. } = site;
    let idle_timeout = match site.policy {
        Policy::Timer { idle_timeout } => length(idle_timeout),
        _ => None,
    };
    let never_off = hostlist::fold(power.never_off.iter().map(String::as_str));
    let power = entries([
        ("policy", value(site.policy.to_string())),
        ("idle_timeout", idle_timeout),
        ("thrift", value(power.thrift.to_string())),
        ("scaling", value(site.scaling)),
        ("never_off", value(never_off).filter(|_| !power.never_off.is_empty())),
        ("warm_spares", value(power.warm_spares)),
        ("wake_rate", power.wake_rate.and_then(value)),
        ("max_cycles_per_day", power.max_cycles_per_day.and_then(value)),
        ("answer_ping", value(power.answer_ping)),
    ]);
    let limits = entries([
        ("horizon", length(limits.horizon)),
        ("max_duration", limits.max_duration.and_then(length)),
        ("max_nodes", limits.max_nodes.and_then(value)),
        ("max_holds", value(limits.max_holds)),
    ]);
    let fixed = [
        ("", entries([("name", value(name.clone())), ("timezone", value(timezone.clone()))])),
        (
            "booking",
            entries([
                ("hold", length(*hold)),
                ("cleanup", length(*cleanup)),
                ("replan", value(site.replan)),
                ("notice", length(site.notice)),
                ("warn_unused", site.reuse.warn_unused.and_then(length)),
                ("release_unused", site.reuse.warn_unused.and(length(site.reuse.release_unused))),
                ("waiting_hold", length(site.reuse.waiting_hold)),
                ("best_effort_wakes", value(site.reuse.best_effort_wakes)),
            ]),
        ),
        ("limits", limits),
        ("power", power),
        ("grid", super::grid::entries(&site.grid)),
        ("storage", entries([("rate", site.storage_rate.and_then(network::write::rate))])),
        ("access", entries([("trust_directory", value(*trust_directory))])),
    ];
    let environments = site.environments.iter().map(|(name, &deploy)| {
        (format!("environments.{}", key(name)), entries([("deploy", length(deploy))]))
    });
    let profiles = site.profiles.iter();
    let profiles = profiles.map(|(name, one)| {
        let levels = site.levels.get(name).and_then(|levels| super::levels::to_value(levels));
        (format!("profiles.{}", key(name)), [profile(one), entries([("levels", levels)])].concat())
    });
    fixed
        .map(|(head, table)| (head.into(), table))
        .into_iter()
        .chain(super::sharing::tables(&site.sharing))
        .chain(super::lending::tables(&site.lending))
        .chain(super::sign_in::tables(&site.sign_in))
        .chain(super::notices::tables(&site.notices))
        .chain(site.backups.as_ref().map(super::backups::table))
        .chain(site.slurm.iter().map(super::upkeep::slurm_table))
        .chain(environments)
        .chain(super::vms::tables(&site.vms))
        .chain(profiles)
        .chain(network::write::rules(&site.network))
        .collect()
}

pub(super) fn key(name: &str) -> String {
    let is_bare = |letter: char| letter.is_ascii_alphanumeric() || "_-".contains(letter);
    match !name.is_empty() && name.chars().all(is_bare) {
        true => name.into(),
        false => Value::from(name).to_string(),
    }
}

pub(crate) fn transition(Transition { length, energy }: Transition) -> Option<Value> {
    inline(entries([("seconds", value(length.0)), ("joules", value(energy.0 as f64 / 1e3))]))
}

fn profile(profile: &Profile) -> Entries {
    let points = profile.curve.iter().filter_map(|(load, power)| {
        let load = f64::from(load.0) / f64::from(Load::FULL.0);
        inline(entries([("load", value(load)), ("watts", value(power.watts()))]))
    });
    entries([
        ("off_watts", value(profile.off.watts())),
        ("idle_watts", value(profile.idle.watts())),
        ("full_watts", value(profile.full.watts())),
        ("curve", value(points.collect::<Vec<_>>()).filter(|_| !profile.curve.is_empty())),
        ("boot", transition(profile.boot)),
        ("shutdown", transition(profile.shutdown)),
        ("suspended_watts", profile.suspend.and_then(|it| value(it.power.watts()))),
        ("suspend", profile.suspend.and_then(|it| transition(it.down))),
        ("resume", profile.suspend.and_then(|it| transition(it.up))),
        ("vm", super::vms::costs(profile.vm)),
    ])
}

pub(super) fn of_group(group: &NodeGroup) -> Entries {
    [
        entries([("profile", value(group.profile.clone()))]),
        hardware(group.capacity, &group.labels, group.address.clone()),
        entries([
            ("sockets", group.sockets.and_then(value)),
            ("io_rate", group.io_rate.and_then(network::write::rate)),
        ]),
        entries([("power", group.power.as_ref().and_then(driver))]),
    ]
    .concat()
}

pub(crate) fn hardware(capacity: Amount, labels: &Labels, address: Option<String>) -> Entries {
    let count = |count: u32| value(count).filter(|_| count > 0);
    entries([
        ("cores", count(capacity.cores)),
        ("gpus", count(capacity.gpus)),
        ("memory", size(capacity.memory)),
        ("disk", size(capacity.disk)),
        ("labels", value(labels.clone()).filter(|_| !labels.is_empty())),
        ("address", address.and_then(value)),
    ])
}

pub(super) fn driver(driver: &PowerDriver) -> Option<Value> {
    let mut all = entries([
        ("driver", value(driver.name.clone())),
        ("timeout", length(driver.timeout)),
        ("wake_early", length(driver.wake_early)),
        ("force_off", value(driver.force_off)),
    ]);
    all.extend(driver.settings.iter().map(|(key, text)| (key.clone(), text.as_str().into())));
    inline(all)
}

fn size(bytes: u64) -> Option<Value> {
    const UNITS: [(&str, u64); 7] = [
        ("TiB", 1 << 40),
        ("TB", 1_000_000_000_000),
        ("GiB", 1 << 30),
        ("GB", 1_000_000_000),
        ("MiB", 1 << 20),
        ("MB", 1_000_000),
        ("B", 1),
    ];
    in_units(bytes, &UNITS)
}

/// In the first unit that loses nothing. `None` for zero.
pub(super) fn in_units(count: u64, units: &[(&str, u64)]) -> Option<Value> {
    let (name, unit) = units.iter().find(|(_, unit)| count > 0 && count.is_multiple_of(*unit))?;
    value(format!("{}{name}", count / unit))
}
