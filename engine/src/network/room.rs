//! Moves transfers that allow it, to make room for a request that would otherwise be refused.

use itertools::Itertools;

use super::detour::Extent;
use crate::admission::Applicant;
use crate::{
    Actor, Decision, Event, Interval, Placement, Policy, Refusal, Reservation, ReservationId,
    StartReason, State, Status, Terms, Time, Timing,
};

/// These two bound the work that one request costs the writer.
const MOST_LIFTED: usize = 500;
const ATTEMPTS: usize = 4;

impl State {
    /// Decides a request with `reserve`. If its bandwidth does not fit, it is tried again with the
    /// movable transfers out of the way, and stands if they all still meet their deadlines.
    pub(crate) fn making_room(
        &self,
        now: Time,
        actor: &Actor,
        terms: &Terms,
        reserve: impl Fn(&State) -> Result<Decision, Refusal>,
    ) -> Result<Decision, Refusal> {
        let as_things_stand = reserve(self);
        let window = match terms.timing {
            _ if self.site().policy != Policy::Green || !is_late(&as_things_stand) => {
                return as_things_stand;
            }
            Timing::At(start) => Interval::lasting(start.max(now), terms.duration),
            Timing::Window { after, by } => Interval::new(after.unwrap_or(now).max(now), by),
            Timing::Earliest { .. } => return as_things_stand,
        };
        let is_in_the_way = |live: &&Reservation| {
            live.placement.flows().iter().any(|flow| flow.steps_within(window).next().is_some())
        };
        let movable = self
            .book
            .all()
            .filter(is_in_the_way)
            .filter_map(|live| Some((live.movable_until()?, live)));
        // Those with the most time left come last, and so are the first to be moved.
        let latest = movable.sorted_by_key(|(by, live)| (*by, live.id)).map(|(_, live)| live);
        let mut lifted = latest.tail(MOST_LIFTED).collect_vec();
        for _ in 0..ATTEMPTS {
            if lifted.is_empty() {
                break;
            }
            match self.trial(actor, &lifted).with_lifted(now, &lifted, &reserve) {
                Ok(decision) => return Ok(decision),
                Err(Some(stuck)) => lifted.retain(|live| live.id != stuck),
                Err(None) => break,
            }
        }
        as_things_stand
    }

    /// A copy with the whole of the agendas, but only the reservations that a trial reads: those
    /// that may move, and the offers that `actor` has open.
    fn trial(&self, actor: &Actor, lifted: &[&Reservation]) -> Self {
        let mut trial = Self {
            core: self.core.clone(),
            inventory: self.inventory.clone(),
            nodes: self.nodes.clone(),
            agenda: self.agenda.clone(),
            network: self.network.clone(),
            ledgers: self.ledgers.clone(),
            hook: self.hook.clone(),
            ..Self::default()
        };
        let owned = self.book.of(&actor.name(), ReservationId(0));
        let counted = owned.filter(|it| it.status == Status::Offered);
        for live in counted.chain(lifted.iter().copied()) {
            trial.book.insert(Box::new(live.clone()));
        }
        trial
    }

    /// Fails with the transfer that could not be put back, or with none if the request still does not fit.
    fn with_lifted(
        self,
        now: Time,
        lifted: &[&Reservation],
        reserve: impl Fn(&State) -> Result<Decision, Refusal>,
    ) -> Result<Decision, Option<ReservationId>> {
        let mut trial = self;
        let changed = |id, placement| Event::Changed { id, placement: Box::new(placement) };
        for live in lifted {
            let mut placement = live.placement.clone();
            placement.traffic.iter_mut().for_each(|traffic| traffic.cut(now));
            trial.apply(now, &changed(live.id, placement));
        }
        let outcome = reserve(&trial);
        let booking = (!is_late(&outcome)).then_some(outcome).and_then(Result::ok).ok_or(None)?;
        booking.events.iter().for_each(|event| drop(trial.apply(now, event)));
        let mut displaced = Vec::new();
        for live in lifted {
            match trial.readmit(now, live, &live.placement) {
                Ok(()) => drop(trial.apply(now, &changed(live.id, live.placement.clone()))),
                Err(_) => displaced.push(live),
            }
        }
        let mut events = Vec::new();
        for &&Reservation { id, .. } in displaced {
            let placement = trial
                .book
                .get(id)
                .and_then(|live| trial.detour(live, now, now, Extent::All))
                .ok_or(id)?;
            trial.apply(now, events.push_mut(changed(id, placement)));
            let text = "its rates have changed, within its terms, to make room for another booking";
            events.push(Event::Noticed { id, text: text.into() });
        }
        events.extend(booking.events);
        Ok(Decision { events, ..booking })
    }

    /// The admission check, for a change that the owner did not ask for.
    pub(super) fn readmit(
        &self,
        now: Time,
        live: &Reservation,
        placement: &Placement,
    ) -> Result<(), Refusal> {
        self.admit(now, &Applicant::changing(&Actor::System, live), placement)
    }
}

fn is_late(outcome: &Result<Decision, Refusal>) -> bool {
    match outcome {
        Ok(decision) => matches!(decision.events.last(), Some(Event::Booked(offer))
            if offer.placement.explanation.reason == StartReason::CounterOffer),
        Err(refusal) => matches!(refusal, Refusal::NoRoom { .. }),
    }
}

impl Reservation {
    /// The deadline of a confirmed transfer that may be planned anew.
    fn movable_until(&self) -> Option<Time> {
        let Timing::Window { by, .. } = self.terms.timing else { return None };
        let is_movable = self.terms.movable
            && self.volume().is_some()
            && !self.placement.traffic.as_ref()?.condition.is_wanting()
            && self.hold_until.is_none()
            && !self.spans_sites();
        is_movable.then_some(by)
    }
}
