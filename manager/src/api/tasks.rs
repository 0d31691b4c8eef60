//! `TaskService`.

use eridis_engine::run::{Attempt, Ending, RunCommand};
use eridis_engine::{Actor, Command, ReservationId};
use eridis_proto::v1::task_service_server::TaskService;
use eridis_proto::v1::*;
use tonic::{Request, Response, Status};

use super::{Api, Reply, open_as_agent, status};
use crate::agents::Enrolled;
use crate::runs::{file_key, log_key};

const LONGEST_PROBLEM: usize = 500;

/// An attempt that is under way on the caller's node.
struct Awaited {
    id: ReservationId,
    attempt: Attempt,
    folder: String,
    /// Their keys.
    inputs: Vec<String>,
    outputs: Vec<String>,
}

#[tonic::async_trait]
impl TaskService for Api {
    async fn fetch_input(&self, request: Request<FetchInputRequest>) -> Reply<FetchInputResponse> {
        let (agent, FetchInputRequest { attempt, key, offset }) = open_as_agent(request);
        let Awaited { folder, inputs, .. } = self.awaited(&agent, attempt).await?;
        let (data, size_bytes) = self.files.get(&folder, among(&key, &inputs)?, offset).await?;
        Ok(Response::new(FetchInputResponse { data, size_bytes }))
    }

    async fn store_output(
        &self,
        request: Request<StoreOutputRequest>,
    ) -> Reply<StoreOutputResponse> {
        let (agent, StoreOutputRequest { attempt, key, offset, data, more }) =
            open_as_agent(request);
        let Awaited { folder, outputs, .. } = self.awaited(&agent, attempt).await?;
        self.files.put(&folder, among(&key, &outputs)?, (offset, data, more)).await?;
        Ok(Response::new(StoreOutputResponse {}))
    }

    async fn store_log(&self, request: Request<StoreLogRequest>) -> Reply<StoreLogResponse> {
        let (agent, StoreLogRequest { attempt, log }) = open_as_agent(request);
        let Awaited { folder, attempt, .. } = self.awaited(&agent, attempt).await?;
        self.files.put(&folder, &log_key(attempt.task, attempt.number), (0, log, false)).await?;
        Ok(Response::new(StoreLogResponse {}))
    }

    async fn end_task(&self, request: Request<EndTaskRequest>) -> Reply<EndTaskResponse> {
        let (agent, EndTaskRequest { attempt, exit_status, problem }) = open_as_agent(request);
        let Awaited { id, attempt, folder, outputs, .. } = self.awaited(&agent, attempt).await?;
        let problem =
            (!problem.is_empty()).then(|| problem.chars().take(LONGEST_PROBLEM).collect());
        let mut ending = Ending { exit_status, problem };
        if exit_status == Some(0) && self.files.sizes(&folder, outputs).await?.contains(&None) {
            ending.problem.get_or_insert("its outputs did not reach the manager".into());
        }
        let command = Command::Run(RunCommand::Ended { id, attempt, ending });
        self.writer.run(move |ledger| ledger.execute(&Actor::System, command)).await?;
        Ok(Response::new(EndTaskResponse {}))
    }
}

impl Api {
    async fn awaited(
        &self,
        agent: &Enrolled,
        asked: Option<TaskAttempt>,
    ) -> Result<Awaited, Status> {
        let TaskAttempt { reservation, task, number } = asked.unwrap_or_default();
        let node = agent.home.ok_or_else(status::not_awaited)?;
        let (id, attempt) =
            (ReservationId(reservation), Attempt { task: task as usize, number, node });
        let found = self.writer.run(move |ledger| {
            let run = ledger.state().reservation(id).and_then(|live| live.run.as_deref());
            Ok(run.filter(|run| run.awaits(attempt)).map(|run| {
                let task = &run.job.tasks[attempt.task];
                let [inputs, outputs] = [&task.inputs, &task.outputs]
                    .map(|files| files.iter().map(|&file| file_key(run, file)).collect());
                Awaited { id, attempt, folder: run.folder.clone(), inputs, outputs }
            }))
        });
        found.await?.ok_or_else(status::not_awaited)
    }
}

fn among<'a>(key: &str, keys: &'a [String]) -> Result<&'a str, Status> {
    let found = keys.iter().find(|known| *known == key);
    found.map(String::as_str).ok_or_else(|| status::invalid("key", "the task has no such file"))
}
