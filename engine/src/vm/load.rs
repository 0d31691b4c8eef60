//! The hosts and VMs as the packer sees them, on a site that goes by measured load.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::{Hosted, Motive, Role, Spread, VmId, VmRules};
use crate::packing::{Detector, Guest, Host, Packer, Relocation, Usage};
use crate::{Amount, Interval, NodeId, NodeSet, Profile, Seconds, Share, State, Time};

/// How a VM is slowed at a power or heat limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Throttle {
    /// Each vCPU runs for a share of the time.
    Cap,
    /// The slowed VMs of a host share fewer cores.
    Pin,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LoadRules {
    pub detector: Detector,
    /// The period of samples and of moves.
    pub every: Seconds,
    pub max_celsius: Option<u32>,
    pub throttle: Throttle,
    /// How much of its processors a slowed VM keeps, from 1 to 99.
    pub throttle_percent: u32,
}

impl Default for LoadRules {
    fn default() -> Self {
        Self {
            detector: Detector::Green,
            every: Seconds::MINUTE * 5,
            max_celsius: None,
            throttle: Throttle::Cap,
            throttle_percent: 50,
        }
    }
}

impl VmRules {
    /// If so, the packer empties hosts too, or two planners would undo each other's moves.
    pub fn packs_by_load(&self) -> bool {
        self.vcpus_per_core_percent > 100 || self.load.max_celsius.is_some()
    }
}

/// What is known of hosts and VMs beyond their bookings.
#[derive(Default)]
pub struct Measured {
    pub usage: BTreeMap<VmId, Usage>,
    pub celsius: BTreeMap<NodeId, f64>,
    /// Where the engine has refused to let each VM go.
    pub barred: BTreeMap<VmId, NodeSet>,
}

/// A copy, so that packing need not hold up the engine.
pub struct Floor {
    hosts: Vec<Place>,
    tenants: Vec<Tenant>,
    max_celsius: Option<u32>,
}

struct Place {
    node: NodeId,
    cores: u32,
    profile: Profile,
    room: Amount,
    stays_on: bool,
}

/// A VM, or all of those that are kept together.
struct Tenant {
    vms: Vec<VmId>,
    host: usize,
    size: Amount,
    may_move: bool,
    open: NodeSet,
}

impl State {
    pub fn floor(&self, now: Time) -> Floor {
        let claims = self.active().flat_map(|booking| &booking.placement.claims);
        let whole = claims.filter(|claim| claim.share == Share::Whole).map(|claim| &claim.nodes);
        let closed = whole.collect::<NodeSet>().union(&self.nodes_aside());
        let (mut hosts, mut tenants) = (Vec::new(), Vec::new());
        for node in self.inventory.vm_hosts().iter().filter(|&node| self.can_migrate_at(node)) {
            let Some(class) = self.inventory.class(node) else { continue };
            let vms = self.vms_on(node).collect_vec();
            let booked = vms.iter().fold(Amount::default(), |sum, vm| sum + vm.size);
            let soon = Interval::lasting(now, class.profile.break_even().unwrap_or(Seconds(1)));
            let used = self.agenda.use_of(node, soon).map(|(_, used)| used).collect_vec();
            let repays = |vm: &Hosted| {
                let least = class.profile.migration_break_even(vm.size.memory);
                least.is_some_and(|least| vm.reservation.interval().end - now > least)
            };
            let may_sleep = class.sleep.is_some()
                && self.site().vms.consolidate
                && used.iter().all(|used| used.fits_in(booked))
                && vms.iter().all(repays);
            let taken = used.first().copied().unwrap_or_default();
            let is_open = !closed.contains(node) && taken.fits_in(class.room);
            tenants.extend(self.tenants_of(now, hosts.len(), &vms));
            hosts.push(Place {
                node,
                cores: class.capacity.cores,
                profile: class.profile.clone(),
                room: if is_open { class.room - taken } else { Amount::default() },
                stays_on: !may_sleep,
            });
        }
        Floor { hosts, tenants, max_celsius: self.site().vms.load.max_celsius }
    }

    /// One that migrates counts at its target.
    fn tenants_of(&self, now: Time, host: usize, vms: &[Hosted]) -> Vec<Tenant> {
        let staying = vms.iter().filter(|vm| !matches!(vm.role, Role::Leaves { .. }));
        let key = |vm: &&Hosted| {
            (vm.id.reservation, (vm.terms.spread != Spread::Together).then_some(vm.id.index))
        };
        let tenant = |group: Vec<&Hosted>| {
            let indexes = group.iter().map(|vm| vm.id.index).collect_vec();
            let terms = &group[0].reservation.terms;
            let open = self.hosts_open_to(group[0].reservation, &indexes);
            let open = open.intersection(terms.among.as_ref().unwrap_or(&open));
            let may_move = |vm: &&Hosted| self.check_may_migrate(vm, Motive::Overload, now).is_ok();
            Tenant {
                vms: group.iter().map(|vm| vm.id).collect(),
                host,
                size: group.iter().fold(Amount::default(), |sum, vm| sum + vm.size),
                may_move: group.iter().all(may_move),
                open: open
                    .intersection(&self.inventory.with_labels(&terms.labels).unwrap_or_default()),
            }
        };
        let groups = staying.into_group_map_by(key).into_iter().sorted_by_key(|(key, _)| *key);
        groups.map(|(_, group)| tenant(group)).collect()
    }
}

impl Floor {
    /// Adds a sample from `busy`, each VM's share of its own processors, and forgets what is over.
    pub fn sample(&self, measured: &mut Measured, busy: &BTreeMap<VmId, f64>) {
        let mut before = std::mem::take(&mut measured.usage);
        for Tenant { vms, .. } in &self.tenants {
            let mut usage = before.remove(&vms[0]);
            if let Some(sum) = vms.iter().map(|vm| busy.get(vm)).sum::<Option<f64>>() {
                usage.get_or_insert_default().record(sum / vms.len() as f64);
            }
            measured.usage.extend(usage.map(|usage| (vms[0], usage)));
        }
    }

    /// Each is to be proposed as a [`super::VmCommand::Migrate`].
    pub fn moves(&self, packer: &mut Packer, measured: &Measured) -> Vec<(VmId, NodeId, Motive)> {
        let hosts = self.hosts.iter().map(|place| Host {
            cpu: place.cores.into(),
            profile: &place.profile,
            room: place.room,
            stays_on: place.stays_on,
            celsius: measured.celsius.get(&place.node).copied(),
        });
        let barred = self.tenants.iter().map(|Tenant { vms, open, .. }| {
            let refused = |node| measured.barred.get(&vms[0]).is_some_and(|it| it.contains(node));
            self.hosts.iter().positions(|it| !open.contains(it.node) || refused(it.node)).collect()
        });
        let (hosts, barred, unknown): (Vec<_>, Vec<Vec<_>>, _) =
            (hosts.collect(), barred.collect(), Usage::default());
        let guests = self.tenants.iter().zip(&barred).map(|(tenant, barred)| {
            let usage = measured.usage.get(&tenant.vms[0]);
            Guest {
                host: tenant.host,
                cpu: tenant.size.cores.into(),
                size: tenant.size,
                usage: usage.unwrap_or(&unknown),
                may_move: tenant.may_move && usage.is_some(),
                barred,
            }
        });
        let guests = guests.collect_vec();
        let moves = packer.rebalance(&hosts, &guests);
        let (tenants, leavers) = (
            guests.iter().counts_by(|it| it.host),
            moves.iter().counts_by(|it| guests[it.guest].host),
        );
        let proposal = |&Relocation { guest, to }: &Relocation| {
            let from = guests[guest].host;
            let motive = match hosts[from].celsius.zip(self.max_celsius) {
                Some((celsius, limit)) if celsius > limit.into() => Motive::Heat,
                _ if leavers[&from] == tenants[&from] => Motive::Consolidation,
                _ => Motive::Overload,
            };
            (self.tenants[guest].vms[0], self.hosts[to].node, motive)
        };
        moves.iter().map(proposal).collect()
    }
}
