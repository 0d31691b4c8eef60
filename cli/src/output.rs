//! Writing to standard output and standard error, without the panics of `println!`.

use std::fmt::Display;
use std::io::{self, ErrorKind, Write};

use anyhow::Context;
use serde::Serialize;

/// Prints a command's result: `value` under `--json`, else `text`.
pub fn emit(
    json: bool,
    value: &impl Serialize,
    text: impl FnOnce() -> String,
) -> anyhow::Result<()> {
    let printed = if json { serde_json::to_string_pretty(value)? } else { text() };
    match writeln!(io::stdout(), "{}", printed.trim_end()) {
        // The reader, such as `head`, has all that it wants.
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        written => written.context("cannot write to standard output"),
    }
}

/// Tells the person something that is not part of the result.
pub fn note(message: impl Display) {
    // There is nowhere left to report a failure.
    let _ = writeln!(io::stderr(), "{message}");
}
