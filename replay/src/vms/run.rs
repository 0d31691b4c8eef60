//! One pass of the engine through the requests, from deadline to deadline.

use std::collections::{BTreeSet, HashMap};

use eridis_engine::vm::{Forecast, VmRules};
use eridis_engine::{
    Actor, Command, Event, NodeId, OnOffer, Placement, Refusal, Reservation, ReservationId, Site,
    Size, State, Time,
};

use super::hosts::Hosts;
use super::report::{Outcome, Stay, Tally};
use super::{Error, Request, Scenario, Scheme, balancing, refused};
use crate::grid::Grid;
use crate::ledger::Ledger;

struct Run<'a> {
    scenario: &'a Scenario,
    scheme: Scheme,
    state: State,
    now: Time,
    live: HashMap<ReservationId, Live<'a>>,
    /// When VMs become old enough to be balanced.
    looks: BTreeSet<Time>,
    ledger: Ledger<'a>,
    hosts: Hosts,
    tally: Tally,
    stays: Vec<Stay>,
}

struct Live<'a> {
    request: &'a Request,
    /// Of each VM that runs, and whether it is on its way to another.
    hosts: Vec<(NodeId, bool)>,
}

impl Scenario {
    pub(super) fn run(
        &self,
        scheme: Scheme,
        progress: &dyn Fn(),
    ) -> Result<(Outcome, Vec<Stay>), Error> {
        let Scheme { placement, policy, consolidates: consolidate, .. } = scheme;
        let vms = VmRules { placement, consolidate, ..self.site.vms.clone() };
        // The paper's schedulers never take a placement back.
        let replan = self.site.replan && placement == self.site.vms.placement;
        let mut state = State::default();
        let site = Site { policy, vms, replan, ..self.site.clone() };
        state.apply(Time(0), &Event::SiteApplied(Box::new(site)));
        let (grid, inventory) = (Grid::default(), state.inventory().clone());
        let last = self.requests.last().map_or(Time(0), |last| last.wanted + last.terms.duration);
        let mut run = Run {
            scenario: self,
            scheme,
            state,
            now: Time(0),
            live: HashMap::new(),
            looks: BTreeSet::new(),
            hosts: Hosts::new(inventory.nodes().len() as usize),
            ledger: Ledger::new(inventory, &grid, last),
            tally: Tally::default(),
            stays: Vec::new(),
        };
        for request in &self.requests {
            while run.now < request.submit && run.tick_before(request.submit) {}
            run.submit(request).map_err(|refusal| refused(&self.origin, request.line, refusal))?;
            progress();
        }
        while !run.live.is_empty() {
            assert!(run.tick_before(Time::NEVER), "a live reservation has a deadline");
        }
        let outcome = Outcome::new(scheme, &run.ledger.close(run.now), run.tally, run.hosts.total);
        Ok((outcome, run.stays))
    }
}

impl<'a> Run<'a> {
    fn submit(&mut self, request: &'a Request) -> Result<(), Refusal> {
        self.now = request.submit;
        let terms = request.terms.clone();
        if let Some((Forecast { vms, length, .. }, asked)) =
            self.state.next_vm_request().zip(terms.vms.as_ref())
        {
            self.tally.forecasts += 1;
            self.tally.size_error += u64::from(vms.abs_diff(asked.count));
            self.tally.length_error += length.0.abs_diff(terms.duration.0);
        }
        let reserve =
            Command::Reserve { terms, on_offer: OnOffer::ConfirmEvenIfLate, request_id: None };
        let decision = self.state.decide(self.now, &Actor::System, reserve)?;
        self.live.extend(decision.reservation.map(|id| (id, Live { request, hosts: Vec::new() })));
        self.apply(decision.events);
        Ok(())
    }

    /// Moves to the next deadline, if there is one before `limit`.
    fn tick_before(&mut self, limit: Time) -> bool {
        let next =
            self.state.next_deadline(self.now).into_iter().chain(self.looks.first().copied());
        let Some(next) = next.min().filter(|&next| next < limit) else { return false };
        self.now = next;
        self.looks.remove(&next);
        while let Ok(due) = self.state.decide(next, &Actor::System, Command::Tick)
            && !due.events.is_empty()
        {
            self.apply(due.events);
        }
        while self.scheme.balances
            && let Some(events) = balancing::next_move(&self.state, next)
        {
            self.apply(events);
        }
        true
    }

    fn apply(&mut self, events: Vec<Event>) {
        for event in events {
            let closed = self.state.apply(self.now, &event);
            match (event, closed) {
                (Event::Started(id), _) => self.start(id),
                (Event::Changed { id, placement }, _) => self.follow(id, &placement),
                (_, Some(over)) => self.end(&over),
                (Event::Slept(nodes, depth), _) => self.ledger.slept(self.now, &nodes, depth),
                (Event::Woke(nodes), _) => drop(self.ledger.woke(self.now, &nodes)),
                _ => {}
            }
        }
    }

    fn start(&mut self, id: ReservationId) {
        let started = self.state.reservation(id).into_iter().flat_map(Reservation::vms);
        let hosts: Vec<_> = started.map(|vm| (vm.host, false)).collect();
        let request = self.live[&id].request;
        self.tally.requests += 1;
        self.tally.waited += self.now - request.wanted;
        for &(host, _) in &hosts {
            self.shift(request, host, true);
            self.spend(host, |costs| costs.boot.energy);
        }
        self.live.insert(id, Live { request, hosts });
        if self.scheme.balances {
            self.looks.insert(self.now + self.state.site().vms.min_age);
        }
    }

    /// A migration costs both hosts as it begins. The VM's work changes host as it ends.
    fn follow(&mut self, id: ReservationId, placement: &Placement) {
        let (Some(mut live), Some(vms)) = (self.live.remove(&id), &placement.vms) else { return };
        let Size::Slice(size) = live.request.terms.size else { return };
        for (index, (host, is_moving)) in (0..).zip(&mut live.hosts) {
            if let Some(new) = placement.host_of(index).filter(|new| new != host) {
                self.shift(live.request, *host, false);
                self.shift(live.request, new, true);
                (*host, *is_moving) = (new, false);
            }
        }
        for (index, target) in placement.stays().skip(vms.past.len() + vms.machines.len()) {
            let (host, is_moving) = &mut live.hosts[index as usize];
            if !std::mem::replace(is_moving, true) {
                self.tally.migrations += 1;
                for end in target.nodes.iter().chain([*host]) {
                    self.spend(end, |costs| costs.migration_of(size.memory).energy);
                }
            }
        }
        self.live.insert(id, live);
    }

    fn end(&mut self, over: &Reservation) {
        let Some(Live { request, hosts }) = self.live.remove(&over.id) else { return };
        for (host, _) in hosts {
            self.shift(request, host, false);
            self.spend(host, |costs| costs.halt.energy);
        }
        let (inventory, zero) = (self.state.inventory(), self.scenario.zero);
        for (index, claim) in over.placement.stays() {
            let Some(had) = claim.interval.overlap(over.interval()) else { continue };
            self.stays.extend(inventory.names(&claim.nodes).map(|host| Stay {
                line: request.line,
                vm: index + 1,
                host: host.into(),
                start: had.start + zero,
                end: had.end + zero,
            }));
        }
    }

    fn shift(&mut self, request: &Request, host: NodeId, comes: bool) {
        let inventory = self.state.inventory();
        let (Size::Slice(size), Some(class)) = (request.terms.size, inventory.class(host)) else {
            return;
        };
        let powers = self.hosts.change(self.now, (host, class), (size.cores, request.load), comes);
        self.ledger.redraw(self.now, host, powers);
    }

    fn spend(
        &mut self,
        host: NodeId,
        cost: impl Fn(eridis_engine::vm::VmCosts) -> eridis_engine::Millijoules,
    ) {
        let costs = self.state.inventory().class(host).map(|class| class.profile.vm);
        self.ledger.spend(self.now, cost(costs.unwrap_or_default()));
    }
}
