//! A plan in the making. Every scheduler places its tasks here, so all obey one storage model.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap};
use std::ops::Range;

use eridis_engine::Amount;
use itertools::Itertools;

use super::usage::Usage;
use super::{Plan, Problem, Slot, Vm};
use crate::{Host, Millis, millis, seconds};

/// Times are added up over every task, so no single transfer may come near their limit.
const LONGEST_TRANSFER_SECONDS: f64 = 1e9;

#[derive(Clone)]
pub struct Board<'a> {
    pub problem: &'a Problem<'a>,
    /// By host, with what others have booked.
    pub held: Vec<Usage<Amount>>,
    pub link: Usage<u8>,
    pub slots: Vec<Slot>,
    pub vms: Vec<Vm>,
    /// By host: its latest VMs, no more than it has cores.
    pub recent_vms: Vec<Vec<usize>>,
    /// By file: the hosts that have it, and from when.
    copies: Vec<Vec<(usize, Millis)>>,
}

/// Where a task could go. Its slot names a VM only if it reuses one.
#[derive(Clone)]
pub struct Spot {
    pub slot: Slot,
    /// When it begins to hold its need: before its start, to boot a VM or to keep one.
    pub held_from: Millis,
}

impl<'a> Board<'a> {
    pub fn new(problem: &'a Problem<'a>) -> Self {
        let Problem { workflow, platform, hosts, .. } = problem;
        let booked = |&host: &usize| {
            let mut usage = Usage::default();
            platform.hosts[host].busy.iter().for_each(|it| usage.add(it.start..it.end, it.amount));
            usage
        };
        Self {
            problem,
            held: hosts.iter().map(booked).collect(),
            link: Usage::default(),
            slots: vec![Slot::default(); workflow.tasks().len()],
            vms: Vec::new(),
            recent_vms: vec![Vec::new(); hosts.len()],
            copies: vec![Vec::new(); workflow.files().len()],
        }
    }

    /// Until the plan is finished, hosts are numbered as in the problem's shortlist.
    pub fn host(&self, host: usize) -> &'a Host {
        &self.problem.platform.hosts[self.problem.hosts[host]]
    }

    pub fn hosts_for(&self, task: usize) -> impl Iterator<Item = usize> + Clone + use<'a> {
        let (problem, task) = (self.problem, &self.problem.workflow.tasks()[task]);
        (0..problem.hosts.len()).filter(move |&host| problem.fits(task, problem.hosts[host]))
    }

    /// The VMs of `host` that are of the task's size.
    pub fn vms_for(&self, task: usize, host: usize) -> impl Iterator<Item = usize> {
        let need = self.problem.workflow.tasks()[task].need;
        self.recent_vms[host].iter().copied().filter(move |&vm| self.vms[vm].need == need)
    }

    /// When its parents, which are placed, have ended.
    pub fn ready(&self, task: usize) -> Millis {
        let parents = &self.problem.workflow.tasks()[task].parents;
        parents.iter().map(|&parent| self.slots[parent].end).max().unwrap_or(0)
    }

    /// The bytes of input that `host` lacks, and when it will have the others.
    pub fn lacking(&self, task: usize, host: usize) -> (u64, Millis) {
        let workflow = self.problem.workflow;
        workflow.tasks()[task].inputs.iter().fold((0, 0), |(bytes, arrival), &file| {
            match self.copies[file].iter().find(|copy| copy.0 == host) {
                Some(&(_, time)) => (bytes, arrival.max(time)),
                None => (workflow.files()[file].bytes.saturating_add(bytes), arrival),
            }
        })
    }

    pub fn transfer_time(&self, bytes: u64, host: usize) -> Millis {
        let rate = self.problem.platform.storage_rate.min(self.host(host).io_rate);
        millis((bytes as f64 / rate).min(LONGEST_TRANSFER_SECONDS))
    }

    /// The first free stretch of the link.
    pub fn transfer(&self, from: Millis, length: Millis) -> Range<Millis> {
        let start = if length == 0 { from } else { self.link.earliest(from, length, |it| it == 0) };
        start..start + length
    }

    pub fn has_room(&self, task: usize, host: usize) -> impl Fn(Amount) -> bool + Copy + use<> {
        let room = self.host(host).capacity - self.problem.workflow.tasks()[task].need;
        move |used: Amount| used.fits_in(room)
    }

    /// The earliest spot from `from` on, in `vm` or else in room of its own. A task takes its cores
    /// only once its inputs can flow. `None` if `vm` cannot be kept for that long.
    pub fn spot(&self, task: usize, host: usize, vm: Option<usize>, from: Millis) -> Option<Spot> {
        let (workflow, held) = (self.problem.workflow, &self.held[host]);
        // A task that was recorded as taking no time still needs a core.
        let time = workflow.tasks()[task].time.max(1);
        let (bytes, arrival) = self.lacking(task, host);
        let fetching = self.transfer_time(bytes, host);
        let writing = self.transfer_time(self.problem.bytes(&workflow.tasks()[task].outputs), host);
        let boot = if workflow.image.is_some() { self.host(host).vm_boot } else { 0 };
        let kept_from = vm.map(|vm| self.vms[vm].end);
        let has_room = self.has_room(task, host);
        let mut start =
            from.max(arrival - fetching).max(kept_from.unwrap_or(self.host(host).ready_at + boot));
        loop {
            if vm.is_none() {
                let least = boot + fetching + time + writing;
                start = held.earliest(start - boot, least, has_room) + boot;
            }
            let fetch = self.transfer(start, fetching);
            let compute = fetch.end..fetch.end + time;
            let write = self.transfer(compute.end, writing);
            let kept = kept_from.filter(|_| workflow.image.is_some());
            let held_from = kept.unwrap_or(fetch.start - boot);
            let Some(obstacle) = held.obstacle(held_from..write.end, has_room) else {
                let (start, end, cores) = (fetch.start, write.end, Vec::new());
                let slot = Slot { host, start, end, fetch, compute, write, cores, level: None, vm };
                return Some(Spot { slot, held_from });
            };
            if vm.is_some() {
                return None;
            }
            start = obstacle + boot;
        }
    }

    /// Like [`Self::spot`], in room of its own, which there always is in the end.
    pub fn new_spot(&self, task: usize, host: usize, from: Millis) -> Spot {
        self.spot(task, host, None, from).expect("only a VM can be lost")
    }

    /// The earliest finish on any host, in a running VM among equals.
    pub fn soonest(&self, task: usize) -> Spot {
        let ready = self.ready(task);
        let spots = self.hosts_for(task).flat_map(|host| {
            let mut first_free = self.vms_for(task, host).sorted_by_key(|&vm| self.vms[vm].end);
            let reused = first_free.find_map(|vm| self.spot(task, host, Some(vm), ready));
            reused.into_iter().chain([self.new_spot(task, host, ready)])
        });
        spots.min_by_key(|spot| spot.slot.end).expect("the task fits some host")
    }

    /// What holding `host` over `span` adds in idle power and in boots.
    pub fn waking_joules(&self, host: usize, span: Range<Millis>) -> f64 {
        let stretches = self.held[host].stretches(span.start);
        let met = stretches.take_while(|(stretch, _)| stretch.start < span.end);
        let host = self.host(host);
        let filled = |(gap, _): (Range<Millis>, Amount)| {
            let (start, end) = (gap.start.max(span.start), gap.end.min(span.end));
            let left = host.gap_joules(start - gap.start) + host.gap_joules(gap.end - end);
            host.idle_watts * seconds(end - start) + left - host.gap_joules(gap.end - gap.start)
        };
        met.filter(|(_, used)| used.is_zero()).map(filled).sum()
    }

    /// Returns the task's VM. Without an image that is only a scheduler's name for its cores.
    pub fn place(&mut self, task: usize, Spot { mut slot, held_from }: Spot) -> usize {
        let (host, end, described) = (slot.host, slot.end, &self.problem.workflow.tasks()[task]);
        self.held[host].add(held_from..end, described.need);
        self.link.add(slot.fetch.clone(), 1);
        self.link.add(slot.write.clone(), 1);
        let inputs = described.inputs.iter().map(|&file| (file, slot.fetch.end));
        for (file, time) in inputs.chain(described.outputs.iter().map(|&file| (file, end))) {
            if self.copies[file].iter().all(|copy| copy.0 != host) {
                self.copies[file].push((host, time));
            }
        }
        let vm = *slot.vm.get_or_insert_with(|| {
            let (recent, vms) = (&mut self.recent_vms[host], &mut self.vms);
            let cores = self.problem.platform.hosts[self.problem.hosts[host]].capacity.cores;
            if recent.len() >= cores as usize {
                let oldest = recent.iter().map(|&vm| vms[vm].end).position_min();
                recent.remove(oldest.expect("a host has a core"));
            }
            recent.push(vms.len());
            vms.push(Vm { host, need: described.need, start: held_from, end });
            vms.len() - 1
        });
        self.vms[vm].end = end;
        self.slots[task] = slot;
        vm
    }

    /// Pins each task, or each VM, to the first cores that are free.
    pub fn finish(&self) -> Plan {
        let Problem { workflow, pinning, hosts, .. } = self.problem;
        let (mut slots, mut vms) = (self.slots.clone(), self.vms.clone());
        if workflow.image.is_none() {
            let alone =
                slots.iter_mut().zip(workflow.tasks()).enumerate().map(|(vm, (it, task))| {
                    it.vm = Some(vm);
                    Vm { host: it.host, need: task.need, start: it.start, end: it.end }
                });
            vms = alone.collect();
        }
        let mut turns: Vec<Vec<u32>> = vec![Vec::new(); vms.len()];
        let mut freed = vec![(BTreeSet::new(), 0..); hosts.len()];
        let mut running = BinaryHeap::new();
        for (number, vm) in vms.iter().enumerate().sorted_by_key(|(_, vm)| vm.start) {
            while let Some(&Reverse((end, over))) = running.peek()
                && end <= vm.start
            {
                let over: usize = over;
                freed[vms[over].host].0.extend(&turns[over]);
                running.pop();
            }
            let (again, fresh) = &mut freed[vm.host];
            let free = std::iter::from_fn(|| again.pop_first().or_else(|| fresh.next()));
            turns[number] = free.take(vm.need.cores as usize).collect();
            running.push(Reverse((vm.end, number)));
        }
        for slot in &mut slots {
            let turns = slot.vm.iter().flat_map(|&vm| &turns[vm]);
            slot.cores = turns.map(|&turn| pinning.core(turn, self.host(slot.host))).collect();
            slot.vm = slot.vm.filter(|_| workflow.image.is_some());
            slot.host = hosts[slot.host];
        }
        vms.retain(|_| workflow.image.is_some());
        vms.iter_mut().for_each(|vm| vm.host = hosts[vm.host]);
        Plan { slots, vms }
    }
}

impl Problem<'_> {
    pub(super) fn bytes(&self, files: &[usize]) -> u64 {
        files.iter().fold(0, |sum, &file| self.workflow.files()[file].bytes.saturating_add(sum))
    }
}
