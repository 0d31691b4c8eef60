//! A table of requests for VMs, with times in seconds or as dates.

use eridis_engine::vm::{Need, VmOrder, VmTerms};
use eridis_engine::{Amount, Load, Seconds, Time};
use jiff::tz::TimeZone;

use super::columns::{Column, SUBMIT, body, seconds, times};
use super::{LATEST_SECOND, LONGEST_RUN};
use crate::error::quoted;
use crate::input::Input;
use crate::table::{Row, Table};
use crate::topology::number;
use crate::{FileError, Invalid, site, typed};

const MOST_REQUESTS: usize = 1_000_000;

const DURATION: &[&str] = &["duration", "length", "for"];
const START: &[&str] = &["start", "start time", "at"];
const VMS: &[&str] = &[
    "vms",
    "vm count",
    "num vms",
    "number of vms",
    "nb vms",
    "n vms",
    "instances",
    "num instances",
    "instance count",
    "quantity",
    "qty",
    "count",
];
const FLAVOR: &[&str] = &["flavor", "flavour", "instance type", "vm type"];
const CORES: &[&str] = &["cores", "vcpus", "vcpu", "cpus"];
const MEMORY: &[&str] = &["memory", "ram", "mem"];
const DISK: &[&str] = &["disk", "storage"];
const KNOB: &[&str] = &["knob"];
const SPREAD: &[&str] = &["spread"];
const LOAD: &[&str] = &["load", "cpu load", "utilisation", "utilization"];
const TIMED: [&[&str]; 3] = [SUBMIT, DURATION, START];
const OTHERS: [&[&str]; 8] = [VMS, FLAVOR, CORES, MEMORY, DISK, KNOB, SPREAD, LOAD];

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
    Table::find(input, |row| {
        let has = |names: &[&'static str]| Column::find_timed(row, names).is_some();
        let speaks_of_vms = has(FLAVOR) || VMS.iter().any(|&it| it.contains("vm") && has(&[it]));
        let has_size = [VMS, CORES, MEMORY, DISK].into_iter().any(has);
        let is_swf_comment = row.cell(0).starts_with(';');
        speaks_of_vms && (has(SUBMIT) || has(DURATION))
            || has_size && has(SUBMIT) && has(DURATION) && !is_swf_comment
    })
}

/// A sentence for each column that is not read. A likely slip for an absent column is an error.
fn ignored(header: &Row) -> Result<Vec<String>, String> {
    let timed = TIMED.map(|names| (names, Column::find_timed(header, names)));
    let others = OTHERS.map(|names| (names, Column::find(header, names)));
    let known = || timed.iter().chain(&others);
    let is_read = |at| known().any(|(_, column)| column.as_ref().is_some_and(|it| it.at == at));
    let unread = header.cells().enumerate().filter(|&(at, cell)| !cell.is_empty() && !is_read(at));
    let explain = |(_, heading): (usize, &str)| {
        let mut absent = known().filter(|(_, column)| column.is_none());
        let shown = quoted(heading);
        match absent.find(|(names, _)| names.iter().any(|name| is_slip(heading, name))) {
            Some((names, _)) => Err(format!(
                "the column {shown} is unknown; did you mean {}? Correct its name or its unit, or \
                 remove it",
                names[0]
            )),
            None => Ok(format!("The column {shown} is ignored.")),
        }
    };
    unread.map(explain).collect()
}

fn is_slip(heading: &str, name: &str) -> bool {
    let typed = heading.chars().take_while(|it| !"([".contains(*it)).take(64);
    let typed = typed.collect::<String>().to_lowercase().replace(['_', '-'], " ");
    let most_edits = match name.len() {
        8.. => 2,
        4.. => 1,
        _ => usize::from(name == VMS[0]),
    };
    strsim::damerau_levenshtein(typed.trim(), name) <= most_edits
}

/// In file order, with a sentence for each column that was ignored.
pub(super) fn read(
    input: Input,
    table: &Table,
    zone: &TimeZone,
) -> Result<(Vec<VmRequest>, Vec<String>), FileError> {
    let Input { origin, text, .. } = input;
    let in_header = |cause: String| origin.error_at(table.first.line, cause);
    let ignored = ignored(&table.first).map_err(in_header)?;
    let column = |names: &[&'static str]| {
        let cause =
            format!("there is no {} column; name them submit, duration, vms and flavor", names[0]);
        Column::find_timed(&table.first, names).ok_or_else(|| in_header(cause))
    };
    let (submit, duration) = (column(SUBMIT)?, column(DURATION)?);
    let start = Column::find_timed(&table.first, START);
    if start.as_ref().is_some_and(|start| start.unit.is_empty()) && unit(&submit) != Ok(Seconds(1))
    {
        return Err(in_header("submit has a unit and start has none; give it one too".into()));
    }
    let [vms, flavor, cores, memory, disk, knob, spread, load] =
        OTHERS.map(|names| Column::find(&table.first, names));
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
    let moment = |column: &Column, row: &Row| {
        column.optional(row, |cell| in_unit(column, cell, time(cell)?))
    };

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
            submit: moment(&submit, row)?.ok_or("submit is empty; fill it in")?,
            start: start.as_ref().map_or(Ok(None), |start| moment(start, row))?,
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
    let requests =
        rows.iter().map(|row| request(row).map_err(|cause| origin.error_at(row.line, cause)));
    Ok((requests.collect::<Result<_, _>>()?, ignored))
}

/// What a bare number counts in a column of times.
fn unit(column: &Column) -> Result<Seconds, Invalid> {
    match column.unit.as_str() {
        "" => Ok(Seconds(1)),
        unit => typed::duration(&format!("1{unit}")),
    }
}

/// The time of a bare number in the heading's unit. A date stays as it was `read`.
fn in_unit(column: &Column, cell: &str, read: Time) -> Result<Time, Invalid> {
    let Some(count) = number(cell) else { return Ok(read) };
    let second = count * unit(column)?.0 as f64;
    match second.abs() <= LATEST_SECOND as f64 {
        true => Ok(Time(second.round() as i64)),
        false => Err(Invalid(format!("{} is out of range; check the unit", quoted(cell)))),
    }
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
