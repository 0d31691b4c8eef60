//! `eridis team` and `eridis output`: what the members of a booking share.

use std::io::{self, ErrorKind, IsTerminal, Write};

use anyhow::ensure;
use eridis_proto::v1::{
    AddTeammateRequest, GetOutputRequest, GetReservationRequest, RemoveTeammateRequest,
};
use serde_json::json;

use crate::client::Client;
use crate::{output, reservation};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Let another user log in to a booking, and read its output
    #[command(after_help = "Example:\n  eridis team add 12 genomics")]
    Add { id: String, user: String },
    /// Take a teammate off a booking
    #[command(after_help = "Example:\n  eridis team remove 12 genomics")]
    Remove { id: String, user: String },
}

pub async fn run(client: &Client, command: Command) -> anyhow::Result<()> {
    let mut api = client.connection.reservations();
    let changed = match command {
        Command::Add { id, user } => {
            api.add_teammate(AddTeammateRequest { id, user }).await?.into_inner().reservation
        }
        Command::Remove { id, user } => {
            let before = api.get_reservation(GetReservationRequest { id: id.clone() }).await?;
            let before = before.into_inner().reservation.unwrap_or_default();
            ensure!(
                user != before.owner,
                "{user} owns reservation {id}, and stays on it; cancel or release it instead"
            );
            let request = RemoveTeammateRequest { id: id.clone(), user: user.clone() };
            let after = api.remove_teammate(request).await?.into_inner().reservation;
            if !before.team.contains(&user) {
                output::note(format_args!(
                    "{user} is not on the team of {id}; nothing has changed."
                ));
            }
            after
        }
    };
    reservation::print(client.json, &changed.unwrap_or_default())
}

pub async fn print_output(client: &Client, id: String, task: String) -> anyhow::Result<()> {
    let reply = client.connection.reservations().get_output(GetOutputRequest { id, task }).await?;
    let reply = reply.into_inner();
    if client.json || io::stdout().is_terminal() {
        let text = String::from_utf8_lossy(&reply.output);
        let value = json!({ "exit_status": reply.exit_status, "output": text });
        return output::emit(client.json, &value, || output::printable(&text));
    }
    // A file or a pipe gets the very bytes.
    match io::stdout().write_all(&reply.output).and_then(|()| io::stdout().flush()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}
