//! Batches on disk, in numbered files, from when they are taken until the manager has them.

use std::collections::VecDeque;
use std::fs::{self, OpenOptions};
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::Context;
use prost::Message;

use super::batch::Batch;

/// A file takes no more batches after this many bytes.
const FULL: usize = 128 << 10;

pub struct Spool {
    directory: PathBuf,
    most_bytes: u64,
    /// The number and size of each full file, oldest first.
    full: VecDeque<(u64, u64)>,
    /// The newest file. It is also held here, so that a full disk stops no readings from being sent.
    open: Parcel,
    failing: bool,
}

/// One file. It stays on disk until it is given to [`Spool::forget`].
pub struct Parcel {
    number: u64,
    bytes: Vec<u8>,
}

impl Parcel {
    /// All up to an end that a crash tore.
    pub fn batches(&self) -> Vec<Batch> {
        let mut rest = &*self.bytes;
        std::iter::from_fn(|| Batch::decode_length_delimited(&mut rest).ok())
            .take_while(|batch| !batch.series.is_empty())
            .collect()
    }
}

impl Spool {
    pub fn open(state: &Path, most_bytes: u64) -> anyhow::Result<Self> {
        let directory = state.join("spool");
        let files = crate::state::create(&directory).and_then(|()| fs::read_dir(&directory));
        let files = files.with_context(|| format!("cannot use {}", directory.display()))?;
        let numbered = |file: fs::DirEntry| {
            let number: u32 = file.file_name().to_str()?.parse().ok()?;
            Some((u64::from(number), file.metadata().ok()?.len()))
        };
        let mut full: Vec<_> = files.flatten().filter_map(numbered).collect();
        full.sort_unstable();
        let open = Parcel { number: full.last().map_or(0, |last| last.0 + 1), bytes: Vec::new() };
        let mut spool = Self { directory, most_bytes, full: full.into(), open, failing: false };
        spool.trim();
        Ok(spool)
    }

    pub(super) fn append(&mut self, batch: &Batch) {
        let (record, path) = (batch.encode_length_delimited_to_vec(), self.file(self.open.number));
        self.open.bytes.extend(&record);
        // Nothing may follow a torn record, so after a failure the whole file is written again.
        let written = if self.failing {
            fs::write(&path, &self.open.bytes)
        } else {
            let file = OpenOptions::new().append(true).create(true).open(&path);
            file.and_then(|mut file| file.write_all(&record))
        };
        let was_failing = std::mem::replace(&mut self.failing, written.is_err());
        if let (Err(cause), false) = (written, was_failing) {
            tracing::error!(
                "cannot write {}: {cause}; an outage would lose readings",
                path.display()
            );
        }
        if self.open.bytes.len() >= FULL {
            let Parcel { number, bytes } = self.begin_another();
            self.full.push_back((number, bytes.len() as u64));
            self.trim();
        }
    }

    fn trim(&mut self) {
        let mut bytes: u64 = self.full.iter().map(|(_, size)| size).sum();
        while bytes > self.most_bytes
            && let Some((number, size)) = self.full.pop_front()
        {
            tracing::warn!("the spool is full, so its oldest readings are dropped");
            self.forget(Parcel { number, bytes: Vec::new() });
            bytes -= size;
        }
    }

    pub(super) fn take_oldest(&mut self) -> Option<Parcel> {
        match self.full.pop_front() {
            Some((number, _)) => {
                Some(Parcel { number, bytes: fs::read(self.file(number)).unwrap_or_default() })
            }
            None => (!self.open.bytes.is_empty()).then(|| self.begin_another()),
        }
    }

    pub(super) fn forget(&self, parcel: Parcel) {
        // A file that stays is sent again after a restart, which does no harm.
        let _ = fs::remove_file(self.file(parcel.number));
    }

    fn begin_another(&mut self) -> Parcel {
        let another = Parcel { number: self.open.number + 1, bytes: Vec::new() };
        std::mem::replace(&mut self.open, another)
    }

    fn file(&self, number: u64) -> PathBuf {
        self.directory.join(number.to_string())
    }
}
