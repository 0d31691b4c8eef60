//! Batches: Braun's list of expected times, or a table of tasks and machines.

mod braun;
mod numbers;
mod sheet;

use std::path::Path;

use eridis_tasks::Fault;
use eridis_tasks::batch::Batch;

use crate::FileError;
use crate::input::Input;

const MOST_MIB: u64 = 256;

pub fn read(path: &Path) -> Result<Batch, FileError> {
    let input = Input::open(path, MOST_MIB)?;
    if braun::is_list(&input.head) { braun::read(input) } else { sheet::read(input) }
}

fn check_size(tasks: usize, machines: usize) -> Result<(), Fault> {
    if tasks > eridis_tasks::Workflow::MOST_TASKS {
        Err(Fault::TooManyTasks)
    } else if machines > Batch::MOST_MACHINES || tasks * machines > Batch::MOST_TIMES {
        Err(Fault::TooManyTimes)
    } else {
        Ok(())
    }
}
