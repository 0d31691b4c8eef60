//! Compares the grants with the tenancies on the node, and acts on the difference.

use std::time::{Duration, SystemTime};

use anyhow::Result;
use eridis_proto::v1::{AccessMode, AccessStatus, Grant, Grants};

use super::booking::Booking;
use super::clock::Now;
use super::machine::Machine;
use super::tenancy::{Phase, Stay, Tenancy};

/// For an extension that was made in the last second to arrive. Logins are refused meanwhile.
const GRACE: Duration = Duration::from_secs(3);
/// For the manager to tell an agent that starts of extensions that it missed.
const PATIENCE: Duration = Duration::from_secs(15);

const CLOCK_IN_DOUBT: &str = "the node's clock has jumped, or is more than a minute from the \
    manager's, so no booking begins or ends here; set the clock right";

const RESTORED: &str = "the manager was restored from a backup, so no booking ends here until an \
    operator runs `eridis restore --confirm`";

pub struct Reconciler<M> {
    machine: M,
    stays: Vec<Stay>,
    attempts: u32,
    first_step: Option<SystemTime>,
}

impl<M: Machine> Reconciler<M> {
    /// Goes on from the `tenancies` that were last published.
    pub fn new(machine: M, tenancies: Vec<Tenancy>, attempts: u32) -> Self {
        let stays = tenancies.into_iter().map(Tenancy::after_restart).map(Stay::new).collect();
        Self { machine, stays, attempts, first_step: None }
    }

    /// Whether something is under way whose end is worth noticing at once.
    pub fn is_busy(&self) -> bool {
        self.stays.iter().any(Stay::is_busy)
    }

    pub fn step(&mut self, grants: Option<&Grants>, now: Now) -> AccessStatus {
        let mut problems = Vec::new();
        let is_incomplete = grants.is_some_and(|grants| grants.incomplete);
        if let Some(grants) = grants {
            // An overdue task is listed only so that its end is reported.
            let is_due = |grant: &&Grant| grant.task.as_ref().is_none_or(|task| !task.overdue);
            let bookings = grants.grants.iter().filter(is_due).map(Booking::try_from);
            let bookings = bookings.filter_map(|booking| noted(booking, &mut problems));
            self.follow(bookings.collect(), is_incomplete, now);
        }
        let is_heard = grants.is_some_and(|grants| grants.manager_time.is_some());
        if now.in_doubt {
            problems.push(CLOCK_IN_DOUBT.into());
        } else if is_incomplete {
            problems.push(RESTORED.into());
        } else if is_heard || *self.first_step.get_or_insert(now.wall) + PATIENCE <= now.wall {
            // No task is extended into a booking of the whole node.
            let is_wanted = present(&self.stays)
                .any(|next| next.phase == Phase::Waiting && next.booking.slice.is_none());
            let over = |stay: &&mut Stay| {
                let Booking { end, task, .. } = &stay.tenancy.booking;
                *end + if is_wanted && task.is_some() { Duration::ZERO } else { GRACE }
                    <= now.agreed
            };
            self.stays.iter_mut().filter(over).for_each(Stay::close);
        }
        // The gate closes before anybody is put out, but a full disk does not keep anybody in.
        let _ = self.publish();
        while !now.in_doubt && self.advance(now) {
            let _ = self.publish();
        }
        noted(self.publish(), &mut problems);

        let listed = grants.iter().flat_map(|grants| &grants.grants);
        let staying = self.stays.iter().map(|stay| stay.tenancy.booking.id.as_str());
        let known: Vec<_> = listed.map(|grant| &*grant.reservation_id).chain(staying).collect();
        let stored = grants.map_or(&[][..], |grants| &grants.outcomes_stored);
        let outcomes = noted(self.machine.outcomes(stored, &known), &mut problems);
        AccessStatus {
            mode: AccessMode::Enforce.into(),
            grants: self.stays.iter().map(|stay| stay.status(self.attempts)).collect(),
            outcomes: outcomes.unwrap_or_default(),
            problem: problems.join("; "),
        }
    }

    fn follow(&mut self, mut bookings: Vec<Booking>, is_incomplete: bool, now: Now) {
        for stay in &mut self.stays {
            match bookings.iter().position(|booking| booking.id == stay.tenancy.booking.id) {
                // What the node knows is newer than what a restored manager does.
                Some(index) if is_incomplete => drop(bookings.swap_remove(index)),
                None if is_incomplete => {}
                Some(index) => stay.update(&bookings.swap_remove(index)),
                None => stay.close(),
            }
        }
        bookings.retain(|booking| {
            !now.in_doubt
                && (booking.prepare_at..booking.end).contains(&now.wall)
                && !booking.is_paused(now.wall)
        });
        bookings.sort_by(|one, other| (one.start, &one.id).cmp(&(other.start, &other.id)));
        self.stays.extend(bookings.into_iter().map(Tenancy::new).map(Stay::new));
    }

    /// Says whether any tenancy reached another phase.
    fn advance(&mut self, now: Now) -> bool {
        let mut moved = false;
        for index in 0..self.stays.len() {
            let (before, rest) = self.stays.split_at_mut(index);
            let Some((stay, after)) = rest.split_first_mut() else { break };
            let others: Vec<_> = present(before).chain(present(after)).collect();
            moved |= stay.advance(&mut self.machine, &others, now.wall, self.attempts);
        }
        self.stays.retain(|stay| stay.tenancy.phase != Phase::Over);
        moved
    }

    fn publish(&mut self) -> Result<()> {
        self.machine.publish(&present(&self.stays).collect::<Vec<_>>())
    }
}

fn present(stays: &[Stay]) -> impl Iterator<Item = &Tenancy> {
    stays.iter().map(|stay| &stay.tenancy).filter(|tenancy| tenancy.phase != Phase::Over)
}

fn noted<T>(result: Result<T>, problems: &mut Vec<String>) -> Option<T> {
    result.map_err(|error| problems.push(format!("{error:#}"))).ok()
}
