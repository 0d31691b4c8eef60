//! What tables of requests share: headings with units, and times in seconds or as dates.

use std::io::Read;

use eridis_engine::Time;
use jiff::tz::TimeZone;

use super::LATEST_SECOND;
use crate::calendar::{DateOrder, Written};
use crate::error::quoted;
use crate::input::Origin;
use crate::table::{Row, Table};
use crate::topology::number;
use crate::{FileError, Invalid, typed};

pub(super) const SUBMIT: &[&str] = &["submit", "submitted", "submit time", "arrival", "time"];
pub(super) const SERIAL_DATES: &str = "the times look like a spreadsheet's serial dates; format them \
    as dates and save again or, if they are seconds, write the heading as submit (s)";

/// A column, with the unit that its heading gives to bare numbers, as in `volume (GB)`.
pub(super) struct Column {
    pub at: usize,
    name: &'static str,
    pub unit: String,
}

impl Column {
    pub fn find(header: &Row, names: &[&'static str]) -> Option<Self> {
        Self::find_with(header, names, is_unit)
    }

    /// Its heading may also have a unit of time, as in `duration (h)`.
    pub fn find_timed(header: &Row, names: &[&'static str]) -> Option<Self> {
        let is_time = |unit: &str| typed::duration(&format!("1{unit}")).is_ok();
        Self::find_with(header, names, |unit| is_unit(unit) || is_time(unit))
    }

    fn find_with(
        header: &Row,
        names: &[&'static str],
        is_unit: impl Fn(&str) -> bool,
    ) -> Option<Self> {
        let headings = || header.cells().map(|cell| cell.replace(['_', '-'], " ")).enumerate();
        names.iter().find_map(|name| {
            headings().find_map(|(at, heading)| {
                let (start, rest) = heading.split_at_checked(name.len())?;
                let unit = rest.trim_matches([' ', '(', ')', '[', ']']);
                let is_unit =
                    rest.is_empty() || !rest.starts_with(char::is_alphanumeric) && is_unit(unit);
                let unit = if *name == "bytes" { "bytes" } else { unit }.into();
                (start.eq_ignore_ascii_case(name) && is_unit).then_some(Self {
                    at,
                    name: names[0],
                    unit,
                })
            })
        })
    }

    pub fn optional<T>(
        &self,
        row: &Row,
        read: impl Fn(&str) -> Result<T, Invalid>,
    ) -> Result<Option<T>, String> {
        let cell = Some(row.cell(self.at)).filter(|cell| !cell.is_empty());
        cell.map(read).transpose().map_err(|cause| format!("{}: {cause}", self.name))
    }

    /// Like [`Self::optional`], for a column that the table may lack.
    pub fn if_any<T>(
        column: &Option<Self>,
        row: &Row,
        read: impl Fn(&str) -> Result<T, Invalid>,
    ) -> Result<Option<T>, String> {
        column.as_ref().map_or(Ok(None), |column| column.optional(row, read))
    }

    pub fn required<T>(
        &self,
        row: &Row,
        read: impl Fn(&str) -> Result<T, Invalid>,
    ) -> Result<T, String> {
        self.optional(row, read)?.ok_or_else(|| format!("{} is empty; fill it in", self.name))
    }

    pub fn with_unit(&self, cell: &str) -> Result<String, Invalid> {
        let (digits, unit) = cell.split_at(
            cell.find(|it: char| it.is_alphabetic() && !"eE".contains(it)).unwrap_or(cell.len()),
        );
        let unit = if unit.is_empty() { &self.unit } else { unit };
        let unit = if unit.eq_ignore_ascii_case("bytes") { "B" } else { unit };
        let whole = digits.trim().replace(',', "");
        match number(digits) {
            Some(count) => Ok(format!("{count}{unit}")),
            None if digits.contains(',') && number(&whole).is_some() => Err(Invalid(format!(
                "{} is unclear, because a comma may mark thousands or decimals; write {whole} for \
                 thousands, or use a decimal point",
                quoted(cell)
            ))),
            None => Ok(cell.into()),
        }
    }
}

fn is_unit(text: &str) -> bool {
    let one = format!("1{text}");
    ["s", "seconds", "bytes", "%"].contains(&text.to_lowercase().as_str())
        || typed::size(&one).is_ok()
        || typed::rate(&one.to_lowercase().replace("b/s", "bps")).is_ok()
}

/// The rows below the header: from 1 to `most` of `what`.
pub(super) fn body(
    table: &Table,
    text: impl Read,
    origin: &Origin,
    most: usize,
    what: &str,
) -> Result<Vec<Row>, FileError> {
    let mut rows =
        table.rows(text, origin).skip(1).take(most + 1).collect::<Result<Vec<_>, _>>()?;
    // Files that were joined repeat their header.
    rows.retain(|row| !row.cells().eq(table.first.cells()));
    match (1..=most).contains(&rows.len()) {
        true => Ok(rows),
        false => Err(origin.error(format!("list from 1 to {most} {what} below the header"))),
    }
}

/// Reads the times in `columns`. They are all like the first row's in the first of those.
pub(super) fn times<'a>(
    rows: &[Row],
    columns: &[usize],
    zone: &'a TimeZone,
) -> impl Fn(&str) -> Result<Time, Invalid> + use<'a> {
    let cells = rows.iter().flat_map(|row| columns.iter().map(|&column| row.cell(column)));
    let order = DateOrder::shown_by(cells.filter(|cell| seconds(cell).is_none()));
    let is_dated = seconds(rows[0].cell(columns[0])).is_none();
    move |cell: &str| match seconds(cell) {
        Some(second) if !is_dated => Ok(Time(second)),
        None if is_dated => Written::parse(cell, order)?.instant(zone),
        _ => Err(Invalid(format!(
            "{} is unlike the first submit time; give all in seconds, or all as dates",
            quoted(cell)
        ))),
    }
}

pub(super) fn seconds(cell: &str) -> Option<i64> {
    let second = number(cell)?;
    (second.abs() <= LATEST_SECOND as f64).then(|| second.round() as i64)
}
