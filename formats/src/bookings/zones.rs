//! The zones that a calendar names. Outlook has its own names, and spells out their rules.

use icalendar::parser::Component;
use jiff::tz::TimeZone;

use super::ical::{is, text};
use super::rule::{Rule, wall_time};
use crate::Invalid;
use crate::error::quoted;

pub fn named(name: &str, calendar: &Component) -> Result<TimeZone, Invalid> {
    let name = name.trim_matches('"');
    // Some programs put a path before the usual name.
    let tails = name.match_indices('/').map(|(at, _)| &name[at + 1..]);
    let known = [name].into_iter().chain(tails).find_map(|name| TimeZone::get(name).ok());
    let mut defined = calendar.components.iter().filter(|part| is(&part.name, "VTIMEZONE"));
    known.or_else(|| from_rules(defined.find(|zone| text(zone, "TZID") == name)?)).ok_or_else(
        || {
            Invalid(format!(
                "its time zone {} is neither known nor defined in the file",
                quoted(name)
            ))
        },
    )
}

/// By its latest rules, as only the future is imported.
fn from_rules(zone: &Component) -> Option<TimeZone> {
    let latest = |kind| {
        let of_kind = zone.components.iter().filter(|part| is(&part.name, kind));
        of_kind.max_by_key(|part| text(part, "DTSTART"))
    };
    let (standard, daylight) = (latest("STANDARD"), latest("DAYLIGHT"));
    let with_changes = || {
        let (standard, daylight) = standard.zip(daylight)?;
        let (begins, ends) = (change(daylight)?, change(standard)?);
        Some(format!("STD{}DST{},{begins},{ends}", offset(standard)?, offset(daylight)?))
    };
    let fixed = || {
        let last = standard.into_iter().chain(daylight).max_by_key(|part| text(part, "DTSTART"));
        Some(format!("STD{}", offset(last?)?))
    };
    TimeZone::posix(&with_changes().or_else(fixed)?).ok()
}

/// POSIX counts westwards.
fn offset(part: &Component) -> Option<String> {
    let (sign, digits) = text(part, "TZOFFSETTO").split_at_checked(1)?;
    let west = if sign == "-" { "" } else { "-" };
    Some(format!("{west}{}:{}", digits.get(..2)?, digits.get(2..4)?))
}

/// Such as `M3.5.0/02:00`, for the last Sunday of March.
fn change(part: &Component) -> Option<String> {
    let rule = Rule::parse(text(part, "RRULE")).ok().filter(|rule| rule.until.is_none())?;
    let (&month, &(nth, weekday)) = rule.months.first().zip(rule.weekdays.first())?;
    let week = if nth < 0 { 5 } else { nth };
    let clock = wall_time(text(part, "DTSTART")).ok()?.strftime("%R");
    Some(format!("M{month}.{week}.{}/{clock}", weekday.to_sunday_zero_offset()))
}
