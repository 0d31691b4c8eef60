//! Moves load from hosts above the temperature limit to the coolest ones.

use super::overload::is_overloaded;
use super::{Detector, Draft};

/// A host this near the limit gets no more load, or it would soon be past it again.
pub const MARGIN_CELSIUS: f64 = 5.0;

/// Temperatures follow slowly, so a host gives up one guest at a time: its busiest.
pub(super) fn relieve(draft: &mut Draft, limit: f64, detector: Detector) {
    let (hosts, guests) = (draft.hosts, draft.guests);
    let is_above = |host: usize, celsius| hosts[host].celsius.is_some_and(|it| it > celsius);
    draft.closed = (0..hosts.len()).map(|host| is_above(host, limit - MARGIN_CELSIUS)).collect();
    // A host that is off is cool, but must boot. So it comes last, as do those with no sensor.
    let warmth = |host: usize| hosts[host].celsius.unwrap_or(f64::INFINITY);
    let mut coolest: Vec<_> = (0..hosts.len()).collect();
    coolest.sort_by(|&one, &other| warmth(one).total_cmp(&warmth(other)));
    for hot in (0..hosts.len()).filter(|&host| is_above(host, limit)) {
        let mut busiest = draft.by_least_memory(hot);
        busiest.sort_by(|&one, &other| guests[other].demand().total_cmp(&guests[one].demand()));
        let way_out = busiest.into_iter().find_map(|guest| {
            let to = coolest.iter().find(|&&host| {
                let together = draft.on[host].iter().copied().chain([guest]);
                draft.accepts(host, guest)
                    && (draft.on[host].is_empty()
                        || !is_overloaded(detector, draft, host, together))
            });
            Some((guest, *to?))
        });
        if let Some((guest, to)) = way_out {
            draft.relocate(guest, to);
            draft.fixed[guest] = true;
        }
    }
}
