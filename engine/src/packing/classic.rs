//! The consolidation of Beloglazov and Buyya (2012): relieve the overloaded hosts, least memory
//! first, and then try to empty the least loaded ones.

use super::overload::is_overloaded;
use super::{Detector, Draft};

/// Without `counts_idle`, a host that is off is priced as if it were on and idle.
pub(super) fn improve(draft: &mut Draft, detector: Detector, counts_idle: bool) {
    let all: Vec<_> = (0..draft.hosts.len()).collect();
    let watts = |&host: &usize| match counts_idle && !draft.is_on(host) {
        true => 0.0,
        false => draft.hosts[host].watts(draft.demand(host)),
    };
    let before: Vec<_> = all.iter().map(watts).collect();
    let mut leaving = Vec::new();
    for &host in &all {
        let mut staying = draft.on[host].clone();
        for guest in draft.by_least_memory(host) {
            if !is_overloaded(detector, draft, host, staying.iter().copied()) {
                break;
            }
            staying.retain(|&other| other != guest);
            leaving.push(guest);
            draft.closed[host] = true;
        }
    }
    for guest in busiest_first(draft, leaving) {
        if let Some(to) = cheapest(draft, detector, guest, &all, &before) {
            draft.relocate(guest, to);
            draft.fixed[guest] = true;
        }
    }

    let mut awake: Vec<_> = all.into_iter().filter(|&host| draft.is_on(host)).collect();
    awake.retain(|&host| !draft.closed[host]);
    let load = |host: usize| draft.demand(host) / draft.hosts[host].cpu;
    awake.sort_by(|&one, &other| load(one).total_cmp(&load(other)));
    for &host in &awake {
        if !draft.can_be_emptied(host) {
            continue;
        }
        draft.closed[host] = true;
        let guests = busiest_first(draft, draft.on[host].clone());
        let moved = guests.iter().map_while(|&guest| {
            Some(draft.relocate(guest, cheapest(draft, detector, guest, &awake, &before)?))
        });
        let moved = moved.count();
        draft.closed[host] = moved == guests.len();
        for &guest in &guests[..moved] {
            match moved == guests.len() {
                true => draft.fixed[guest] = true,
                false => _ = draft.relocate(guest, host),
            }
        }
    }
}

fn busiest_first(draft: &Draft, mut guests: Vec<usize>) -> Vec<usize> {
    let demand = |guest: usize| draft.guests[guest].demand();
    guests.sort_by(|&one, &other| demand(other).total_cmp(&demand(one)));
    guests
}

/// The host whose power rises least above `watts`, of those that `guest` would not overload.
fn cheapest(
    draft: &Draft,
    detector: Detector,
    guest: usize,
    among: &[usize],
    watts: &[f64],
) -> Option<usize> {
    let (mut least, mut best) = (f64::INFINITY, None);
    for &host in among.iter().filter(|&&host| draft.accepts(host, guest)) {
        let demand = draft.demand(host) + draft.guests[guest].demand();
        let rise = draft.hosts[host].watts(demand) - watts[host];
        let together = draft.on[host].iter().copied().chain([guest]);
        if rise < least && !is_overloaded(detector, draft, host, together) {
            (least, best) = (rise, Some(host));
        }
    }
    best
}
