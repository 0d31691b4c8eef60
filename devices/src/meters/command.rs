//! A program that prints the node's watts.

use std::time::{Duration, SystemTime};

use futures::FutureExt;
use futures::future::BoxFuture;

use super::{LOCAL_PERIOD, Model, Probe, Sample};
use crate::program::Program;
use crate::{Result, error, excerpt};

pub const METER: Model = Model {
    name: "command",
    keys: &[&["command"]],
    make: |setup| Ok(Box::new(Program::required(setup, "command")?)),
};

impl Probe for Program {
    fn period(&self) -> Duration {
        LOCAL_PERIOD
    }

    fn read(&mut self, now: SystemTime) -> BoxFuture<'_, Result<Vec<Sample>>> {
        async move {
            let printed = self.run().await?;
            let number = printed.trim().trim_end_matches(['W', 'w']).trim_end();
            let watts = number.parse().map_err(|_| {
                error!("expected watts, such as 182.5, but got {:?}", excerpt(&printed))
            })?;
            Ok(vec![Sample::node(METER.name, now, watts)])
        }
        .boxed()
    }
}
