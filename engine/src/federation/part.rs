//! What a reservation keeps of other sites: the parts that it borrows, or the loan that it is.

use std::collections::BTreeMap;
use std::ops::Add;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::network::{Condition, Flow, Path, Traffic};
use crate::{
    Estimate, Interval, Millijoules, PeerName, Placement, Receipt, Reservation, ReservationId,
    Seconds, Status, Time,
};

/// Where a request may be served. By default here first, and then at any peer.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sites {
    /// The only peers that may lend, each with its nodes to choose from if the user named any. To
    /// leave the home site out, [`crate::Terms::among`] is empty.
    pub peers: Option<BTreeMap<PeerName, Vec<String>>>,
    /// All of the nodes must be at one site.
    pub single: bool,
}

impl Sites {
    pub(crate) fn is_any(&self) -> bool {
        *self == Self::default()
    }
}

/// Names a part between its two sites. The home draws a new one for each hold that it asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct LoanKey(pub u64);

/// What one peer lends to a booking.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Part {
    pub site: PeerName,
    pub key: LoanKey,
    /// The lender took it back, and the booking ran on without it.
    pub withdrawn: bool,
    /// Whether a path passes it before the home's own network. Parts are in the order of the path.
    pub precedes_home: bool,
    pub holding: Holding,
}

/// A part, as its lender last described it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Holding {
    /// Of two descriptions, the one with the higher number is the later.
    pub sequence: u64,
    pub status: Status,
    pub end: Time,
    /// Of nodes or VMs.
    pub count: u32,
    /// As the lender names them, with one for each VM. Empty in a counter-offer, if the lender did not say.
    pub nodes: Vec<String>,
    pub leg: Option<Leg>,
    pub estimate: Estimate,
    pub receipt: Option<Receipt>,
    pub entrance: Option<Entrance>,
}

/// The way through one site's network.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Leg {
    /// The path that it has now, with all of its steps.
    pub flow: Flow,
    pub condition: Condition,
}

impl Leg {
    pub(super) fn of(placement: &Placement) -> Option<Self> {
        let Traffic { flows, condition, .. } = placement.traffic.as_deref()?;
        let steps = flows.iter().flat_map(|flow| flow.steps.clone()).collect();
        Some(Self { flow: Flow { path: flows.last()?.path.clone(), steps }, condition: *condition })
    }

    fn at_site(&self, site: &str) -> Self {
        let mut leg = self.clone();
        let Path { routers, links } = &mut leg.flow.path;
        routers.iter_mut().chain(links).for_each(|name| *name = format!("{name}@{site}").into());
        leg
    }
}

/// How guests log in to the first node of a part.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Entrance {
    /// `None` if only the lender's own network would know the node by its name.
    pub address: Option<String>,
    /// What the lender calls the home site, if the node makes accounts for its guests.
    pub guests_of: Option<PeerName>,
}

/// What a lender keeps beside the reservation that it has made for a peer.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Loan {
    pub key: LoanKey,
    /// The reservation at home, while that is known and must be told of changes.
    pub booking: Option<ReservationId>,
    /// The number of the last order that was obeyed.
    pub(super) heard: u64,
    /// The end that was last agreed.
    pub(super) end: Time,
    /// The end that an operator here has brought forward, which the home cannot put back.
    pub(super) latest_end: Option<Time>,
    /// Why the end in the last order could not be had.
    pub(super) refusal: Option<String>,
    /// The owner, and then the teammates. Nobody while the owner is disabled.
    pub guests: Vec<Guest>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Guest {
    /// At their home site.
    pub name: String,
    /// SSH public keys.
    pub keys: Vec<String>,
}

/// What a lender calls a user of `home`. No name of its own users starts with `@`.
pub fn guest_name(home: &str, user: &str) -> String {
    format!("@{home}/{user}")
}

impl Part {
    /// Each is `name@site`.
    pub fn node_names(&self) -> impl Iterator<Item = String> {
        self.holding.nodes.iter().dedup().map(|node| format!("{node}@{}", self.site))
    }

    pub fn node_count(&self) -> u32 {
        let Holding { count, nodes, .. } = &self.holding;
        if nodes.is_empty() { *count } else { nodes.iter().dedup().count() as u32 }
    }

    /// Takes in a description, unless it is out of date. Says whether it did.
    pub(crate) fn update(&mut self, holding: Holding) -> bool {
        let revives = holding.status.is_live() && !self.holding.status.is_live();
        let is_news = holding.sequence > self.holding.sequence && !revives;
        if is_news {
            self.holding = holding;
        }
        is_news
    }

    /// The lender's receipt, less the time between the booking's `end` and its hearing of that.
    pub fn charged(&self, end: Time) -> Option<Receipt> {
        let mut receipt = self.holding.receipt?;
        let whole = receipt.interval;
        // A prompt message can still arrive in the next second.
        if whole.end > end + Seconds(1) {
            receipt.interval.end = end.max(whole.start);
            let [kept, all] = [receipt.interval, whole].map(|it| i128::from(it.length().0));
            let Receipt { energy, measured, footprint, .. } = &mut receipt;
            let impacts = footprint.carbon.iter_mut().chain(&mut footprint.cost);
            for figure in impacts.map(|it| &mut it.impact.0).chain([&mut energy.0, &mut measured.0])
            {
                *figure = *figure / all.max(1) * kept + *figure % all.max(1) * kept / all.max(1);
            }
        }
        Some(receipt)
    }

    /// The lender's, or until that comes, the estimate for the time that the booking `ran`.
    pub fn receipt(&self, booked: Interval, mut ran: Interval) -> Receipt {
        let Holding { estimate, end, .. } = self.holding;
        ran.end = ran.end.min(end).max(ran.start);
        let energy = estimate.running.0 * i128::from(ran.length().0);
        let modelled = Millijoules(energy / i128::from((end - booked.start).0.max(1)));
        self.charged(booked.end).unwrap_or(Receipt::modelled(ran, modelled))
    }
}

impl Placement {
    /// Those that the booking still has.
    pub fn borrowed(&self) -> impl Iterator<Item = &Part> {
        self.parts.iter().filter(|part| !part.withdrawn)
    }

    /// Here and at other sites. A slice counts as a node.
    pub fn node_count(&self) -> u32 {
        self.nodes().len() + self.borrowed().map(Part::node_count).sum::<u32>()
    }

    /// Here and at other sites.
    pub fn whole_estimate(&self) -> Estimate {
        // A share of nothing has no footprint, which must not make that of the whole unknown.
        let own = Some(self.estimate).filter(|own| own.energy() != Millijoules::ZERO);
        let shares = own.into_iter().chain(self.borrowed().map(|part| part.holding.estimate));
        let sum = shares.reduce(|sum, share| Estimate {
            running: sum.running + share.running,
            switching: sum.switching + share.switching,
            added: sum.added + share.added,
            footprint: sum.footprint + share.footprint,
        });
        sum.unwrap_or(self.estimate)
    }

    /// The legs of a path that crosses other sites, joined, in the condition of the worst of them.
    pub fn whole_path(&self) -> Option<Leg> {
        let borrowed = |precedes_home| {
            let parts = self.parts.iter().filter(move |part| part.precedes_home == precedes_home);
            parts.filter_map(|part| Some(part.holding.leg.as_ref()?.at_site(&part.site)))
        };
        let own = Leg::of(self).filter(|_| !self.parts.is_empty());
        let steps = own.as_ref().map(|own| own.flow.steps.clone());
        let mut whole =
            borrowed(true).chain(own).chain(borrowed(false)).reduce(|mut whole, leg| {
                whole.flow.path.routers.extend(leg.flow.path.routers);
                whole.flow.path.links.extend(leg.flow.path.links);
                whole.condition = whole.condition.max(leg.condition);
                whole
            })?;
        whole.flow.steps = steps.unwrap_or(whole.flow.steps);
        Some(whole)
    }

    /// Only the lender of a part can speak for it.
    pub(crate) fn amend_part(&mut self, news: Part) {
        let mut parts = self.parts.iter_mut();
        if let Some(part) = parts.find(|part| (&part.site, part.key) == (&news.site, news.key)) {
            part.update(news.holding);
        }
    }
}

impl Reservation {
    /// Whether another site has agreed to its start, which therefore never moves.
    pub fn spans_sites(&self) -> bool {
        self.loan.is_some() || !self.placement.parts.is_empty()
    }

    pub(crate) fn set_part(&mut self, new: &Part) {
        for part in self.placement.parts.iter_mut().filter(|part| part.site == new.site) {
            let has_other_nodes =
                part.holding.nodes != new.holding.nodes || part.withdrawn != new.withdrawn;
            self.revision += u32::from(has_other_nodes);
            part.clone_from(new);
        }
    }

    /// Adds the part of every lender to `own`, which is that of this site's nodes.
    pub fn whole_receipt(&self, own: Receipt) -> Receipt {
        if self.placement.parts.is_empty() {
            return own;
        }
        let parts = self.placement.parts.iter();
        let parts =
            parts.map(|part| (part.receipt(self.interval(), own.interval), part.holding.count));
        let shares: Vec<_> = [(own, self.nodes().len())].into_iter().chain(parts).collect();
        let (mut node_time, mut covered) = (0, 0);
        for (share, nodes) in &shares {
            let time = i128::from(share.interval.length().0) * i128::from(*nodes);
            node_time += time;
            covered += time * i128::from(share.coverage_ppm);
        }
        let shares = || shares.iter().map(|(share, _)| share);
        let drawing = shares().filter(|share| share.energy != Millijoules::ZERO);
        Receipt {
            interval: own.interval,
            energy: shares().map(|share| share.energy).sum(),
            measured: shares().map(|share| share.measured).sum(),
            coverage_ppm: (covered / node_time.max(1)) as u32,
            footprint: drawing.map(|share| share.footprint).reduce(Add::add).unwrap_or_default(),
        }
    }
}
