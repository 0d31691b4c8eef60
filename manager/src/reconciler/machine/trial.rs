//! One shutdown and boot on request, inside a booking that was made for it.

use eridis_engine::{ReservationId, Seconds, Time};

use super::{Action, Cycle, Driver, Node, Phase, Step};

const ASK_AGAIN: Seconds = Seconds(5);

#[derive(Debug)]
pub(super) struct Trial {
    pub booking: ReservationId,
    pub off_for: Seconds,
    /// The agent's last no, and when it came.
    pub refusal: Option<(Time, String)>,
    /// The boot in which the agent has answered, if it has done so without a break since the order.
    unbroken: Option<String>,
    began: Option<Time>,
    stopping: Option<Time>,
    off: Option<Time>,
    booting: Option<Time>,
}

impl Trial {
    pub fn wants_off(&self, now: Time) -> bool {
        self.off.is_none_or(|off| now < off + self.off_for)
    }

    pub fn just_refused(&self, now: Time) -> bool {
        self.refusal.as_ref().is_some_and(|(at, _)| now < *at + ASK_AGAIN)
    }
}

impl Node {
    /// Asks for a cycle, which ends with [`Action::Cycled`].
    pub fn cycle(&mut self, booking: ReservationId, off_for: Seconds) -> Result<(), &'static str> {
        if self.trial.is_some() {
            return Err("it is being tested already; wait for that to end");
        }
        let [began, stopping, off, booting] = [None; 4];
        let (refusal, unbroken) = (None, None);
        self.trial =
            Some(Trial { booking, off_for, refusal, unbroken, began, stopping, off, booting });
        Ok(())
    }
}

impl Step<'_> {
    pub(super) fn follow_trial(&mut self, driver: Driver) {
        if let Some(result) = self.trial_result(driver) {
            self.node.trial = None;
            self.actions.push(Action::Cycled(result));
        }
    }

    fn trial_result(&mut self, driver: Driver) -> Option<Result<Cycle, String>> {
        self.node.trial.as_ref()?;
        let (obstacle, now) = (self.obstacle(driver), self.now);
        let trial = self.node.trial.as_mut()?;
        let overdue = now >= *trial.began.get_or_insert(now) + driver.timeout;
        if !self.facts.active().any(|id| id == trial.booking) {
            return Some(Err(format!("reservation {} no longer has it", trial.booking)));
        }
        if let Some(failure) = &self.node.failure {
            return Some(Err(failure.clone()));
        }
        let boot = self.facts.live_report().map(|report| &report.boot_id);
        if self.node.phase == Phase::Up && trial.stopping.is_none() {
            trial.unbroken = boot.cloned();
        }
        trial.unbroken.take_if(|before| boot != Some(before));
        match (self.node.phase, trial.stopping, trial.off, trial.booting) {
            (Phase::Stopping(orders), ..) => trial.stopping = Some(orders.first),
            (Phase::Off { since }, Some(_), ..) => trial.off = Some(since),
            (Phase::Waking(orders), _, Some(_), _) => trial.booting = Some(orders.first),
            (Phase::Up, .., Some(_)) if trial.unbroken.is_some() => {
                let why = "its agent ran on throughout; check that the switch is this node's";
                return Some(Err(why.into()));
            }
            (Phase::Up, Some(stopping), Some(off), Some(booting)) => {
                return Some(Ok(Cycle { stopping, off, booting, on: now }));
            }
            (Phase::Up, _, Some(_), None) => return Some(Err("it came on by itself".into())),
            (Phase::Up, Some(_), ..) => {
                let why = self.node.held.as_ref().map(|(_, why)| why.clone());
                return Some(Err(why.unwrap_or("it did not shut down".into())));
            }
            (Phase::Up, ..) => {
                return match obstacle {
                    Some(obstacle) if obstacle.lasting || overdue => Some(Err(obstacle.text)),
                    _ => trial.refusal.take_if(|_| overdue).map(|(_, why)| Err(why)),
                };
            }
            _ => return Some(Err("it is not on".into())),
        }
        None
    }
}
