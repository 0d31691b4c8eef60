//! Single values of a site file or a file of steps, each checked with its place in hand.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use eridis_engine::{Rate, Seconds};
use serde::Deserialize;
use toml::{Spanned, Value};

use super::LONGEST_TEXT;
use crate::error::{quoted, suggest};
use crate::{FileError, Invalid, hostlist, typed};

const LARGEST_SIZE: u64 = 1 << 60;

pub(crate) struct Fault {
    /// In bytes from the start of the file.
    pub at: Option<usize>,
    pub cause: String,
}

impl Fault {
    pub fn in_file(self, text: &str, origin: &str) -> FileError {
        let breaks = |at| text.bytes().take(at).filter(|&byte| byte == b'\n').count() as u64;
        FileError::new(origin, self.at.map(|at| breaks(at) + 1), self.cause)
    }

    /// At the setting that `cause` starts with, or else at the table.
    pub fn in_table(table: &Spanned<BTreeMap<String, Setting>>, cause: String) -> Self {
        match cause.split_once(':').and_then(|(key, _)| table.get_ref().get(key)) {
            Some(setting) => setting.fault(cause),
            None => Self { at: Some(table.span().start), cause },
        }
    }
}

impl From<toml::de::Error> for Fault {
    fn from(error: toml::de::Error) -> Self {
        let message = error.message();
        // serde puts the unknown key, and then each known one, between backticks.
        let keys: Vec<_> = message.split('`').skip(1).step_by(2).collect();
        let cause = match keys.split_first() {
            Some((key, known)) if message.starts_with("unknown field") => {
                format!("unknown key {}; {}", quoted(key), suggest(key, known))
            }
            _ if message == "invalid type: map, expected a sequence" => {
                "a list is needed here; write its head with double brackets, like [[nodes]]".into()
            }
            _ => message.into(),
        };
        Self { at: error.span().map(|span| span.start), cause }
    }
}

#[derive(Deserialize)]
#[serde(transparent)]
pub(crate) struct Setting(Spanned<Value>);

pub(crate) fn optional<T>(
    setting: &Option<Setting>,
    check: impl FnOnce(&Setting) -> Result<T, Fault>,
) -> Result<Option<T>, Fault> {
    setting.as_ref().map(check).transpose()
}

impl Setting {
    pub fn fault(&self, cause: String) -> Fault {
        Fault { at: Some(self.0.span().start), cause }
    }

    /// Reads the value as text, whether or not it was in quotes.
    pub fn parsed<T>(&self, parse: impl FnOnce(&str) -> Result<T, Invalid>) -> Result<T, Fault> {
        let parsed = match self.0.get_ref() {
            Value::String(text) => parse(text),
            Value::Array(_) | Value::Table(_) => {
                Err(Invalid("one value is needed here, not a list or a table".into()))
            }
            other => parse(&other.to_string()),
        };
        parsed.map_err(|Invalid(cause)| self.fault(cause))
    }

    pub fn line_of_text(&self) -> Result<String, Fault> {
        self.line_of_up_to(LONGEST_TEXT)
    }

    pub fn line_of_up_to(&self, longest: usize) -> Result<String, Fault> {
        let rule = format!("one line of 1 to {longest} characters");
        self.such_that(&rule, |text| {
            let fits = (1..=longest).contains(&text.chars().count());
            (fits && !text.contains(char::is_control)).then(|| text.into())
        })
    }

    pub fn flag(&self) -> Result<bool, Fault> {
        self.such_that("true or false", |text| text.to_lowercase().parse().ok())
    }

    /// One value, or a list of them.
    pub fn each<T>(&self, parse: impl Fn(&str) -> Result<T, Invalid>) -> Result<Vec<T>, Fault> {
        let Value::Array(items) = self.0.get_ref() else { return Ok(vec![self.parsed(parse)?]) };
        let item = |item: &Value| Self(Spanned::new(self.0.span(), item.clone())).parsed(&parse);
        items.iter().map(item).collect()
    }

    /// One hostlist, or a list of them. It may be empty.
    pub fn hostlist(&self) -> Result<Vec<String>, Fault> {
        let text = |item: &Value| item.as_str().map_or_else(|| item.to_string(), String::from);
        let list = match self.0.get_ref() {
            Value::Array(items) => items.iter().map(text).collect::<Vec<_>>().join(","),
            one => text(one),
        };
        if list.is_empty() {
            return Ok(Vec::new());
        }
        hostlist::expand(&list).map_err(|Invalid(cause)| self.fault(cause))
    }

    pub fn whole(&self, range: RangeInclusive<u32>) -> Result<u32, Fault> {
        let rule = format!("a whole number from {} to {}", range.start(), range.end());
        self.such_that(&rule, |text| text.parse().ok().filter(|number| range.contains(number)))
    }

    pub fn number(&self, most: f64) -> Result<f64, Fault> {
        self.such_that(&format!("a number from 0 to {most}"), |text| {
            text.parse().ok().filter(|number| (0.0..=most).contains(number))
        })
    }

    pub fn duration(&self) -> Result<Seconds, Fault> {
        self.parsed(typed::duration)
    }

    pub fn positive_duration(&self) -> Result<Seconds, Fault> {
        let length = self.duration()?;
        self.such_that("a duration of 1s or more", |_| (length > Seconds::ZERO).then_some(length))
    }

    pub fn size(&self) -> Result<u64, Fault> {
        let bytes = self.parsed(typed::size)?;
        self.such_that("a size of at most 1EiB", |_| (bytes <= LARGEST_SIZE).then_some(bytes))
    }

    pub fn positive_rate(&self) -> Result<Rate, Fault> {
        let rate = self.parsed(typed::rate)?;
        self.such_that("a rate above zero", |_| (rate > Rate::ZERO).then_some(rate))
    }

    pub fn such_that<T>(
        &self,
        rule: &str,
        read: impl FnOnce(&str) -> Option<T>,
    ) -> Result<T, Fault> {
        self.parsed(|text| {
            read(text).ok_or_else(|| Invalid(format!("{} does not fit; give {rule}", quoted(text))))
        })
    }
}
