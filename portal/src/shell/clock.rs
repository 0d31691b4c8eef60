//! Times as a visitor reads and types them, in their zone.

use eridis_engine::Time;
use eridis_formats::{Invalid, shown, typed};
use eridis_proto::Timestamp;
use jiff::civil::{Date, DateTime};
use jiff::tz::TimeZone;

use super::text::{self, DAY, HOUR, MINUTE};

/// A time, as seconds since 1970 or as the API gives it.
pub trait Moment {
    fn second(&self) -> i64;
}

impl Moment for i64 {
    fn second(&self) -> i64 {
        *self
    }
}

impl Moment for Timestamp {
    fn second(&self) -> i64 {
        self.seconds
    }
}

impl Moment for Option<Timestamp> {
    fn second(&self) -> i64 {
        self.unwrap_or_default().seconds
    }
}

impl<T: Moment> Moment for &T {
    fn second(&self) -> i64 {
        T::second(self)
    }
}

#[derive(Clone)]
pub struct Clock {
    pub zone: TimeZone,
    /// The manager's time.
    pub now: i64,
}

/// A round time on an axis.
pub struct Tick {
    pub time: i64,
    pub label: String,
    /// It begins a day among hours, or a week or month among days.
    pub is_major: bool,
}

impl Clock {
    pub fn zone_name(&self) -> &str {
        self.zone.iana_name().unwrap_or("UTC")
    }

    pub fn wall(&self, time: impl Moment) -> DateTime {
        self.zone.to_datetime(jiff::Timestamp::from_second(time.second()).unwrap_or_default())
    }

    /// A wall time that a clock change skips or repeats gives the usual reading of it.
    pub fn instant(&self, wall: DateTime) -> Option<i64> {
        Some(self.zone.to_timestamp(wall).ok()?.as_second())
    }

    /// `Today`, `Tomorrow`, `Mon 4 Jan` or, in another year, `Mon 4 Jan 2027`.
    pub fn day(&self, time: impl Moment) -> String {
        let (day, today) = (self.wall(time).date(), self.wall(self.now).date());
        match day.duration_since(today).as_secs() / DAY {
            -1 => "Yesterday".into(),
            0 => "Today".into(),
            1 => "Tomorrow".into(),
            _ => self.date(day),
        }
    }

    fn date(&self, day: Date) -> String {
        let is_this_year = day.year() == self.wall(self.now).year();
        day.strftime(if is_this_year { "%a %-d %b" } else { "%a %-d %b %Y" }).to_string()
    }

    /// `14:00`.
    pub fn hour(&self, time: impl Moment) -> String {
        self.wall(time).strftime("%R").to_string()
    }

    /// `Today 14:00`.
    pub fn at(&self, time: impl Moment) -> String {
        format!("{} {}", self.day(&time), self.hour(&time))
    }

    /// Like [`Clock::at`], for the middle of a phrase: `today 14:00`.
    pub fn in_phrase(&self, time: impl Moment) -> String {
        let at = self.at(time);
        let is_named = ["Yesterday", "Today", "Tomorrow"].iter().any(|name| at.starts_with(name));
        if is_named { at.to_lowercase() } else { at }
    }

    /// `Today 14:00 – 16:00`.
    pub fn span(&self, start: impl Moment, end: impl Moment) -> String {
        let same_day = self.wall(&start).date() == self.wall(&end).date();
        format!(
            "{} – {}",
            self.at(start),
            if same_day { self.hour(end) } else { self.in_phrase(end) }
        )
    }

    /// `in 2 h 5 min`, `now` or `3 d ago`.
    pub fn relative(&self, time: impl Moment) -> String {
        match time.second() - self.now {
            0 => "now".into(),
            ahead @ 1.. => format!("in {}", text::rough_length(ahead)),
            behind => format!("{} ago", text::rough_length(-behind)),
        }
    }

    /// As a time field holds it, and as [`Clock::parse`] reads it back to the minute.
    pub fn typed(&self, time: impl Moment) -> String {
        let wall = self.wall(&time).strftime("%FT%R").to_string();
        // An hour that a clock change repeats needs its offset.
        if self.parse(&wall).is_ok() { wall } else { Time(time.second()).to_string() }
    }

    pub fn parse(&self, text: &str) -> Result<i64, Invalid> {
        Ok(typed::time(text, Time(self.now), &self.zone)?.0)
    }

    /// A message of the manager, as a sentence with its times in this zone.
    pub fn retell(&self, message: &str) -> String {
        text::sentence(&self.with_local_times(message))
    }

    pub fn with_local_times(&self, message: &str) -> String {
        shown::with_times(message, |_, time| {
            let wall = self.wall(time.0);
            format!("{} on {}", wall.strftime("%R"), self.date(wall.date()))
        })
    }

    /// Up to about `most` round times from `start` up to `end`.
    pub fn ticks(&self, start: i64, end: i64, most: i64) -> Vec<Tick> {
        let minutes = [1, 2, 5, 15, 30, 60, 120, 180, 360, 720].map(|count| count * MINUTE);
        let steps = minutes.into_iter().chain([1, 2, 7, 14, 30].map(|count| count * DAY));
        let step = { steps }.find(|step| (end - start) / step <= most).unwrap_or(91 * DAY);
        let last = self.wall(end).date();
        let days = std::iter::successors(Some(self.wall(start).date()), |day| day.tomorrow().ok());
        let days = days.take_while(|day| *day <= last).filter(|&day| begins_step(day, step));
        let walls = days.flat_map(|day| {
            let seconds = (0..DAY).step_by(step as usize);
            seconds.map(move |at| day.at((at / HOUR) as i8, (at % HOUR / MINUTE) as i8, 0, 0))
        });
        let tick = |wall: DateTime| {
            let time = self.instant(wall).filter(|time| (start..end).contains(time))?;
            let is_midnight = (wall.hour(), wall.minute()) == (0, 0);
            let (format, is_major) = match step / DAY {
                0 if is_midnight => ("%a %-d", true),
                0 => ("%R", false),
                1 => ("%a %-d", wall.weekday().to_monday_zero_offset() == 0),
                2..30 => ("%-d %b", i64::from(wall.day()) <= step / DAY),
                _ => ("%b %Y", wall.month() == 1),
            };
            (self.wall(time) == wall).then(|| Tick {
                time,
                label: wall.strftime(format).to_string(),
                is_major,
            })
        };
        walls.filter_map(tick).collect()
    }
}

fn begins_step(day: Date, step: i64) -> bool {
    let since_a_monday = day.duration_since(jiff::civil::date(2001, 1, 1)).as_secs();
    match step / DAY {
        0 => true,
        1..30 => since_a_monday % step == 0,
        30 => day.day() == 1,
        _ => day.day() == 1 && day.month() % 3 == 1,
    }
}
