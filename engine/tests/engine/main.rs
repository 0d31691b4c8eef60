//! The engine through its public interface, on its own clock.

mod booking;
mod changes;
mod depths;
mod federation;
mod guards;
mod handover;
mod lab;
mod lending;
mod limits;
mod network;
mod node_sets;
mod notices;
mod oracle;
mod packing;
mod pieces;
mod power;
mod properties;
mod replanning;
mod runs;
mod scaling;
mod sharing;
mod signals;
mod slices;
mod users;
mod vms;
mod warmth;
