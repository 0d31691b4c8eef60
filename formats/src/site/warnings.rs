//! What an operator may not expect of a site that is about to be applied.

use eridis_engine::{Inventory, NodeGroup, Site};

use super::built_in::{GENERIC_PROFILE, for_hardware};
use crate::hostlist;

pub fn warnings(running: &Inventory, next: &Site) -> Vec<String> {
    dropped_measurements(running, next).chain(unused_profiles(next)).collect()
}

fn dropped_measurements(running: &Inventory, next: &Site) -> impl Iterator<Item = String> {
    running.site().profiles.iter().filter_map(|(name, stated)| {
        let why = match next.profiles.get(name) {
            _ if running.profile(name) == Some(stated) => return None,
            Some(same) if same == stated => return None,
            Some(_) => "changes that profile; calibrate again to measure it",
            None => "no longer has that profile",
        };
        Some(format!("what was measured for the profile {name} is dropped, as the site {why}"))
    })
}

fn unused_profiles(site: &Site) -> Option<String> {
    let is_used = |name: &&str| site.groups.iter().any(|group| group.profile == *name);
    let unused: Vec<_> =
        site.profiles.keys().map(String::as_str).filter(|name| !is_used(name)).collect();
    let has_default = |group: &&NodeGroup| {
        group.profile == GENERIC_PROFILE || group.profile == for_hardware(group.capacity).0
    };
    let first = unused.first()?;
    let nodes = site.groups.iter().filter(has_default).flat_map(|group| &group.names);
    let nodes = hostlist::fold(nodes.map(String::as_str));
    (!nodes.is_empty()).then(|| {
        format!(
            "no node uses [profiles.{}], while the default profile is used for {nodes}; if it is \
             meant for them, add profile = {first:?} to their [[nodes]] table",
            unused.join("] or [profiles.")
        )
    })
}
