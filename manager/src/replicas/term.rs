//! One spell of this replica as the leader.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;

use openraft::ReadPolicy;
use openraft::async_runtime::WatchReceiver;
use openraft::errors::ClientWriteError;
use openraft::impls::ProgressResponder;
use tokio::time::{sleep, timeout};

use super::view::{is_alone, is_backed};
use super::{LEASE, LOYALTY, LeaderId, Replica, SILENCE};
use crate::platform::BEAT;
use crate::store::Commit;

/// The term is over. What was being committed may or may not have been.
pub struct Deposed;

impl<Cause: std::error::Error> From<Cause> for Deposed {
    fn from(_: Cause) -> Self {
        Self
    }
}

#[derive(Clone)]
pub struct Term {
    replica: Replica,
    leader: LeaderId,
}

impl Replica {
    /// Waits until this replica leads, and has applied every entry that was ever proposed before.
    pub async fn elected(&self) -> Term {
        loop {
            self.until(|view| view.leader.is_some_and(|it| it.node_id == self.id())).await;
            if let Ok(Ok(blank)) = timeout(BEAT * SILENCE, self.0.raft.write_blank()).await {
                return Term { replica: self.clone(), leader: blank.log_id.leader_id };
            }
            sleep(BEAT / 4).await;
        }
    }

    /// Spares the site an election, when its leader is stopped on purpose.
    pub(super) async fn hand_over(&self) {
        let heir = self.standings().into_iter().filter(|it| it.votes && it.answers && !it.leads);
        if let Some(heir) = heir.min_by_key(|it| it.behind)
            && self.0.raft.trigger().transfer_leader(heir.id).await.is_ok()
        {
            let replaced = self.until(|view| view.leader.is_none_or(|it| it.node_id != self.id()));
            // Either way it is time to go.
            let _ = timeout(BEAT * LOYALTY, replaced).await;
        }
    }
}

impl Term {
    pub fn replica(&self) -> &Replica {
        &self.replica
    }

    pub fn leader(&self) -> LeaderId {
        self.leader
    }

    pub async fn over(&self) -> Deposed {
        tokio::select! {
            biased;
            _ = self.replica.until(|view| view.leader != Some(self.leader)) => Deposed,
            () = self.replica.clerk().ended() => Deposed,
        }
    }

    /// Returns once a majority has `commit` on disk. Raft takes it only in this term, so a decision
    /// never lands on another leader's entries.
    pub async fn append(&self, commit: Arc<Commit>) -> Result<(), Deposed> {
        loop {
            let (responder, outcome) = ProgressResponder::complete_only();
            let write = self.replica.0.raft.write(commit.clone());
            write.with_leader(self.leader).responder(responder).await?;
            match outcome.await? {
                Ok(_) => return Ok(()),
                // If the term goes on, the majority is only late, and the entry was not taken.
                Err(ClientWriteError::ForwardToLeader(_)) => sleep(BEAT / 4).await,
                Err(_) => return Err(Deposed),
            }
        }
    }

    /// Returns once a majority has said, after this call, that the term goes on. It trusts no clock.
    pub async fn confirm(&self) -> Result<(), Deposed> {
        #[cfg(test)]
        if crate::simulated::planted::Planted::StaleLeader.is_on() {
            return Ok(());
        }
        if self.holds_lease() && is_alone(&self.replica.0.metrics.borrow_watched()) {
            return Ok(());
        }
        loop {
            match self.replica.0.raft.ensure_linearizable(ReadPolicy::ReadIndex).await {
                Ok(read) if *read.committed_leader_id() == self.leader => return Ok(()),
                Ok(_) => return Err(Deposed),
                Err(_) => sleep(BEAT / 4).await,
            }
        }
    }

    /// Whether no other replica can have been elected yet.
    pub fn holds_lease(&self) -> bool {
        #[cfg(test)]
        if crate::simulated::planted::Planted::StaleLeader.is_on() {
            return true;
        }
        let metrics = self.replica.0.metrics.borrow_watched();
        metrics.vote.leader_id == self.leader && is_backed(&metrics, BEAT * LEASE)
    }

    /// Lets `work` go on only under the lease. After the term it never does.
    pub async fn fence<T>(&self, work: impl Future<Output = T>) -> T {
        let mut work = pin!(work);
        loop {
            let step = poll_fn(|context| match self.holds_lease() {
                true => work.as_mut().poll(context).map(Some),
                false => Poll::Ready(None),
            });
            match step.await {
                Some(done) => return done,
                None => sleep(BEAT).await,
            }
        }
    }
}
