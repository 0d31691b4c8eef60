//! Keeps profiles true to everyday readings.

use std::collections::BTreeMap;

use eridis_energy::Evidence;
use eridis_engine::{Actor, Command, Interval, NodeSet, Profile, Seconds, Time};

use super::Energy;
use crate::error::Failure;

/// Readings older than this say little of a node as it is now.
const RECENT: Seconds = Seconds::DAY;
/// More nodes would not move a median.
const MOST_NODES: usize = 64;

impl Energy {
    /// Each profile that some node has, with those nodes and what their recent readings say.
    pub async fn evidence(
        &self,
        now: Time,
    ) -> Result<BTreeMap<String, (NodeSet, Evidence)>, Failure> {
        let inventory = self.writer.roster().inventory.clone();
        let profiles = self.keeper.run(move |books| {
            let metered: NodeSet = books.vault.metered_nodes().iter().copied().collect();
            let profile = |node| inventory.group(node).map_or("", |group| &group.profile);
            let profiles = inventory.nodes().group_by(profile).into_iter().map(|(name, nodes)| {
                let metered = nodes.intersection(&metered);
                let apart = (metered.len() as usize).div_ceil(MOST_NODES).max(1);
                (name.to_owned(), metered.iter().step_by(apart).collect::<NodeSet>(), nodes)
            });
            Ok(profiles.collect::<Vec<_>>())
        });
        let mut all = BTreeMap::new();
        for (name, sample, nodes) in profiles.await? {
            let mut evidence = Evidence::default();
            if !sample.is_empty() {
                let scope = self.scope(sample, Interval::new(now - RECENT, now)).await?;
                let summed = self.sum(scope, evidence, |evidence, _, stretches, metered| {
                    evidence.add(stretches, &metered.whole);
                });
                evidence = summed.await?;
            }
            all.insert(name, (nodes, evidence));
        }
        Ok(all)
    }

    pub(super) async fn refresh_profiles(&self, now: Time) -> Result<(), Failure> {
        for (name, (_, evidence)) in self.evidence(now).await? {
            let Some(old) = self.profile_in_force(&name) else { continue };
            if let Some(new) = evidence.refresh(&old) {
                let [idle, was_idle, off, was_off] =
                    [new.idle, old.idle, new.off, old.off].map(|power| power.watts());
                self.set_profile(Actor::System, name.clone(), Some(new)).await?;
                tracing::info!(profile = name, idle, was_idle, off, was_off, "profile refreshed");
            }
        }
        Ok(())
    }

    /// `None` puts the site's own profile back in force.
    pub async fn set_profile(
        &self,
        actor: Actor,
        name: String,
        profile: Option<Profile>,
    ) -> Result<(), Failure> {
        let set = self.writer.run(move |ledger| {
            ledger.execute(&actor, Command::SetProfile { name, profile })?;
            Ok(ledger.now())
        });
        self.follow_site(set.await?).await
    }

    pub(super) fn profile_in_force(&self, name: &str) -> Option<Profile> {
        self.writer.roster().inventory.profile(name).cloned()
    }
}
