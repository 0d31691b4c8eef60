//! A tree as it stood at one commit. sled has no snapshots, so each later commit first saves what
//! it is about to overwrite.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use itertools::Itertools;
use sled::IVec;

use super::{Disk, FIRST_KEY, Record, explain, joined};
use crate::Error;
use crate::directory::Directory;

const CHUNKS_AT_ONCE: usize = 256;

/// What each changed chunk held when the export began. `None` for one that is new.
#[derive(Default)]
pub(super) struct Overwritten(Mutex<BTreeMap<IVec, Option<IVec>>>);

impl Overwritten {
    pub fn keep(&self, key: &IVec, old: &Option<IVec>) {
        self.lock().entry(key.clone()).or_insert_with(|| old.clone());
    }

    fn lock(&self) -> MutexGuard<'_, BTreeMap<IVec, Option<IVec>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Records in the order of their keys. Reading them blocks.
pub struct Export(Box<dyn Iterator<Item = Result<Record, Error>> + Send>);

impl Export {
    pub(super) fn new(db: Disk, directory: Arc<Directory>, overwritten: Arc<Overwritten>) -> Self {
        let mut next = Some(IVec::from(FIRST_KEY));
        let pages = std::iter::from_fn(move || {
            let page = page(&db, &overwritten, next.take()?);
            Some(page.map(|(chunks, rest)| {
                next = rest;
                chunks
            }))
        });
        let records = joined(pages.flatten_ok());
        Self(Box::new(records.map(move |record| record.map_err(|it| explain(&directory, it)))))
    }

    pub fn retaining(self, is_kept: impl Fn(&Vec<u8>) -> bool + Send + 'static) -> Self {
        Self(Box::new(self.0.filter_ok(move |(key, _)| is_kept(key))))
    }
}

impl Iterator for Export {
    type Item = Result<Record, Error>;

    fn next(&mut self) -> Option<Self::Item> {
        self.0.next()
    }
}

/// Some chunks, and the key at which the rest begin.
type Page = (BTreeMap<IVec, IVec>, Option<IVec>);

/// The tree is read first, so any change that shows in it has been saved by then.
fn page(db: &Disk, overwritten: &Overwritten, from: IVec) -> sled::Result<Page> {
    let mut chunks: BTreeMap<_, _> =
        db.from(&from).take(CHUNKS_AT_ONCE).collect::<sled::Result<_>>()?;
    let is_full = chunks.len() == CHUNKS_AT_ONCE;
    let rest = if is_full { chunks.pop_last().map(|(key, _)| key) } else { None };
    let overwritten = overwritten.lock();
    let changed = overwritten.range(from..);
    for (key, old) in changed.take_while(|(key, _)| rest.as_ref().is_none_or(|rest| *key < rest)) {
        match old {
            Some(old) => chunks.insert(key.clone(), old.clone()),
            None => chunks.remove(key),
        };
    }
    Ok((chunks, rest))
}
