//! Moving VMs that run. The target is claimed first, and one of the two hosts is given back last.

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::{Hosted, Role, Spread, Stay, Vm, VmId, VmRefusal, Vms};
use crate::admission::Applicant;
use crate::replan::Draft;
use crate::{
    Actor, Claim, Event, Interval, NodeId, NodeSet, Placement, Refusal, Reservation, Seconds,
    State, Status, Time,
};

/// What made a migration fail is seldom gone sooner.
const REST_AFTER_FAILURE: Seconds = Seconds::HOUR;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub enum Motive {
    Consolidation,
    Overload,
    Heat,
    Operator,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Migration {
    pub index: u32,
    pub cause: Motive,
    /// Only on simulated hosts. Any other migration ends when a host says so.
    pub ends: Option<Time>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Outcome {
    Arrived,
    Failed,
}

impl Placement {
    fn vms_mut(&mut self) -> &mut Vms {
        self.vms.as_mut().expect("only a placement of VMs has them changed")
    }

    pub(super) fn vm_mut(&mut self, index: u32) -> &mut Vm {
        &mut self.vms_mut().machines[index as usize]
    }

    /// Keeps what a VM has had of `claim` until `now`.
    pub(super) fn record_stay(&mut self, index: u32, claim: Claim, now: Time) {
        let had = claim.interval.overlap(Interval::new(Time::LONG_AGO, now));
        let stay = had.map(|interval| Stay { index, claim: Claim { interval, ..claim } });
        self.vms_mut().past.extend(stay);
    }

    /// The migration that ends first. One that waits for a host's word has [`Time::NEVER`].
    pub(crate) fn next_arrival(&self) -> Option<(Time, u32)> {
        let migrations = self.vms.as_ref()?.migrations.iter();
        migrations.map(|it| (it.ends.unwrap_or(Time::NEVER), it.index)).min()
    }
}

impl State {
    pub(super) fn migrate(
        &self,
        now: Time,
        id: VmId,
        to: NodeId,
        cause: Motive,
    ) -> Result<Vec<Event>, Refusal> {
        let booking = self.book.get(id.reservation).filter(|it| it.status == Status::Active);
        let vm = booking.and_then(|booking| booking.vms().find(|vm| vm.id == id));
        let vm = vm.ok_or_else(|| VmRefusal::UnknownVm(id.to_string()))?;
        if vm.role == (Role::Leaves { to }) || (vm.role, vm.host) == (Role::Runs, to) {
            return Ok(Vec::new());
        }
        let (reservation, is_bound) = (vm.reservation, vm.terms.spread == Spread::Together);
        let goes = |other: &Hosted| other.host == vm.host && (other.id == id || is_bound);
        let group = reservation.vms().filter(goes).collect_vec();
        group.iter().try_for_each(|vm| self.check_may_migrate(vm, cause, now))?;
        let indexes = group.iter().map(|vm| vm.id.index).collect_vec();
        let name = self.inventory.name(to);
        let refusal = |why| Refusal::from(VmRefusal::CannotMigrate { vm: id, why });
        if !self.hosts_open_to(reservation, &indexes).contains(to) {
            let spread = vm.terms.spread;
            return Err(refusal(format!(
                "its booking's VMs are kept {spread}; choose another host"
            )));
        } else if !self.can_migrate_at(to) {
            return Err(refusal(format!(
                "{name} has no hypervisor that is up; choose another host"
            )));
        }
        let draft = Draft::of(self, now);
        let claims = draft.soonest_hosts(reservation, indexes.len() as u32, to.into());
        let claims = claims.ok_or_else(|| {
            refusal(format!(
                "{name} is outside its terms, or lacks room until its end; choose another host"
            ))
        })?;
        let placement = self.migrating(&group, claims, cause, &mut Seconds(0));
        draft.admit_move(reservation, &placement)?;
        Ok(vec![Event::Changed { id: reservation.id, placement: Box::new(placement) }])
    }

    pub(super) fn check_may_migrate(
        &self,
        hosted: &Hosted,
        cause: Motive,
        now: Time,
    ) -> Result<(), VmRefusal> {
        let Hosted { id: vm, host, from, role, .. } = *hosted;
        let old_enough = from.max(hosted.vm.settled_at) + self.site().vms.min_age;
        let why = if role != Role::Runs {
            "it is migrating already"
        } else if !self.can_migrate_at(host) {
            "its host has no hypervisor that is up"
        } else if self.has_hypervisors() && !hosted.has_run() {
            "it has yet to start"
        } else if now < old_enough {
            let since = "is new on its host (vms.min_age)";
            return Err(VmRefusal::TooSoon { vm, until: old_enough, since });
        } else if now < hosted.vm.rests_until && cause != Motive::Operator {
            let (until, since) = (hosted.vm.rests_until, "has just failed to");
            return Err(VmRefusal::TooSoon { vm, until, since });
        } else {
            return Ok(());
        };
        Err(VmRefusal::CannotMigrate { vm, why: why.into() })
    }

    /// Room that is merely kept on a real node may be in use by hand, so it never moves.
    pub(super) fn can_migrate_at(&self, host: NodeId) -> bool {
        let driver = self.inventory.group(host).and_then(|group| group.power.as_ref());
        self.core.cloud.up.contains(host)
            || !self.has_hypervisors() && driver.is_some_and(|driver| driver.is_simulated())
    }

    /// Where the VMs of `indexes` may go, as far as the others of their booking have a say.
    pub(super) fn hosts_open_to(&self, reservation: &Reservation, indexes: &[u32]) -> NodeSet {
        let others = reservation.vms().filter(|vm| !indexes.contains(&vm.id.index));
        let others: NodeSet = others.map(|vm| vm.host).collect();
        match reservation.terms.vms.as_ref().map(|terms| terms.spread) {
            Some(Spread::Apart) => self.inventory.nodes().without(&others),
            Some(Spread::Together) if !others.is_empty() => others,
            _ => self.inventory.nodes().clone(),
        }
    }

    /// The placement of `vms`, which are of one booking, on their way to `targets`. They take turns,
    /// after those that are `queued`.
    pub(super) fn migrating(
        &self,
        vms: &[Hosted],
        targets: Vec<Claim>,
        cause: Motive,
        queued: &mut Seconds,
    ) -> Placement {
        let mut placement = vms[0].reservation.placement.clone();
        for (vm, target) in vms.iter().zip(targets) {
            *queued += self.migration_at(vm.host, vm).length;
            let ends = (!self.has_hypervisors()).then_some(target.interval.start + *queued);
            placement.vms_mut().migrations.push(Migration { index: vm.id.index, cause, ends });
            placement.claims.push(target);
        }
        placement
    }

    /// What moving `vm` takes of `host`, at either end.
    pub(super) fn migration_at(&self, host: NodeId, vm: &Hosted) -> crate::Transition {
        let costs = self.inventory.class(host).map(|class| class.profile.vm);
        costs.unwrap_or_default().migration_of(vm.size.memory)
    }

    pub(super) fn end_migration(
        &self,
        now: Time,
        reservation: &Reservation,
        index: u32,
        outcome: Outcome,
    ) -> Vec<Event> {
        let mut placement = reservation.placement.clone();
        let vms = placement.vms_mut();
        let Some(turn) = vms.migrations.iter().position(|it| it.index == index) else {
            return Vec::new();
        };
        vms.migrations.remove(turn);
        let position = vms.machines.len() + turn;
        let mut left = placement.claims.remove(position);
        match outcome {
            Outcome::Arrived => {
                std::mem::swap(&mut left, &mut placement.claims[index as usize]);
                placement.vm_mut(index).settled_at = now;
            }
            Outcome::Failed => placement.vm_mut(index).rests_until = now + REST_AFTER_FAILURE,
        }
        placement.record_stay(index, left, now);
        self.swapping(reservation, placement, now)
    }

    /// Receipts are settled first, while the agenda still shows who shared the hosts that are left.
    pub(super) fn swapping(
        &self,
        reservation: &Reservation,
        placement: Placement,
        now: Time,
    ) -> Vec<Event> {
        let mut events = self.settling(reservation, now);
        events.push(Event::Changed { id: reservation.id, placement: Box::new(placement) });
        events
    }

    /// Called before `new` takes the place of `old` in the agenda.
    pub(crate) fn change_hosts(&mut self, old: &Placement, new: &Placement, now: Time) {
        let Some(vms) = &new.vms else { return };
        for left in new.past_stays().skip(old.past_stays().count()) {
            self.note_use_of(left);
        }
        let min_age = self.site().vms.min_age;
        let claims = vms.machines.iter().zip(&new.claims);
        let free_at = claims.map(|(vm, claim)| {
            (claim.interval.start.max(vm.settled_at) + min_age).max(vm.rests_until).max(now)
        });
        if new.booked.start <= now {
            self.core.may_sleep = self.core.may_sleep.without(&new.nodes());
            self.core.cloud.reviews.extend(free_at);
        }
    }
}

impl Draft<'_> {
    pub(super) fn admit_move(
        &self,
        reservation: &Reservation,
        placement: &Placement,
    ) -> Result<(), Refusal> {
        self.state.admit_in(self, &Applicant::changing(&Actor::System, reservation), placement)
    }
}
