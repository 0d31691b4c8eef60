//! Whether a node is ready, when it is set aside, and when it returns.

use eridis_devices::Power;
use eridis_engine::{NodeChange, OutageKind, PowerState, ReservationId, Seconds};

use super::{Action, Driver, Happening, Phase, Step};

/// A node must be unhealthy for this long to be set aside, and healthy for this long to return.
const STEADY: Seconds = Seconds(15);
/// For a node that has no driver to give it a timeout.
pub const DEFAULT_TIMEOUT: Seconds = Seconds(5 * 60);

/// A node's state, as monitoring sees it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Presence {
    /// It has not been reached yet.
    #[default]
    Unknown,
    /// It has neither an agent nor a power driver.
    Unwatched,
    Ready,
    Stopping,
    Asleep,
    Waking,
    /// It is off, and the plan has it on.
    Off,
    NotReady,
    SetAside,
}

impl Presence {
    /// Whether all is as Eridis means it to be.
    pub fn is_fine(self) -> bool {
        matches!(self, Self::Unwatched | Self::Ready | Self::Stopping | Self::Asleep | Self::Waking)
    }

    /// Of a node that does just as the plan says.
    pub fn planned(state: PowerState) -> Self {
        match state {
            PowerState::On => Self::Ready,
            PowerState::Stopping | PowerState::Suspending => Self::Stopping,
            PowerState::Off | PowerState::Suspended => Self::Asleep,
            PowerState::Booting | PowerState::Resuming => Self::Waking,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Condition {
    pub presence: Presence,
    /// How the node is known to be ready, or why it is not.
    pub detail: String,
    /// Why a node that is on and has no booking may not sleep.
    pub kept_on: Option<String>,
    /// What is wrong with its switch.
    pub fault: Option<String>,
    /// The active bookings that can use it now.
    pub ready_for: Vec<ReservationId>,
    /// What any other active booking waits for.
    pub waiting_for: String,
}

/// Why a node is not ready.
pub(super) struct Flaw {
    pub text: String,
    kind: FlawKind,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum FlawKind {
    Failed,
    Unhealthy,
    /// It may mend within the timeout.
    Slow,
    /// It matters only once a booking waits for the node.
    Silent,
}

impl Step<'_> {
    /// The node itself gives a sign of life.
    pub(super) fn is_heard(&self) -> bool {
        match self.node.phase {
            _ if !self.facts.has_agent => self.node.probe_answers,
            // A report from before the order may be from before the shutdown.
            Phase::Waking(orders) => self.facts.heard_after(orders.first),
            Phase::Off { since } => self.facts.heard_after(since),
            _ => self.facts.live_report().is_some(),
        }
    }

    /// Nothing can tell whether the node is on.
    pub(super) fn is_blind(&self, driver: Driver) -> bool {
        !self.facts.has_agent && !driver.probed && !driver.abilities.read
    }

    pub(super) fn answers(&self) -> bool {
        let Some(driver) = self.node.driver else { return self.is_heard() };
        let driver = self.node.in_force(driver);
        match self.node.phase {
            _ if self.node.seen == Some(Power::Off) => false,
            Phase::Waking(_) if driver.abilities.read && self.node.looked.is_none() => false,
            _ if self.facts.has_agent || driver.probed => self.is_heard(),
            // A BMC says On long before the node has booted.
            Phase::Waking(orders) if !orders.taken || self.now < orders.last + driver.boot => false,
            _ => self.node.seen == Some(Power::On) || !driver.abilities.read,
        }
    }

    pub(super) fn evidence(&self) -> &'static str {
        match self.node.driver {
            Some(driver) if self.is_blind(driver) => "it was woken, and nothing checks it",
            Some(driver) if !self.facts.has_agent && driver.probed => "its address answers",
            Some(_) if !self.facts.has_agent => "its switch says on, and nothing else checks it",
            _ => "its agent answers, and finds it healthy",
        }
    }

    pub(super) fn contradiction(&self) -> Option<String> {
        (self.node.seen == Some(Power::Off) && self.is_heard()).then(|| {
            "its switch says off while the node answers; check that the switch is this node's"
                .into()
        })
    }

    /// Of a node that should be on.
    pub(super) fn flaw(&self) -> Option<Flaw> {
        let flaw = |kind, text| Some(Flaw { text, kind });
        if !self.answers() {
            return match &self.node.failure {
                Some(failure) => flaw(FlawKind::Failed, failure.clone()),
                None => flaw(FlawKind::Silent, self.silence()),
            };
        }
        let report = self.facts.live_report()?;
        match (&report.fault, &report.cleaning) {
            (Some(fault), _) => flaw(FlawKind::Unhealthy, format!("unhealthy: {fault}")),
            (_, Some(cleaning)) if cleaning.failed => {
                flaw(FlawKind::Failed, format!("its clean-up failed: {}", cleaning.detail))
            }
            (_, Some(cleaning)) => {
                flaw(FlawKind::Slow, format!("its clean-up is not done: {}", cleaning.detail))
            }
            (None, None) => None,
        }
    }

    fn silence(&self) -> String {
        let probed = self.node.driver.is_some_and(|driver| driver.probed);
        match (self.node.seen, &self.node.read_fault) {
            (Some(Power::Off), _) => self.contradiction().unwrap_or("its switch says off".into()),
            _ if self.facts.has_agent => "its agent is silent".into(),
            _ if probed => "its address does not answer".into(),
            (_, Some(_)) => "its switch cannot be read".into(),
            _ => "it has not had time to boot".into(),
        }
    }

    /// Brings the node's condition up to date, and sets it aside or restores it.
    pub(super) fn judge(&mut self) {
        let is_up = self.node.phase == Phase::Up;
        self.node.contradicted &= self.contradiction().is_some();
        if is_up && self.answers() {
            self.node.failure = None;
        }
        let flaw = match self.node.phase {
            Phase::Up | Phase::Waking(_) => self.flaw(),
            _ => Some(match &self.node.failure {
                Some(failure) => Flaw { text: failure.clone(), kind: FlawKind::Failed },
                None => Flaw { text: self.whereabouts(), kind: FlawKind::Silent },
            }),
        };
        let open = self.facts.report.as_ref().and_then(|report| report.open.as_ref());
        // A node that is only observed is as usable without its agent as with it.
        let only_observed =
            self.node.driver.is_none() && open.is_none() && self.facts.enforces != Some(true);
        let hindrance =
            flaw.as_ref().filter(|flaw| !(only_observed && flaw.kind == FlawKind::Silent));
        // Nor does a running booking wait for such an agent to find a manager that has restarted.
        let goes_on = self.facts.enforces == Some(false)
            && self.facts.report.is_none()
            && matches!(self.node.phase, Phase::Up | Phase::Unknown)
            && self.node.seen != Some(Power::Off);
        let is_ready = |id: &ReservationId| {
            let is_served = self.node.served.contains(id);
            if is_served && goes_on {
                return true;
            }
            let is_seen = is_served || !self.is_look_stale();
            is_up && is_seen && hindrance.is_none() && open.is_none_or(|open| open.contains(id))
        };
        let ready_for: Vec<_> = self.facts.active().filter(is_ready).collect();
        let served = &mut self.node.served;
        served.extend(ready_for.iter().filter(|id| !served.contains(id)).collect::<Vec<_>>());

        let preparing = self.facts.live_report().and_then(|report| report.preparing.clone());
        let waiting_for = hindrance.map(|flaw| flaw.text.clone()).or(preparing);
        let waiting_for = waiting_for.unwrap_or("it has not confirmed the booking yet".into());
        let kept_waiting = self.facts.active().any(|id| !self.node.served.contains(&id));
        let timeout = self.node.driver.map_or(DEFAULT_TIMEOUT, |driver| driver.timeout);
        let patience = match (hindrance.map(|flaw| flaw.kind), self.node.phase) {
            (Some(FlawKind::Failed), _) => Some(Seconds::ZERO),
            // These phases have timeouts of their own, or wait for the wake rate.
            (_, Phase::Stopping(_) | Phase::Off { .. } | Phase::Waking(_)) => None,
            (Some(FlawKind::Unhealthy), _) => Some(STEADY),
            (Some(FlawKind::Slow), _) => Some(timeout),
            (Some(FlawKind::Silent), _) => (!self.facts.bookings.is_empty()).then_some(timeout),
            (None, _) => kept_waiting.then_some(timeout),
        };
        match patience {
            Some(patience) => self.set_aside_after(patience, &waiting_for),
            None if is_up && flaw.is_none() => self.restore_once_steady(),
            None => self.node.verdict = None,
        }
        self.node.condition = self.condition(flaw, ready_for, waiting_for);
    }

    /// Takes the node as fit or unfit, and says for how long it has been so.
    fn held_verdict(&mut self, fit: bool) -> Seconds {
        self.node.verdict.take_if(|(was_fit, _)| *was_fit != fit);
        self.now - self.node.verdict.get_or_insert((fit, self.now)).1
    }

    fn set_aside_after(&mut self, patience: Seconds, reason: &str) {
        if self.held_verdict(false) >= patience && self.facts.aside.is_none() {
            self.log(Happening::SetAside, reason);
            // Work that may be running is moved only if its owner agrees.
            let kind =
                if self.node.served.is_empty() { OutageKind::Unready } else { OutageKind::Failed };
            let change = NodeChange::SetAside { kind, reason: reason.into() };
            self.actions.push(Action::Tell(change));
        }
    }

    fn restore_once_steady(&mut self) {
        if self.held_verdict(true) >= STEADY {
            self.restore(self.evidence());
        }
    }

    pub(super) fn restore(&mut self, reason: &str) {
        if self.facts.aside.as_ref().is_some_and(|aside| !aside.kind.by_operator()) {
            self.log(Happening::Restored, reason);
            self.actions.push(Action::Tell(NodeChange::Restore));
        }
    }

    fn whereabouts(&self) -> String {
        match self.node.phase {
            _ if self.node.contradicted => self.silence(),
            Phase::Stopping(_) if self.node.is_suspended() => "it is being suspended".into(),
            Phase::Off { .. } if self.wants_off() && self.node.is_suspended() => {
                "it is suspended".into()
            }
            Phase::Stopping(_) => "it is shutting down".into(),
            Phase::Off { .. } if self.wants_off() => "it is off".into(),
            Phase::Off { .. } if self.node.ours || self.awaited() => "it waits to be woken".into(),
            Phase::Off { .. } => "it was found off, and is woken for its next booking".into(),
            _ if self.node.driver.is_some_and(|driver| self.is_blind(driver)) => {
                "nothing can tell whether it is on".into()
            }
            _ if self.node.looked.is_none() && self.node.call.is_some() => {
                "its switch has not answered yet".into()
            }
            _ => self.silence(),
        }
    }

    fn condition(
        &self,
        flaw: Option<Flaw>,
        ready_for: Vec<ReservationId>,
        waiting_for: String,
    ) -> Condition {
        let node = &*self.node;
        let broken = flaw.as_ref().is_some_and(|flaw| flaw.kind != FlawKind::Slow);
        let presence = match node.phase {
            _ if self.facts.aside.is_some() => Presence::SetAside,
            _ if node.driver.is_none() && self.facts.planned != PowerState::On => {
                Presence::planned(self.facts.planned)
            }
            _ if node.failure.is_some() || node.contradicted => Presence::NotReady,
            Phase::Unknown => Presence::Unknown,
            Phase::Up if broken => Presence::NotReady,
            Phase::Up => Presence::Ready,
            Phase::Stopping(_) => Presence::Stopping,
            Phase::Off { .. } if self.wants_off() => Presence::Asleep,
            Phase::Off { .. } if !node.ours && !self.awaited() => Presence::Off,
            Phase::Off { .. } | Phase::Waking(_) => Presence::Waking,
        };
        let is_spare = node.phase == Phase::Up && self.facts.bookings.is_empty();
        let obstacle = node.driver.filter(|_| is_spare).and_then(|driver| self.obstacle(driver));
        let fault = node.read_fault.clone().or_else(|| node.order_fault.clone());
        Condition {
            presence,
            detail: flaw.map_or(self.evidence().into(), |flaw| flaw.text),
            kept_on: obstacle.map(|obstacle| obstacle.text),
            fault: fault.or_else(|| self.contradiction()),
            ready_for,
            waiting_for,
        }
    }
}
