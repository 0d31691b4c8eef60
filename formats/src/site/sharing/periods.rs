//! Weekly periods and holidays, as people write them.

use std::collections::BTreeSet;

use eridis_engine::rules::{Holiday, Period};
use itertools::Itertools;
use jiff::civil::Date;
use serde::Deserialize;

use super::{Fault, Setting};
use crate::Invalid;
use crate::calendar::{DateOrder, date, time_of_day};
use crate::error::quoted;

const DAYS: [&str; 8] = [
    "mondays",
    "tuesdays",
    "wednesdays",
    "thursdays",
    "fridays",
    "saturdays",
    "sundays",
    "holidays",
];
const DAY_MINUTES: u32 = 24 * 60;
const MOST_RANGES: usize = 24;
const LONGEST_BREAK: usize = 366;

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a [periods.NAME] table")]
pub(in crate::site) struct PeriodTable {
    hours: Setting,
}

impl PeriodTable {
    pub(super) fn check(&self) -> Result<Period, Fault> {
        let mut days = <[BTreeSet<_>; 8]>::default();
        for (named, ranges) in self.hours.each(hours)? {
            named.into_iter().for_each(|day| days[day].extend(ranges.iter().copied()));
        }
        match days.iter().map(BTreeSet::len).max() {
            Some(1..=MOST_RANGES) => Ok(Period { days: days.map(Vec::from_iter) }),
            _ => {
                Err(self.hours.fault(format!("give 1 to {MOST_RANGES} ranges of hours for a day")))
            }
        }
    }
}

/// Days by their number, and the ranges of minutes on each.
type Hours = (Vec<usize>, Vec<(u32, u32)>);

/// Reads `mon-fri 09:00-19:00`, `sat,sun,holidays` or `22:00-06:00`.
fn hours(text: &str) -> Result<Hours, Invalid> {
    let lower = text.to_lowercase().replace('–', "-");
    let (days, ranges) =
        lower.split_at(lower.find(|it: char| it.is_ascii_digit()).unwrap_or(lower.len()));
    let days = match days.trim() {
        "" | "daily" => Some((0..DAYS.len()).collect()),
        days => days.split(',').map(day_range).collect::<Option<Vec<_>>>().map(|all| all.concat()),
    };
    let ranges = match ranges {
        "" => Some(vec![(0, DAY_MINUTES)]),
        ranges => ranges.split(',').map(hour_range).collect(),
    };
    days.zip(ranges).filter(|_| !text.trim().is_empty()).ok_or_else(|| {
        let like = "\"mon-fri 09:00-19:00\", \"sat,sun,holidays\" or \"22:00-06:00\"";
        Invalid(format!(
            "{} is not days and hours; write it like {like}, or a list of those",
            quoted(text)
        ))
    })
}

fn day_range(text: &str) -> Option<Vec<usize>> {
    let day = |word: &str| {
        DAYS.iter().position(|day| word.trim().len() >= 3 && day.starts_with(word.trim()))
    };
    let (first, last) = match text.trim() {
        "weekdays" => (0, 4),
        "weekend" | "weekends" => (5, 6),
        text => match text.split_once('-') {
            Some((first, last)) => (day(first)?, day(last)?),
            None => return Some(vec![day(text)?]),
        },
    };
    (first.max(last) < Period::HOLIDAY)
        .then(|| (0..=(last + 7 - first) % 7).map(|step| (first + step) % 7).collect())
}

/// One that does not end after it begins ends on the next day.
fn hour_range(text: &str) -> Option<(u32, u32)> {
    let minutes = |text: &str| {
        let clock = time_of_day(text).filter(|clock| clock.second() == 0)?;
        Some(clock.hour() as u32 * 60 + clock.minute() as u32)
    };
    let (from, to) = text.split_once('-')?;
    let (from, to) = (minutes(from)?, if to.trim() == "24:00" { 0 } else { minutes(to)? });
    Some((from, if to <= from { to + DAY_MINUTES } else { to }))
}

/// As the items of its `hours`.
pub fn in_words(period: &Period) -> Vec<String> {
    let clock = |minutes: u32| {
        let minutes = if minutes > DAY_MINUTES { minutes - DAY_MINUTES } else { minutes };
        format!("{:02}:{:02}", minutes / 60, minutes % 60)
    };
    let name = |day: usize| if day == Period::HOLIDAY { DAYS[day] } else { &DAYS[day][..3] };
    let days = Vec::from_iter(period.days.iter().enumerate());
    let alike = days.chunk_by(|one, next| one.1 == next.1 && next.0 != Period::HOLIDAY);
    let words = alike.filter(|days| !days[0].1.is_empty()).map(|days| {
        let named = [days[0].0, days[days.len() - 1].0].into_iter().dedup().map(name).join("-");
        let mut ranges =
            days[0].1.iter().map(|&(from, to)| format!("{}-{}", clock(from), clock(to)));
        format!("{named} {}", ranges.join(","))
    });
    words.collect()
}

/// Each is `2027-03-29`, `12-25` for every year, or `2027-12-24..2027-12-31`.
pub(super) fn holidays(setting: &Setting) -> Result<BTreeSet<Holiday>, Fault> {
    let each = setting.each(|text| {
        let invalid = || {
            let like =
                "2027-03-29, 12-25 for every year, or 2027-12-24..2027-12-31 for up to a year";
            Invalid(format!("{} is not a holiday; write it like {like}", quoted(text)))
        };
        let of = |day: Date, year| Holiday { year, month: day.month(), day: day.day() };
        // 2000 had a 29 February.
        if let Ok(day) = Date::strptime("%Y-%m-%d", format!("2000-{}", text.trim())) {
            return Ok(vec![of(day, None)]);
        }
        let day = |text: &str| date(text.trim(), DateOrder::Unknown)?.ok_or_else(invalid);
        let (first, last) = text.split_once("..").unwrap_or((text, text));
        let (first, last) = (day(first)?, day(last)?);
        let days = std::iter::successors(Some(first), |day| day.tomorrow().ok());
        let days = days.take_while(|day| *day <= last).take(LONGEST_BREAK + 1);
        let days = days.map(|day| of(day, Some(day.year()))).collect_vec();
        Some(days).filter(|days| (1..=LONGEST_BREAK).contains(&days.len())).ok_or_else(invalid)
    })?;
    Ok(each.into_iter().flatten().collect())
}
