//! Rules that promise what another takes away. Every rule binds, so the looser one would do nothing.

use eridis_engine::rules::{Measure, Names, Per, Rule, SITE_LIMITS, Sharing};
use eridis_engine::{Site, UserName};

/// The name of such a rule, and what is wrong.
pub(super) fn first<'a>(site: &Site, sharing: &'a Sharing) -> Option<(&'a String, String)> {
    let mut general = Rule::of_site(site.limits.max_nodes, site.limits.max_duration);
    general.limits.insert(Measure::Horizon, site.limits.horizon.0.into());
    sharing.rules.iter().find_map(|(name, rule)| {
        let others = sharing.rules.iter().filter(|(other, _)| *other != name);
        let mut others =
            others.map(|(name, rule)| (name.as_str(), rule)).chain([(SITE_LIMITS, &general)]);
        others.find_map(|(other_name, other)| {
            let measure = *rule.limits.keys().find(|&&measure| undercuts(other, rule, measure))?;
            // The looser one has a use once the other is lifted.
            let is_lifted = |rules: &std::collections::BTreeSet<String>| {
                rules.contains(other_name) && !rules.contains(name)
            };
            if !binds_all_of(other, rule, sharing)
                || sharing.exemptions.values().any(|it| is_lifted(&it.rules))
            {
                return None;
            }
            let (table, remedy) = match other_name {
                SITE_LIMITS => (SITE_LIMITS.into(), "raise that one, or make a rule of it"),
                _ => (
                    format!("rules.{other_name}"),
                    "change one, or give that one except_users or except_projects",
                ),
            };
            let [own, lower] = [rule, other].map(|it| measure.in_words(it.limits[&measure]));
            let promise = if rule.asks_lead { "asks a lead above" } else { "allows" };
            let cause = format!(
                "rules.{name}.{measure} {promise} {own}, which contradicts {table}.{measure}: that \
                 holds the same people to {lower} at the same times; {remedy}"
            );
            Some((name, cause))
        })
    })
}

/// Whether the figure of `rule` is out of reach for those whom `other` binds too.
fn undercuts(other: &Rule, rule: &Rule, measure: Measure) -> bool {
    let (Some(&lower), own) = (other.limits.get(&measure), rule.limits[&measure]) else {
        return false;
    };
    let is_lower = match (other.asks_lead, rule.asks_lead) {
        (true, false) => false,
        (false, true) => lower <= own,
        _ => lower < own,
    };
    is_lower
        && (other.when.is_none() || other.when == rule.when)
        && (!measure.is_budget() || other.every == rule.every)
        && (other.per == rule.per
            || other.per == Per::Site
            || other.per == Per::User && measure.is_of_one_booking())
}

fn binds_all_of(other: &Rule, rule: &Rule, sharing: &Sharing) -> bool {
    let (Names { users, projects }, except) = (&rule.only, &other.except);
    if rule.only.is_empty() {
        return other.only.is_empty()
            && except.users.is_subset(&rule.except.users)
            && except.projects.is_subset(&rule.except.projects);
    }
    let has =
        |project: &UserName, user: &UserName| sharing.projects[project].members.contains(user);
    let is_named = users.is_subset(&other.only.users) && projects.is_subset(&other.only.projects);
    (other.only.is_empty() || is_named)
        && users.is_disjoint(&except.users)
        && projects.is_disjoint(&except.projects)
        && !users.iter().any(|user| except.projects.iter().any(|project| has(project, user)))
        && !projects.iter().any(|project| except.users.iter().any(|user| has(project, user)))
}
