//! Bookings across sites, on simulated managers and a simulated network.

mod checker;
mod host;
mod lenders;
mod paths;
mod scenarios;
mod simulation;
mod vms;
mod world;
