//! What one node was, and what it did.

use std::sync::Arc;

use eridis_engine::{
    Amount, Depth, Interval, Load, Milliwatts, PowerState, Profile, ReservationId, Share, Time,
    Transition,
};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::Purpose;

/// Values in order of time. Each holds until the next.
#[derive(Clone, Debug)]
pub struct Steps<T>(pub Vec<(Time, T)>);

impl<T> Default for Steps<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T> Steps<T> {
    pub(crate) fn at(&self, time: Time) -> Option<&T> {
        let begun = self.0.partition_point(|(since, _)| *since <= time);
        self.0[..begun].last().map(|(_, value)| value)
    }

    pub(crate) fn times(&self) -> impl Iterator<Item = Time> {
        self.0.iter().map(|(time, _)| *time)
    }
}

/// A node as the site describes it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Setup {
    pub profile: Profile,
    pub capacity: Amount,
    /// It has a power driver that is not simulated.
    pub switched: bool,
}

/// What a node's own agent says of it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Use {
    #[default]
    Unknown,
    Unused,
    InUse,
}

/// A booking's time on the node.
#[derive(Clone, Copy, Debug)]
pub struct Booked {
    pub id: ReservationId,
    pub interval: Interval,
    pub share: Share,
    /// `None` at full speed.
    pub level: Option<eridis_engine::SpeedLevel>,
    /// Its index in its booking, if this is a VM.
    pub vm: Option<u32>,
}

/// The share of each VM's own CPUs that is busy, in order of id. One that is missing counts as full.
pub type Busy = Vec<(eridis_engine::vm::VmId, Load)>;

#[derive(Clone, Debug, Default)]
pub struct History {
    /// `None` while the node is not in the site.
    pub setups: Steps<Option<Arc<Setup>>>,
    /// A node is on until a step says otherwise.
    pub power: Steps<PowerState>,
    pub uses: Steps<Use>,
    pub busy: Steps<Busy>,
    pub bookings: Vec<Booked>,
}

impl History {
    /// Every time at which something changed, in order.
    pub fn cuts(&self) -> Vec<Time> {
        let booked = self.bookings.iter().flat_map(|one| [one.interval.start, one.interval.end]);
        let steps = self.setups.times().chain(self.power.times()).chain(self.uses.times());
        steps.chain(self.busy.times()).chain(booked).sorted_unstable().dedup().collect()
    }

    pub(crate) fn setup_at(&self, time: Time) -> Option<&Arc<Setup>> {
        self.setups.at(time)?.as_ref()
    }
}

impl Setup {
    /// What the profile gives for a node that runs `shares`, and that the power log has in `state`.
    pub fn draw(
        &self,
        state: PowerState,
        shares: impl Iterator<Item = Share>,
    ) -> (Purpose, Milliwatts) {
        let (profile, mut shares) = (&self.profile, shares.peekable());
        let mean = |Transition { length, energy }| {
            Milliwatts((energy.0 / i128::from(length.0.max(1))) as i64)
        };
        let asleep = profile.asleep(state.depth().unwrap_or(Depth::Off));
        match state {
            _ if shares.peek().is_some() => (Purpose::Booked, profile.power(self.load(shares))),
            // A simulated driver leaves the machine on, whatever the power log says.
            _ if !self.switched => (Purpose::Idle, profile.idle),
            PowerState::On => (Purpose::Idle, profile.idle),
            PowerState::Booting | PowerState::Resuming => (Purpose::Transition, mean(asleep.up)),
            PowerState::Stopping | PowerState::Suspending => {
                (Purpose::Transition, mean(asleep.down))
            }
            PowerState::Suspended => (Purpose::Suspended, asleep.power),
            PowerState::Off => (Purpose::Off, profile.off),
        }
    }

    /// The load of the node when it runs all of `shares`.
    pub(crate) fn load(&self, shares: impl Iterator<Item = Share>) -> Load {
        let amount = |share| match share {
            Share::Whole => self.capacity,
            Share::Slice(slice) => slice,
        };
        let used = shares.map(amount).fold(Amount::default(), |used, more| used + more);
        used.load_on(self.capacity).min(Load::FULL)
    }
}
