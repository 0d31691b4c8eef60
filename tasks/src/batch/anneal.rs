//! The search for the shortest makespan: many annealing chains, steered by the machines' prices.
//!
//! A chain minimises the priced loads plus a penalty for load above a target just under the best
//! makespan known. Between rounds the worst chain gives way to a copy of the best.

use fastrand::Rng;
use itertools::Itertools;
use rayon::prelude::*;

use super::Matrix;
use super::prices::{self, Prices};

const CHAINS: usize = 16;
const ROUNDS: usize = 60;
const STEPS_A_TASK: usize = 110_000;
const MOST_STEPS: usize = 200_000_000;
/// In the first round and the last, in typical tasks, for an ease of one.
const TEMPERATURES: [f64; 2] = [0.34, 0.028];
const PENALTIES: [f64; 2] = [2.0, 12.0];
/// Where the target lies between the lower bound and the best makespan.
const AMBITION: f64 = 0.6;
/// A move is listed if it costs at most this many temperatures, or this share of the gap to the bound.
const REACH: [f64; 2] = [6.0, 0.02];

/// A move that is worth trying.
#[derive(Clone, Copy)]
struct Choice {
    task: u32,
    machine: u32,
}

struct Landscape<'a> {
    matrix: &'a Matrix<'a>,
    prices: &'a [f64],
    /// Grouped by task.
    choices: Vec<Choice>,
    /// By task: where its choices begin. One more entry ends the last.
    firsts: Vec<usize>,
    /// By machine: the load above which the penalty begins.
    targets: Vec<f64>,
    penalty: f64,
    temperature: f64,
}

#[derive(Clone)]
struct Chain {
    rng: Rng,
    assignment: Vec<usize>,
    loads: Vec<f64>,
    /// By machine: its tasks that have another choice.
    movable: Vec<Vec<u32>>,
    /// By task: its place in that list.
    places: Vec<u32>,
}

/// Never longer than `start`.
pub fn shorten(matrix: &Matrix, start: Vec<usize>) -> Vec<usize> {
    let mut best = (matrix.makespan(&start), start);
    let Prices { by_machine: prices, bound } = prices::find(matrix, best.0);
    let shortest = |task| matrix.row(task).iter().copied().fold(f64::INFINITY, f64::min);
    let floor = (0..matrix.tasks).map(shortest).fold(bound, f64::max);
    let cheapest = |task| priced(matrix, &prices, task).fold(f64::INFINITY, f64::min);
    let cheapest = (0..matrix.tasks).map(cheapest).collect_vec();
    let typical = cheapest.iter().sum::<f64>() / matrix.tasks as f64;
    let ease = (regret(matrix, &prices) / typical).clamp(0.002, 1.0);
    let steps = (matrix.tasks * STEPS_A_TASK).min(MOST_STEPS) / CHAINS / ROUNDS;
    let mut rng = Rng::with_seed(matrix.options.seed);
    let mut chains = vec![best.1.clone(); CHAINS];
    for round in 0..ROUNDS {
        if best.0 <= floor * (1.0 + 1e-9) {
            break;
        }
        let progress = round as f64 / (ROUNDS - 1) as f64;
        let by_now = |[first, last]: [f64; 2]| first * (last / first).powf(progress);
        let (temperature, target) =
            (typical * ease.powf(0.75) * by_now(TEMPERATURES), floor + (best.0 - floor) * AMBITION);
        let mut landscape = Landscape {
            matrix,
            prices: &prices,
            choices: Vec::new(),
            firsts: vec![0],
            targets: matrix.loads(&[]).into_iter().map(|ready| ready.max(target)).collect(),
            penalty: ease.powf(0.7) * by_now(PENALTIES),
            temperature,
        };
        let tolerance = (temperature * REACH[0]).max((best.0 - bound) * REACH[1]);
        landscape.list_choices(&cheapest, tolerance, best.0);
        let seeded = chains.into_iter().map(|chain| (chain, rng.u64(..))).collect_vec();
        let run = |(assignment, seed)| {
            Chain::new(&landscape, assignment, seed).run(&landscape, steps, best.0)
        };
        let mut ended: Vec<_> = seeded.into_par_iter().map(run).collect();
        for found in ended.iter_mut().filter_map(|(.., found)| found.take()) {
            let makespan = matrix.makespan(&found);
            if makespan < best.0 {
                best = (makespan, found);
            }
        }
        ended.sort_by(|one, other| one.0.total_cmp(&other.0));
        chains = ended[..CHAINS - 1].iter().cycle().take(CHAINS).map(|it| it.1.clone()).collect();
    }
    best.1
}

/// What its second choice costs a task more than its first, at the lower third of the tasks. Where
/// that is little, as when machines differ only in speed, the search runs cooler.
fn regret(matrix: &Matrix, prices: &[f64]) -> f64 {
    let regrets = (0..matrix.tasks).filter_map(|task| {
        let two = priced(matrix, prices, task).k_smallest_by(2, f64::total_cmp).collect_tuple();
        two.map(|(first, second)| second - first).filter(|regret| regret.is_finite())
    });
    let regrets = regrets.sorted_by(f64::total_cmp).collect_vec();
    regrets.get(regrets.len() / 3).copied().unwrap_or(0.0)
}

fn priced(matrix: &Matrix, prices: &[f64], task: usize) -> impl Iterator<Item = f64> {
    matrix.row(task).iter().zip(prices).map(|(time, price)| time * price)
}

impl Landscape<'_> {
    /// The machines on which a task costs at most `tolerance` above its least, and could end in time.
    fn list_choices(&mut self, cheapest: &[f64], tolerance: f64, makespan: f64) {
        for (task, least) in cheapest.iter().enumerate() {
            let costs =
                priced(self.matrix, self.prices, task).enumerate().filter(|&(machine, _)| {
                    self.matrix.batch.machines[machine].ready + self.matrix.time(task, machine)
                        <= makespan
                });
            let near = costs.filter(|(_, cost)| cost - least <= tolerance);
            let choice = |(machine, _)| Choice { task: task as u32, machine: machine as u32 };
            self.choices.extend(near.map(choice));
            self.firsts.push(self.choices.len());
        }
    }

    fn choices_of(&self, task: usize) -> &[Choice] {
        &self.choices[self.firsts[task]..self.firsts[task + 1]]
    }

    fn cost(&self, machine: usize, load: f64) -> f64 {
        let over = load - self.targets[machine];
        self.prices[machine] * (load + if over > 0.0 { self.penalty * over } else { 0.0 })
    }
}

impl Chain {
    fn new(landscape: &Landscape, assignment: Vec<usize>, seed: u64) -> Self {
        let matrix = landscape.matrix;
        let mut chain = Self {
            rng: Rng::with_seed(seed),
            loads: matrix.loads(&assignment),
            assignment,
            movable: vec![Vec::new(); matrix.machines],
            places: vec![u32::MAX; matrix.tasks],
        };
        for task in 0..matrix.tasks {
            let machine = chain.assignment[task];
            if landscape.choices_of(task).iter().any(|it| it.machine as usize != machine) {
                chain.places[task] = chain.movable[machine].len() as u32;
                chain.movable[machine].push(task as u32);
            }
        }
        chain
    }

    /// Its cost and its assignment at the end, and the shortest that it saw under `makespan`.
    fn run(
        mut self,
        landscape: &Landscape,
        steps: usize,
        mut makespan: f64,
    ) -> (f64, Vec<usize>, Option<Vec<usize>>) {
        let is_movable = |choice: &&Choice| self.places[choice.task as usize] != u32::MAX;
        let choices = landscape.choices.iter().filter(is_movable).copied().collect_vec();
        let mut found = None;
        for _ in 0..if choices.is_empty() { 0 } else { steps } {
            let choice = choices[self.rng.u32(..choices.len() as u32) as usize];
            if self.step(landscape, choice) {
                let mut loads = self.loads.iter().zip(&landscape.matrix.batch.machines);
                if loads.all(|(&load, it)| load < makespan || load <= it.ready * (1.0 + 1e-12)) {
                    makespan = landscape.matrix.makespan(&self.assignment) * (1.0 - 1e-9);
                    found = Some(self.assignment.clone());
                }
            }
        }
        let costs = self.loads.iter().enumerate().map(|(machine, &it)| landscape.cost(machine, it));
        (costs.sum(), self.assignment, found)
    }

    /// Moves a task, which may push another on, and so forth, until the change is worth keeping.
    fn step(&mut self, landscape: &Landscape, first: Choice) -> bool {
        const LONGEST: usize = 3;
        let (mut task, mut to) = (first.task as usize, first.machine as usize);
        let origin = self.assignment[task];
        if to == origin {
            return false;
        }
        let matrix = landscape.matrix;
        // An even draw, squashed to much the shape of an exponential one at less cost.
        let draw = self.rng.f64();
        let allowed = landscape.temperature * draw / (1.0 - 0.87 * draw);
        let mut moves = [(0, 0, 0.0, 0.0); LONGEST];
        let (mut rise, mut from) = (0.0, origin);
        let mut made = 0;
        while made < LONGEST {
            let (left, joined) = (self.loads[from], self.loads[to]);
            moves[made] = (task, to, left, joined);
            made += 1;
            self.loads[from] = left - matrix.time(task, from);
            self.loads[to] = joined + matrix.time(task, to);
            rise += landscape.cost(from, self.loads[from]) - landscape.cost(from, left)
                + (landscape.cost(to, self.loads[to]) - landscape.cost(to, joined));
            if rise < allowed {
                moves[..made].iter().for_each(|&(task, to, ..)| self.settle(task, to));
                return true;
            }
            let others = &self.movable[to];
            if others.is_empty() || made == LONGEST {
                break;
            }
            let pick = |bits: u32, count: usize| ((u64::from(bits) * count as u64) >> 32) as usize;
            let bits = self.rng.u64(..);
            let pushed = others[pick(bits as u32, others.len())] as usize;
            let choices = landscape.choices_of(pushed);
            let next = choices[pick((bits >> 32) as u32, choices.len())].machine as usize;
            let next = if next == to { origin } else { next };
            if next == to
                || moves[..made].iter().any(|it| it.0 == pushed)
                || matrix.time(pushed, next).is_infinite()
            {
                break;
            }
            (task, from, to) = (pushed, to, next);
        }
        for &(task, to, left, joined) in moves[..made].iter().rev() {
            (self.loads[self.assignment[task]], self.loads[to]) = (left, joined);
        }
        false
    }

    fn settle(&mut self, task: usize, to: usize) {
        let (from, place) = (self.assignment[task], self.places[task]);
        self.movable[from].swap_remove(place as usize);
        if let Some(&shifted) = self.movable[from].get(place as usize) {
            self.places[shifted as usize] = place;
        }
        (self.assignment[task], self.places[task]) = (to, self.movable[to].len() as u32);
        self.movable[to].push(task as u32);
    }
}
