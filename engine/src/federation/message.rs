//! What managers say to each other. No message is ever passed on, so a request cannot loop.

use serde::{Deserialize, Serialize};

use super::path_round::span;
use super::{Guest, Holding, Leg, LoanKey, Passage, Quote, Survey};
use crate::network::{Condition, Demand, Flow, Path, RateStep};
use crate::vm::VmTerms;
use crate::{Estimate, Interval, Labels, Objective, ReservationId, Seconds, Size, Status, Time};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Message {
    /// Asks what the lender could give at each start from `first` to `last`, if it were asked to
    /// hold it within `margin`.
    Enquiry {
        want: Want,
        first: Time,
        last: Time,
        margin: Seconds,
        objective: Objective,
    },
    /// Asks the same of the lender's network.
    Survey {
        survey: Survey,
        margin: Seconds,
    },
    /// Asks it to hold a part, for no longer than `until`. If the user has said yes already, it is
    /// not one of the unanswered offers that a limit counts.
    Hold {
        key: LoanKey,
        portion: Portion,
        until: Time,
        is_accepted: bool,
    },
    /// Asks which nodes a hold would get, for a counter-offer that is only shown.
    Preview {
        want: Want,
        start: Time,
    },
    Order(Order),
    Report(Box<Report>),
    /// Asks how a running part is doing. It changes nothing on either side.
    Inspect(LoanKey),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Answer {
    Quote(Quote),
    Passages(Vec<Passage>),
    /// To a preview.
    Nodes(Vec<String>),
    /// To a hold, an order or an inspection.
    Report(Box<Report>),
    /// To the same: the lender has no such part, or no longer.
    Gone,
    /// To a report.
    Noted,
    Refused(String),
}

/// Terms, in words that mean the same at every site.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Want {
    pub size: Size,
    /// The lender's nodes to choose from. Empty for any.
    pub among: Vec<String>,
    pub labels: Labels,
    pub duration: Seconds,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub vms: Option<Box<VmTerms>>,
}

impl Want {
    /// Of nodes or VMs. A slice counts as a node.
    pub(super) fn count(&self) -> u32 {
        self.vms.as_ref().map_or(super::node_round::count(self.size), |vms| vms.count)
    }
}

/// One site's share of a booking, with its times fixed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Portion {
    Nodes {
        want: Want,
        start: Time,
    },
    /// Of a path. Every leg carries the same steps, of which there is at least one.
    Leg {
        routers: [String; 2],
        demand: Demand,
        steps: Vec<RateStep>,
    },
}

impl Portion {
    pub(super) fn interval(&self) -> Interval {
        match self {
            Self::Nodes { want, start } => Interval::lasting(*start, want.duration),
            Self::Leg { steps, .. } => span(steps),
        }
    }

    /// What is known of it until it is held.
    pub(super) fn as_quoted(&self, estimate: Estimate) -> Holding {
        let (count, leg) = match self {
            Self::Nodes { want, .. } => (want.count(), None),
            Self::Leg { routers, steps, .. } => {
                let (routers, links) =
                    (routers.iter().map(|it| it.as_str().into()).collect(), Vec::new());
                let flow = Flow { path: Path { routers, links }, steps: steps.clone() };
                (0, Some(Leg { flow, condition: Condition::AsBooked }))
            }
        };
        let (status, end, nodes) = (Status::Offered, self.interval().end, Vec::new());
        Holding {
            sequence: 0,
            status,
            end,
            count,
            nodes,
            leg,
            estimate,
            receipt: None,
            entrance: None,
        }
    }
}

/// How the home wants a part to be.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Order {
    pub key: LoanKey,
    /// Of two orders, the one with the higher number is the later.
    pub sequence: u64,
    /// `None` if the hold never became part of a reservation.
    pub booking: Option<ReservationId>,
    pub wish: Wish,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Wish {
    /// The user has yet to answer.
    Held,
    Confirmed {
        end: Time,
        guests: Vec<Guest>,
    },
    Closed(Status),
}

/// How a part is at its lender.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Report {
    pub key: LoanKey,
    pub booking: Option<ReservationId>,
    /// The number of the last order that was obeyed.
    pub heard: u64,
    pub start: Time,
    pub hold_until: Option<Time>,
    pub holding: Holding,
    /// Why the end that was last ordered could not be had.
    pub refusal: Option<String>,
    pub notices: Vec<String>,
    /// For an inspection: the hostlists of nodes that are not ready, each with the reason.
    pub unready: Vec<(String, String)>,
}
