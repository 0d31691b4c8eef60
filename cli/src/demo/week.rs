//! What the demo's teams and its operator did in the last week. The engine decides the rest.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use eridis_engine::{
    Actor, Amount, Change, Command, Interval, NodeChange, OnOffer, ReservationId, Role, Seconds,
    Size, Terms, Time, Timing, TokenDigest,
};
use eridis_manager::{ADMIN, Past};
use fastrand::Rng;
use itertools::Itertools;

use self::When::{AtOnce, Tomorrow, Within};

pub const LENGTH: Seconds = Seconds(7 * Seconds::DAY.0);
const HALF_HOUR: Seconds = Seconds(1_800);

#[derive(Clone, Copy)]
enum Wants {
    Nodes(u32, u32),
    Gpus(u32),
    Cores(u32),
}

#[derive(Clone, Copy)]
enum When {
    AtOnce,
    /// At this hour.
    Tomorrow(i64),
    /// Whenever the site likes, within this many hours.
    Within(i64),
}

/// A team, a label of its nodes, what it wants, for how many hours, and when.
struct Habit(&'static str, (&'static str, &'static str), Wants, RangeInclusive<i64>, When);

const CPU: (&str, &str) = ("generation", "new");
const OLD: (&str, &str) = ("generation", "old");
const GPU: (&str, &str) = ("kind", "gpu");

/// Each with the hour of the day around which it is asked for, and on how many days in ten.
const HABITS: [(i64, u8, Habit); 12] = [
    (8, 8, Habit("genomics", CPU, Wants::Nodes(2, 4), 2..=4, AtOnce)),
    (9, 9, Habit("vision", GPU, Wants::Nodes(1, 2), 4..=8, AtOnce)),
    (10, 7, Habit("robotics", GPU, Wants::Gpus(1), 1..=3, AtOnce)),
    (10, 6, Habit(ADMIN, CPU, Wants::Nodes(1, 2), 1..=2, AtOnce)),
    (11, 7, Habit("teaching", OLD, Wants::Nodes(4, 5), 2..=3, Tomorrow(10))),
    (12, 6, Habit("climate", CPU, Wants::Nodes(5, 6), 6..=10, Tomorrow(7))),
    (13, 8, Habit("robotics", CPU, Wants::Cores(8), 2..=4, AtOnce)),
    (14, 8, Habit("vision", GPU, Wants::Gpus(2), 2..=5, AtOnce)),
    (14, 6, Habit("chemistry", OLD, Wants::Nodes(2, 3), 3..=6, Within(12))),
    (15, 5, Habit("chemistry", CPU, Wants::Nodes(2, 3), 2..=3, AtOnce)),
    (17, 8, Habit("genomics", CPU, Wants::Nodes(5, 8), 5..=8, Within(15))),
    (18, 5, Habit("vision", GPU, Wants::Nodes(1, 2), 8..=12, Within(20))),
];

/// Asked for this many minutes ago, so that at any hour some bookings run and more are to come.
const LATELY: [(i64, Habit); 9] = [
    (400, Habit(ADMIN, OLD, Wants::Nodes(1, 1), 2..=2, AtOnce)),
    (170, Habit("vision", GPU, Wants::Gpus(2), 6..=7, AtOnce)),
    (95, Habit("genomics", CPU, Wants::Nodes(3, 3), 4..=5, AtOnce)),
    (50, Habit(ADMIN, GPU, Wants::Nodes(1, 1), 3..=3, AtOnce)),
    (40, Habit("climate", CPU, Wants::Nodes(6, 6), 9..=10, Within(60))),
    (30, Habit("teaching", OLD, Wants::Nodes(4, 4), 2..=2, Tomorrow(15))),
    (20, Habit(ADMIN, CPU, Wants::Nodes(2, 2), 4..=4, Tomorrow(14))),
    (12, Habit("vision", GPU, Wants::Nodes(2, 2), 10..=12, Tomorrow(20))),
    (5, Habit("chemistry", CPU, Wants::Nodes(4, 4), 6..=6, Tomorrow(57))),
];

enum Deed {
    /// What comes of it is left to chance, or it is simply accepted.
    Ask(&'static Habit, bool),
    Change(&'static str, ReservationId, Change),
    Operate(&'static str, NodeChange),
    Pause(bool),
}

struct Week {
    /// A midnight of the site.
    midnight: Time,
    random: Rng,
    plans: BTreeMap<Time, Vec<Deed>>,
}

/// Plays the week up to `now`. A request that the site refuses is part of it, and is not repeated.
pub fn play(past: &mut Past, now: Time, midnight: Time) {
    let mut week = Week { midnight, random: Rng::with_seed(7), plans: BTreeMap::new() };
    week.plan(now);
    let teams = HABITS.iter().map(|(.., habit)| habit.0).filter(|&team| team != ADMIN);
    for team in teams.unique() {
        // Nobody has a token with this digest.
        let token = TokenDigest(std::array::from_fn(|_| week.random.u8(..)));
        let _ = past
            .execute(&user(ADMIN), Command::AddUser { name: team.into(), role: Role::User, token });
    }
    while let Some((time, deeds)) = week.plans.pop_first().filter(|(time, _)| *time < now) {
        past.run_until(time);
        for deed in deeds {
            week.perform(past, time, deed);
        }
    }
}

fn user(name: &str) -> Actor {
    Actor::User(name.into())
}

impl Week {
    fn at(&mut self, time: Time, deed: Deed) {
        self.plans.entry(time).or_default().push(deed);
    }

    fn plan(&mut self, now: Time) {
        for (day, (hour, days_in_ten, habit)) in (-7..=0).cartesian_product(&HABITS) {
            let time =
                self.midnight + Seconds(day * 86_400 + hour * 3_600 + self.random.i64(0..3_600));
            // The last hours are left to `LATELY`.
            if self.random.u8(..10) < *days_in_ten
                && (now - LENGTH..now - Seconds::HOUR * 3).contains(&time)
            {
                self.at(time, Deed::Ask(habit, true));
            }
        }
        for (minutes, habit) in &LATELY {
            self.at(now - Seconds(minutes * 60), Deed::Ask(habit, false));
        }
        let aside = |reason: &str| NodeChange::SetAside {
            kind: eridis_engine::OutageKind::Drained,
            reason: reason.into(),
        };
        for (hours, deed) in [
            (110, Deed::Operate("cpu07", aside("a fan has failed"))),
            (88, Deed::Operate("cpu07", NodeChange::Restore)),
            (52, Deed::Pause(true)),
            (50, Deed::Pause(false)),
            (9, Deed::Operate("old6", aside("waiting for a new disk"))),
        ] {
            self.at(now - Seconds(hours * 3_600), deed);
        }
    }

    fn perform(&mut self, past: &mut Past, now: Time, deed: Deed) -> Option<()> {
        match deed {
            Deed::Ask(habit, by_chance) => {
                let terms = self.terms(habit, now);
                let reserve = Command::Reserve { terms, on_offer: OnOffer::Hold, request_id: None };
                let id = past.execute(&user(habit.0), reserve).ok()??;
                let booked = past.state().reservation(id)?.interval();
                let luck = by_chance.then(|| self.random.u8(..20));
                self.follow_up(habit.0, id, now + Seconds(5), booked, luck);
            }
            Deed::Change(team, id, change) => {
                past.execute(&user(team), Command::Change { id, change }).ok()?;
            }
            Deed::Operate(node, change) => {
                let nodes = past.state().inventory().id(node)?.into();
                past.execute(&user(ADMIN), Command::Nodes { nodes, change }).ok()?;
            }
            Deed::Pause(paused) => drop(past.execute(&user(ADMIN), Command::PausePower(paused))),
        }
        Some(())
    }

    fn terms(&mut self, Habit(_, (key, value), wants, hours, when): &Habit, now: Time) -> Terms {
        let slice = |cores, gpus| {
            Size::Slice(Amount { cores, gpus, memory: u64::from(cores) << 32, ..Amount::default() })
        };
        let size = match *wants {
            Wants::Nodes(fewest, most) => Size::Nodes(self.random.u32(fewest..=most)),
            Wants::Gpus(gpus) => slice(16 * gpus, gpus),
            Wants::Cores(cores) => slice(cores, 0),
        };
        let today = now - Seconds((now - self.midnight).0.rem_euclid(Seconds::DAY.0));
        let timing = match *when {
            AtOnce => Timing::Earliest { after: None },
            Tomorrow(hour) => Timing::At(today + Seconds((24 + hour) * 3_600)),
            Within(hours) => Timing::Window { after: None, by: now + Seconds(hours * 3_600) },
        };
        let duration = Seconds(self.random.i64(hours.start() * 2..=hours.end() * 2) * HALF_HOUR.0);
        let (labels, movable) =
            ([(key.to_string(), value.to_string())].into(), matches!(when, Within(_)));
        Terms { labels, movable, ..Terms::new(size, duration, timing) }
    }

    /// Most offers are accepted, and some bookings are then changed.
    fn follow_up(
        &mut self,
        team: &'static str,
        id: ReservationId,
        answered: Time,
        booked: Interval,
        luck: Option<u8>,
    ) {
        let mut then = |time, change| self.at(time, Deed::Change(team, id, change));
        then(answered, if luck == Some(0) { Change::Decline } else { Change::Confirm });
        match luck {
            Some(1 | 2) if booked.start > answered + Seconds::HOUR => {
                then(booked.start - HALF_HOUR, Change::Cancel)
            }
            Some(3..=5) => then(booked.end - HALF_HOUR, Change::Release),
            Some(6 | 7) => then(booked.end - HALF_HOUR, Change::EndAt(booked.end + Seconds::HOUR)),
            Some(8 | 9) => then(answered, Change::AddTeammate("robotics".into())),
            _ => {}
        }
    }
}
