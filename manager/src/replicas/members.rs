//! Adding and removing replicas, one at a time. A new one has no vote until it has caught up.

use std::collections::BTreeSet;
use std::time::Duration;

use futures::future::join_all;
use itertools::Itertools;
use openraft::async_runtime::WatchReceiver;
use openraft::errors::{ClientWriteError, RaftError};
use openraft::{ChangeMembers, Instant, Precondition};
use tokio::time::{sleep, timeout};

use super::view::is_within;
use super::wire::Request;
use super::{Member, Replica, ReplicaId, SILENCE};
use crate::directory::ROOM_FOR_TICKS;
use crate::error::Failure;
use crate::platform::BEAT;
use crate::store::{Group, index_of};

/// Five, and room to replace two of them.
const MOST_REPLICAS: usize = 7;
/// In entries. A replica that is further behind would hold commits up if it had a vote.
const CAUGHT_UP: u64 = 100;

#[derive(Debug, thiserror::Error, strum::IntoStaticStr)]
#[strum(serialize_all = "SCREAMING_SNAKE_CASE")]
pub enum ReplicaRefusal {
    #[error("no replica has that id or address; `eridis replica list` shows them")]
    UnknownReplica,
    #[error("several replicas have had that address; give the id from `eridis replica list`")]
    AmbiguousReplica,
    #[error("that is the site's only replica; add another before you remove it")]
    LastReplica,
    #[error(
        "too few of the others answer to make a majority without it; first bring back or remove \
         those that are silent"
    )]
    NeededForMajority,
    #[error("the site has {MOST_REPLICAS} replicas already; remove one first")]
    TooManyReplicas,
    #[error(
        "the site already has a replica at {0}. If this one replaces it, run `eridis replica \
         remove {0}`, and join again with the same invitation"
    )]
    AddressTaken(String),
    #[error("another replica is being added or removed; try again in a moment")]
    ReplicasChanging,
    #[error(
        "the invitation has been used, has expired or is not this site's; `eridis replica invite` \
         prints a new one"
    )]
    BadInvitation,
}

/// A replica, as the leader sees it.
pub struct Standing {
    pub id: ReplicaId,
    pub member: Member,
    pub leads: bool,
    pub votes: bool,
    pub answers: bool,
    /// `None` if this leader has never heard it.
    pub silent_for: Option<Duration>,
    /// In entries.
    pub behind: u64,
}

impl Replica {
    /// On a follower, none of the others seems to answer.
    pub fn standings(&self) -> Vec<Standing> {
        let metrics = self.0.metrics.borrow_watched();
        let membership = &metrics.membership_config;
        let standing = |(&id, member): (&ReplicaId, &Member)| {
            let is_own = id == self.id();
            let heard = metrics.heartbeat.as_ref().and_then(|all| *all.get(&id)?);
            let has = metrics.replication.as_ref().and_then(|all| *all.get(&id)?);
            let behind = index_of(metrics.last_applied).saturating_sub(index_of(has));
            Standing {
                id,
                member: member.clone(),
                leads: metrics.current_leader == Some(id),
                votes: membership.voter_ids().contains(&id),
                answers: is_own || has.is_some() && is_within(heard, BEAT * SILENCE),
                silent_for: if is_own {
                    Some(Duration::ZERO)
                } else {
                    heard.map(|at| at.elapsed())
                },
                behind: if is_own { 0 } else { behind },
            }
        };
        membership.nodes().map(standing).collect()
    }

    /// Refuses a newcomer in another's place, whose vote would count in every majority and never
    /// come. One address in common proves nothing: hosts' bridges for containers often have the same.
    pub fn check_place(&self, id: ReplicaId, member: &Member) -> Result<(), ReplicaRefusal> {
        let new = &member.addresses;
        for other in self.standings().into_iter().filter(|other| other.id != id) {
            let old = &other.member.addresses;
            let common = old.iter().filter(|address| new.contains(address)).collect_vec();
            let is_same_host = common.len() == old.len().min(new.len())
                || !other.answers && old.first() == new.first();
            if is_same_host && let Some(&address) = common.first() {
                return Err(ReplicaRefusal::AddressTaken(address.clone()));
            }
        }
        Ok(())
    }

    /// Starts copying the journal to a new replica. Repeating it does no harm.
    pub async fn admit(&self, id: ReplicaId, member: Member) -> Result<(), Failure> {
        let group = self.group().await?;
        let others = group.membership.nodes().filter(|(other, _)| **other != id);
        if group.removed.contains(&id) {
            Err(ReplicaRefusal::BadInvitation.into())
        } else if others.count() >= MOST_REPLICAS {
            Err(ReplicaRefusal::TooManyReplicas.into())
        } else {
            self.change(&group, ChangeMembers::SetNodes([(id, member)].into())).await
        }
    }

    /// By its id or its address.
    pub fn find(&self, typed: &str) -> Result<Standing, ReplicaRefusal> {
        let typed = typed.trim().to_ascii_lowercase();
        let is_meant =
            |it: &Standing| it.id.to_string() == typed || it.member.addresses.contains(&typed);
        let meant = self.standings().into_iter().filter(is_meant).at_most_one();
        meant.map_err(|_| ReplicaRefusal::AmbiguousReplica)?.ok_or(ReplicaRefusal::UnknownReplica)
    }

    pub fn check_removal(&self, id: ReplicaId) -> Result<(), ReplicaRefusal> {
        let rest = self.standings().into_iter().filter(|it| it.votes && it.id != id).collect_vec();
        match rest.iter().filter(|it| it.answers).count() {
            _ if rest.is_empty() => Err(ReplicaRefusal::LastReplica),
            answering if answering * 2 <= rest.len() => Err(ReplicaRefusal::NeededForMajority),
            _ => Ok(()),
        }
    }

    pub async fn remove(&self, id: ReplicaId) -> Result<(), Failure> {
        let (group, ids) = (self.group().await?, BTreeSet::from([id]));
        self.check_removal(id)?;
        let change = match group.membership.voter_ids().contains(&id) {
            true => ChangeMembers::RemoveVoters(ids),
            false => ChangeMembers::RemoveNodes(ids),
        };
        self.change(&group, change).await
    }

    /// A replica asks for its own vote, and tells its own address, until it sees that it has both.
    /// So no change of leader leaves that half done, and one that was removed finds out.
    pub(super) async fn keep_enlisted(&self) {
        let (id, own) = (self.id(), &self.0.member);
        loop {
            // To stand for election, it must be able to store its vote.
            self.0.raft.runtime_config().elect(self.room() >= ROOM_FOR_TICKS);
            let view = self.view();
            let is_settled = view.is_voter(id) && view.membership.get_node(&id) == Some(own);
            if view.leader.is_some_and(|leader| leader.node_id == id) && view.is_voter(id) {
                if !is_settled && let Err(why) = self.enlist(id, own.clone()).await {
                    tracing::debug!("this replica's address is not yet recorded: {why}");
                }
            } else if !is_settled || view.leader.is_none() {
                let others = view.membership.nodes().filter(|(other, _)| **other != id);
                let letters = others.map(|(&other, member)| {
                    self.0.courier.send((other, member), Request::Enlist(own.clone()), 0)
                });
                // Those that did not get through are sent again.
                let _ = timeout(BEAT * SILENCE, join_all(letters.collect_vec())).await;
            }
            // It has to wake for the disk's room in any case.
            let _ =
                timeout(BEAT * if is_settled { 10 } else { 2 }, self.until(|new| *new != *view))
                    .await;
        }
    }

    pub(super) async fn enlist(&self, id: ReplicaId, member: Member) -> Result<(), String> {
        let known = self.standings().into_iter().find(|it| it.id == id);
        let Some(known) = known.filter(|_| self.0.raft.is_leader()) else { return Ok(()) };
        let change = if known.member != member {
            ChangeMembers::SetNodes([(id, member)].into())
        } else if !known.votes && known.answers && known.behind <= CAUGHT_UP {
            ChangeMembers::AddVoterIds([id].into())
        } else {
            return Ok(());
        };
        let changed = async {
            let group = self.group().await?;
            if group.removed.contains(&id) { Ok(()) } else { self.change(&group, change).await }
        };
        changed.await.map_err(|failure| failure.to_string())
    }

    pub(super) async fn group(&self) -> Result<Group, Failure> {
        self.clerk().ask(|desk| desk.store().group()).await.map_err(|_| Failure::Stopping)
    }

    /// It is made only if the replicas are still `group`.
    async fn change(
        &self,
        group: &Group,
        change: ChangeMembers<ReplicaId, Member>,
    ) -> Result<(), Failure> {
        use ClientWriteError::{ChangeMembershipError, PreconditionFailed};
        let last_membership_log_id = *group.membership.log_id();
        let unchanged = [Precondition::LastMembershipLogId { last_membership_log_id }];
        let changed = self.0.raft.change_membership_if(change, false, unchanged);
        match timeout(BEAT * SILENCE * 2, changed).await {
            Ok(Ok(_)) => Ok(()),
            Ok(Err(RaftError::APIError(ChangeMembershipError(_) | PreconditionFailed(_)))) => {
                // By the caller's next try, the other change is likely to be over.
                sleep(BEAT).await;
                Err(ReplicaRefusal::ReplicasChanging.into())
            }
            _ => Err(Failure::Stopping),
        }
    }
}
