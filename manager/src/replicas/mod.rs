//! A site's replicas, of which a single manager is the smallest case. openraft elects the leader
//! and copies the journal; this module gives it a store, a network and a meaning.

mod admission;
mod dialer;
mod front;
mod log;
mod machine;
mod members;
mod term;
mod view;
mod wire;

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, Mutex, Weak};

use eridis_engine::Time;
use futures::future::RemoteHandle;
use openraft::async_runtime::WatchReceiver;
use openraft::type_config::alias;
use openraft::{Config, RaftMetrics, SnapshotPolicy};
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

pub use self::admission::{Admission, Invited, join};
pub use self::dialer::Dialer;
pub use self::front::{Relayed, front};
use self::log::Log;
use self::machine::Machine;
pub use self::members::{ReplicaRefusal, Standing};
pub use self::term::{Deposed, Term};
pub use self::view::View;
pub use self::wire::Post;
use self::wire::{Courier, Incoming};
use crate::directory::Directory;
use crate::platform::{self, BEAT};
use crate::store::Commit;
use crate::tasks::{self, Thread};
use crate::writer::{Clerk, Desk};
use crate::{Clock, Error};

// In beats.
/// A follower votes for nobody this long after it heard the leader, and stands 3.5 to 5 beats later.
const LOYALTY: u32 = 5;
/// How long a leader acts on a majority's word. The rest of the loyalty allows for clocks' rates.
const LEASE: u32 = 4;
/// A leader that hears no majority for this long gives up, and so do those that wait for it.
const SILENCE: u32 = 20;

/// Never used twice: a replica that has lost its disk is another one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ReplicaId(pub u32);

impl ReplicaId {
    pub fn random() -> Self {
        Self(fastrand::u32(..))
    }
}

impl fmt::Display for ReplicaId {
    fn fmt(&self, to: &mut fmt::Formatter) -> fmt::Result {
        write!(to, "{:08x}", self.0)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Member {
    pub addresses: Vec<String>,
}

openraft::declare_raft_types!(
    pub Types:
        D = Arc<Commit>,
        R = (),
        NodeId = ReplicaId,
        Node = Member,
        AsyncRuntime = platform::Runtime,
);

pub type Entry = alias::EntryOf<Types>;
pub type LeaderId = alias::CommittedLeaderIdOf<Types>;
pub type LogId = alias::LogIdOf<Types>;
pub type Membership = alias::StoredMembershipOf<Types>;
pub type Vote = alias::VoteOf<Types>;
type Raft = openraft::Raft<Types, Machine>;

#[derive(Clone)]
pub struct Replica(Arc<Shared>);

struct Shared {
    raft: Raft,
    metrics: alias::WatchReceiverOf<Types, RaftMetrics<Types>>,
    courier: Courier,
    member: Member,
    view: watch::Receiver<Arc<View>>,
    /// The parts of a snapshot that have come from each sender.
    incoming: Mutex<BTreeMap<ReplicaId, Incoming>>,
    /// Weak, so that a connection that lingers after a stop does not keep the directory locked.
    directory: Weak<Directory>,
}

/// What keeps a replica running.
pub struct Running {
    replica: Replica,
    store: Thread,
    _chores: RemoteHandle<()>,
}

impl Replica {
    pub async fn start(
        (id, member): (ReplicaId, Member),
        mut desk: Desk,
        post: Arc<dyn Post>,
        clock: Arc<dyn Clock>,
    ) -> Result<(Self, Running), Error> {
        let (forgettable, vote) = (desk.forgettable(), desk.store().vote()?);
        let is_alone = desk.store().is_only_voter(id)?;
        let directory = Arc::downgrade(desk.store().directory());
        let (clerk, store) = Clerk::start(desk);
        let courier = Courier::new(id, post, clerk.clone(), clock);
        let (log, machine) = (Log::new(clerk.clone(), vote), Machine(clerk.clone()));
        let raft = match Raft::new(id, config(is_alone).into(), courier.clone(), log, machine).await
        {
            Ok(raft) => raft,
            Err(cause) => {
                tracing::error!("the journal cannot be opened: {cause}");
                clerk.stop();
                return store.join().await.and(Err(Error::Crashed));
            }
        };
        let (views, view) = watch::channel(Arc::default());
        let (metrics, incoming) = (raft.metrics(), Mutex::default());
        let shared = Shared { raft, metrics, courier, member, view, incoming, directory };
        let replica = Self(Arc::new(shared));
        let own = replica.clone();
        let _chores = tasks::start(async move {
            futures::join!(own.keep_view(views), own.keep_enlisted(), own.keep_short(forgettable));
        });
        Ok((replica.clone(), Running { replica, store, _chores }))
    }

    pub fn id(&self) -> ReplicaId {
        self.0.courier.id()
    }

    pub fn clerk(&self) -> &Clerk {
        self.0.courier.clerk()
    }

    pub fn clock(&self) -> &dyn Clock {
        self.0.courier.clock()
    }

    /// What the clock of the last leader that was heard would read by now.
    pub fn time(&self) -> Option<Time> {
        self.0.courier.time()
    }

    pub fn note_time(&self, now: Time) {
        self.0.courier.note_time(now);
    }

    /// Resolves if this replica cannot go on. [`Running::stop`] then says why.
    pub async fn failed(&self) {
        let mut metrics = self.0.raft.server_metrics();
        tokio::select! {
            biased;
            () = self.clerk().ended() => {}
            () = self.0.courier.removal() => {}
            () = async { while metrics.changed().await.is_ok() {} } => {}
        }
    }

    fn room(&self) -> u64 {
        self.0.directory.upgrade().map_or(0, |directory| platform::room(&directory))
    }

    /// Keeps the journal short. Raft forgets only what its last snapshot covers, and a snapshot
    /// costs nothing until it is sent.
    async fn keep_short(&self, mut forgettable: watch::Receiver<u64>) {
        loop {
            let (last, trigger) = (*forgettable.borrow_and_update(), self.0.raft.trigger());
            let asked = trigger.purge_log(last).await.and(trigger.snapshot().await);
            if asked.is_err() || forgettable.changed().await.is_err() {
                return;
            }
        }
    }
}

impl Running {
    /// Hands the lead on, and closes the store.
    pub async fn stop(self) -> Result<(), Error> {
        let Shared { raft, metrics, courier, .. } = &*self.replica.0;
        let fault = metrics.borrow_watched().running_state.clone().err();
        self.replica.hand_over().await;
        let panicked = raft.shutdown().await.is_err();
        courier.clerk().stop();
        self.store.join().await?;
        if let Some(fault) = &fault {
            tracing::error!("replication has failed: {fault}");
        }
        match courier.is_removed() {
            true => Err(Error::Removed),
            false if panicked || fault.is_some() => Err(Error::Crashed),
            false => Ok(()),
        }
    }
}

fn config(is_alone: bool) -> Config {
    let beat = BEAT.as_millis() as u64;
    let config = Config {
        heartbeat_interval: beat,
        election_timeout_min: beat * 7 / 2,
        election_timeout_max: beat * u64::from(LOYALTY),
        // A replica that comes back does not unseat a leader that is well.
        enable_pre_vote: Some(true),
        enable_leader_restore: Some(is_alone),
        // A leader that can speak but not hear falls silent, so that the others can elect one.
        quorum_loss_probe_interval: Some(beat * u64::from(3 * LOYALTY)),
        backoff: Some(format!("{beat}ms {beat}ms {beat}ms")),
        snapshot_policy: SnapshotPolicy::Never,
        max_in_snapshot_log_to_keep: u32::MAX.into(),
        ..Config::default()
    };
    config.validate().expect("the times fit one another")
}
