//! The ways to say no to a peer, or about one.

use super::PeerName;
use crate::refusal::listed;
use crate::{Refusal, RefusalKind, Seconds, Time};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error, strum::IntoStaticStr)]
#[strum(serialize_all = "SCREAMING_SNAKE_CASE")]
pub enum PeerRefusal {
    #[error("there is no peer {name:?}; {}", match known.is_empty() {
        true => "this site has none, and `eridis peer invite` links one".into(),
        false => format!("choose from {}", listed(known)),
    })]
    UnknownPeer { name: String, known: Vec<PeerName> },
    #[error(
        "a peer's name has up to 64 letters, digits and . _ -, and starts with a letter or a \
         digit; choose another"
    )]
    BadPeerName,
    #[error("the name {0} is that of this site or of one of its peers; choose another")]
    PeerNameTaken(PeerName),
    #[error("that site is already listed as {0}, and a peer keeps its name; leave the name out")]
    PeerNamed(PeerName),
    #[error("{0} has removed this site; only a new `eridis peer invite` links the two again")]
    PeerLeft(PeerName),

    #[error("an invitation can be valid for 1s to {0}; give a duration in that range")]
    BadValidity(Seconds),
    #[error("the invitation is not known there; ask for a new one from `eridis peer invite`")]
    UnknownInvitation,
    #[error("the invitation expired at {0}; ask for a new one from `eridis peer invite`")]
    InvitationExpired(Time),
    #[error(
        "the invitation has been used, and works only once; ask for a new one from `eridis peer \
         invite`"
    )]
    InvitationUsed,

    #[error("the two sites are not linked; `eridis peer invite` links them")]
    NotAPeer,
    #[error("its operator has yet to approve this site, with `eridis peer approve {0}`")]
    NotApproved(PeerName),
    #[error("it does not lend {0}; its operator can change that under [lending]")]
    NotLent(String),
    #[error("it has no node {0:?}; `eridis peer list` names those that it lends")]
    NoSuchNodeThere(String),
    #[error(
        "{asked} is longer than the {limit} that it lends for ({key}); shorten the booking or ask \
         that site's operator"
    )]
    TooLongThere { asked: Seconds, limit: Seconds, key: String },
    #[error("its operator takes the part back at {0}; only they can give it a later end")]
    TakenBack(Time),
    /// The sites that are left have too few nodes.
    #[error("{why}. The other sites have {available} of the {asked} asked for")]
    LenderRefused { why: String, asked: u32, available: u64 },
}

impl PeerRefusal {
    pub(crate) fn kind(&self) -> RefusalKind {
        use PeerRefusal::*;
        match self {
            UnknownPeer { .. } | UnknownInvitation => RefusalKind::NotFound,
            BadPeerName | BadValidity(_) | NoSuchNodeThere(_) | LenderRefused { .. } => {
                RefusalKind::Invalid
            }
            PeerNameTaken(_) | PeerNamed(_) => RefusalKind::AlreadyExists,
            PeerLeft(_) | InvitationExpired(_) | InvitationUsed => RefusalKind::Precondition,
            TooLongThere { .. } => RefusalKind::Limit,
            TakenBack(_) | NotAPeer | NotApproved(_) | NotLent(_) => RefusalKind::Denied,
        }
    }
}

impl Refusal {
    /// With a remedy that a user of another site can follow.
    pub(crate) fn for_borrower(self) -> Self {
        match self {
            Self::UnknownNode { name, .. } => PeerRefusal::NoSuchNodeThere(name).into(),
            Self::OverLimit(excess) if excess.limit.measure == crate::rules::Measure::Duration => {
                let [asked, limit] = [excess.asked, excess.limit.most].map(|it| Seconds(it as i64));
                let key = excess.limit.key.to_string();
                PeerRefusal::TooLongThere { asked, limit, key }.into()
            }
            other => other,
        }
    }
}
