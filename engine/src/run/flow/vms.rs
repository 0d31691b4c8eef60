//! Keeps a VM up between two of its tasks. That gives way to any task, and is dropped without room.

use std::collections::HashMap;

use itertools::Itertools;

use super::{Flow, Leeway};
use crate::reservation::within;
use crate::run::{Progress, TaskState};
use crate::{Claim, Interval, Seconds, Time};

/// How long a VM waits for its next task, unless the plan said longer.
const LINGER: Seconds = Seconds(300);

impl Flow<'_> {
    /// Notes the VMs that are up, and frees the time to come of those that idle.
    pub(super) fn lift_idle_vms(&mut self) {
        let future = Interval::new(self.now, Time::NEVER);
        for Progress { state, slot, idle, .. } in
            self.tasks.iter().filter(|it| it.slot.vm.is_some())
        {
            let is_idle = idle
                .as_ref()
                .is_some_and(|idle| (idle.interval.start..=idle.interval.end).contains(&self.now));
            self.vms_up.extend(slot.vm.filter(|_| is_idle || *state == TaskState::Running));
            for claim in within(idle.as_slice(), future) {
                self.agenda.remove(&self.state.inventory, &self.state.nodes, &claim);
            }
        }
    }

    pub(super) fn keep_vms(&mut self) {
        let mut free_at: HashMap<_, _> = self.vms_up.iter().map(|&vm| (vm, self.now)).collect();
        let tasks = self.tasks.iter().positions(|task| task.slot.vm.is_some());
        for task in tasks.sorted_by_key(|&task| self.tasks[task].slot.interval.start) {
            let Progress { state, slot, .. } = &self.tasks[task];
            let vm = slot.vm.filter(|_| state.holds());
            let from = vm.and_then(|vm| free_at.insert(vm, slot.interval.end));
            let from = from.filter(|_| *state == TaskState::Waiting);
            let idle = from.and_then(|from| self.idle_before(task, from));
            let progress = &mut self.tasks[task];
            let start = |idle: &Option<Claim>| idle.as_ref().map(|it| it.interval.start);
            if start(&idle) != start(&progress.idle) {
                progress.end_idling(self.now);
            }
            progress.idle = idle;
        }
    }

    /// Claims the VM of `task` from `from` on. One that idles already keeps its start.
    fn idle_before(&mut self, task: usize, from: Time) -> Option<Claim> {
        let Progress { slot, idle, .. } = &self.tasks[task];
        let old = idle.as_ref().filter(|it| it.nodes.contains(slot.node)).map(|it| it.interval);
        let goes_on = |old: &Interval| from == self.now && (old.start..=old.end).contains(&from);
        let start = old.filter(goes_on).map_or(from, |old| old.start);
        let longest = match old {
            None if !self.has_begun => Seconds::CENTURY,
            _ => LINGER.max(old.map(Interval::length).unwrap_or_default()),
        };
        let interval = Interval::new(from, slot.interval.start.min(start + longest));
        let is_gain = old.and_then(|old| old.overlap(interval)) != Some(interval);
        let may_gain =
            self.leeway == Leeway::Full && self.state.back_at(slot.node, interval).is_none();
        let claim = Claim { interval, ..slot.claim() };
        if interval.is_empty()
            || is_gain && !may_gain
            || !self.agenda.has_room(&self.state.inventory, &claim, self.now)
        {
            return None;
        }
        self.agenda.add(&self.state.inventory, &claim);
        self.has_gained |= is_gain;
        Some(Claim { interval: Interval::new(start, interval.end), ..claim })
    }

    /// What a task that went wrong has left in its VM must meet no other.
    pub(super) fn retire_vm(&mut self, task: usize) {
        let Some(old) = self.tasks[task].slot.vm else { return };
        let fresh = self.fresh_vm();
        let waiting = self.tasks.iter_mut().filter(|task| task.state == TaskState::Waiting);
        waiting
            .filter(|task| task.slot.vm == Some(old))
            .for_each(|task| task.slot.vm = Some(fresh));
    }

    pub(super) fn fresh_vm(&mut self) -> u32 {
        self.last_vm += 1;
        self.last_vm
    }
}
