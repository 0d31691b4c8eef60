//! Projects and rules, written back as the tables of a site file.

use std::collections::BTreeSet;

use eridis_engine::rules::{Exemption, Holiday, Measure, Project, Rule, Sharing, When};
use eridis_engine::{Seconds, Time};
use toml::Value;

use super::periods;
use crate::hostlist;
use crate::site::write::{Entries, entries, key, length, value};

/// By the head of each table.
pub(in crate::site) fn tables(sharing: &Sharing) -> Vec<(String, Entries)> {
    let holidays = sharing.holidays.iter().map(|&Holiday { year, month, day }| {
        format!("{}{month:02}-{day:02}", year.map(|year| format!("{year}-")).unwrap_or_default())
    });
    let general = entries([
        ("holidays", list(&holidays.collect::<BTreeSet<_>>())),
        ("hook", sharing.hook.clone().and_then(value)),
        ("credits_last", sharing.credits_last.and_then(length)),
    ]);
    let head = |kind: &str, name: &str| format!("{kind}.{}", key(name));
    let hours = |period| entries([("hours", value(periods::in_words(period)))]);
    let mut all = vec![("sharing".to_owned(), general)];
    all.extend(sharing.projects.iter().map(|(name, it)| (head("projects", name), project(it))));
    all.extend(sharing.periods.iter().map(|(name, it)| (head("periods", name), hours(it))));
    all.extend(sharing.rules.iter().map(|(name, it)| (head("rules", name), rule(it))));
    all.extend(
        sharing.exemptions.iter().map(|(name, it)| (head("exemptions", name), exemption(it))),
    );
    all
}

fn list(names: &BTreeSet<impl AsRef<str>>) -> Option<Value> {
    value(names.iter().map(AsRef::as_ref).collect::<Vec<&str>>()).filter(|_| !names.is_empty())
}

fn project(Project { members, leads, nodes, admits_best_effort }: &Project) -> Entries {
    let owned = |text: &str| value(text).filter(|_| !nodes.is_empty());
    entries([
        ("members", list(&(members - leads))),
        ("leads", list(leads)),
        ("nodes", owned(&hostlist::fold(nodes.iter().map(String::as_str)))),
        ("others", owned(if *admits_best_effort { "best-effort" } else { "kept-out" })),
    ])
}

fn rule(Rule { only, except, per, when, every, limits, asks_lead }: &Rule) -> Entries {
    let when = match when {
        Some(When::Outside(period)) => ("outside", value(period.as_str())),
        Some(When::During(period)) => ("during", value(period.as_str())),
        None => ("during", None),
    };
    let mut all = entries([
        ("users", list(&only.users)),
        ("projects", list(&only.projects)),
        ("except_users", list(&except.users)),
        ("except_projects", list(&except.projects)),
        ("per", value(per.to_string())),
        when,
        ("every", value(every.to_string()).filter(|_| limits.keys().any(|it| it.is_budget()))),
        ("ask_lead", value(*asks_lead)),
    ]);
    all.extend(limits.iter().map(|(measure, &most)| {
        let units = measure.in_units(most);
        let figure: Value = match measure {
            Measure::Duration | Measure::Horizon => Seconds(most as i64).to_string().into(),
            Measure::Energy => format!("{}kWh", units / 1e3).into(),
            _ if units.fract() == 0.0 => (units as i64).into(),
            _ => units.into(),
        };
        (measure.to_string(), figure)
    }));
    all
}

fn exemption(Exemption { of, rules, time }: &Exemption) -> Entries {
    entries([
        ("users", list(&of.users)),
        ("projects", list(&of.projects)),
        ("rules", list(rules)),
        ("from", value(time.start.to_string()).filter(|_| time.start > Time::LONG_AGO)),
        ("until", value(time.end.to_string())),
    ])
}
