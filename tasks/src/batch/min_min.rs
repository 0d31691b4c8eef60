//! Min-Min: again and again, the task that can end first goes where it does.

use itertools::Itertools;

use super::Matrix;

/// Ties go to the lowest task, then to the lowest machine.
pub fn assign(matrix: &Matrix) -> Vec<usize> {
    // Only a machine's shortest remaining task can be its first to end.
    let queue = |machine| {
        let by_time = |&one: &u32, &other: &u32| {
            matrix.time(one as usize, machine).total_cmp(&matrix.time(other as usize, machine))
        };
        (0..matrix.tasks as u32).sorted_by(by_time).rev().collect_vec()
    };
    let mut queues = (0..matrix.machines).map(queue).collect_vec();
    let mut loads = matrix.loads(&[]);
    let mut assignment = vec![None; matrix.tasks];
    for _ in 0..matrix.tasks {
        let ends = queues.iter_mut().enumerate().filter_map(|(machine, queue)| {
            while queue.pop_if(|task| assignment[*task as usize].is_some()).is_some() {}
            let task = *queue.last()? as usize;
            Some((loads[machine] + matrix.time(task, machine), task, machine))
        });
        let first = ends.min_by(|one, other| one.0.total_cmp(&other.0).then(one.1.cmp(&other.1)));
        let (end, task, machine) = first.expect("a task is left");
        (loads[machine], assignment[task]) = (end, Some(machine));
    }
    assignment.into_iter().flatten().collect()
}
