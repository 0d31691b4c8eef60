//! A price for each machine's time, from the dual of the linear relaxation.
//!
//! With prices that add up to one, the priced sum of the machines' loads is at most the makespan.
//! So a short schedule keeps nearly every task on a machine where it is nearly cheapest.

use super::Matrix;

/// How many times are read, over all rounds.
const EFFORT: usize = 24_000_000;
const MOST_ROUNDS: usize = 3_000;
const FEWEST_ROUNDS: usize = 40;

pub struct Prices {
    pub by_machine: Vec<f64>,
    /// The priced loads with every task at its cheapest.
    pub bound: f64,
}

/// Raises the prices of the machines that would be overloaded, by ever smaller steps. A machine
/// that is ready only after `known`, the makespan of some schedule, counts as ready then.
pub fn find(matrix: &Matrix, known: f64) -> Prices {
    let rounds = (EFFORT / matrix.times.len()).clamp(FEWEST_ROUNDS, MOST_ROUNDS);
    let ready: Vec<_> = matrix.loads(&[]).into_iter().map(|ready| ready.min(known)).collect();
    let mut prices = vec![1.0 / matrix.machines as f64; matrix.machines];
    let mut best = Prices { by_machine: prices.clone(), bound: 0.0 };
    for round in 0..rounds {
        let mut loads = ready.clone();
        for task in 0..matrix.tasks {
            let (mut cheapest, mut least) = (0, f64::INFINITY);
            for (machine, (time, price)) in matrix.row(task).iter().zip(&prices).enumerate() {
                if time * price < least {
                    (cheapest, least) = (machine, time * price);
                }
            }
            loads[cheapest] += matrix.time(task, cheapest);
        }
        let bound: f64 = loads.iter().zip(&prices).map(|(load, price)| load * price).sum();
        if bound > best.bound {
            best = Prices { by_machine: prices.clone(), bound };
        } else if bound == 0.0 {
            break;
        }
        let step = 0.3 * 0.002f64.powf(round as f64 / rounds as f64);
        for (price, load) in prices.iter_mut().zip(loads) {
            *price = (*price * (step * (load / bound - 1.0).min(1.0)).exp()).max(1e-12);
        }
        let total: f64 = prices.iter().sum();
        prices.iter_mut().for_each(|price| *price /= total);
    }
    best
}
