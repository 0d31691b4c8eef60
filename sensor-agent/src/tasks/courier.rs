//! One attempt at a task: its inputs in, and its log, its outputs and its end out.

use std::fs::File;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use eridis_proto::v1::task_service_client::TaskServiceClient;
use eridis_proto::v1::*;
use eridis_proto::{Connection, FILE_PIECE, Transport, errors};
use tokio::fs;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::sync::watch;
use tokio::time::sleep;
use tonic::{Code, Status};

use crate::access::command::{self, Course};
use crate::access::task::Task;

const RETRY: Duration = Duration::from_secs(1);
/// A task is looked at less often as it ages, within these.
const LEAST_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
const SLOWEST_BOOT: Duration = Duration::from_secs(600);
const LOG_PERIOD: Duration = Duration::from_secs(2);

pub struct Courier {
    pub id: String,
    pub grant: TaskGrant,
    pub agenda: watch::Receiver<Option<NodeAgenda>>,
    pub connection: watch::Receiver<Option<Connection>>,
    pub vms: watch::Receiver<Option<HypervisorReport>>,
}

impl Courier {
    pub async fn run(self, arrived: watch::Sender<()>) {
        let (exit_status, problem) = match self.see_through(arrived).await {
            Ok(exit_status) => (exit_status, String::new()),
            Err(error) => (None, describe(&error)),
        };
        let request = EndTaskRequest { attempt: self.grant.attempt, exit_status, problem };
        let told = self.call(|mut api| {
            let request = request.clone();
            async move { api.end_task(request).await }
        });
        if let Err(refusal) = told.await {
            tracing::warn!(task = self.id, "its end was not taken: {}", refusal.message());
        }
    }

    /// `None` if its time was over before it could start.
    async fn see_through(&self, arrived: watch::Sender<()>) -> Result<Option<i32>> {
        let task = Task::try_from(&self.grant)?;
        for input in &task.inputs {
            let fetched = self.fetch(&task, &input.key).await;
            fetched.with_context(|| format!("cannot fetch its input {}", input.name))?;
        }
        if let Some(file) = task.address_file().filter(|file| !file.exists()) {
            let address = self.address_of(&task.vm).await?;
            task.make_cache()?;
            crate::state::replace_file(&file, address.as_bytes())?;
        }
        arrived.send_replace(());
        let Some(status) = self.follow().await else { return Ok(None) };
        for output in task.outputs.iter().filter(|_| status == 0) {
            let (name, path) = (&output.name, task.cached(&output.key));
            anyhow::ensure!(
                path.exists(),
                "its output {name} could not be collected, as its log says"
            );
            // A manager that has restarted may lack earlier pieces.
            while let Err(error) = self.store(&task, &output.key).await {
                if error.downcast_ref().is_none_or(|it: &Status| it.code() != Code::OutOfRange) {
                    return Err(error.context(format!("cannot store its output {name}")));
                }
            }
        }
        Ok(Some(status))
    }

    async fn fetch(&self, task: &Task, key: &str) -> Result<()> {
        let (path, draft) = (task.cached(key), task.cached(&format!("{key}.new")));
        task.make_cache()?;
        // Of the tasks that need one file, the first fetches it.
        let lock = File::create(task.cached(&format!("{key}.lock")))?;
        while lock.try_lock().is_err() {
            sleep(LEAST_PAUSE).await;
        }
        if path.exists() {
            return Ok(());
        }
        let (mut file, mut offset) = (fs::File::create(&draft).await?, 0);
        loop {
            let piece = self.call(|mut api| {
                let request =
                    FetchInputRequest { attempt: self.grant.attempt, key: key.into(), offset };
                async move { api.fetch_input(request).await }
            });
            let FetchInputResponse { data, size_bytes } = piece.await?;
            file.write_all(&data).await?;
            offset += data.len() as u64;
            if offset >= size_bytes {
                file.flush().await?;
                file.sync_all().await?;
                return Ok(fs::rename(draft, path).await?);
            }
        }
    }

    async fn address_of(&self, uuid: &str) -> Result<String> {
        let since = Instant::now();
        while since.elapsed() < SLOWEST_BOOT && !self.is_overdue() {
            let known =
                self.vms.borrow().iter().flat_map(|it| &it.vms).find(|vm| vm.uuid == uuid).cloned();
            match known.map(|vm| (vm.phase(), vm)) {
                Some((VmPhase::Running, vm)) if !vm.address.is_empty() => return Ok(vm.address),
                Some((VmPhase::Failed, vm)) => {
                    anyhow::bail!("its VM does not start: {}", vm.problem)
                }
                _ => sleep(LEAST_PAUSE * 5).await,
            }
        }
        anyhow::bail!("its VM got no address in time")
    }

    /// Waits for the exit status, and sends the log as it grows.
    async fn follow(&self) -> Option<i32> {
        let (since, mut logged_at, mut logged) = (Instant::now(), Instant::now(), Vec::new());
        let mut was_overdue = false;
        loop {
            match command::course(&self.id) {
                Course::Ended(outcome) => {
                    if !outcome.output.is_empty() {
                        self.send_log(outcome.output).await;
                    }
                    return Some(outcome.exit_status);
                }
                Course::Running if logged_at.elapsed() >= LOG_PERIOD => {
                    let log = command::output(&self.id);
                    if log != logged {
                        self.send_log(log.clone()).await;
                    }
                    (logged, logged_at) = (log, Instant::now());
                }
                Course::NotStarted if was_overdue => return None,
                Course::NotStarted | Course::Running => {}
            }
            was_overdue = self.is_overdue();
            // The longer pause lets a start that was just under way show.
            let pause = if was_overdue { LONGEST_PAUSE } else { since.elapsed() / 50 };
            sleep(pause.clamp(LEAST_PAUSE, LONGEST_PAUSE)).await;
        }
    }

    fn is_overdue(&self) -> bool {
        let agenda = self.agenda.borrow();
        let grants = agenda.iter().flat_map(|it| &it.grants).flat_map(|it| &it.grants);
        let mut tasks = grants.filter_map(|grant| grant.task.as_ref());
        tasks.any(|task| task.attempt == self.grant.attempt && task.overdue)
    }

    async fn send_log(&self, log: Vec<u8>) {
        let sent = self.call(|mut api| {
            let request = StoreLogRequest { attempt: self.grant.attempt, log: log.clone() };
            async move { api.store_log(request).await }
        });
        // It is refused only once the attempt no longer matters.
        let _ = sent.await;
    }

    async fn store(&self, task: &Task, key: &str) -> Result<()> {
        let mut file = fs::File::open(task.cached(key)).await?;
        let mut offset = 0;
        loop {
            let mut data = Vec::new();
            let length = (&mut file).take(FILE_PIECE).read_to_end(&mut data).await? as u64;
            let (attempt, more) = (self.grant.attempt, length == FILE_PIECE);
            let stored = self.call(|mut api| {
                let request = StoreOutputRequest {
                    attempt,
                    key: key.into(),
                    offset,
                    data: data.clone(),
                    more,
                };
                async move { api.store_output(request).await }
            });
            stored.await?;
            if !more {
                return Ok(());
            }
            offset += length;
        }
    }

    /// Outlasts a manager that is away, or whose disk is full.
    async fn call<T, F: Future<Output = Result<tonic::Response<T>, Status>>>(
        &self,
        call: impl Fn(TaskServiceClient<Transport>) -> F,
    ) -> Result<T, Status> {
        let mut connection = self.connection.clone();
        loop {
            let api = connection.borrow_and_update().as_ref().map(Connection::tasks);
            if let Some(api) = api {
                match call(api).await {
                    Err(status) if !is_final(&status) => {}
                    answer => return answer.map(tonic::Response::into_inner),
                }
            }
            tokio::select! { () = sleep(RETRY) => {}, Ok(()) = connection.changed() => {} }
        }
    }
}

fn is_final(status: &Status) -> bool {
    use Code::{FailedPrecondition, InvalidArgument, NotFound, OutOfRange};
    errors::reason(status).is_some()
        && matches!(status.code(), FailedPrecondition | InvalidArgument | NotFound | OutOfRange)
}

fn describe(error: &anyhow::Error) -> String {
    match error.downcast_ref::<Status>() {
        Some(status) => format!("{error}: {}", status.message()),
        None => format!("{error:#}"),
    }
}
