//! Slows the tasks that nothing waits for, where their host lists slower levels.

use std::cmp::Reverse;

use itertools::Itertools;

use super::Slot;
use super::board::Board;
use crate::{Millis, millis, seconds};

/// Only a task's end moves, so no other task does. The last go first, as they have most room.
pub fn slow_down(board: &mut Board, deadline: Millis) {
    let tasks = (0..board.slots.len()).sorted_by_key(|&task| Reverse(board.slots[task].end));
    let by_vm = (0..board.slots.len()).into_group_map_by(|&task| board.slots[task].vm);
    for task in tasks {
        let slot = board.slots[task].clone();
        let (Some(vm), false) = (slot.vm, board.host(slot.host).levels.is_empty()) else {
            continue;
        };
        let later = by_vm[&slot.vm].iter().filter(|&&other| board.slots[other].start >= slot.end);
        let waiting = board.problem.workflow.children(task).iter().chain(later);
        let latest = waiting.map(|&other| board.slots[other].start).fold(deadline, Millis::min);
        board.link.remove(slot.write.clone(), 1);
        let slowed = best_level(board, task, latest, board.vms[vm].end).unwrap_or(slot);
        board.link.add(slowed.write.clone(), 1);
        board.held[slowed.host].add(board.vms[vm].end..slowed.end, board.vms[vm].need);
        board.vms[vm].end = board.vms[vm].end.max(slowed.end);
        board.slots[task] = slowed;
    }
}

/// The slot at the level that saves most, if any ends by `latest` and saves something.
fn best_level(board: &Board, task: usize, latest: Millis, held_until: Millis) -> Option<Slot> {
    let (slot, described) = (&board.slots[task], &board.problem.workflow.tasks()[task]);
    let host = board.host(slot.host);
    let watts = host.core_watts() * described.load * f64::from(described.need.cores);
    let slowed = host.levels.iter().enumerate().filter_map(|(number, level)| {
        let time = millis(seconds(described.time) / level.speed).max(1);
        let compute = slot.compute.start..slot.compute.start + time;
        let write = board.transfer(compute.end, slot.write.end - slot.write.start);
        let (end, longer) = (write.end, held_until..write.end);
        let has_room = board.has_room(task, slot.host);
        let mut added = watts * (level.power * seconds(end - slot.start))
            - watts * seconds(slot.end - slot.start);
        if !longer.is_empty() {
            if board.held[slot.host].obstacle(longer.clone(), has_room).is_some() {
                return None;
            }
            added += board.waking_joules(slot.host, longer);
        }
        let slowed = Slot { compute, write, end, level: Some(number), ..slot.clone() };
        (end <= latest && added < 0.0).then_some((added, slowed))
    });
    slowed.min_by(|one, other| one.0.total_cmp(&other.0)).map(|(_, slot)| slot)
}
