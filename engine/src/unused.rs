//! What agents see of a running booking's use, and the release of one that sits unused.

use std::ops::Add;

use serde::{Deserialize, Serialize};

use crate::{
    Event, Interval, Reservation, ReservationId, Seconds, State, Status, Time, is_valid_name,
};

/// A slice counts as a node.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Count {
    pub nodes: u32,
    pub gpus: u32,
}

/// Of what a booking has: the part that agents report on, and the part of that which is in use.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sighting {
    pub watched: Count,
    pub busy: Count,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Held {
    pub node_seconds: u64,
    pub gpu_seconds: u64,
}

/// [`Sighting`], summed over time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Used {
    pub watched: Held,
    pub busy: Held,
}

/// The record of a booking's use. It changes only when the sighting does.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Activity {
    seen: Sighting,
    since: Time,
    earlier: Used,
    /// Set from the warning, for as long as it stays unused.
    pub release_at: Option<Time>,
}

impl Add<(Count, Seconds)> for Held {
    type Output = Self;
    fn add(self, (count, length): (Count, Seconds)) -> Self {
        let seconds = length.0.unsigned_abs();
        Self {
            node_seconds: self.node_seconds + u64::from(count.nodes) * seconds,
            gpu_seconds: self.gpu_seconds + u64::from(count.gpus) * seconds,
        }
    }
}

impl Reservation {
    /// From its start until `now`, or until its end if that came first.
    pub fn used(&self, now: Time) -> Used {
        let Some(Activity { seen, since, earlier, .. }) = self.activity.as_deref().copied() else {
            return Used::default();
        };
        let length = self.placement.length_within(Interval::new(since, now));
        Used {
            watched: earlier.watched + (seen.watched, length),
            busy: earlier.busy + (seen.busy, length),
        }
    }

    /// Those that run work of their own, or that reach beyond what the agents here see, stay.
    fn may_be_released_unused(&self) -> bool {
        let runs_by_itself = !self.terms.command.is_empty() || self.terms.vms.is_some();
        is_valid_name(&self.owner) && !runs_by_itself && self.is_plain()
    }
}

impl State {
    /// Only a fresh sighting warns or releases, so that an outage never counts as disuse.
    pub(crate) fn see_use(&self, now: Time, id: ReservationId, seen: Sighting) -> Vec<Event> {
        let Some(booking) = self.book.get(id).filter(|it| it.status == Status::Active) else {
            return Vec::new();
        };
        let record = |activity| Event::UseSeen { id, activity: Box::new(activity) };
        let known = booking.activity.as_deref().copied().unwrap_or_default();
        if seen != known.seen {
            let earlier = booking.used(now);
            return vec![record(Activity { seen, since: now, earlier, release_at: None })];
        }
        let reuse = &self.site().reuse;
        let is_unused = seen.busy.nodes == 0 && seen.watched.nodes == booking.nodes().len();
        let applies = is_unused && booking.may_be_released_unused() && !self.awaits_operator();
        let Some(patience) = reuse.warn_unused.filter(|_| applies) else {
            let pardon = known.release_at.map(|_| record(Activity { release_at: None, ..known }));
            return Vec::from_iter(pardon);
        };
        let (unused_for, release_at) = (now - known.since, now + reuse.release_unused);
        match known.release_at {
            Some(due) if due <= now => {
                let text = format!("released, as its nodes were unused for {unused_for}");
                let mut events = vec![Event::Noticed { id, text }];
                events.extend(self.closing(booking, Status::Finished, now));
                events
            }
            None if unused_for >= patience && release_at < booking.interval().end => {
                let text = format!(
                    "its nodes have been unused for {unused_for}; log in or start some work by \
                     {release_at}, or it is released"
                );
                let warned = Activity { release_at: Some(release_at), ..known };
                vec![record(warned), Event::Noticed { id, text }]
            }
            _ => Vec::new(),
        }
    }
}
