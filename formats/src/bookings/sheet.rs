//! Bookings as rows of a table: a lab's own spreadsheet, or what Outlook and Google write as CSV.

use eridis_engine::{Interval, Time};
use itertools::Itertools;
use jiff::tz::TimeZone;

use super::{Calendar, Entry, MOST_TIMES, TOO_MANY};
use crate::calendar::{DateOrder, Written};
use crate::input::Input;
use crate::table::{Row, Table};
use crate::{FileError, Invalid, typed};

/// Where each thing is, by the first head that is known for it.
struct Columns {
    /// The cells that together give a time: one, or a date and a time of day.
    start: Vec<usize>,
    end: Vec<usize>,
    duration: Option<usize>,
    whole_day: Option<usize>,
    nodes: Option<usize>,
    location: Option<usize>,
    owner: Option<usize>,
    organizer: Option<usize>,
    title: Option<usize>,
}

impl Columns {
    fn of(head: &Row) -> Option<Self> {
        let squeezed = |head: &str| head.to_lowercase().replace(|it: char| !it.is_alphabetic(), "");
        let heads = head.cells().map(squeezed).collect_vec();
        let find =
            |known: &str| known.split(' ').find_map(|it| heads.iter().position(|head| head == it));
        let (day, clock) = (
            find("startdate begindate date day"),
            find("starttime start from begin begins starts"),
        );
        let (end_day, end_clock) = (find("enddate"), find("endtime end to until ends finish"));
        let columns = Self {
            start: day.into_iter().chain(clock).collect(),
            end: end_day
                .or(day.filter(|_| end_clock.is_some()))
                .into_iter()
                .chain(end_clock)
                .collect(),
            duration: find("duration length for"),
            whole_day: find("alldayevent allday"),
            nodes: find(
                "nodes node hostlist hosts host machines machine servers server resources resource",
            ),
            location: find("location where"),
            owner: find("owner user username who bookedby email name"),
            organizer: find("meetingorganizer organizer organiser"),
            title: find("title subject summary purpose description comment notes note"),
        };
        let has_end = !columns.end.is_empty() || columns.duration.is_some();
        (!columns.start.is_empty() && has_end).then_some(columns)
    }

    fn is_whole_day(&self, row: &Row) -> bool {
        let flag = self.whole_day.map_or("", |column| row.cell(column));
        ["true", "yes", "1"].iter().any(|yes| flag.eq_ignore_ascii_case(yes))
    }

    /// Its start and its end, as text.
    fn times(&self, row: &Row) -> [String; 2] {
        let is_marked = self.is_whole_day(row);
        [&self.start, &self.end].map(|columns| {
            let cells = columns.iter().map(|&column| row.cell(column)).filter(|it| !it.is_empty());
            let mut cells = cells.collect_vec();
            // A cell with a date of its own needs no other.
            if cells.len() == 2 && !typed::is_time_of_day(cells[1]) && !is_marked {
                cells.remove(0);
            }
            cells.join(" ")
        })
    }

    fn interval(&self, row: &Row, order: DateOrder, zone: &TimeZone) -> Result<Interval, Invalid> {
        let [start_text, end_text] = self.times(row);
        let start = Written::parse(&start_text, order)?;
        let duration = self.duration.map_or("", |column| row.cell(column));
        if end_text.is_empty() && !duration.is_empty() {
            return Ok(Interval::lasting(start.instant(zone)?, typed::duration(duration)?));
        }
        let mut end = match typed::is_time_of_day(&end_text) {
            true => Written::parse(&format!("{} {end_text}", start.local.date()), order)
                .map(|end| Written { offset: start.offset, ..end })?,
            false if end_text.is_empty() => return Err(Invalid("it has no end; give one".into())),
            false => Written::parse(&end_text, order)?,
        };
        let own = self.end.iter().filter(|column| !self.start.contains(column));
        let mut own = own.map(|&column| row.cell(column));
        let has_own_date = own.any(|cell| !cell.is_empty() && !typed::is_time_of_day(cell));
        let is_overnight = !has_own_date && end.local < start.local;
        // People name the last day that they need.
        let is_last_day = !end_text.contains(':') && end.local == end.local.start_of_day();
        if is_overnight || is_last_day {
            end.local = end.local.tomorrow().unwrap_or(end.local);
        }
        Ok(Interval::new(start.instant(zone)?, end.instant(zone)?))
    }
}

pub fn read(input: Input, zone: &TimeZone, span: Interval) -> Result<Calendar, FileError> {
    let found = Table::find(&input, |row| Columns::of(row).is_some());
    let found = found.and_then(|table| Some((Columns::of(&table.first)?, table)));
    let (columns, table) = found.ok_or_else(|| {
        input.origin.error(
            "it is neither iCalendar nor a table of bookings; give it a header such as \
             start,end,nodes,user,title",
        )
    })?;
    let mended = |row: Row| match columns.nodes {
        Some(column) => row.with_brackets_joined(column),
        None => row,
    };
    let rows = table.rows(input.text, &input.origin).skip(1).map_ok(mended);
    let rows: Vec<_> = rows.filter_ok(|row| Columns::of(row).is_none()).try_collect()?;
    let times = rows.iter().flat_map(|row| columns.times(row)).collect_vec();
    let order = DateOrder::shown_by(times.iter().map(String::as_str));
    let (mut found, is_over) = (Calendar::default(), |end: Time| end <= span.start);
    for row in &rows {
        let cell = |column: Option<usize>| column.map_or("", |column| row.cell(column)).to_owned();
        match columns.interval(row, order, zone) {
            Ok(time) if is_over(time.end.max(time.start)) => {}
            Ok(time) if time.is_empty() => {
                found.problems.push(format!("line {}: it does not end after its start", row.line));
            }
            Ok(time) => {
                let [title, hostlist, location, owner, organizer] = [
                    columns.title,
                    columns.nodes,
                    columns.location,
                    columns.owner,
                    columns.organizer,
                ]
                .map(cell);
                let uid = format!("{title}/{hostlist}/{location}/{}", time.start);
                let times = vec![time];
                found.entries.push(Entry {
                    uid,
                    title,
                    times,
                    hostlist,
                    location,
                    owner,
                    organizer,
                });
            }
            Err(cause) => found.problems.push(format!("line {}: {cause}", row.line)),
        }
        if found.entries.len() > MOST_TIMES {
            return Err(input.origin.error(TOO_MANY));
        }
    }
    Ok(found)
}
