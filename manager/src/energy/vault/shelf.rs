//! Compressed readings, in a file for each hour. sled would take twice the space, and never free it.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::Hour;
use crate::directory;

/// Where some bytes lie on the shelf.
#[derive(Serialize, Deserialize)]
pub struct Place {
    hour: Hour,
    offset: u64,
    length: usize,
    checksum: u32,
}

pub struct Shelf {
    folder: PathBuf,
    /// What is to be added to each file, and at which offset.
    staged: BTreeMap<Hour, (u64, Vec<u8>)>,
}

impl Shelf {
    pub fn open(folder: PathBuf) -> io::Result<Self> {
        directory::create(&folder)?;
        Ok(Self { folder, staged: BTreeMap::new() })
    }

    /// The bytes are there after the next [`Self::sync`].
    pub fn stage(&mut self, hour: Hour, bytes: &[u8]) -> Place {
        let path = self.path(hour);
        let fresh = || (path.metadata().map_or(0, |file| file.len()), Vec::new());
        let (end, staged) = self.staged.entry(hour).or_insert_with(fresh);
        let offset = *end + staged.len() as u64;
        staged.extend(bytes);
        Place { hour, offset, length: bytes.len(), checksum: crc32fast::hash(bytes) }
    }

    pub fn sync(&mut self) -> io::Result<()> {
        for (hour, (offset, bytes)) in std::mem::take(&mut self.staged) {
            let file = directory::private().open(self.path(hour))?;
            file.write_all_at(&bytes, offset)?;
            file.sync_data()?;
        }
        File::open(&self.folder)?.sync_all()
    }

    /// `None` if the bytes are lost, which costs only their own time its coverage.
    pub fn read(&self, place: &Place) -> Option<Vec<u8>> {
        let (path, mut bytes) = (self.path(place.hour), vec![0; place.length]);
        let read = File::open(&path).and_then(|file| file.read_exact_at(&mut bytes, place.offset));
        let is_whole = read.is_ok() && crc32fast::hash(&bytes) == place.checksum;
        if !is_whole {
            tracing::warn!("some readings in {} are missing or damaged", path.display());
        }
        is_whole.then_some(bytes)
    }

    pub fn remove_before(&self, first_kept: Hour) -> io::Result<()> {
        for entry in fs::read_dir(&self.folder)? {
            let entry = entry?;
            let hour = entry.file_name().to_str().and_then(|name| name.parse().ok()).map(Hour);
            if hour.is_some_and(|hour| hour < first_kept) {
                fs::remove_file(entry.path())?;
            }
        }
        Ok(())
    }

    fn path(&self, hour: Hour) -> PathBuf {
        self.folder.join(hour.0.to_string())
    }
}
