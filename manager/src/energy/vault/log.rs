//! Readings that are durable but not yet compressed. A file of its own spares sled the churn.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::path::Path;

use eridis_energy::{Meter, Reading};
use eridis_engine::NodeId;

use crate::directory;

/// Good readings of one meter.
pub type Entry = (NodeId, Meter, Vec<Reading>);

/// Each sync adds one frame: a length, a checksum and entries.
pub struct Log {
    file: File,
    unsynced: Vec<u8>,
}

impl Log {
    /// Also gives what the log holds. A last frame that a crash tore was never acknowledged.
    pub fn open(path: &Path) -> io::Result<(Self, Vec<Entry>)> {
        let mut file = directory::private().open(path)?;
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes)?;
        let (mut rest, mut entries) = (bytes.as_slice(), Vec::new());
        while let Some((mut frame, after)) = split_frame(rest) {
            while !frame.is_empty() {
                entries.push(rmp_serde::from_read(&mut frame).map_err(io::Error::other)?);
            }
            rest = after;
        }
        if !rest.is_empty() {
            tracing::warn!("{} ends in {} bytes that are not readings", path.display(), rest.len());
        }
        let mut log = Self { file, unsynced: Vec::new() };
        log.truncate((bytes.len() - rest.len()) as u64)?;
        Ok((log, entries))
    }

    pub fn push(&mut self, entry: &Entry) {
        super::encode_into(&mut self.unsynced, entry);
    }

    pub fn sync(&mut self) -> io::Result<()> {
        if self.unsynced.is_empty() {
            return Ok(());
        }
        let header = [self.unsynced.len() as u32, crc32fast::hash(&self.unsynced)];
        self.file.write_all(header.map(u32::to_be_bytes).as_flattened())?;
        self.file.write_all(&self.unsynced)?;
        self.unsynced.clear();
        self.file.sync_data()
    }

    pub fn clear(&mut self) -> io::Result<()> {
        self.unsynced.clear();
        self.truncate(0)
    }

    fn truncate(&mut self, length: u64) -> io::Result<()> {
        self.file.set_len(length)?;
        self.file.seek(io::SeekFrom::End(0))?;
        self.file.sync_data()
    }
}

fn split_frame(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    let (length, rest) = bytes.split_first_chunk()?;
    let (checksum, rest) = rest.split_first_chunk()?;
    let (frame, rest) = rest.split_at_checked(u32::from_be_bytes(*length) as usize)?;
    (crc32fast::hash(frame) == u32::from_be_bytes(*checksum)).then_some((frame, rest))
}
