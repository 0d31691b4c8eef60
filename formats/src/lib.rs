//! Files in, engine values out.

mod calendar;
pub mod carbon;
mod error;
pub mod hostlist;
mod input;
pub mod site;
mod table;
pub mod trace;
pub mod typed;

pub use error::{FileError, Invalid};
