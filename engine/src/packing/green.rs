//! Packs by each VM's mean and variance. A host costs its power plus a price on its chance of
//! being full, and a move costs a fee. The search takes whatever lowers the sum.
//!
//! Spreads add up as a root, so the search gathers restless VMs on a few hosts with room to spare,
//! and fills the other hosts to the brim with calm ones.

use super::Draft;

/// What a host that is sure to be full costs, as a multiple of its full power.
const PRICE_OF_OVERLOAD: f64 = 2.0;
/// What a move must save, as a share of the full power of the host that it leaves.
const FEE: f64 = 0.003;
/// The fee is double at this many samples, since early figures mislead.
const DOUBTFUL_SAMPLES: f64 = 10.0;
/// The share of host time at full load above which the price of overload rises.
const TOLERATED: f64 = 0.03;
/// Only the largest VMs are tried in pairs, which bounds the work.
const MOST_SWAPPED: usize = 300;
/// Rounding must not pass for a saving.
const LEAST_SAVING: f64 = 1e-6;

/// The logarithm of a factor on the price of overload, for loads that are wilder than forecast.
#[derive(Clone, Default)]
pub(super) struct Caution(f64);

impl Caution {
    pub fn learn(&mut self, draft: &Draft) {
        let used = (0..draft.hosts.len()).filter(|&host| !draft.on[host].is_empty());
        // A measured load never quite reaches the capacity.
        let is_full = |&host: &usize| draft.demand(host) >= draft.hosts[host].cpu * 0.995;
        let share = used.clone().filter(is_full).count() as f64 / used.count().max(1) as f64;
        self.0 = (self.0 + share - TOLERATED).clamp(0.0, 3.0);
    }
}

#[derive(Clone, Copy, Default)]
struct Forecast {
    mean: f64,
    variance: f64,
    guests: i32,
}

impl Forecast {
    fn plus(self, other: Self, times: i32) -> Self {
        Self {
            mean: self.mean + other.mean * f64::from(times),
            variance: self.variance + other.variance * f64::from(times),
            guests: self.guests + other.guests * times,
        }
    }
}

struct Search<'d, 'a> {
    draft: &'d mut Draft<'a>,
    price: f64,
    of_guest: Vec<Forecast>,
    fees: Vec<f64>,
    of_host: Vec<Forecast>,
    costs: Vec<f64>,
    /// Those that may move, largest first.
    movable: Vec<usize>,
    /// Hosts that were on at some time in the search.
    awake: Vec<usize>,
    /// The moves of the present trial, each with the host that it left.
    trial: Vec<(usize, usize)>,
}

pub(super) fn improve(draft: &mut Draft, caution: &Caution) {
    let mut search = Search::new(draft, PRICE_OF_OVERLOAD * caution.0.exp());
    // A guest that moves anyway goes on at no further fee, so a large change is worth polishing.
    for _ in 0..5 {
        let switched = search.empty_hosts() + search.wake_hosts();
        search.move_singly();
        search.swap();
        if switched < 3 {
            break;
        }
    }
}

impl<'d, 'a> Search<'d, 'a> {
    fn new(draft: &'d mut Draft<'a>, price: f64) -> Self {
        let (hosts, guests) = (draft.hosts, draft.guests);
        let forecasts = guests.iter().map(|guest| {
            let (mean, variance) = guest.usage.forecast();
            Forecast { mean: mean * guest.cpu, variance: variance * guest.cpu.powi(2), guests: 1 }
        });
        let of_guest: Vec<_> = forecasts.collect();
        let fees = guests.iter().map(|guest| {
            let doubt = 1.0 + DOUBTFUL_SAMPLES / guest.usage.samples().max(1) as f64;
            FEE * doubt * hosts[guest.host].watts(f64::INFINITY)
        });
        let sum = |all: &Vec<usize>| {
            all.iter().fold(Forecast::default(), |sum, &guest| sum.plus(of_guest[guest], 1))
        };
        let mut movable: Vec<_> = (0..guests.len()).filter(|&it| !draft.fixed[it]).collect();
        let size = |guest: usize| of_guest[guest].mean + of_guest[guest].variance.sqrt();
        movable.sort_by(|&one, &other| size(other).total_cmp(&size(one)));
        let mut search = Self {
            price,
            fees: fees.collect(),
            of_host: draft.on.iter().map(sum).collect(),
            of_guest,
            costs: Vec::new(),
            movable,
            awake: (0..hosts.len()).filter(|&host| draft.is_on(host)).collect(),
            trial: Vec::new(),
            draft,
        };
        search.costs = (0..hosts.len()).map(|it| search.cost(it, search.of_host[it])).collect();
        search
    }

    /// In watts.
    fn cost(&self, host: usize, load: Forecast) -> f64 {
        let host = &self.draft.hosts[host];
        let [idle, full] = [host.profile.idle, host.profile.full].map(|it| it.0 as f64 / 1e3);
        if load.guests == 0 {
            return if host.stays_on { idle } else { host.profile.off.0 as f64 / 1e3 };
        }
        let headroom = (host.cpu - load.mean) / load.variance.sqrt().max(host.cpu / 100.0);
        // Near the normal tail. Past a full host it keeps rising, so that none is given up.
        let risk = match headroom > 0.0 {
            true => (-headroom * (0.8 + 0.37 * headroom)).exp(),
            false => 1.0 + headroom * (headroom - 0.8),
        };
        idle + (full - idle) * (load.mean / host.cpu).min(1.0) + self.price * full * risk / 2.0
    }

    fn fee(&self, guest: usize, host: usize) -> f64 {
        if host == self.draft.guests[guest].host { 0.0 } else { self.fees[guest] }
    }

    /// What the sum rises by if `host` gains `guest`, or with -1 for `times` loses it.
    fn rise(&self, host: usize, guest: usize, times: i32) -> f64 {
        let load = self.of_host[host].plus(self.of_guest[guest], times);
        self.cost(host, load) - self.costs[host] + self.fee(guest, host) * f64::from(times)
    }

    fn leaving(&self, guest: usize) -> f64 {
        self.rise(self.draft.at[guest], guest, -1)
    }

    /// The best other host that is on, and what the move adds.
    fn best_move(&self, guest: usize) -> Option<(f64, usize)> {
        let open = |&&host: &&usize| self.draft.is_on(host) && self.draft.accepts(host, guest);
        let rises = self.awake.iter().filter(open).map(|&host| (self.rise(host, guest, 1), host));
        least(rises).map(|(rise, host)| (rise + self.leaving(guest), host))
    }

    fn relocate(&mut self, guest: usize, to: usize) -> usize {
        let from = self.draft.relocate(guest, to);
        for (host, times) in [(from, -1), (to, 1)] {
            self.of_host[host] = self.of_host[host].plus(self.of_guest[guest], times);
            self.costs[host] = self.cost(host, self.of_host[host]);
        }
        from
    }

    fn try_move(&mut self, guest: usize, to: usize) {
        let from = self.relocate(guest, to);
        self.trial.push((guest, from));
    }

    /// Keeps the moves of the trial if they save, and says whether.
    fn settle(&mut self, rise: f64) -> bool {
        let (saves, trial) = (rise < -LEAST_SAVING, std::mem::take(&mut self.trial));
        for (guest, from) in trial.into_iter().rev().filter(|_| !saves) {
            self.relocate(guest, from);
        }
        saves
    }

    fn empty_hosts(&mut self) -> usize {
        let mut hosts = self.awake.clone();
        hosts.sort_by(|&one, &other| self.of_host[one].mean.total_cmp(&self.of_host[other].mean));
        let mut emptied = 0;
        for host in hosts {
            if !self.draft.can_be_emptied(host) {
                continue;
            }
            let guests = self.movable.iter().copied().filter(|&it| self.draft.at[it] == host);
            let rise = guests.collect::<Vec<_>>().into_iter().try_fold(0.0, |sum, guest| {
                let (rise, to) = self.best_move(guest)?;
                self.try_move(guest, to);
                Some(sum + rise)
            });
            emptied += usize::from(self.settle(rise.unwrap_or(f64::INFINITY)));
        }
        self.awake.retain(|&host| self.draft.is_on(host));
        emptied
    }

    fn wake_hosts(&mut self) -> usize {
        let hosts = self.draft.hosts;
        let mut asleep: Vec<_> = (0..hosts.len()).filter(|&it| !self.draft.is_on(it)).collect();
        let thrift = |host: usize| hosts[host].cpu / hosts[host].watts(f64::INFINITY);
        asleep.sort_by(|&one, &other| thrift(other).total_cmp(&thrift(one)));
        let before = self.awake.len();
        for host in asleep {
            let Some(rise) = self.fill(host) else { continue };
            if !self.settle(rise) {
                break;
            }
            self.awake.push(host);
        }
        self.awake.len() - before
    }

    /// Moves the guests that gain most to an empty host. `None` if it takes none.
    fn fill(&mut self, host: usize) -> Option<f64> {
        let mut sum = None;
        loop {
            let coming = self.movable.iter().filter(|&&guest| self.draft.accepts(host, guest));
            let best = least(coming.map(|&it| (self.leaving(it) + self.rise(host, it, 1), it)));
            let Some((rise, guest)) = best.filter(|best| best.0 < 0.0 || sum.is_none()) else {
                return sum;
            };
            self.try_move(guest, host);
            sum = Some(sum.unwrap_or(0.0) + rise);
        }
    }

    fn move_singly(&mut self) {
        for guest in self.movable.clone() {
            if let Some((_, to)) = self.best_move(guest).filter(|best| best.0 < -LEAST_SAVING) {
                self.relocate(guest, to);
            }
        }
    }

    fn swap(&mut self) {
        let largest: Vec<_> = self.movable.iter().copied().take(MOST_SWAPPED).collect();
        for (rank, &one) in largest.iter().enumerate() {
            let here = self.draft.at[one];
            let exchange = |host: usize, leaves: usize, comes: usize| {
                let load = self.of_host[host].plus(self.of_guest[leaves], -1);
                self.cost(host, load.plus(self.of_guest[comes], 1)) - self.costs[host]
                    + (self.fee(comes, host) - self.fee(leaves, host))
            };
            let rises = largest[rank + 1..].iter().filter_map(|&other| {
                let there = self.draft.at[other];
                (self.draft.accepts(there, one) && self.draft.accepts(here, other))
                    .then(|| (exchange(here, one, other) + exchange(there, other, one), other))
            });
            if let Some((_, other)) = least(rises).filter(|best| best.0 < -LEAST_SAVING) {
                let there = self.relocate(other, here);
                self.relocate(one, there);
            }
        }
    }
}

fn least(choices: impl Iterator<Item = (f64, usize)>) -> Option<(f64, usize)> {
    choices.min_by(|one, other| one.0.total_cmp(&other.0))
}
