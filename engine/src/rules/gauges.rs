//! The limits that bind a user or a project, and how much of each is used.

use std::sync::Arc;

use itertools::Itertools;

use super::{Limit, Party, Per, ProjectName};
use crate::{Interval, Seconds, State, Time, UserName};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Gauge {
    pub limit: Arc<Limit>,
    /// The user or the project whose bookings are added up. Empty for the site.
    pub account: String,
    /// Of a budget, what is used or booked in this cycle. Of nodes and GPUs, the most that are
    /// booked at once from now on. `None` for a limit on each booking.
    pub used: Option<i128>,
    /// When a budget begins anew.
    pub renews_at: Option<Time>,
    /// The end of an exemption that is in force.
    pub exempt_until: Option<Time>,
}

impl State {
    /// For what the user books in any of their projects. Operators are bound by none.
    pub fn gauges_of_user(&self, now: Time, owner: &UserName) -> Vec<Gauge> {
        if self.is_operator_named(owner) {
            return Vec::new();
        }
        let own = self.projects_of(owner);
        let projects = own.iter().cloned().map(Some).chain(own.is_empty().then_some(None));
        let all =
            projects.flat_map(|project| self.gauges(now, &Party { owner: owner.clone(), project }));
        let once = all.unique_by(|gauge| (gauge.limit.key.clone(), gauge.account.clone()));
        once.sorted_by_key(|gauge| gauge.limit.measure).collect()
    }

    /// Those that its members share.
    pub fn gauges_of_project(&self, now: Time, project: &ProjectName) -> Vec<Gauge> {
        let mut gauges =
            self.gauges(now, &Party { owner: "".into(), project: Some(project.clone()) });
        gauges.retain(|gauge| gauge.limit.rule.per == Per::Project);
        gauges
    }

    fn gauges(&self, now: Time, party: &Party) -> Vec<Gauge> {
        let (rules, second) = (&self.inventory.rulebook, Interval::lasting(now, Seconds(1)));
        let gauge = |(number, limit): (usize, &Arc<Limit>)| {
            let name = limit.account(party)?;
            let account = self.ledgers.account(number, name);
            let cycle = rules.calendar.cycles(limit.rule.every, second).next();
            let cycle = cycle.filter(|_| limit.measure.is_budget());
            let peak = || {
                let held = account.held.stretches(Interval::new(now, Time::NEVER));
                let counts = |it: Interval| !limit.counted(&rules.calendar, it).is_empty();
                held.filter(|&(it, held)| held > 0 && counts(it)).map(|(_, held)| held).max()
            };
            let used = cycle.map_or_else(|| peak().unwrap_or(0), |cycle| account.spent_in(cycle));
            let exempt = limit.exempt_times(party).filter(|time| time.overlap(second).is_some());
            Some(Gauge {
                limit: limit.clone(),
                account: name.into(),
                used: (!limit.measure.is_of_one_booking()).then_some(used),
                renews_at: cycle.map(|cycle| cycle.end),
                exempt_until: exempt.map(|time| time.end).max(),
            })
        };
        rules.limits.iter().enumerate().filter_map(gauge).collect()
    }
}
