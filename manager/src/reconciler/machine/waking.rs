//! From off to ready.

use eridis_devices::Power;
use eridis_engine::{PowerState, Seconds};

use super::{Call, Driver, Happening, Orders, Phase, Step, WakeRate};

/// Whoever switches a sleeping node on has this long to log in.
const TIME_TO_LOG_IN: Seconds = Seconds(15 * 60);

impl Step<'_> {
    pub(super) fn observe_off(&mut self, driver: Driver) {
        let is_on = match driver.abilities.read && self.node.read_fault.is_none() {
            true => self.node.seen == Some(Power::On),
            false => self.is_heard(),
        };
        if is_on {
            let how = "switched on, but not by Eridis";
            self.node.held = Some((self.now + TIME_TO_LOG_IN, format!("it was {how}")));
            self.came_up(how);
        } else if self.node.unreached && self.node.seen.is_some() {
            // A node that is off could never prove itself, so an outage would take it for good.
            self.restore("its switch answers again");
        }
    }

    pub(super) fn observe_waking(&mut self, driver: Driver, orders: Orders) {
        match self.flaw() {
            None => {
                self.node.order_fault = None;
                self.came_up(format!("ready: {}", self.evidence()));
            }
            Some(flaw) if self.now >= orders.first + driver.timeout => {
                let cause = self.node.order_fault.as_ref().unwrap_or(&flaw.text);
                self.fail(format!("not ready {} after it was woken: {cause}", driver.timeout));
                if self.node.seen.map_or(self.is_heard(), |seen| seen == Power::On) {
                    self.came_up("on, but not ready");
                } else {
                    if self.node.is_suspended() {
                        self.give_up_suspending("it did not resume");
                    }
                    self.went_off("it did not wake");
                    self.node.unreached = self.node.read_fault.is_some();
                }
            }
            Some(_) => {}
        }
    }

    pub(super) fn wake(&mut self, driver: Driver, wakes: &mut WakeRate) {
        let node = &*self.node;
        // Someone may have their hands in a node that is set aside.
        if !self.is_idle()
            || self.facts.aside.is_some()
            || self.facts.slurm_may_switch
            || node.failure.is_some()
        {
            return;
        }
        // A node that was restored gets an order even if its switch, which may lie, says on.
        let unsure = !driver.abilities.read || node.read_fault.is_some() || node.ours;
        let (orders, reason) = match node.phase {
            _ if self.wants_off() => return,
            Phase::Off { .. } if node.ours || self.awaited() => {
                (Orders::first(self.now), self.reason())
            }
            // It may be off, and an order to a node that is on does no harm.
            Phase::Unknown | Phase::Up if unsure && self.awaited() && !self.may_be_running() => {
                (Orders::first(self.now), self.reason())
            }
            Phase::Waking(orders) if self.was_dropped(driver, orders) => {
                (orders.repeated(self.now), format!("try {}: it is not on yet", orders.count + 1))
            }
            _ => return,
        };
        if wakes.admit(self.now) {
            self.node.phase = Phase::Waking(orders);
            // A suspended node may have lost its power, so every other try is a plain one.
            let resumes = self.node.is_suspended() && orders.count % 2 == 1;
            let happening = Happening::leading_to(PowerState::Booting.at(self.node.depth));
            self.order(if resumes { Call::Resume } else { Call::Wake }, happening, reason);
        }
    }

    fn may_be_running(&self) -> bool {
        !self.node.served.is_empty() || self.node.phase == Phase::Up && self.answers()
    }

    fn was_dropped(&self, driver: Driver, orders: Orders) -> bool {
        match self.node.seen {
            Some(Power::On) => false,
            Some(Power::Off) => orders.may_repeat(self.now, Seconds::ZERO),
            None if self.is_heard() => false,
            // Only a boot that is overdue shows that an order was lost.
            None if orders.taken => orders.may_repeat(self.now, driver.boot),
            None => orders.may_repeat(self.now, Seconds::ZERO),
        }
    }
}
