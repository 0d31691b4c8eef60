//! Files in, engine values out.

mod error;
pub mod hostlist;

pub use error::Invalid;
