//! A table of transfers, with times in seconds or as dates.

use eridis_engine::network::Volume;
use eridis_engine::{Rate, Seconds, Time};
use jiff::tz::TimeZone;

use super::columns::{Column, SERIAL_DATES, SUBMIT, body, times};
use crate::input::Input;
use crate::table::{Row, Table};
use crate::{FileError, typed};

pub const MOST_TRANSFERS: usize = 1_000_000;

/// The headings that each column may have. The first is the one to recommend.
const FROM: &[&str] = &["from", "source", "src"];
const TO: &[&str] = &["to", "destination", "target", "dst"];
const VOLUME: &[&str] = &["volume", "size", "bytes"];
const DEADLINE: &[&str] = &["deadline", "by"];
const AFTER: &[&str] = &["after", "earliest"];
const MAX_RATE: &[&str] = &["max rate", "maximum rate", "maxrate"];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Transfer {
    /// Where it is in its file.
    pub line: u64,
    pub submit: Time,
    pub from: String,
    pub to: String,
    pub volume: Volume,
    pub after: Option<Time>,
    pub deadline: Time,
    pub max_rate: Option<Rate>,
}

pub(super) fn find(input: &Input) -> Option<Table> {
    Table::find(input, |row| [FROM, TO].iter().all(|names| Column::find(row, names).is_some()))
}

/// In file order.
pub(super) fn read(
    input: Input,
    table: &Table,
    zone: &TimeZone,
) -> Result<Vec<Transfer>, FileError> {
    let Input { origin, text, .. } = input;
    let column = |names: &[&'static str]| {
        Column::find(&table.first, names).ok_or_else(|| {
            let cause = format!(
                "there is no {} column; name them submit, from, to, volume and deadline",
                names[0]
            );
            origin.error_at(table.first.line, cause)
        })
    };
    let (submit, from, to) = (column(SUBMIT)?, column(FROM)?, column(TO)?);
    let (volume, deadline) = (column(VOLUME)?, column(DEADLINE)?);
    let (after, max_rate) = (column(AFTER).ok(), column(MAX_RATE).ok());
    let rows = body(table, text, &origin, MOST_TRANSFERS, "transfers")?;
    let in_days = |row: &Row| are_serial_dates(row.cell(submit.at), row.cell(deadline.at));
    if submit.unit.is_empty() && rows.iter().all(in_days) {
        return Err(origin.error_at(rows[0].line, SERIAL_DATES));
    }
    let time = &times(&rows, &[submit.at, deadline.at], zone);
    let transfer = |row: &Row| {
        let transfer = Transfer {
            line: row.line,
            submit: submit.required(row, time)?,
            from: from.required(row, |name| Ok(name.into()))?,
            to: to.required(row, |name| Ok(name.into()))?,
            volume: Volume(volume.required(row, |cell| typed::volume(&volume.with_unit(cell)?))?),
            after: Column::if_any(&after, row, time)?,
            deadline: deadline.required(row, time)?,
            max_rate: max_rate.as_ref().map_or(Ok(None), |most| {
                most.optional(row, |cell| typed::rate(&most.with_unit(cell)?))
            })?,
        };
        let first = transfer.submit.max(transfer.after.unwrap_or(transfer.submit));
        if transfer.deadline <= first || transfer.deadline - transfer.submit > Seconds::CENTURY {
            return Err(
                "the deadline must follow submit and after, by less than 100 years; correct it"
                    .into(),
            );
        } else if transfer.volume.0 == 0 || transfer.max_rate == Some(Rate::ZERO) {
            return Err(
                "a volume or a max rate of 0 moves nothing; correct or remove the line".to_owned()
            );
        }
        Ok(transfer)
    };
    rows.iter().map(|row| transfer(row).map_err(|cause| origin.error_at(row.line, cause))).collect()
}

/// Spreadsheets count days from 1900. As seconds, these would allow a transfer under a minute.
fn are_serial_dates(submit: &str, deadline: &str) -> bool {
    let day = |cell: &str| {
        cell.replace(',', ".").parse().ok().filter(|day: &f64| (36_500.0..73_000.0).contains(day))
    };
    day(submit).zip(day(deadline)).is_some_and(|(submit, deadline)| deadline - submit < 60.0)
}
