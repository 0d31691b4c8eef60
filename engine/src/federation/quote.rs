//! What a site could give at every start of a window, so that one question is enough.

use std::ops::RangeInclusive;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::Want;
use crate::admission::Applicant;
use crate::rules::Held;
use crate::{
    Actor, Currency, GridRate, Interval, Millijoules, Objective, PeerName, Refusal, Seconds, Size,
    State, Terms, Time, Timing,
};

/// A quote that would be longer covers only the first part of its window.
pub(super) const MOST_OPENINGS: usize = 2_048;
/// Past so many, a tariff stays as it last was.
pub(super) const MOST_RATES: usize = 1_024;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Quote {
    /// The most nodes that the site could give if nothing were booked.
    pub stock: u32,
    /// At any start, no node is in two of them.
    pub openings: Vec<Opening>,
    pub ceilings: Vec<Ceiling>,
    /// Later starts may have more nodes than it says.
    pub complete_until: Time,
    /// `None` if the objective is energy, or the site has no series for it.
    pub tariff: Option<Tariff>,
}

/// The carbon or the price of a site's energy, with its PUE, for a booking of the duration asked.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tariff {
    pub currency: Option<Currency>,
    /// The mean over the booking by its start, in order. It is linear between two of them.
    pub rates: Vec<(Time, GridRate)>,
}

/// Nodes that can take any start from `first` to `last`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Opening {
    pub first: Time,
    pub last: Time,
    pub count: u32,
    /// What one of them adds to its site's plan at those two starts. Between them it is linear.
    pub added: [Millijoules; 2],
    /// What one of them draws over the booking.
    pub running: Millijoules,
}

/// The most that a limit allows at any start from `first` to `last`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ceiling {
    pub first: Time,
    pub last: Time,
    pub most: u32,
}

impl Opening {
    pub(super) fn added_at(&self, start: Time) -> Millijoules {
        Millijoules(between((self.first, self.added[0].0), (self.last, self.added[1].0), start))
    }
}

impl Tariff {
    pub(super) fn rate_at(&self, start: Time) -> i128 {
        let next = self.rates.partition_point(|(time, _)| *time < start);
        let point = |index: usize| {
            let (time, rate) = self.rates[index.min(self.rates.len() - 1)];
            (time, i128::from(rate.0))
        };
        between(point(next.saturating_sub(1)), point(next), start)
    }
}

fn between((first, from): (Time, i128), (last, to): (Time, i128), time: Time) -> i128 {
    from + (to - from) * i128::from((time - first).0) / i128::from((last - first).0.max(1))
}

impl State {
    /// For a booking that would be made as late as `held_by`, and with no regard to limits.
    pub(super) fn quote(
        &self,
        held_by: Time,
        terms: &Terms,
        starts: RangeInclusive<Time>,
    ) -> Result<Quote, Refusal> {
        let last = (*starts.end()).min(held_by + self.site().limits.horizon - terms.duration);
        let (stock, mut openings) =
            self.supply(held_by, terms, *starts.start(), last, MOST_OPENINGS + 1)?;
        let left_out = openings.drain(openings.len().min(MOST_OPENINGS)..).map(|it| it.first).min();
        let complete_until = left_out.unwrap_or(Time::NEVER);
        Ok(Quote { stock, openings, ceilings: Vec::new(), complete_until, tariff: None })
    }

    pub(super) fn quote_for(
        &self,
        held_by: Time,
        peer: &PeerName,
        want: &Want,
        starts: RangeInclusive<Time>,
    ) -> Result<Quote, Refusal> {
        let (actor, first) = (Actor::Peer(peer.clone()), *starts.start());
        let (owner, terms) = (actor.name(), self.terms_of(want, Timing::At(first))?);
        let terms = self.confined(&owner, &terms)?;
        self.check_horizon(held_by, first + want.duration)?;
        let last = (*starts.end()).min(held_by + self.site().limits.horizon);
        let window = Interval::new(first, last + Seconds(1));
        let one = Held::of_nodes(1, matches!(want.size, Size::Nodes(_)));
        let allowance = self.allowance(held_by, &Applicant::new(&actor, &owner, &terms));
        let limits = allowance.map(|it| it.starts(one, want.duration).ceilings(window));
        let (stock, mut ceilings) = limits.transpose()?.unwrap_or((u32::MAX, Vec::new()));
        ceilings.truncate(MOST_OPENINGS);
        let mut quote = self.quote(held_by, &terms, starts)?;
        (quote.stock, quote.ceilings) = (quote.stock.min(stock), ceilings);
        Ok(quote)
    }

    /// The mean bends where the booking's start or its end meets a step of the series.
    pub(super) fn tariff(
        &self,
        objective: Objective,
        duration: Seconds,
        starts: RangeInclusive<Time>,
    ) -> Option<Tariff> {
        let (outlook, (first, last)) = (self.outlook(objective.signal()?)?, starts.into_inner());
        let bends = |shift: Seconds| {
            let steps = outlook.steps(Interval::new(first + shift, last + shift));
            steps.map(move |(step, _)| step.start - shift)
        };
        let starts = bends(Seconds::ZERO).merge(bends(duration)).chain([last]).dedup();
        let pue = i128::from(self.site().grid.pue.0);
        let rate = |start| {
            let sum = outlook.integral(Interval::lasting(start, duration));
            (start, GridRate((sum * pue / 1_000 / i128::from(duration.0)) as i64))
        };
        let rates = starts.take(MOST_RATES).map(rate).collect();
        Some(Tariff { currency: outlook.series().currency, rates })
    }

    pub(super) fn terms_of(&self, want: &Want, timing: Timing) -> Result<Terms, Refusal> {
        let named = || self.inventory.resolve(want.among.iter().map(String::as_str));
        let vms = want.vms.as_deref().map(|vms| self.site().vms.as_lent(vms)).transpose()?;
        Ok(Terms {
            among: (!want.among.is_empty()).then(named).transpose()?,
            labels: want.labels.clone(),
            vms: vms.map(Box::new),
            ..Terms::new(want.size, want.duration, timing)
        })
    }
}
