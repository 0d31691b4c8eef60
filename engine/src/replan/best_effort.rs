//! Bookings that fill gaps: they give way to firm ones, with notice, and keep no node awake
//! unless the site lets them.

use std::borrow::Cow;
use std::rc::Rc;

use itertools::Itertools;

use super::{Draft, Freedom, as_owner};
use crate::admission::Applicant;
use crate::reservation::{uncovered, within};
use crate::shape::Shortfall;
use crate::{
    Claim, Event, Interval, NodeSet, Placement, Refusal, Reservation, Seconds, Size, State, Status,
    Terms, Time,
};

/// For how many bookings a firm request is planned again, in the hope of sparing them.
const MOST_SPARED: usize = 32;

impl<'a> Draft<'a> {
    /// What `attempt` finds, with best-effort bookings giving way if that serves `terms` better.
    pub fn displacing(
        &mut self,
        terms: &Terms,
        applicant: &Applicant,
        attempt: impl Fn(&mut Self) -> Result<Placement, Refusal>,
    ) -> Result<Placement, Refusal> {
        let (state, now) = (self.state, self.now);
        if terms.best_effort || state.book.best_effort().next().is_none() {
            return attempt(self);
        }
        // A refusal ranks last.
        let tried = |draft: &Self| {
            let mut trial = draft.clone();
            let found = attempt(&mut trial);
            let rank = found.as_ref().map(|it| state.shortfall(now, terms, it)).map_err(drop);
            (rank, trial, found)
        };
        let (plain_rank, plain, found) = tried(self);
        if plain_rank == Ok(Shortfall::default()) {
            *self = plain;
            return found;
        }
        let until = match &found {
            Ok(placement) if terms.up_to.is_none() => placement.booked.end + placement.cleanup(),
            _ => Time::NEVER,
        };
        let near = state.book.best_effort().filter(|it| it.prepare_at() < until);
        let yielding = near.map(|it| (it, state.yielded(it, now))).filter(|it| !it.1.is_empty());
        // Work that runs has the most to lose, so it is the first to be spared.
        let yielding = yielding.sorted_by_key(|(it, _)| it.prepare_at()).collect_vec();
        let mut cleared = self.clone();
        yielding.iter().for_each(|(_, claims)| cleared.vacate(claims));
        let (best, _, unhindered) = tried(&cleared);
        if best >= plain_rank {
            *self = plain;
            return found.or(unhindered);
        }

        let mut displaced = Vec::new();
        for (number, (booking, claims)) in yielding.into_iter().enumerate() {
            let spared = (number < MOST_SPARED).then(|| cleared.holding(&claims)).flatten();
            match spared.filter(|spared| tried(spared).0 <= best) {
                Some(spared) => cleared = spared,
                None => displaced.push(booking),
            }
        }
        let placement = attempt(&mut cleared)?;
        for booking in displaced {
            cleared.settle_displaced(booking, applicant, &placement);
        }
        *self = cleared;
        Ok(placement)
    }

    /// With `claims` in the agenda, if they have room. Others may have moved since they left it,
    /// and taken what there was under a cap.
    fn holding(&self, claims: &[Claim]) -> Option<Self> {
        let mut trial = self.clone();
        for claim in claims {
            trial.agenda.has_room(&self.state.inventory, claim, self.now).then_some(())?;
            trial.occupy(std::slice::from_ref(claim));
        }
        self.excesses(&[], claims, &NodeSet::default()).is_empty().then_some(trial)
    }

    /// Gives a booking back all that `firm` leaves of it: its place, other nodes, or its beginning.
    fn settle_displaced(
        &mut self,
        booking: &'a Reservation,
        applicant: &Applicant,
        firm: &Placement,
    ) {
        let (state, now) = (self.state, self.now);
        let (yielded, Interval { start, end }) = (state.yielded(booking, now), booking.interval());
        let cleanup = booking.placement.cleanup();
        let until = |end| within(&yielded, Interval::new(Time::LONG_AGO, end + cleanup));
        let fits = |end| {
            self.holding(&until(end)).is_some_and(|it| state.admit_in(&it, applicant, firm).is_ok())
        };
        if fits(end) {
            return self.occupy(&yielded);
        } else if let Some(moved) = self.on_other_nodes(booking, applicant, firm) {
            return *self = moved;
        }
        let least = state.kept_until(booking, now).unwrap_or(start);
        let last = least.first_where(end, |end| !fits(end)) - Seconds(1);
        let is_worth_starting =
            booking.status.has_begun() || last - start.max(now) > state.site().notice;
        if is_worth_starting {
            self.occupy(&until(last));
        }
        let end = is_worth_starting.then_some(last);
        self.given_way.extend(state.give_way(booking, now, end, "a firm booking needs its nodes"));
    }

    fn on_other_nodes(
        &self,
        booking: &'a Reservation,
        applicant: &Applicant,
        firm: &Placement,
    ) -> Option<Self> {
        if booking.status != Status::Scheduled {
            return None;
        }
        let current = applicant.replaces.and_then(|id| self.state.reservation(id));
        let had = current.and_then(|it| self.placement(it)).map_or(&[][..], |it| &it.claims);
        let (gained, start) = (uncovered(&firm.claims, had), booking.interval().start);
        self.state.admit_in(self, applicant, firm).ok()?;
        let mut trial = self.clone();
        trial.unplace(booking);
        trial.occupy(&gained);
        let freedom = Freedom { first: start, last: start, is_eager: false };
        let (placement, _) = trial.replan(booking, &freedom)?;
        trial.put(booking, Rc::new(placement))?;
        trial.vacate(&gained);
        // Its new nodes may count for more, against a limit that the two share.
        self.state.check_limits(&trial, applicant, firm).ok()?;
        Some(trial)
    }
}

impl State {
    /// The end that the site's notice assures a running booking of.
    fn kept_until(&self, booking: &Reservation, now: Time) -> Option<Time> {
        let starts = booking.placement.claims.iter().map(|claim| claim.interval.start);
        let noticed = starts.fold(now + self.site().notice, |end, it| end.max(it + Seconds(1)));
        booking.status.has_begun().then(|| noticed.min(booking.interval().end))
    }

    /// The claims that a best-effort booking gives up if it must.
    fn yielded(&self, booking: &Reservation, now: Time) -> Vec<Claim> {
        let kept = self.kept_until(booking, now).map(|end| end + booking.placement.cleanup());
        within(&booking.placement.claims, Interval::new(kept.unwrap_or(now), Time::NEVER))
    }

    /// Brings its end forward, or with no `end` cancels it.
    fn give_way(
        &self,
        booking: &Reservation,
        now: Time,
        end: Option<Time>,
        why: &str,
    ) -> Vec<Event> {
        let id = booking.id;
        let Some(mut placement) = end.and_then(|end| booking.placement.ending_at(end).ok()) else {
            let text = format!("cancelled, as it is best effort and {why}");
            let closing = self.closing(booking, Status::Cancelled, now);
            return [Event::Noticed { id, text }].into_iter().chain(closing).collect();
        };
        let text =
            format!("it now ends at {}, as it is best effort and {why}", placement.booked.end);
        let wanted_end = self.core.cut_short.get(&id).copied().unwrap_or(booking.interval().end);
        placement.estimate = self.estimate_anew(booking, &placement);
        vec![
            Event::Changed { id, placement: Box::new(placement) },
            Event::CutShort { id, wanted_end },
            Event::Noticed { id, text },
        ]
    }

    /// Whether freed room can matter to any best-effort booking.
    pub(crate) fn may_refit_best_effort(&self) -> bool {
        !self.core.cut_short.is_empty()
            || !self.site().reuse.best_effort_wakes && self.book.best_effort().next().is_some()
    }

    /// One step after room was freed: a booking gets back the time that it gave up, or stops
    /// keeping a node awake for nothing else.
    pub(crate) fn refit_best_effort(&self, now: Time) -> Option<Vec<Event>> {
        let regained = self.core.cut_short.iter().find_map(|(&id, &end)| {
            let booking = self.book.get(id)?;
            let mut placement = Box::new(booking.placement.ending_at(end).ok()?);
            as_owner(booking, |applicant| self.admit(now, applicant, &placement)).ok()?;
            placement.estimate = self.estimate_anew(booking, &placement);
            let text = format!("its nodes are free again, so it ends at {end} after all");
            Some(vec![Event::Changed { id, placement }, Event::Noticed { id, text }])
        });
        let mut watched =
            self.book.best_effort().take_while(|_| !self.site().reuse.best_effort_wakes);
        regained.or_else(|| {
            let keeps_awake = |it: &&Reservation| {
                let yielded = self.yielded(it, now);
                self.check_keeps_none_awake(&yielded).is_err()
            };
            let booking = watched.find(keeps_awake)?;
            let why = "would keep a node awake";
            Some(self.give_way(booking, now, self.kept_until(booking, now), why))
        })
    }

    /// Those that never sleep, and those that a firm slice keeps on until `end`.
    fn on_anyway(&self, end: Time) -> NodeSet {
        let restless = self.inventory.classes().iter().filter(|class| class.sleep.is_none());
        let covers = |it: &Reservation| {
            !it.terms.best_effort && it.interval().end + it.placement.cleanup() >= end
        };
        let is_kept_on = |node: &_| self.book.active_slices_on(*node).any(covers);
        let shared: NodeSet = self.agenda.shared.keys().copied().filter(is_kept_on).collect();
        restless.map(|class| &class.nodes).chain([&shared]).collect()
    }

    /// For the claims of a best-effort booking.
    pub(crate) fn check_keeps_none_awake(&self, claims: &[Claim]) -> Result<(), Refusal> {
        let wakes =
            |claim: &Claim| !claim.nodes.without(&self.on_anyway(claim.interval.end)).is_empty();
        match !self.site().reuse.best_effort_wakes && claims.iter().any(wakes) {
            true => Err(Refusal::KeepsAwake),
            false => Ok(()),
        }
    }

    /// Keeps a best-effort request to the nodes that the site lets it have.
    pub(crate) fn keeping_none_awake<'t>(
        &self,
        now: Time,
        terms: Cow<'t, Terms>,
    ) -> Result<Cow<'t, Terms>, Refusal> {
        if !terms.best_effort || self.site().reuse.best_effort_wakes {
            return Ok(terms);
        }
        let end = *self.starts_within(now, &terms)?.start() + terms.duration + self.site().cleanup;
        let (end, needed) = match terms.size {
            Size::Nodes(count) => (Time::NEVER, count),
            _ => (end, 1),
        };
        let open = self.on_anyway(end).intersection(&self.inventory.with_labels(&terms.labels)?);
        let among = terms.among.as_ref().map_or(open.clone(), |among| among.intersection(&open));
        match among.len() < needed {
            true => Err(Refusal::KeepsAwake),
            false => Ok(Cow::Owned(Terms { among: Some(among), ..terms.into_owned() })),
        }
    }
}
