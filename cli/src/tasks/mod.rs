//! `eridis workflow` and `eridis batch`: many tasks, planned as one.

pub mod batch;
mod gantt;
pub mod workflow;

use std::str::FromStr;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use eridis_engine::Seconds;

/// The parser of a flag that takes one of an enumeration's names.
fn one_of<T>() -> impl TypedValueParser<Value = T>
where
    T: FromStr<Err = strum::ParseError> + strum::VariantNames + Clone + Send + Sync + 'static,
{
    PossibleValuesParser::new(T::VARIANTS).try_map(|name| name.parse::<T>())
}

fn length(seconds: f64) -> String {
    match seconds {
        ..100.0 => format!("{seconds:.2}s"),
        _ => Seconds(seconds.round() as i64).to_string(),
    }
}
