//! Empties a host, where the time that its VMs have left repays moving them.

use std::cmp::Reverse;

use itertools::Itertools;

use super::migration::Outcome;
use super::{Hosted, Motive, Role};
use crate::replan::Draft;
use crate::{
    Amount, Claim, Event, Interval, Millijoules, NodeId, NodeSet, Reservation, Seconds, State, Time,
};

/// How many hosts one review prices, the least used first.
const MOST_PRICED: usize = 16;

/// The VMs of one host, by booking.
type Tenants<'a> = Vec<Vec<Hosted<'a>>>;

impl State {
    fn consolidates(&self) -> bool {
        let rules = &self.site().vms;
        rules.consolidate
            && self.book.active_vms().next().is_some()
            && !(rules.packs_by_load() && self.has_hypervisors())
    }

    /// Asks for a review at `time`, if there is any VM to move.
    pub(crate) fn review_vms(&mut self, time: Time) {
        if self.consolidates() {
            self.core.cloud.reviews.insert(time);
        }
    }

    /// What `event`, which has been applied, may have made worth a look.
    pub(crate) fn review_vms_after(&mut self, event: &Event, now: Time) {
        match event {
            Event::Started(id) => {
                self.review_vms(now);
                if self.book.get(*id).is_some_and(|it| it.placement.vms.is_some()) {
                    self.review_vms(now + self.site().vms.min_age);
                }
            }
            Event::VmsReviewed => self.core.cloud.reviews.retain(|&time| time > now),
            Event::Cleaned(_)
            | Event::HypervisorSet { .. }
            | Event::NodesChanged { change: crate::NodeChange::Restore, .. }
            | Event::PowerPaused(false)
            | Event::SiteApplied(_)
            | Event::ProfileSet { .. }
            | Event::ClockConfirmed => self.review_vms(now),
            _ => {}
        }
    }

    pub(crate) fn next_vm_step(&self) -> Option<Time> {
        let arrival = self.book.migrating().next().map(|(time, _)| time);
        self.core.cloud.reviews.first().copied().into_iter().chain(arrival).min()
    }

    /// Only once [`Self::next_vm_step`] has come.
    pub(crate) fn step_vms(&self, now: Time) -> Vec<Event> {
        if let Some((_, reservation)) =
            self.book.migrating().next().filter(|(time, _)| *time <= now)
            && let Some((_, index)) = reservation.placement.next_arrival()
        {
            return self.end_migration(now, reservation, index, Outcome::Arrived);
        }
        // The moves ask for the next review.
        let moves = self.consolidates().then(|| self.best_emptying(now)).flatten();
        [Event::VmsReviewed].into_iter().chain(moves.into_iter().flatten()).collect()
    }

    fn best_emptying(&self, now: Time) -> Option<Vec<Event>> {
        let moving = self.book.migrating().flat_map(|(_, reservation)| reservation.vms());
        let leaving: NodeSet =
            moving.filter(|vm| matches!(vm.role, Role::Leaves { .. })).map(|vm| vm.host).collect();
        let busy = self.agenda.shared.keys().filter_map(|&host| {
            let (_, used) = self.agenda.use_of(host, Interval::lasting(now, Seconds(1))).next()?;
            let room = self.inventory.class(host)?.room;
            let stays_busy = !used.is_zero() && !leaving.contains(host);
            (stays_busy && self.can_migrate_at(host)).then_some((host, used, room))
        });
        let busy = busy.sorted_by_key(|(_, used, _)| (used.cores, used.memory)).collect_vec();
        let targets: NodeSet = busy.iter().map(|(host, ..)| *host).collect();
        let spare = |&(_, used, room): &(NodeId, Amount, Amount)| {
            u64::from(room.cores.saturating_sub(used.cores))
        };
        let all_spare: u64 = busy.iter().map(spare).sum();
        let light = busy.iter().filter(|it| u64::from(it.1.cores) <= all_spare - spare(it));
        let movable = light.filter_map(|&(host, ..)| Some((host, self.tenants(host, now)?)));
        let plans = movable.take(MOST_PRICED).filter_map(|(host, tenants)| {
            self.emptying(now, host, &tenants, &targets.without(&host.into()))
        });
        plans.min_by_key(|(gain, _)| Reverse(*gain)).map(|(_, events)| events)
    }

    /// `None` unless all that runs on the host is VMs that may move, each with more than Tm to go.
    fn tenants(&self, host: NodeId, now: Time) -> Option<Tenants<'_>> {
        let profile = &self.inventory.class(host).filter(|class| class.sleep.is_some())?.profile;
        let is_worth_moving = |vm: &Hosted| {
            let left = vm.reservation.interval().end - now;
            self.check_may_migrate(vm, Motive::Consolidation, now).is_ok()
                && profile.migration_break_even(vm.size.memory).is_some_and(|least| left > least)
        };
        let mut tenants = Tenants::new();
        for booking in self.book.active_slices_on(host) {
            let vms = booking.vms().filter(|vm| vm.host == host).collect_vec();
            if vms.is_empty() || !vms.iter().all(is_worth_moving) {
                return None;
            }
            tenants.push(vms);
        }
        tenants.sort_by_key(|vms| Reverse((vms[0].size.cores, vms[0].size.memory)));
        (!tenants.is_empty()).then_some(tenants)
    }

    /// The migrations that empty `host` into `targets`, if they lower the plan's energy, and by how much.
    fn emptying(
        &self,
        now: Time,
        host: NodeId,
        tenants: &Tenants,
        targets: &NodeSet,
    ) -> Option<(Millijoules, Vec<Event>)> {
        let (mut draft, mut events) = (Draft::of(self, now), Vec::new());
        let (mut cost, mut queued) = (Millijoules::ZERO, Seconds::ZERO);
        for vms in tenants {
            let reservation = vms[0].reservation;
            let indexes = vms.iter().map(|vm| vm.id.index).collect_vec();
            let hosts = self.hosts_open_to(reservation, &indexes).intersection(targets);
            let (claims, added) = draft.hosts_at(reservation, vms.len() as u32, hosts, now)?;
            cost += added;
            for (vm, claim) in vms.iter().zip(&claims) {
                let ends = [host].into_iter().chain(claim.nodes.first());
                cost += ends.map(|end| self.migration_at(end, vm).energy).sum();
            }
            let placement = self.migrating(vms, claims.clone(), Motive::Consolidation, &mut queued);
            draft.admit_move(reservation, &placement).ok()?;
            draft.occupy(&claims);
            events.push(Event::Changed { id: reservation.id, placement: Box::new(placement) });
        }
        let gain = self.freed_by_leaving(now, host, tenants, now + queued)? - cost;
        (gain > Millijoules::ZERO).then_some((gain, events))
    }

    /// What the plan spends on keeping the tenants on their host from `gone` on. `None` if the host
    /// would not sleep without them.
    fn freed_by_leaving(
        &self,
        now: Time,
        host: NodeId,
        tenants: &Tenants,
        gone: Time,
    ) -> Option<Millijoules> {
        let mut draft = Draft::of(self, now);
        for vm in tenants.iter().flatten() {
            draft.vacate(&[rest_of(vm.reservation, vm.id.index, gone)?]);
        }
        let nodes = NodeSet::from(host);
        let (number, class, _) = self.inventory.split(&nodes).next()?;
        let gaps = draft.agenda.gaps[number].locate(&nodes, Interval::lasting(gone, Seconds(1)))?;
        if self.stops(class.sleep?, gaps.first()?.0, &nodes, now).is_empty() {
            return None;
        }
        tenants.iter().try_fold(Millijoules::ZERO, |freed, vms| {
            let (claims, added) =
                draft.hosts_at(vms[0].reservation, vms.len() as u32, nodes.clone(), gone)?;
            draft.occupy(&claims);
            Some(freed + added)
        })
    }
}

/// What a VM claims from `time` on.
fn rest_of(reservation: &Reservation, index: u32, time: Time) -> Option<Claim> {
    let claim = &reservation.placement.claims[index as usize];
    let interval = claim.interval.overlap(Interval::new(time, Time::NEVER))?;
    Some(Claim { interval, ..claim.clone() })
}
