//! Workflows and batches that a manager runs.

pub mod fetch;
pub mod submit;
pub mod tasks;

use eridis_proto::v1::{GetRunRequest, Run};
use tonic::Status;

use crate::client::Client;

async fn get(client: &Client, id: String) -> Result<Run, Status> {
    let reply = client.connection.runs().get_run(GetRunRequest { id }).await?;
    Ok(reply.into_inner().run.unwrap_or_default())
}
