//! The state as of one journal index, of which only the changed chunks are written.

use std::collections::BTreeSet;

use eridis_engine::{Checkpoint, Reservation, ReservationId, State};
use itertools::Itertools;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::tree::Records;
use super::{Store, encode, index_of, key, numbered};
use crate::Error;

/// The journal index that the checkpoint stands for.
const MARKER: &[u8] = b"m";
const CORE: &[u8] = b"c";
const SITE: &[u8] = b"s";
const NAMES: &[u8] = b"h";
const NODES: &[u8] = b"n";
const REQUESTS: &[u8] = b"q";
const LIVE: &[u8] = b"r";

/// Long lists are kept in parts, so that a change in one part does not shift the others.
const PART: usize = 64;

/// What a checkpoint needs of the state, so that it can be written while the state moves on.
pub struct Snapshot {
    base: Checkpoint,
    /// `None` for a reservation that is no longer live.
    changed: Vec<(ReservationId, Option<Reservation>)>,
}

impl Snapshot {
    pub fn new(state: &State, changed: BTreeSet<ReservationId>) -> Self {
        let changed = changed.into_iter().map(|id| (id, state.reservation(id).cloned())).collect();
        Self { base: state.checkpoint(), changed }
    }

    /// The records that every checkpoint goes through, changed or not.
    pub fn fixed_records(&self) -> usize {
        self.base.nodes.len() + self.base.requests.len()
    }
}

impl Store {
    /// Stores `snapshot`, which was taken after the last entry that was applied. It is one batch,
    /// so a crash leaves either the old checkpoint with its journal or the new one.
    pub fn checkpoint(&mut self, snapshot: Snapshot) -> Result<(), Error> {
        let Checkpoint { core, site, names, nodes, requests } = snapshot.base;
        self.put(CORE, Some(&core))?;
        self.put(SITE, Some(&site))?;
        self.put_parts(NAMES, &names)?;
        self.put_parts(NODES, &nodes)?;
        self.put_parts(REQUESTS, &requests)?;
        for (id, reservation) in &snapshot.changed {
            self.put(&key(LIVE, id.0), reservation.as_ref())?;
        }
        let index = index_of(self.applied);
        self.put(MARKER, Some(&index))?;
        self.stage_checkpointed(index)?;
        self.tree.commit()
    }

    pub fn checkpoint_index(&self) -> Result<u64, Error> {
        Ok(self.get(MARKER)?.unwrap_or(0))
    }

    /// The state as of the last checkpoint.
    pub fn restore(&self) -> Result<State, Error> {
        if self.checkpoint_index()? == 0 {
            return Ok(State::default());
        }
        let missing = || self.tree.directory().damaged("part of its checkpoint is missing");
        let checkpoint = Checkpoint {
            core: self.get(CORE)?.ok_or_else(missing)?,
            site: self.get(SITE)?.ok_or_else(missing)?,
            names: self.parts(NAMES)?,
            nodes: self.parts(NODES)?,
            requests: self.parts(REQUESTS)?,
        };
        self.values(numbered(LIVE, 0)).process_results(|live| State::restore(checkpoint, live))
    }

    pub(super) fn put(&mut self, key: &[u8], value: Option<&impl Serialize>) -> Result<(), Error> {
        self.tree.replace(key, &Records::from_iter(value.map(|value| (key.into(), encode(value)))))
    }

    fn put_parts(&mut self, prefix: &[u8], list: &[impl Serialize]) -> Result<(), Error> {
        let parts = list.chunks(PART).zip(0..);
        let records = parts.map(|(part, number)| (key(prefix, number), encode(&part))).collect();
        self.tree.replace(prefix, &records)
    }

    fn parts<T: DeserializeOwned>(&self, prefix: &[u8]) -> Result<Vec<T>, Error> {
        self.values::<Vec<T>>(numbered(prefix, 0)).flatten_ok().collect()
    }
}
