//! How the bookings on one node share its energy.

use eridis_engine::vm::VmId;
use eridis_engine::{Load, Millijoules};

use crate::{Booked, Busy, Setup};

/// The load that each booking books and uses, as a share of the node.
pub(crate) struct Split(Vec<(i128, i128)>);

impl Booked {
    pub(crate) fn vm_id(&self) -> Option<VmId> {
        Some(VmId { reservation: self.id, index: self.vm? })
    }
}

impl Split {
    pub fn new(setup: &Setup, running: &[Booked], busy: Option<&Busy>) -> Self {
        let share_in_use = |one: &Booked| {
            let (busy, id) = busy.zip(one.vm_id())?;
            Some(busy[busy.binary_search_by_key(&id, |(id, _)| *id).ok()?].1.min(Load::FULL))
        };
        let loads = running.iter().map(|one| {
            let booked = i128::from(setup.load([one.share].into_iter()).0.max(1));
            let used = share_in_use(one).unwrap_or(Load::FULL);
            (booked, booked * i128::from(used.0) / i128::from(Load::FULL.0))
        });
        Self(loads.collect())
    }

    /// `None` unless some VM is known to use less than it books.
    pub fn load_in_use(&self) -> Option<Load> {
        let used: i128 = self.0.iter().map(|(_, used)| used).sum();
        let is_less = self.0.iter().any(|(booked, used)| used < booked);
        is_less.then(|| Load(used.min(Load::FULL.0.into()) as u32))
    }

    /// What the node would draw anyway goes by what is booked, and the rest by what is used.
    pub fn weights(&self, energy: Millijoules, idling: Millijoules) -> Vec<i128> {
        let (booked, used) = self.0.iter().fold((0, 0), |all, it| (all.0 + it.0, all.1 + it.1));
        let work = (energy - idling).0;
        if work <= 0 || used == 0 || used == booked {
            return self.0.iter().map(|(own, _)| *own).collect();
        }
        let weight = |own: &(i128, i128)| (idling.0 * own.0 / booked + work * own.1 / used).max(1);
        self.0.iter().map(weight).collect()
    }
}
