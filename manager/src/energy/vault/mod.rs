//! The store of readings, apart from that of bookings.
//!
//! A reading goes to the log, then with many others into a compressed segment on the shelf. Once an
//! hour is over, its energy is also kept by the minute, and that outlives the readings.

mod history;
mod hours;
mod log;
mod rates;
mod shelf;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use eridis_energy::{Meter, Reading, Series};
use eridis_engine::{Interval, NodeId, Seconds, Time};
use itertools::Itertools;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use self::history::Era;
pub use self::history::Mark;
pub use self::hours::Hour;
pub use self::log::Entry;
use self::log::Log;
pub use self::rates::{Heard, Precedence};
use self::shelf::Shelf;
use crate::Error;
use crate::directory::{self, Directory};
use crate::store::{Record, Tree};

// The first byte of a key says what its record is. A node and a time follow, where it has them.
const PROGRESS: u8 = b'c';
const ERA: u8 = b'e';
const RATES: u8 = b'g';
const HEARD: u8 = b'h';
const METERED: u8 = b'm';
const POWER: u8 = b'p';
const SEGMENT: u8 = b'r';
const MINUTES: u8 = b's';
const UNTHINNED: u8 = b't';
const USE: u8 = b'u';
const BUSY: u8 = b'v';

pub const FOLDER: &str = "energy";

/// Bounds the memory that readings take, and the time to read the log at a start.
const MOST_LOGGED: usize = 4_000_000;
/// A very large site logs more, since its segments would be too short to compress.
const SHORTEST_SEGMENT: usize = 300;
/// Enough to compress a full log. Readings stop long before bookings would.
const ROOM_FOR_READINGS: u64 = 128 << 20;
const ROOM_FOR_RECORDS: u64 = 32 << 20;

#[derive(Default, Serialize, Deserialize)]
struct Progress {
    /// Tells apart the segments of one hour.
    segments: u64,
    /// Readings before this may have been deleted.
    readings_from: Time,
    /// Every booking that ended before this has had its receipt settled.
    settled_until: Option<Time>,
}

pub struct Vault {
    tree: Tree,
    log: Log,
    shelf: Shelf,
    progress: Progress,
    /// What the log holds, in the order in which it came.
    logged: HashMap<NodeId, BTreeMap<Meter, Vec<Reading>>>,
    logged_count: usize,
    /// Hours with readings that their minutes lack, and when the last of those came.
    unthinned: BTreeMap<(NodeId, Hour), Time>,
    /// Where readings have come since receipts were last settled.
    unsettled: BTreeMap<NodeId, Interval>,
    /// From when rates have changed since then.
    rates_revised: Option<Time>,
    metered: BTreeSet<NodeId>,
    eras: Vec<Era>,
}

impl Vault {
    /// Blocks.
    pub fn open(directory: Arc<Directory>) -> Result<Self, Error> {
        let path = directory.join(FOLDER);
        // sled panics on some kinds of damage.
        let cause = match catch_unwind(AssertUnwindSafe(|| Self::load(directory))) {
            Ok(Err(Error::Damaged { cause, .. })) => cause,
            Ok(loaded) => return loaded,
            Err(_) => "they cannot be read".into(),
        };
        Err(Error::DamagedReadings { path, cause })
    }

    fn load(directory: Arc<Directory>) -> Result<Self, Error> {
        let path = directory.join(FOLDER);
        directory::create(&path).map_err(Error::file(&path))?;
        // First, so that opening the tree syncs their names too.
        let (log, entries) = Log::open(&path.join("log")).map_err(Error::file(&path))?;
        let shelf = Shelf::open(path.join("readings")).map_err(Error::file(&path))?;
        let mut vault = Self {
            tree: Tree::open(directory, &path)?,
            log,
            shelf,
            progress: Progress::default(),
            logged: HashMap::new(),
            logged_count: 0,
            unthinned: BTreeMap::new(),
            unsettled: BTreeMap::new(),
            rates_revised: None,
            metered: BTreeSet::new(),
            eras: Vec::new(),
        };
        vault.progress = vault.all(PROGRESS)?.pop().unwrap_or_default();
        vault.metered = vault.all(METERED)?.into_iter().collect();
        vault.eras = vault.all(ERA)?;
        for (node, hour) in vault.all(UNTHINNED)? {
            vault.touch(node, Hour::interval(hour), Time::LONG_AGO);
        }
        entries.into_iter().for_each(|entry| vault.remember(entry, Time::LONG_AGO));
        Ok(vault)
    }

    /// All but the readings themselves.
    pub fn export(&mut self) -> impl Iterator<Item = Result<Record, Error>> + Send + use<> {
        self.tree.export().filter_ok(|(key, _)| ![SEGMENT, UNTHINNED].contains(&key[0]))
    }

    pub fn has_room_for_readings(&self) -> bool {
        self.room() >= ROOM_FOR_READINGS
    }

    pub fn has_room_for_records(&self) -> bool {
        self.room() >= ROOM_FOR_RECORDS
    }

    fn room(&self) -> u64 {
        self.tree.directory().room_for(FOLDER)
    }

    /// The nodes that have ever had a reading.
    pub fn metered_nodes(&self) -> &BTreeSet<NodeId> {
        &self.metered
    }

    /// The readings are durable after the next [`Self::sync`].
    pub fn add(&mut self, entry: Entry, now: Time) {
        self.log.push(&entry);
        self.remember(entry, now);
    }

    pub fn sync(&mut self) -> Result<(), Error> {
        self.log.sync().map_err(self.file_error())
    }

    pub fn log_is_full(&self) -> bool {
        self.logged_count >= MOST_LOGGED.max(self.logged.len() * SHORTEST_SEGMENT)
    }

    /// Moves the log into segments. A crash before it is cleared only repeats readings.
    pub fn compress(&mut self) -> Result<(), Error> {
        if self.logged.is_empty() || !self.has_room_for_records() {
            return Ok(());
        }
        for (node, meters) in std::mem::take(&mut self.logged) {
            self.put_once(&key(METERED, node, Time(0)), &node)?;
            for (meter, readings) in meters {
                let series = Series::new(readings);
                for readings in series.readings().chunk_by(same_hour) {
                    self.put_segment(node, &meter, readings);
                }
            }
        }
        for (node, hour) in self.unthinned.keys().copied().collect_vec() {
            self.put_once(&key(UNTHINNED, node, hour.start()), &(node, hour))?;
        }
        self.shelf.sync().map_err(self.file_error())?;
        self.commit()?;
        self.logged_count = 0;
        self.log.clear().map_err(self.file_error())
    }

    pub fn take_unsettled(&mut self) -> BTreeMap<NodeId, Interval> {
        std::mem::take(&mut self.unsettled)
    }

    pub fn settled_until(&self) -> Option<Time> {
        self.progress.settled_until
    }

    /// Stored once a minute, since one that is lost only has receipts settled again.
    pub fn set_settled_until(&mut self, time: Time) -> Result<(), Error> {
        let before = self.progress.settled_until.replace(time);
        let is_due = before.is_some_and(|before| before.0 / 60 != time.0 / 60);
        if is_due && self.has_room_for_records() { self.commit() } else { Ok(()) }
    }

    fn remember(&mut self, (node, meter, readings): Entry, now: Time) {
        for readings in readings.chunk_by(same_hour) {
            self.touch(node, reach(&meter, readings), now);
        }
        self.metered.insert(node);
        self.logged_count += readings.len();
        self.logged.entry(node).or_default().entry(meter).or_default().extend(readings);
    }

    fn touch(&mut self, node: NodeId, changed: Interval, now: Time) {
        self.unthinned.extend(Hour::all_of(changed).map(|hour| ((node, hour), now)));
        let all = self.unsettled.entry(node).or_insert(changed);
        *all = Interval::new(all.start.min(changed.start), all.end.max(changed.end));
    }

    /// Only for a record that is new, or that fits one chunk.
    fn put(&mut self, key: &[u8], value: &impl Serialize) {
        self.tree.insert(key, &encode(value));
    }

    fn put_once(&mut self, key: &[u8], value: &impl Serialize) -> Result<(), Error> {
        if self.tree.get(key)?.is_none() {
            self.put(key, value);
        }
        Ok(())
    }

    fn file_error(&self) -> impl Fn(std::io::Error) -> Error {
        Error::file(self.tree.directory().path())
    }

    fn commit(&mut self) -> Result<(), Error> {
        self.tree.insert(&[PROGRESS], &encode(&self.progress));
        self.tree.commit()
    }

    fn all<T: DeserializeOwned>(&self, kind: u8) -> Result<Vec<T>, Error> {
        self.values(vec![kind]..vec![kind + 1])
    }

    fn values<T: DeserializeOwned>(&self, keys: Range<Vec<u8>>) -> Result<Vec<T>, Error> {
        self.tree.range(keys).map(|record| self.decode(&record?.1)).collect()
    }

    fn decode<T: DeserializeOwned>(&self, bytes: &[u8]) -> Result<T, Error> {
        rmp_serde::from_slice(bytes).map_err(|cause| self.tree.directory().damaged(cause))
    }
}

fn same_hour(one: &Reading, next: &Reading) -> bool {
    Hour::of(one.at.second()) == Hour::of(next.at.second())
}

/// The time whose energy `readings` can bear on. They must not be empty.
fn reach(meter: &Meter, readings: &[Reading]) -> Interval {
    let times = readings.iter().map(|reading| reading.at).minmax().into_option();
    let (first, last) = times.expect("there are readings");
    let margin = Seconds(meter.reach_ms() / 1_000 + 1);
    Interval::new(first.second() - margin, last.second() + margin)
}

fn key(kind: u8, node: NodeId, time: Time) -> Vec<u8> {
    [&[kind][..], &node.0.to_be_bytes(), &time.0.max(0).to_be_bytes()].concat()
}

fn keys(kind: u8, node: NodeId, times: Interval) -> Range<Vec<u8>> {
    key(kind, node, times.start)..key(kind, node, times.end.max(times.start))
}

fn encode(value: &impl Serialize) -> Vec<u8> {
    let mut bytes = Vec::new();
    encode_into(&mut bytes, value);
    bytes
}

/// Without field names, which would outweigh the readings.
fn encode_into(bytes: &mut Vec<u8>, value: &impl Serialize) {
    rmp_serde::encode::write(bytes, value).expect("these values have no failing encoding");
}
