//! What goes into a node's state machine, and what comes out.

use eridis_devices::{Abilities, Power};
use eridis_engine::{Depth, NodeChange, Outage, PowerState, ReservationId, Seconds, Time};
use serde::{Deserialize, Serialize};

/// A real power driver, with the times that the site gives it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Driver {
    pub abilities: Abilities,
    pub force_off: bool,
    pub timeout: Seconds,
    pub boot: Seconds,
    pub shutdown: Seconds,
    pub suspend: Seconds,
    pub resume: Seconds,
    /// The node has an address that can be probed.
    pub probed: bool,
}

/// What the plan says of a node, but is too costly to work out for every step.
pub trait Plan {
    /// Why the node should be on or off.
    fn reason(&self) -> String;
    /// When the node would next be woken.
    fn wake_time(&self) -> Option<Time>;
}

/// All that is known of a node at one instant, besides what its own calls found.
pub struct Facts<'a> {
    pub now: Time,
    pub planned: PowerState,
    pub plan: &'a dyn Plan,
    /// Why no node may be switched off at present.
    pub ban: Option<&'static str>,
    pub aside: Option<Outage>,
    /// Slurm may be switching the node, so it gets no order at all.
    pub slurm_may_switch: bool,
    pub may_sleep: bool,
    pub wake_tested: bool,
    /// Those that have the node now, or so soon that it must be on.
    pub bookings: Vec<Booking>,
    /// An agent is enrolled to run on the node.
    pub has_agent: bool,
    /// Whether that agent enforces access, as it last said.
    pub enforces: Option<bool>,
    /// That agent's last report, however old.
    pub report: Option<Report>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Booking {
    pub id: ReservationId,
    pub active: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Report {
    pub at: Time,
    /// The agent is connected, and this is recent.
    pub live: bool,
    pub boot_id: String,
    /// Why the node is not healthy.
    pub fault: Option<String>,
    /// What keeps the node in use.
    pub in_use: Option<String>,
    pub may_shut_down: bool,
    /// The bookings whose users are let in. `None` if the agent does not enforce access.
    pub open: Option<Vec<ReservationId>>,
    /// What a booking that is not open yet waits for.
    pub preparing: Option<String>,
    pub cleaning: Option<Cleaning>,
}

/// The clean-up after a booking, which is not confirmed yet.
#[derive(Clone, Debug)]
pub struct Cleaning {
    pub detail: String,
    pub failed: bool,
}

impl Facts<'_> {
    pub(super) fn planned_asleep(&self) -> bool {
        self.planned.is_asleep()
    }

    pub(super) fn planned_suspended(&self) -> bool {
        self.planned_asleep() && self.planned.depth() == Some(Depth::Suspend)
    }

    pub(super) fn live_report(&self) -> Option<&Report> {
        self.report.as_ref().filter(|report| report.live)
    }

    pub(super) fn heard_after(&self, time: Time) -> bool {
        self.live_report().is_some_and(|report| report.at > time)
    }

    pub(super) fn active(&self) -> impl Iterator<Item = ReservationId> {
        self.bookings.iter().filter(|booking| booking.active).map(|booking| booking.id)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Action {
    /// A node has one call at a time, until it is given the [`Outcome`].
    Call(Call),
    Tell(NodeChange),
    Log(Happening, String),
    /// The end of a cycle that was asked for.
    Cycled(Result<Cycle, String>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Call {
    /// Reads the switch, and probes the node's address.
    Look {
        read: bool,
        probe: bool,
    },
    /// Has the agent check afresh that the node is unused, and set the wake alarm.
    Check(Sleep),
    /// Like `Check`, and has the agent shut the node down.
    Halt(Sleep),
    /// Like `Check`, and has the agent suspend the node.
    Suspend(Sleep),
    /// Has the switch shut the node down gracefully.
    ShutDown,
    Cut,
    Wake,
    Resume,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Sleep {
    pub alarm: Option<Time>,
    /// The booking that is a test of this very shutdown, and so does not keep the node in use.
    pub test: Option<ReservationId>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    Seen {
        power: Option<Result<Power, String>>,
        answers: bool,
    },
    Done,
    /// The order was certainly not carried out.
    Refused(String),
    /// The order may or may not have been carried out.
    Failed(String),
}

/// What the power log says of a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Happening {
    ShutDown,
    Cut,
    Off,
    Wake,
    On,
    KeptOn,
    Fault,
    SetAside,
    Restored,
    Paused,
    Resumed,
    Tested,
    Suspend,
    Suspended,
    WakeFromSuspend,
}

impl Happening {
    /// What begins `state`.
    pub fn leading_to(state: PowerState) -> Self {
        match state {
            PowerState::Stopping => Self::ShutDown,
            PowerState::Off => Self::Off,
            PowerState::Booting => Self::Wake,
            PowerState::On => Self::On,
            PowerState::Suspending => Self::Suspend,
            PowerState::Suspended => Self::Suspended,
            PowerState::Resuming => Self::WakeFromSuspend,
        }
    }

    /// The state that a node is in from then on.
    pub fn state(self) -> Option<PowerState> {
        match self {
            Self::ShutDown => Some(PowerState::Stopping),
            Self::Off => Some(PowerState::Off),
            Self::Wake => Some(PowerState::Booting),
            Self::On => Some(PowerState::On),
            Self::Suspend => Some(PowerState::Suspending),
            Self::Suspended => Some(PowerState::Suspended),
            Self::WakeFromSuspend => Some(PowerState::Resuming),
            _ => None,
        }
    }
}

/// When each state of one shutdown and boot began.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cycle {
    pub stopping: Time,
    pub off: Time,
    pub booting: Time,
    pub on: Time,
}
