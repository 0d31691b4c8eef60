//! The journal of decisions, the checkpoint behind it, and the archive of what is over.

mod audit;
mod checkpoint;
mod output;
mod power_log;
mod pruning;
mod tree;

use std::borrow::Cow;
use std::fs::File;
use std::io::Read;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use eridis_engine::{Amendment, Event, Reservation, ReservationId, Time};
use itertools::Itertools;
use serde::Serialize;
use serde::de::DeserializeOwned;

pub use self::checkpoint::Snapshot;
pub use self::tree::{Export, Record, Records, Tree, is_valid_key};
use crate::directory::{self, Directory};
use crate::{Error, Retention};

// The first byte of a key says what its record is. The modules above have their own.
const JOURNAL: &[u8] = b"j";
const ARCHIVE: &[u8] = b"a";
const ARCHIVE_BY_OWNER: &[u8] = b"o";
const ARCHIVE_BY_END: &[u8] = b"e";
const AUTHORITY: &[u8] = b"t";

const WITNESS_FILE: &str = "committed";

/// Events with their times, encoded one after another.
#[derive(Default)]
pub struct Entry(Vec<u8>);

impl Entry {
    pub fn push(&mut self, at: Time, event: &Event) {
        encode_into(&mut self.0, &(at, event));
    }

    pub fn append(&mut self, mut later: Self) {
        self.0.append(&mut later.0);
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }
}

pub struct Store {
    tree: Tree,
    /// That of the last journal entry. Each entry was decided on the one before it.
    index: u64,
    /// Holds an index that was once committed. sled takes a damaged log for one that a crash cut
    /// short, and would otherwise lose the rest in silence.
    witness: File,
    /// The number of the last audit entry.
    audited: u64,
    retention: Retention,
}

impl Store {
    pub fn open(directory: Arc<Directory>, retention: Retention) -> Result<Self, Error> {
        let path = directory.join(WITNESS_FILE);
        let witness = directory::private().open(&path).map_err(Error::file(&path))?;
        let mut store = Self {
            tree: Tree::open(directory.clone(), &directory.store())?,
            index: 0,
            witness,
            audited: 0,
            retention,
        };
        store.tree.verify()?;
        store.index = store.checkpoint_index()?;
        store.audited = store.count_audited()?;
        Ok(store)
    }

    /// Gives `apply` each event after the checkpoint, and returns the journal's size in bytes.
    pub fn replay(&mut self, mut apply: impl FnMut(Time, Event)) -> Result<usize, Error> {
        let damaged = |cause: String| self.tree.directory().damaged(cause);
        let mut size = 0;
        for record in self.tree.range(numbered(JOURNAL, 0)) {
            let (key, entry) = record?;
            self.index += 1;
            if key != self::key(JOURNAL, self.index) {
                return Err(damaged(format!("journal entry {} is missing", self.index)));
            }
            size += entry.len();
            let mut rest = entry.as_slice();
            while !rest.is_empty() {
                let (at, event) = rmp_serde::from_read(&mut rest)
                    .map_err(|cause| damaged(format!("journal entry {}: {cause}", self.index)))?;
                apply(at, event);
            }
        }
        let mut bytes = [0; 8];
        let witnessed =
            self.witness.read_exact(&mut bytes).map_or(0, |()| u64::from_be_bytes(bytes));
        if self.index < witnessed {
            let found = self.index;
            return Err(damaged(format!("it has only {found} of its {witnessed} commits")));
        }
        Ok(size)
    }

    /// Adds `entry` to the journal, and to the archive what it closes and amends.
    pub fn commit<'a>(
        &mut self,
        entry: &Entry,
        closed: impl Iterator<Item = &'a Reservation>,
        amendments: impl Iterator<Item = (ReservationId, Amendment)>,
    ) -> Result<(), Error> {
        self.index += 1;
        self.tree.insert(&key(JOURNAL, self.index), &entry.0);
        let mut amendments = amendments.into_group_map();
        let closed = closed.collect_vec();
        // An amendment could otherwise bring back part of a record that is removed.
        self.prune_archive(&closed, amendments.is_empty())?;
        for reservation in closed {
            let mut reservation = Cow::Borrowed(reservation);
            for amendment in amendments.remove(&reservation.id).unwrap_or_default() {
                reservation.to_mut().amend(amendment);
            }
            self.tree.insert(&key(ARCHIVE, reservation.id.0), &encode(&reservation));
            self.tree.insert(&key(&by_owner(&reservation.owner), reservation.id.0), &[]);
            if let Some(receipt) = reservation.receipt {
                self.tree.insert(&by_end(receipt.interval.end, reservation.id), &[]);
            }
        }
        for (id, amendments) in amendments {
            let Some(mut over) = self.archived(id)? else { continue };
            amendments.into_iter().for_each(|amendment| over.amend(amendment));
            let key = key(ARCHIVE, id.0);
            self.tree.replace(&key, &[(key.clone(), encode(&over))].into())?;
        }
        self.tree.commit()?;
        // Not synced: a witness that lags, or that a power cut lost, only proves less.
        let witnessed = self.witness.write_all_at(&self.index.to_be_bytes(), 0);
        witnessed.map_err(Error::file(self.tree.directory().path()))
    }

    pub fn export(&mut self) -> Export {
        self.tree.export()
    }

    pub fn archived(&self, id: ReservationId) -> Result<Option<Reservation>, Error> {
        self.get(&key(ARCHIVE, id.0))
    }

    /// The reservations that are over, by id, from `from` on.
    pub fn archive(
        &self,
        owner: Option<&str>,
        from: ReservationId,
    ) -> Box<dyn Iterator<Item = Result<Reservation, Error>> + '_> {
        let Some(prefix) = owner.map(by_owner) else {
            return Box::new(self.values(numbered(ARCHIVE, from.0)));
        };
        Box::new(self.indexed(numbered(&prefix, from.0)))
    }

    /// Those of `owner` that are over, from the highest id `below` down.
    pub fn latest_archived(
        &self,
        owner: &str,
        below: ReservationId,
    ) -> impl Iterator<Item = Result<Reservation, Error>> {
        let keys =
            self.tree.keys_backwards(key(&by_owner(owner), 0)..key(&by_owner(owner), below.0));
        keys.map(|key| self.archived_under(&key?))
    }

    /// The reservations that have a receipt, by its end and then by id, from `from` on.
    pub fn ended_from(
        &self,
        (end, id): (Time, ReservationId),
    ) -> impl Iterator<Item = Result<Reservation, Error>> {
        self.indexed(by_end(end, id)..by_end(Time::NEVER, id))
    }

    /// Like [`Self::ended_from`], backwards from just before `end` and `id`.
    pub fn ended_before(
        &self,
        (end, id): (Time, ReservationId),
    ) -> impl Iterator<Item = Result<Reservation, Error>> {
        let keys = self.tree.keys_backwards(by_end(Time(0), ReservationId(0))..by_end(end, id));
        keys.map(|key| self.archived_under(&key?))
    }

    /// Each of `keys` ends in the id of an archived reservation.
    fn indexed(&self, keys: Range<Vec<u8>>) -> impl Iterator<Item = Result<Reservation, Error>> {
        self.tree.range(keys).map(|record| self.archived_under(&record?.0))
    }

    fn archived_under(&self, key: &[u8]) -> Result<Reservation, Error> {
        let found = self.get(&[ARCHIVE, &key[key.len() - size_of::<u64>()..]].concat())?;
        found.ok_or_else(|| self.tree.directory().damaged("an archived reservation is missing"))
    }

    /// The site's certificate authority, which `make` makes the first time.
    pub fn authority<T: Serialize + DeserializeOwned>(
        &mut self,
        make: impl FnOnce() -> Result<T, Error>,
    ) -> Result<T, Error> {
        if let Some(authority) = self.get(AUTHORITY)? {
            return Ok(authority);
        }
        let authority = make()?;
        self.tree.insert(AUTHORITY, &encode(&authority));
        self.tree.commit()?;
        Ok(authority)
    }

    fn get<T: DeserializeOwned>(&self, key: &[u8]) -> Result<Option<T>, Error> {
        self.tree.get(key)?.map(|value| self.decode(&value)).transpose()
    }

    fn values<T: DeserializeOwned>(
        &self,
        keys: Range<Vec<u8>>,
    ) -> impl Iterator<Item = Result<T, Error>> {
        self.tree.range(keys).map(|record| self.decode(&record?.1))
    }

    fn decode<T: DeserializeOwned>(&self, bytes: &[u8]) -> Result<T, Error> {
        rmp_serde::from_slice(bytes).map_err(|cause| self.tree.directory().damaged(cause))
    }
}

fn key(prefix: &[u8], number: u64) -> Vec<u8> {
    [prefix, &number.to_be_bytes()].concat()
}

/// The keys under `prefix`, from the number `from` on.
fn numbered(prefix: &[u8], from: u64) -> Range<Vec<u8>> {
    key(prefix, from)..key(prefix, u64::MAX)
}

fn by_end(end: Time, id: ReservationId) -> Vec<u8> {
    key(&key(ARCHIVE_BY_END, end.0.try_into().unwrap_or(0)), id.0)
}

/// No user's name holds a slash.
fn by_owner(owner: &str) -> Vec<u8> {
    [ARCHIVE_BY_OWNER, owner.as_bytes(), b"/"].concat()
}

fn encode(value: &impl Serialize) -> Vec<u8> {
    let mut bytes = Vec::new();
    encode_into(&mut bytes, value);
    bytes
}

/// With field names, so that a later version can add fields that have defaults.
fn encode_into(bytes: &mut Vec<u8>, value: &impl Serialize) {
    rmp_serde::encode::write_named(bytes, value).expect("engine values have no failing encoding");
}
