//! The warn-only mode: it tells the gate about the bookings, and otherwise only logs.

use eridis_proto::v1::{AccessMode, AccessStatus, Grants};
use itertools::Itertools;

use super::booking::{Booking, Member};
use super::clock::Now;
use super::gate::{Gate, Pass};

#[derive(Default)]
pub struct Warner {
    open: Vec<Booking>,
    written: Option<Gate>,
}

impl Warner {
    pub fn step(&mut self, grants: Option<&Grants>, now: Now) -> AccessStatus {
        let grants = grants.iter().flat_map(|grants| &grants.grants);
        let mut bookings: Vec<Booking> = grants.filter_map(|grant| grant.try_into().ok()).collect();
        let passes = (bookings.iter())
            .flat_map(|booking| booking.members.iter().map(|member| Pass::new(booking, member)));
        let published =
            Gate { warn_only: true, passes: passes.collect() }.publish(&mut self.written);

        bookings.retain(|booking| (booking.start..booking.end).contains(&now.wall));
        log_missing(&self.open, &bookings, "would end the logins, processes and containers of");
        log_missing(&bookings, &self.open, "would let in");
        self.open = bookings;
        AccessStatus {
            mode: AccessMode::Warn.into(),
            problem: published.err().map(|error| format!("{error:#}")).unwrap_or_default(),
            ..AccessStatus::default()
        }
    }
}

fn log_missing(bookings: &[Booking], from: &[Booking], action: &str) {
    for booking in bookings.iter().filter(|booking| from.iter().all(|it| it.id != booking.id)) {
        let accounts = booking.members.iter().map(Member::account).join(", ");
        tracing::warn!(booking = booking.id, "{action} {accounts}");
    }
}
