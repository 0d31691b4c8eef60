//! Who leads, as far as this replica can tell.

use std::sync::Arc;
use std::time::Duration;

use itertools::Itertools;
use openraft::async_runtime::WatchReceiver;
use openraft::type_config::alias::SerdeInstantOf;
use openraft::{Instant, RaftMetrics, ServerState};
use tokio::sync::watch;
use tokio::time::timeout;

use super::{LeaderId, Member, Membership, Replica, ReplicaId, SILENCE, Types};
use crate::platform::BEAT;

#[derive(Default, PartialEq)]
pub struct View {
    /// One that has been heard lately, or this replica if it has lately heard a majority.
    pub leader: Option<LeaderId>,
    pub membership: Arc<Membership>,
    /// Of the replicas that vote, the first of each first. A single manager has none to tell.
    pub addresses: Vec<String>,
}

impl View {
    pub fn leading_member(&self) -> Option<(ReplicaId, &Member)> {
        let id = self.leader?.node_id;
        Some((id, self.membership.get_node(&id)?))
    }

    pub fn is_voter(&self, id: ReplicaId) -> bool {
        self.membership.voter_ids().any(|voter| voter == id)
    }

    fn of(metrics: &RaftMetrics<Types>) -> Self {
        let is_heard = match metrics.current_leader {
            Some(id) if id == metrics.id => is_backed(metrics, BEAT * SILENCE),
            Some(_) => is_within(metrics.last_leader_contact, BEAT * SILENCE),
            None => false,
        };
        let membership = metrics.membership_config.clone();
        let voters = membership.voter_ids().filter_map(|id| membership.get_node(&id)).collect_vec();
        let numbered = voters.iter().flat_map(|voter| voter.addresses.iter().enumerate());
        let addresses = numbered.sorted_by_key(|(place, _)| *place).map(|(_, it)| it.clone());
        let addresses = if voters.len() > 1 { addresses.unique().collect() } else { Vec::new() };
        Self { leader: is_heard.then_some(metrics.vote.leader_id), membership, addresses }
    }
}

/// Whether this replica leads, and a majority has said so within `age`.
pub fn is_backed(metrics: &RaftMetrics<Types>, age: Duration) -> bool {
    metrics.state == ServerState::Leader
        && (is_alone(metrics) || is_within(metrics.last_quorum_acked, age))
}

/// Whether no other replica has a vote, nor can have had one.
pub fn is_alone(metrics: &RaftMetrics<Types>) -> bool {
    let memberships = [&metrics.membership_config, &metrics.committed_membership_config];
    memberships.iter().all(|membership| membership.voter_ids().eq([metrics.id]))
}

pub fn is_within(time: Option<SerdeInstantOf<Types>>, age: Duration) -> bool {
    time.is_some_and(|time| time.elapsed() < age)
}

impl Replica {
    pub fn view(&self) -> Arc<View> {
        self.0.view.borrow().clone()
    }

    /// Resolves once `holds` does, and never if the replica stops first.
    pub async fn until(&self, holds: impl Fn(&View) -> bool) -> Arc<View> {
        let mut views = self.0.view.clone();
        let found = views.wait_for(|view| holds(view)).await.map(|view| view.clone());
        match found {
            Ok(view) => view,
            Err(_) => std::future::pending().await,
        }
    }

    pub(super) async fn keep_view(&self, views: watch::Sender<Arc<View>>) {
        // The first changes with every entry, and is followed only while there is no leader.
        let (mut all, mut roles) = (self.0.raft.metrics(), self.0.raft.server_metrics());
        let mut is_running = true;
        while is_running {
            let view = View::of(&all.borrow_and_update());
            let has_leader = view.leader.is_some();
            self.publish(&views, view);
            let changed =
                async { if has_leader { roles.changed().await } else { all.changed().await } };
            is_running = !matches!(timeout(BEAT * 3, changed).await, Ok(Err(_)));
        }
        views.send_replace(Arc::default());
    }

    fn publish(&self, views: &watch::Sender<Arc<View>>, view: View) {
        let before = self.view();
        if view.leader != before.leader && view.membership.nodes().count() > 1 {
            match view.leading_member() {
                Some((id, _)) if id == self.id() => tracing::info!("this replica, {id}, leads"),
                Some((id, at)) => tracing::info!("{id} leads, at {}", at.addresses.join(", ")),
                None => tracing::warn!("there is no leader that this replica can reach"),
            }
        }
        if view != *before {
            views.send_replace(view.into());
        }
    }
}
