//! Writing to standard output and standard error, without the panics of `println!`.

use std::fmt::Display;
use std::io::{self, ErrorKind, IsTerminal, Write};

use anyhow::Context;
use comfy_table::{ContentArrangement, Table, presets};
pub use eridis_formats::shown::{coverage, energy, word};
use serde::Serialize;

/// Prints a command's result: `value` under `--json`, else `text`.
pub fn emit(
    json: bool,
    value: &impl Serialize,
    text: impl FnOnce() -> String,
) -> anyhow::Result<()> {
    let printed = match json {
        true if io::stdout().is_terminal() => serde_json::to_string_pretty(value)?,
        true => serde_json::to_string(value)?,
        false => text(),
    };
    match writeln!(io::stdout(), "{}", printed.trim_end()) {
        // The reader, such as `head`, has all that it wants.
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        written => written.context("cannot write to standard output"),
    }
}

/// Prints a new token. A script that captures standard output gets the token alone.
pub fn token(json: bool, value: &impl Serialize, owner: &str, token: &str) -> anyhow::Result<()> {
    emit(json, value, || match io::stdout().is_terminal() {
        true => format!("The token of {owner} is shown only once:\n\nexport ERIDIS_TOKEN={token}"),
        false => token.into(),
    })
}

/// Tells the person something that is not part of the result.
pub fn note(message: impl Display) {
    // There is nowhere left to report a failure.
    let _ = writeln!(io::stderr(), "{}", printable(&message.to_string()));
}

/// Whether a person is there to answer a question.
pub fn can_ask() -> bool {
    io::stdin().is_terminal() && io::stderr().is_terminal()
}

/// Anything but yes is no.
pub fn agrees(question: &str) -> anyhow::Result<bool> {
    write!(io::stderr(), "{question} [y/N] ")?;
    let answer = io::stdin().lines().next().transpose()?.unwrap_or_default();
    Ok(["y", "yes"].contains(&answer.trim().to_lowercase().as_str()))
}

/// Aligned columns, wrapped to fit a terminal.
pub fn table<const N: usize>(
    header: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> String {
    columns([header.map(String::from)].into_iter().chain(rows))
}

/// Like [`table`], with more columns on the right, whose rows begin with their own header.
pub fn wider_table<const N: usize>(
    header: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
    more: impl IntoIterator<Item = Vec<String>>,
) -> String {
    let rows = [header.map(String::from)].into_iter().chain(rows);
    columns(rows.zip(more).map(|(row, more)| row.into_iter().chain(more)))
}

/// One named value on each line.
pub fn fields<'a>(rows: impl IntoIterator<Item = (&'a str, String)>) -> String {
    columns(rows.into_iter().map(|(name, value)| [name.into(), value]))
}

/// Like [`table`], for any number of columns. The header is the first row.
pub fn columns(rows: impl Iterator<Item = impl IntoIterator<Item = String>>) -> String {
    let mut table = Table::new();
    table.load_style(presets::NOTHING);
    // Narrower than this, wrapping splits words. A bare pseudo-terminal reports a width of 0.
    if table.width().is_some_and(|width| width >= 72) {
        table.set_content_arrangement(ContentArrangement::Dynamic);
    }
    table.add_rows(rows.map(|row| row.into_iter().map(|cell| printable(&cell))));
    for column in table.column_iter_mut() {
        column.set_padding((0, 2));
    }
    table.trim_fmt()
}

/// Keeps what others wrote from steering the terminal.
pub fn printable(text: &str) -> String {
    text.replace(|letter: char| letter.is_control() && !['\n', '\t'].contains(&letter), " ")
}

/// A hostlist that is cut short, if need be, to leave room for other columns.
pub fn brief(hostlist: &str) -> String {
    console::truncate_str(hostlist, 32, "…").into()
}
