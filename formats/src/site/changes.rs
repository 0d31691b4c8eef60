//! What differs between two sites, in the words of the site file.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use eridis_engine::Site;
use toml::Value;

use super::network;
use super::write::{self, Entries};
use crate::hostlist;

/// Each list of nodes is a hostlist.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Changes {
    /// For each group that gains nodes, those nodes and all their settings.
    pub added: Vec<(String, Vec<Difference>)>,
    pub removed: String,
    pub changed: Vec<(String, Vec<Difference>)>,
    pub rules: Vec<Difference>,
}

/// Values are TOML, and empty where the key is absent.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Difference {
    pub key: String,
    pub before: String,
    pub after: String,
}

/// Values by dotted key.
type Flat = BTreeMap<String, String>;

pub fn changes(before: &Site, after: &Site) -> Changes {
    let groups = |site: &Site| -> Vec<Flat> {
        site.groups.iter().map(|group| flat(write::of_group(group))).collect()
    };
    let (old_groups, new_groups) = (groups(before), groups(after));
    let mut old_places: HashMap<&str, usize> = HashMap::new();
    for (place, group) in before.groups.iter().enumerate() {
        old_places.extend(group.names.iter().map(|name| (name.as_str(), place)));
    }
    let mut moves: BTreeMap<_, Vec<&str>> = BTreeMap::new();
    for (place, group) in after.groups.iter().enumerate() {
        for name in &group.names {
            moves.entry((old_places.remove(name.as_str()), place)).or_default().push(name);
        }
    }
    let (mut added, mut changed) = (Vec::new(), BTreeMap::<_, Vec<&str>>::new());
    for ((old, new), names) in moves {
        match old {
            None => {
                added.push((hostlist::fold(names), differences(&Flat::new(), &new_groups[new])))
            }
            Some(old) => changed
                .entry(differences(&old_groups[old], &new_groups[new]))
                .or_default()
                .extend(names),
        }
    }
    changed.remove(&Vec::new());
    Changes {
        added,
        removed: hostlist::fold(old_places.into_keys()),
        changed: changed.into_iter().map(|(how, names)| (hostlist::fold(names), how)).collect(),
        rules: differences(&rules(before), &rules(after)),
    }
}

fn rules(site: &Site) -> Flat {
    let keyed = write::rules(site).into_iter().flat_map(|(head, entries)| under(head, entries));
    let mut rules = flat(keyed.collect());
    rules.extend(site.caps.iter().zip(1..).map(|(cap, number): (_, u32)| {
        let table = Value::Table(super::upkeep::cap_table(cap).into_iter().collect());
        (format!("power_caps.{number}"), table.to_string())
    }));
    // A line each, since a topology brings hundreds.
    rules.extend(network::write::parts(&site.network).map(|(head, name, entries)| {
        (
            format!("{head}.{}", write::key(name)),
            Value::Table(entries.into_iter().collect()).to_string(),
        )
    }));
    rules
}

fn under(
    head: String,
    entries: impl IntoIterator<Item = (String, Value)>,
) -> impl Iterator<Item = (String, Value)> {
    let dot = if head.is_empty() { "" } else { "." };
    entries.into_iter().map(move |(key, value)| (format!("{head}{dot}{key}"), value))
}

fn flat(mut entries: Entries) -> Flat {
    let mut flat = Flat::new();
    while let Some((key, value)) = entries.pop() {
        match value {
            Value::Table(table) => entries.extend(under(key, table)),
            value => drop(flat.insert(key, value.to_string())),
        }
    }
    flat
}

fn differences(before: &Flat, after: &Flat) -> Vec<Difference> {
    let keys: BTreeSet<_> = before.keys().chain(after.keys()).collect();
    let compare = |key: &String| {
        let [before, after] =
            [before, after].map(|side| side.get(key).cloned().unwrap_or_default());
        (before != after).then(|| Difference { key: key.clone(), before, after })
    };
    keys.into_iter().filter_map(compare).collect()
}
