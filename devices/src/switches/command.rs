//! A switch made of the site's own commands.

use futures::FutureExt;
use futures::future::BoxFuture;

use super::{Abilities, Driver, Power, PowerSwitch, cannot, printed_power};
use crate::Result;
use crate::program::Program;

pub const DRIVER: Driver = Driver {
    name: "command",
    keys: &[&["on", "off", "status", "cut"]],
    make: |setup| {
        Ok(Box::new(Commands {
            on: Program::required(setup, "on")?,
            off: Program::optional(setup, "off")?,
            status: Program::optional(setup, "status")?,
            cut: Program::optional(setup, "cut")?,
        }))
    },
};

struct Commands {
    on: Program,
    off: Option<Program>,
    status: Option<Program>,
    cut: Option<Program>,
}

async fn run(program: Option<&Program>, purpose: &str) -> Result<String> {
    match program {
        Some(program) => program.run().await,
        None => cannot(purpose),
    }
}

impl PowerSwitch for Commands {
    fn abilities(&self) -> Abilities {
        let (read, shut_down) = (self.status.is_some(), self.off.is_some());
        Abilities { read, shut_down, cut: self.cut.is_some() }
    }

    fn read(&self) -> BoxFuture<'_, Result<Power>> {
        async { printed_power(&run(self.status.as_ref(), "read the state").await?) }.boxed()
    }

    fn set(&self, power: Power) -> BoxFuture<'_, Result<()>> {
        let program = if power == Power::On { Some(&self.on) } else { self.off.as_ref() };
        async move { run(program, "shut down").await.map(drop) }.boxed()
    }

    fn cut(&self) -> BoxFuture<'_, Result<()>> {
        async { run(self.cut.as_ref(), "cut the power").await.map(drop) }.boxed()
    }
}
