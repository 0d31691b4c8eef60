//! Changes to a reservation that exists.

use crate::admission::Applicant;
use crate::replan::Draft;
use crate::{Actor, Cause, Change, Event, Refusal, Reservation, State, Status, Time, UserName};

impl State {
    /// Answers a change to a reservation that has left memory: it passes only as a repeat.
    pub fn decide_over(
        &self,
        actor: &Actor,
        over: &Reservation,
        change: Change,
    ) -> Result<(), Refusal> {
        self.check_may_change(actor, over, &change)?;
        match (change, over.status) {
            (Change::Confirm | Change::Release, Status::Finished)
            | (Change::Decline | Change::Cancel, Status::Declined | Status::Expired)
            | (Change::Reject(_), Status::Declined)
            | (Change::Cancel | Change::CancelOnward, Status::Cancelled) => Ok(()),
            (Change::Confirm, Status::Expired) => Err(Refusal::HoldExpired(over.id)),
            _ => Err(wrong_state(over, "it can no longer change, so make a new one")),
        }
    }

    pub(super) fn change(
        &self,
        now: Time,
        actor: &Actor,
        reservation: &Reservation,
        change: Change,
    ) -> Result<Vec<Event>, Refusal> {
        self.check_may_change(actor, reservation, &change)?;
        if let Some(events) = self.answer_of_lead(now, actor, reservation, &change)? {
            return Ok(events);
        }
        if let Some(events) = self.change_across_sites(now, actor, reservation, &change)? {
            return Ok(events);
        }
        let id = reservation.id;
        match (change, reservation.status) {
            (Change::Confirm | Change::EndAt(_), Status::Waiting) => {
                Err(wrong_state(reservation, "no slot is free yet, and you are told when one is"))
            }
            (Change::Confirm, _) => match reservation.hold_until {
                Some(until) if until <= now => Err(Refusal::HoldExpired(id)),
                Some(_) => Ok(vec![Event::Confirmed(id)]),
                None => Ok(Vec::new()),
            },
            (Change::Decline, Status::Offered) => {
                Ok(self.closing(reservation, Status::Declined, now))
            }
            (Change::Approve | Change::Reject(_), _) => unreachable!("a lead has been answered"),
            (Change::Decline, _) => Err(wrong_state(reservation, "cancel it instead")),
            (Change::Cancel | Change::CancelOnward, _) => {
                Ok(self.closing(reservation, Status::Cancelled, now))
            }
            (Change::Release, Status::Active | Status::Suspended) => {
                Ok(self.closing(reservation, Status::Finished, now))
            }
            (Change::CommandEnded(exit_status), Status::Active | Status::Suspended) => {
                let closing = self.closing(reservation, Status::Finished, now);
                Ok([Event::CommandEnded { id, exit_status }].into_iter().chain(closing).collect())
            }
            (Change::Release | Change::CommandEnded(_), _) => {
                Err(wrong_state(reservation, "it has not started, so cancel it instead"))
            }
            (Change::Notice(text), _) => {
                let is_wanted = reservation.notices.iter().all(|notice| notice.text != text);
                Ok(Vec::from_iter(is_wanted.then_some(Event::Noticed { id, text })))
            }
            (Change::EndAt(_), _) if reservation.run.is_some() => {
                Err(wrong_state(reservation, "it follows its tasks, so cancel it or let it run"))
            }
            (Change::EndAt(_), Status::Offered) => {
                Err(wrong_state(reservation, "confirm it first"))
            }
            (Change::EndAt(end), _) => self.move_end(now, actor, reservation, end),
            (Change::Resize(resize), _) => self.resize(now, actor, reservation, resize),
            (Change::Move { timing, onto }, _) => {
                self.move_booking(now, actor, reservation, timing, onto)
            }
            (Change::ReplaceNodes, _) => self.replace_by_consent(reservation, now),
            (Change::HandOver(nodes), _) => {
                let nodes = nodes.intersection(&reservation.awaited_from_slurm(&self.inventory));
                Ok(Vec::from_iter((!nodes.is_empty()).then_some(Event::HandedOver { id, nodes })))
            }
            (Change::AddTeammate(name), _) => self.add_teammate(reservation, name),
            (Change::RemoveTeammate(name), _) => {
                self.known_user(&name)?;
                Ok(Vec::from_iter(without_teammate(reservation, &name)))
            }
        }
    }

    pub(crate) fn move_end(
        &self,
        now: Time,
        actor: &Actor,
        reservation: &Reservation,
        end: Time,
    ) -> Result<Vec<Event>, Refusal> {
        let (id, placement) = (reservation.id, &reservation.placement);
        if end == placement.booked.end {
            return Ok(Vec::new());
        } else if end < now {
            return Err(Refusal::InThePast { what: "end", time: end, now });
        }
        let applicant = Applicant::changing(actor, reservation);
        let mut placement = Box::new(placement.ending_at(end)?);
        self.end_circuit(reservation, &mut placement)?;
        let mut draft = Draft::of(self, now);
        draft.displacing(&reservation.terms, &applicant, |draft| {
            draft.admit_change(reservation, &applicant, &placement).map(|()| (*placement).clone())
        })?;
        placement.estimate = self.estimate_anew(reservation, &placement);
        let mut events = draft.into_events(Cause::Room(id));
        events.push(Event::Changed { id, placement });
        Ok(events)
    }

    fn add_teammate(
        &self,
        reservation: &Reservation,
        name: UserName,
    ) -> Result<Vec<Event>, Refusal> {
        self.known_user(&name)?;
        if name == reservation.owner || reservation.team.contains(&name) {
            return Ok(Vec::new());
        } else if reservation.team.len() >= Reservation::LARGEST_TEAM {
            return Err(Refusal::TooMany {
                what: "teammates on a booking",
                limit: Reservation::LARGEST_TEAM,
            });
        }
        let team = reservation.team.iter().cloned().chain([name]).collect();
        Ok(vec![Event::TeamChanged { id: reservation.id, team }])
    }

    fn check_may_change(
        &self,
        actor: &Actor,
        reservation: &Reservation,
        change: &Change,
    ) -> Result<(), Refusal> {
        let is_peer = matches!(actor, Actor::Peer(_));
        let is_lead = self.leads(&actor.name(), reservation.terms.project.as_ref());
        match change {
            Change::ReplaceNodes if actor.name() != reservation.owner && !is_peer => {
                Err(Refusal::NeedsConsent { id: reservation.id, owner: reservation.owner.clone() })
            }
            _ if self.is_operator(actor) => Ok(()),
            // A peer learns nothing of other bookings, nor of who the users are.
            _ if is_peer && actor.name() != reservation.owner => {
                Err(Refusal::UnknownReservation(reservation.id))
            }
            Change::AddTeammate(_) | Change::RemoveTeammate(_) if is_peer => {
                Err(Refusal::NotOperator)
            }
            Change::CommandEnded(_) | Change::HandOver(_) | Change::Notice(_) => {
                Err(Refusal::NotOperator)
            }
            Change::RemoveTeammate(name) if *name == actor.name() => Ok(()),
            _ if actor.name() == reservation.owner => Ok(()),
            Change::Approve | Change::Reject(_) => Ok(()),
            _ if is_lead && !matches!(change, Change::AddTeammate(_)) => Ok(()),
            _ => Err(Refusal::NotOwner { id: reservation.id, owner: reservation.owner.clone() }),
        }
    }
}

pub(super) fn without_teammate(reservation: &Reservation, name: &UserName) -> Option<Event> {
    let team: Vec<_> = reservation.team.iter().filter(|other| *other != name).cloned().collect();
    (team != reservation.team).then_some(Event::TeamChanged { id: reservation.id, team })
}

fn wrong_state(reservation: &Reservation, remedy: &'static str) -> Refusal {
    Refusal::WrongState { id: reservation.id, status: reservation.status, remedy }
}
