//! A table with a row for each task and a column for each machine. `docs/batches.md` describes it.

use std::collections::HashMap;

use eridis_tasks::Task;
use eridis_tasks::batch::{Batch, Job, Machine, Watts};
use itertools::Itertools;
use strum::{Display, EnumString, VariantNames};

use super::numbers::{Mark, looks_numeric};
use crate::FileError;
use crate::error::quoted;
use crate::input::Input;
use crate::table::{Row, Table};

/// What a time may be where the machine cannot run the task.
const NEVER: [&str; 4] = ["-", "inf", "n/a", "na"];

/// A column that is no machine.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Display, EnumString, VariantNames)]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
enum Column {
    #[strum(to_string = "task", serialize = "tasks", serialize = "name", serialize = "id")]
    #[strum(serialize = "job", serialize = "task_id", serialize = "task_name")]
    Task,
    #[strum(to_string = "size", serialize = "workload")]
    Size,
    Deadline,
    Trust,
    Command,
}

/// A row that is no task.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Display, EnumString, VariantNames)]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
enum Trait {
    Speed,
    Ready,
    Trust,
    Class,
    BusyWatts,
    IdleWatts,
}

fn keyword<T: std::str::FromStr>(cell: &str) -> Option<T> {
    cell.replace([' ', '-'], "_").parse().ok()
}

/// Refuses a name that is a slip for a keyword, which would otherwise pass as a task or a machine.
fn check_slip(name: &str, keywords: &[&str]) -> Result<(), String> {
    let typed = name.to_lowercase();
    let is_meant = |keyword: &&&str| match keyword.len() {
        8.. => typed.len() < 16 && strsim::damerau_levenshtein(&typed, keyword) <= 2,
        _ => typed.len() == keyword.len() && typed.chars().sorted().eq(keyword.chars().sorted()),
    };
    match keywords.iter().find(is_meant).filter(|_| !name.contains(char::is_numeric)) {
        Some(meant) => {
            Err(format!("{} looks like {meant}; correct it, or rename it", quoted(name)))
        }
        None => Ok(()),
    }
}

struct Sheet {
    columns: HashMap<Column, usize>,
    /// Each machine's column and name.
    machines: Vec<(usize, Option<String>)>,
    width: usize,
    mark: Mark,
}

pub fn read(input: Input) -> Result<Batch, FileError> {
    let origin = input.origin.clone();
    let table = find(&input).ok_or_else(|| {
        origin.error(
            "there is no table of times; give a row for each task, and a column for each machine",
        )
    })?;
    let (mut rows, mut cells) = (Vec::new(), 0);
    for row in table.rows(input.text, &origin) {
        rows.push(row?);
        cells += rows[rows.len() - 1].cells().count();
        let (tasks, machines) =
            (rows.len().saturating_sub(8), (cells / rows.len()).saturating_sub(8));
        super::check_size(tasks, machines).map_err(|fault| origin.error(fault))?;
    }
    let is_header = |row: &Row| !row.cells().any(looks_numeric) || is_numbered_header(row);
    let header = is_header(&rows[0]).then(|| rows.remove(0));
    let line = header.as_ref().map_or(1, |header| header.line);
    let sheet = Sheet::new(header, &rows).map_err(|cause| origin.error_at(line, cause))?;
    let (mut traits, mut tasks) = (HashMap::new(), Vec::new());
    for row in &rows {
        match keyword::<Trait>(sheet.cell(row, Column::Task)) {
            Some(name) if traits.insert(name, row).is_some() => {
                return Err(origin.error_at(row.line, format!("{name} has two rows; remove one")));
            }
            Some(_) => {}
            None if is_total(sheet.cell(row, Column::Task)) => {}
            None => tasks.push(row),
        }
    }
    if let Some(row) = rows.iter().find(|row| width(row) > sheet.width) {
        let cause = format!("the row has {} cells, and the first {}", width(row), sheet.width);
        return Err(origin.error_at(row.line, format!("{cause}; give one for each column")));
    }
    let values = |name: Trait| -> Result<Vec<Option<f64>>, FileError> {
        let Some(row) = traits.get(&name) else { return Ok(vec![None; sheet.machines.len()]) };
        let cells = sheet.machines.iter().map(|(column, _)| sheet.optional(row.cell(*column)));
        cells.try_collect().map_err(|cause| origin.error_at(row.line, cause))
    };
    let (speeds, ready, trust) =
        (values(Trait::Speed)?, values(Trait::Ready)?, values(Trait::Trust)?);
    let (busy, idle) = (values(Trait::BusyWatts)?, values(Trait::IdleWatts)?);
    let machine = |(number, (column, name)): (usize, &(usize, Option<String>))| {
        let class = traits.get(&Trait::Class).filter(|row| !row.cell(*column).is_empty());
        let class = class.map(|row| {
            let unknown =
                |_| origin.error_at(row.line, "a class is I, II or III; give one of those");
            row.cell(*column).parse().map_err(unknown)
        });
        let stated = [Trait::BusyWatts, Trait::IdleWatts].iter().find_map(|name| traits.get(name));
        let watts = stated.map(|row| match (busy[number], idle[number]) {
            (Some(busy), Some(idle)) if idle <= busy => Ok(Watts { busy, idle }),
            _ => Err(origin
                .error_at(row.line, "give every machine busy_watts, and idle_watts no higher")),
        });
        Ok(Machine {
            name: name.clone(),
            ready: ready[number].unwrap_or(0.0),
            // Where trust is stated, a machine without any has earned none.
            trust: traits.contains_key(&Trait::Trust).then(|| trust[number].unwrap_or(0.0)),
            class: class.transpose()?,
            watts: watts.transpose()?,
        })
    };
    let machines: Vec<_> =
        sheet.machines.iter().enumerate().map(machine).try_collect::<_, _, FileError>()?;
    let job = |(number, row): (usize, &&Row)| {
        let job =
            sheet.job(number, row, &speeds).map_err(|cause| origin.error_at(row.line, cause))?;
        match job.trust > 0.0 && !traits.contains_key(&Trait::Trust) {
            true => Err(origin.error_at(row.line, "the task demands trust; add a row named trust")),
            false => Ok(job),
        }
    };
    Ok(Batch { tasks: tasks.iter().enumerate().map(job).try_collect()?, machines })
}

/// The first row with a time, or the header above it.
fn find(input: &Input) -> Option<Table> {
    let numbers = Table::find(input, |row| row.cells().skip(1).any(is_time))?;
    let (cells, is_full) =
        (width(&numbers.first), |row: &Row| row.cells().skip(1).any(|it| !it.is_empty()));
    Some(match numbers.above {
        Some(above) if is_full(&above) && width(&above) + 1 >= cells => {
            Table { separator: numbers.separator, first: above, above: None }
        }
        above => Table { above, ..numbers },
    })
}

/// As in `task,0,1,2`, or in the `,0,1,2` of a data frame.
fn is_numbered_header(row: &Row) -> bool {
    row.cell(0).is_empty() || keyword::<Column>(row.cell(0)).is_some()
}

/// Without the empty cells that a spreadsheet adds.
fn width(row: &Row) -> usize {
    row.cells().positions(|cell| !cell.is_empty()).last().map_or(0, |last| last + 1)
}

impl Sheet {
    fn new(header: Option<Row>, rows: &[Row]) -> Result<Self, String> {
        let first = rows.first().ok_or("there is no task under the header; add one")?;
        let width = width(header.as_ref().unwrap_or(first));
        let (mut columns, mut machines) = (HashMap::new(), Vec::new());
        for place in 0..width {
            let name = header.as_ref().map(|header| header.cell(place));
            let is_unused = || rows.iter().all(|row| row.cell(place).is_empty());
            let has_notes = || {
                name.is_some() && !is_unused() && rows.iter().all(|row| !has_time(row.cell(place)))
            };
            let has_names = place == 0
                && rows.iter().filter(|row| is_time(row.cell(0))).count() * 2 < rows.len()
                && !is_unused();
            let column = match name.and_then(keyword) {
                None if name.is_none_or(str::is_empty) && is_unused() => continue,
                None if has_names || place == 0 && name == Some("") => Some(Column::Task),
                column => column,
            };
            match column {
                Some(column) if columns.insert(column, place).is_some() => {
                    return Err(format!("two columns give the {column}; remove one"));
                }
                Some(_) => {}
                None if name.is_some_and(is_total) || has_notes() => {}
                None => {
                    check_slip(name.unwrap_or_default(), Column::VARIANTS)?;
                    machines.push((place, name.map(String::from)));
                }
            }
        }
        if let Some(twice) = machines.iter().filter_map(|it| it.1.as_ref()).duplicates().next() {
            return Err(format!("two machines are named {}; rename one", quoted(twice)));
        } else if machines.is_empty() {
            return Err("there is no machine; add a column for each".into());
        }
        let mark = Mark::of(rows.iter().flat_map(Row::cells));
        Ok(Self { columns, machines, width, mark })
    }

    fn cell<'a>(&self, row: &'a Row, column: Column) -> &'a str {
        self.columns.get(&column).map_or("", |&place| row.cell(place))
    }

    fn optional(&self, cell: &str) -> Result<Option<f64>, String> {
        (!cell.is_empty()).then(|| self.mark.number(cell)).transpose()
    }

    /// An empty time is the task's size over the machine's speed.
    fn job(&self, number: usize, row: &Row, speeds: &[Option<f64>]) -> Result<Job, String> {
        let value = |column| self.optional(self.cell(row, column));
        check_slip(self.cell(row, Column::Task), Trait::VARIANTS)?;
        let size = value(Column::Size)?;
        let time = |((column, name), speed): (&(usize, Option<String>), &Option<f64>)| match (
            row.cell(*column),
            size.zip(speed.filter(|&speed| speed > 0.0)),
        ) {
            ("", Some((size, speed))) => Ok(Some(size / speed)),
            ("", None) => Err(format!(
                "the row has no time for {}; give one, or - if it cannot run there, or a size \
                     and a speed above 0",
                name.as_deref().map_or(format!("column {}", column + 1), quoted)
            )),
            (cell, _) if NEVER.iter().any(|it| it.eq_ignore_ascii_case(cell)) => Ok(None),
            (cell, _) => self.mark.number(cell).map(Some),
        };
        let text =
            |column| Some(self.cell(row, column)).filter(|it| !it.is_empty()).map(String::from);
        Ok(Job {
            name: text(Column::Task).unwrap_or_else(|| number.to_string()),
            deadline: value(Column::Deadline)?,
            trust: value(Column::Trust)?.unwrap_or(0.0),
            size,
            command: text(Column::Command)
                .map(|_| Task::in_shell(row.as_typed(self.columns[&Column::Command]).into()))
                .unwrap_or_default(),
            times: self.machines.iter().zip(speeds).map(time).try_collect()?,
        })
    }
}

fn is_time(cell: &str) -> bool {
    looks_numeric(cell) || NEVER.iter().any(|never| never.eq_ignore_ascii_case(cell))
}

/// Even a mistyped one, which must be refused and not passed over.
fn has_time(cell: &str) -> bool {
    is_time(cell) || cell.contains(char::is_numeric)
}

/// What a spreadsheet's last row or column is often called.
fn is_total(name: &str) -> bool {
    ["total", "totals", "grand total"].iter().any(|total| total.eq_ignore_ascii_case(name))
}
