//! Has a majority put decisions on disk, and only then lets their effects out.

use std::sync::Arc;

use eridis_engine::{Reservation, Time, TokenDigest};
use tokio::sync::mpsc::Receiver;

use super::bearers::Bearer;
use super::outlet::{Outlet, Roster};
use crate::platform::PARCEL;
use crate::replicas::{Deposed, Term};
use crate::store::{Commit, Snapshot};

/// A commit stops taking in more batches once this many effects wait for it.
const LARGE_COMMIT: usize = 256;

/// Something that others may learn only once all that came before it is committed.
pub enum Effect {
    Changed(Arc<Reservation>),
    Roster(Roster),
    /// `None` revokes the token.
    Token(TokenDigest, Option<Bearer>),
    /// The time by which tokens expire.
    Time(Time),
    /// Some nodes may have to be switched, or a second has passed.
    Power,
    Reply(Box<dyn FnOnce(&mut Outlet) + Send>),
}

#[derive(Default)]
pub struct Batch {
    pub commit: Commit,
    pub effects: Vec<Effect>,
    /// The state after `commit`.
    pub snapshot: Option<Snapshot>,
}

impl Batch {
    pub fn is_empty(&self) -> bool {
        self.commit.size() == 0 && self.effects.is_empty() && self.snapshot.is_none()
    }
}

/// Commits all waiting batches as one, over and over. One commit is under way at a time, so each
/// lies right on the one that it was decided on.
pub async fn run(mut batches: Receiver<Batch>, term: &Term) -> Result<(), Deposed> {
    while let Some(mut batch) = batches.recv().await {
        while batch.snapshot.is_none()
            && batch.effects.len() < LARGE_COMMIT
            && batch.commit.size() < PARCEL
            && let Ok(later) = batches.try_recv()
        {
            batch.commit.append(later.commit);
            batch.effects.extend(later.effects);
            batch.snapshot = later.snapshot;
        }
        commit(batch, term).await?;
    }
    Ok(())
}

/// With nothing to keep, a majority still has to confirm that what was read is current.
async fn commit(batch: Batch, term: &Term) -> Result<(), Deposed> {
    let (Batch { commit, effects, snapshot }, leader) = (batch, term.leader());
    match commit.size() {
        0 => term.confirm().await?,
        _ => term.append(commit.into()).await?,
    }
    Ok(term.replica().clerk().tell(move |desk| desk.release(leader, effects, snapshot))?)
}
