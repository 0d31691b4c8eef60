//! Other nodes, or another time, for a booking whose nodes go out of service.

use itertools::Itertools;

use super::{Cause, Draft, Freedom};
use crate::admission::Applicant;
use crate::plan::Margins;
use crate::{
    Actor, Claim, Depth, Event, NodeSet, Pace, Placement, Refusal, Reservation, Seconds, Share,
    Size, State, Terms, Time, Timing,
};

impl State {
    /// The placement with other nodes in place of `lost`, and the new claim among them. It begins late
    /// if that is the only way to allow for a boot. What `lost` did before `used_until` stays on record.
    /// The events are those of the best-effort bookings that give way.
    pub(crate) fn substitute(
        &self,
        reservation: &Reservation,
        lost: &NodeSet,
        used_until: Time,
        now: Time,
    ) -> Option<(Placement, Claim, Vec<Event>)> {
        let old = &reservation.placement.claims;
        let (share, end) = (old.first()?.share, old.last()?.interval.end);
        let confined = self.confined(&reservation.owner, &reservation.terms).ok()?;
        let among = confined.among.as_ref().unwrap_or(self.inventory.nodes());
        let terms = |timing, duration| Terms {
            size: if let Share::Slice(amount) = share {
                Size::Slice(amount)
            } else {
                Size::Nodes(lost.len())
            },
            pace: Pace::of(reservation.placement.level),
            among: Some(among.without(&reservation.nodes())),
            timing,
            duration,
            pieces_of: None,
            ..reservation.terms.clone()
        };
        let mut kept = reservation.placement.clone();
        let given_up = kept.give_up(lost, used_until);
        let on_time = reservation.prepare_at().max(now);
        let starts = self.ready_times(now).map(|ready| ready.max(on_time)).sorted().dedup();
        let starts =
            starts.filter(|&start| start < reservation.placement.piece().end).collect_vec();
        let applicant = Applicant::changing(&Actor::System, reservation);
        let attempt = |draft: &mut Draft| {
            // The power of the lost nodes is there for the new ones.
            let mut relieved = draft.clone();
            relieved.vacate(&given_up);
            let found = starts.iter().find_map(|&start| {
                let terms = terms(Timing::At(start), end - start);
                let (found, _) = relieved.plan(&terms, Margins::default(), None, false).ok()?;
                let new = found.claims.first().filter(|_| !found.is_late())?;
                let mut placement = kept.clone();
                placement.claims.extend(reservation.placement.between_pauses(new));
                self.admit_in(draft, &applicant, &placement).ok().map(|()| placement)
            });
            found.ok_or(Refusal::NoReplacement(String::new()))
        };
        let mut draft = Draft::of(self, now);
        let placement = draft.displacing(&reservation.terms, &applicant, attempt).ok()?;
        let new = placement.claims.get(kept.claims.len())?.clone();
        Some((placement, new, draft.into_events(Cause::Room(reservation.id))))
    }

    /// Now, and each time at which a node could be ready: once it has booted, or once best effort
    /// has had its notice.
    pub(super) fn ready_times(&self, now: Time) -> impl Iterator<Item = Time> {
        let boots = (self.inventory.classes().iter())
            .flat_map(|class| Depth::ALL.map(|depth| class.profile.asleep(depth)))
            .flat_map(|state| [state.up.length, state.cycle()]);
        let waits = [Seconds::ZERO, Seconds::MINUTE, self.inventory.longest_wake_queue];
        let noticed =
            self.book.best_effort().next().map(|_| self.site().notice + self.site().cleanup);
        let delays = boots.cartesian_product(waits).map(|(boot, wait)| boot + wait);
        delays.chain(noticed).chain([Seconds::ZERO]).map(move |delay| now + delay)
    }

    /// A whole new place within its terms. Unlike re-planning, this may be sought at any time before
    /// the start, and may make a booking wait.
    pub(crate) fn elsewhere(&self, reservation: &Reservation, now: Time) -> Option<Placement> {
        let Reservation { terms, placement, .. } = reservation;
        let start = placement.booked.start.max(now);
        let freedom = match terms.timing {
            _ if terms.pieces_of.is_some() => self.freedom_in_pieces(reservation, now)?,
            _ if terms.bandwidth.is_some() || reservation.spans_sites() => return None,
            Timing::Earliest { .. } if terms.movable => {
                Freedom { first: start, last: Time::NEVER, is_eager: true }
            }
            Timing::Window { after, by } if terms.movable => Freedom {
                first: self.frozen_until(now).min(start).max(after.unwrap_or(now)),
                last: reservation.latest_end(by) - placement.booked.length(),
                is_eager: false,
            },
            _ => Freedom { first: start, last: start, is_eager: false },
        };
        let mut draft = Draft::of(self, now);
        draft.lift(reservation);
        let (mut new, _) = draft.replan(reservation, &freedom)?;
        draft.put(reservation, new.clone().into())?;
        // A piece that is under way, or is about to be, has stayed where it was.
        new.claims.iter().try_for_each(|it| self.check_in_service(&it.nodes, it.interval)).ok()?;
        new.explanation.alternatives.clear();
        new.explanation.reason = match new.booked == placement.booked {
            true => placement.explanation.reason,
            false => crate::StartReason::Moved,
        };
        Some(new)
    }
}
