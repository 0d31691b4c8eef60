//! Planning within the owner's limits, where some nodes count for more than others.

use itertools::Itertools;

use super::Margins;
use super::search::Search;
use crate::admission::Applicant;
use crate::replan::Draft;
use crate::rules::{Allowance, Held, Usage};
use crate::{NodeSet, Placement, Refusal, Share, Size, StartReason, Terms, Timing};

/// How many kinds of node are tried, one after another.
const MOST_KINDS: usize = 8;

impl Search<'_> {
    /// The least that the request can count for, unless `allowance` says what to assume.
    pub fn held(&self, terms: &Terms, allowance: &Allowance) -> Held {
        let kinds = self.pools.iter().map(|it| Held::on(it.class, it.share, terms.pace.level()));
        let each = allowance.each.or(kinds.reduce(Held::least));
        let count = if self.fleet.is_some() { self.need } else { self.least_nodes() };
        (each.unwrap_or_default() * i64::from(count)).spread_over(self.least_nodes())
    }
}

impl Draft<'_> {
    /// Like [`Self::plan`]. If the best nodes have more GPUs or power than the limits leave, it
    /// tries each kind with the lighter ones, at the starts that allow that kind.
    pub fn plan_for(
        &self,
        terms: &Terms,
        margins: Margins,
        applicant: &Applicant,
        look_around: bool,
    ) -> Result<Placement, Refusal> {
        let inventory = &self.state.inventory;
        let allowance = self.state.allowance_in(self, applicant);
        let weighing =
            allowance.as_ref().filter(|it| it.weighs_nodes() && inventory.classes().len() > 1);
        let weighing = weighing.cloned();
        let best = self.plan(terms, margins, allowance, look_around)?.0;
        let Some(allowance) = weighing else { return Ok(best) };
        let passes = |it: &Placement| allowance.excess(&Usage::of(inventory, it)).is_none();
        if passes(&best) {
            return Ok(best);
        }
        let share =
            if let Size::Slice(amount) = terms.size { Share::Slice(amount) } else { Share::Whole };
        let labelled = inventory.with_labels(&terms.labels)?;
        let among = terms.among.as_ref().unwrap_or(&labelled).intersection(&labelled);
        let kinds = (inventory.split(&among))
            .filter(
                |(_, class, _)| !matches!(share, Share::Slice(it) if !it.fits_in(class.capacity)),
            )
            .map(|(_, class, nodes)| (Held::on(class, share, terms.pace.level()), nodes))
            .collect_vec();
        let weights = || kinds.iter().map(|(each, _)| *each);
        let heaviest = weights().reduce(Held::most);
        let tried = weights().sorted().dedup().take(MOST_KINDS).chain(heaviest).dedup();
        let plans = tried.filter_map(|most| {
            let lighter = kinds.iter().filter(|(each, _)| each.most(most) == most);
            let among = Some(lighter.map(|(_, nodes)| nodes).collect::<NodeSet>());
            let mut allowance = allowance.clone();
            allowance.each = Some(most);
            self.plan(&Terms { among, ..terms.clone() }, margins, Some(allowance), look_around).ok()
        });
        let found = plans.filter(|(plan, _)| passes(plan)).min_by_key(|(plan, burden)| {
            let is_late = plan.explanation.reason == StartReason::CounterOffer;
            let hurries = is_late || !matches!(terms.timing, Timing::Window { .. });
            (is_late, hurries.then_some(plan.booked.start), burden.cost)
        });
        Ok(found.map_or(best, |(plan, _)| plan))
    }
}
