//! From an assignment to each task's times and level, and the batch's figures.

use std::cmp::Ordering;

use itertools::Itertools;

use super::{Matrix, Objective, Scaling};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Run {
    pub machine: usize,
    pub start: f64,
    pub end: f64,
    /// 0 is full speed.
    pub level: usize,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Figures {
    pub makespan: f64,
    /// The sum of the tasks' ends.
    pub flowtime: f64,
    /// The most that a task ends after its deadline, below zero if all are early.
    pub lateness: Option<f64>,
    pub late_tasks: usize,
    /// Every machine counts until the makespan.
    pub energy: f64,
    /// The sum of the tasks' sizes.
    pub work: f64,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Schedule {
    /// By task.
    pub runs: Vec<Run>,
    pub figures: Figures,
}

impl Matrix<'_> {
    /// Earliest deadline first gives the least lateness, and shortest first the least flowtime.
    pub(super) fn goes_first(&self, machine: usize, one: usize, other: usize) -> Ordering {
        let due = |task: usize| {
            let deadline = self.batch.tasks[task].deadline;
            deadline.filter(|_| self.options.objective != Objective::Flowtime).unwrap_or(f64::MAX)
        };
        let by_time = || self.time(one, machine).total_cmp(&self.time(other, machine));
        due(one).total_cmp(&due(other)).then_with(by_time).then(one.cmp(&other))
    }

    /// By machine: its tasks, in order.
    pub(super) fn queues(&self, assignment: &[usize]) -> Vec<Vec<usize>> {
        let mut queues = vec![Vec::new(); self.machines];
        assignment.iter().enumerate().for_each(|(task, &machine)| queues[machine].push(task));
        for (machine, queue) in queues.iter_mut().enumerate() {
            queue.sort_unstable_by(|&one, &other| self.goes_first(machine, one, other));
        }
        queues
    }

    pub(super) fn schedule(&self, assignment: &[usize]) -> Schedule {
        let (queues, makespan) = (self.queues(assignment), self.makespan(assignment));
        let mut runs = vec![Run::default(); self.tasks];
        let mut energy = 0.0;
        for (machine, queue) in queues.iter().enumerate() {
            let draw = &self.draws[machine];
            let mut end = self.batch.machines[machine].ready.min(makespan);
            energy += draw.idle * makespan + draw.above_idle() * end;
            for (&task, level) in queue.iter().zip(self.levels(machine, queue, makespan)) {
                let (speed, power) = draw.levels[level];
                let start = end;
                end += self.time(task, machine) / speed;
                energy += (power - draw.idle) * (end - start);
                runs[task] = Run { machine, start, end, level };
            }
        }
        let late =
            runs.iter().zip(&self.batch.tasks).filter_map(|(run, it)| Some(run.end - it.deadline?));
        let figures = Figures {
            makespan,
            flowtime: runs.iter().map(|run| run.end).sum(),
            lateness: late.clone().reduce(f64::max),
            late_tasks: late.filter(|&late| late > 0.0).count(),
            energy,
            work: self.batch.tasks.iter().map(|task| task.size.unwrap_or(1.0)).sum(),
        };
        Schedule { runs, figures }
    }

    /// Slows a machine's tasks a level at a time, longest first, into the time that it would idle.
    /// No task ends past the makespan or is made late. Flowtime would suffer from any slowing.
    fn levels(&self, machine: usize, queue: &[usize], makespan: f64) -> Vec<usize> {
        let mut levels = vec![0; queue.len()];
        if self.options.scaling == Scaling::MaxMin || self.options.objective == Objective::Flowtime
        {
            return levels;
        }
        let times = queue.iter().map(|&task| self.time(task, machine)).collect_vec();
        let mut end = self.batch.machines[machine].ready;
        // Tasks with a deadline come first. Each has the time by which it could end later.
        let mut slacks = Vec::new();
        for (&task, time) in queue.iter().zip(&times) {
            end += time;
            slacks.extend(self.batch.tasks[task].deadline.map(|deadline| deadline - end));
        }
        let mut room = makespan - end;
        let draw = &self.draws[machine];
        let longest_first = (0..queue.len()).sorted_by(|&a, &b| times[b].total_cmp(&times[a]));
        let longest_first = longest_first.collect_vec();
        for (level, (&faster, &slower)) in draw.levels.iter().tuple_windows().enumerate() {
            let cost = |(speed, power): (f64, f64)| (power - draw.idle) / speed;
            for &place in longest_first.iter().filter(|_| cost(slower) < cost(faster)) {
                let delay = times[place] / slower.0 - times[place] / faster.0;
                let delayed = slacks.get_mut(place..).unwrap_or_default();
                if levels[place] == level && delay <= room && delayed.iter().all(|it| delay <= *it)
                {
                    delayed.iter_mut().for_each(|slack| *slack -= delay);
                    (levels[place], room) = (level + 1, room - delay);
                }
            }
        }
        levels
    }
}
