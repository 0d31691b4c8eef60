//! Which nodes sleep and wake, and when.

use serde::{Deserialize, Serialize};
use smallvec::{SmallVec, smallvec};

use crate::agenda::{Gap, Order, Query};
use crate::predictor::Predictor;
use crate::sleep::SleepRule;
use crate::{Class, Event, Interval, NodeId, NodeSet, Seconds, State, Time};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub enum PowerState {
    On,
    Stopping,
    Off,
    Booting,
}

/// A planned stretch in which nodes are not on. One with no next booking ends with the query.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SleepPeriod {
    pub nodes: NodeSet,
    pub interval: Interval,
    pub state: PowerState,
}

/// What is known of a node that does not follow from the claims.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct NodeRecord {
    pub(crate) asleep: bool,
    /// The end of its last boot or shutdown.
    pub(crate) settled_at: Time,
    /// The end of the last booking that ran on it.
    pub(crate) idle_since: Time,
    pub(crate) predictor: Predictor,
}

impl NodeRecord {
    pub(crate) fn on_since(now: Time) -> Self {
        Self { asleep: false, settled_at: now, idle_since: now, predictor: Predictor::default() }
    }

    /// The start of the node's first gap.
    pub(crate) fn free_from(&self) -> Time {
        self.settled_at.max(self.idle_since)
    }
}

impl State {
    /// What should be true of the node now.
    pub fn power(&self, node: NodeId, now: Time) -> PowerState {
        let record = &self.nodes[node.index()];
        match (record.asleep, record.settled_at <= now) {
            (false, true) => PowerState::On,
            (false, false) => PowerState::Booting,
            (true, true) => PowerState::Off,
            (true, false) => PowerState::Stopping,
        }
    }

    /// The planned sleep of `nodes` from `now` on, cut to `within`.
    pub fn sleep_periods(&self, now: Time, nodes: &NodeSet, within: Interval) -> Vec<SleepPeriod> {
        let within = Interval::new(within.start.max(now), within.end);
        let mut periods = Vec::new();
        let mut add = |nodes: &NodeSet, start, end, state| {
            if let Some(interval) = Interval::new(start, end).overlap(within) {
                periods.push(SleepPeriod { nodes: nodes.clone(), interval, state });
            }
        };
        let changing =
            |node: NodeId| (self.nodes[node.index()].settled_at.max(now), self.power(node, now));
        for ((settled_at, state), nodes) in nodes.group_by(changing) {
            add(&nodes, now, settled_at, state);
        }
        for (number, class, nodes) in self.inventory.split(nodes) {
            for (gap, members) in self.agenda.gaps[number].overlapping(within) {
                let members = members.intersection(&nodes);
                let sleeps = match class.sleep {
                    _ if members.is_empty() => continue,
                    _ if gap.asleep => vec![(gap.start, gap.start, members)],
                    Some(rule) => (self.stops(rule, gap, &members, now).into_iter())
                        .map(|(stop, nodes)| (stop, stop + class.profile.shutdown.length, nodes))
                        .collect(),
                    None => continue,
                };
                for (stop, off, nodes) in sleeps {
                    let wake = class.wake_at(Gap { start: off, ..gap }, now).unwrap_or(Time::NEVER);
                    add(&nodes, stop, off, PowerState::Stopping);
                    add(&nodes, off, wake, PowerState::Off);
                    add(&nodes, wake, wake + class.profile.boot.length, PowerState::Booting);
                }
            }
        }
        periods
    }

    pub(crate) fn due_power(&self, now: Time) -> Vec<Event> {
        let (mut waking, mut stopping) = (Vec::new(), Vec::new());
        for (number, class) in self.inventory.classes().iter().enumerate() {
            let due = self.wake_ups(number, class, now).take_while(|(at, _)| *at == now);
            waking.extend(due.map(|(_, nodes)| nodes));
            let Some(rule) = self.sleep_rule(class) else { continue };
            for (gap, nodes) in self.sleepable(number, rule, now, now) {
                let due =
                    self.stops(rule, gap, nodes, now).into_iter().filter(|(at, _)| *at == now);
                stopping.extend(due.map(|(_, nodes)| nodes));
            }
        }
        let woke = (!waking.is_empty()).then(|| Event::Woke(waking.into_iter().collect()));
        let slept = (!stopping.is_empty()).then(|| Event::Slept(stopping.iter().collect()));
        woke.into_iter().chain(slept).collect()
    }

    /// The next time that a node wakes or sleeps, or `otherwise` if that is earlier.
    pub(crate) fn next_power(&self, now: Time, otherwise: Time) -> Time {
        let mut next = otherwise;
        for (number, class) in self.inventory.classes().iter().enumerate() {
            next = self.wake_ups(number, class, now).next().map_or(next, |(at, _)| at.min(next));
            let Some(rule) = self.sleep_rule(class) else { continue };
            for (gap, nodes) in self.sleepable(number, rule, now, next) {
                if gap.start + rule.linger >= next {
                    break;
                }
                next = self
                    .stops(rule, gap, nodes, now)
                    .iter()
                    .fold(next, |next, stop| next.min(stop.0));
            }
        }
        next
    }

    pub(crate) fn switch(&mut self, nodes: &NodeSet, asleep: bool, now: Time) {
        for (number, class, nodes) in self.inventory.split(nodes) {
            let transition = if asleep { class.profile.shutdown } else { class.profile.boot };
            let settled_at = now + transition.length;
            for node in nodes.iter() {
                let record = &mut self.nodes[node.index()];
                (record.asleep, record.settled_at) = (asleep, settled_at);
            }
            match asleep {
                true => self.agenda.gaps[number].put_to_sleep(&nodes, now, settled_at),
                false => self.agenda.gaps[number].wake(&nodes, settled_at),
            }
        }
    }

    fn sleep_rule(&self, class: &Class) -> Option<SleepRule> {
        class.sleep.filter(|_| !self.core.clock_in_doubt)
    }

    /// Soonest first.
    fn wake_ups<'a>(
        &'a self,
        number: usize,
        class: &'a Class,
        now: Time,
    ) -> impl Iterator<Item = (Time, &'a NodeSet)> {
        let gaps = &self.agenda.gaps[number];
        let all = || gaps.find(true, Query::starting(Time::LONG_AGO..=Time::NEVER), Order::Rising);
        let sleeping = match class.sleep {
            Some(_) => itertools::Either::Left(gaps.asleep()),
            None => itertools::Either::Right(all()),
        };
        sleeping.filter_map(move |(gap, nodes)| Some((class.wake_at(gap, now)?, nodes)))
    }

    /// The gaps in which nodes that are on could begin to shut down by `latest`, earliest first.
    fn sleepable(
        &self,
        number: usize,
        rule: SleepRule,
        now: Time,
        latest: Time,
    ) -> impl Iterator<Item = (Gap, &NodeSet)> {
        let query = Query {
            starts: Time::LONG_AGO..=latest - rule.linger,
            min_end: now + rule.min_sleep,
            min_length: rule.linger + rule.min_sleep,
        };
        self.agenda.gaps[number].find(false, query, Order::Rising)
    }

    /// When each of `nodes` begins to shut down in `gap`.
    fn stops(
        &self,
        rule: SleepRule,
        gap: Gap,
        nodes: &NodeSet,
        now: Time,
    ) -> SmallVec<[(Time, NodeSet); 2]> {
        let Some(stop) = rule.stop_at(gap, now) else { return SmallVec::new() };
        if !(rule.predicts && gap.is_open()) {
            return smallvec![(stop, nodes.clone())];
        }
        let gives_up_at = stop.max(gap.start + rule.min_sleep);
        let is_short = |length: Seconds| length < rule.min_sleep;
        let stays_on =
            |node: NodeId| self.nodes[node.index()].predictor.next_gap().is_some_and(is_short);
        nodes.group_by(|node| if stays_on(node) { gives_up_at } else { stop }).into_iter().collect()
    }
}
