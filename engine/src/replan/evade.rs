//! Other nodes, or another time, for a booking whose nodes go out of service.

use itertools::Itertools;

use super::{Draft, Freedom};
use crate::admission::Applicant;
use crate::plan::Margins;
use crate::{
    Actor, Claim, Depth, NodeSet, Pace, Placement, Reservation, Seconds, Share, Size, State, Terms,
    Time, Timing,
};

impl State {
    /// The placement with other nodes in place of `lost`, and the new claim among them. It begins late
    /// if that is the only way to allow for a boot. What `lost` did before `used_until` stays on record.
    pub(crate) fn substitute(
        &self,
        reservation: &Reservation,
        lost: &NodeSet,
        used_until: Time,
        now: Time,
    ) -> Option<(Placement, Claim)> {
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
        // The power of the lost nodes is there for the new ones.
        let (mut kept, mut draft) = (reservation.placement.clone(), Draft::of(self, now));
        draft.vacate(&kept.give_up(lost, used_until));
        let on_time = reservation.prepare_at().max(now);
        let boots = (self.inventory.classes().iter())
            .flat_map(|class| Depth::ALL.map(|depth| class.profile.asleep(depth)))
            .flat_map(|state| [state.up.length, state.cycle()]);
        let waits = [Seconds::ZERO, Seconds::MINUTE, self.inventory.longest_wake_queue];
        let late =
            boots.cartesian_product(waits).map(|(boot, wait)| (now + boot + wait).max(on_time));
        let starts = late.chain([on_time]).sorted().dedup();
        let applicant = Applicant::changing(&Actor::System, reservation);
        starts.take_while(|&start| start < reservation.placement.piece().end).find_map(|start| {
            let terms = terms(Timing::At(start), end - start);
            let (found, _) = draft.plan(&terms, Margins::default(), None, false).ok()?;
            let new = found.claims.first().filter(|_| !found.is_late())?.clone();
            let mut placement = kept.clone();
            placement.claims.extend(reservation.placement.between_pauses(&new));
            self.admit(now, &applicant, &placement).ok()?;
            Some((placement, new))
        })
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
        new.explanation.alternatives.clear();
        new.explanation.reason = match new.booked == placement.booked {
            true => placement.explanation.reason,
            false => crate::StartReason::Moved,
        };
        Some(new)
    }
}
