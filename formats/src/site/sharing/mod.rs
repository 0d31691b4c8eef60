//! The tables of a site file that share it out. `docs/sharing.md` describes their keys.

mod conflicts;
mod periods;
mod rules;
mod write;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use eridis_engine::rules::{EVERY_PEER, Exemption, Names, Project, SITE_LIMITS, Sharing};
use eridis_engine::{Interval, Site, Time, UserName, is_valid_name, is_valid_peer_name, peer_of};
use serde::Deserialize;
use toml::Spanned;

pub(super) use self::periods::PeriodTable;
pub use self::periods::in_words as period_in_words;
pub(super) use self::rules::RuleTable;
pub(super) use self::write::tables;
use super::power::known;
use super::values::{Fault, Setting, optional};
use crate::Invalid;
use crate::calendar::{DateOrder, Written, date};
use crate::error::{quoted, suggest};

const MOST_TABLES: usize = 10_000;
/// Each request goes through the rules, and each rule through the exemptions.
const MOST_RULES: usize = 1_000;
const LONGEST_COMMAND: usize = 4_096;

pub(super) type Tables<T> = BTreeMap<String, Spanned<T>>;

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a [sharing] table")]
pub(super) struct SharingTable {
    holidays: Option<Setting>,
    hook: Option<Setting>,
    credits_last: Option<Setting>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a [projects.NAME] table")]
pub(super) struct ProjectTable {
    members: Option<Setting>,
    leads: Option<Setting>,
    nodes: Option<Setting>,
    others: Option<Setting>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "an [exemptions.NAME] table")]
pub(super) struct ExemptionTable {
    users: Option<Setting>,
    projects: Option<Setting>,
    rules: Option<Setting>,
    from: Option<Setting>,
    until: Setting,
}

/// `site` has all else already.
pub(super) fn check(
    file: &super::SiteFile,
    site: &Site,
    nodes: &HashSet<String>,
) -> Result<Sharing, Fault> {
    let SharingTable { holidays, hook, credits_last } = &file.sharing;
    let mut sharing = Sharing {
        holidays: optional(holidays, periods::holidays)?.unwrap_or_default(),
        hook: optional(hook, command)?,
        credits_last: optional(credits_last, Setting::positive_duration)?,
        periods: each("period", &file.periods, MOST_RULES, |table| table.get_ref().check())?,
        ..Sharing::default()
    };
    let lent = site.lending.to.values().chain([&site.lending.to_each]);
    let lent = lent.flat_map(|rule| rule.nodes.iter().flatten());
    let mut taken = lent.map(|node| (node.clone(), "is lent to peers")).collect();
    sharing.projects =
        each("project", &file.projects, MOST_TABLES, |table| project(table, nodes, &mut taken))?;
    sharing.rules = each("rule", &file.rules, MOST_RULES, |table| rules::check(table, &sharing))?;
    sharing.exemptions =
        each("exemption", &file.exemptions, MOST_RULES, |table| exemption(table, site, &sharing))?;
    match conflicts::first(site, &sharing) {
        Some((rule, cause)) => Err(fault(&file.rules[rule], cause)),
        None => Ok(sharing),
    }
}

fn fault<T>(table: &Spanned<T>, cause: impl Into<String>) -> Fault {
    Fault { at: Some(table.span().start), cause: cause.into() }
}

fn each<T, K: Ord + for<'a> From<&'a str>, V>(
    kind: &str,
    tables: &Tables<T>,
    most: usize,
    mut check: impl FnMut(&Spanned<T>) -> Result<V, Fault>,
) -> Result<BTreeMap<K, V>, Fault> {
    let checked = tables.iter().enumerate().map(|(number, (name, table))| {
        if number == most {
            return Err(fault(table, format!("a site may have at most {most} {kind}s")));
        } else if !is_valid_name(name) || kind == "rule" && name == SITE_LIMITS {
            let rule = "choose another name, of up to 64 letters, digits and . _ -";
            return Err(fault(table, format!("{} cannot name a {kind}; {rule}", quoted(name))));
        }
        let named = |Fault { at, cause }| Fault { at, cause: format!("{kind}s.{name}: {cause}") };
        Ok((name.as_str().into(), check(table).map_err(named)?))
    });
    checked.collect()
}

fn command(setting: &Setting) -> Result<String, Fault> {
    let line = setting.line_of_up_to(LONGEST_COMMAND)?;
    eridis_devices::Program::parse(&line, "").map_err(|error| setting.fault(error.0))?;
    Ok(line)
}

/// A list, or one text with commas. A key that is there must name someone.
fn listed<T: Ord>(
    setting: &Option<Setting>,
    read: impl Fn(&str) -> Result<T, Invalid>,
) -> Result<BTreeSet<T>, Fault> {
    let Some(setting) = setting else { return Ok(BTreeSet::new()) };
    let items = setting.each(|text| {
        let items = text.split(',').map(str::trim).filter(|item| !item.is_empty());
        items.map(&read).collect::<Result<Vec<_>, _>>()
    })?;
    match BTreeSet::from_iter(items.into_iter().flatten()) {
        all if all.is_empty() => {
            Err(setting.fault("this names nobody; fill it in, or remove it".into()))
        }
        all => Ok(all),
    }
}

fn user(name: &str) -> Result<UserName, Invalid> {
    match is_valid_name(name) {
        true => Ok(name.into()),
        false => {
            Err(Invalid(format!("{} cannot name a user; see `eridis user list`", quoted(name))))
        }
    }
}

/// `name`, if it is that of one of the site's tables of this kind.
fn existing<'a>(
    kind: &str,
    name: &str,
    all: impl Iterator<Item = &'a str> + Clone,
) -> Result<&'a str, Invalid> {
    all.clone().find(|other| *other == name).ok_or_else(|| {
        let hint = match Vec::from_iter(all) {
            all if all.is_empty() => format!("add a [{kind}s.NAME] table"),
            all => suggest(name, &all),
        };
        Invalid(format!("there is no {kind} {}; {hint}", quoted(name)))
    })
}

fn names(
    users: &Option<Setting>,
    projects: &Option<Setting>,
    of: &Sharing,
) -> Result<Names, Fault> {
    let user_or_peer =
        |name: &str| match name == EVERY_PEER || peer_of(name).is_some_and(is_valid_peer_name) {
            true => Ok(name.to_ascii_lowercase().into()),
            false => user(name),
        };
    let project =
        |name: &str| existing("project", name, of.projects.keys().map(|it| &**it)).map(Into::into);
    Ok(Names { users: listed(users, user_or_peer)?, projects: listed(projects, project)? })
}

/// `taken` says of each node that no project can own why that is.
fn project(
    table: &Spanned<ProjectTable>,
    nodes: &HashSet<String>,
    taken: &mut HashMap<String, &'static str>,
) -> Result<Project, Fault> {
    let ProjectTable { members, leads, nodes: own, others } = table.get_ref();
    let leads = listed(leads, user)?;
    let members = &listed(members, user)? | &leads;
    let nodes = optional(own, |list| known(list, nodes))?.unwrap_or_default();
    let admits_best_effort = optional(others, |others| {
        others.such_that("kept-out or best-effort", |text| {
            match text.to_lowercase().replace([' ', '_'], "-").as_str() {
                "kept-out" => Some(false),
                "best-effort" => Some(true),
                _ => None,
            }
        })
    })?;
    if members.is_empty() {
        return Err(fault(table, "it names nobody; give it members or leads"));
    } else if others.is_some() && nodes.is_empty() {
        return Err(fault(
            table,
            "it has no nodes to keep others from; give nodes, or remove others",
        ));
    }
    for node in &nodes {
        if let Some(why) = taken.insert(node.clone(), "belongs to another project") {
            return Err(fault(table, format!("the node {node} {why}; remove it here or there")));
        }
    }
    Ok(Project { members, leads, nodes, admits_best_effort: admits_best_effort.unwrap_or(false) })
}

fn exemption(
    table: &Spanned<ExemptionTable>,
    site: &Site,
    sharing: &Sharing,
) -> Result<Exemption, Fault> {
    let ExemptionTable { users, projects, rules, from, until } = table.get_ref();
    // A day alone is part of it, as the first and as the last.
    let time = |text: &str, is_end: bool| {
        let mut written = Written::parse(text, DateOrder::Unknown)?;
        if let Some(day) = date(text.trim(), DateOrder::Unknown)?.filter(|_| is_end) {
            written.local = day.tomorrow().unwrap_or(day).into();
        }
        written.instant(&super::zone(&site.timezone)?)
    };
    let start = optional(from, |from| from.parsed(|text| time(text, false)))?;
    let time =
        Interval::new(start.unwrap_or(Time::LONG_AGO), until.parsed(|text| time(text, true))?);
    let all = sharing.rules.keys().map(String::as_str).chain([SITE_LIMITS]);
    let rules = listed(rules, |name| existing("rule", name, all.clone()).map(String::from))?;
    match names(users, projects, sharing)? {
        of if of.is_empty() => Err(fault(table, "it names nobody; give users or projects")),
        _ if time.is_empty() => {
            Err(until.fault("it ends before it begins; correct from or until".into()))
        }
        of => Ok(Exemption { of, rules, time }),
    }
}
