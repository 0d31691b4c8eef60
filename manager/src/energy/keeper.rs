//! The one thread that checks, syncs, compresses and sums readings, so that no booking waits for it.

use std::thread::{self, JoinHandle};

use tokio::sync::{mpsc, oneshot};

use super::intake::Intake;
use super::vault::Vault;
use crate::error::{Error, Failure};

/// Senders wait beyond this, which bounds the memory that their batches take here.
const WAITING_JOBS: usize = 256;

pub struct Books {
    pub vault: Vault,
    pub intake: Intake,
}

type Reply = Box<dyn FnOnce() + Send>;
type Work = Box<dyn FnOnce(&mut Books) -> Result<Reply, Error> + Send>;

enum Job {
    Run(Work),
    Stop,
}

#[derive(Clone)]
pub struct Keeper(mpsc::Sender<Job>);

pub struct Thread(Keeper, JoinHandle<()>);

pub fn start(vault: Vault) -> (Keeper, Thread) {
    let (jobs, waiting) = mpsc::channel(WAITING_JOBS);
    let work = || {
        // On Linux this lowers only the thread's priority. It is a hint, so a refusal is no matter.
        #[cfg(target_os = "linux")]
        let _ = rustix::process::nice(5);
        if let Err(error) = keep(Books { vault, intake: Intake::default() }, waiting) {
            tracing::error!("no readings are taken until the manager is restarted: {error}");
        }
    };
    let thread = thread::Builder::new().name("readings".into()).spawn(work);
    (Keeper(jobs.clone()), Thread(Keeper(jobs), thread.expect("the system can start a thread")))
}

/// Syncs once for all waiting jobs. It ends at the first error, since what sled holds is unknown
/// from then on.
fn keep(mut books: Books, mut waiting: mpsc::Receiver<Job>) -> Result<(), Error> {
    let (mut jobs, mut stopping) = (Vec::new(), false);
    while !stopping {
        stopping = waiting.blocking_recv_many(&mut jobs, WAITING_JOBS) == 0;
        let mut replies = Vec::new();
        for job in jobs.drain(..) {
            match job {
                Job::Run(job) => replies.push(job(&mut books)?),
                Job::Stop => stopping = true,
            }
        }
        books.vault.sync()?;
        replies.into_iter().for_each(|reply| reply());
        if stopping || books.vault.log_is_full() {
            books.vault.compress()?;
        }
    }
    Ok(())
}

impl Keeper {
    /// Runs `job`, and answers once the readings that it added or saw are durable.
    pub async fn run<T: Send + 'static>(
        &self,
        job: impl FnOnce(&mut Books) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Failure> {
        let turn = crate::turns::wait().await;
        let (reply, answer) = oneshot::channel();
        let job = Job::Run(Box::new(|books| {
            let done = job(books)?;
            drop(turn);
            // It fails only if the caller has left.
            Ok(Box::new(|| drop(reply.send(done))))
        }));
        self.0.send(job).await.map_err(|_| Failure::Internal)?;
        answer.await.map_err(|_| Failure::Internal)
    }
}

impl Thread {
    /// Blocks until the vault is closed.
    pub fn stop(self) -> Result<(), Error> {
        // It fails only if the thread has ended already.
        let _ = self.0.0.blocking_send(Job::Stop);
        self.1.join().map_err(|_| Error::Crashed)
    }
}
