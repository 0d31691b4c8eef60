//! One reservation in Slurm for each booking that has some of its nodes.

use std::collections::{BTreeMap, BTreeSet};

use eridis_devices::slurm::{KEEPER, Node, Order, Reservation};
use eridis_engine::{Claim, Interval, NodeSet, ReservationId, Seconds, Share, State, Time};
use itertools::Itertools;

use super::Plan;
use super::sighting::Sighting;

const PREFIX: &str = "eridis-";
/// Slurm holds 9,999 reservations at most. Later bookings get theirs as these go.
const MOST_BOOKINGS: usize = 5_000;
/// A hand-over this near is watched for closely.
const NEAR: Seconds = Seconds(5);

pub fn reservation_name(id: ReservationId) -> String {
    format!("{PREFIX}{id}")
}

pub fn booking_of(name: &str) -> Option<ReservationId> {
    name.strip_prefix(PREFIX)?.parse().ok().map(ReservationId)
}

/// What one booking needs of Slurm.
struct Loan {
    id: ReservationId,
    nodes: NodeSet,
    during: Interval,
    /// The accounts that may submit jobs to it, in order.
    users: Vec<String>,
    /// Its claims on nodes that are not handed over yet.
    awaited: Vec<Claim>,
}

pub struct Wanted {
    /// Soonest first.
    loans: Vec<Loan>,
    /// Nothing is given back from this time on, as the bookings there were not all read.
    known_until: Time,
}

impl Loan {
    fn new<'a>(
        id: ReservationId,
        claims: impl Iterator<Item = &'a Claim>,
        shared: &NodeSet,
    ) -> Option<Self> {
        let claims = claims.map(|it| Claim { nodes: it.nodes.intersection(shared), ..it.clone() });
        let claims = claims.filter(|claim| !claim.nodes.is_empty()).collect_vec();
        let times = claims.iter().flat_map(|claim| [claim.interval.start, claim.interval.end]);
        let (start, end) = times.minmax().into_option()?;
        let nodes = claims.iter().map(|claim| &claim.nodes).collect();
        Some(Self {
            id,
            nodes,
            during: Interval::new(start, end),
            users: vec![KEEPER.into()],
            awaited: claims,
        })
    }

    fn of(
        state: &State,
        booking: &eridis_engine::Reservation,
        cleaning: &[&Claim],
    ) -> Option<Self> {
        let claims = &booking.placement.claims;
        let all = claims.iter().chain(cleaning.iter().copied());
        let mut loan = Self::new(booking.id, all, state.inventory().slurm_nodes())?;
        let is_confirmed = booking.hold_until.is_none();
        let awaited = booking.awaited_from_slurm(state.inventory());
        loan.awaited.iter_mut().for_each(|claim| claim.nodes = claim.nodes.intersection(&awaited));
        loan.awaited.retain(|claim| is_confirmed && !claim.nodes.is_empty());
        // A job could take more than a slice, or run in a pause.
        let is_theirs =
            claims.iter().all(|it| it.share == Share::Whole) && booking.terms.pieces_of.is_none();
        if is_confirmed && is_theirs {
            let users = std::iter::once(&booking.owner).chain(&booking.team);
            let enabled = users.filter(|name| state.user(name).is_some_and(|user| !user.disabled));
            let accounts = enabled.filter_map(|name| state.account(name));
            loan.users = accounts.chain([KEEPER]).sorted().dedup().map(String::from).collect();
        }
        Some(loan)
    }

    fn orders(&self, seen: &Sighting, found: Option<&(Reservation, NodeSet)>) -> Vec<Order> {
        let (now, Interval { start, end }) = (seen.now, self.during);
        let wanted = Reservation {
            name: reservation_name(self.id),
            nodes: seen.hostlist(&self.nodes),
            start: start.max(now).0,
            end: end.0,
            users: self.users.clone(),
        };
        let (mut orders, mut users) = (Vec::new(), vec![KEEPER.to_owned()]);
        match found {
            _ if end <= now => return orders,
            None => orders.push(Order::Create(wanted.clone())),
            // Slurm moves no start that has passed, and revives nothing that has ended.
            Some((old, _)) if old.start <= now.0 && now < start || old.end <= now.0 => {
                return vec![Order::Delete(wanted.name)];
            }
            Some((old, nodes)) => {
                let is_same = *nodes == self.nodes
                    && (old.start.max(now.0), old.end) == (wanted.start, wanted.end);
                let has_begun = old.start <= now.0;
                orders.extend((!is_same).then(|| Order::Change { to: wanted.clone(), has_begun }));
                users = old.users.iter().sorted().cloned().collect();
            }
        }
        orders.extend((users != wanted.users).then_some(Order::SetUsers(wanted)));
        orders
    }

    fn found<'a>(&self, ours: &Ours<'a>) -> Option<&'a (Reservation, NodeSet)> {
        ours.get(&self.id).copied()
    }
}

type Ours<'a> = BTreeMap<ReservationId, &'a (Reservation, NodeSet)>;

fn ours(seen: &Sighting) -> Ours<'_> {
    seen.reservations.iter().filter_map(|it| Some((booking_of(&it.0.name)?, it))).collect()
}

impl Wanted {
    pub fn read(state: &State, now: Time) -> Self {
        let mut cleaning = state
            .cleaning()
            .flat_map(|(id, claims)| claims.iter().map(move |it| (id, it)))
            .into_group_map();
        let mut upcoming = state.upcoming(Time::NEVER);
        let live = upcoming.by_ref().take(MOST_BOOKINGS);
        let live =
            live.filter_map(|it| Loan::of(state, it, &cleaning.remove(&it.id).unwrap_or_default()));
        let mut loans = live.collect_vec();
        loans.extend(cleaning.into_iter().filter_map(|(id, claims)| {
            let loan = Loan::new(id, claims.into_iter(), state.inventory().slurm_nodes())?;
            Some(Loan { awaited: Vec::new(), ..loan })
        }));
        let known_until = match upcoming.next() {
            _ if state.awaits_operator() => Time::LONG_AGO,
            Some(next) if next.prepare_at() <= now => Time::LONG_AGO,
            Some(next) => next.prepare_at(),
            None => Time::NEVER,
        };
        Self { loans, known_until }
    }

    /// The nodes that bookings have, or need by `time`.
    pub fn needed_by(&self, time: Time) -> NodeSet {
        self.loans.iter().filter(|loan| loan.during.start <= time).map(|loan| &loan.nodes).collect()
    }

    pub fn awaits_nodes(&self, now: Time) -> bool {
        self.loans.iter().flat_map(|loan| &loan.awaited).any(|it| it.interval.start <= now + NEAR)
    }

    pub fn reserved(&self, seen: &Sighting) -> u32 {
        let ours = ours(seen);
        self.loans.iter().filter(|loan| loan.found(&ours).is_some()).count() as u32
    }

    /// What is over goes first, as another booking may be waiting for its jobs to end.
    pub fn orders(&self, seen: &Sighting, plan: &Plan) -> Vec<Order> {
        let (ours, live) = (ours(seen), self.loans.iter().map(|it| it.id).collect::<BTreeSet<_>>());
        let over = ours
            .iter()
            .filter(|(id, it)| !live.contains(*id) && Time(it.0.start) < self.known_until);
        let mut orders = over.map(|(_, it)| Order::Delete(it.0.name.clone())).collect_vec();
        if let Some(boot) = seen.resume_timeout {
            let needed = self.needed_by(plan.now + boot + Seconds::MINUTE).without(&plan.aside);
            let down = needed.intersection(&seen.nodes(Node::is_powered_down));
            orders.extend((!down.is_empty()).then(|| Order::PowerUp(seen.hostlist(&down))));
        }
        orders.extend(self.loans.iter().flat_map(|loan| loan.orders(seen, loan.found(&ours))));
        orders
    }

    /// The awaited nodes that Slurm keeps for their booking now, and that are up and empty.
    pub fn ready(&self, seen: &Sighting) -> Vec<(ReservationId, NodeSet)> {
        let (ours, now) = (ours(seen), seen.now);
        let usable = seen.nodes(|node| node.is_up() && !node.is_down() && !node.is_parked());
        let ready = |loan: &Loan| {
            let due = loan.awaited.iter().filter(|claim| claim.interval.start <= now);
            let due = Some(due.map(|claim| &claim.nodes).collect::<NodeSet>())
                .filter(|it| !it.is_empty())?;
            let (held, nodes) =
                loan.found(&ours).filter(|(it, _)| (it.start..it.end).contains(&now.0))?;
            let foreign = seen.under(|job| job.reservation != held.name);
            let claimed = seen.uses().into_iter().filter(|(_, during, _)| during.start <= now);
            let taken = claimed.fold(foreign, |all, (nodes, ..)| all.union(&nodes));
            let nodes = due.intersection(nodes).intersection(&usable).without(&taken);
            (!nodes.is_empty()).then_some((loan.id, nodes))
        };
        self.loans.iter().filter_map(ready).collect()
    }
}
