//! The paper's guess at the next request for VMs: when it comes, how large it is and how long.

use serde::{Deserialize, Serialize};

use crate::demand::Predictor;
use crate::{Reservation, Seconds, State, Time};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Forecast {
    /// `None` until two requests have been seen.
    pub at: Option<Time>,
    pub vms: u32,
    pub length: Seconds,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Requests {
    last_at: Option<Time>,
    gaps: Predictor,
    sizes: Predictor,
    lengths: Predictor,
}

impl State {
    /// `None` before the first request.
    pub fn next_vm_request(&self) -> Option<Forecast> {
        let Requests { last_at, gaps, sizes, lengths } = &self.core.cloud.requests;
        let gap = gaps.next_gap().map(|gap| gap.max(Seconds::ZERO));
        Some(Forecast {
            at: last_at.zip(gap).map(|(last, gap)| last + gap),
            vms: sizes.next_value()?.max(1) as u32,
            length: Seconds(lengths.next_value()?.max(1)),
        })
    }

    pub(crate) fn learn_of_vms(&mut self, reservation: &Reservation, now: Time) {
        let Some(terms) = &reservation.terms.vms else { return };
        let cloud = &mut self.core.cloud;
        cloud.last_host = reservation.vms().last().map(|vm| vm.host).or(cloud.last_host);
        let Requests { last_at, gaps, sizes, lengths } = &mut cloud.requests;
        if let Some(last) = last_at.replace(now) {
            gaps.observe(now - last);
        }
        sizes.add(terms.count.into());
        lengths.add(reservation.terms.duration.0);
    }
}
