//! What is asked for, and what is booked.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{Amount, Explanation, Interval, Labels, Millijoules, NodeSet, Seconds, Time, UserName};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ReservationId(pub u64);

impl fmt::Display for ReservationId {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(out)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Size {
    /// This many whole nodes.
    Nodes(u32),
    /// Whole nodes, enough to have this many cores together.
    NodesWithCores(u32),
    /// Part of one node.
    Slice(Amount),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Timing {
    /// As soon as possible.
    Earliest {
        after: Option<Time>,
    },
    At(Time),
    /// Any start from `after` that ends by `by`.
    Window {
        after: Option<Time>,
        by: Time,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Terms {
    pub size: Size,
    /// The nodes to choose from, if the user named any.
    pub among: Option<NodeSet>,
    pub labels: Labels,
    pub duration: Seconds,
    pub timing: Timing,
    /// Whether the start may change, within `timing`, after it is confirmed.
    pub movable: bool,
}

impl Terms {
    /// Terms that accept any node, and a start that stays as offered.
    pub fn new(size: Size, duration: Seconds, timing: Timing) -> Self {
        Self { size, among: None, labels: Labels::new(), duration, timing, movable: false }
    }
}

/// How much of each node a claim takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Share {
    Whole,
    Slice(Amount),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Claim {
    pub nodes: NodeSet,
    pub share: Share,
    pub interval: Interval,
}

/// The parts of `claims` that `others` do not already cover.
pub(crate) fn uncovered(claims: &[Claim], others: &[Claim]) -> Vec<Claim> {
    others.iter().fold(claims.to_vec(), |parts, other| {
        parts.into_iter().flat_map(|part| part.without(other)).collect()
    })
}

impl Claim {
    fn without(self, other: &Claim) -> Vec<Claim> {
        let Self { ref nodes, share, interval } = self;
        let common = nodes.intersection(&other.nodes);
        match interval.overlap(other.interval) {
            Some(overlap) if share == other.share && !common.is_empty() => [
                (nodes.without(&common), interval),
                (common.clone(), Interval::new(interval.start, overlap.start)),
                (common, Interval::new(overlap.end, interval.end)),
            ]
            .into_iter()
            .filter(|(nodes, interval)| !nodes.is_empty() && !interval.is_empty())
            .map(|(nodes, interval)| Claim { nodes, share, interval })
            .collect(),
            _ => vec![self],
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub enum Status {
    Offered,
    Scheduled,
    Active,
    Finished,
    Declined,
    Expired,
    Cancelled,
}

impl Status {
    /// Whether the reservation holds capacity.
    pub fn is_live(self) -> bool {
        matches!(self, Self::Offered | Self::Scheduled | Self::Active)
    }
}

/// Modelled from the nodes' profiles, at the full load of what is booked.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Estimate {
    /// The booking's part of what its nodes draw while it runs.
    pub running: Millijoules,
    /// The boots, shutdowns and idle time that it causes on each side.
    pub switching: Millijoules,
    /// How much the site's whole plan rises by. This is what the planner minimises.
    pub added: Millijoules,
}

impl Estimate {
    pub fn energy(self) -> Millijoules {
        self.running + self.switching
    }
}

/// The booking's part of what its nodes drew while it was active, modelled from their profiles.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Receipt {
    /// Empty if the booking never became active, because no manager ran between its start and end.
    pub interval: Interval,
    pub energy: Millijoules,
}

/// Where and when a request would run, and why.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Placement {
    /// Never empty.
    pub claims: Vec<Claim>,
    pub estimate: Estimate,
    pub explanation: Explanation,
}

impl Placement {
    pub fn interval(&self) -> Interval {
        span(&self.claims)
    }

    pub fn nodes(&self) -> NodeSet {
        self.claims.iter().map(|claim| &claim.nodes).collect()
    }
}

/// From the first start to the last end.
pub(crate) fn span(claims: &[Claim]) -> Interval {
    claims.iter().fold(Interval::new(Time::NEVER, Time::LONG_AGO), |span, claim| {
        Interval::new(span.start.min(claim.interval.start), span.end.max(claim.interval.end))
    })
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reservation {
    pub id: ReservationId,
    pub owner: UserName,
    pub status: Status,
    pub terms: Terms,
    pub placement: Placement,
    pub requested_at: Time,
    pub request_id: Option<String>,
    /// Set while the reservation is an offer.
    pub hold_until: Option<Time>,
    /// Runs from the start. It is final once the reservation is no longer live.
    pub receipt: Option<Receipt>,
}

impl Reservation {
    pub fn interval(&self) -> Interval {
        self.placement.interval()
    }

    pub fn nodes(&self) -> NodeSet {
        self.placement.nodes()
    }
}
