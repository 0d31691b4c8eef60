//! A table of requests for VMs, with times in seconds or as dates.

use eridis_engine::vm::{Need, VmOrder, VmTerms};
use eridis_engine::{Amount, Load, Seconds, Time};
use jiff::tz::TimeZone;

use super::LONGEST_RUN;
use super::columns::{Column, SUBMIT, body, seconds, times};
use crate::error::quoted;
use crate::input::Input;
use crate::table::{Row, Table};
use crate::topology::number;
use crate::{FileError, Invalid, site, typed};

const MOST_REQUESTS: usize = 1_000_000;

const DURATION: &[&str] = &["duration", "length", "for"];
const START: &[&str] = &["start", "start time", "at"];
const VMS: &[&str] = &["vms", "vm count", "count"];
const FLAVOR: &[&str] = &["flavor", "flavour"];
const CORES: &[&str] = &["cores", "vcpus", "cpus"];
const MEMORY: &[&str] = &["memory", "ram"];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct VmRequest {
    /// Where it is in its file.
    pub line: u64,
    pub submit: Time,
    /// `None` for as soon as possible.
    pub start: Option<Time>,
    pub duration: Seconds,
    pub order: VmOrder,
    /// The share of each VM's CPUs that is busy.
    pub load: Load,
}

pub(super) fn find(input: &Input) -> Option<Table> {
    let has = |row: &Row, names| Column::find(row, names).is_some();
    Table::find(input, |row| {
        (has(row, FLAVOR) || has(row, &VMS[..2])) && (has(row, SUBMIT) || has(row, DURATION))
    })
}

/// In file order.
pub(super) fn read(
    input: Input,
    table: &Table,
    zone: &TimeZone,
) -> Result<Vec<VmRequest>, FileError> {
    let Input { origin, text, .. } = input;
    let optional = |names: &[&'static str]| Column::find(&table.first, names);
    let column = |names: &[&'static str]| {
        let cause =
            format!("there is no {} column; name them submit, duration, vms and flavor", names[0]);
        optional(names).ok_or_else(|| origin.error_at(table.first.line, cause))
    };
    let (submit, duration) = (column(SUBMIT)?, column(DURATION)?);
    let [start, vms, flavor, cores, memory] = [START, VMS, FLAVOR, CORES, MEMORY].map(optional);
    let [disk, knob, spread, load] =
        ["disk", "knob", "spread", "load"].map(|name| optional(&[name]));
    let rows = body(table, text, &origin, MOST_REQUESTS, "requests")?;
    let days = || rows.iter().map(|row| number(row.cell(submit.at)));
    if submit.unit.is_empty()
        && days().all(|day| day.is_some_and(|day| (36_500.0..73_000.0).contains(&day)))
        && days().flatten().any(|day| day.fract() != 0.0)
    {
        return Err(origin.error_at(rows[0].line, super::columns::SERIAL_DATES));
    }
    let dated = [Some(&submit), start.as_ref()].into_iter().flatten();
    let time = times(&rows, &dated.map(|column| column.at).collect::<Vec<_>>(), zone);

    let request = |row: &Row| {
        let bytes = |column: &Option<Column>| match column {
            Some(it) => it.optional(row, |cell| typed::size(&it.with_unit(cell)?)),
            None => Ok(None),
        };
        let least = Amount {
            cores: Column::if_any(&cores, row, |cell| count(cell, site::MOST_CORES))?.unwrap_or(0),
            gpus: 0,
            memory: bytes(&memory)?.unwrap_or(0),
            disk: bytes(&disk)?.unwrap_or(0),
        };
        let need = match Column::if_any(&flavor, row, |name| Ok(name.to_owned()))? {
            Some(name) => Need::Flavor(name),
            None if least.is_zero() => return Err("give a flavor, or cores, memory or disk".into()),
            None => Need::AtLeast(least),
        };
        let vms = Column::if_any(&vms, row, |cell| count(cell, VmTerms::MOST))?.unwrap_or(1);
        let in_percent = load.as_ref().is_some_and(|column| column.unit == "%");
        let request = VmRequest {
            line: row.line,
            submit: submit.required(row, &time)?,
            start: Column::if_any(&start, row, &time)?,
            duration: duration.required(row, |cell| length(&duration, cell))?,
            order: VmOrder {
                mode: Column::if_any(&knob, row, site::mode)?.unwrap_or_default(),
                spread: Column::if_any(&spread, row, site::spread)?.unwrap_or_default(),
                ..VmOrder::new(vms, need)
            },
            load: Column::if_any(&load, row, |cell| share(cell, in_percent))?.unwrap_or(Load::FULL),
        };
        let ahead = request.start.map_or(Seconds::ZERO, |start| start - request.submit);
        match (Seconds::ZERO..=LONGEST_RUN).contains(&ahead) {
            true => Ok(request),
            false => {
                Err("the start must follow submit, by 10 years at most; correct it".to_owned())
            }
        }
    };
    rows.iter().map(|row| request(row).map_err(|cause| origin.error_at(row.line, cause))).collect()
}

fn count(cell: &str, most: u32) -> Result<u32, Invalid> {
    let whole = number(cell).filter(|it| it.fract() == 0.0 && (1.0..=most.into()).contains(it));
    whole
        .map(|count| count as u32)
        .ok_or_else(|| Invalid(format!("{} is not a whole number from 1 to {most}", quoted(cell))))
}

/// A bare number is in the heading's unit, or else in seconds.
fn length(column: &Column, cell: &str) -> Result<Seconds, Invalid> {
    let has_thousands = cell.split_once('.').is_some_and(|(_, after)| after.len() == 3);
    let length = match seconds(cell) {
        Some(_) if has_thousands => {
            let remedy = "leave out a point that marks thousands, or give fewer decimals";
            return Err(Invalid(format!("{} is unclear; {remedy}", quoted(cell))));
        }
        Some(seconds) if column.unit.is_empty() => Seconds(seconds),
        _ => typed::duration(&column.with_unit(cell)?)?,
    };
    match (Seconds(1)..=LONGEST_RUN).contains(&length) {
        true => Ok(length),
        false => Err(Invalid(format!("{} is not from 1 second to 10 years", quoted(cell)))),
    }
}

fn share(cell: &str, in_percent: bool) -> Result<Load, Invalid> {
    let whole = if in_percent || cell.ends_with('%') { 100.0 } else { 1.0 };
    // No share has thousands, so a comma can only mark decimals.
    let share = cell.trim_end_matches('%').trim().replace(',', ".").parse::<f64>().ok();
    let share = share.map(|it| it / whole).filter(|it| (0.0..=1.0).contains(it));
    share.map(|share| Load((share * f64::from(Load::FULL.0)).round() as u32)).ok_or_else(|| {
        Invalid(format!("{} is not a share of the VM's CPUs; write 0.4 or 40%", quoted(cell)))
    })
}
