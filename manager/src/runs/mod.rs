//! Workflows and batches: their plans, their files, and the nodes that go away under them.

mod absence;
mod files;
pub mod grants;
pub mod planning;
pub mod vms;

use std::time::Duration;

use eridis_engine::run::Run;

pub use self::files::{FileFault, Files};
use crate::agents::Agents;
use crate::writer::Writer;

const SWEEP_PERIOD: Duration = Duration::from_secs(3_600);

/// Until it is dropped.
pub async fn look_after(writer: Writer, agents: Agents, files: Files) {
    let sweeping = async {
        loop {
            let live = writer.run(|ledger| {
                Ok(ledger.state().runs().map(|(_, run)| run.folder.clone()).collect())
            });
            if let Ok(live) = live.await {
                files.sweep(live).await;
            }
            tokio::time::sleep(SWEEP_PERIOD).await;
        }
    };
    tokio::select! { () = sweeping => {}, () = absence::watch(&writer, &agents) => {} }
}

/// Each attempt at its writer has a file of its own, so a late one can spoil nothing.
pub fn file_key(run: &Run, file: usize) -> String {
    let attempt = run.job.files[file].writer.map_or(0, |task| run.progress[task].attempt);
    files::key(file, attempt)
}

pub fn log_key(task: usize, attempt: u32) -> String {
    format!("log-{task}-{attempt}")
}
