//! Tables with any of the usual separators, and with titles or empty rows around them.

use std::io::Read;

use csv::{ByteRecord, ReaderBuilder, StringRecord};

use crate::FileError;
use crate::input::{Input, Origin};

const SEPARATORS: [u8; 4] = *b"|\t;,";
const MOST_TITLE_ROWS: usize = 100;

pub(crate) struct Row {
    pub line: u64,
    cells: StringRecord,
}

impl Row {
    pub fn cells(&self) -> impl Iterator<Item = &str> {
        self.cells.iter().map(bare)
    }

    /// Empty past the end of the row.
    pub fn cell(&self, column: usize) -> &str {
        bare(self.cells.get(column).unwrap_or_default())
    }

    /// With the quotes at its ends, which a command may need. Empty past the end of the row.
    pub fn as_typed(&self, column: usize) -> &str {
        self.cells.get(column).unwrap_or_default().trim()
    }

    /// Mends the cell in `column`, if it was split at commas between square brackets.
    pub fn with_brackets_joined(self, column: usize) -> Self {
        let is_open = |cell: &str| cell.rfind('[') > cell.rfind(']');
        if !is_open(self.cell(column)) {
            return self;
        }
        let mut rest = self.cells();
        let mut cells: StringRecord = rest.by_ref().take(column).collect();
        let (mut parts, mut open) = (Vec::new(), true);
        while open && let Some(part) = rest.next() {
            open = is_open(part) || !part.contains(']');
            parts.push(part);
        }
        cells.push_field(&parts.join(","));
        cells.extend(rest);
        Self { line: self.line, cells }
    }
}

fn bare(cell: &str) -> &str {
    cell.trim_matches(|letter: char| letter.is_whitespace() || letter == '"')
}

/// Where a table is in its file.
pub(crate) struct Table {
    pub separator: u8,
    /// The row that was looked for.
    pub first: Row,
    pub above: Option<Row>,
}

impl Table {
    /// Looks for the first row that is `wanted` under some separator.
    pub fn find(input: &Input, wanted: impl Fn(&Row) -> bool) -> Option<Self> {
        let search = |separator| {
            let mut above = None;
            let rows = rows(input.head.as_bytes(), separator, &input.origin);
            for row in rows.map_while(Result::ok).take(MOST_TITLE_ROWS) {
                if wanted(&row) {
                    return Some(Self { separator, first: row, above });
                }
                above = Some(row);
            }
            None
        };
        SEPARATORS.into_iter().filter_map(search).min_by_key(|table| table.first.line)
    }

    /// The rows from `first` on.
    pub fn rows(
        &self,
        text: impl Read,
        origin: &Origin,
    ) -> impl Iterator<Item = Result<Row, FileError>> {
        let is_above = |row: &Row| row.line < self.first.line;
        rows(text, self.separator, origin).skip_while(move |row| row.as_ref().is_ok_and(is_above))
    }
}

fn rows(
    text: impl Read,
    separator: u8,
    origin: &Origin,
) -> impl Iterator<Item = Result<Row, FileError>> {
    let mut reader = ReaderBuilder::new()
        .has_headers(false)
        .flexible(true)
        .delimiter(separator)
        // Programs that separate with bars print quotes as ordinary text.
        .quoting(separator != b'|')
        // With only a line feed as the end, and one after the last row, a row's line is the one
        // before the reader's, whatever empty lines came first.
        .terminator(csv::Terminator::Any(b'\n'))
        .from_reader(text.chain(&b"\n"[..]));
    let next = move || {
        let mut cells = ByteRecord::new();
        match reader.read_byte_record(&mut cells) {
            Ok(more) => more.then(|| {
                let line = reader.position().line() - 1;
                Ok(Row { line, cells: StringRecord::from_byte_record_lossy(cells) })
            }),
            Err(error) => Some(Err(origin.error(error))),
        }
    };
    let is_empty = |row: &Row| row.cells().all(str::is_empty);
    std::iter::from_fn(next).filter(move |row| !row.as_ref().is_ok_and(is_empty))
}
