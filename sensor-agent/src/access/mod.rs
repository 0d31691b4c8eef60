//! Lets a booking's members onto the node, and puts them out again. It needs no manager.

use std::path::PathBuf;
use std::time::Duration;

use eridis_proto::v1::{AccessMode, AccessStatus, Grants};
use tokio::sync::watch;

/// The node's own configuration. The manager has no say in it.
#[derive(Clone, Debug)]
pub struct Settings {
    pub node: String,
    /// Refuse, start and end nothing, and log what would have been done.
    pub warn_only: bool,
    pub hooks: Hooks,
}

/// The operator's programs.
#[derive(Clone, Debug)]
pub struct Hooks {
    pub deploy: Option<PathBuf>,
    pub start: Option<PathBuf>,
    pub end: Option<PathBuf>,
    pub timeout: Duration,
    pub attempts: u32,
}

/// Follows `grants` until their sender is dropped. `None` means that they are not known, so that
/// what has begun goes on to its last known end.
pub async fn run(
    settings: Settings,
    mut grants: watch::Receiver<Option<Grants>>,
    status: watch::Sender<AccessStatus>,
) -> anyhow::Result<()> {
    let mode = if settings.warn_only { AccessMode::Warn } else { AccessMode::Enforce };
    status.send_modify(|status| status.set_mode(mode));
    while grants.changed().await.is_ok() {}
    Ok(())
}
