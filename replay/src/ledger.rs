//! Adds up energy as events arrive, from how many nodes of each class are in each state.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::Arc;

use eridis_engine::{
    Amount, BySignal, Claim, Class, Depth, Interval, Inventory, Millijoules, Milliwatts, NodeId,
    NodeSet, Share, Signal, Time, Transition,
};

use crate::grid::Grid;
use crate::timeline::Timeline;

pub(crate) const JOULES_PER_KWH: f64 = 3.6e6;

/// What a node is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Activity {
    Working,
    Idle,
    Booting,
    Stopping,
    Off,
    Resuming,
    Suspending,
    Suspended,
}

const ACTIVITIES: usize = 8;

impl Activity {
    /// Going down, asleep, and coming up.
    fn stages(depth: Depth) -> [Self; 3] {
        match depth {
            Depth::Suspend => [Self::Suspending, Self::Suspended, Self::Resuming],
            Depth::Off => [Self::Stopping, Self::Off, Self::Booting],
        }
    }
}

/// A replay's totals.
#[derive(Clone, Debug)]
pub(crate) struct Account {
    pub end: Time,
    /// By [`Activity`].
    pub joules: [f64; ACTIVITIES],
    /// What the nodes would have used beside their work, had they been off whenever not working.
    pub least_joules_beside_work: f64,
    /// Kilograms and money. `None` without a series that covers the replay.
    pub impacts: BySignal<Option<f64>>,
    /// Without one, money is in no known unit.
    pub has_currency: bool,
    pub boots: u64,
    pub timeline: Timeline,
}

/// A way down or up that is in progress: its end, class, activity and the next, and number of nodes.
type Switching = (Time, usize, [Activity; 2], i64);

pub(crate) struct Ledger<'a> {
    inventory: Arc<Inventory>,
    grid: &'a Grid,
    account: Account,
    /// By class, then by [`Activity`].
    counts: Vec<[i64; ACTIVITIES]>,
    working: Milliwatts,
    /// What slices take of each node.
    used: Vec<Amount>,
    suspended: NodeSet,
    switching: BinaryHeap<Reverse<Switching>>,
}

impl<'a> Ledger<'a> {
    /// For a replay that ends at about `end`.
    pub fn new(inventory: Arc<Inventory>, grid: &'a Grid, end: Time) -> Self {
        let all_idle = |class: &Class| [0, class.nodes.len().into(), 0, 0, 0, 0, 0, 0];
        Self {
            grid,
            account: Account {
                end: Time(0),
                joules: [0.0; ACTIVITIES],
                least_joules_beside_work: 0.0,
                impacts: BySignal::from_fn(|_| Some(0.0)),
                has_currency: grid.currency().is_some(),
                boots: 0,
                timeline: Timeline::for_about(end),
            },
            counts: inventory.classes().iter().map(all_idle).collect(),
            working: Milliwatts::ZERO,
            used: vec![Amount::default(); inventory.nodes().len() as usize],
            suspended: NodeSet::default(),
            switching: BinaryHeap::new(),
            inventory,
        }
    }

    pub fn started(&mut self, now: Time, claims: &[Claim]) {
        self.work(now, claims, 1);
    }

    pub fn ended(&mut self, now: Time, claims: &[Claim]) {
        self.work(now, claims, -1);
    }

    pub fn slept(&mut self, now: Time, nodes: &NodeSet, depth: Depth) {
        if depth == Depth::Suspend {
            self.suspended = self.suspended.union(nodes);
        }
        let [down, asleep, _] = Activity::stages(depth);
        self.switch(now, nodes, [Activity::Idle, down, asleep], |it| it.profile.asleep(depth).down);
    }

    /// Gives the nodes by the depth that they come from.
    pub fn woke(&mut self, now: Time, nodes: &NodeSet) -> Vec<(Depth, NodeSet)> {
        let mut depths = vec![
            (Depth::Off, nodes.without(&self.suspended)),
            (Depth::Suspend, nodes.intersection(&self.suspended)),
        ];
        self.suspended = self.suspended.without(nodes);
        depths.retain(|(_, nodes)| !nodes.is_empty());
        depths.iter().for_each(|(depth, nodes)| self.wake(now, nodes, *depth));
        depths
    }

    /// A node's work draws the second power in place of the first. `None` is no work.
    pub fn redraw(&mut self, now: Time, node: NodeId, powers: [Option<Milliwatts>; 2]) {
        self.advance(now);
        let classes = self.inventory.classes();
        let Some(class) = classes.iter().position(|it| it.nodes.contains(node)) else { return };
        for (power, sign) in powers.into_iter().zip([-1, 1]) {
            if let Some(power) = power {
                self.working += Milliwatts(power.0 * sign);
                self.shift(class, Activity::Idle, Activity::Working, sign);
            }
        }
    }

    /// Counts work that is priced as a whole, such as a VM's boot.
    pub fn spend(&mut self, now: Time, energy: Millijoules) {
        self.advance(now);
        let joules = energy.watt_hours() * 3_600.0;
        self.account.joules[Activity::Working as usize] += joules;
        self.emit(joules, now);
    }

    fn wake(&mut self, now: Time, nodes: &NodeSet, depth: Depth) {
        if depth == Depth::Off {
            self.account.boots += u64::from(nodes.len());
        }
        let [_, asleep, up] = Activity::stages(depth);
        self.switch(now, nodes, [asleep, up, Activity::Idle], |it| it.profile.asleep(depth).up);
    }

    pub fn close(mut self, end: Time) -> Account {
        self.advance(end);
        let covered =
            |signal| self.account.impacts[signal].filter(|_| self.grid.covers(signal, end));
        Account { impacts: BySignal::from_fn(covered), ..self.account }
    }

    /// `sign` is 1 as the claims begin, and -1 as they end.
    fn work(&mut self, now: Time, claims: &[Claim], sign: i64) {
        self.advance(now);
        let inventory = self.inventory.clone();
        for claim in claims {
            for (number, class, nodes) in by_class(&inventory, &claim.nodes) {
                let Share::Slice(amount) = claim.share else {
                    let count = sign * i64::from(nodes.len());
                    self.working += Milliwatts(class.profile.full.0 * count);
                    self.shift(number, Activity::Idle, Activity::Working, count);
                    continue;
                };
                for node in nodes.iter() {
                    let before = self.used[node.index()];
                    let after = if sign > 0 { before + amount } else { before - amount };
                    self.used[node.index()] = after;
                    let power = |used: Amount| {
                        (!used.is_zero()).then(|| class.profile.power(used.load_on(class.capacity)))
                    };
                    self.redraw(now, node, [before, after].map(power));
                }
            }
        }
    }

    fn switch(
        &mut self,
        now: Time,
        nodes: &NodeSet,
        [from, to, settled]: [Activity; 3],
        transition: impl Fn(&Class) -> Transition,
    ) {
        self.advance(now);
        let inventory = self.inventory.clone();
        for (number, class, nodes) in by_class(&inventory, nodes) {
            let Transition { length, energy } = transition(class);
            if length.0 == 0 {
                let joules = (energy * nodes.len()).watt_hours() * 3_600.0;
                self.account.joules[to as usize] += joules;
                self.emit(joules, now);
            }
            self.shift(number, from, to, nodes.len().into());
            self.switching.push(Reverse((now + length, number, [to, settled], nodes.len().into())));
        }
    }

    fn shift(&mut self, class: usize, from: Activity, to: Activity, count: i64) {
        self.counts[class][from as usize] -= count;
        self.counts[class][to as usize] += count;
    }

    fn advance(&mut self, to: Time) {
        while let Some(&Reverse((end, class, [from, settled], count))) = self.switching.peek()
            && end <= to
        {
            self.switching.pop();
            self.draw_until(end);
            self.shift(class, from, settled, count);
        }
        self.draw_until(to);
    }

    fn draw_until(&mut self, to: Time) {
        let seconds = (to - self.account.end).0 as f64;
        if seconds == 0.0 {
            return;
        }
        let mut watts = [0.0; ACTIVITIES];
        watts[Activity::Working as usize] = self.working.watts();
        for (Class { profile, .. }, counts) in self.inventory.classes().iter().zip(&self.counts) {
            let mean =
                |it: Transition| it.energy.watt_hours() * 3_600.0 / it.length.0.max(1) as f64;
            let (idle, off) = (profile.idle.watts(), profile.off.watts());
            let [deep, light] = [Depth::Off, Depth::Suspend].map(|depth| {
                let state = profile.asleep(depth);
                [mean(state.up), mean(state.down), state.power.watts()]
            });
            let each = [0.0, idle].into_iter().chain(deep).chain(light);
            for ((watts, each), &count) in watts.iter_mut().zip(each).zip(counts) {
                *watts += each * count as f64;
            }
            let resting = counts.iter().sum::<i64>() - counts[Activity::Working as usize];
            self.account.least_joules_beside_work += off * resting as f64 * seconds;
        }
        for (joules, watts) in self.account.joules.iter_mut().zip(watts) {
            *joules += watts * seconds;
        }
        self.emit(watts.iter().sum::<f64>() * seconds, to);
    }

    /// Spreads `joules` evenly from the end of the account so far until `to`.
    fn emit(&mut self, joules: f64, to: Time) {
        let from = std::mem::replace(&mut self.account.end, to);
        self.account.timeline.add(from, to, joules);
        for signal in Signal::ALL {
            *self.account.impacts[signal].get_or_insert(0.0) +=
                self.grid.weigh(signal, joules, Interval::new(from, to));
        }
    }
}

pub(crate) fn by_class<'a>(
    inventory: &'a Inventory,
    nodes: &'a NodeSet,
) -> impl Iterator<Item = (usize, &'a Class, NodeSet)> {
    let members =
        |(number, class): (_, &'a Class)| (number, class, class.nodes.intersection(nodes));
    inventory.classes().iter().enumerate().map(members).filter(|(.., nodes)| !nodes.is_empty())
}
