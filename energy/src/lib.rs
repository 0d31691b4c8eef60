//! From meter readings to energy, accounts and profiles, with no I/O and no clock.
//!
//! A [`Series`] of readings becomes a [`Curve`] of energy over time. A node's curves and its
//! [`History`] give its [`Stretch`]es, from which every receipt and report is summed.

mod account;
mod column;
mod curve;
mod drift;
mod fit;
mod history;
mod savings;
mod series;
mod split;

pub use account::{Purpose, Stretch, Tally, account};
pub use curve::{Curve, Metered, Millis};
pub use drift::{Evidence, Level};
pub use fit::{Unfit, fit_cycle, fit_load, fit_surplus};
pub use history::{Booked, Busy, History, Setup, Steps, Use};
pub use series::{Flaw, Meter, Reading, Series};
