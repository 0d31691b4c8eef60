//! `eridis node`.

use eridis_proto::v1::{RestoreNodesRequest, SetAsideRequest};
use serde_json::json;

use crate::client::Client;
use crate::output;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Take nodes out of service: they get no bookings, and are neither woken nor switched off
    #[command(after_help = "Example:\n  eridis node set-aside 'n[3-4]' --reason 'new disks'")]
    SetAside {
        hostlist: String,
        /// Why, as told to the owners of bookings that lose a node
        #[arg(long, value_name = "TEXT")]
        reason: String,
    },
    /// Put nodes that were set aside back in service
    #[command(after_help = "Example:\n  eridis node restore 'n[3-4]'")]
    Restore { hostlist: String },
}

pub async fn run(client: &Client, command: Command) -> anyhow::Result<()> {
    let mut api = client.connection.power();
    match command {
        Command::SetAside { hostlist, reason } => {
            let request = SetAsideRequest { hostlist: hostlist.clone(), reason };
            let running = api.set_aside(request).await?.into_inner().active_reservation_ids;
            let value = json!({ "set_aside": hostlist, "active_reservations": running });
            output::emit(client.json, &value, || match running.join(", ").as_str() {
                "" => format!("Set aside {hostlist}."),
                ids => format!("Set aside {hostlist}. Reservations still running there: {ids}."),
            })
        }
        Command::Restore { hostlist } => {
            let request = RestoreNodesRequest { hostlist: hostlist.clone() };
            let restored = api.restore_nodes(request).await?.into_inner().hostlist;
            output::emit(client.json, &json!({ "restored": restored }), || match &*restored {
                "" => format!("None of {hostlist} was set aside."),
                restored => format!("Restored {restored}."),
            })
        }
    }
}
