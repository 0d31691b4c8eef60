//! Plans many tasks at once: workflows, and batches of independent tasks. No I/O or clock.
//!
//! Searches are capped by steps and seeded, so an input has one answer on any number of cores.

pub mod batch;
mod fault;
mod graph;
mod platform;
mod site;
pub mod workflow;

pub use fault::Fault;
pub use graph::{File, Task, Workflow};
pub use platform::{Busy, Host, Level, Platform};

/// A length, or a time from the start of a plan.
pub type Millis = i64;

pub fn seconds(time: Millis) -> f64 {
    time as f64 / 1000.0
}

/// Rounded up, so that no plan is shorter than its work.
pub fn millis(seconds: f64) -> Millis {
    (seconds * 1000.0 - 1e-6).ceil().max(0.0) as Millis
}
