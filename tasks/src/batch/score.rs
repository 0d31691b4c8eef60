//! How searches compare assignments under the objective.

use super::{Matrix, Objective};

/// Less is better, and an earlier figure outranks a later one.
pub type Score = [f64; 4];

/// What one machine's tasks come to, at full speed.
#[derive(Clone, Copy)]
pub struct Tally {
    /// 0 with no task.
    end: f64,
    flowtime: f64,
    lateness: f64,
    /// The sum of the times past deadlines.
    tardiness: f64,
    /// With no task, when the machine is ready.
    busy_until: f64,
}

impl Matrix<'_> {
    pub(super) fn tally(&self, machine: usize, queue: &[usize]) -> Tally {
        let mut end = self.batch.machines[machine].ready;
        let (mut flowtime, mut lateness, mut tardiness) = (0.0, f64::MIN, 0.0);
        for &task in queue {
            end += self.time(task, machine);
            flowtime += end;
            if self.has_deadlines
                && let Some(deadline) = self.batch.tasks[task].deadline
            {
                lateness = lateness.max(end - deadline);
                tardiness += (end - deadline).max(0.0);
            }
        }
        Tally {
            end: if queue.is_empty() { 0.0 } else { end },
            flowtime,
            lateness,
            tardiness,
            busy_until: end,
        }
    }

    /// Deadlines come first, unless flowtime does. Any makespan up to `enough` is as good.
    pub(super) fn score(&self, tallies: &[Tally], enough: f64) -> Score {
        let makespan = tallies.iter().map(|tally| tally.end).fold(0.0, f64::max);
        let (mut flowtime, mut lateness, mut tardiness, mut energy) = (0.0, f64::MIN, 0.0, 0.0);
        for (tally, draw) in tallies.iter().zip(&self.draws) {
            flowtime += tally.flowtime;
            lateness = tally.lateness.max(lateness);
            tardiness += tally.tardiness;
            energy += draw.idle * makespan + draw.above_idle() * tally.busy_until.min(makespan);
        }
        match self.options.objective {
            Objective::Makespan => [tardiness, makespan.max(enough), energy, makespan],
            Objective::Flowtime => [flowtime, energy, makespan, 0.0],
            Objective::Lateness => [lateness, tardiness, energy, makespan],
            Objective::Energy => [tardiness, energy, makespan, 0.0],
        }
    }

    pub(super) fn tallies(&self, queues: &[Vec<usize>]) -> Vec<Tally> {
        queues.iter().enumerate().map(|(machine, queue)| self.tally(machine, queue)).collect()
    }

    pub(super) fn score_of(&self, assignment: &[usize]) -> Score {
        self.score(&self.tallies(&self.queues(assignment)), 0.0)
    }
}

pub fn compare(one: &Score, other: &Score) -> std::cmp::Ordering {
    one.partial_cmp(other).expect("times are finite")
}
