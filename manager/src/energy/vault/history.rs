//! What the nodes were and did, so that the past is accounted for as it was.

use std::sync::Arc;

use eridis_energy::{Booked, Busy, History, Setup, Steps, Use};
use eridis_engine::{Interval, Inventory, NodeId, NodeSet, PowerState, Time};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{BUSY, ERA, POWER, USE, Vault, key, keys};
use crate::Error;

/// The site's nodes, from one change to the next.
#[derive(Serialize, Deserialize)]
pub struct Era {
    since: Time,
    setups: Vec<(NodeSet, Arc<Setup>)>,
}

/// A change in one node.
pub enum Mark {
    Power(PowerState),
    Use(Use),
    Busy(Busy),
}

impl Vault {
    /// Begins an era, if the nodes or their profiles have changed.
    pub fn follow(
        &mut self,
        inventory: &Inventory,
        since: Time,
        is_simulation: bool,
    ) -> Result<(), Error> {
        let is_switched = |node| {
            let driver = inventory.group(node).and_then(|group| group.power.as_ref());
            driver.is_some_and(|driver| is_simulation || !driver.is_simulated())
        };
        let mut setups = Vec::new();
        for class in inventory.classes() {
            for (switched, nodes) in class.nodes.group_by(is_switched) {
                let (profile, capacity) = (class.profile.clone(), class.capacity);
                setups.push((nodes, Arc::new(Setup { profile, capacity, switched })));
            }
        }
        let last = self.eras.last();
        if last.is_some_and(|last| last.setups == setups) {
            return Ok(());
        }
        let era = Era { since: last.map_or(since, |last| last.since.max(since)), setups };
        self.put(&[&[ERA][..], &(self.eras.len() as u64).to_be_bytes()].concat(), &era);
        self.eras.push(era);
        if self.has_room_for_records() { self.commit() } else { Ok(()) }
    }

    pub fn mark(&mut self, marks: Vec<(NodeId, Time, Mark)>) -> Result<(), Error> {
        if marks.is_empty() || !self.has_room_for_records() {
            return Ok(());
        }
        for (node, at, mark) in marks {
            match mark {
                Mark::Power(state) => self.put(&key(POWER, node, at), &(at, state)),
                Mark::Use(used) => self.put(&key(USE, node, at), &(at, used)),
                Mark::Busy(vms) => self.put(&key(BUSY, node, at), &(at, vms)),
            }
        }
        self.commit()
    }

    /// Of the nodes that the site has now.
    pub fn setups(&self) -> Vec<(NodeSet, Arc<Setup>)> {
        self.eras.last().map(|era| era.setups.clone()).unwrap_or_default()
    }

    /// Every node that the site has ever had.
    pub fn known_nodes(&self) -> NodeSet {
        self.eras.iter().flat_map(|era| &era.setups).map(|(nodes, _)| nodes).collect()
    }

    pub fn history(
        &self,
        node: NodeId,
        interval: Interval,
        bookings: Vec<Booked>,
    ) -> Result<History, Error> {
        let setup = |era: &Era| {
            let found = era.setups.iter().find(|(nodes, _)| nodes.contains(node));
            (era.since, found.map(|(_, setup)| setup.clone()))
        };
        let mut setups: Vec<_> =
            self.eras.iter().map(setup).skip_while(|(_, setup)| setup.is_none()).collect();
        setups.dedup_by(|later, earlier| later.1 == earlier.1);
        // A new node may be booked a moment before it is noticed here.
        if let Some((since, _)) = setups.first_mut() {
            *since = bookings.iter().map(|booked| booked.interval.start).fold(*since, Time::min);
        }
        let (power, uses) = (self.steps(POWER, node, interval)?, self.steps(USE, node, interval)?);
        let busy = match bookings.iter().any(|booked| booked.vm.is_some()) {
            true => self.steps(BUSY, node, interval)?,
            false => Steps::default(),
        };
        Ok(History { setups: Steps(setups), power, uses, busy, bookings })
    }

    /// Keeps the last of each kind, which still holds at the end of `past`.
    pub(super) fn expire_marks(&mut self, node: NodeId, past: Interval) -> Result<(), Error> {
        if self.eras.first().is_none_or(|first| first.since >= past.end) {
            return Ok(());
        }
        for kind in [POWER, USE, BUSY] {
            let old = keys(kind, node, past);
            if let Some(last) = self.tree.last(old.clone())? {
                self.tree.remove(old.start..last)?;
            }
        }
        Ok(())
    }

    fn steps<T: DeserializeOwned>(
        &self,
        kind: u8,
        node: NodeId,
        interval: Interval,
    ) -> Result<Steps<T>, Error> {
        let earlier = self.tree.last(keys(kind, node, Interval::new(Time(0), interval.start)))?;
        let within = keys(kind, node, interval);
        self.values(earlier.unwrap_or(within.start)..within.end).map(Steps)
    }
}
