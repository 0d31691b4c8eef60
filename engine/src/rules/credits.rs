//! Green credits: the energy that a user saved by accepting a delay or a slowdown.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::{
    AlternativeKind, Cause, Millijoules, Placement, Reservation, Seconds, Size, State, Status,
    Terms, Time, UserName,
};

/// How long after an offer is declined one of its later starts can be taken for credit.
const TO_CHOOSE: Seconds = Seconds(15 * 60);
/// How far a start may have slipped, and still be the one that was suggested.
const SAME_START: Seconds = Seconds::MINUTE;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Credits {
    /// By the day on which they were earned.
    earned: BTreeMap<UserName, BTreeMap<Time, Millijoules>>,
    /// Each user's last.
    declined: BTreeMap<UserName, Declined>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Declined {
    at: Time,
    asked: (Size, Seconds),
    /// Later starts that it suggested, with what each saves.
    later: Vec<(Time, Millijoules)>,
}

impl State {
    /// A user's green credits. Where requests compete, whoever has more goes first.
    pub fn priority(&self, owner: &str, now: Time) -> Millijoules {
        let earned = self.site().sharing.credits_last.zip(self.core.credits.earned.get(owner));
        earned.map_or(Millijoules::ZERO, |(last, days)| {
            days.range((now - last).midnight()..).map(|(_, earned)| *earned).sum()
        })
    }

    /// Some `places` of a queue, in which owners with more credits go first.
    pub(crate) fn by_credits<'a>(
        &self,
        now: Time,
        queue: impl Iterator<Item = &'a Reservation>,
        places: Range<usize>,
    ) -> Vec<&'a Reservation> {
        if self.site().sharing.credits_last.is_none() {
            return queue.take(places.end).skip(places.start).collect();
        }
        let mut ranked = queue.collect_vec();
        self.sort_by_credits(now, &mut ranked, |it| Some(&it.owner));
        ranked.into_iter().take(places.end).skip(places.start).collect()
    }

    /// Puts what is asked by those with more credits first. Equals keep their order.
    pub fn sort_by_credits<T>(&self, now: Time, all: &mut [T], asker: fn(&T) -> Option<&UserName>) {
        if self.site().sharing.credits_last.is_some() {
            let credits = |it: &T| asker(it).map(|name| self.priority(name, now));
            all.sort_by_cached_key(|it| Reverse(credits(it).unwrap_or_default()));
        }
    }

    /// What the owner of a new booking saves against the earliest start, at full speed.
    pub(crate) fn saved_by(
        &self,
        now: Time,
        owner: &str,
        terms: &Terms,
        placement: &Placement,
    ) -> Millijoules {
        if self.site().sharing.credits_last.is_none() {
            return Millijoules::ZERO;
        }
        let start = placement.booked.start;
        let mut alternatives = placement.explanation.alternatives.iter();
        let earliest =
            alternatives.find(|it| it.kind == AlternativeKind::Earliest && it.start < start);
        let in_window = earliest.map(|earliest| Millijoules::ZERO - earliest.saving);

        let is_same =
            |it: &&Declined| it.asked == (terms.size, terms.duration) && now <= it.at + TO_CHOOSE;
        let mut later = self
            .core
            .credits
            .declined
            .get(owner)
            .filter(is_same)
            .into_iter()
            .flat_map(|it| &it.later);
        let suggested = later.find(|(at, _)| (*at..=*at + SAME_START).contains(&start));

        let nodes = placement.nodes();
        let slowed = placement.level.map(|level| {
            let spared = self.inventory.split(&nodes).map(|(_, class, nodes)| {
                let (profile, power) = (&class.profile, level.power_on(&class.profile));
                let unused = class.sleep.map_or(profile.idle, |_| profile.off);
                let at_full_speed = (profile.full - unused) * terms.duration;
                (at_full_speed - (power - unused) * placement.length()) * nodes.len()
            });
            spared.sum::<Millijoules>()
        });
        let savings = [in_window.or(suggested.map(|(_, saving)| *saving)), slowed];
        savings.into_iter().flatten().map(|saving| saving.max(Millijoules::ZERO)).sum()
    }

    /// One declined offer earns for one booking.
    pub(crate) fn forget_declined(&mut self, owner: &str) {
        self.core.credits.declined.remove(owner);
    }

    /// Credits come only once a booking has run, so none is to be had by booking and cancelling.
    pub(crate) fn credit(&mut self, over: &Reservation, now: Time) {
        let Some(last) = self.site().sharing.credits_last else { return };
        let Reservation { owner, terms, placement, .. } = over;
        if over.status == Status::Declined {
            let alternatives = placement.explanation.alternatives.iter();
            let later = alternatives.filter(|it| it.start > placement.booked.start);
            let later = later.map(|it| (it.start, it.saving)).collect();
            let declined = Declined { at: now, asked: (terms.size, terms.duration), later };
            self.core.credits.declined.insert(owner.clone(), declined);
        }
        let earned = over.credits();
        if over.has_run() && earned > Millijoules::ZERO {
            let days = self.core.credits.earned.entry(owner.clone()).or_default();
            *days.entry(now.midnight()).or_default() += earned;
            days.retain(|day, _| *day >= (now - last).midnight());
        }
    }
}

impl Reservation {
    /// What it earns by running: its own saving and that of its moves in time, for as much of the
    /// duration as it keeps.
    pub fn credits(&self) -> Millijoules {
        let moves = self.moves.iter().filter(|it| it.cause == Cause::Saving);
        let in_time = moves.filter(|it| it.places[0].start != it.places[1].start);
        let saved = self.saved + in_time.map(|it| it.saving).sum::<Millijoules>();
        let asked = self.terms.duration.0.max(1);
        Millijoules(saved.0 * i128::from(self.placement.length().0.min(asked)) / i128::from(asked))
    }
}
