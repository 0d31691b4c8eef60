//! The site's limit on wake orders.

use std::collections::VecDeque;

use eridis_engine::{Seconds, Time};

/// Counts every order of the last minute, repeated ones too: each may draw a starting current.
#[derive(Debug, Default)]
pub struct WakeRate {
    pub per_minute: Option<u32>,
    sent: VecDeque<Time>,
}

impl WakeRate {
    /// Goes on from the orders that were `sent`, oldest first.
    pub fn after(sent: impl IntoIterator<Item = Time>) -> Self {
        Self { per_minute: None, sent: sent.into_iter().collect() }
    }

    /// Counts an order, if there is room for it.
    pub(super) fn admit(&mut self, now: Time) -> bool {
        // The clock may have been set back.
        while self.sent.pop_back_if(|sent| *sent > now + Seconds::MINUTE).is_some() {}
        while self.sent.pop_front_if(|sent| *sent + Seconds::MINUTE <= now).is_some() {}
        let room = self.per_minute.is_none_or(|most| self.sent.len() < most as usize);
        if room {
            self.sent.push_back(now);
        }
        room
    }
}
