//! A table of hosts as a spreadsheet saves it, or a bare list of names.

use std::io::BufRead;

use super::Host;
use super::hosts::Hosts;
use crate::error::quoted;
use crate::input::Input;
use crate::table::{Row, Table};
use crate::{FileError, Invalid, hostlist, typed};

/// Heads that are never a node's own name.
const NAME_HEADS: [&str; 10] = [
    "hostname",
    "hostnames",
    "nodename",
    "host",
    "hosts",
    "node",
    "nodes",
    "name",
    "names",
    "fqdn",
];
const UNITS: [&str; 6] = ["mib", "gib", "tib", "mb", "gb", "tb"];
const BLANKS: [&str; 8] = ["", "-", "–", "?", "na", "n/a", "none", "null"];

#[derive(Clone, PartialEq)]
enum Column {
    Name,
    Cores,
    Gpus,
    /// With the unit of bare numbers, if the head gives one.
    Memory(&'static str),
    Disk(&'static str),
    Address,
    Bmc,
    Label(String),
    Labels,
}

impl Column {
    /// With a rank: of two columns of one kind, the lower is read.
    fn of(head: &str) -> Option<(Self, usize)> {
        if let Some((word, key)) = head.split_once(':')
            && word.eq_ignore_ascii_case("label")
        {
            return Some((Self::Label(key.trim().into()), 0));
        }
        let word = squeezed(head);
        let word = ["numberof", "num", "total"]
            .iter()
            .fold(word.as_str(), |word, start| word.strip_prefix(start).unwrap_or(word));
        let unit = UNITS.into_iter().find(|unit| word.ends_with(unit)).unwrap_or_default();
        let word = word[..word.len() - unit.len()].trim_end_matches("count");
        let names = [&NAME_HEADS[..], &["server", "servername", "machine", "computer"]].concat();
        let kinds: [(Self, &[&str]); 10] = [
            (Self::Name, &names),
            (
                Self::Cores,
                &["cores", "cpucores", "ncores", "core", "ncpus", "cpus", "vcpus", "cpu"],
            ),
            (Self::Gpus, &["gpus", "ngpus", "gpu"]),
            (Self::Memory(unit), &["memory", "ram", "mem"]),
            (Self::Disk(unit), &["disk", "storage"]),
            (Self::Address, &["address", "ip", "ipaddress"]),
            (
                Self::Bmc,
                &["bmc", "bmcaddress", "bmcip", "bmchost", "ipmi", "ipmiip", "idrac", "ilo"],
            ),
            (Self::Label("gpu".into()), &["gpumodel", "gputype", "gpu"]),
            (Self::Label(word.into()), &["rack", "room", "model", "cluster", "partition", "group"]),
            (Self::Labels, &["labels", "tags", "features"]),
        ];
        let rank = |heads: &[&str]| heads.iter().position(|&known| known == word);
        kinds.into_iter().find_map(|(column, heads)| Some((column, rank(heads)?)))
    }

    fn is_like(&self, other: &Self) -> bool {
        matches!((self, other), (Self::Memory(_), Self::Memory(_)) | (Self::Disk(_), Self::Disk(_)))
            || self == other
    }
}

fn squeezed(head: &str) -> String {
    head.to_lowercase().replace(|letter: char| !letter.is_alphanumeric(), "")
}

pub(super) fn read(input: Input, hosts: &mut Hosts) -> Result<(), FileError> {
    let known = |row: &Row| row.cells().filter_map(Column::of).collect::<Vec<_>>();
    let names_nodes = |row: &Row| known(row).iter().any(|(column, _)| *column == Column::Name);
    // A title such as "Hosts" looks like a header too, so the fuller match goes first.
    let has_name_head = |row: &Row| row.cells().any(|head| NAME_HEADS.contains(&&*squeezed(head)));
    let table = Table::find(&input, |row| names_nodes(row) && known(row).len() > 1)
        .or_else(|| Table::find(&input, |row| has_name_head(row) && filled_cells(row) > 1))
        .or_else(|| Table::find(&input, has_name_head));
    match table {
        Some(table) => read_table(&table, input, hosts),
        None => read_list(input, hosts),
    }
}

fn filled_cells(row: &Row) -> usize {
    row.cells().filter(|cell| !cell.is_empty()).count()
}

fn read_table(table: &Table, input: Input, hosts: &mut Hosts) -> Result<(), FileError> {
    let Input { origin, text, .. } = input;
    let columns = columns(&table.first, hosts);
    let width = table.first.cells().count();
    if table.above.is_some() {
        hosts.note(format!(
            "line {} is the header, and those above it are left out",
            table.first.line
        ));
    }
    let names = columns.iter().find(|(_, column)| *column == Column::Name).map_or(0, |it| it.0);
    for row in table.rows(text, &origin) {
        let row = row?.with_brackets_joined(names);
        let is_comment = row.cell(0).starts_with('#') && (names == 0 || filled_cells(&row) == 1);
        if row.cells().eq(table.first.cells()) || is_comment {
            continue;
        } else if row.cells().skip(width).any(|cell| !cell.is_empty()) {
            let cause = "the row has more cells than the header; put quotes around a cell that \
                         holds the separator";
            return Err(origin.error_at(row.line, cause));
        }
        add_row(&row, &columns, hosts).map_err(|cause| origin.error_at(row.line, cause))?;
    }
    Ok(())
}

/// The columns to read, with their places.
fn columns(header: &Row, hosts: &mut Hosts) -> Vec<(usize, Column)> {
    let mut heads: Vec<_> = header.cells().enumerate().collect();
    heads.retain(|(_, head)| !head.is_empty());
    heads.sort_by_cached_key(|(_, head)| Column::of(head).map(|(_, rank)| rank));
    let mut columns: Vec<(usize, Column)> = Vec::new();
    let mut left_out = Vec::new();
    for (place, head) in heads {
        let is_new = |column: &Column| !columns.iter().any(|(_, taken)| taken.is_like(column));
        let model = (squeezed(head) == "gpu").then(|| Column::Label("gpu".into()));
        match Column::of(head).map(|(column, _)| column).into_iter().chain(model).find(is_new) {
            Some(column) => columns.push((place, column)),
            None => left_out.push(quoted(head)),
        }
    }
    if !left_out.is_empty() {
        let heads = left_out.join(", ");
        hosts.note(format!("columns left out: {heads}; one headed label:KEY becomes a label"));
    }
    columns
}

fn add_row(row: &Row, columns: &[(usize, Column)], hosts: &mut Hosts) -> Result<(), Invalid> {
    let cells = || columns.iter().map(|(place, column)| (column, row.cell(*place)));
    let names = cells().find(|(column, _)| **column == Column::Name).map_or("", |(_, cell)| cell);
    if ["total", "totals", "sum"].contains(&&*squeezed(names)) {
        hosts.note(format!("the row {} is left out", quoted(names)));
        return Ok(());
    } else if names.is_empty() || has_loose_space(names) {
        let cause = "is not a node's name; give one without spaces, or remove the row";
        return Err(Invalid(format!("{} {cause}", quoted(names))));
    }
    let mut host = Host::default();
    for (column, cell) in cells().filter(|(_, cell)| !BLANKS.contains(&&*cell.to_lowercase())) {
        match column {
            Column::Name => {}
            Column::Cores => host.capacity.cores = count(cell, "cores")?,
            Column::Gpus => {
                let (number, model) = cell.split_once(['x', 'X', '×', ' ']).unwrap_or((cell, ""));
                host.capacity.gpus = count(number, "GPUs, such as 4 or 4x A100")?;
                host.label("gpu", model.trim_start_matches(['x', '×', ' ']));
            }
            Column::Memory(unit) => host.capacity.memory = size(cell, unit)?,
            Column::Disk(unit) => host.capacity.disk = size(cell, unit)?,
            Column::Address => host.address = Some(cell.into()),
            Column::Bmc => host.bmc = Some(cell.into()),
            Column::Label(key) => host.label(key, cell),
            Column::Labels => cell.split([',', ';', ' ']).for_each(|label| {
                let (key, value) = label.split_once('=').unwrap_or((label, "true"));
                host.label(key, value);
            }),
        }
    }
    let nodes = hostlist::expand(names)?;
    if nodes.len() > 1 && host.address.is_some() {
        let remedy = "give each node a row of its own, or leave the address empty";
        return Err(Invalid(format!("the nodes {} have one address; {remedy}", quoted(names))));
    }
    nodes.into_iter().try_for_each(|name| hosts.add(name, host.clone()))
}

/// Whether `text` reads as words rather than as a hostlist.
fn has_loose_space(text: &str) -> bool {
    text.split(',').any(|item| item.trim().contains(char::is_whitespace))
}

fn count(cell: &str, what: &str) -> Result<u32, Invalid> {
    let number = decimal(cell)?.parse::<f64>().ok();
    let whole = number.filter(|&number| f64::from(number as u32) == number);
    whole
        .map(|number| number as u32)
        .ok_or_else(|| Invalid(format!("{} is not a number of {what}", quoted(cell))))
}

/// With a point for its decimals, whatever the spreadsheet's language.
fn decimal(number: &str) -> Result<String, Invalid> {
    let plain = number.replace(',', ".").replace(['\u{a0}', '\u{202f}'], "");
    match plain.split_once('.') {
        Some((whole, decimals)) if whole != "0" && decimals.len() == 3 => {
            let remedy = "write it with no mark for thousands, and with fewer than three decimals";
            Err(Invalid(format!("{} is unclear; {remedy}", quoted(number))))
        }
        _ => Ok(plain),
    }
}

fn size(cell: &str, unit: &str) -> Result<u64, Invalid> {
    let number =
        cell.trim_end_matches(|letter: char| letter.is_alphabetic() || letter.is_whitespace());
    let own_unit = cell[number.len()..].trim();
    if own_unit.is_empty() && unit.is_empty() && number != "0" {
        let remedy = "add one to it, or to the column's head, as in memory (GiB)";
        return Err(Invalid(format!("{} has no unit; {remedy}", quoted(cell))));
    }
    let unit = if own_unit.is_empty() { unit } else { own_unit };
    typed::size(&(decimal(number)? + unit))
}

fn read_list(Input { origin, text, .. }: Input, hosts: &mut Hosts) -> Result<(), FileError> {
    let mut lines = Vec::new();
    for (line, number) in text.split(b'\n').zip(1..) {
        let line = line.map_err(|error| origin.error(error))?;
        let line = String::from_utf8_lossy(&line);
        let padding = |letter: char| letter.is_whitespace() || ",;\"".contains(letter);
        let list = line.split('#').next().unwrap_or_default().trim_matches(padding);
        lines.extend((!list.is_empty()).then(|| (number, list.to_owned())));
    }
    for (number, list) in &lines {
        let here = |cause| origin.error_at(*number, cause);
        // Several words on one of several lines are a title or columns, more likely than names.
        if lines.len() > 1 && (hostlist::items(list).count() > 1 || list.contains(';')) {
            let remedy = "put one on each line, or add a header such as name,cores,memory,gpus";
            return Err(here(Invalid(format!("{} is not one name; {remedy}", quoted(list)))));
        }
        for name in hostlist::expand(list).map_err(here)? {
            hosts.add(name, Host::default()).map_err(here)?;
        }
    }
    Ok(())
}
