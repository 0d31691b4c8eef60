//! Caps on what the site or a rack may draw, and the check that keeps every plan under them.

mod draw;
mod excess;

use std::collections::BTreeMap;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

pub(crate) use self::excess::Excess;
use crate::replan::Draft;
use crate::{
    Event, Interval, Inventory, Milliwatts, NodeSet, Refusal, Seconds, Site, Size, State, Terms,
    Time, Timing,
};

/// In place of a cap, while none applies.
const UNLIMITED: Milliwatts = Milliwatts(1 << 60);

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct PowerCap {
    pub power: Milliwatts,
    /// `KEY=VALUE` for the nodes with that label, `KEY` for those of each value by themselves, and
    /// `None` for all nodes.
    pub label: Option<String>,
    pub from: Option<Time>,
    pub until: Option<Time>,
    /// The weekly period outside which it does not apply.
    pub period: Option<String>,
}

impl PowerCap {
    fn is_constant(&self) -> bool {
        self.from.is_none() && self.until.is_none() && self.period.is_none()
    }
}

/// Nodes that are capped together. At any time, the lowest of the caps that apply holds.
#[derive(Clone, Debug)]
pub struct Capped {
    /// The key and the value. `None` for the whole site.
    pub label: Option<(String, String)>,
    pub nodes: NodeSet,
    caps: Vec<PowerCap>,
    /// What the nodes draw together at most, and at least.
    peak: Milliwatts,
    floor: Milliwatts,
}

impl Capped {
    /// `the site`, or the label.
    pub fn name(&self) -> String {
        self.label.as_ref().map_or("the site".into(), |(key, value)| format!("{key}={value}"))
    }

    fn lowest(&self) -> Milliwatts {
        self.caps.iter().map(|cap| cap.power).min().unwrap_or(UNLIMITED)
    }

    /// Whether any plan could pass a cap.
    fn is_tight(&self) -> bool {
        self.lowest() < self.peak
    }
}

/// Where a plan would pass a cap.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error(
    "{name} would draw {} W at {at}, and is capped at {} W (power_caps)",
    draw.watts().ceil(),
    cap.watts()
)]
pub struct Overdraw {
    pub name: String,
    pub at: Time,
    pub draw: Milliwatts,
    pub cap: Milliwatts,
}

/// A stretch in which neither the planned draw nor the cap changes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Headroom {
    pub interval: Interval,
    /// The most that the nodes draw, by their profiles.
    pub draw: Milliwatts,
    pub cap: Option<Milliwatts>,
}

impl Headroom {
    fn left(&self) -> Milliwatts {
        self.cap.unwrap_or(UNLIMITED) - self.draw
    }

    fn overdraw(&self, capped: &Capped) -> Option<Overdraw> {
        let cap = self.cap.filter(|&cap| cap < self.draw)?;
        Some(Overdraw { name: capped.name(), at: self.interval.start, draw: self.draw, cap })
    }
}

impl Inventory {
    /// Sorts the site's caps by the nodes that they bind.
    pub(crate) fn group_caps(&self) -> Vec<Capped> {
        let mut found = BTreeMap::<_, Vec<_>>::new();
        for cap in &self.site().caps {
            let is_meant = |(key, value): &(&String, &String)| {
                let label = cap.label.as_deref().unwrap_or_default();
                label == *key || label.split_once('=') == Some((key, value))
            };
            let labels = self.site().groups.iter().flat_map(|group| &group.labels);
            let labels =
                labels.filter(is_meant).unique().map(|(key, value)| (key.clone(), value.clone()));
            for label in labels.map(Some).chain(cap.label.is_none().then_some(None)) {
                found.entry(label).or_default().push(cap.clone());
            }
        }
        let capped = |(label, caps): (Option<(String, String)>, _)| {
            let nodes = self.with_labels(&label.iter().cloned().collect()).unwrap_or_default();
            let (mut peak, mut floor) = (Milliwatts::ZERO, Milliwatts::ZERO);
            for (_, class, members) in self.split(&nodes) {
                let (levels, own) = (class.levels(), members.without(self.slurm_nodes()).len());
                peak += levels.busy * members.len();
                floor += levels.busy * (members.len() - own) + levels.resting * own;
            }
            Capped { label, nodes, caps, peak, floor }
        };
        found.into_iter().map(capped).collect()
    }

    pub(crate) fn tight_caps(&self) -> impl Iterator<Item = &Capped> {
        self.caps().iter().filter(|capped| capped.is_tight())
    }

    /// At most how many of `nodes` could work at once on an empty site, under the caps that always
    /// apply and those that do at some time `during`.
    pub(crate) fn most_under_caps(&self, nodes: &NodeSet, during: Option<Interval>) -> u32 {
        let applies = |cap: &&PowerCap| {
            cap.is_constant() || during.is_some_and(|it| !self.times_of(cap, it).is_empty())
        };
        // The nodes of one label's values are apart, so what each of those caps holds back adds up.
        let mut held_back = BTreeMap::<_, u32>::new();
        for capped in self.tight_caps() {
            let own = nodes.intersection(&capped.nodes).without(self.slurm_nodes());
            let levels = self.split(&own).map(|(_, class, _)| class.levels());
            let each = levels.map(|it| it.busy - it.resting).min().unwrap_or(Milliwatts::ZERO);
            let cap = capped.caps.iter().filter(applies).map(|cap| cap.power).min();
            let room = cap.unwrap_or(UNLIMITED) - capped.floor;
            let most = room.0.checked_div(each.0).unwrap_or(i64::MAX);
            let key = capped.label.as_ref().map(|(key, _)| key);
            *held_back.entry(key).or_default() +=
                own.len() - most.clamp(0, own.len().into()) as u32;
        }
        nodes.len() - held_back.into_values().max().unwrap_or(0)
    }

    /// How far before and after a claim it can change what its nodes draw.
    fn power_reach(&self) -> Seconds {
        let each = self.classes().iter().filter(|class| class.sleep.is_some());
        let each = each.map(|class| class.shortest_sleep() + class.profile.cycle() * 2);
        each.max().map_or(Seconds::ZERO, |longest| longest + self.longest_wake_lead)
    }

    /// The stretches of `within` in which `cap` applies, in order.
    fn times_of(&self, cap: &PowerCap, within: Interval) -> Vec<Interval> {
        let dates =
            Interval::new(cap.from.unwrap_or(Time::LONG_AGO), cap.until.unwrap_or(Time::NEVER));
        match (dates.overlap(within), &cap.period) {
            (None, _) => Vec::new(),
            (Some(within), None) => vec![within],
            (Some(within), Some(period)) => self.times_in_period(period, within),
        }
    }
}

impl State {
    /// The plan for capped nodes within `interval`, from `now` on.
    pub fn planned_draw(&self, now: Time, capped: &Capped, interval: Interval) -> Vec<Headroom> {
        let ahead = Interval::new(interval.start.max(now), interval.end);
        Draft::of(self, now).headroom(capped, ahead, &NodeSet::default())
    }

    /// The nodes that may not stay on or wake without need, as a cap could then be passed before
    /// they were asleep again. The answer holds for `recheck`.
    pub(crate) fn pressed(&self, now: Time, recheck: Seconds) -> NodeSet {
        let ahead = Interval::lasting(now, self.inventory.power_reach() + recheck);
        let (draft, all) = (Draft::of(self, now), self.inventory.nodes());
        let is_pressed = |capped: &&Capped| {
            !draft.is_far_below(capped, ahead, &NodeSet::default(), all)
                && draft.headroom(capped, ahead, all).iter().any(|it| it.left() < Milliwatts::ZERO)
        };
        self.inventory.tight_caps().filter(is_pressed).map(|capped| &capped.nodes).collect()
    }

    /// Whether the caps rule out whole nodes at a fixed time, whatever else is booked.
    pub(crate) fn caps_bar(&self, terms: &Terms) -> bool {
        let (Size::Nodes(count), Timing::At(start)) = (terms.size, terms.timing) else {
            return false;
        };
        let labelled = self.inventory.with_labels(&terms.labels).unwrap_or_default();
        let nodes = terms.among.as_ref().unwrap_or(&labelled).intersection(&labelled);
        let during = Interval::lasting(start, terms.duration);
        self.inventory.most_under_caps(&nodes, Some(during)) < count
    }

    /// Refuses a new site whose caps could not be kept.
    pub(crate) fn check_caps(&self, site: &Site, now: Time) -> Result<(), Refusal> {
        let old = self.site();
        let is_same = (&site.caps, &site.groups, &site.profiles, &site.slurm, site.policy)
            == (&old.caps, &old.groups, &old.profiles, &old.slurm, old.policy)
            && (&site.power, &site.timezone) == (&old.power, &old.timezone)
            && site.sharing.periods == old.sharing.periods;
        if site.caps.is_empty() || is_same {
            return Ok(());
        }
        let mut next = self.clone();
        next.apply(now, &Event::SiteApplied(Box::new(site.clone())));
        let last =
            self.book.all().flat_map(|it| &it.placement.claims).map(|it| it.interval.end).max();
        // Nodes that are on without need get the time to shut down.
        let (settled, reach) = (now + next.inventory.power_reach(), next.inventory.power_reach());
        let ahead = Interval::new(settled, last.unwrap_or(now) + reach);
        for capped in next.inventory.tight_caps() {
            if capped.lowest() < capped.floor {
                let (name, cap, floor) = (capped.name(), capped.lowest(), capped.floor);
                return Err(Refusal::CapTooLow { name, cap, floor });
            }
            for step in next.planned_draw(now, capped, ahead) {
                let Some(overdraw) = step.overdraw(capped) else { continue };
                let near = Interval::new(step.interval.start - reach, step.interval.end + reach);
                let reservations = next.needing(&capped.nodes, near);
                if !reservations.is_empty() {
                    return Err(Refusal::CapBooked { overdraw: Box::new(overdraw), reservations });
                }
            }
        }
        Ok(())
    }
}
