//! A machine, its switch, its agent and a plan, which obey unless a test says otherwise.

use eridis_devices::{Abilities, Power};
use eridis_engine::{
    Interval, NodeChange, Outage, OutageKind, PowerState, ReservationId, Seconds, Time,
};
use eridis_manager::machine::*;

pub const BMC: Abilities = Abilities { read: true, shut_down: true, cut: true };
pub const STRIP: Abilities = Abilities { shut_down: false, ..BMC };
pub const WOL: Abilities = Abilities { read: false, shut_down: false, cut: false };
pub const TIMEOUT: i64 = 600;
pub const BOOT: i64 = 60;
pub const SHUTDOWN: i64 = 10;
pub const RESUME: i64 = 3;

pub fn driver(abilities: Abilities) -> Driver {
    let [timeout, boot, shutdown, suspend, resume] =
        [TIMEOUT, BOOT, SHUTDOWN, 2, RESUME].map(Seconds);
    Driver { abilities, force_off: false, timeout, boot, shutdown, suspend, resume, probed: false }
}

pub struct Rig {
    pub node: Node,
    pub driver: Option<Driver>,
    pub wakes: WakeRate,
    pub facts: Facts<'static>,
    /// What the agent would report.
    pub inside: Report,
    pub agent_runs: bool,
    pub powered: bool,
    /// When the operating system is up, and when it has halted.
    pub up_at: Time,
    pub down_at: Time,
    /// How many of the next orders the switch takes and drops.
    pub drops: u32,
    /// In place of the true reading.
    pub lie: Option<Result<Power, String>>,
    /// Seconds that each call takes.
    pub delay: i64,
    pending: Option<(Time, Call)>,
    /// The time at which the agent last found the node unused when asked.
    pub cleared_at: Option<Time>,
    pub actions: Vec<(i64, Action)>,
}

struct FixedPlan;

impl Plan for FixedPlan {
    fn reason(&self) -> String {
        "the plan".into()
    }

    fn wake_time(&self) -> Option<Time> {
        None
    }
}

pub fn outage(kind: OutageKind, reason: String) -> Outage {
    Outage { id: 0, kind, reason, nodes: <_>::default(), during: Interval::EVER, in_force: true }
}

impl Rig {
    /// Up, idle and healthy, with an agent.
    pub fn new(driver: impl Into<Option<Driver>>) -> Self {
        let driver = driver.into();
        Self {
            node: Node::new(driver, PowerState::On, Time(0)),
            driver,
            wakes: WakeRate::default(),
            facts: Facts {
                now: Time(0),
                planned: PowerState::On,
                plan: &FixedPlan,
                ban: None,
                aside: None,
                slurm_may_switch: false,
                may_sleep: false,
                wake_tested: true,
                bookings: Vec::new(),
                has_agent: true,
                enforces: None,
                report: None,
            },
            inside: Report { may_shut_down: true, ..Report::default() },
            agent_runs: true,
            powered: true,
            up_at: Time(0),
            down_at: Time::NEVER,
            drops: 0,
            lie: None,
            delay: 0,
            pending: None,
            cleared_at: None,
            actions: Vec::new(),
        }
    }

    /// Put to sleep, with the actions that did it forgotten.
    pub fn asleep(driver: Driver) -> Self {
        let mut rig = Self::new(driver);
        rig.sleep_for(TIMEOUT);
        assert_eq!(rig.presence(), Presence::Asleep);
        rig.actions.clear();
        rig
    }

    pub fn sleep_for(&mut self, seconds: i64) {
        self.pass(5);
        self.facts.planned = PowerState::Off;
        self.pass(seconds);
    }

    pub fn book(&mut self, id: u64, active: bool) {
        self.facts.planned = PowerState::On;
        self.facts.bookings = vec![Booking { id: ReservationId(id), active }];
    }

    pub fn switch_by_hand(&mut self, on: bool) {
        self.powered = on;
        self.up_at = if on { self.facts.now + Seconds(BOOT) } else { Time::NEVER };
        self.down_at = Time::NEVER;
    }

    /// As a new manager would, from the log.
    pub fn restart(&mut self) {
        let last = self.actions.iter().rev().find_map(|(_, action)| match action {
            Action::Log(happening, _) => happening.state(),
            _ => None,
        });
        self.node = Node::new(self.driver, last.unwrap_or(PowerState::On), self.facts.now);
        (self.pending, self.facts.report) = (None, None);
    }

    pub fn pass(&mut self, seconds: i64) {
        for _ in 0..seconds {
            let actions = self.tick();
            self.carry_out(actions);
        }
    }

    pub fn tick(&mut self) -> Vec<Action> {
        self.facts.now = self.facts.now + Seconds(1);
        let now = self.facts.now;
        if now >= self.down_at {
            (self.up_at, self.down_at) = (Time::NEVER, Time::NEVER);
            // An outlet stays on.
            self.powered &= self.driver.is_some_and(|driver| driver.abilities == STRIP);
        }
        if let Some((_, call)) = self.pending.take_if(|(due, _)| *due <= now) {
            let outcome = self.perform(call);
            self.node.finish(outcome);
        }
        if self.agent_answers() {
            self.facts.report = Some(Report { at: now, live: true, ..self.inside.clone() });
        } else if let Some(report) = &mut self.facts.report {
            report.live = false;
        }
        self.node.step(&self.facts, &mut self.wakes)
    }

    pub fn carry_out(&mut self, actions: Vec<Action>) {
        let facts = &mut self.facts;
        for action in actions {
            match action.clone() {
                Action::Call(call) => {
                    let due = facts.now + Seconds(self.delay);
                    assert_eq!(self.pending.replace((due, call)), None, "one call at a time");
                }
                Action::Tell(NodeChange::MaySleep(may)) => facts.may_sleep = may,
                Action::Tell(NodeChange::FoundOn) => facts.planned = PowerState::On,
                Action::Tell(NodeChange::SetAside { kind, reason }) => {
                    facts.aside = Some(outage(kind, reason));
                }
                Action::Tell(NodeChange::Restore) => facts.aside = None,
                _ => {}
            }
            self.actions.push((facts.now.0, action));
        }
    }

    pub fn is_running(&self) -> bool {
        self.powered && self.facts.now >= self.up_at && self.down_at == Time::NEVER
    }

    fn agent_answers(&self) -> bool {
        self.facts.has_agent && self.agent_runs && self.is_running()
    }

    fn perform(&mut self, call: Call) -> Outcome {
        let halt_at = self.facts.now + Seconds(SHUTDOWN);
        match (call, self.inside.in_use.clone()) {
            (Call::Look { read, probe }, _) => {
                let truth = Ok(if self.powered { Power::On } else { Power::Off });
                let power = read.then(|| self.lie.clone().unwrap_or(truth));
                return Outcome::Seen { power, answers: probe && self.is_running() };
            }
            (Call::Check(_) | Call::Halt(_) | Call::Suspend(_), _) if !self.agent_answers() => {
                return Outcome::Failed("no answer".into());
            }
            (Call::Check(_) | Call::Halt(_) | Call::Suspend(_), Some(why)) => {
                return Outcome::Refused(why);
            }
            (Call::Check(_), None) => self.cleared_at = Some(self.facts.now),
            (Call::Halt(_), None) => self.down_at = halt_at,
            _ if self.drops > 0 => self.drops -= 1,
            (Call::ShutDown, _) => self.down_at = self.down_at.min(halt_at),
            (Call::Cut, _) => self.switch_by_hand(false),
            (Call::Wake, _) if !self.powered => self.switch_by_hand(true),
            (Call::Suspend(_), _) => self.up_at = Time::NEVER,
            (Call::Resume, _) => self.up_at = self.up_at.min(self.facts.now + Seconds(RESUME)),
            (Call::Wake, _) => {}
        }
        Outcome::Done
    }

    /// When each call that switches was made.
    pub fn orders(&self) -> Vec<(i64, Call)> {
        let calls = self.actions.iter().filter_map(|(at, action)| match action {
            Action::Call(Call::Look { .. } | Call::Check(_)) => None,
            Action::Call(call) => Some((*at, *call)),
            _ => None,
        });
        calls.collect()
    }

    pub fn ordered(&self) -> Vec<Call> {
        self.orders().into_iter().map(|(_, call)| call).collect()
    }

    pub fn presence(&self) -> Presence {
        self.node.condition().presence
    }

    pub fn is_ready(&self) -> bool {
        !self.node.condition().ready_for.is_empty()
    }

    pub fn aside(&self) -> &str {
        self.facts.aside.as_ref().map_or("", |aside| &aside.reason)
    }

    pub fn cycled(&self) -> Option<Result<Cycle, String>> {
        self.actions.iter().find_map(|(_, action)| match action {
            Action::Cycled(result) => Some(result.clone()),
            _ => None,
        })
    }
}
