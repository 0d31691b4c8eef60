//! Every way to say no, each with its rule and its remedy.

use itertools::Itertools;

use crate::network::NetworkRefusal;
use crate::{Amount, Interval, Placement, ReservationId, Seconds, Signal, Status, Time, UserName};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error, strum::IntoStaticStr)]
#[strum(serialize_all = "SCREAMING_SNAKE_CASE")]
pub enum Refusal {
    #[error("a booking needs at least one {0}; ask for 1 or more")]
    NothingAsked(&'static str),
    #[error("the {what} {time} is in the past (it is now {now}); give a later time")]
    InThePast { what: &'static str, time: Time, now: Time },
    #[error(
        "the window from {after} to {by} is shorter than the duration, {duration}; widen the \
             window or shorten the booking"
    )]
    WindowTooShort { after: Time, by: Time, duration: Seconds },
    #[error("the end {end} is not after the start, {start}; give a later end, or cancel")]
    EndsBeforeStart { start: Time, end: Time },
    #[error("{0} cannot come with {1}; leave one out")]
    Excluded(&'static str, &'static str),
    #[error("a range is of whole nodes, from the least to the most; write it like 4-8")]
    BadRange,
    #[error("no one {0} has enough nodes that match; ask for fewer, or let them differ in it")]
    NoGroupLargeEnough(String),
    #[error("a booking recurs at most {} times; ask for fewer", crate::Recurrence::MOST)]
    TooManyOccurrences,
    #[error("it lasts longer than a {0}, so its occurrences would overlap; shorten it")]
    OverlapsItself(crate::Every),
    #[error("{}", crate::series::in_words(clashes, *others))]
    Clashes { clashes: Vec<crate::Clash>, others: u32 },
    #[error("the booking {0}")]
    CannotResize(&'static str),
    #[error(
        "of the {wanted} more that this needs, {free} matching nodes are free until the booking's \
         end; ask for fewer, or shorten it first"
    )]
    TooFewFree { wanted: u32, free: u32 },
    #[error(
        "best effort may not keep a node awake here (booking.best_effort_wakes), and too few are \
         on anyway for that long; ask for less, or book firmly"
    )]
    KeepsAwake,
    #[error("there is no webhook {0:?}; `eridis webhook list` shows them")]
    UnknownWebhook(String),
    #[error("a booking in pieces {0}")]
    NotDivisible(&'static str),
    #[error("the site has no node {name:?}; {}", hint(nearest))]
    UnknownNode { name: String, nearest: Option<String> },
    #[error("no node has the label {label:?}; {}", hint(nearest))]
    UnknownLabel { label: String, nearest: Option<String> },
    #[error("too many {unit} requested: {asked}, where {pool} {available}; ask for fewer")]
    TooLarge { asked: u32, available: u64, unit: &'static str, pool: &'static str },
    #[error(
        "no matching node has {0}; ask for less, or for whole nodes (`eridis nodes` lists them)"
    )]
    SliceTooLarge(Amount),
    #[error("{0}")]
    NoSuchNodes(&'static str),
    #[error("the site has no environment {name:?}; {}", match known.is_empty() {
        true => "it offers none, so leave that out".into(),
        false => format!("choose from {}", listed(known)),
    })]
    UnknownEnvironment { name: String, known: Vec<String> },
    #[error("the site has no profile {0:?}; `eridis profile list` shows those that exist")]
    UnknownProfile(String),
    #[error(
        "the site has no {0} series; choose another objective, or ask an operator to set grid.{0}"
    )]
    NoSeries(Signal),
    #[error("a slowdown {0}; leave it out")]
    CannotSlow(&'static str),
    #[error("there is no agent {0:?}; `eridis agent list` shows those that exist")]
    UnknownAgent(String),
    #[error("there can be at most {limit} {what}; remove some first")]
    TooMany { what: &'static str, limit: usize },
    #[error(
        "this needs {}, {why}; use other nodes or another time, or ask an operator",
        listed(nodes)
    )]
    SetAside { nodes: Vec<String>, why: String },
    #[error("no other node that meets the terms is free in place of {0}; try again later")]
    NoReplacement(String),
    #[error("reservation {id} belongs to {owner}, and only they can agree to other nodes")]
    NeedsConsent { id: ReservationId, owner: UserName },
    #[error("there is no maintenance {0:?}; `eridis maintenance list` shows those that exist")]
    UnknownMaintenance(String),
    #[error("{0}; ask for fewer nodes, or for another time")]
    PowerCap(Box<crate::Overdraw>),
    #[error(
        "{name} is capped at {} W (power_caps), and draws {} W with nothing booked; raise the cap",
        cap.watts(),
        floor.watts()
    )]
    CapTooLow { name: String, cap: crate::Milliwatts, floor: crate::Milliwatts },
    #[error(
        "under the new site {overdraw}; first move or cancel some of the reservations {}, or let \
         the cap begin later",
        listed(reservations)
    )]
    CapBooked { overdraw: Box<crate::Overdraw>, reservations: Vec<ReservationId> },
    #[error("a request id has 1 to 128 printable ASCII characters; choose another")]
    BadRequestId,
    #[error(
        "the request id {request_id:?} made reservation {id}, which asked for something else; \
             use a new id for a new request"
    )]
    RequestIdReused { request_id: String, id: ReservationId },

    #[error("the terms cannot be met: {}", no_room(counter_offer))]
    NoRoom { counter_offer: Box<Placement> },
    #[error("the terms cannot be met: {why}")]
    #[strum(serialize = "NO_ROOM")]
    LatePlan { why: String, counter_offer: Box<Placement> },
    #[error(
        "deploying an environment then would wipe work that is suspended on those nodes; choose \
         another time or other nodes"
    )]
    SuspendedWork,
    #[error("another booking needs those nodes; the latest possible end is {latest_end}")]
    Conflict { latest_end: Time },
    #[error(
        "too few nodes are free then, and their next free start, {next_start}, would end past limits.horizon; ask for fewer, or for a shorter time"
    )]
    BookedUp { next_start: Time },
    #[error(
        "so many nodes cannot wake before {ready_at} (power.wake_rate); start then, or ask for fewer"
    )]
    WakeRate { ready_at: Time },
    #[error(
        "bookings must end within {horizon} (limits.horizon), which is by {latest}; ask for an \
             earlier time or a shorter booking"
    )]
    BeyondHorizon { horizon: Seconds, latest: Time },
    #[error("{0}")]
    OverLimit(Box<crate::rules::Excess>),
    #[error(transparent)]
    #[strum(transparent)]
    Rule(#[from] crate::rules::RuleRefusal),
    #[error(
        "you have {limit} unanswered offers, which is the limit (limits.max_holds); confirm or \
             decline one, or let it expire"
    )]
    TooManyHolds { limit: u32 },
    /// The manager answers this with a [`crate::federation::Negotiation`].
    #[error("this site cannot meet the terms without its peers")]
    NeedsPeers,
    #[error("other bookings took the nodes first; try again")]
    Overtaken,
    #[error("{0}")]
    NotAgreed(String),
    #[error("it names no border (network.borders), so no path crosses it")]
    NoBorders,
    #[error("nonsense ({0})")]
    Nonsense(&'static str),
    #[error(transparent)]
    #[strum(transparent)]
    Peer(#[from] crate::PeerRefusal),
    #[error(transparent)]
    #[strum(transparent)]
    Network(#[from] NetworkRefusal),
    #[error(transparent)]
    #[strum(transparent)]
    Vm(#[from] crate::vm::VmRefusal),

    /// Also said of a reservation that is over and has left memory: see
    /// [`crate::State::decide_over`].
    #[error("there is no reservation {0}; `eridis list` shows those that exist")]
    UnknownReservation(ReservationId),
    #[error("the offer {0} has expired; reserve again")]
    HoldExpired(ReservationId),
    #[error("reservation {id} is {status}; {remedy}")]
    WrongState { id: ReservationId, status: Status, remedy: &'static str },
    #[error("reservation {id} belongs to {owner}; only they or an operator can change it")]
    NotOwner { id: ReservationId, owner: UserName },
    #[error("only an operator may do this; ask one, or use an operator's token")]
    NotOperator,

    #[error(
        "a user name has up to 64 letters, digits and . _ - @, and starts with a letter or a \
             digit; choose another"
    )]
    BadUserName,
    #[error(
        "the user {0} exists already; choose another name, or run `eridis user token {0}` for \
             a new token"
    )]
    UserExists(UserName),
    #[error("there is no user {0:?}; `eridis user list` shows those that exist")]
    UnknownUser(UserName),
    #[error("{name} still has the reservations {}; cancel them first", listed(reservations))]
    UserHasBookings { name: UserName, reservations: Vec<ReservationId> },
    #[error("{0} is the only operator; add another one first")]
    LastOperator(UserName),
    #[error("the user {0} is disabled; an operator can run `eridis user enable {0}`")]
    UserDisabled(UserName),
    #[error(
        "the name {0} is or was another user's here; if that is you, ask an operator to run \
         `eridis user connect {0}`"
    )]
    NameTaken(UserName),
    #[error("{0} signs in through the site's identity provider; change the password there")]
    NotLocal(UserName),
    #[error("there is not exactly one such token; `eridis token list` shows their ids")]
    UnknownToken,
    #[error("a token's name is one line of 1 to {longest} characters; say what it is for")]
    BadTokenName { longest: usize },
    #[error(
        "the new site removes or shrinks {}, which the reservations {} need; cancel them \
             first, or keep those nodes",
        listed(nodes),
        listed(reservations)
    )]
    NodesBooked { nodes: Vec<String>, reservations: Vec<ReservationId> },
}

/// What a client can do about a refusal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RefusalKind {
    /// The request is wrong, whatever is booked.
    Invalid,
    NotFound,
    AlreadyExists,
    Denied,
    /// It goes past a limit of the site.
    Limit,
    /// It does not fit what is booked now.
    Precondition,
}

impl Refusal {
    /// A stable name for programs, such as `NO_ROOM`.
    pub fn reason(&self) -> &'static str {
        if let Self::OverLimit(excess) = self { excess.reason() } else { self.into() }
    }

    /// For a list of conflicts, in which there is no counter-offer to take.
    pub fn in_brief(&self) -> String {
        match self {
            Self::NoRoom { counter_offer } if counter_offer.traffic.is_none() => {
                match &counter_offer.explanation.capped {
                    Some(overdraw) => overdraw.to_string(),
                    None => format!("the nodes are not free before {}", counter_offer.booked.start),
                }
            }
            _ => self.to_string(),
        }
    }

    /// Whether the same would be said of any later start.
    pub(crate) fn is_too_far_ahead(&self) -> bool {
        matches!(self, Self::BeyondHorizon { .. })
            || matches!(self, Self::OverLimit(excess) if excess.bars_all_later())
    }

    pub fn kind(&self) -> RefusalKind {
        use Refusal::*;
        match self {
            NothingAsked(_) | InThePast { .. } | WindowTooShort { .. } | EndsBeforeStart { .. } => {
                RefusalKind::Invalid
            }
            UnknownNode { .. } | UnknownLabel { .. } | TooLarge { .. } | SliceTooLarge(_) => {
                RefusalKind::Invalid
            }
            NoSuchNodes(_) | BadRequestId | BadUserName | UnknownEnvironment { .. } => {
                RefusalKind::Invalid
            }
            Peer(refusal) => refusal.kind(),
            Network(refusal) => refusal.kind(),
            Vm(refusal) => refusal.kind(),
            NeedsPeers | NoBorders | Overtaken | NotAgreed(_) => RefusalKind::Precondition,
            NoReplacement(_) | CapBooked { .. } => RefusalKind::Precondition,
            NeedsConsent { .. } => RefusalKind::Denied,
            UnknownMaintenance(_) => RefusalKind::NotFound,
            PowerCap(_) => RefusalKind::Limit,
            CapTooLow { .. } => RefusalKind::Invalid,
            Nonsense(_) => RefusalKind::Invalid,
            Excluded(..) | BadRange | NoGroupLargeEnough(_) | CannotResize(_) => {
                RefusalKind::Invalid
            }
            TooManyOccurrences | OverlapsItself(_) => RefusalKind::Invalid,
            Clashes { .. } | TooFewFree { .. } | KeepsAwake => RefusalKind::Precondition,
            NotDivisible(_) => RefusalKind::Invalid,
            SuspendedWork | LatePlan { .. } => RefusalKind::Precondition,
            NoSeries(_) | CannotSlow(_) => RefusalKind::Invalid,
            UserDisabled(_) | NameTaken(_) => RefusalKind::Denied,
            NotLocal(_) => RefusalKind::Precondition,
            UnknownToken | UnknownWebhook(_) => RefusalKind::NotFound,
            BadTokenName { .. } => RefusalKind::Invalid,
            TooMany { .. } => RefusalKind::Limit,
            BookedUp { .. } | SetAside { .. } | WakeRate { .. } => RefusalKind::Precondition,
            UnknownReservation(_) | UnknownUser(_) | UnknownProfile(_) | UnknownAgent(_) => {
                RefusalKind::NotFound
            }
            RequestIdReused { .. } | UserExists(_) => RefusalKind::AlreadyExists,
            NotOwner { .. } | NotOperator => RefusalKind::Denied,
            BeyondHorizon { .. } | OverLimit(_) | TooManyHolds { .. } => RefusalKind::Limit,
            Rule(refusal) => refusal.kind(),
            NoRoom { .. } | Conflict { .. } | HoldExpired(_) | WrongState { .. } => {
                RefusalKind::Precondition
            }
            UserHasBookings { .. } | LastOperator(_) | NodesBooked { .. } => {
                RefusalKind::Precondition
            }
        }
    }
}

fn no_room(counter_offer: &Placement) -> String {
    let Interval { start, end } = counter_offer.interval();
    if let Some(overdraw) = &counter_offer.explanation.capped {
        return format!("{overdraw}; the earliest possible start is {start}, ending {end}");
    }
    let lacking = match &counter_offer.traffic {
        Some(traffic) if traffic.held_by_max_rate => {
            return format!(
                "the maximum rate is too low to send it all in time, so raise that or allow longer; \
                 the earliest possible end is {end}, starting at {start}"
            );
        }
        Some(_) if counter_offer.claims.is_empty() => {
            return format!(
                "no path has enough room within them; the earliest possible end is {end}, starting \
                 at {start}"
            );
        }
        Some(_) => "the nodes and a path",
        None => "enough nodes",
    };
    format!(
        "no start within them has {lacking} free and ready for the whole duration; the earliest \
         possible start is {start}, ending {end}"
    )
}

fn hint(nearest: &Option<String>) -> String {
    match nearest {
        Some(nearest) => format!("did you mean {nearest}?"),
        None => "`eridis nodes` lists the nodes and their labels".into(),
    }
}

pub(crate) fn listed(items: &[impl std::fmt::Display]) -> String {
    const SHOWN: usize = 20;
    let shown = items.iter().take(SHOWN).join(", ");
    match items.len().saturating_sub(SHOWN) {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}
