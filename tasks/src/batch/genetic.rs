//! The hierarchical genetic scheduler of Kołodziej et al.: a tree of populations.
//!
//! The core mutates much. After each metaepoch it sprouts, around its best schedule, a smaller
//! branch that mutates little, unless a branch with much the same schedule exists.

use fastrand::Rng;
use itertools::Itertools;
use rayon::prelude::*;

use super::Matrix;
use super::score::{Score, compare};

const METAEPOCHS: usize = 10;
/// Population sizes and chances of mutation.
const CORE: (usize, f64) = (36, 0.9);
const BRANCH: (usize, f64) = (12, 0.5);
const CROSSOVER: f64 = 0.8;
/// Schedules are much the same if they differ in less than one task in this many.
const SAME_DIVISOR: usize = 50;
/// Generations in a metaepoch, times tasks.
const EFFORT: usize = 40_000;
const MOST_GENERATIONS: usize = 100;

struct Population {
    /// Best first.
    members: Vec<(Score, Vec<usize>)>,
    mutation: f64,
    rng: Rng,
}

pub fn assign(matrix: &Matrix, start: Vec<usize>) -> Vec<usize> {
    let generations = (EFFORT / matrix.tasks).clamp(1, MOST_GENERATIONS);
    let mut tree =
        vec![Population::around(matrix, &start, CORE, Rng::with_seed(matrix.options.seed))];
    for _ in 0..METAEPOCHS {
        tree.par_iter_mut().for_each(|it| (0..generations).for_each(|_| it.breed(matrix)));
        let (rng, leader) = (tree[0].rng.fork(), &tree[0].members[0].1);
        let is_same = |branch: &Population| {
            let differences = branch.members[0].1.iter().zip(leader).filter(|(a, b)| a != b);
            differences.count() <= matrix.tasks / SAME_DIVISOR
        };
        if !tree[1..].iter().any(is_same) {
            tree.push(Population::around(matrix, leader, BRANCH, rng));
        }
    }
    let leaders = tree.into_iter().filter_map(|it| it.members.into_iter().next());
    leaders.min_by(|one, other| compare(&one.0, &other.0)).map_or(start, |it| it.1)
}

impl Population {
    fn around(
        matrix: &Matrix,
        first: &[usize],
        (size, mutation): (usize, f64),
        mut rng: Rng,
    ) -> Self {
        let member = |changes| {
            let mut member = first.to_vec();
            (0..changes).for_each(|_| mutate(matrix, &mut member, &mut rng));
            (matrix.score_of(&member), member)
        };
        let members = (0..size).map(member).sorted_by(|a, b| compare(&a.0, &b.0)).collect();
        Self { members, mutation, rng }
    }

    /// Parents win tournaments of two, and the best of parents and children live on.
    fn breed(&mut self, matrix: &Matrix) {
        let (size, rng) = (self.members.len(), &mut self.rng);
        for _ in 0..size {
            let [mother, father] = [(); 2].map(|()| rng.usize(..size).min(rng.usize(..size)));
            let mut child = self.members[mother].1.clone();
            if rng.f64() < CROSSOVER {
                let cut = rng.usize(..matrix.tasks);
                child[cut..].copy_from_slice(&self.members[father].1[cut..]);
            }
            if rng.f64() < self.mutation {
                mutate(matrix, &mut child, rng);
            }
            self.members.push((matrix.score_of(&child), child));
        }
        self.members.sort_by(|one, other| compare(&one.0, &other.0));
        self.members.truncate(size);
    }
}

/// Moves a task, mostly off the busiest machine, and may send another back.
fn mutate(matrix: &Matrix, assignment: &mut [usize], rng: &mut Rng) {
    let tasks_on = |machine| assignment.iter().positions(|&it| it == machine).collect_vec();
    let busiest = matrix.loads(assignment).into_iter().position_max_by(f64::total_cmp);
    let burden = busiest.filter(|_| rng.u8(..4) > 0).and_then(|it| rng.choice(tasks_on(it)));
    let task = burden.unwrap_or_else(|| rng.usize(..matrix.tasks));
    let from = assignment[task];
    let drawn = [(); 3].map(|()| rng.usize(..matrix.machines));
    let by_time = |&a: &usize, &b: &usize| matrix.time(task, a).total_cmp(&matrix.time(task, b));
    let to = drawn.into_iter().min_by(by_time).filter(|&to| matrix.time(task, to).is_finite());
    let Some(to) = to else { return };
    let back =
        rng.choice(tasks_on(to)).filter(|&it| rng.bool() && matrix.time(it, from).is_finite());
    assignment[task] = to;
    back.into_iter().for_each(|back| assignment[back] = from);
}
