//! Moves bookings out of the way of a request or an extension that would otherwise be refused.

use std::rc::Rc;

use itertools::Itertools;

use super::{Draft, Freedom};
use crate::admission::Applicant;
use crate::reservation::{uncovered, within};
use crate::{
    Claim, Interval, NodeSet, Placement, Refusal, Reservation, ReservationId, Seconds, StartReason,
    Terms, Time, Timing,
};

/// How many waiting bookings are looked through for those in the way.
const MOST_SEEN: usize = 2_000;
const MOST_LIFTED: usize = 32;

pub(super) type Obstacle<'a> = (&'a Reservation, Freedom);

impl<'a> Draft<'a> {
    /// Plans a request, and moves others if only that meets its terms.
    pub fn place(
        &mut self,
        terms: &Terms,
        applicant: &Applicant,
        look_around: bool,
    ) -> Result<Placement, Refusal> {
        let (state, margins) = (self.state, self.state.margins(terms)?);
        let plan =
            |draft: &Self, look_around| draft.plan_for(terms, margins, applicant, look_around);
        let is_late =
            |placement: &Placement| placement.explanation.reason == StartReason::CounterOffer;
        let planned = plan(self, look_around);
        let may_hasten = matches!(terms.timing, Timing::Earliest { .. })
            && state.book.divisible().next().is_some();
        let found = planned.as_ref().ok().filter(|_| !terms.best_effort);
        let Some(found) = found.filter(|found| is_late(found) || may_hasten) else {
            return planned;
        };
        let (first, last) = state.starts_within(self.now, terms)?.into_inner();
        let span = Interval::new(first - margins.deploy, last + terms.duration + margins.cleanup);
        let labelled = state.inventory.with_labels(&terms.labels)?;
        let nodes =
            terms.among.as_ref().map(|among| among.intersection(&labelled)).unwrap_or(labelled);
        if !is_late(found) {
            let waited = Interval::new(span.start, found.booked.end);
            let yielding = self.yielding().filter(|(other, _)| meets(other, waited, &nodes));
            let obstacles = yielding.filter(|_| state.replans()).collect();
            let sooner = self.hastened(found.booked.start, obstacles, |it| plan(it, false).ok());
            return sooner.map_or(planned, Ok);
        }
        let on_time =
            |draft: &Self| plan(draft, false).ok().filter(|placement| !is_late(placement));
        self.make_room(span, &nodes, None, on_time).map_or(planned, Ok)
    }

    /// Admits a change to a reservation, and moves others if they are all that is in its way.
    pub fn admit_change(
        &mut self,
        reservation: &Reservation,
        applicant: &Applicant,
        placement: &Placement,
    ) -> Result<(), Refusal> {
        let state = self.state;
        let (cleanup, end) = (placement.cleanup(), placement.booked.end);
        let with_room = |draft: &mut Self, end| {
            let span = Interval::new(reservation.interval().end, end + cleanup);
            let claims = within(&placement.claims, Interval::new(Time::LONG_AGO, span.end));
            let booked = Interval::new(placement.booked.start, end);
            let shorter = Placement { claims, booked, ..placement.clone() };
            let admitted = |draft: &Self| {
                state.admit_in(draft, applicant, &shorter).is_ok().then(|| shorter.clone())
            };
            draft.make_room(span, &placement.nodes(), Some(reservation.id), admitted).is_some()
        };
        match state.admit_in(self, applicant, placement) {
            Err(Refusal::Conflict { latest_end }) if !reservation.spans_sites() => {
                if with_room(self, end) {
                    // Those that moved may count against the same limits.
                    return state.check_limits(self, applicant, placement);
                }
                let refused = latest_end.first_where(end, |end| !with_room(&mut self.clone(), end));
                Err(Refusal::Conflict { latest_end: refused - Seconds(1) })
            }
            outcome => outcome,
        }
    }

    /// Looks for moves after which `place` finds a placement, given that only bookings on `nodes`
    /// during `span` can be in its way. If there are any, they become part of the draft.
    fn make_room(
        &mut self,
        span: Interval,
        nodes: &NodeSet,
        spared: Option<ReservationId>,
        place: impl Fn(&Self) -> Option<Placement>,
    ) -> Option<Placement> {
        let state = self.state;
        if !state.replans() {
            return None;
        }
        let frozen_until = state.frozen_until(self.now);
        let waiting = state.book.waiting_until(span.end).rev().take(MOST_SEEN);
        let in_the_way = |other: &Reservation| {
            Some(other.id) != spared && meets(other, span, nodes) && self.placement(other).is_some()
        };
        let free = |other| Some((other, state.freedom(other, frozen_until)?));
        let movable = waiting.filter(|other| in_the_way(other)).filter_map(free);
        let yielding = self.yielding().filter(|(other, _)| in_the_way(other));
        self.clear_of(yielding.chain(movable).take(MOST_LIFTED).collect(), spared, place)
    }

    /// Moves those of `obstacles` that must, for `place` to find a placement.
    pub(super) fn clear_of(
        &mut self,
        obstacles: Vec<Obstacle<'a>>,
        spared: Option<ReservationId>,
        place: impl Fn(&Self) -> Option<Placement>,
    ) -> Option<Placement> {
        if obstacles.is_empty() {
            return None;
        }
        let mut cleared = self.clone();
        let old = obstacles.iter().map(|(other, _)| cleared.lift(other)).collect_vec();
        place(&cleared)?;

        // Those with the least freedom are the first to be left where they are.
        let mut order = obstacles.into_iter().zip(old).collect_vec();
        order
            .sort_by_key(|((_, freedom), old)| (freedom.last - old.booked.start, old.booked.start));
        let mut evicted = Vec::new();
        for (obstacle, old) in order {
            let mut trial = cleared.clone();
            match trial.put(obstacle.0, old).and_then(|()| place(&trial)) {
                Some(_) => cleared = trial,
                None => evicted.push(obstacle),
            }
        }
        let placement = place(&cleared)?;
        *self = cleared.rehoused(&placement, &evicted, spared)?;
        Some(placement)
    }

    /// The draft with a new place for each of `evicted`, clear of `placement`.
    fn rehoused(
        mut self,
        placement: &Placement,
        evicted: &[Obstacle<'a>],
        replaces: Option<ReservationId>,
    ) -> Option<Self> {
        let current = replaces.and_then(|id| self.state.reservation(id));
        let had = current.map_or(&[][..], |current| &current.placement.claims);
        let gained = uncovered(&placement.claims, had);
        self.occupy(&gained);
        self.incoming = Some(Rc::new(placement.clone()));
        for (reservation, freedom) in evicted {
            let (new, _) = self.replan(reservation, freedom)?;
            let saving = reservation.placement.estimate.added - new.estimate.added;
            self.put(reservation, Rc::new(new))?;
            self.credit(&[reservation], saving);
        }
        self.vacate(&gained);
        self.incoming = None;
        Some(self)
    }
}

fn meets(reservation: &Reservation, span: Interval, nodes: &NodeSet) -> bool {
    reservation.placement.claims.iter().any(|claim: &Claim| {
        claim.interval.overlap(span).is_some() && !claim.nodes.intersection(nodes).is_empty()
    })
}
