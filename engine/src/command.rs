//! What the engine is told, and what it decides.

use serde::{Deserialize, Serialize};

use crate::{
    Claim, Estimate, NodeSet, Receipt, Reservation, ReservationId, Role, Site, Status, Terms, Time,
    TokenDigest, UserName,
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Command {
    /// Decides the next step that time alone has made due, if any.
    Tick,
    /// Sending the same `request_id` again gives the same reservation and no event.
    Reserve {
        terms: Terms,
        on_offer: OnOffer,
        request_id: Option<String>,
    },
    /// Repeating a change that has been made gives no event.
    Change {
        id: ReservationId,
        change: Change,
    },
    ApplySite(Box<Site>),
    AddUser {
        name: UserName,
        role: Role,
        token: TokenDigest,
    },
    /// Revokes the user's tokens and gives them this one.
    ReplaceToken {
        name: UserName,
        token: TokenDigest,
    },
    RemoveUser {
        name: UserName,
    },
    /// The system clock jumped. No running booking ends and no node sleeps until it is confirmed.
    DoubtClock,
    /// Takes `now` as true, even if it is before the engine's clock.
    ConfirmClock,
}

/// The answer that comes with a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnOffer {
    /// Holds the offer, or the counter-offer, and lists alternatives.
    Hold,
    /// Confirms an offer that meets the terms. A counter-offer is [`crate::Refusal::NoRoom`].
    Confirm,
    ConfirmEvenIfLate,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    Confirm,
    Decline,
    Cancel,
    /// Ends a running booking now.
    Release,
    /// Extends or shortens.
    EndAt(Time),
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Decision {
    pub events: Vec<Event>,
    /// The reservation that the command was about. After a repeated request it may be long over.
    pub reservation: Option<ReservationId>,
}

/// A decision, as the journal keeps it. Applying one never plans anything.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Event {
    /// Offered, or scheduled at once.
    Booked(Box<Reservation>),
    Confirmed(ReservationId),
    Changed {
        id: ReservationId,
        claims: Vec<Claim>,
        estimate: Estimate,
    },
    Started(ReservationId),
    /// Brings a receipt up to date, before its booking or a neighbour on the same node ends.
    Accounted {
        id: ReservationId,
        receipt: Receipt,
    },
    Closed {
        id: ReservationId,
        status: Status,
    },
    /// The nodes begin to shut down.
    Slept(NodeSet),
    /// The nodes begin to boot.
    Woke(NodeSet),
    SiteApplied(Box<Site>),
    UserAdded {
        name: UserName,
        role: Role,
    },
    TokenIssued {
        name: UserName,
        token: TokenDigest,
    },
    TokensRevoked {
        name: UserName,
    },
    UserRemoved {
        name: UserName,
    },
    ClockDoubted,
    ClockConfirmed,
}

impl Event {
    /// The reservation whose record this event changes.
    pub fn reservation(&self) -> Option<ReservationId> {
        match self {
            Self::Booked(reservation) => Some(reservation.id),
            Self::Confirmed(id)
            | Self::Changed { id, .. }
            | Self::Started(id)
            | Self::Accounted { id, .. }
            | Self::Closed { id, .. } => Some(*id),
            _ => None,
        }
    }
}
