//! In place of sled: a disk that keeps only what was synced, and perhaps a little more.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::Path;
use std::sync::{Arc, Mutex};

use sled::IVec;

use super::scheduler;
use super::world::with;
use crate::Error;
use crate::directory::Directory;

pub type Chunks = std::vec::IntoIter<sled::Result<(IVec, IVec)>>;
type Changes = Vec<(IVec, Option<IVec>)>;

#[derive(Clone, Default)]
pub struct Disk(Arc<Mutex<Platter>>);

#[derive(Default)]
struct Platter {
    chunks: BTreeMap<IVec, IVec>,
    /// What undoes each write since the last sync.
    unsynced: Vec<Changes>,
    /// The host loses power after this many more writes and syncs.
    fuse: Option<u32>,
}

impl Disk {
    pub fn open(_: &Directory, _: &Path) -> Result<Self, Error> {
        Ok(with(|world| world.hosts[scheduler::place()].disk.clone()))
    }

    pub fn get(&self, key: &[u8]) -> sled::Result<Option<IVec>> {
        Ok(self.0.lock().unwrap().chunks.get(key).cloned())
    }

    pub fn range(&self, keys: Range<Vec<u8>>) -> Chunks {
        self.read(&keys.start, |key| *key < *keys.end)
    }

    pub fn from(&self, first: &[u8]) -> Chunks {
        self.read(first, |_| true)
    }

    pub fn scan_prefix(&self, prefix: &[u8]) -> Chunks {
        self.read(prefix, |key| key.starts_with(prefix))
    }

    pub fn apply(&self, changes: Changes) -> sled::Result<()> {
        let mut platter = self.0.lock().unwrap();
        let undo = platter.change(changes);
        platter.unsynced.push(undo);
        drop(platter);
        self.burn()
    }

    pub fn sync(&self) -> sled::Result<()> {
        self.0.lock().unwrap().unsynced.clear();
        self.burn()
    }

    pub fn set_fuse(&self, fuse: Option<u32>) {
        self.0.lock().unwrap().fuse = fuse;
    }

    /// Gives how many writes are lost.
    pub fn lose_power(&self) -> usize {
        let mut platter = self.0.lock().unwrap();
        let kept = if fastrand::bool() { 0 } else { fastrand::usize(..=platter.unsynced.len()) };
        let lost = std::mem::take(&mut platter.unsynced).split_off(kept);
        platter.fuse = None;
        lost.into_iter().rev().map(|undo| platter.change(undo)).count()
    }

    fn burn(&self) -> sled::Result<()> {
        let left = self.0.lock().unwrap().fuse.as_mut().map(|fuse| {
            *fuse = fuse.saturating_sub(1);
            *fuse
        });
        if left == Some(0) {
            super::faults::crash(scheduler::place());
            return Err(std::io::Error::other("the power is gone").into());
        }
        Ok(())
    }

    fn read(&self, first: &[u8], goes_on: impl Fn(&[u8]) -> bool) -> Chunks {
        let platter = self.0.lock().unwrap();
        let found = platter.chunks.range(IVec::from(first)..).take_while(|(key, _)| goes_on(key));
        Vec::from_iter(found.map(|(key, chunk)| Ok((key.clone(), chunk.clone())))).into_iter()
    }
}

impl Platter {
    fn change(&mut self, changes: Changes) -> Changes {
        let swap = |(key, new): (IVec, Option<IVec>)| match new {
            Some(new) => (key.clone(), self.chunks.insert(key, new)),
            None => (key.clone(), self.chunks.remove(&key)),
        };
        changes.into_iter().map(swap).collect()
    }
}
