//! Workflows: WfFormat, or a file of steps.

mod steps;
mod wfformat;

use std::path::Path;

use eridis_tasks::Workflow;

use crate::FileError;
use crate::input::Input;

const MOST_MIB: u64 = 256;

pub fn read(path: &Path) -> Result<Workflow, FileError> {
    let Input { origin, text, .. } = Input::open(path, MOST_MIB)?;
    let text = std::io::read_to_string(text).map_err(|error| origin.error(error))?;
    let name = path.file_prefix().unwrap_or_default().to_string_lossy().into_owned();
    match text.trim_start().starts_with('{') {
        true => wfformat::read(&text, name).map_err(|cause| origin.error(cause)),
        false => steps::read(&text, name, path.parent().unwrap_or(path))
            .map_err(|fault| fault.in_file(&text, &origin.0)),
    }
}
