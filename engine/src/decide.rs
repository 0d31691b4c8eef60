//! From a command to its events, or to a refusal.

use crate::accounting::Standing;
use crate::admission::Applicant;
use crate::reservation::uncovered;
use crate::user::is_valid_name;
use crate::{
    Actor, Change, Claim, Command, Decision, Event, Interval, Inventory, NodeSet, OnOffer, Refusal,
    Reservation, ReservationId, Role, Site, StartReason, State, Status, Terms, Time, UserName,
};

impl State {
    /// Changes nothing. `now` is never before [`State::clock`], except to confirm the clock, and the
    /// ticks before `now` have been applied.
    pub fn decide(&self, now: Time, actor: &Actor, command: Command) -> Result<Decision, Refusal> {
        if let Actor::User(name) = actor {
            self.known_user(name)?;
        }
        let events = match command {
            Command::Tick => self.due(now),
            Command::Reserve { terms, on_offer, request_id } => {
                return self.reserve(now, actor, terms, on_offer, request_id);
            }
            Command::Change { id, change } => {
                let reservation = self.book.get(id).ok_or(Refusal::UnknownReservation(id))?;
                let events = self.change(now, actor, reservation, change)?;
                return Ok(Decision { events, reservation: Some(id) });
            }
            Command::ReplaceToken { name, token }
                if actor.name() == name || self.is_operator(actor) =>
            {
                self.known_user(&name)?;
                vec![
                    Event::TokensRevoked { name: name.clone() },
                    Event::TokenIssued { name, token },
                ]
            }
            Command::ReplaceToken { .. } => return Err(Refusal::NotOperator),
            _ if !self.is_operator(actor) => return Err(Refusal::NotOperator),
            Command::ApplySite(site) => self.apply_site(site)?,
            Command::AddUser { name, role, token } => {
                if !is_valid_name(&name) {
                    return Err(Refusal::BadUserName);
                } else if self.role(&name).is_some() {
                    return Err(Refusal::UserExists(name));
                }
                vec![
                    Event::UserAdded { name: name.clone(), role },
                    Event::TokenIssued { name, token },
                ]
            }
            Command::RemoveUser { name } => self.remove_user(name)?,
            Command::DoubtClock => {
                Vec::from_iter((!self.clock_in_doubt()).then_some(Event::ClockDoubted))
            }
            Command::ConfirmClock => {
                Vec::from_iter(self.clock_in_doubt().then_some(Event::ClockConfirmed))
            }
        };
        Ok(Decision { events, reservation: None })
    }

    /// Answers a change to a reservation that has left memory: it passes only as a repeat.
    pub fn decide_over(
        &self,
        actor: &Actor,
        over: &Reservation,
        change: Change,
    ) -> Result<(), Refusal> {
        self.check_owner(actor, over)?;
        match (change, over.status) {
            (Change::Confirm | Change::Release, Status::Finished)
            | (Change::Decline | Change::Cancel, Status::Declined | Status::Expired)
            | (Change::Cancel, Status::Cancelled) => Ok(()),
            (Change::Confirm, Status::Expired) => Err(Refusal::HoldExpired(over.id)),
            _ => Err(wrong_state(over, "it can no longer change, so make a new one")),
        }
    }

    fn reserve(
        &self,
        now: Time,
        actor: &Actor,
        terms: Terms,
        on_offer: OnOffer,
        request_id: Option<String>,
    ) -> Result<Decision, Refusal> {
        let owner = actor.name();
        if let Some(request_id) = &request_id
            && let Some(id) = self.repeated(now, &owner, request_id, &terms)?
        {
            return Ok(Decision { events: Vec::new(), reservation: Some(id) });
        }
        let holds = on_offer == OnOffer::Hold;
        let limit = self.site().limits.max_holds;
        if holds && !self.is_operator(actor) && self.book.offers_of(&owner) >= limit as usize {
            return Err(Refusal::TooManyHolds { limit });
        }
        let applicant = Applicant { actor, owner: &owner, replaces: None };
        let placement = self.plan(now, &terms, self.node_allowance(&applicant), holds)?;
        self.admit(now, &applicant, &placement.claims)?;
        if on_offer == OnOffer::Confirm && placement.explanation.reason == StartReason::CounterOffer
        {
            return Err(Refusal::NoRoom { counter_offer: Box::new(placement) });
        }
        let id = ReservationId(self.core.last_id + 1);
        let reservation = Reservation {
            id,
            owner,
            status: if holds { Status::Offered } else { Status::Scheduled },
            terms,
            requested_at: now,
            request_id,
            hold_until: holds.then(|| (now + self.site().hold).min(placement.interval().end)),
            placement,
            receipt: None,
        };
        Ok(Decision { events: vec![Event::Booked(Box::new(reservation))], reservation: Some(id) })
    }

    fn change(
        &self,
        now: Time,
        actor: &Actor,
        reservation: &Reservation,
        change: Change,
    ) -> Result<Vec<Event>, Refusal> {
        self.check_owner(actor, reservation)?;
        let id = reservation.id;
        match (change, reservation.status) {
            (Change::Confirm, _) => match reservation.hold_until {
                Some(until) if until <= now => Err(Refusal::HoldExpired(id)),
                Some(_) => Ok(vec![Event::Confirmed(id)]),
                None => Ok(Vec::new()),
            },
            (Change::Decline, Status::Offered) => {
                Ok(self.closing(reservation, Status::Declined, now))
            }
            (Change::Decline, _) => Err(wrong_state(reservation, "cancel it instead")),
            (Change::Cancel, _) => Ok(self.closing(reservation, Status::Cancelled, now)),
            (Change::Release, Status::Active) => {
                Ok(self.closing(reservation, Status::Finished, now))
            }
            (Change::Release, _) => {
                Err(wrong_state(reservation, "it has not started, so cancel it instead"))
            }
            (Change::EndAt(_), Status::Offered) => {
                Err(wrong_state(reservation, "confirm it first"))
            }
            (Change::EndAt(end), _) => self.move_end(now, actor, reservation, end),
        }
    }

    fn move_end(
        &self,
        now: Time,
        actor: &Actor,
        reservation: &Reservation,
        end: Time,
    ) -> Result<Vec<Event>, Refusal> {
        let (id, old) = (reservation.id, &reservation.placement.claims);
        let Interval { start, end: old_end } = reservation.interval();
        if end == old_end {
            return Ok(Vec::new());
        } else if end < now {
            return Err(Refusal::InThePast { what: "end", time: end, now });
        } else if end <= start {
            return Err(Refusal::EndsBeforeStart { start, end });
        }
        let ending = |claim: &Claim| Claim {
            interval: Interval::new(claim.interval.start, end),
            ..claim.clone()
        };
        let claims: Vec<_> = old.iter().map(ending).collect();
        self.admit(
            now,
            &Applicant { actor, owner: &reservation.owner, replaces: Some(id) },
            &claims,
        )?;
        let mut estimate = reservation.placement.estimate;
        let gained = self.running_energy(&uncovered(&claims, old), Standing::Proposed);
        let kept =
            self.running_energy(&uncovered(&claims, &uncovered(&claims, old)), Standing::Booked);
        estimate.running = kept + gained;
        Ok(vec![Event::Changed { id, claims, estimate }])
    }

    fn apply_site(&self, site: Box<Site>) -> Result<Vec<Event>, Refusal> {
        if *site == *self.site() {
            return Ok(Vec::new());
        }
        let next = Inventory::new(Site::clone(&site), self.inventory.all_names().to_vec());
        let ever = Interval::new(Time::LONG_AGO, Time::NEVER);
        let lost = self.inventory.nodes().iter().filter(|&node| {
            next.class(node).is_none_or(|class| {
                self.agenda.use_of(node, ever).any(|(_, used)| !used.fits_in(class.capacity))
            })
        });
        let lost: NodeSet = lost.collect();
        let (reservations, nodes): (Vec<_>, Vec<_>) = (self.book.all())
            .map(|reservation| (reservation.id, reservation.nodes().intersection(&lost)))
            .filter(|(_, nodes)| !nodes.is_empty())
            .unzip();
        if reservations.is_empty() {
            return Ok(vec![Event::SiteApplied(site)]);
        }
        let nodes = self.inventory.names(&nodes.iter().collect()).map(String::from).collect();
        Err(Refusal::NodesBooked { nodes, reservations })
    }

    fn remove_user(&self, name: UserName) -> Result<Vec<Event>, Refusal> {
        self.known_user(&name)?;
        let reservations: Vec<_> =
            self.book.of(&name, ReservationId(0)).map(|live| live.id).collect();
        if !reservations.is_empty() {
            return Err(Refusal::UserHasBookings { name, reservations });
        } else if self.users().all(|(other, role)| (role == Role::Operator) == (*other == name)) {
            return Err(Refusal::LastOperator(name));
        }
        Ok(vec![Event::TokensRevoked { name: name.clone() }, Event::UserRemoved { name }])
    }

    fn known_user(&self, name: &UserName) -> Result<Role, Refusal> {
        self.role(name).ok_or_else(|| Refusal::UnknownUser(name.clone()))
    }

    fn check_owner(&self, actor: &Actor, reservation: &Reservation) -> Result<(), Refusal> {
        match actor.name() == reservation.owner || self.is_operator(actor) {
            true => Ok(()),
            false => {
                Err(Refusal::NotOwner { id: reservation.id, owner: reservation.owner.clone() })
            }
        }
    }
}

fn wrong_state(reservation: &Reservation, remedy: &'static str) -> Refusal {
    Refusal::WrongState { id: reservation.id, status: reservation.status, remedy }
}
