//! Keeps every peer greeted: soon after a change or a failure, and otherwise seldom.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use eridis_engine::{PeerName, SiteId};
use futures::future::join_all;
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::{sleep, timeout};

use super::{Peers, Roll};

const HEARTBEAT: Duration = Duration::from_secs(60);
const FIRST_RETRY: Duration = Duration::from_secs(1);
/// Bounds how often two sites can prompt each other.
const LEAST_PAUSE: Duration = Duration::from_millis(100);

impl Peers {
    pub async fn run(self) {
        let mut roster = self.0.writer.roster_changes();
        let (mut before, mut site_before) = (Arc::<Roll>::default(), Arc::default());
        let (mut tasks, mut greeters) = (JoinSet::new(), HashMap::<SiteId, AbortHandle>::new());
        let (replica, mut replicas_before) = (self.0.writer.term().replica(), Vec::new());
        loop {
            let replicas = replica.view().addresses.clone();
            let (roll, site) = {
                let roster = roster.borrow_and_update();
                (roster.peers.clone(), roster.inventory.clone())
            };
            let is_linked = |id: &SiteId| roll.by_id(*id).is_some_and(|(_, peer)| !peer.revoked);
            greeters.extract_if(|id, _| !is_linked(id)).for_each(|(_, greeter)| greeter.abort());
            self.links().retain(|id, _| is_linked(id));
            while tasks.try_join_next().is_some() {}

            // Whoever approved a site introduces it. If all who hear of it did, each join would
            // cost the square of the federation's size.
            let is_news = !Arc::ptr_eq(&site, &site_before)
                || !approved(&roll).eq(approved(&before))
                || replicas != replicas_before;
            for (name, peer) in roll.linked() {
                let id = peer.card.id;
                if greeters.contains_key(&id) && (is_news || before.listed.get(name) != Some(peer))
                {
                    self.link(id).nudge.notify_one();
                }
                let greeter = || tasks.spawn(self.clone().keep_greeting(name.clone(), id));
                greeters.entry(id).or_insert_with(greeter);
            }
            (before, site_before, replicas_before) = (roll, site, replicas);
            tokio::select! {
                changed = roster.changed() => if changed.is_err() { return },
                _ = replica.until(|view| view.addresses != replicas_before) => {}
            }
        }
    }

    /// Brings the health of every peer up to date, and that of the sites which they introduce.
    pub async fn greet_all(&self) {
        let known = self.roll();
        join_all(known.linked().map(|(name, _)| self.greet(name))).await;
        let roll = self.roll();
        let new = roll.linked().filter(|(name, _)| !known.listed.contains_key(*name));
        join_all(new.map(|(name, _)| self.greet(name))).await;
    }

    async fn keep_greeting(self, name: PeerName, id: SiteId) {
        let mut retry = FIRST_RETRY;
        loop {
            let pause;
            (pause, retry) = match self.greet(&name).await {
                Ok(()) => (HEARTBEAT, FIRST_RETRY),
                Err(_) => (retry, HEARTBEAT.min(retry * 2)),
            };
            sleep(LEAST_PAUSE).await;
            // Either way it is time to greet.
            let _ = timeout(pause, self.link(id).nudge.notified()).await;
        }
    }
}

fn approved(roll: &Roll) -> impl Iterator<Item = SiteId> {
    roll.linked().filter(|(_, peer)| peer.approved).map(|(_, peer)| peer.card.id)
}
