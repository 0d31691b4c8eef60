//! The agent's own file. `docs/agent.md` describes its keys.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use eridis_devices::Settings;
use eridis_formats::{hostlist, typed};
use serde::Deserialize;
use toml::{Spanned, Value};

const LARGEST_FILE: u64 = 16 << 20;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub node: Option<String>,
    pub name: Option<String>,
    pub interfaces: Vec<String>,
    pub spool: Option<Size>,
    meters: Vec<Spanned<BTreeMap<String, Value>>>,
    pub health: Option<Health>,
    pub survey: Survey,
    pub shutdown: Option<SleepCommand>,
    pub suspend: Option<SleepCommand>,
    pub access: Access,
    pub libvirt: super::libvirt::Table,
    #[serde(skip)]
    source: Source,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a [health] table")]
pub struct Health {
    pub command: Spanned<String>,
    pub timeout: Option<Span>,
    pub every: Option<Span>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a [survey] table")]
pub struct Survey {
    pub every: Option<Span>,
    pub ignore: Vec<String>,
    pub proc: Option<PathBuf>,
    pub sys: Option<PathBuf>,
    pub run: Option<PathBuf>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table with a command")]
pub struct SleepCommand {
    pub command: Spanned<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "an [access] table")]
pub struct Access {
    pub deploy_hook: Option<Spanned<String>>,
    pub start_hook: Option<Spanned<String>>,
    pub end_hook: Option<Spanned<String>>,
    pub hook_timeout: Option<Span>,
    pub hook_attempts: Option<std::num::NonZeroU32>,
}

#[derive(Deserialize)]
#[serde(try_from = "Value")]
pub struct Span(pub Duration);

impl TryFrom<Value> for Span {
    type Error = anyhow::Error;

    fn try_from(value: Value) -> anyhow::Result<Self> {
        let seconds = typed::duration(&text(&value))?.0;
        ensure!((1..=86_400).contains(&seconds), "give a duration from 1s to 1d");
        Ok(Self(Duration::from_secs(seconds.unsigned_abs())))
    }
}

#[derive(Deserialize)]
#[serde(try_from = "Value")]
pub struct Size(pub u64);

impl TryFrom<Value> for Size {
    type Error = anyhow::Error;

    fn try_from(value: Value) -> anyhow::Result<Self> {
        let bytes = typed::size(&text(&value))?;
        ensure!(bytes >= 1 << 20, "give a size of 1MiB or more");
        Ok(Self(bytes))
    }
}

/// The value as it would be typed on the command line, whether or not it was in quotes.
fn text(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Array(items) => items.iter().map(text).collect::<Vec<_>>().join(","),
        other => other.to_string(),
    }
}

/// The same meter on one node or on many.
pub struct MeterGroup {
    /// Where it was written, for errors.
    pub place: String,
    pub driver: String,
    pub settings: Settings,
    /// `None` for the agent's own.
    pub nodes: Option<Vec<String>>,
}

#[derive(Default)]
struct Source {
    name: String,
    text: String,
}

impl Source {
    /// Only the line's number: the line itself might hold a password.
    fn place(&self, offset: usize) -> String {
        let breaks = self.text.bytes().take(offset).filter(|&byte| byte == b'\n').count();
        format!("{}, line {}", self.name, breaks + 1)
    }
}

impl Config {
    pub fn read(path: &Path) -> anyhow::Result<Self> {
        let name = path.display().to_string();
        let limited = |file| std::io::read_to_string(std::io::Read::take(file, LARGEST_FILE));
        let text = std::fs::File::open(path).and_then(limited);
        let text = text.with_context(|| format!("cannot read {name} as a TOML file in UTF-8"))?;
        ensure!((text.len() as u64) < LARGEST_FILE, "{name} is over 16 MiB; give a smaller file");
        let source = Source { name, text };
        match toml::from_str(&source.text) {
            Ok(config) => Ok(Self { source, ..config }),
            Err(error) => {
                let place = source.place(error.span().unwrap_or_default().start);
                let cause = match error.message() {
                    "invalid type: map, expected a sequence" => {
                        "a list is needed here; write [[meters]] with double brackets".into()
                    }
                    message => message.replacen(" field `", " key `", 1),
                };
                Err(anyhow!("{place}: {cause}"))
            }
        }
    }

    /// Has `check` make something of a value, and adds the value's place to its error.
    pub fn checked<T, E: Into<anyhow::Error>>(
        &self,
        value: &Spanned<String>,
        check: impl FnOnce(&str) -> Result<T, E>,
    ) -> anyhow::Result<T> {
        let place = || self.source.place(value.span().start);
        check(value.get_ref()).map_err(|error| error.into().context(place()))
    }

    pub fn meters(&self) -> impl Iterator<Item = anyhow::Result<MeterGroup>> {
        self.meters.iter().map(|table| {
            let place = self.source.place(table.span().start);
            let pairs = table.get_ref().iter().map(|(key, value)| (key.clone(), text(value)));
            let mut settings: Settings = pairs.collect();
            let Some(driver) = settings.remove("driver") else {
                bail!("{place}: a meter needs a driver, such as driver = \"rapl\"");
            };
            let nodes = settings.remove("nodes").map(|nodes| hostlist::expand(&nodes));
            let nodes = nodes.transpose().context(place.clone())?;
            Ok(MeterGroup { place, driver: driver.to_lowercase(), settings, nodes })
        })
    }
}
