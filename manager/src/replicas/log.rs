//! The journal as openraft's log.

use std::collections::VecDeque;
use std::fmt::Debug;
use std::io;
use std::ops::{Bound, Range, RangeBounds};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use openraft::storage::{IOFlushed, RaftLogStorage};
use openraft::{EntryPayload, LogState, RaftLogReader};

use super::{Entry, LogId, Types, Vote};
use crate::platform::PARCEL;
use crate::store::index_of;
use crate::writer::Clerk;

/// Enough for a replica that keeps up. Older entries are read from the store.
const RECENT_ENTRIES: usize = 32;

#[derive(Clone)]
pub struct Log {
    clerk: Clerk,
    recent: Arc<Mutex<Recent>>,
}

struct Recent {
    vote: Option<Vote>,
    /// With no hole, up to the last.
    entries: VecDeque<Entry>,
}

impl Log {
    pub fn new(clerk: Clerk, vote: Option<Vote>) -> Self {
        Self { clerk, recent: Arc::new(Mutex::new(Recent { vote, entries: VecDeque::new() })) }
    }

    fn recent(&self) -> MutexGuard<'_, Recent> {
        self.recent.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Stops after the entry that brings it to `most` bytes.
    async fn read(&self, indexes: Range<u64>, most: usize) -> io::Result<Vec<Entry>> {
        let mut size = 0;
        let mut has_room = move |entry: &Entry| {
            let before = size;
            if let EntryPayload::Normal(commit) = &entry.payload {
                size += commit.size();
            }
            before < most
        };
        {
            let entries = &self.recent().entries;
            if entries.front().is_some_and(|first| first.log_id.index <= indexes.start) {
                let wanted = entries.iter().filter(|entry| indexes.contains(&entry.log_id.index));
                return Ok(wanted.take_while(|entry| has_room(entry)).cloned().collect());
            }
        }
        let stored = self.clerk.ask(move |desk| {
            let entries = desk.store().entries(indexes);
            entries.take_while(|entry| entry.as_ref().map_or(true, &mut has_room)).collect()
        });
        stored.await
    }
}

impl RaftLogReader<Types> for Log {
    async fn try_get_log_entries<R: RangeBounds<u64> + Clone + Debug + Send>(
        &mut self,
        range: R,
    ) -> io::Result<Vec<Entry>> {
        let start = match range.start_bound() {
            Bound::Included(&start) => start,
            Bound::Excluded(&before) => before + 1,
            Bound::Unbounded => 0,
        };
        let end = match range.end_bound() {
            Bound::Included(&last) => last.saturating_add(1),
            Bound::Excluded(&end) => end,
            Bound::Unbounded => u64::MAX,
        };
        self.read(start..end, usize::MAX).await
    }

    async fn limited_get_log_entries(&mut self, start: u64, end: u64) -> io::Result<Vec<Entry>> {
        self.read(start..end, PARCEL).await
    }

    async fn read_vote(&mut self) -> io::Result<Option<Vote>> {
        Ok(self.recent().vote)
    }
}

impl RaftLogStorage<Types> for Log {
    type LogReader = Self;

    async fn get_log_state(&mut self) -> io::Result<LogState<Types>> {
        self.clerk.ask(|desk| desk.store().log_state()).await
    }

    async fn get_log_reader(&mut self) -> Self {
        self.clone()
    }

    async fn save_vote(&mut self, vote: &Vote) -> io::Result<()> {
        let vote = *vote;
        self.clerk.ask(move |desk| desk.store().save_vote(&vote)).await?;
        self.recent().vote = Some(vote);
        Ok(())
    }

    async fn append<I>(&mut self, entries: I, synced: IOFlushed<Types>) -> io::Result<()>
    where
        I: IntoIterator<Item = Entry> + Send,
        I::IntoIter: Send,
    {
        let (entries, mut recent) = (Vec::from_iter(entries), self.recent());
        let kept = &mut recent.entries;
        for entry in &entries {
            // A snapshot has come in between.
            if kept.back().is_some_and(|last| last.log_id.index + 1 != entry.log_id.index) {
                kept.clear();
            }
            kept.push_back(entry.clone());
        }
        kept.drain(..kept.len().saturating_sub(RECENT_ENTRIES));
        self.clerk
            .tell(move |desk| desk.store().append(&entries).map(|()| synced.io_completed(Ok(()))))
    }

    async fn truncate_after(&mut self, last: Option<LogId>) -> io::Result<()> {
        self.recent().entries.retain(|entry| entry.log_id.index <= index_of(last));
        self.clerk.tell(move |desk| desk.store().truncate_after(last))
    }

    async fn purge(&mut self, last: LogId) -> io::Result<()> {
        self.recent().entries.retain(|entry| entry.log_id.index > last.index);
        self.clerk.tell(move |desk| desk.store().purge(last))
    }
}
