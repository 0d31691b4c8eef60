//! Each node's agenda, made from a copy of the near future that follows the writer's changes.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::{Arc, PoisonError, RwLock, RwLockWriteGuard, Weak};
use std::time::Duration;

use eridis_engine::federation::{Guest, guest_name};
use eridis_engine::{
    Claim, Inventory, NodeId, NodeSet, PeerName, Reservation, ReservationId, Role, Seconds, State,
    Status, Time, UserName, is_valid_name, peer_of,
};
use eridis_proto::v1::{Grant, Grants, Member, NodeAgenda};
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, MissedTickBehavior, interval, sleep};

use super::Enrolled;
use super::shaping::Edges;
use crate::api::views;
use crate::error::Failure;
use crate::runs;
use crate::writer::{Ledger, Writer};

/// How far ahead a node knows its bookings, and so how long it can do without the manager.
const AHEAD: Seconds = Seconds::DAY;
/// How much further is read at a time.
const STRIDE: Seconds = Seconds::HOUR;
const CLOCK_PERIOD: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Grantor {
    near: RwLock<NearFuture>,
    /// A site without agents pays for none of this.
    wanted: Notify,
    /// The manager's time since 1970, and when that was. `None` until the first reading.
    clock: watch::Sender<Option<(Duration, Instant)>>,
}

#[derive(Default)]
struct NearFuture {
    until: Time,
    is_restored: bool,
    inventory: Arc<Inventory>,
    members: HashMap<UserName, Member>,
    /// The nodes that each peer's users may log in to.
    open_to_guests: HashMap<PeerName, NodeSet>,
    bookings: HashMap<ReservationId, Booking>,
    by_node: HashMap<NodeId, BTreeSet<ReservationId>>,
    followers: HashMap<NodeId, Weak<Notify>>,
    edges: Edges,
}

struct Booking {
    reservation: Arc<Reservation>,
    in_use: Vec<Claim>,
    hostlist: String,
}

impl Grantor {
    /// Has `changed` told of changes to the agenda of `agent`. Returns once agendas can be made.
    pub async fn follow(&self, agent: &Enrolled, changed: &Arc<Notify>) {
        self.write().followers.extend(agent.home.map(|node| (node, Arc::downgrade(changed))));
        self.write().edges.followers.insert(agent.name.clone(), Arc::downgrade(changed));
        self.wanted.notify_one();
        // It cannot fail, since this holds the sender.
        let _ = self.clock.subscribe().wait_for(Option::is_some).await;
    }

    /// Has the agenda of `node` made afresh.
    pub fn wake(&self, node: NodeId) {
        self.near.read().unwrap_or_else(PoisonError::into_inner).wake(node);
    }

    pub fn time(&self) -> Option<eridis_proto::Timestamp> {
        let (time, read_at) = (*self.clock.borrow())?;
        Some((std::time::UNIX_EPOCH + time + read_at.elapsed()).into())
    }

    pub fn agenda(&self, agent: &Enrolled, enforces_access: bool) -> NodeAgenda {
        let near = self.near.read().unwrap_or_else(PoisonError::into_inner);
        let shaping = near.edges.agenda(&near.inventory.site().network, &agent.name);
        let Some(node) = agent.home else { return NodeAgenda { shaping, ..<_>::default() } };
        let ids = near.by_node.get(&node).into_iter().flatten();
        let grants = ids.filter_map(|id| near.grant(&near.bookings[id], node, enforces_access));
        let (tasks, runs) = if enforces_access { near.tasks(node) } else { <_>::default() };
        let grants = grants.chain(tasks);
        NodeAgenda {
            shaping,
            vms: None,
            gpus: near.inventory.group(node).map_or(0, |group| group.capacity.gpus),
            grants: Some(Grants {
                grants: grants.collect(),
                runs,
                incomplete: near.is_restored,
                ..<_>::default()
            }),
        }
    }

    pub async fn run(&self, writer: &Writer) {
        self.wanted.notified().await;
        loop {
            if let Err(failure) = self.copy_and_follow(writer).await {
                tracing::debug!("the agendas of agents must be read again: {failure}");
                sleep(CLOCK_PERIOD).await;
            }
        }
    }

    /// Returns when the copy must be made afresh.
    async fn copy_and_follow(&self, writer: &Writer) -> Result<(), Failure> {
        let mut roster = writer.roster_changes();
        roster.mark_unchanged();
        let copied = writer.run_then(
            |ledger| {
                let (state, until) = (ledger.state(), ledger.now() + AHEAD + STRIDE);
                let upcoming: Vec<_> = state.upcoming(until).cloned().collect();
                Ok(((until, state.is_restored()), upcoming, people(state), read_clock(ledger)))
            },
            |copy, outlet| Ok((copy, outlet.watch_all())),
        );
        let (
            (
                (until, is_restored),
                upcoming,
                (inventory, members, open_to_guests, operators),
                clock,
            ),
            mut changes,
        ) = copied.await?;
        let mut near = NearFuture {
            until,
            is_restored,
            inventory,
            members,
            open_to_guests,
            ..NearFuture::default()
        };
        near.edges.operators = operators;
        upcoming.into_iter().for_each(|reservation| near.update(reservation.into()));
        self.write().replace(near);
        self.clock.send_replace(Some(clock));

        let mut ticks = interval(CLOCK_PERIOD);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            let changed = tokio::select! {
                biased;
                changed = roster.changed() => {
                    changed.map_err(|_| Failure::Stopping)?;
                    roster.mark_changed();
                    None
                }
                _ = ticks.tick() => {
                    let read = writer.run(|it| Ok((it.now(), it.state().is_restored(), read_clock(it))));
                    let (now, still_restored, clock) = read.await?;
                    self.clock.send_replace(Some(clock));
                    if now + AHEAD > until || still_restored != is_restored {
                        return Ok(());
                    }
                    None
                }
                changed = changes.recv() => match changed {
                    Ok(reservation) => Some(reservation),
                    Err(_) => return Ok(()),
                },
            };
            // A booking's nodes and users must be known before it is.
            if roster.borrow_and_update().has_changed() {
                let people = writer.run(|ledger| Ok(self::people(ledger.state()))).await?;
                self.write().set_people(people);
            }
            if let Some(reservation) = changed {
                self.write().update(reservation);
            }
        }
    }

    fn write(&self) -> RwLockWriteGuard<'_, NearFuture> {
        self.near.write().unwrap_or_else(PoisonError::into_inner)
    }
}

type People =
    (Arc<Inventory>, HashMap<UserName, Member>, HashMap<PeerName, NodeSet>, HashSet<UserName>);

fn people(state: &State) -> People {
    let member = |name: &UserName| Member {
        name: name.to_string(),
        account: state.account(name).map(String::from).unwrap_or_default(),
        keys: state.user(name).map(|user| user.keys.clone()).unwrap_or_default(),
    };
    let enabled = state.users().filter(|(name, _)| state.user(name).is_some_and(|it| !it.disabled));
    let members = enabled.map(|(name, _)| (name.clone(), member(name)));
    let open = state.peers().map(|(peer, _)| (peer.clone(), state.open_to_guests(peer)));
    let operators =
        state.users().filter(|(_, role)| *role == Role::Operator).map(|(name, _)| name.clone());
    (state.inventory().clone(), members.collect(), open.collect(), operators.collect())
}

fn read_clock(ledger: &Ledger) -> (Duration, Instant) {
    (ledger.exact_time(), Instant::now())
}

/// The node that runs a booking's command: the first of those that it has for longest.
pub fn command_node(in_use: &[Claim]) -> Option<NodeId> {
    let rank = |claim: &Claim| (std::cmp::Reverse(claim.interval.end), claim.interval.start);
    in_use.iter().filter_map(|claim| Some((rank(claim), claim.nodes.first()?))).min().map(|it| it.1)
}

impl NearFuture {
    fn replace(&mut self, mut later: Self) {
        later.edges.followers = std::mem::take(&mut self.edges.followers);
        *self = Self { followers: std::mem::take(&mut self.followers), ..later };
        self.edges.wake_all();
    }

    fn set_people(&mut self, (inventory, members, open_to_guests, operators): People) {
        let site_changed = !Arc::ptr_eq(&self.inventory, &inventory)
            || self.open_to_guests != open_to_guests
            || self.edges.operators != operators;
        self.edges.operators = operators;
        (self.inventory, self.open_to_guests) = (inventory, open_to_guests);
        let before = std::mem::replace(&mut self.members, members);
        if site_changed {
            return self.edges.wake_all();
        }
        let differs = |name: &UserName| before.get(name) != self.members.get(name);
        let affected = self.bookings.values().filter(|booking| booking.users().any(differs));
        affected.flat_map(Booking::nodes).for_each(|node| self.wake(node));
    }

    fn update(&mut self, reservation: Arc<Reservation>) {
        let id = reservation.id;
        for node in self.bookings.remove(&id).iter().flat_map(Booking::nodes) {
            self.by_node.entry(node).or_default().remove(&id);
            self.wake(node);
        }
        let is_due = (reservation.status == Status::Scheduled || reservation.status.has_begun())
            && reservation.prepare_at() <= self.until;
        self.edges.update(&self.inventory.site().network, &reservation, is_due);
        if !is_due {
            return;
        }
        let hostlist = views::fold(&views::node_names(&reservation.placement, &self.inventory));
        let booking = Booking { in_use: reservation.claims_in_use(), hostlist, reservation };
        for node in booking.nodes() {
            self.by_node.entry(node).or_default().insert(id);
            self.wake(node);
        }
        self.bookings.insert(id, booking);
    }

    fn wake(&self, node: NodeId) {
        if let Some(changed) = self.followers.get(&node).and_then(Weak::upgrade) {
            changed.notify_one();
        }
    }

    /// The grants of the tasks on `node`, and the runs whose files it should keep.
    fn tasks(&self, node: NodeId) -> (Vec<Grant>, Vec<String>) {
        let all = || {
            self.by_node.get(&node).into_iter().flatten().map(|id| &*self.bookings[id].reservation)
        };
        let runs = all()
            .filter(|it| self.is_handed(it, node))
            .filter_map(|it| Some((it, runs::grants::kept_on(it, node)?)));
        let (mut grants, mut kept) = (Vec::new(), Vec::new());
        for (run, name) in runs {
            let others =
                all().filter(|other| other.id != run.id).flat_map(|it| &it.placement.claims);
            let others = others.filter(|it| it.nodes.contains(node)).map(|it| it.interval.start);
            let (place, others) = ((node, &*self.inventory), Vec::from_iter(others));
            let owner = self.members.get(&run.owner);
            grants
                .extend(owner.into_iter().flat_map(|it| runs::grants::of(run, place, it, &others)));
            kept.push(name);
        }
        (grants, kept)
    }

    /// Nobody is let in to a node of Slurm's until that has left it.
    fn is_handed(&self, reservation: &Reservation, node: NodeId) -> bool {
        !self.inventory.slurm_nodes().contains(node) || reservation.handed.contains(node)
    }

    fn grant(&self, booking: &Booking, node: NodeId, enforces_access: bool) -> Option<Grant> {
        let reservation =
            Some(&booking.reservation).filter(|it| it.run.is_none() && self.is_handed(it, node))?;
        // The users of a VM log in to it, and never to its host.
        let reservation = Some(reservation).filter(|it| it.terms.vms.is_none())?;
        // Without its owner, a disabled user, the node would take a teammate for the owner.
        let owner = &reservation.owner;
        if enforces_access && is_valid_name(owner) && !self.members.contains_key(owner) {
            return None;
        }
        let on_node = |claim: &&Claim| claim.nodes.contains(node);
        let claim = booking.in_use.iter().filter(on_node).max_by_key(|it| it.interval.end)?;
        let held = reservation.placement.claims.iter().filter(on_node);
        // A node that was given back and taken again begins anew, unlike a later piece.
        let is_divided = reservation.terms.pieces_of.is_some();
        let spells = booking.in_use.iter().filter(on_node).filter(|_| is_divided);
        let start = spells.fold(claim.interval.start, |start, it| start.min(it.interval.start));
        let members = if enforces_access { self.members_on(node, booking)? } else { Vec::new() };
        let runs_command = enforces_access && command_node(&booking.in_use) == Some(node);
        Some(Grant {
            reservation_id: reservation.id.to_string(),
            prepare_at: views::time(held.map(|claim| claim.interval.start).min()?.min(start)),
            start: views::time(start),
            end: views::time(claim.interval.end),
            pauses: reservation
                .placement
                .division
                .pauses
                .iter()
                .copied()
                .map(views::period)
                .collect(),
            members,
            level: crate::api::scaling::level(reservation, &self.inventory),
            slice: views::slice(claim.share),
            environment: reservation.terms.environment.clone().unwrap_or_default(),
            command: if runs_command { reservation.terms.command.clone() } else { Vec::new() },
            hostlist: booking.hostlist.clone(),
            task: None,
        })
    }

    /// `None` for a peer's booking that has no guests, or of a node that takes none.
    fn members_on(&self, node: NodeId, booking: &Booking) -> Option<Vec<Member>> {
        let Reservation { owner, loan, .. } = &*booking.reservation;
        let Some((home, loan)) = peer_of(owner).zip(loan.as_ref()) else {
            return Some(
                booking.users().filter_map(|name| self.members.get(name)).cloned().collect(),
            );
        };
        let member = |guest: &Guest| Member {
            name: guest_name(home, &guest.name),
            account: String::new(),
            keys: guest.keys.clone(),
        };
        (self.open_to_guests.get(home)?.contains(node) && !loan.guests.is_empty())
            .then(|| loan.guests.iter().map(member).collect())
    }
}

impl Booking {
    fn users(&self) -> impl Iterator<Item = &UserName> {
        std::iter::once(&self.reservation.owner).chain(&self.reservation.team)
    }

    fn nodes(&self) -> impl Iterator<Item = NodeId> {
        self.in_use.iter().flat_map(|claim| claim.nodes.iter())
    }
}
