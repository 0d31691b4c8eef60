//! The one check that guards every change to a reservation's claims.

use std::ops::RangeInclusive;

use crate::agenda::Agenda;
use crate::federation::Ceiling;
use crate::replan::Draft;
use crate::reservation::uncovered;
use crate::timeline::Timeline;
use crate::{
    Actor, Claim, Interval, Placement, Refusal, ReservationId, Role, Seconds, State, Time,
    UserName, peer_of,
};

/// Who wants claims, and for which reservation.
pub(crate) struct Applicant<'a> {
    pub actor: &'a Actor,
    pub owner: &'a UserName,
    /// The reservation whose claims would be replaced.
    pub replaces: Option<ReservationId>,
}

impl State {
    /// Like [`Self::admit_in`], with nothing moved.
    pub(crate) fn admit(
        &self,
        now: Time,
        applicant: &Applicant,
        placement: &Placement,
    ) -> Result<(), Refusal> {
        self.admit_in(&Draft::of(self, now), applicant, placement)
    }

    /// Limits count the time that the user has, and capacity all of the claims. Giving capacity back always
    /// passes, even after a limit has been lowered.
    pub(crate) fn admit_in(
        &self,
        draft: &Draft,
        applicant: &Applicant,
        placement: &Placement,
    ) -> Result<(), Refusal> {
        let now = draft.now;
        let &Placement { ref claims, booked, .. } = placement;
        let current = applicant.replaces.and_then(|id| self.book.get(id));
        let kept = current.map_or(Vec::new(), |current| self.kept_claims(current, now));
        let current = current.filter(|current| draft.placement(current).is_some());
        let gained = uncovered(claims, current.map_or(&kept, |current| &current.placement.claims));
        let lasts_longer = current.is_none_or(|current| booked.end > current.interval().end);
        let flows = current.map_or(&[][..], |current| current.placement.flows());
        let lanes = self.gains(now, placement.flows(), flows)?;
        if gained.is_empty()
            && lanes.is_empty()
            && !(lasts_longer && placement.borrowed().next().is_some())
        {
            return Ok(());
        }
        self.check_horizon(now, booked.end)?;
        self.check_lent(applicant.owner, &gained)?;
        self.check_duration(applicant, placement.length())?;
        self.check_work_is_spared(placement, |other| draft.placement(other))?;
        if let Some(allowance) = self.node_allowance_in(draft, applicant) {
            let count = placement.node_count();
            let from = current.map_or(booked.start, |current| current.interval().end);
            let from =
                kept.iter().filter(|_| current.is_none()).fold(from, |_, it| it.interval.end);
            let pieces = placement.pieces().skip(placement.division.done);
            for piece in pieces.filter_map(|piece| piece.overlap(Interval::new(from, booked.end))) {
                allowance.check(count, piece, current.is_none())?;
            }
        }
        for claim in &gained {
            self.check_in_service(&claim.nodes)?;
            let ready_at = self.woken_by(now, &claim.nodes, claim.interval.start);
            if ready_at > claim.interval.start {
                return Err(Refusal::WakeRate { ready_at });
            }
        }
        match self.room_for_all(&draft.agenda, &gained, now) {
            Some(Time::NEVER) | None => Ok(self.check_lanes(now, &lanes, Time::NEVER)?),
            Some(free_until) => {
                let cleanup = current.map_or(Seconds::ZERO, |current| current.placement.cleanup());
                self.check_lanes(now, &lanes, free_until - cleanup)?;
                Err(Refusal::Conflict { latest_end: free_until - cleanup })
            }
        }
    }

    pub(crate) fn check_duration(
        &self,
        applicant: &Applicant,
        asked: Seconds,
    ) -> Result<(), Refusal> {
        match self.longest_booking(peer_of(applicant.owner)) {
            Some((limit, key)) if asked > limit && !self.is_operator(applicant.actor) => {
                Err(Refusal::TooLong { asked, limit, key })
            }
            _ => Ok(()),
        }
    }

    pub(crate) fn check_horizon(&self, now: Time, end: Time) -> Result<(), Refusal> {
        let horizon = self.site().limits.horizon;
        match end <= now + horizon {
            true => Ok(()),
            false => Err(Refusal::BeyondHorizon { horizon, latest: now + horizon }),
        }
    }

    pub(crate) fn is_operator(&self, actor: &Actor) -> bool {
        match actor {
            Actor::System => true,
            Actor::Peer(_) => false,
            Actor::User(name) => self.role(name) == Some(Role::Operator),
        }
    }

    pub(crate) fn node_allowance(&self, applicant: &Applicant) -> Option<NodeAllowance> {
        self.node_allowance_in(&Draft::of(self, self.clock()), applicant)
    }

    /// `None` if the applicant may hold any number of nodes.
    pub(crate) fn node_allowance_in(
        &self,
        draft: &Draft,
        applicant: &Applicant,
    ) -> Option<NodeAllowance> {
        let limit = self.most_nodes(peer_of(applicant.owner));
        let (limit, key) = limit.filter(|_| !self.is_operator(applicant.actor))?;
        let mut held = Timeline::default();
        let owned = self.book.of(applicant.owner, ReservationId(0));
        let others = owned.filter(|other| Some(other.id) != applicant.replaces);
        for other in others.filter_map(|other| draft.placement(other)) {
            other.pieces().for_each(|piece| held.add(piece, other.node_count()));
        }
        Some(NodeAllowance { limit, key, held })
    }

    /// The least [`Self::room_until`] of the claims. Slices that share a node must fit it together.
    fn room_for_all(&self, agenda: &Agenda, claims: &[Claim], now: Time) -> Option<Time> {
        let mut agenda = std::borrow::Cow::Borrowed(agenda);
        let ends = claims.iter().enumerate().map(|(position, claim)| {
            let end = self.room_until(&agenda, claim, now);
            let interval = Interval::new(claim.interval.start, end.min(claim.interval.end));
            if claim.share != crate::Share::Whole
                && position + 1 < claims.len()
                && !interval.is_empty()
            {
                agenda.to_mut().add(&self.inventory, &Claim { interval, ..claim.clone() });
            }
            end
        });
        ends.min()
    }

    /// [`Time::NEVER`] if the whole claim has room, else the latest end that would.
    fn room_until(&self, agenda: &Agenda, claim: &Claim, now: Time) -> Time {
        if agenda.has_room(&self.inventory, claim, now) {
            return Time::NEVER;
        }
        let Interval { start, end } = claim.interval;
        let lacks_room = |end| {
            let shorter = Claim { interval: Interval::new(start, end), ..claim.clone() };
            !agenda.has_room(&self.inventory, &shorter, now)
        };
        start.first_where(end, lacks_room) - Seconds(1)
    }
}

/// A user's `max_nodes`, as a resource over time.
#[derive(Clone)]
pub(crate) struct NodeAllowance {
    limit: u32,
    key: &'static str,
    held: Timeline<u32>,
}

impl NodeAllowance {
    /// The starts from `from` on at which `count` more nodes stay within the limit.
    pub fn starts(&self, count: u32, duration: Seconds, from: Time) -> Vec<RangeInclusive<Time>> {
        let mut starts = Vec::new();
        let mut first = from;
        for (stretch, held) in self.held.stretches(Interval::new(from, Time::NEVER)) {
            if held.saturating_add(count) > self.limit {
                starts.push(first..=stretch.start - duration);
                first = stretch.end;
            }
        }
        starts.push(first..=Time::NEVER - duration);
        starts.retain(|starts| !starts.is_empty());
        starts
    }

    /// The limit, and what is left of it at the starts from `from` on that meet other bookings.
    pub fn ceilings(&self, duration: Seconds, from: Time) -> (u32, impl Iterator<Item = Ceiling>) {
        let held = self.held.stretches(Interval::new(from, Time::NEVER));
        let ceiling = move |(stretch, held): (Interval, u32)| Ceiling {
            first: stretch.start - duration + Seconds(1),
            last: stretch.end - Seconds(1),
            most: self.limit.saturating_sub(held),
        };
        (self.limit, held.filter(|(_, held)| *held > 0).map(ceiling))
    }

    pub fn check(&self, count: u32, interval: Interval, could_move: bool) -> Result<(), Refusal> {
        let peak = self.held.stretches(interval).map(|(_, held)| held).max().unwrap_or(0);
        let total = peak.saturating_add(count);
        if total <= self.limit {
            return Ok(());
        }
        let later = self.starts(count, interval.length(), interval.start);
        let passes_at = later.first().map(|starts| *starts.start()).filter(|_| could_move);
        Err(Refusal::TooManyNodes { total, limit: self.limit, key: self.key, passes_at })
    }
}
