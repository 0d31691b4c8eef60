//! The one writer. One thread decides while another commits what was decided before.
//!
//! Reads go the same way as changes, so no caller ever sees what is not yet on disk.

mod bearers;
mod committer;
mod ledger;
mod outlet;

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender, TrySendError};
use std::thread::{self, JoinHandle};

use tokio::sync::{oneshot, watch};

pub use self::bearers::Bearers;
use self::committer::{Batch, Effect};
pub use self::ledger::Ledger;
pub use self::outlet::{Changes, Outlet, Roster, Users};
use crate::calendar::Calendar;
use crate::error::{Error, Failure};
use crate::store::Store;

const WAITING_JOBS: usize = 4096;
const JOBS_PER_BATCH: usize = 64;
const WAITING_BATCHES: usize = 64;

enum Job {
    Run(Box<dyn FnOnce(&mut Ledger) + Send>),
    Stop,
}

#[derive(Clone)]
pub struct Writer {
    jobs: SyncSender<Job>,
    bearers: Arc<Bearers>,
    calendar: Arc<Calendar>,
    roster: watch::Receiver<Roster>,
    power: watch::Receiver<()>,
}

pub struct Threads {
    jobs: SyncSender<Job>,
    decider: JoinHandle<()>,
    committer: JoinHandle<Result<(), Error>>,
}

/// Commits what `ledger` has decided so far, and starts the threads.
pub fn start(mut ledger: Ledger, store: Store) -> Result<(Writer, Threads), Error> {
    let bearers = Arc::new(Bearers::new(ledger.state(), ledger.now()));
    let mut outlet = Outlet::new(store, ledger.state(), bearers.clone());
    committer::commit(ledger.take_batch(false), &mut outlet)?;
    let (jobs, waiting_jobs) = mpsc::sync_channel(WAITING_JOBS);
    let (batches, waiting_batches) = mpsc::sync_channel(WAITING_BATCHES);
    let (roster, power) = (outlet.roster.subscribe(), outlet.power.subscribe());
    let calendar = outlet.calendar.clone();
    let threads = Threads {
        jobs: jobs.clone(),
        decider: spawn("decider", move || decide(ledger, &waiting_jobs, &batches)),
        committer: spawn("committer", || committer::run(waiting_batches, outlet)),
    };
    Ok((Writer { jobs, bearers, calendar, roster, power }, threads))
}

fn spawn<T: Send + 'static>(
    name: &str,
    work: impl FnOnce() -> T + Send + 'static,
) -> JoinHandle<T> {
    thread::Builder::new().name(name.into()).spawn(work).expect("the system can start a thread")
}

/// Deadlines are whole seconds, so waking once a second meets them all, and notices a clock's jump.
fn decide(mut ledger: Ledger, jobs: &Receiver<Job>, batches: &SyncSender<Batch>) {
    let mut stopping = false;
    while !stopping {
        let first = match jobs.recv_timeout(ledger.until_next_second()) {
            Ok(job) => Some(job),
            Err(RecvTimeoutError::Timeout) => None,
            Err(RecvTimeoutError::Disconnected) => Some(Job::Stop),
        };
        ledger.check_room();
        if first.is_none() {
            ledger.advance();
        }
        for job in first.into_iter().chain(jobs.try_iter()).take(JOBS_PER_BATCH) {
            match job {
                Job::Run(job) => {
                    ledger.advance();
                    job(&mut ledger);
                }
                Job::Stop => stopping = true,
            }
        }
        let batch = ledger.take_batch(stopping);
        stopping |= !batch.is_empty() && batches.send(batch).is_err();
    }
}

impl Writer {
    /// Runs `job` on the state, and answers once all that it did or saw is committed.
    pub async fn run<T: Send + 'static>(
        &self,
        job: impl FnOnce(&mut Ledger) -> Result<T, Failure> + Send + 'static,
    ) -> Result<T, Failure> {
        self.run_then(job, |found, _| Ok(found)).await
    }

    /// Like [`Self::run`], and runs `then` after the commit, before any later change is published.
    pub async fn run_then<T: Send + 'static, U: Send + 'static>(
        &self,
        job: impl FnOnce(&mut Ledger) -> Result<T, Failure> + Send + 'static,
        then: impl FnOnce(T, &mut Outlet) -> Result<U, Failure> + Send + 'static,
    ) -> Result<U, Failure> {
        let turn = crate::turns::wait().await;
        let (reply, answer) = oneshot::channel();
        let job = Job::Run(Box::new(|ledger| {
            let done = job(ledger);
            ledger.defer(Effect::Reply(Box::new(|outlet| {
                // It fails only if the caller has left.
                let _ = reply.send(done.and_then(|found| then(found, outlet)));
                drop(turn);
            })));
        }));
        self.jobs.try_send(job).map_err(|error| match error {
            TrySendError::Full(_) => Failure::Overloaded,
            TrySendError::Disconnected(_) => Failure::Stopping,
        })?;
        answer.await.unwrap_or(Err(Failure::Stopping))
    }

    pub fn bearers(&self) -> &Bearers {
        &self.bearers
    }

    pub fn calendar(&self) -> &Calendar {
        &self.calendar
    }

    /// Holds a lock, so drop it soon.
    pub fn roster(&self) -> watch::Ref<'_, Roster> {
        self.roster.borrow()
    }

    /// Changes with the site and with its users.
    pub fn roster_changes(&self) -> watch::Receiver<Roster> {
        self.roster.clone()
    }

    /// Changes each second, and whenever some nodes may have to be switched.
    pub fn power_changes(&self) -> watch::Receiver<()> {
        self.power.clone()
    }

    /// Resolves once nothing more will be committed.
    pub async fn ended(&self) {
        let mut roster = self.roster.clone();
        while roster.changed().await.is_ok() {}
    }
}

impl Threads {
    /// Blocks until the store is closed.
    pub fn stop(self) -> Result<(), Error> {
        // It fails only if the decider has ended already.
        let _ = self.jobs.send(Job::Stop);
        let decided = self.decider.join();
        self.committer.join().unwrap_or(Err(Error::Crashed))?;
        decided.map_err(|_| Error::Crashed)
    }
}
