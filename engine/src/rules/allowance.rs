//! What the limits leave to one applicant. It checks placements, and tells planners where to look.
//!
//! An account may never rise past its limit. One that is past it already, because the limit was
//! lowered or an operator booked, may stay as high as it is.

use std::sync::Arc;

use super::calendar::Calendar;
use super::ledgers::Account;
use super::{Excess, Held, Limit, Measure, Party, Passes, Usage};
use crate::admission::Applicant;
use crate::replan::Draft;
use crate::{Actor, Interval, Placement, Refusal, Seconds, State, Time, peer_of};

#[derive(Clone)]
pub(crate) struct Allowance<'a> {
    pub(super) state: &'a State,
    pub(super) now: Time,
    pub(super) party: Party,
    /// Of the reservation that would change.
    before: Option<&'a Usage>,
    pub(super) bounds: Vec<Bound<'a>>,
    /// What planners should take each node to count for. Otherwise it is the least that any does.
    pub each: Option<Held>,
}

/// A limit that binds the applicant.
#[derive(Clone)]
pub(super) struct Bound<'a> {
    pub limit: &'a Arc<Limit>,
    /// The limit's own figure, or the higher one that a lead has approved.
    most: i128,
    pub account: &'a Account,
    /// What the draft's moves add to the account, less what the applicant's reservation has in it.
    shift: Account,
}

/// How much more a limit allows: at each instant of a stretch, or in all over several.
pub(super) struct Room<T> {
    pub time: T,
    pub used: i128,
    pub left: i128,
    /// When the budget's day, week or month began.
    since: Option<Time>,
}

impl State {
    pub(crate) fn allowance(&self, now: Time, applicant: &Applicant) -> Option<Allowance<'_>> {
        self.allowance_in(&Draft::of(self, now), applicant)
    }

    /// `None` if no limit binds the applicant.
    pub(crate) fn allowance_in(
        &self,
        draft: &Draft,
        applicant: &Applicant,
    ) -> Option<Allowance<'_>> {
        if self.inventory.rulebook.limits.is_empty() || !self.binds(applicant, None) {
            return None;
        }
        self.allowance_for(draft, applicant, None)
    }

    pub(crate) fn check_limits(
        &self,
        draft: &Draft,
        applicant: &Applicant,
        placement: &Placement,
    ) -> Result<(), Refusal> {
        if self.inventory.rulebook.limits.is_empty() || !self.binds(applicant, Some(placement)) {
            return Ok(());
        }
        let usage = Usage::of(&self.inventory, placement);
        let Some(allowance) = self.allowance_for(draft, applicant, Some(&usage)) else {
            return Ok(());
        };
        match allowance.excess(&usage) {
            Some(excess) => Err(Excess { passes: allowance.passes(&usage), ..excess }.into()),
            None => Ok(()),
        }
    }

    /// Rules bind all but operators. What the system changes by itself is held to the owner's, and
    /// it lengthens a booking only for an operator or to complete a transfer.
    pub(super) fn binds(&self, applicant: &Applicant, placement: Option<&Placement>) -> bool {
        let current = applicant.replaces.and_then(|id| self.book.get(id));
        match (applicant.actor, current) {
            (Actor::System, Some(current)) => {
                !self.is_operator_named(applicant.owner)
                    && placement.is_none_or(|new| new.length() <= current.placement.length())
            }
            (actor, _) => !self.is_operator(actor),
        }
    }

    /// A new booking may go past a threshold, and then waits for a lead. A change cannot wait, so
    /// unless a lead makes it, it stays below each threshold or at what a lead was asked about.
    fn allowance_for(
        &self,
        draft: &Draft,
        applicant: &Applicant,
        usage: Option<&Usage>,
    ) -> Option<Allowance<'_>> {
        let current = applicant.replaces.and_then(|id| self.book.get(id));
        let keeps_below = current.map_or(peer_of(applicant.owner).is_some(), |current| {
            let is_lead = |name: &str| self.leads(name, current.terms.project.as_ref());
            // A run changes only as its tasks are late.
            (current.approval.is_none() || current.run.is_none())
                && !is_lead(&applicant.actor.name())
                && !is_lead(&current.owner)
        });
        let mut allowance =
            self.allowance_under(draft, applicant, |limit| keeps_below || !limit.rule.asks_lead)?;
        let approved = allowance.before.filter(|before| {
            current.is_some_and(|it| it.approval.is_some())
                && usage.is_none_or(|usage| !usage.outgrows(before))
        });
        let calendar = &self.inventory.rulebook.calendar;
        for bound in allowance.bounds.iter_mut().filter(|bound| bound.limit.rule.asks_lead) {
            let own = approved.and_then(|usage| bound.limit.most_taken_by(calendar, usage));
            bound.most = bound.most.max(own.unwrap_or(0));
        }
        Some(allowance)
    }

    pub(super) fn party_of(&self, applicant: &Applicant) -> Party {
        let usual = || self.projects_of(applicant.owner).first();
        let project = applicant
            .terms
            .project
            .as_ref()
            .or_else(|| usual().filter(|_| applicant.replaces.is_none()));
        Party { owner: applicant.owner.clone(), project: project.cloned() }
    }

    pub(super) fn allowance_under(
        &self,
        draft: &Draft,
        applicant: &Applicant,
        wanted: impl Fn(&Limit) -> bool,
    ) -> Option<Allowance<'_>> {
        let (rules, party) = (&self.inventory.rulebook, self.party_of(applicant));
        let before = applicant.replaces.and_then(|id| Some(&self.ledgers.counted(id)?.1));
        let others = draft.moves().filter(|(id, _)| Some(*id) != applicant.replaces);
        let moves: Vec<_> = others
            .filter_map(|(id, new)| {
                let new = new.map(|new| Usage::of(&self.inventory, new)).unwrap_or_default();
                Some((self.ledgers.counted(id)?, new))
            })
            .collect();
        let bounds = rules.limits.iter().enumerate().filter_map(|(number, limit)| {
            let name = limit.account(&party).filter(|_| wanted(limit))?;
            let mut shift = Account::default();
            if !limit.measure.is_of_one_booking() {
                let mut enter =
                    |usage: &Usage, sign| shift.enter(limit, &rules.calendar, usage, sign);
                before.into_iter().for_each(|before| enter(before, -1));
                for ((other, old), new) in &moves {
                    if limit.account(other) == Some(name) {
                        enter(old, -1);
                        enter(new, 1);
                    }
                }
            }
            let account = self.ledgers.account(number, name);
            Some(Bound { limit, most: limit.most, account, shift })
        });
        let bounds: Vec<_> = bounds.collect();
        let now = draft.now;
        (!bounds.is_empty()).then_some(Allowance {
            state: self,
            now,
            party,
            before,
            bounds,
            each: None,
        })
    }
}

impl Allowance<'_> {
    pub(super) fn calendar(&self) -> &Calendar {
        &self.state.inventory.rulebook.calendar
    }

    /// Whether some nodes count for more than others.
    pub fn weighs_nodes(&self) -> bool {
        self.bounds.iter().any(|bound| bound.limit.measure > Measure::Nodes)
    }

    /// The most nodes that a booking could have at any time, were nothing else booked.
    pub fn most_nodes(&self) -> Option<u32> {
        let binds_always = |bound: &&Bound| {
            let mut exempt = bound.limit.exempt_times(&self.party);
            bound.limit.rule.when.is_none() && exempt.all(|time| time.end <= self.now)
        };
        let bounds = self.bounds.iter().filter(binds_always);
        bounds.filter(|it| it.limit.measure == Measure::Nodes).map(|it| it.most as u32).min()
    }

    /// The first limit that `usage` goes past.
    pub fn excess(&self, usage: &Usage) -> Option<Excess> {
        let ahead = usage.span()?.overlap(Interval::new(self.now, Time::NEVER))?;
        self.bounds.iter().find_map(|bound| {
            let mut exempt = bound.limit.exempt_times(&self.party);
            if exempt.any(|time| time.overlap(ahead) == Some(ahead)) {
                return None;
            }
            self.excess_of(bound, usage, ahead)
        })
    }

    fn excess_of(&self, bound: &Bound, usage: &Usage, ahead: Interval) -> Option<Excess> {
        let measure = bound.limit.measure;
        let (used, asked, since) = if measure.is_budget() || measure == Measure::Duration {
            self.rooms_in_all(bound, usage.span()?).into_iter().find_map(|room| {
                let asked = usage.total(measure, &room.time);
                (asked > room.left.max(0)).then_some((room.used, asked, room.since))
            })?
        } else {
            let rooms = self.rooms_at_once(bound, ahead);
            let overs = rooms.iter().filter_map(|room| {
                let asked = usage.within(room.time).map(|(_, held)| held.rate(measure)).max()?;
                (asked > room.left.max(0)).then_some((room.used, asked, None))
            });
            overs.max_by_key(|(used, asked, _)| used + asked)?
        };
        Some(Excess {
            limit: bound.limit.clone(),
            account: bound.limit.account(&self.party)?.into(),
            used,
            asked: if measure == Measure::Horizon {
                (ahead.end - self.now).0.into()
            } else {
                asked
            },
            since,
            is_change: self.before.is_some(),
            passes: None,
        })
    }

    /// Under a limit on nodes, on GPUs or on how far ahead one may book.
    pub(super) fn rooms_at_once(&self, bound: &Bound, window: Interval) -> Vec<Room<Interval>> {
        let (limit, mut rooms) = (bound.limit, Vec::new());
        if limit.measure == Measure::Horizon {
            let before = self.before.into_iter().flat_map(|usage| usage.within(Interval::EVER));
            let counted = before.flat_map(|(stretch, _)| limit.counted(self.calendar(), stretch));
            let had = counted.last().map_or(self.now, |last| last.end);
            let reach = had.max(self.now + Seconds(limit.most as i64));
            let beyond = window.overlap(Interval::new(reach, Time::NEVER));
            let closed =
                beyond.into_iter().flat_map(|beyond| limit.counted(self.calendar(), beyond));
            return closed.map(|time| Room { time, used: 0, left: 0, since: None }).collect();
        }
        for counted in limit.counted(self.calendar(), window) {
            for (stretch, held) in bound.account.held.stretches(counted) {
                rooms.extend(bound.shift.held.stretches(stretch).map(|(time, shift)| {
                    let used = held + shift;
                    Room { time, used, left: bound.most.max(held) - used, since: None }
                }));
            }
        }
        rooms
    }

    /// Under a budget, or a limit on duration.
    pub(super) fn rooms_in_all(&self, bound: &Bound, window: Interval) -> Vec<Room<Vec<Interval>>> {
        let (limit, calendar) = (bound.limit, self.calendar());
        if limit.measure == Measure::Duration {
            let length =
                |it: &Usage| Some(it.total(limit.measure, &limit.counted(calendar, it.span()?)));
            let left = limit.most.max(self.before.and_then(length).unwrap_or(0));
            return vec![Room {
                time: limit.counted(calendar, window),
                used: 0,
                left,
                since: None,
            }];
        }
        let open = calendar.cycles(limit.rule.every, window).filter(|cycle| cycle.end > self.now);
        let room = |cycle: Interval| {
            let spent = bound.account.spent_in(cycle);
            let used = spent + bound.shift.spent_in(cycle);
            let time = limit.counted(calendar, cycle.overlap(window)?);
            Some(Room { time, used, left: bound.most.max(spent) - used, since: Some(cycle.start) })
        };
        open.filter_map(room).collect()
    }

    /// How `usage`, which goes past a limit, would not.
    fn passes(&self, usage: &Usage) -> Option<Passes> {
        let span = usage.span()?;
        let had = self.before.and_then(Usage::span);
        if let Some(had) = had.filter(|had| had.start == span.start && had.end < span.end) {
            let refused =
                had.end.first_where(span.end, |end| self.excess(&usage.until(end)).is_some());
            return Some(refused - Seconds(1)).filter(|&end| end > had.end).map(Passes::EndingBy);
        }
        let starts = self.starts(usage.peak(), span.length());
        starts.first_from(span.start).filter(|_| span.start >= self.now).map(Passes::StartingAt)
    }
}
