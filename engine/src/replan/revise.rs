//! What an owner changes of a booking's place: more nodes, fewer, another time or other nodes.

use itertools::Itertools;

use super::{Cause, Draft};
use crate::admission::Applicant;
use crate::reservation::within;
use crate::shape::largest;
use crate::{
    Actor, Amount, Claim, Event, Interval, Labels, Millijoules, NodeSet, Placement, Refusal,
    Reservation, ReservationId, Size, State, Status, Terms, Time, Timing,
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Resize {
    /// To this many. The nodes that came last are the first to go.
    Nodes(u32),
    Add(NodeSet),
    Remove(NodeSet),
    /// With no memory or disk, they stay as they were asked for.
    Slice(Amount),
}

impl Reservation {
    /// Whether it is whole nodes or a slice, here and in one go, and nothing more.
    pub(crate) fn is_plain(&self) -> bool {
        matches!(self.terms.size, Size::Nodes(_) | Size::NodesWithCores(_) | Size::Slice(_))
            && self.terms.bandwidth.is_none()
            && self.terms.pieces_of.is_none()
            && self.run.is_none()
            && !self.spans_sites()
    }

    fn check_revisable(&self, may_run: bool) -> Result<(), Refusal> {
        let remedy = match self.status {
            Status::Offered => "confirm it first",
            Status::Waiting => "cancel it, and ask again",
            _ if !self.is_plain() => {
                "only whole nodes or a slice, at one site and in one go, can be resized or moved"
            }
            Status::Active if !may_run => "release it, and book again",
            _ => return Ok(()),
        };
        Err(Refusal::WrongState { id: self.id, status: self.status, remedy })
    }

    /// Whether the request named exactly its nodes.
    fn is_named(&self) -> bool {
        self.terms.among.as_ref().is_some_and(|among| *among == self.nodes())
    }

    /// The terms that go with `nodes`. Those that were named stay so, and are never re-planned.
    fn terms_on(&self, nodes: NodeSet, is_named: bool) -> Terms {
        let size = match self.terms.size {
            Size::Slice(amount) => Size::Slice(amount),
            _ => Size::Nodes(nodes.len()),
        };
        let terms = Terms { size, up_to: None, ..self.terms.clone() };
        match is_named {
            true => Terms { among: Some(nodes), labels: Labels::new(), same: None, ..terms },
            false => terms,
        }
    }
}

impl Placement {
    /// Gives `nodes` up at `now`, and returns the claims that it had on them.
    pub(crate) fn give_up(&mut self, nodes: &NodeSet, now: Time) -> Vec<Claim> {
        let mut given = Vec::new();
        for claim in &mut self.claims {
            given.push(Claim { nodes: claim.nodes.intersection(nodes), ..claim.clone() });
            claim.nodes = claim.nodes.without(nodes);
        }
        given.retain(|claim| !claim.nodes.is_empty());
        self.claims.retain(|claim| !claim.nodes.is_empty());
        self.division.past.extend(within(&given, Interval::new(self.booked.start, now)));
        given
    }

    /// Adds the nodes of `more`, until its own end.
    fn with_more(mut self, more: Self) -> Self {
        let end = self.booked.end + self.cleanup();
        for Claim { nodes, share, interval } in more.claims {
            let interval = Interval::new(interval.start, end);
            match self.claims.iter_mut().find(|claim| claim.interval == interval) {
                Some(claim) => claim.nodes = claim.nodes.union(&nodes),
                None => self.claims.push(Claim { nodes, share, interval }),
            }
        }
        self.explanation.taken.extend(more.explanation.taken);
        self
    }
}

impl State {
    pub(crate) fn resize(
        &self,
        now: Time,
        actor: &Actor,
        booking: &Reservation,
        resize: Resize,
    ) -> Result<Vec<Event>, Refusal> {
        booking.check_revisable(!matches!(resize, Resize::Slice(_)))?;
        let applicant = Applicant::changing(actor, booking);
        let own = booking.nodes();
        match (resize, booking.terms.size) {
            _ if booking.terms.vms.is_some() => {
                Err(Refusal::CannotResize("has VMs, which cannot be resized; book more, or others"))
            }
            (Resize::Slice(new), Size::Slice(old)) => {
                let or_old = |new, old| if new == 0 { old } else { new };
                let (memory, disk) = (or_old(new.memory, old.memory), or_old(new.disk, old.disk));
                let new = Amount { memory, disk, ..new };
                if new == old {
                    return Ok(Vec::new());
                }
                let terms = Terms { size: Size::Slice(new), ..booking.terms.clone() };
                let timing = Timing::At(booking.interval().start);
                self.place_anew(now, &applicant, booking, terms, timing)
            }
            (Resize::Slice(_), _) => {
                Err(Refusal::CannotResize("has whole nodes; give a number of them"))
            }
            (_, Size::Slice(_)) => Err(Refusal::CannotResize("has part of a node; give its cores")),
            (Resize::Nodes(count), _) if count > own.len() => {
                self.grow(now, &applicant, booking, count - own.len(), None)
            }
            (Resize::Nodes(count), _) => {
                let claims = booking.placement.claims.iter().sorted_by_key(|it| it.interval.start);
                let surplus = claims.flat_map(|claim| claim.nodes.iter()).skip(count as usize);
                self.shrink(now, booking, surplus.collect())
            }
            (Resize::Add(nodes), _) => match nodes.without(&own) {
                new if new.is_empty() => Ok(Vec::new()),
                new => self.grow(now, &applicant, booking, new.len(), Some(new)),
            },
            (Resize::Remove(nodes), _) if nodes.without(&own).is_empty() => {
                self.shrink(now, booking, nodes)
            }
            (Resize::Remove(_), _) => {
                Err(Refusal::CannotResize("does not have all of those nodes; name some of its own"))
            }
        }
    }

    /// Nodes that are asleep join once they have booted.
    fn grow(
        &self,
        now: Time,
        applicant: &Applicant,
        booking: &Reservation,
        count: u32,
        named: Option<NodeSet>,
    ) -> Result<Vec<Event>, Refusal> {
        let (id, own, Interval { start, end }) = (booking.id, booking.nodes(), booking.interval());
        let mut terms = Terms { up_to: None, movable: false, ..booking.terms_now() };
        let pool = terms.among.take().filter(|_| !booking.is_named());
        terms.among = Some(pool.as_ref().unwrap_or(self.inventory.nodes()).without(&own));
        if named.is_some() {
            (terms.among, terms.labels, terms.same) = (named.clone(), Labels::new(), None);
        }
        let deploy = self.margins(&terms)?.deploy;
        let starts = self.ready_times(now).map(|ready| start.max(ready + deploy));
        let starts = starts.filter(|&start| start < end).sorted().dedup().collect_vec();
        let with = |count| {
            let mut capped = None;
            for &start in &starts {
                let (size, timing, duration) = (Size::Nodes(count), Timing::At(start), end - start);
                let more = Terms { size, timing, duration, ..terms.clone() };
                let mut draft = Draft::of(self, now);
                match draft.find_place(&more, applicant, false) {
                    Ok(more) if !more.is_late() => return Ok(Some((draft, more))),
                    Ok(late) => capped = late.explanation.capped.filter(|it| it.at < end),
                    Err(Refusal::BookedUp { .. }) => {}
                    Err(Refusal::TooLarge { .. } | Refusal::NoSuchNodes(_)) => break,
                    Err(refusal) => return Err(refusal),
                }
            }
            capped.map_or(Ok(None), |overdraw| Err(Refusal::PowerCap(overdraw)))
        };
        let Some((draft, more)) = with(count)? else {
            let most = (count - 1).min(self.inventory.nodes().len());
            let free = largest(1, most, |count| with(count).ok()?.map(|_| count)).unwrap_or(0);
            return Err(Refusal::TooFewFree { wanted: count, free });
        };
        let (joins_at, extra) = (more.booked.start, more.estimate);
        let mut placement = Box::new(booking.placement.clone().with_more(more));
        self.admit_in(&draft, applicant, &placement)?;
        placement.estimate = self.estimate_anew(booking, &placement);
        placement.estimate.switching += extra.switching;
        placement.estimate.added += extra.added;
        let terms = booking.terms_on(placement.nodes(), named.is_some() || booking.is_named());
        let mut events = draft.into_events(Cause::Room(id));
        events.push(Event::Changed { id, placement });
        events.push(Event::TermsChanged { id, terms: Box::new(terms) });
        if joins_at > start.max(now) {
            events.push(Event::Noticed { id, text: format!("its new nodes join at {joins_at}") });
        }
        Ok(events)
    }

    fn shrink(
        &self,
        now: Time,
        booking: &Reservation,
        nodes: NodeSet,
    ) -> Result<Vec<Event>, Refusal> {
        let (id, mut placement) = (booking.id, Box::new(booking.placement.clone()));
        let first = placement.claims.iter().min_by_key(|claim| claim.interval.start);
        let runs_command = booking.status.has_begun() && !booking.terms.command.is_empty();
        if nodes.is_empty() {
            return Ok(Vec::new());
        } else if nodes == booking.nodes() {
            return Err(Refusal::CannotResize("would have no node left; cancel it instead"));
        } else if runs_command
            && first.and_then(|it| it.nodes.first()).is_some_and(|it| nodes.contains(it))
        {
            return Err(Refusal::CannotResize("runs its command on its first node; keep that one"));
        }
        placement.give_up(&nodes, now);
        placement.estimate = self.estimate_anew(booking, &placement);
        let terms = Box::new(booking.terms_on(placement.nodes(), booking.is_named()));
        let mut events = Vec::new();
        if booking.status.has_begun() {
            events.extend(self.settle_receipt(booking, now));
            events.push(Event::GivenBack { id, nodes });
        }
        events.extend([Event::Changed { id, placement }, Event::TermsChanged { id, terms }]);
        Ok(events)
    }

    /// Nodes that a running booking gives back are cleaned up, as they would be at its end.
    pub(crate) fn take_back(
        &mut self,
        id: ReservationId,
        from: &mut Placement,
        nodes: &NodeSet,
        now: Time,
    ) {
        let (cleanup, given) = (from.cleanup(), from.give_up(nodes, now));
        self.wind_up(id, &given, now, cleanup, now);
    }

    pub(crate) fn move_booking(
        &self,
        now: Time,
        actor: &Actor,
        booking: &Reservation,
        timing: Option<Timing>,
        onto: Option<NodeSet>,
    ) -> Result<Vec<Event>, Refusal> {
        let as_it_is = Timing::At(booking.interval().start);
        if timing.is_none_or(|it| it == as_it_is)
            && onto.as_ref().is_none_or(|it| *it == booking.nodes())
        {
            return Ok(Vec::new());
        }
        booking.check_revisable(false)?;
        let is_named = onto.is_some();
        let mut terms = booking.terms_on(onto.unwrap_or_else(|| booking.nodes()), is_named);
        terms.timing = timing.unwrap_or(terms.timing);
        let applicant = Applicant::changing(actor, booking);
        self.place_anew(now, &applicant, booking, terms, timing.unwrap_or(as_it_is))
    }

    /// Gives a booking `terms` and a place at `timing`, on the nodes that it has if they are free.
    fn place_anew(
        &self,
        now: Time,
        applicant: &Applicant,
        booking: &Reservation,
        terms: Terms,
        timing: Timing,
    ) -> Result<Vec<Event>, Refusal> {
        let (id, terms) = (booking.id, terms.unpinned());
        let Terms { duration, pace, .. } = booking.terms_now();
        let wanted = Terms { timing, duration, pace, ..terms.clone() };
        let mut lifted = Draft::of(self, now);
        lifted.lift(booking);
        let place = |terms: &Terms| {
            let mut draft = lifted.clone();
            let placement = draft.find_place(terms, applicant, false)?;
            if placement.is_late() {
                return Err(Refusal::NoRoom { counter_offer: Box::new(placement) });
            }
            self.admit_in(&draft, applicant, &placement)?;
            draft.forget(id);
            Ok((draft.into_events(Cause::Room(id)), placement))
        };
        let own = booking.nodes().intersection(terms.among.as_ref().unwrap_or(&booking.nodes()));
        let in_place = matches!(timing, Timing::At(_))
            .then(|| place(&Terms { among: Some(own), ..wanted.clone() }).ok())
            .flatten()
            .filter(|(others, _)| others.is_empty());
        let (others, placement) = in_place.map_or_else(|| place(&wanted), Ok)?;
        let terms = Box::new(terms.pinned(&self.inventory, &placement));
        let placement = Box::new(self.weighed(placement));
        let moved = Event::Moved { id, placement, cause: Cause::Asked, saving: Millijoules::ZERO };
        let own = [moved, Event::TermsChanged { id, terms }];
        Ok([Event::Lifted(id)].into_iter().chain(others).chain(own).collect())
    }
}
