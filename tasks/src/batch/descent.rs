//! The search under any objective: late-acceptance hill climbing over moves and swaps.

use fastrand::Rng;
use rayon::prelude::*;

use super::score::{Score, compare};
use super::{Matrix, Objective, anneal};

const CHAINS: u64 = 16;
/// How many tasks and machines a chain looks at, over all its steps.
const EFFORT: usize = 16_000_000;
/// For a search that only spends spare time on energy.
const LIGHT_EFFORT: usize = 600_000;
/// The steps in a row that are kept whatever they cost, once a chain has had time to try all moves.
const KICK: usize = 8;
const MOST_STEPS_A_TASK: usize = 2_000;

/// What `green` makes of `start`.
pub fn improve(matrix: &Matrix, start: Vec<usize>) -> Vec<usize> {
    let Objective::Flowtime = matrix.options.objective else {
        let short = anneal::shorten(matrix, start.clone());
        let better = std::cmp::min_by(short, start, |one, other| {
            compare(&matrix.score_of(one), &matrix.score_of(other))
        });
        let best = descend(matrix, better, 0.0);
        let enough = matrix.makespan(&best) * (1.0 + matrix.options.slack);
        return if matrix.options.slack > 0.0 { descend(matrix, best, enough) } else { best };
    };
    descend(matrix, start, 0.0)
}

/// Never worse than `start`. Any makespan up to `enough` is as good.
pub fn descend(matrix: &Matrix, start: Vec<usize>, enough: f64) -> Vec<usize> {
    let is_light = matrix.options.objective == Objective::Makespan && !matrix.has_deadlines;
    let step_cost = matrix.machines + 4 * matrix.tasks / matrix.machines;
    let steps = if is_light { LIGHT_EFFORT } else { EFFORT } / step_cost;
    let steps = steps.min(matrix.tasks * MOST_STEPS_A_TASK);
    let climbs = (0..CHAINS).into_par_iter().map(|chain| {
        let seed = matrix.options.seed.wrapping_mul(CHAINS).wrapping_add(chain);
        // From greedy to patient, since it depends on the batch which does best.
        let memory = 1 + steps / matrix.tasks * chain as usize / 64;
        climb(matrix, &start, enough, steps, memory, Rng::with_seed(seed))
    });
    let climbs: Vec<_> = climbs.collect();
    climbs.into_iter().min_by(|one, other| compare(&one.0, &other.0)).map_or(start, |it| it.1)
}

/// A change is kept if it is no worse than the present, or than `memory` steps ago.
fn climb(
    matrix: &Matrix,
    start: &[usize],
    enough: f64,
    steps: usize,
    memory: usize,
    mut rng: Rng,
) -> (Score, Vec<usize>) {
    let (mut assignment, mut queues) = (start.to_vec(), matrix.queues(start));
    let mut tallies = matrix.tallies(&queues);
    let mut score = matrix.score(&tallies, enough);
    let (mut best, mut past) = ((score, assignment.clone()), vec![score; memory]);
    let (mut left, mut joined) = (Vec::new(), Vec::new());
    let patience = KICK + matrix.tasks * matrix.machines * 8;
    for step in 0..steps {
        let task = rng.usize(..matrix.tasks);
        let [one, other] = [(); 2].map(|()| rng.usize(..matrix.machines));
        let is_quicker = matrix.time(task, other) < matrix.time(task, one);
        let (from, to) = (assignment[task], if is_quicker { other } else { one });
        let back = rng.choice(&queues[to]).copied();
        let back = back.filter(|&back| rng.bool() && matrix.time(back, from).is_finite());
        if from == to || matrix.time(task, to).is_infinite() {
            continue;
        }
        let rewrite =
            |queue: &mut Vec<usize>, machine: usize, out: Option<usize>, into: Option<usize>| {
                queue.clear();
                queue.extend(queues[machine].iter().filter(|&&it: &&usize| Some(it) != out));
                if let Some(into) = into {
                    let at =
                        queue.partition_point(|&it| matrix.goes_first(machine, it, into).is_lt());
                    queue.insert(at, into);
                }
            };
        rewrite(&mut left, from, Some(task), back);
        rewrite(&mut joined, to, back, Some(task));
        let before = (tallies[from], tallies[to]);
        (tallies[from], tallies[to]) = (matrix.tally(from, &left), matrix.tally(to, &joined));
        let changed = matrix.score(&tallies, enough);
        if step % patience >= patience - KICK || changed <= score || changed <= past[step % memory]
        {
            std::mem::swap(&mut queues[from], &mut left);
            std::mem::swap(&mut queues[to], &mut joined);
            (assignment[task], score) = (to, changed);
            back.into_iter().for_each(|back| assignment[back] = from);
        } else {
            (tallies[from], tallies[to]) = before;
        }
        past[step % memory] = score;
        if score < best.0 {
            best.0 = score;
            best.1.copy_from_slice(&assignment);
        }
    }
    best
}
