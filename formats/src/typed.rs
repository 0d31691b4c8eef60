//! Durations, sizes, rates and times as users type them.

use std::net::SocketAddr;

use eridis_engine::{Interval, Rate, Seconds, Time};
use jiff::Timestamp;
use jiff::civil::{self, Date};
use jiff::tz::TimeZone;

use crate::Invalid;
use crate::calendar::{DateOrder, Written, date, time_of_day};
use crate::error::quoted;

/// Reads `90s`, `1h30m`, `2d` or `0`.
pub fn duration(text: &str) -> Result<Seconds, Invalid> {
    let invalid = |cause: &str| Err(Invalid(format!("{} {cause}", quoted(text))));
    let mut units = text.split(|letter: char| !letter.is_alphabetic());
    if units.any(|unit| unit == "M" || unit.to_lowercase().starts_with("mo")) {
        return invalid("is unclear; write minutes as m, and months in days, such as 30d");
    }
    match humantime::parse_duration(&text.trim().to_lowercase()) {
        Ok(length) if length.subsec_nanos() > 0 => invalid("is not in whole seconds; round it"),
        Ok(length) if length.as_secs() <= Seconds::CENTURY.0 as u64 => {
            Ok(Seconds(length.as_secs() as i64))
        }
        Ok(_) | Err(humantime::DurationError::NumberOverflow) => {
            invalid("is longer than 100 years; give a shorter duration")
        }
        Err(_) => invalid("is not a duration; write it with units, like 90s, 1h30m or 2d"),
    }
}

/// Reads `4`, or a range such as `4-8` or `4 to 8`: the least, and the most if there is a choice.
pub fn node_range(text: &str) -> Result<(u32, Option<u32>), Invalid> {
    let ends = ["-", "–", "..", "to"].into_iter().find_map(|mark| text.split_once(mark));
    let (least, most) = ends.unwrap_or((text, text));
    match (least.trim().parse(), most.trim().parse()) {
        (Ok(least), Ok(most)) if least <= most => Ok((least, (least < most).then_some(most))),
        _ => Err(Invalid("give a whole number, such as 4, or a range, such as 4-8".into())),
    }
}

/// Reads `25%` or `25`, in percent.
pub fn slowdown(text: &str) -> Result<u32, Invalid> {
    let most = eridis_engine::Pace::MOST_PERCENT;
    let percent = text.trim().trim_end_matches('%').trim_end().parse().ok();
    percent.filter(|&percent| percent <= most).ok_or_else(|| {
        let rule = format!("give a whole percentage up to {most}, like 25%");
        Invalid(format!("{} is not a slowdown; {rule}", quoted(text)))
    })
}

/// Reads `16GiB` or `2TB`, in bytes. A lone letter, as in `16G`, is binary, as it is in Slurm.
pub fn size(text: &str) -> Result<u64, Invalid> {
    let text = text.trim();
    let config = match text.ends_with(['b', 'B']) {
        true => parse_size::Config::new().with_decimal(),
        false => parse_size::Config::new().with_binary(),
    };
    let has_unit = text.ends_with(char::is_alphabetic);
    match config.parse_size(text) {
        Ok(bytes) if has_unit || bytes == 0 => Ok(bytes),
        Err(parse_size::Error::PosOverflow) => {
            Err(Invalid(format!("{} is more than 16EiB; give a smaller size", quoted(text))))
        }
        _ => Err(Invalid(format!(
            "{} is not a size; write it with a unit, like 512MiB, 16GiB or 2TB",
            quoted(text)
        ))),
    }
}

/// Reads a [`size`] to be moved, in bytes. Bits must be spelled out, because `2Tb` is often a slip.
pub fn volume(text: &str) -> Result<u64, Invalid> {
    let text = text.trim();
    if let Some(count) = text.strip_suffix("bit").or(text.strip_suffix("bits")) {
        return Ok(size(&format!("{count}B"))?.div_ceil(8));
    }
    match text.strip_suffix('b').filter(|count| count.contains(char::is_uppercase)) {
        Some(count) if size(text).is_ok() => Err(Invalid(format!(
            "{} is unclear, because b means bits and B bytes; write {count}B or {count}bit",
            quoted(text)
        ))),
        _ => size(text),
    }
}

/// Reads `100Mb/s`, `2.5 Gbps` or `1Gbit/s` as bits, and `100MB/s` as bytes, a second.
pub fn rate(text: &str) -> Result<Rate, Invalid> {
    let invalid = |cause: &str| Err(Invalid(format!("{} {cause}", quoted(text))));
    let not_a_rate = "is not a rate; write it like 100Mb/s for bits, or 100MB/s for bytes";
    let text = text.trim();
    let Some(unit_at) = text.find(['b', 'B']) else {
        return if text == "0" { Ok(Rate::ZERO) } else { invalid(not_a_rate) };
    };
    let (count, unit) = text.split_at(unit_at);
    // Text all in one case does not show what its b stands for.
    let has_case = !count.contains(|letter: char| letter.is_lowercase() && letter != 'k');
    let bits_each = match (unit, unit.to_lowercase().as_str()) {
        ("bps", _) | (_, "bit/s" | "bits/s" | "bit" | "bit/sec" | "bits/sec") => 1,
        ("b/s" | "b/sec", _) if has_case => 1,
        ("B/s" | "B/sec" | "Bps", _) | (_, "byte/s" | "bytes/s") => 8,
        (_, "b/s" | "bps" | "b/sec") => {
            let count = count.to_uppercase();
            return invalid(&format!(
                "is unclear; write {count}b/s for bits, or {count}B/s for bytes"
            ));
        }
        _ => return invalid(not_a_rate),
    };
    match parse_size::parse_size(format!("{count}B")).map(|count| count.saturating_mul(bits_each)) {
        Ok(bits) if bits <= Rate::MOST.0 as u64 => Ok(Rate(bits as i64)),
        Ok(_) | Err(parse_size::Error::PosOverflow) => {
            invalid(&format!("is more than {}; give a lower rate", Rate::MOST))
        }
        Err(_) => invalid(not_a_rate),
    }
}

/// Reads `192.0.2.7`, `192.0.2.7:5201` or `[2001:db8::7]:5201`. Without a port, that is zero.
pub fn receiver(text: &str) -> Result<SocketAddr, Invalid> {
    let alone = |_| text.trim().parse().map(|address| SocketAddr::new(address, 0));
    text.trim().parse().or_else(alone).map_err(|_| {
        let forms = "192.0.2.7, 192.0.2.7:5201 or [2001:db8::7]:5201";
        Invalid(format!("{} is not an IP address; write it like {forms}", quoted(text)))
    })
}

/// Reads RFC 3339, `now`, `+2h`, `tomorrow 09:00`, `friday 18:00`, `14:00` or `2027-03-01 14:00`.
/// A day alone means its start. A weekday, or a time of day alone, means the next one to come.
pub fn time(text: &str, now: Time, zone: &TimeZone) -> Result<Time, Invalid> {
    let lower = text.trim().to_lowercase();
    if lower == "now" {
        return Ok(now);
    }
    let offset = lower.strip_prefix("now").unwrap_or(&lower).trim_start();
    if let Some(ahead) = offset.strip_prefix('+').or(lower.strip_prefix("in ")) {
        return Ok(now + duration(ahead)?);
    }
    let wall = Timestamp::from_second(now.0).map(|now| zone.to_datetime(now));
    match wall.ok().and_then(|wall| relative(&lower, wall)) {
        Some(local) => Written { local, offset: None }.instant(zone),
        None if lower.starts_with(|first: char| first.is_ascii_digit()) => {
            Written::parse(text, DateOrder::Unknown)?.instant(zone)
        }
        None => Written::parse(text, DateOrder::Unknown)
            .map_err(|_| {
                Invalid(format!(
                    "{} is not a time; write it like now, +2h, tomorrow 09:00, friday 18:00 or \
                     2027-03-01 14:00",
                    quoted(text)
                ))
            })?
            .instant(zone),
    }
}

/// Whether [`time`] reads `text` as the next such time on the clock, as it does `20:00`.
pub fn is_time_of_day(text: &str) -> bool {
    time_of_day(&text.trim().to_lowercase()).is_some()
}

fn relative(text: &str, now: civil::DateTime) -> Option<civil::DateTime> {
    let days = || std::iter::successors(Some(now.date()), |day| day.tomorrow().ok()).take(8);
    // The minute that is running has not passed, so it must not mean tomorrow.
    let this_minute = now.date().at(now.hour(), now.minute(), 0, 0);
    let next = |clock, wanted: &dyn Fn(&Date) -> bool| {
        let mut times = days().filter(wanted).map(|day| day.to_datetime(clock));
        times.find(|&time| time >= this_minute).map(|time| time.max(now))
    };
    if let Some(clock) = time_of_day(text) {
        return next(clock, &|_| true);
    }
    let (word, clock) = day_and_clock(text)?;
    match word {
        "today" => Some(now.date().to_datetime(clock)),
        "tomorrow" => Some(days().nth(1)?.to_datetime(clock)),
        _ => next(clock, &|&day| is_weekday(word, day)),
    }
}

fn day_and_clock(text: &str) -> Option<(&str, civil::Time)> {
    Some(match text.split_once(' ') {
        Some((word, clock)) => (word, time_of_day(clock.strip_prefix("at ").unwrap_or(clock))?),
        None => (text, civil::Time::midnight()),
    })
}

fn is_weekday(word: &str, day: Date) -> bool {
    word.len() >= 3 && day.strftime("%A").to_string().to_lowercase().starts_with(word)
}

/// Like [`time`], but it also reads `-7d` and `yesterday 09:00`, and a weekday, or a time of day
/// alone, means the last one.
pub fn past_time(text: &str, now: Time, zone: &TimeZone) -> Result<Time, Invalid> {
    let lower = text.trim().to_lowercase();
    let offset = lower.strip_prefix("now").unwrap_or(&lower).trim_start();
    if let Some(ago) = offset.strip_prefix('-').or(lower.strip_suffix(" ago")) {
        return Ok(now - duration(ago)?);
    } else if let Some(local) = last(&lower, now, zone) {
        return Written { local, offset: None }.instant(zone);
    }
    time(text, now, zone).map_err(|unclear| match Written::parse(text, DateOrder::DayFirst) {
        Ok(_) => unclear,
        Err(_) => Invalid(format!(
            "{} is not a time; write it like -7d, 10:50, yesterday, monday 09:00 or 2027-03-01",
            quoted(text)
        )),
    })
}

/// The whole day that `2027-03-01`, `yesterday` or `monday` names. `None` for any other text.
pub fn past_day(text: &str, now: Time, zone: &TimeZone) -> Option<Interval> {
    let word = text.trim().to_lowercase();
    let day = match word.chars().all(char::is_alphabetic) && time_of_day(&word).is_none() {
        true => last(&word, now, zone)?.date(),
        false => date(text.trim(), DateOrder::Unknown).ok()??,
    };
    let start = |day: Date| Some(Time(zone.to_timestamp(day.at(0, 0, 0, 0)).ok()?.as_second()));
    Some(Interval::new(start(day)?, start(day.tomorrow().ok()?)?))
}

fn last(text: &str, now: Time, zone: &TimeZone) -> Option<civil::DateTime> {
    let now = zone.to_datetime(Timestamp::from_second(now.0).ok()?);
    let back = |clock| {
        let days = std::iter::successors(Some(now.date()), |day| day.yesterday().ok());
        days.take(8).map(move |day| day.to_datetime(clock))
    };
    if let Some(clock) = time_of_day(text) {
        return back(clock).find(|&time| time <= now);
    }
    match day_and_clock(text)? {
        ("today", clock) => back(clock).next(),
        ("yesterday", clock) => back(clock).nth(1),
        (word, clock) => back(clock).find(|&time| time <= now && is_weekday(word, time.date())),
    }
}
