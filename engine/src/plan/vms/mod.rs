//! Places VMs: several like slices, of which a host may take more than one.

mod packing;
mod starts;

use super::Margins;
use super::search::{Search, Selection};
use crate::accounting::Standing;
use crate::replan::Draft;
use crate::vm::{Mode, ModeEstimate, Placing, Spread, VmRefusal, VmTerms, Vms};
use crate::{
    Amount, Claim, Class, Estimate, Interval, Millijoules, NodeId, NodeSet, Reservation, Seconds,
    Share, Size, State, Terms, Time,
};

/// What a search needs to know of the VMs that it is for.
#[derive(Clone, Copy)]
pub(super) struct Fleet {
    count: u32,
    spread: Spread,
    placing: Placing,
    /// Where round robin goes on from.
    next_host: NodeId,
}

impl Fleet {
    pub fn new(state: &State, terms: &VmTerms) -> Self {
        Self {
            count: terms.count,
            spread: terms.spread,
            placing: state.site().vms.placement,
            next_host: NodeId(state.core.cloud.last_host.map_or(0, |last| last.0 + 1)),
        }
    }

    /// Whether a host's number matters, and not only its cost.
    pub fn ranks_by_number(self) -> bool {
        self.placing != Placing::LeastEnergy
    }

    /// The fewest and the most that one host takes, if it takes any.
    fn on_each(self) -> (u32, u32) {
        match self.spread {
            Spread::Any => (1, self.count),
            Spread::Together => (self.count, self.count),
            Spread::Apart => (1, 1),
        }
    }

    /// What one VM claims of such a host, and how many an empty one takes. `None` if it takes none.
    pub fn on_empty(self, size: Amount, class: &Class) -> Option<(Amount, u32)> {
        let (each, (least, most)) = (counted(size, class), self.on_each());
        let held = each.times_in(class.room).min(most);
        (each.fits_in(class.capacity) && held >= least).then_some((each, held))
    }
}

/// Memory or disk that the site does not state cannot run out.
pub(crate) fn counted(size: Amount, class: &Class) -> Amount {
    let if_stated = |has: u64, needs| if has == 0 { 0 } else { needs };
    let Amount { memory, disk, .. } = class.capacity;
    Amount { memory: if_stated(memory, size.memory), disk: if_stated(disk, size.disk), ..size }
}

/// Why `hosts` could not hold the VMs even if they were empty, when they hold `available`.
pub(super) fn shortage(
    state: &State,
    hosts: &NodeSet,
    size: Amount,
    terms: &VmTerms,
    available: u64,
) -> VmRefusal {
    let held = state.inventory.split(hosts).filter_map(|(_, class, _)| {
        let each = counted(size, class);
        each.fits_in(class.capacity).then(|| each.times_in(class.room))
    });
    let (flavor, asked) = (terms.flavor.clone(), terms.count);
    let (most, room, remedy) = match (held.max(), terms.spread) {
        (None, _) => return VmRefusal::VmTooLarge { flavor, size },
        (Some(most), Spread::Together) => {
            (most, "one host holds", "ask for fewer, or do not keep them together")
        }
        (_, Spread::Apart) => {
            (available as u32, "separate hosts hold", "ask for fewer, or do not keep them apart")
        }
        (_, Spread::Any) => (available as u32, "the matching hosts hold", "ask for fewer"),
    };
    VmRefusal::TooManyVms { asked, flavor, most, room, remedy }
}

impl Selection {
    /// One for each VM, or else one for all of the nodes.
    pub(super) fn claims(&self, interval: Interval) -> Vec<Claim> {
        let claim = |nodes, share| Claim { nodes, share, interval };
        match self.vms.is_empty() {
            true => vec![claim(self.taken.iter().map(|taken| &taken.nodes).collect(), self.share)],
            false => {
                self.vms.iter().map(|&(host, it)| claim(host.into(), Share::Slice(it))).collect()
            }
        }
    }
}

impl Draft<'_> {
    /// The record of the VMs that `terms` get in `booked`, if they are for any.
    pub(super) fn vms_of(
        &self,
        terms: &Terms,
        margins: Margins,
        booked: Interval,
    ) -> Option<Box<Vms>> {
        let (asked, rules) = (terms.vms.as_deref()?, &self.state.site().vms);
        let estimate = |size| {
            let terms = Terms { size: Size::Slice(size), ..terms.clone() };
            let selection =
                Search::new(self, &terms, margins.cleanup).ok()?.select(booked.start)?;
            let claims = selection.claims(booked);
            let running =
                self.agenda.running_energy(&self.state.inventory, &claims, Standing::Proposed);
            let Selection { added, switching, .. } = selection;
            Some(Estimate { running, switching, added, ..<_>::default() })
        };
        let modes = rules.named(&asked.normal).into_iter().flat_map(|normal| {
            Mode::ALL.map(|mode| {
                let flavor = rules.turned(normal, mode).clone();
                ModeEstimate { mode, estimate: estimate(flavor.size), flavor }
            })
        });
        Some(Box::new(Vms::new(self.state, asked.count as usize, modes.collect())))
    }

    /// The claims of `count` VMs of a booking on some of `hosts`, from `start` to its end. Also what
    /// they would add to the plan, if they needed no boot.
    pub fn hosts_at(
        &self,
        reservation: &Reservation,
        count: u32,
        hosts: NodeSet,
        start: Time,
    ) -> Option<(Vec<Claim>, Millijoules)> {
        let (booked, cleanup) = (reservation.interval(), reservation.placement.cleanup());
        let search = self.search_for(reservation, count, hosts, booked.end - start, cleanup)?;
        let selection = search.select(start)?;
        let classes =
            selection.vms.iter().filter_map(|&(host, _)| self.state.inventory.class(host));
        let boots = classes.map(|class| class.profile.vm.life()).sum();
        let claims = selection.claims(Interval::new(start, booked.end + cleanup));
        Some((claims, selection.added - boots))
    }

    /// Like [`Self::hosts_at`], as soon as can be, which is late if a host has to boot.
    pub fn soonest_hosts(
        &self,
        reservation: &Reservation,
        count: u32,
        hosts: NodeSet,
    ) -> Option<Vec<Claim>> {
        let (from, end) = (reservation.interval().start.max(self.now), reservation.interval().end);
        let free_for = |length| {
            let search =
                self.search_for(reservation, count, hosts.clone(), length, Seconds::ZERO)?;
            Some(search.earliest(from))
        };
        let later = [Seconds(1), end - from].into_iter().filter_map(free_for);
        let mut starts = [from].into_iter().chain(later);
        starts.find_map(|start| Some(self.hosts_at(reservation, count, hosts.clone(), start)?.0))
    }

    fn search_for(
        &self,
        reservation: &Reservation,
        count: u32,
        hosts: NodeSet,
        duration: Seconds,
        cleanup: Seconds,
    ) -> Option<Search<'_>> {
        let terms = self.state.confined(&reservation.owner, &reservation.terms).ok()?;
        let among = Some(terms.among.as_ref().map_or(hosts.clone(), |it| it.intersection(&hosts)));
        let terms = Terms { among, duration, movable: false, ..terms.with_vms(count) };
        Search::new(self, &terms, cleanup).ok()
    }
}
