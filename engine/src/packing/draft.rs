//! Where the guests would be after some moves.

use super::{Guest, Host, Relocation};
use crate::Amount;

pub(super) struct Draft<'a> {
    pub hosts: &'a [Host<'a>],
    pub guests: &'a [Guest<'a>],
    /// The host of each guest.
    pub at: Vec<usize>,
    /// The guests of each host.
    pub on: Vec<Vec<usize>>,
    /// Hosts that take no guest.
    pub closed: Vec<bool>,
    /// Guests that move no further.
    pub fixed: Vec<bool>,
    arrived: Vec<Amount>,
}

impl<'a> Draft<'a> {
    pub fn new(hosts: &'a [Host<'a>], guests: &'a [Guest<'a>]) -> Self {
        let mut on = vec![Vec::new(); hosts.len()];
        guests.iter().enumerate().for_each(|(number, guest)| on[guest.host].push(number));
        Self {
            hosts,
            guests,
            at: guests.iter().map(|guest| guest.host).collect(),
            on,
            closed: vec![false; hosts.len()],
            fixed: guests.iter().map(|guest| !guest.may_move).collect(),
            arrived: vec![Amount::default(); hosts.len()],
        }
    }

    pub fn accepts(&self, host: usize, guest: usize) -> bool {
        let Guest { host: home, size, barred, .. } = self.guests[guest];
        let has_room = || (self.arrived[host] + size).fits_in(self.hosts[host].room);
        host != self.at[guest]
            && !self.closed[host]
            && (host == home || barred.binary_search(&host).is_err() && has_room())
    }

    /// Gives the host that it leaves.
    pub fn relocate(&mut self, guest: usize, to: usize) -> usize {
        let Guest { host: home, size, .. } = self.guests[guest];
        let from = std::mem::replace(&mut self.at[guest], to);
        self.on[from].retain(|&other| other != guest);
        self.on[to].push(guest);
        if from != home {
            self.arrived[from] = self.arrived[from] - size;
        }
        if to != home {
            self.arrived[to] = self.arrived[to] + size;
        }
        from
    }

    pub fn is_on(&self, host: usize) -> bool {
        self.hosts[host].stays_on || !self.on[host].is_empty()
    }

    pub fn can_be_emptied(&self, host: usize) -> bool {
        let guests = &self.on[host];
        !self.hosts[host].stays_on && !guests.is_empty() && guests.iter().all(|&it| !self.fixed[it])
    }

    /// At the last sample.
    pub fn demand(&self, host: usize) -> f64 {
        self.on[host].iter().map(|&guest| self.guests[guest].demand()).sum()
    }

    /// Those of `host` that may move, in the order in which they would move fastest.
    pub fn by_least_memory(&self, host: usize) -> Vec<usize> {
        let mut guests = self.on[host].clone();
        guests.retain(|&guest| !self.fixed[guest]);
        guests.sort_by_key(|&guest| (self.guests[guest].size.memory, guest));
        guests
    }

    pub fn relocations(&self) -> Vec<Relocation> {
        let all = self.at.iter().enumerate().map(|(guest, &to)| Relocation { guest, to });
        all.filter(|it| it.to != self.guests[it.guest].host).collect()
    }
}
