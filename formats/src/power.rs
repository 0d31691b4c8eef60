//! A recorded series of power, from a table of times and watts.

use std::path::Path;

use jiff::tz::TimeZone;

use crate::FileError;
use crate::calendar::{DateOrder, Written};
use crate::error::quoted;
use crate::input::Input;
use crate::table::{Row, Table};

const MOST_MIB: u64 = 256;
/// In seconds since 1970. A larger number is in another unit.
const LATEST: f64 = 1e10;
/// A larger number is a time, in the wrong column.
const MOST_WATTS: f64 = 1e6;

/// Milliseconds since 1970 with watts, in order of time. Times with no offset are in UTC.
pub fn read(path: &Path) -> Result<Vec<(i64, f32)>, FileError> {
    let input = Input::open(path, MOST_MIB)?;
    let has_time = |row: &Row| {
        let orders = [DateOrder::DayFirst, DateOrder::MonthFirst];
        orders.into_iter().any(|order| time(row.cell(0), order).is_ok())
    };
    // Either will do, so that a first row with one bad cell is not taken for a header.
    let is_data = |row: &Row| has_time(row) || number(row.cell(1)).is_some();
    let table = Table::find(&input, |row| row.cells().count() > 1 && is_data(row));
    let Input { origin, text, .. } = input;
    let table = table.ok_or_else(|| {
        origin.error("no row has a time and then watts; write rows like 1800000000.02,131.4")
    })?;
    let rows: Vec<_> = table.rows(text, &origin).collect::<Result<_, _>>()?;
    let order = DateOrder::shown_by(rows.iter().map(|row| row.cell(0)));
    let reading = |row: &Row| {
        if row.cells().skip(2).any(|cell| !cell.is_empty()) {
            return Err("the row has more than a time and watts; keep only those columns".into());
        }
        let watts = number(row.cell(1)).filter(|&watts| watts <= MOST_WATTS).ok_or_else(|| {
            format!("{} is not a power; give a time, then watts", quoted(row.cell(1)))
        })?;
        Ok((time(row.cell(0), order)?, watts as f32))
    };
    let located = |row| reading(row).map_err(|cause: String| origin.error_at(row.line, cause));
    let mut series: Vec<_> = rows.iter().map(located).collect::<Result<_, _>>()?;
    series.sort_by_key(|&(time, _)| time);
    series.dedup_by_key(|&mut (time, _)| time);
    if series.len() < 2 {
        return Err(origin.error("a series needs rows at two times or more"));
    }
    Ok(series)
}

fn number(cell: &str) -> Option<f64> {
    cell.replace(',', ".").parse().ok().filter(|number: &f64| number.is_finite() && *number >= 0.0)
}

fn time(cell: &str, order: DateOrder) -> Result<i64, String> {
    match number(cell) {
        Some(seconds @ ..LATEST) => Ok((seconds * 1e3).round() as i64),
        Some(_) => Err(format!("{} is not a time; give seconds since 1970", quoted(cell))),
        None => {
            let time = Written::parse(cell, order).and_then(|time| time.instant(&TimeZone::UTC));
            time.map(|time| time.0 * 1_000).map_err(|cause| cause.to_string())
        }
    }
}
