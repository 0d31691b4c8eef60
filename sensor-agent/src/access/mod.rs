//! Lets a booking's members onto the node, and puts them out again. It needs no manager.

mod accounts;
mod booking;
mod cgroups;
mod clock;
pub mod command;
mod containers;
pub mod gate;
mod gpus;
mod hooks;
mod linux;
mod machine;
mod program;
mod reconciler;
mod state;
mod suspension;
pub(crate) mod task;
mod tenancy;
mod warn;

use std::path::PathBuf;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use anyhow::Context;
use eridis_proto::v1::{AccessStatus, Grants};
use tokio::sync::{oneshot, watch};

pub use self::booking::{Booking, Member};
pub use self::clock::{Clocks, Now, Timekeeper};
pub use self::hooks::Hook;
pub use self::machine::{Account, GpuUser, Machine, Resources, Running};
pub use self::reconciler::Reconciler;
pub use self::tenancy::Tenancy;

/// How often a hook that runs, or a process that was killed, is looked at.
const BUSY_PERIOD: Duration = Duration::from_millis(100);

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
    let (news, inbox) = mpsc::channel();
    let (ended, outcome) = oneshot::channel();
    // The work blocks, and hooks are tied to the life of the thread that starts them.
    std::thread::spawn(move || ended.send(follow(settings, &inbox, &status)));
    let forward = async {
        loop {
            let latest = grants.borrow_and_update().clone();
            // If the thread has ended, `outcome` says why.
            let _ = news.send((latest, Clocks::read()));
            if grants.changed().await.is_err() {
                return;
            }
        }
    };
    tokio::select! {
        () = forward => Ok(()),
        outcome = outcome => outcome?.context("cannot control access to this node"),
    }
}

/// The latest grants, and when they came.
type Inbox = mpsc::Receiver<(Option<Grants>, Clocks)>;

fn follow(
    settings: Settings,
    inbox: &Inbox,
    status: &watch::Sender<AccessStatus>,
) -> anyhow::Result<()> {
    let _lock = state::claim()?;
    let (warn_only, attempts) = (settings.warn_only, settings.hooks.attempts);
    let (mut machine, tenancies) = linux::Linux::load(settings)?;
    if warn_only {
        machine.let_go()?;
        let mut warner = warn::Warner::default();
        repeat(inbox, status, |grants, now| (warner.step(grants, now), false));
    } else {
        machine.check()?;
        let mut reconciler = Reconciler::new(machine, tenancies, attempts);
        repeat(inbox, status, |grants, now| (reconciler.step(grants, now), reconciler.is_busy()));
    }
    Ok(())
}

/// Takes a `step` at each piece of news and each second, and more often while it says it is busy.
fn repeat(
    inbox: &Inbox,
    status: &watch::Sender<AccessStatus>,
    mut step: impl FnMut(Option<&Grants>, Now) -> (AccessStatus, bool),
) {
    let mut clock = clock::KeptClock::load();
    let mut grants: Option<Grants> = None;
    let mut pause = Duration::MAX;
    loop {
        let first = match inbox.recv_timeout(pause) {
            Err(RecvTimeoutError::Disconnected) => return,
            received => received.ok(),
        };
        for (latest, received) in first.into_iter().chain(inbox.try_iter()) {
            clock.hear(latest.as_ref().and_then(|grants| grants.manager_time), received);
            grants = latest;
        }
        let (latest, busy) = step(grants.as_ref(), clock.now());
        status.send_if_modified(|status| std::mem::replace(status, latest.clone()) != latest);
        pause = if busy { BUSY_PERIOD } else { Clocks::read().until_next_second() };
    }
}
