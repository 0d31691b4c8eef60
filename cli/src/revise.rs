//! `eridis grow`, `shrink` and `move`.

use anyhow::ensure;
use clap::ArgGroup;
use eridis_engine::Time;
use eridis_formats::typed;
use eridis_proto::v1::resize_request::Size;
use eridis_proto::v1::{Amount, MoveBookingRequest, ResizeRequest};

use crate::client::{Client, retrying};
use crate::reserve::named_nodes;
use crate::{reservation, times};

#[derive(clap::Args)]
#[command(group(ArgGroup::new("size").required(true).multiple(true)))]
pub struct Resize {
    id: String,
    /// To this many nodes
    #[arg(long, visible_alias = "nodes", group = "size", value_name = "N")]
    #[arg(conflicts_with_all = ["by", "on", "cores", "memory", "gpus"])]
    to: Option<u32>,
    /// By this many nodes
    #[arg(long, group = "size", value_name = "N")]
    #[arg(conflicts_with_all = ["on", "cores", "memory", "gpus"])]
    by: Option<u32>,
    /// By exactly these nodes
    #[arg(long, group = "size", value_name = "HOSTLIST", value_parser = named_nodes)]
    #[arg(conflicts_with_all = ["cores", "memory", "gpus"])]
    on: Option<String>,
    /// For part of a node, before its start: to this many cores
    #[arg(long, group = "size", value_name = "N")]
    cores: Option<u32>,
    /// Likewise: to this much memory
    #[arg(long, group = "size", value_name = "SIZE", value_parser = typed::size)]
    memory: Option<u64>,
    /// Likewise: to this many GPUs
    #[arg(long, group = "size", value_name = "N")]
    gpus: Option<u32>,
}

#[derive(clap::Args)]
#[command(group(ArgGroup::new("place").required(true).multiple(true)))]
#[command(after_help = "\
It keeps its length, and its nodes if they are free. If it cannot move, it stays as it is.

Examples:
  eridis move 12 --at 'tomorrow 14:00'
  eridis move 12 --after monday --by 'friday 18:00'
  eridis move 12 --on 'gpu[03-04]'")]
pub struct Move {
    id: String,
    /// Start exactly then
    #[arg(long, group = "place", conflicts_with_all = ["after", "by"], value_name = "TIME")]
    #[arg(value_parser = times::parse)]
    at: Option<Time>,
    /// Start as soon as possible from then; `now` will do
    #[arg(long, group = "place", value_name = "TIME", value_parser = times::parse)]
    after: Option<Time>,
    /// End no later than this, and let the site choose the start
    #[arg(long, group = "place", value_name = "TIME", value_parser = times::parse)]
    by: Option<Time>,
    /// Onto exactly these nodes
    #[arg(long, group = "place", value_name = "HOSTLIST", value_parser = named_nodes)]
    on: Option<String>,
}

pub async fn resize(client: &Client, args: Resize, grows: bool) -> anyhow::Result<()> {
    let present = client.reservation(&args.id).await?;
    let (count, slice) = (present.nodes.len() as u32, present.slice.unwrap_or_default());
    let size = match (args.to, args.by, args.on) {
        (Some(to), ..) => {
            let other = if grows { "shrink" } else { "grow" };
            ensure!(
                present.vms.is_some() || to == count || grows == (to > count),
                "it has {count} now; use `eridis {other}`"
            );
            Size::Nodes(to)
        }
        (_, Some(more), _) if grows => Size::Nodes(count.saturating_add(more)),
        (_, Some(fewer), _) => Size::Nodes(count.saturating_sub(fewer)),
        (.., Some(list)) if grows => Size::Add(list),
        (.., Some(list)) => Size::Remove(list),
        _ => Size::Slice(Amount {
            cores: args.cores.unwrap_or(slice.cores),
            gpus: args.gpus.unwrap_or(slice.gpus),
            memory_bytes: args.memory.unwrap_or(0),
            disk_bytes: 0,
        }),
    };
    let (mut api, request) =
        (client.connection.reservations(), ResizeRequest { id: args.id, size: Some(size) });
    let reply = retrying(async || api.resize(request.clone()).await).await?;
    reservation::print(client.json, &reply.reservation.unwrap_or_default())
}

pub async fn move_to(client: &Client, args: Move) -> anyhow::Result<()> {
    let [at, after, by] = [args.at, args.after, args.by].map(|time| time.map(times::to_api));
    let hostlist = args.on.unwrap_or_default();
    let request = MoveBookingRequest { id: args.id, at, after, by, hostlist };
    let mut api = client.connection.reservations();
    let reply = retrying(async || api.move_booking(request.clone()).await).await?;
    reservation::print(client.json, &reply.reservation.unwrap_or_default())
}
