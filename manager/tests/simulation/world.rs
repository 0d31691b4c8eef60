//! All that exists in one run.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fmt::Display;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use eridis_engine::Time;
use tempfile::TempDir;
use tokio::time::{Instant, sleep};

use super::checker::Checker;
use super::disk::Disk;
use super::managers::Leader;
use super::network::Network;
use super::nodes::Node;
use super::planted::Planted;
use super::scheduler::{self, Lane, Place};
use super::{clients, faults, managers, nodes, recovery};
use crate::directory::Directory;
use crate::replicas::Replica;

/// The places before it are for the replicas of the home site.
pub const PEER: Place = 5;
/// Where users, operators and nodes are.
pub const OUTSIDE: Place = 6;
pub const FINGERPRINT: &str = "fingerprint";

const BEGINNING: Duration = Duration::from_secs(1_800_000_000);
const STORM: Duration = Duration::from_secs(40);

/// How often each thing happened.
pub type Tally = BTreeMap<&'static str, u64>;

pub struct World {
    began: Instant,
    pub planted: Option<Planted>,
    pub replicas: Range<Place>,
    pub hosts: Vec<Host>,
    pub network: Network,
    pub nodes: Vec<Node>,
    pub checker: Checker,
    pub is_stormy: bool,
    pub tally: Tally,
    is_traced: bool,
    is_over: bool,
}

pub struct Host {
    pub is_up: bool,
    pub disk: Disk,
    pub room: u64,
    /// How far its wall clock is from the true time, in seconds.
    pub jump: i64,
    /// For the store's small files. No record is kept there.
    pub directory: Arc<Directory>,
    /// The last entry that it applied.
    pub applied: Option<u64>,
    pub replica: Option<Replica>,
    /// While it believes that it leads.
    pub leader: Option<Leader>,
}

thread_local! {
    static WORLD: RefCell<Option<World>> = const { RefCell::new(None) };
    static DIRECTORIES: Vec<(Arc<Directory>, TempDir)> = Vec::from_iter((0..=PEER).map(|_| {
        let folder = TempDir::new().unwrap();
        (Directory::claim(folder.path().into()).unwrap().into(), folder)
    }));
}

pub fn with<T>(work: impl FnOnce(&mut World) -> T) -> T {
    WORLD.with_borrow_mut(|world| work(world.as_mut().expect("a run is under way")))
}

/// Starts a task that no fault stops.
pub fn outside(work: impl Future<Output = ()> + 'static) {
    scheduler::spawn(OUTSIDE, Lane::Tasks, work);
}

pub async fn pause(milliseconds: Range<u64>) {
    sleep(Duration::from_millis(fastrand::u64(milliseconds))).await;
}

pub fn now() -> Time {
    with(|world| Time(world.time().as_secs() as i64))
}

impl World {
    /// The true one, since 1970.
    pub fn time(&self) -> Duration {
        BEGINNING + self.began.elapsed()
    }

    pub fn count(&mut self, what: &'static str) {
        *self.tally.entry(what).or_default() += 1;
    }

    pub fn trace(&self, story: impl Display) {
        if self.is_traced {
            println!("{:8.3} {story}", self.began.elapsed().as_secs_f64());
        }
    }

    /// Counts and traces it.
    pub fn note(&mut self, what: &'static str, detail: impl Display) {
        self.count(what);
        self.trace(format_args!("{what}: {detail}"));
    }
}

impl Host {
    fn new(directory: Arc<Directory>) -> Self {
        let (is_up, disk, jump, applied, replica, leader) = <_>::default();
        let host = Self { is_up, disk, room: u64::MAX, jump, directory, applied, replica, leader };
        host.lose_witness();
        host
    }

    pub fn lose_witness(&self) {
        // There may be none yet.
        let _ = std::fs::remove_file(self.directory.join("committed"));
    }
}

/// Clears up even after a panic, so that the thread can take the next seed.
struct Run;

impl Drop for Run {
    fn drop(&mut self) {
        scheduler::clear();
        drop(WORLD.take());
    }
}

pub fn run(seed: u64, planted: Option<Planted>) -> Result<Tally, String> {
    // First, since making them draws random numbers.
    DIRECTORIES.with(|_| ());
    fastrand::seed(seed);
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    runtime.enable_time().start_paused(true).build().unwrap().block_on(async {
        let _run = Run;
        let hosts = |all: &Vec<(Arc<Directory>, TempDir)>| {
            all.iter().map(|it| Host::new(it.0.clone())).collect()
        };
        WORLD.set(Some(World {
            began: Instant::now(),
            planted,
            replicas: 0..fastrand::choice([1, 3, 3, 3, 3, 5]).unwrap(),
            hosts: DIRECTORIES.with(hosts),
            network: Network::default(),
            nodes: Vec::from_iter((0..nodes::COUNT).map(|_| Node::default())),
            checker: Checker::default(),
            is_stormy: true,
            tally: Tally::new(),
            is_traced: std::env::var_os("ERIDIS_TRACE").is_some(),
            is_over: false,
        }));
        outside(story());
        let verdict = || {
            with(|world| match world.checker.verdict() {
                Err(broken) => Some(Err(format!("at {:.3?}, {broken}", world.began.elapsed()))),
                Ok(()) => world.is_over.then(|| Ok(std::mem::take(&mut world.tally))),
            })
        };
        scheduler::run(verdict).await
    })
}

async fn story() {
    with(|world| world.replicas.clone()).chain([PEER]).for_each(managers::boot);
    outside(managers::keep_the_replicas_whole());
    (0..nodes::COUNT).for_each(|node| outside(nodes::run(node)));
    (0..3).for_each(|client| outside(clients::run(client)));
    outside(faults::strike());
    sleep(STORM).await;
    faults::stop();
    if let Err(why) = recovery::check().await {
        with(|world| world.checker.fail(why));
    }
    with(|world| {
        world.tally.insert(FINGERPRINT, world.checker.fingerprint % (1 << 40));
        world.is_over = true;
    });
}
