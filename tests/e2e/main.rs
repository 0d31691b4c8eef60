//! Tests that drive the built `eridis` as its users do.

mod harness;
mod replay;
mod usage;
