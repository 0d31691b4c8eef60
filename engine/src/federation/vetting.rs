//! Bounds on all that a peer says, so that nonsense reaches neither the arithmetic nor a user.

use std::collections::BTreeSet;

use super::passage::{MOST_PASSAGES, MOST_STEPS};
use super::quote::{MOST_OPENINGS, MOST_RATES};
use super::{
    Answer, Guest, Holding, Leg, Message, Order, Passage, Portion, Quote, Report, Survey, Tariff,
    Want, Wish,
};
use crate::network::{Demand, Flow, RateStep};
use crate::user::MOST_KEYS;
use crate::vm::VmTerms;
use crate::{
    Estimate, Footprint, GridRate, Interval, Millijoules, Rate, Receipt, Refusal, Reservation,
    Seconds, Size, Status, Time, is_valid_name, is_valid_peer_name,
};

const MOST_NODES: u32 = 1_000_000;
/// A gigawatt for a century.
const MOST_ENERGY: Millijoules = Millijoules(1_000_000_000_000 * Seconds::CENTURY.0 as i128);
const MOST_RATE: u64 = 1_000_000_000_000;
const LONGEST_NAME: usize = 300;
const LONGEST_LINE: usize = 4_000;
const LONGEST_TEXT: usize = 600;
const MOST_NOTICES: usize = 20;

impl Message {
    pub(super) fn vetted(self, now: Time) -> Result<Self, Refusal> {
        match &self {
            Self::Enquiry { want, first, last, margin, .. } => {
                want.vet()?;
                check("a time", is_time(*first) && is_time(*last) && first <= last)?;
                check("a margin", is_margin(*margin))?;
            }
            Self::Survey { survey: Survey { demand, duration, window, .. }, margin } => {
                vet_demand(demand, *duration)?;
                check(
                    "a time",
                    is_time(window.start) && is_time(window.end) && !window.is_empty(),
                )?;
                check("a margin", is_margin(*margin))?;
            }
            Self::Hold { portion, until, .. } => {
                portion.vet()?;
                check("a time", is_time(*until))?;
                check("a hold that has lapsed already", *until > now)?;
            }
            Self::Preview { want, start } => want.vet().and(check("a time", is_time(*start)))?,
            Self::Inspect(_) => {}
            Self::Order(order) => match &order.wish {
                Wish::Held => {}
                Wish::Confirmed { end, guests } => {
                    check("a time", is_time(*end))?;
                    check("a team", guests.len() <= Reservation::LARGEST_TEAM + 1)?;
                    check("a user", guests.iter().all(is_guest))?;
                }
                Wish::Closed(status) => check("a state", !status.is_live())?,
            },
            Self::Report(report) => return Ok(Self::Report(report.clone().vetted()?)),
        }
        Ok(self)
    }
}

impl Answer {
    /// Also checks that it answers what was `asked`.
    pub fn vetted(self, asked: &Message) -> Result<Self, Refusal> {
        match (asked, self) {
            (_, Self::Refused(why)) => Ok(Self::Refused(printable(&why))),
            (Message::Enquiry { first, last, .. }, Self::Quote(quote)) => {
                quote.vet(*first, *last).map(|()| Self::Quote(quote))
            }
            (Message::Survey { survey, .. }, Self::Passages(passages)) => {
                check("too many paths", passages.len() <= MOST_PASSAGES)?;
                for Passage { routers, room, added, .. } in &passages {
                    check("a router's name", routers.iter().all(|name| is_line(name)))?;
                    check("an energy", is_change(*added))?;
                    let is_within =
                        room.iter().all(|(step, _)| step.overlap(survey.window) == Some(*step));
                    check("a rate", room.len() <= MOST_STEPS && is_profile(room) && is_within)?;
                }
                Ok(Self::Passages(passages))
            }
            (Message::Preview { want, .. }, Self::Nodes(nodes)) => {
                vet_nodes(&nodes, want.count()).map(|()| Self::Nodes(nodes))
            }
            (Message::Hold { key, portion, .. }, Self::Report(report)) => {
                check("another part", report.key == *key && portion.is_held_by(&report))?;
                match report.holding.status {
                    Status::Offered => report.vetted().map(Self::Report),
                    _ => Ok(Self::Gone),
                }
            }
            (Message::Order(Order { key, .. }) | Message::Inspect(key), Self::Report(report)) => {
                check("another part", report.key == *key)?;
                report.vetted().map(Self::Report)
            }
            (Message::Hold { .. } | Message::Order(_) | Message::Inspect(_), Self::Gone) => {
                Ok(Self::Gone)
            }
            (Message::Report(_), Self::Noted) => Ok(Self::Noted),
            _ => Err(Refusal::Nonsense("the answer to another question")),
        }
    }
}

impl Portion {
    fn vet(&self) -> Result<(), Refusal> {
        match self {
            Self::Nodes { want, start } => want.vet().and(check("a time", is_time(*start))),
            Self::Leg { demand, steps, .. } => {
                check("a rate", !steps.is_empty() && is_profile(steps))?;
                vet_demand(demand, self.interval().length())
            }
        }
    }

    fn is_held_by(&self, Report { start, holding, .. }: &Report) -> bool {
        let is_same = match (self, &holding.leg) {
            (Self::Nodes { want, .. }, None) => {
                let named: BTreeSet<_> = want.among.iter().collect();
                let is_named = |node| named.is_empty() || named.contains(node);
                holding.count == want.count() && holding.nodes.iter().all(is_named)
            }
            (Self::Leg { steps, .. }, Some(leg)) => holding.count == 0 && leg.flow.steps == *steps,
            _ => false,
        };
        is_same && Interval::new(*start, holding.end) == self.interval()
    }
}

fn vet_demand(demand: &Demand, duration: Seconds) -> Result<(), Refusal> {
    let is_sound = match demand {
        Demand::Circuit(rate) => *rate <= Rate::MOST,
        Demand::Transfer { max_rate, .. } => max_rate.iter().all(|&(time, rate)| {
            (Time::LONG_AGO..Time::NEVER).contains(&time)
                && (Rate::ZERO..=Rate::MOST).contains(&rate)
        }),
    };
    check("a rate", is_sound && (Seconds::ZERO..=Seconds::CENTURY).contains(&duration))?;
    demand.check(duration)
}

impl Want {
    fn vet(&self) -> Result<(), Refusal> {
        check("a size", !matches!(self.size, Size::NodesWithCores(_)))?;
        if let Some(vms) = &self.vms {
            let mut names = [&vms.flavor, &vms.normal].into_iter().chain(&vms.image);
            check("a name", names.all(|name| is_plain(name, "._-")))?;
            let is_sized = matches!(self.size, Size::Slice(_));
            check("a count", is_sized && (1..=VmTerms::MOST).contains(&vms.count))?;
        }
        check("a duration", (Seconds(1)..=Seconds::CENTURY).contains(&self.duration))
    }
}

impl Quote {
    fn vet(&self, first: Time, last: Time) -> Result<(), Refusal> {
        check("too long a quote", self.openings.len().max(self.ceilings.len()) <= MOST_OPENINGS)?;
        check("a count", self.stock <= MOST_NODES)?;
        check("a time", (first..=Time::NEVER).contains(&self.complete_until))?;
        for opening in &self.openings {
            let (from, to) = (opening.first, opening.last);
            check("a time", first <= from && from <= to && to <= last && is_time(to))?;
            check("a count", (1..=MOST_NODES).contains(&opening.count))?;
            check(
                "an energy",
                is_energy(opening.running) && opening.added.into_iter().all(is_change),
            )?;
        }
        if let Some(Tariff { rates, .. }) = &self.tariff {
            let is_rate = |&(time, rate): &(Time, GridRate)| {
                is_time(time) && rate.0.unsigned_abs() <= MOST_RATE
            };
            let is_series = rates.iter().all(is_rate) && rates.is_sorted_by_key(|(time, _)| time);
            check("a tariff", is_series && (1..=MOST_RATES).contains(&rates.len()))?;
        }
        check("a time", self.ceilings.iter().all(|it| is_time(it.first) && is_time(it.last)))
    }
}

impl Report {
    fn vetted(mut self: Box<Self>) -> Result<Box<Self>, Refusal> {
        let Holding { end, count, nodes, leg, estimate, receipt, entrance, .. } = &self.holding;
        check("a time", [self.start, *end].into_iter().chain(self.hold_until).all(is_time))?;
        vet_nodes(nodes, *count)?;
        if let Some(Leg { flow: Flow { path, steps }, .. }) = leg {
            check("a path", path.routers.iter().chain(&path.links).all(|name| is_line(name)))?;
            check("a rate", is_profile(steps))?;
        }
        let Estimate { running, switching, added, footprint } = *estimate;
        check("a footprint", is_footprint(footprint))?;
        check("an energy", is_energy(running) && is_energy(switching) && is_change(added))?;
        check("a receipt", receipt.as_ref().is_none_or(is_receipt))?;
        if let Some(entrance) = entrance {
            // Users paste it into a shell.
            check("an address", entrance.address.as_deref().is_none_or(|it| is_plain(it, "._-:")))?;
            check("a site's name", entrance.guests_of.as_deref().is_none_or(is_valid_peer_name))?;
        }
        self.refusal = self.refusal.as_deref().map(printable);
        self.notices = self.notices.iter().take(MOST_NOTICES).map(|it| printable(it)).collect();
        self.unready.truncate(MOST_NOTICES);
        for (nodes, why) in &mut self.unready {
            (*nodes, *why) = (printable(nodes), printable(why));
        }
        Ok(self)
    }
}

fn vet_nodes(nodes: &[String], count: u32) -> Result<(), Refusal> {
    check("a count", count <= MOST_NODES && nodes.len() == count as usize)?;
    check("a node's name", nodes.iter().all(|name| is_plain(name, "._-")))
}

fn check(what: &'static str, is_sound: bool) -> Result<(), Refusal> {
    if is_sound { Ok(()) } else { Err(Refusal::Nonsense(what)) }
}

fn is_time(time: Time) -> bool {
    (Time(0) - Seconds::CENTURY..=Time(0) + Seconds::CENTURY * 80).contains(&time)
}

fn is_margin(margin: Seconds) -> bool {
    (Seconds::ZERO..=Seconds::MINUTE).contains(&margin)
}

fn is_profile(steps: &[RateStep]) -> bool {
    let is_step = |&(step, rate): &RateStep| {
        is_time(step.start)
            && is_time(step.end)
            && !step.is_empty()
            && (Rate(1)..=Rate::MOST).contains(&rate)
    };
    steps.iter().all(is_step) && steps.is_sorted_by(|(one, _), (next, _)| one.end <= next.start)
}

fn is_line(text: &str) -> bool {
    text.len() <= LONGEST_LINE && !text.contains(char::is_control)
}

fn is_energy(energy: Millijoules) -> bool {
    (Millijoules::ZERO..=MOST_ENERGY).contains(&energy)
}

fn is_change(energy: Millijoules) -> bool {
    is_energy(Millijoules(energy.0.saturating_abs()))
}

fn is_receipt(&Receipt { interval, energy, measured, coverage_ppm, footprint }: &Receipt) -> bool {
    let is_interval =
        is_time(interval.start) && is_time(interval.end) && interval.start <= interval.end;
    is_interval
        && is_footprint(footprint)
        && is_energy(energy)
        && is_energy(measured)
        && measured <= energy
        && coverage_ppm <= 1_000_000
}

fn is_guest(guest: &Guest) -> bool {
    is_valid_name(&guest.name) && guest.keys.len() <= MOST_KEYS
}

fn is_plain(text: &str, signs: &str) -> bool {
    (1..=LONGEST_NAME).contains(&text.len())
        && !text.starts_with('-')
        && text.chars().all(|letter| letter.is_ascii_alphanumeric() || signs.contains(letter))
}

fn is_footprint(Footprint { carbon, cost, .. }: Footprint) -> bool {
    let most = MOST_ENERGY.0.unsigned_abs() * u128::from(MOST_RATE);
    carbon.into_iter().chain(cost).all(|figure| figure.impact.0.unsigned_abs() <= most)
}

fn printable(text: &str) -> String {
    let letters = text.chars().map(|letter| if letter.is_control() { ' ' } else { letter });
    letters.take(LONGEST_TEXT).collect()
}
