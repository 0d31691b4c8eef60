//! The orders in which schedulers take tasks.

use std::collections::BinaryHeap;

use super::board::Board;
use crate::Workflow;

/// Places every task after its parents. Among those that may go next, the highest `priority` does;
/// it is asked once, when the task's last parent has been placed.
pub fn place_all<'a, P: Ord>(
    board: &mut Board<'a>,
    priority: impl Fn(&Board<'a>, usize) -> P,
    mut place: impl FnMut(&mut Board<'a>, usize),
) {
    let workflow = board.problem.workflow;
    let mut waits: Vec<_> = workflow.tasks().iter().map(|task| task.parents.len()).collect();
    let entry = |board: &Board<'a>, task| (priority(board, task), std::cmp::Reverse(task));
    let first = (0..waits.len()).filter(|&task| waits[task] == 0);
    let mut next: BinaryHeap<_> = first.map(|task| entry(board, task)).collect();
    while let Some((_, std::cmp::Reverse(task))) = next.pop() {
        place(board, task);
        for &child in workflow.children(task) {
            waits[child] -= 1;
            if waits[child] == 0 {
                next.push(entry(board, child));
            }
        }
    }
}

/// By task: the longest chain of `lengths` from its start to the workflow's end.
pub fn tails(workflow: &Workflow, lengths: impl Fn(usize) -> f64) -> Vec<f64> {
    let mut tails = vec![0.0; workflow.tasks().len()];
    for &task in workflow.order().iter().rev() {
        let after = workflow.children(task).iter().map(|&child| tails[child]);
        tails[task] = lengths(task) + after.fold(0.0, f64::max);
    }
    tails
}
