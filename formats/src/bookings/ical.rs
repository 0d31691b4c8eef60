//! iCalendar, as Google Calendar, Outlook and Nextcloud export it.

use std::collections::HashMap;
use std::io::Read;

use eridis_engine::{Interval, Seconds, Time};
use icalendar::parser::{Component, ParseString, Property, read_calendar_simple, unfold};
use itertools::Itertools;
use jiff::civil::{Date, DateTime};
use jiff::tz::TimeZone;
use jiff::{Span, Timestamp};

use super::rule::{Rule, wall_time};
use super::{Calendar, Entry, MOST_TIMES, TOO_MANY, zones};
use crate::error::quoted;
use crate::input::Input;
use crate::{FileError, Invalid};

/// The parser recurses, and calendars nest three deep.
const DEEPEST: usize = 8;
/// Bounds the work of following a rule from its first day.
const EARLIEST_YEAR: i16 = 1970;

pub fn is(name: &ParseString, wanted: &str) -> bool {
    name.as_str().eq_ignore_ascii_case(wanted)
}

fn all<'a>(part: &'a Component, name: &'a str) -> impl Iterator<Item = &'a Property<'a>> {
    part.properties.iter().filter(move |property| is(&property.name, name))
}

/// Empty if it has no such property.
pub fn text<'a>(part: &'a Component, name: &'a str) -> &'a str {
    all(part, name).next().map_or("", |property| property.val.as_str().trim())
}

fn parameter<'a>(property: &'a Property, name: &str) -> Option<&'a str> {
    Some(property.params.iter().find(|it| is(&it.key, name))?.val.as_ref()?.as_str())
}

pub fn read(mut input: Input, zone: &TimeZone, span: Interval) -> Result<Calendar, FileError> {
    let (origin, mut bytes) = (input.origin, Vec::new());
    input.text.read_to_end(&mut bytes).map_err(|error| origin.error(error))?;
    let unfolded = unfold(&String::from_utf8_lossy(&bytes));
    let mut found = Calendar::default();
    for text in calendars(&unfolded).map_err(|cause| origin.error(cause))? {
        let calendars = read_calendar_simple(&text).map_err(|error| {
            let line = quoted(error.input.lines().next().unwrap_or_default());
            origin.error(format_args!("{line} is not iCalendar; export the calendar again"))
        })?;
        for calendar in &calendars {
            // Google gives the calendar's own zone, in which its whole days are meant.
            let own = TimeZone::get(self::text(calendar, "X-WR-TIMEZONE")).ok();
            let zone = own.filter(|own| own.iana_name() != Some("UTC")).unwrap_or(zone.clone());
            Reader { calendar, zone, span }.add_to(&mut found).map_err(|it| origin.error(it))?;
        }
    }
    Ok(found)
}

/// The text of each calendar in the file, without empty lines or what is around it.
fn calendars(text: &str) -> Result<Vec<String>, &'static str> {
    let (mut calendars, mut depth) = (Vec::<String>::new(), 0);
    for line in text.lines().map(str::trim_end).filter(|line| !line.is_empty()) {
        let word = line.split(':').next().unwrap_or_default().trim_start();
        let [begins, ends] = ["BEGIN", "END"].map(|it| word.eq_ignore_ascii_case(it));
        if depth == 0 && begins {
            calendars.push(String::new());
        }
        depth += usize::from(begins);
        if let Some(calendar) = calendars.last_mut().filter(|_| depth > 0) {
            *calendar += &if begins || ends { line.trim().to_uppercase() } else { line.into() };
            calendar.push('\n');
            depth -= usize::from(ends);
        }
        if depth > DEEPEST {
            return Err("some of its parts have no END; export the calendar again");
        }
    }
    if depth == 0 { Ok(calendars) } else { Err("it is cut short; export the calendar again") }
}

/// A time as the file gives it.
#[derive(Clone)]
struct Moment {
    wall: DateTime,
    zone: TimeZone,
    is_whole_day: bool,
}

impl Moment {
    fn time(&self) -> Time {
        self.zone.to_timestamp(self.wall).map_or(Time::NEVER, |time| Time(time.as_second()))
    }

    fn on(&self, day: Date) -> Self {
        Self { wall: day.to_datetime(self.wall.time()), ..self.clone() }
    }

    /// Whether, as an exception to a rule, it means the occurrence that begins at `start`.
    fn means(&self, start: &Self) -> bool {
        match self.is_whole_day || start.is_whole_day {
            true => self.wall.date() == start.wall.date() || self.time() == start.time(),
            false => self.time() == start.time(),
        }
    }
}

/// Days go by the calendar, and the rest by the clock.
struct Length {
    days: i64,
    rest: Seconds,
}

impl Length {
    fn from(&self, start: &Moment) -> Interval {
        let days = Span::new().try_days(self.days).unwrap_or_default();
        let last_day = start.on(start.wall.date().saturating_add(days));
        Interval::new(start.time(), last_day.time() + self.rest)
    }
}

struct Reader<'a> {
    calendar: &'a Component<'a>,
    zone: TimeZone,
    span: Interval,
}

impl Reader<'_> {
    fn add_to(&self, found: &mut Calendar) -> Result<(), &'static str> {
        let events = self.calendar.components.iter().filter(|part| is(&part.name, "VEVENT"));
        let mut replaced = HashMap::<_, Vec<_>>::new();
        for event in events.clone() {
            let instead_of = self.moments(event, "RECURRENCE-ID").unwrap_or_default();
            replaced.entry(text(event, "UID")).or_default().extend(instead_of);
        }
        let mut count = 0;
        for event in events.filter(|it| !text(it, "STATUS").eq_ignore_ascii_case("CANCELLED")) {
            let (uid, title) = (text(event, "UID"), text(event, "SUMMARY"));
            let is_master = text(event, "RECURRENCE-ID").is_empty();
            match self.times(event, if is_master { &replaced[uid][..] } else { &[] }) {
                Ok(times) => {
                    count += times.len();
                    let places = all(event, "LOCATION").chain(all(event, "RESOURCES"));
                    let organizer = text(event, "ORGANIZER");
                    found.entries.push(Entry {
                        uid: match uid {
                            "" => format!("{title}/{}", text(event, "DTSTART")),
                            uid => uid.into(),
                        },
                        title: title.into(),
                        times,
                        location: places.map(|place| place.val.as_str()).join(", "),
                        organizer: organizer.rsplit(':').next().unwrap_or_default().into(),
                        ..Entry::default()
                    });
                }
                Err(cause) => {
                    let start = quoted(text(event, "DTSTART"));
                    found.problems.push(format!("the event {} of {start}: {cause}", quoted(title)));
                }
            }
            if count > MOST_TIMES {
                return Err(TOO_MANY);
            }
        }
        Ok(())
    }

    fn moment(&self, text: &str, zone: &TimeZone) -> Result<Moment, Invalid> {
        let zone = if text.ends_with(['Z', 'z']) { TimeZone::UTC } else { zone.clone() };
        Ok(Moment { wall: wall_time(text)?, zone, is_whole_day: !text.contains(['T', 't']) })
    }

    fn moments(&self, event: &Component, name: &str) -> Result<Vec<Moment>, Invalid> {
        let mut moments = Vec::new();
        for property in all(event, name) {
            let zone = parameter(property, "TZID").map(|name| zones::named(name, self.calendar));
            let zone = zone.transpose()?.unwrap_or_else(|| self.zone.clone());
            for value in property.val.as_str().split(',') {
                moments.push(self.moment(value.trim(), &zone)?);
            }
        }
        Ok(moments)
    }

    fn length(&self, event: &Component, start: &Moment) -> Result<Length, Invalid> {
        let (days, rest) = match (self.moments(event, "DTEND")?.pop(), text(event, "DURATION")) {
            (Some(end), _) if start.is_whole_day && end.is_whole_day => {
                let length = end.wall.duration_since(start.wall);
                (if length.is_zero() { 1 } else { length.as_hours() / 24 }, 0)
            }
            (Some(end), _) => (0, (end.time() - start.time()).0),
            (None, "") => (start.is_whole_day.into(), 0),
            (None, written) => {
                let unclear = |_| Invalid(format!("{} is not a duration", quoted(written)));
                let span: Span = written.parse().map_err(unclear)?;
                let minutes = i64::from(span.get_hours()) * 60 + span.get_minutes();
                ((span.get_weeks() * 7 + span.get_days()).into(), minutes * 60 + span.get_seconds())
            }
        };
        Ok(Length { days, rest: Seconds(rest) })
    }

    fn times(&self, event: &Component, replaced: &[Moment]) -> Result<Vec<Interval>, Invalid> {
        let start = self.moments(event, "DTSTART")?.pop();
        let start = start.ok_or_else(|| Invalid("it has no start".into()))?;
        let length = self.length(event, &start)?;
        let mut starts = self.moments(event, "RDATE")?;
        match text(event, "RRULE") {
            "" => starts.push(start),
            rule => starts.extend(self.repetitions(&Rule::parse(rule)?, &start, &length)?),
        }
        let excluded = self.moments(event, "EXDATE")?;
        let is_held = |start: &&Moment| !excluded.iter().chain(replaced).any(|it| it.means(start));
        let to_come = starts.iter().filter(|start| length.from(start).end > self.span.start);
        let times = to_come.filter(is_held).map(|start| length.from(start));
        let times = times.sorted_by_key(|time| time.start).dedup().collect_vec();
        match times.iter().any(|time| time.is_empty()) {
            true => Err(Invalid("it does not end after its start; give it an end".into())),
            false => Ok(times),
        }
    }

    fn repetitions(
        &self,
        rule: &Rule,
        first: &Moment,
        length: &Length,
    ) -> Result<Vec<Moment>, Invalid> {
        if first.wall.year() < EARLIEST_YEAR {
            return Err(Invalid(format!(
                "it repeats from before {EARLIEST_YEAR}; book it by hand"
            )));
        }
        let until = rule.until.as_ref().map(|text| self.moment(text, &first.zone)).transpose()?;
        let is_within = |start: &Moment| match &until {
            Some(until) if until.is_whole_day => start.wall.date() <= until.wall.date(),
            Some(until) => start.time() <= until.time(),
            None => true,
        };
        let day = |time: Time| {
            let known = Timestamp::from_second(time.0).ok();
            known.map_or(Date::MIN, |time| first.zone.to_datetime(time).date())
        };
        let from = day(self.span.start - length.from(first).length() - Seconds::DAY);
        let starts = rule.days(first.wall.date(), from, day(self.span.end)).map(|it| first.on(it));
        let starts = starts.take_while(|it| is_within(it) && length.from(it).end <= self.span.end);
        Ok(starts.filter(|start| start.wall.date() >= from).collect())
    }
}
