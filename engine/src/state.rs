//! Everything that a decision reads, and the one way to change it.

use std::sync::Arc;

use crate::agenda::Agenda;
use crate::book::Book;
use crate::requests::Requests;
use crate::reservation::uncovered;
use crate::{
    Claim, Core, Event, Interval, Inventory, Millijoules, NodeRecord, Policy, Receipt, Reservation,
    ReservationId, Role, Site, Status, Time, TokenDigest, UserName,
};

#[derive(Clone, Debug, Default)]
pub struct State {
    pub(crate) core: Core,
    pub(crate) inventory: Arc<Inventory>,
    /// By node number.
    pub(crate) nodes: Vec<NodeRecord>,
    pub(crate) book: Book,
    pub(crate) requests: Requests,
    pub(crate) agenda: Agenda,
}

impl State {
    /// The time of the last event.
    pub fn clock(&self) -> Time {
        self.core.clock
    }

    pub fn clock_in_doubt(&self) -> bool {
        self.core.clock_in_doubt
    }

    pub fn inventory(&self) -> &Arc<Inventory> {
        &self.inventory
    }

    pub fn site(&self) -> &Site {
        self.inventory.site()
    }

    pub fn reservation(&self, id: ReservationId) -> Option<&Reservation> {
        self.book.get(id)
    }

    /// The live reservations, in order of id.
    pub fn reservations(&self, from: ReservationId) -> impl Iterator<Item = &Reservation> {
        self.book.from(from)
    }

    pub fn reservations_of<'a>(
        &'a self,
        owner: &str,
        from: ReservationId,
    ) -> impl Iterator<Item = &'a Reservation> + use<'a> {
        self.book.of(owner, from)
    }

    pub fn active(&self) -> impl Iterator<Item = &Reservation> {
        self.book.active()
    }

    pub fn users(&self) -> impl Iterator<Item = (&UserName, Role)> {
        self.core.users.iter().map(|(name, role)| (name, *role))
    }

    pub fn role(&self, name: &str) -> Option<Role> {
        self.core.users.get(name).copied()
    }

    pub fn authenticate(&self, token: &TokenDigest) -> Option<&UserName> {
        self.core.tokens.get(token)
    }

    pub fn tokens(&self) -> impl Iterator<Item = (&TokenDigest, &UserName)> {
        self.core.tokens.iter()
    }

    /// Applies an event that was decided at `at`, on this state. If it closes a reservation, that
    /// leaves memory, and its final record is returned.
    pub fn apply(&mut self, at: Time, event: &Event) -> Option<Reservation> {
        if at > self.core.clock {
            self.core.clock = at;
            self.agenda.settle(at);
            self.requests.forget_old(at);
        }
        match event {
            Event::Booked(reservation) => {
                self.core.last_id = reservation.id.0;
                self.replace_claims(&[], &reservation.placement.claims);
                self.requests.open(reservation);
                self.book.insert(reservation.clone());
            }
            Event::Confirmed(id) => self.update(*id, |_, reservation| {
                (reservation.status, reservation.hold_until) = (Status::Scheduled, None);
            }),
            Event::Changed { id, claims, estimate } => self.update(*id, |state, reservation| {
                state.replace_claims(&reservation.placement.claims, claims);
                reservation.placement.claims = claims.clone();
                reservation.placement.estimate = *estimate;
            }),
            Event::Started(id) => {
                self.update(*id, |state, reservation| state.start(reservation, at))
            }
            Event::Accounted { id, receipt } => {
                self.update(*id, |_, reservation| reservation.receipt = Some(*receipt));
            }
            Event::Closed { id, status } => return Some(self.close(*id, *status, at)),
            Event::Slept(nodes) => self.switch(nodes, true, at),
            Event::Woke(nodes) => self.switch(nodes, false, at),
            Event::SiteApplied(site) => {
                let names = self.inventory.all_names().to_vec();
                self.inventory = Arc::new(Inventory::new(Site::clone(site), names));
                self.nodes.resize(self.inventory.all_names().len(), NodeRecord::on_since(at));
                self.rebuild_agenda();
            }
            Event::UserAdded { name, role } => drop(self.core.users.insert(name.clone(), *role)),
            Event::TokenIssued { name, token } => {
                drop(self.core.tokens.insert(*token, name.clone()))
            }
            Event::TokensRevoked { name } => self.core.tokens.retain(|_, owner| owner != name),
            Event::UserRemoved { name } => drop(self.core.users.remove(name)),
            Event::ClockDoubted => self.core.clock_in_doubt = true,
            Event::ClockConfirmed => {
                self.core.clock_in_doubt = false;
                if at < self.core.clock {
                    self.rewind(at);
                }
            }
        }
        None
    }

    pub(crate) fn rebuild_agenda(&mut self) {
        let claims = self.book.all().flat_map(|reservation| &reservation.placement.claims);
        self.agenda = Agenda::build(&self.inventory, &self.nodes, claims, self.core.clock);
    }

    fn update(&mut self, id: ReservationId, change: impl FnOnce(&mut Self, &mut Reservation)) {
        let mut reservation = self.book.remove(id);
        change(self, &mut reservation);
        self.book.insert(reservation);
    }

    fn replace_claims(&mut self, old: &[Claim], new: &[Claim]) {
        for claim in uncovered(old, new) {
            self.agenda.remove(&self.inventory, &self.nodes, &claim);
        }
        for claim in uncovered(new, old) {
            self.agenda.add(&self.inventory, &claim);
        }
    }

    fn start(&mut self, reservation: &mut Reservation, now: Time) {
        reservation.status = Status::Active;
        reservation.receipt =
            Some(Receipt { interval: Interval::new(now, now), energy: Millijoules::ZERO });
        if self.site().policy == Policy::Paper {
            for node in reservation.nodes().iter() {
                if self.book.active_slices_on(node).next().is_none() {
                    let record = &mut self.nodes[node.index()];
                    record.predictor.observe(now - record.idle_since);
                }
            }
        }
    }

    fn close(&mut self, id: ReservationId, status: Status, now: Time) -> Reservation {
        let mut reservation = self.book.remove(id);
        let ran = reservation.status == Status::Active;
        for claim in &mut reservation.placement.claims {
            let end = claim.interval.end.min(now);
            for node in claim.nodes.iter().take_while(|_| ran) {
                let record = &mut self.nodes[node.index()];
                record.idle_since = record.idle_since.max(end);
            }
            self.agenda.remove(&self.inventory, &self.nodes, claim);
            if ran {
                claim.interval.end = end;
            }
        }
        (reservation.status, reservation.hold_until) = (status, None);
        self.requests.close(&reservation, now);
        *reservation
    }

    /// Moves the clock back. Whatever is running keeps its nodes, and is not started again.
    fn rewind(&mut self, now: Time) {
        self.core.clock = now;
        for record in &mut self.nodes {
            record.settled_at = record.settled_at.min(now);
            record.idle_since = record.idle_since.min(now);
        }
        for id in self.book.active().map(|reservation| reservation.id).collect::<Vec<_>>() {
            self.update(id, |_, reservation| {
                for claim in &mut reservation.placement.claims {
                    claim.interval.start = claim.interval.start.min(now);
                }
            });
        }
        self.rebuild_agenda();
    }
}
