//! How much of a divisible booking may still move, and when it does so.

use std::rc::Rc;

use itertools::Itertools;

use super::improve::LEAST_GAIN;
use super::room::Obstacle;
use super::{Draft, Freedom};
use crate::reservation::within;
use crate::{Claim, Interval, Placement, Reservation, State, Status, Time, Timing};

/// How many divisible bookings are asked at a time, to give way or to find better hours.
const MOST_ASKED: usize = 16;

impl State {
    /// The part of its present piece that a divisible booking keeps whatever comes: the least
    /// length, once that piece runs or the booking is about to begin.
    pub(super) fn kept_time(&self, reservation: &Reservation, now: Time) -> Option<Interval> {
        let (least, piece) = (reservation.terms.pieces_of?, reservation.placement.piece());
        let is_under_way = match reservation.status {
            Status::Suspended => false,
            status => status == Status::Active || piece.start <= self.frozen_until(now),
        };
        is_under_way
            .then(|| Interval::new(piece.start, (piece.start + least).max(now).min(piece.end)))
    }

    /// What stays in the agenda while a booking is lifted.
    pub(crate) fn kept_claims(&self, reservation: &Reservation, now: Time) -> Vec<Claim> {
        let kept = self.kept_time(reservation, now);
        kept.map_or(Vec::new(), |kept| within(&reservation.placement.claims, kept))
    }

    /// `None` if nothing of it can move. One that has lost a node stays as it was mended.
    pub(super) fn freedom_in_pieces(
        &self,
        reservation: &Reservation,
        now: Time,
    ) -> Option<Freedom> {
        let Reservation { terms, placement, .. } = reservation;
        let Timing::Window { after, by } = terms.timing else { return None };
        let kept = self.kept_time(reservation, now);
        let pieces = placement.pieces().skip(placement.division.done);
        let starts = placement.claims.iter().map(|claim| claim.interval.start);
        if reservation.hold_until.is_some()
            || !starts.eq(pieces.map(|piece| piece.start))
            || kept.is_some_and(|kept| kept.end == placement.booked.end)
        {
            return None;
        }
        let first = self.frozen_until(now).max(after.unwrap_or(Time::LONG_AGO));
        let slack = reservation.latest_end(by) - placement.booked.end;
        Some(Freedom { first, last: placement.booked.start + slack, is_eager: false })
    }
}

impl<'a> Draft<'a> {
    /// The divisible bookings that may give way.
    pub(super) fn yielding(&self) -> impl Iterator<Item = Obstacle<'a>> + use<'a> {
        let (state, now) = (self.state, self.now);
        state.book.divisible().filter_map(move |it| Some((it, state.freedom_in_pieces(it, now)?)))
    }

    /// The draft with new pieces for those that wait, soonest first, where that costs less.
    pub(super) fn with_better_pieces(self, frozen_until: Time) -> Self {
        let next_start = |(booking, _): &Obstacle| booking.placement.piece().start;
        let waiting = self.yielding().filter(|it| next_start(it) > frozen_until);
        waiting.k_smallest_by_key(MOST_ASKED, next_start).fold(self, |draft, (booking, freedom)| {
            let mut trial = draft.clone();
            trial.lift(booking);
            let before = trial.burden_of_pieces(booking);
            let better = trial.replan(booking, &freedom).filter(|(_, after)| {
                (before.cost - after.cost).0 > before.cost.0.abs() / LEAST_GAIN
            });
            let moved = better.and_then(|(new, after)| {
                trial.put(booking, Rc::new(new))?;
                trial.credit(&[booking], before.energy - after.energy);
                Some(trial)
            });
            moved.unwrap_or(draft)
        })
    }

    /// A placement that starts before `late`, for which divisible bookings give way.
    pub(super) fn hastened(
        &mut self,
        late: Time,
        obstacles: Vec<Obstacle<'a>>,
        plan: impl Fn(&Self) -> Option<Placement>,
    ) -> Option<Placement> {
        // If some cannot give way, fewer are asked: the last has the least time to spare.
        let slack = |(it, freedom): &Obstacle| freedom.last - it.interval().start;
        let mut asked =
            obstacles.into_iter().sorted_by_key(slack).rev().take(MOST_ASKED).collect_vec();
        while !asked.is_empty() {
            let mut cleared = self.clone();
            asked.iter().for_each(|(booking, _)| drop(cleared.lift(booking)));
            let soonest = plan(&cleared).map(|it| it.booked.start).filter(|&start| start < late)?;
            let as_soon = |draft: &Self| plan(draft).filter(|it| it.booked.start <= soonest);
            if let Some(placement) = self.clear_of(asked.clone(), None, as_soon) {
                return Some(placement);
            }
            asked.truncate(asked.len() / 2);
        }
        None
    }
}
