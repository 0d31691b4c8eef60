//! What an operator may not expect of a site that is about to be applied.

use eridis_engine::rules::{Rule, Sharing};
use eridis_engine::{Inventory, NodeGroup, Site, UserName, peer_of};
use itertools::Itertools;

use super::built_in::{GENERIC_PROFILE, for_hardware};
use crate::hostlist;

pub fn warnings(running: &Inventory, next: &Site) -> Vec<String> {
    let of_profiles = dropped_measurements(running, next).chain(unused_profiles(next));
    of_profiles.chain(idle_exemptions(&next.sharing)).collect()
}

fn idle_exemptions(sharing: &Sharing) -> impl Iterator<Item = String> {
    let has =
        |project: &UserName, user: &UserName| sharing.projects[project].members.contains(user);
    sharing.exemptions.iter().filter_map(move |(name, exemption)| {
        // `None` for the site's own limits, which bind everyone.
        let rules: Option<Vec<_>> =
            exemption.rules.iter().map(|it| sharing.rules.get(it)).collect();
        let rules = rules.filter(|rules| !rules.is_empty())?;
        let users = exemption.of.users.iter().filter(|user| {
            let binds = |Rule { only, except, .. }: &Rule| {
                let is_named =
                    only.users.contains(*user) || only.projects.iter().any(|it| has(it, user));
                !except.users.contains(*user) && (only.is_empty() || is_named)
            };
            peer_of(user).is_none() && !rules.iter().copied().any(binds)
        });
        let projects = exemption.of.projects.iter().filter(|project| {
            let binds = |Rule { only, except, .. }: &Rule| {
                let is_named = only.projects.contains(*project)
                    || only.users.iter().any(|it| has(project, it));
                !except.projects.contains(*project) && (only.is_empty() || is_named)
            };
            !rules.iter().copied().any(binds)
        });
        let unbound = users.chain(projects).join(", ");
        (!unbound.is_empty()).then(|| {
            format!("exemptions.{name} does nothing for {unbound}, whom none of its rules binds")
        })
    })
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
