//! A `[rules.NAME]` table.

use std::collections::BTreeMap;
use std::fmt::Display;

use eridis_engine::rules::{Cycle, Measure, Per, Rule, Sharing, When};
use itertools::Itertools;
use serde::Deserialize;
use toml::Spanned;

use super::{Fault, Setting, existing, fault, names, optional};

const LARGEST: f64 = 1e12;

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a [rules.NAME] table")]
pub(in crate::site) struct RuleTable {
    users: Option<Setting>,
    projects: Option<Setting>,
    except_users: Option<Setting>,
    except_projects: Option<Setting>,
    per: Option<Setting>,
    during: Option<Setting>,
    outside: Option<Setting>,
    every: Option<Setting>,
    ask_lead: Option<Setting>,
    max_duration: Option<Setting>,
    horizon: Option<Setting>,
    max_nodes: Option<Setting>,
    max_gpus: Option<Setting>,
    max_node_hours: Option<Setting>,
    max_gpu_hours: Option<Setting>,
    max_energy: Option<Setting>,
}

pub(super) fn check(whole: &Spanned<RuleTable>, sharing: &Sharing) -> Result<Rule, Fault> {
    let table = whole.get_ref();
    let period = |setting: &Setting| {
        let all = sharing.periods.keys().map(String::as_str);
        setting.parsed(|name| existing("period", name, all).map(String::from))
    };
    let (during, outside) = (optional(&table.during, period)?, optional(&table.outside, period)?);
    let per = optional(&table.per, |per| one_of(per, [Per::User, Per::Project, Per::Site]))?;
    let every = optional(&table.every, |it| one_of(it, [Cycle::Day, Cycle::Week, Cycle::Month]))?;
    let rule = Rule {
        only: names(&table.users, &table.projects, sharing)?,
        except: names(&table.except_users, &table.except_projects, sharing)?,
        per: per.unwrap_or_default(),
        when: during.map(When::During).or(outside.map(When::Outside)),
        every: every.unwrap_or_default(),
        limits: table.limits()?,
        asks_lead: optional(&table.ask_lead, Setting::flag)?.unwrap_or(false),
    };
    let Rule { only, except, limits, .. } = &rule;
    let has_budget = limits.keys().any(|measure| measure.is_budget());
    let both =
        only.users.intersection(&except.users).chain(only.projects.intersection(&except.projects));
    let cause = match both.min() {
        Some(name) => format!("it both names and excepts {name}; remove one"),
        None if limits.is_empty() => "it sets no limit; add one, such as max_nodes = 4".into(),
        None if table.during.is_some() && table.outside.is_some() => {
            "it has both during and outside; keep one".into()
        }
        None if has_budget && every.is_none() => {
            "say when its budget begins anew, with every = \"day\", \"week\" or \"month\"".into()
        }
        None if !has_budget && every.is_some() => {
            "every goes with max_node_hours, max_gpu_hours or max_energy; add one, or remove it".into()
        }
        None if rule.per == Per::Project && sharing.projects.keys().all(|it| except.projects.contains(it)) => {
            "it is per project and binds no project, so it names nobody; add a [projects.NAME] table".into()
        }
        None => return Ok(rule),
    };
    Err(fault(whole, cause))
}

impl RuleTable {
    fn limits(&self) -> Result<BTreeMap<Measure, i128>, Fault> {
        let all = [
            (Measure::Duration, &self.max_duration),
            (Measure::Horizon, &self.horizon),
            (Measure::Nodes, &self.max_nodes),
            (Measure::Gpus, &self.max_gpus),
            (Measure::NodeHours, &self.max_node_hours),
            (Measure::GpuHours, &self.max_gpu_hours),
            (Measure::Energy, &self.max_energy),
        ];
        let set =
            all.into_iter().filter_map(|(measure, setting)| Some((measure, setting.as_ref()?)));
        set.map(|(measure, setting)| Ok((measure, amount(measure, setting)?))).collect()
    }
}

fn amount(measure: Measure, setting: &Setting) -> Result<i128, Fault> {
    let units = match measure {
        Measure::Duration | Measure::Horizon => return Ok(setting.duration()?.0.into()),
        Measure::Nodes | Measure::Gpus => return Ok(setting.whole(0..=u32::MAX)?.into()),
        Measure::NodeHours | Measure::GpuHours => setting.number(LARGEST)?,
        Measure::Energy => {
            setting.such_that("an energy, such as 500Wh, 40kWh or 2MWh", watt_hours)?
        }
    };
    // In whole hundredths, which are written back exactly.
    Ok((units * 100.0).round() as i128 * measure.unit() / 100)
}

fn watt_hours(text: &str) -> Option<f64> {
    let text = text.trim().to_lowercase();
    let mut units = [("kwh", 1e3), ("mwh", 1e6), ("wh", 1.0)].into_iter();
    let (count, unit) = units.find_map(|(name, unit)| Some((text.strip_suffix(name)?, unit)))?;
    Some(count.trim().parse::<f64>().ok()? * unit).filter(|it| (0.0..=LARGEST).contains(it))
}

fn one_of<T: Copy + Display>(setting: &Setting, all: [T; 3]) -> Result<T, Fault> {
    setting.such_that(&format!("one of {}", all.iter().join(", ")), |text| {
        all.into_iter().find(|it| it.to_string().eq_ignore_ascii_case(text))
    })
}
