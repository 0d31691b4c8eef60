//! Why the manager cannot start or go on, and why one call was not done.

use std::io;
use std::path::{Path, PathBuf};

use eridis_engine::Refusal;

use crate::replicas::ReplicaRefusal;
use crate::sign_in::Denial;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("another manager is using {0}; stop it, or choose another directory with --data")]
    Locked(PathBuf),
    #[error(
        "{path} holds data of format {found}, and this Eridis reads format {known}; run the newer \
         Eridis that wrote it. Nothing was changed"
    )]
    NewerFormat { path: PathBuf, found: u32, known: u32 },
    #[error(
        "the store in {path} is damaged: {cause}. If this is one of several replicas, run `eridis \
         replica remove ADDRESS` and `eridis replica invite`, and join again with a new --data; a \
         restored backup would be a second site. If it is the only manager, restore a backup into \
         a new directory with `eridis restore`"
    )]
    Damaged { path: PathBuf, cause: String },
    #[error(
        "the readings in {path} are damaged: {cause}; put back a copy of that folder, or move it \
         aside. Bookings and receipts do not depend on it"
    )]
    DamagedReadings { path: PathBuf, cause: String },
    #[error("{0} is not a backup; give a file that `eridis backup` wrote")]
    NotABackup(PathBuf),
    #[error("the backup {path} is damaged: {cause}; use another copy. Nothing was changed")]
    DamagedBackup { path: PathBuf, cause: &'static str },
    #[error("{0} exists and is not a backup, so it is left alone; give another file name")]
    InTheWay(PathBuf),
    #[error("{0} is not empty, and a restore never overwrites data; give a new --data")]
    NotEmpty(PathBuf),
    #[error("a restore into {0} did not finish; remove the directory, and restore again")]
    HalfRestored(PathBuf),
    #[error(
        "the disk that holds {0} is full; free some space and start again. Nothing that was \
         acknowledged is lost"
    )]
    DiskFull(PathBuf),
    #[error("cannot use {path}: {cause}; check the path, its permissions and its disk")]
    File { path: PathBuf, cause: io::Error },
    #[error(
        "cannot listen on {address}: {cause}; give --listen as HOST:PORT, with a port that is free"
    )]
    Listen { address: String, cause: io::Error },
    #[error("cannot use {path} for TLS: {cause}; give a PEM certificate chain and its PEM key")]
    Certificate { path: PathBuf, cause: String },
    #[error("cannot join the site: {0}")]
    NotJoined(String),
    #[error(
        "this replica was removed from its site. Delete its data directory, which holds the site's \
         keys; to add it again, start it with a new invitation"
    )]
    Removed,
    #[error("{0} holds no site; give --data the directory of a replica that has served")]
    NoSite(PathBuf),
    #[error("cannot make the site's certificate: {0}")]
    Authority(String),
    #[error("the site was not changed: {0}")]
    SiteRefused(Failure),
    #[error("cannot issue the operator's token: {0}")]
    NoToken(Failure),
    #[error(
        "the manager met a fault of its own, or a damaged store; start it again, and report the \
         messages above if it comes back"
    )]
    Crashed,
}

impl Error {
    pub(crate) fn file(path: &Path) -> impl Fn(io::Error) -> Self {
        use io::ErrorKind::{FileTooLarge, QuotaExceeded, StorageFull};
        move |cause| match cause.kind() {
            StorageFull | QuotaExceeded | FileTooLarge => Self::DiskFull(path.into()),
            _ => Self::File { path: path.into(), cause },
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error(transparent)]
    Refused(#[from] Refusal),
    #[error(transparent)]
    Denied(#[from] Denial),
    #[error(transparent)]
    Replicas(#[from] ReplicaRefusal),
    #[error("the site has changed since the preview, so nothing was applied; preview it again")]
    SiteChanged,
    #[error("the bookings have changed since the preview, so nothing was done; preview it again")]
    BookingsChanged,
    #[error("the manager's disk is full, so nothing was changed; ask an operator to free space")]
    DiskFull,
    #[error(
        "the manager's clock jumped; try again once an operator has run `eridis clock confirm`"
    )]
    ClockInDoubt,
    #[error("the manager has too many calls waiting; try again in a moment")]
    Overloaded,
    #[error(
        "the manager is stopping or no longer leads, and a change may or may not have been made; \
         repeat the call in a moment"
    )]
    Stopping,
    #[error("the manager could not do this, and changed nothing; an operator finds why in its log")]
    Internal,
}

impl From<Error> for Failure {
    /// The cause names paths, so it is for the log and not for the caller.
    fn from(error: Error) -> Self {
        tracing::error!("{error}");
        Self::Internal
    }
}
