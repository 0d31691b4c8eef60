//! What the engine is told, and what it decides.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::network::{Failure, Setting};
use crate::replan::Sweep;
use crate::{
    Agent, Amendment, Cause, Identity, Millijoules, NodeSet, Outlook, Placement, Profile, Receipt,
    Reservation, ReservationId, Role, Signal, Site, Status, Terms, Time, Token, TokenDigest, User,
    UserChange, UserName,
};

#[derive(Clone, Debug, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Command {
    /// Decides the next step that time alone has made due, if any.
    Tick,
    /// Sending the same `request_id` again gives the same reservation and no event.
    Reserve {
        terms: Terms,
        on_offer: OnOffer,
        request_id: Option<String>,
    },
    /// Books every occurrence of `terms`, or none. Its reservation is the first.
    Recur {
        terms: Terms,
        recurrence: crate::Recurrence,
        on_offer: OnOffer,
        request_id: Option<String>,
    },
    /// What agents have just reported of a running booking's nodes.
    SeeUse {
        id: ReservationId,
        seen: crate::Sighting,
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
    User {
        name: UserName,
        change: UserChange,
    },
    /// A provider vouches for `identity`. It becomes the user `name`, unless it has a user already.
    Recognise {
        identity: Identity,
        name: UserName,
        /// `None` if the provider has no say in it.
        role: Option<Role>,
    },
    AddKey {
        name: UserName,
        key: String,
    },
    RemoveKey {
        name: UserName,
        key: String,
    },
    MapAccount {
        name: UserName,
        account: Option<String>,
    },
    /// Enrolling a name again replaces its token.
    EnrolAgent {
        name: String,
        nodes: NodeSet,
        resident: bool,
        token: TokenDigest,
    },
    /// Records whether an agent enforces access.
    AgentEnforces {
        name: String,
        enforces: bool,
    },
    RemoveAgent {
        name: String,
    },
    Nodes {
        nodes: NodeSet,
        change: NodeChange,
    },
    Run(crate::run::RunCommand),
    Vm(crate::vm::VmCommand),
    SeeSlurm(Box<crate::SlurmView>),
    Peers(crate::PeerCommand),
    Notices(crate::notices::NoticeCommand),
    Backup(crate::BackupStep),
    Federation(crate::federation::FederationCommand),
    /// Takes a link out of service, and re-routes its bookings. `None` puts it back.
    SetLink {
        link: String,
        failure: Option<Failure>,
    },
    /// While paused nothing is switched off. Nodes still wake for bookings.
    PausePower(bool),
    /// Puts a measured profile in force, until the site changes its own of that name.
    SetProfile {
        name: String,
        profile: Option<Profile>,
    },
    SetOutlook {
        signal: Signal,
        outlook: Arc<Outlook>,
    },
    /// Adds to the record of a reservation that is over.
    Amend {
        id: ReservationId,
        amendment: Amendment,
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

#[derive(Clone, Debug, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Change {
    Confirm,
    Decline,
    /// These two are a lead's answers to a booking that awaits approval.
    Approve,
    /// With the reason, which may be empty.
    Reject(String),
    Cancel,
    /// Ends a running booking now.
    Release,
    /// Extends or shortens.
    EndAt(Time),
    Resize(crate::Resize),
    /// What is not given stays as it is, if it can.
    Move {
        timing: Option<crate::Timing>,
        onto: Option<NodeSet>,
    },
    /// Also cancels the later occurrences of its series.
    CancelOnward,
    /// The owner agrees to other nodes in place of those that are out of service.
    ReplaceNodes,
    /// Slurm has left these nodes to the booking, empty.
    HandOver(NodeSet),
    AddTeammate(UserName),
    RemoveTeammate(UserName),
    /// Records the exit status of the booking's command, and releases it.
    CommandEnded(i32),
    /// Leaves a notice for the owner.
    Notice(String),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum NodeChange {
    /// The nodes take no new booking and get no orders, and the bookings in the way are mended.
    SetAside {
        kind: crate::OutageKind,
        reason: String,
    },
    /// Sets them aside for a time.
    Maintain {
        reason: String,
        during: crate::Interval,
    },
    /// Only time does this, to the window of that number.
    BeginMaintenance(u64),
    EndMaintenance(u64),
    Restore,
    /// A node with a real driver sleeps only after this was set. Waking or a start unsets it.
    MaySleep(bool),
    /// Planned asleep, but really on.
    FoundOn,
    /// Planned suspended, but really off.
    FoundOff,
    /// The node sleeps only by being switched off, until it next passes a wake test.
    CannotSuspend,
    WakeTested,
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
    Approved {
        id: ReservationId,
        by: UserName,
    },
    /// Swaps all that is booked at once.
    Changed {
        id: ReservationId,
        placement: Box<Placement>,
    },
    /// Frees its claims for the moves of one decision, among which is its own.
    Lifted(ReservationId),
    Moved {
        id: ReservationId,
        placement: Box<Placement>,
        cause: Cause,
        saving: Millijoules,
    },
    /// Follows the placement that its owner asked for.
    TermsChanged {
        id: ReservationId,
        terms: Box<Terms>,
    },
    /// A running booking goes on without these nodes.
    GivenBack {
        id: ReservationId,
        nodes: NodeSet,
    },
    /// A best-effort booking has given way, and gets its end back if room is freed.
    CutShort {
        id: ReservationId,
        wanted_end: Time,
    },
    /// A request on the waiting list, which has just been placed, becomes an offer.
    SlotOffered {
        id: ReservationId,
        hold_until: Time,
        approval: Option<Box<crate::rules::Approval>>,
    },
    VacancyTried(crate::waiting_list::Vacancy),
    UseSeen {
        id: ReservationId,
        activity: Box<crate::Activity>,
    },
    /// Re-planning has looked at some bookings.
    Swept(Sweep),
    TeamChanged {
        id: ReservationId,
        team: Vec<UserName>,
    },
    Noticed {
        id: ReservationId,
        text: String,
    },
    CommandEnded {
        id: ReservationId,
        exit_status: i32,
    },
    /// The new progress of some tasks, by their numbers.
    RunAdvanced {
        id: ReservationId,
        tasks: Vec<(usize, crate::run::Progress)>,
    },
    /// Also for each further piece.
    Started(ReservationId),
    /// A piece is over, and another is to come.
    Suspended(ReservationId),
    /// Brings a receipt up to date, before its booking or a neighbour on the same node ends.
    Accounted {
        id: ReservationId,
        receipt: Receipt,
    },
    Closed {
        id: ReservationId,
        status: Status,
    },
    /// The clean-up time after a closed reservation is over.
    Cleaned(ReservationId),
    /// For a reservation that has left memory, so only a store has anything to do.
    Amended {
        id: ReservationId,
        amendment: Amendment,
    },
    /// A host has said that a VM runs.
    VmRan {
        vm: crate::vm::VmId,
        address: Option<String>,
    },
    HypervisorSet {
        host: crate::NodeId,
        state: crate::vm::Hypervisor,
    },
    /// Consolidation has looked for a host to empty.
    VmsReviewed,
    /// The nodes begin to shut down or to suspend.
    Slept(NodeSet, crate::Depth),
    /// The nodes begin to boot or to resume.
    Woke(NodeSet),
    NodesChanged {
        nodes: NodeSet,
        change: NodeChange,
    },
    /// All that can be done for a reservation whose nodes go out of service has been.
    Mended(ReservationId),
    SlurmSeen(Box<crate::SlurmView>),
    HandedOver {
        id: ReservationId,
        nodes: NodeSet,
    },
    /// By the number of the part, routers first.
    NetworkSwitched(Vec<(usize, Setting)>),
    LinkSet {
        link: usize,
        failure: Option<Failure>,
    },
    /// All that could be done for a reservation after a link failed, or came back, has been.
    RerouteTried(ReservationId),
    PowerPaused(bool),
    Peers(crate::PeerEvent),
    Notices(crate::notices::NoticeEvent),
    Backup(crate::BackupStep),
    Federation(crate::federation::FederationEvent),
    /// A lender has said how its part stands.
    Borrowed {
        id: ReservationId,
        part: Box<crate::federation::Part>,
    },
    /// The home of a loan has given an order.
    Lent {
        id: ReservationId,
        loan: Box<crate::federation::Loan>,
    },
    SiteApplied(Box<Site>),
    ProfileSet {
        name: String,
        profile: Option<Profile>,
    },
    OutlookSet {
        signal: Signal,
        outlook: Arc<Outlook>,
    },
    /// `None` removes the agent.
    AgentSet {
        name: String,
        agent: Option<Agent>,
    },
    /// Added or changed.
    UserSet {
        name: UserName,
        user: Box<User>,
    },
    TokenIssued {
        name: UserName,
        token: Token,
    },
    TokensRevoked {
        name: UserName,
        tokens: Vec<TokenDigest>,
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
            Self::VmRan { vm, .. } => Some(vm.reservation),
            Self::Confirmed(id)
            | Self::Approved { id, .. }
            | Self::Changed { id, .. }
            | Self::Borrowed { id, .. }
            | Self::Lent { id, .. }
            | Self::Moved { id, .. }
            | Self::TermsChanged { id, .. }
            | Self::GivenBack { id, .. }
            | Self::SlotOffered { id, .. }
            | Self::UseSeen { id, .. }
            | Self::HandedOver { id, .. }
            | Self::TeamChanged { id, .. }
            | Self::Noticed { id, .. }
            | Self::CommandEnded { id, .. }
            | Self::RunAdvanced { id, .. }
            | Self::Started(id)
            | Self::Suspended(id)
            | Self::Accounted { id, .. }
            | Self::Closed { id, .. } => Some(*id),
            _ => None,
        }
    }
}
