//! The store as openraft's state machine.

use std::io;

use futures::{Stream, TryStreamExt};
use openraft::RaftSnapshotBuilder;
use openraft::storage::{EntryResponder, RaftStateMachine};
use openraft::type_config::alias::{SnapshotMetaOf, SnapshotOf};

use super::{LogId, Membership, Types};
use crate::Error;
use crate::store::{Record, Store};
use crate::writer::Clerk;

pub type Meta = SnapshotMetaOf<Types>;
/// Only one that was received has records. The store is its own snapshot, and is read when sent.
pub type Snapshot = SnapshotOf<Types, Vec<Record>>;

#[derive(Clone)]
pub struct Machine(pub Clerk);

pub fn meta(store: &Store) -> Result<Meta, Error> {
    Ok(Meta { last_log_id: store.applied(), last_membership: store.group()?.membership })
}

impl RaftSnapshotBuilder<Types> for Machine {
    type SnapshotData = Vec<Record>;

    async fn build_snapshot(&mut self) -> io::Result<Snapshot> {
        Ok(Snapshot { meta: self.0.ask(|desk| meta(desk.store())).await?, snapshot: Vec::new() })
    }
}

impl RaftStateMachine<Types> for Machine {
    type SnapshotData = Vec<Record>;
    type SnapshotBuilder = Self;

    async fn applied_state(&mut self) -> io::Result<(Option<LogId>, Membership)> {
        let meta = self.build_snapshot().await?.meta;
        Ok((meta.last_log_id, meta.last_membership))
    }

    /// It does not wait: whoever hears of an entry can reach the store only behind it.
    async fn apply<Entries>(&mut self, mut entries: Entries) -> io::Result<()>
    where
        Entries: Stream<Item = io::Result<EntryResponder<Types>>> + Unpin + Send,
    {
        while let Some((entry, responder)) = entries.try_next().await? {
            self.0.tell(move |desk| desk.apply(&entry))?;
            responder.into_iter().for_each(|responder| responder.send(()));
        }
        Ok(())
    }

    async fn get_snapshot_builder(&mut self) -> Self {
        self.clone()
    }

    async fn install_snapshot(&mut self, meta: &Meta, records: Vec<Record>) -> io::Result<()> {
        let last = meta.last_log_id.ok_or_else(|| io::Error::other("the snapshot is empty"))?;
        self.0.ask(move |desk| desk.install(last, records)).await?;
        tracing::info!("caught up from a snapshot, to entry {}", last.index);
        Ok(())
    }

    async fn get_current_snapshot(&mut self) -> io::Result<Option<Snapshot>> {
        Ok(Some(self.build_snapshot().await?).filter(|it| it.meta.last_log_id.is_some()))
    }
}
