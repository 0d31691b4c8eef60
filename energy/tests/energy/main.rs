//! Readings, accounts and fits, through the crate's public interface.

mod accounts;
mod curves;
mod profiles;
mod rig;
