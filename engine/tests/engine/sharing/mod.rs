//! Projects, rules, approval, the hook and credits. Time 0 is a Thursday's midnight.

mod approval;
mod credits;
mod oracle;
mod properties;
mod rules;

use std::collections::BTreeSet;

use eridis_engine::rules::*;
use eridis_engine::*;

use crate::lab::*;

const DAY: i64 = 24 * HOUR;

fn names(list: &str) -> BTreeSet<UserName> {
    list.split_whitespace().map(Into::into).collect()
}

/// Each limit is in its own unit.
fn rule(limits: &[(Measure, i64)]) -> Rule {
    let limits = limits.iter().map(|&(measure, most)| (measure, i128::from(most) * measure.unit()));
    Rule { limits: limits.collect(), ..Rule::default() }
}

fn by_day(rule: Rule) -> Rule {
    Rule { when: Some(When::During("day".into())), ..rule }
}

/// The project `p` has `a`, `b` and the lead `lead`. The period `day` is 9 to 17 on weekdays.
fn shared(mut site: Site, rules: impl IntoIterator<Item = Rule>) -> Site {
    let project = Project { members: names("a b lead"), leads: names("lead"), ..<_>::default() };
    let days = std::array::from_fn(|day| Vec::from_iter((day < 5).then_some((9 * 60, 17 * 60))));
    site.sharing.projects.insert("p".into(), project);
    site.sharing.periods.insert("day".into(), Period { days });
    site.sharing.rules = (1..).map(|number| format!("r{number}")).zip(rules).collect();
    site
}

/// With `lead`, and `c` who is in no project.
fn open(site: Site) -> Lab {
    let mut lab = Lab::new(site);
    for name in ["c", "lead"] {
        let token = TokenDigest([name.as_bytes()[0]; 32]);
        let add = Command::AddUser { name: name.into(), role: Role::User, token };
        lab.run(&Actor::System, add).unwrap();
    }
    lab
}

fn ruled(rules: impl IntoIterator<Item = Rule>) -> Lab {
    open(shared(site(8, Policy::AlwaysOn), rules))
}

fn book_as(lab: &mut Lab, name: &str, terms: Terms) -> Result<Reservation, Refusal> {
    lab.reserve(name, terms, OnOffer::Confirm)
}

fn change_as(lab: &mut Lab, name: &str, of: &Reservation, change: Change) -> Result<(), Refusal> {
    lab.run(&user(name), Command::Change { id: of.id, change }).map(drop)
}

fn move_to(start: i64) -> Change {
    Change::Move { timing: Some(Timing::At(Time(start))), onto: None }
}

fn daily(terms: Terms, times: Option<u32>) -> Command {
    let zone = jiff::tz::TimeZone::UTC;
    let recurrence = Recurrence { every: Every::Day, times, zone, skips_conflicts: true };
    Command::Recur { terms, recurrence, on_offer: OnOffer::Confirm, request_id: None }
}

fn link_lyon(lab: &mut Lab) {
    let card = Card { id: SiteId([1; 32]), site_name: "lyon".into(), addresses: Vec::new() };
    lab.run(&Actor::System, Command::Peers(PeerCommand::Link { card, name: None })).unwrap();
}

fn lend(lab: &mut Lab, terms: Terms) -> Result<Option<ReservationId>, Refusal> {
    let reserve = Command::Reserve { terms, on_offer: OnOffer::Confirm, request_id: None };
    lab.run(&Actor::Peer("lyon".into()), reserve)
}

/// Lets nobody have the first node for more than two hours.
#[derive(Debug)]
struct SparesFirstNode;

impl Hook for SparesFirstNode {
    fn ask(&self, _: &str, question: &Question) -> Result<(), RuleRefusal> {
        match Self::allows(question.placement) {
            true => Ok(()),
            false => Err(RuleRefusal::HookRefused("spare it".into())),
        }
    }
}

impl SparesFirstNode {
    fn allows(placement: &Placement) -> bool {
        let mut claims = placement.claims.iter();
        placement.length().0 <= 2 * HOUR || !claims.any(|claim| claim.nodes.contains(NodeId(0)))
    }
}
