//! `eridis bench replicas`: what three replicas cost in rate, and how soon they get over a death.

use std::time::{Duration, Instant};

use anyhow::Context;
use clap::value_parser;
use eridis_proto::Connection;
use eridis_proto::v1::{InviteReplicaRequest, ListReplicasRequest, ReplicaState, ReserveRequest};
use itertools::Itertools;
use serde::Serialize;

use super::private::{Private, with_manager};
use super::{measure, percentile_ms, request_mix};
use crate::client::{RETRY_PAUSE, retrying};
use crate::output;

#[derive(Clone, Copy, clap::Args)]
#[command(after_help = "\
It sends the requests of `eridis bench` to one manager, and then to three replicas on this machine.
Then it kills their leader, and times the next booking of a client that knows all three.

Example:
  eridis bench replicas --clients 64 --kills 10")]
pub struct Args {
    /// Simulated nodes in the site
    #[arg(long, value_name = "N", default_value_t = 10_000)]
    #[arg(value_parser = value_parser!(u32).range(1..=1_000_000))]
    nodes: u32,
    /// Requests to send
    #[arg(long, value_name = "N", default_value_t = 9_500)]
    #[arg(value_parser = value_parser!(u32).range(1..))]
    reservations: u32,
    /// Clients, each with its own connection and one request at a time
    #[arg(long, value_name = "N", default_value_t = 16)]
    #[arg(value_parser = value_parser!(u32).range(1..=super::STAGE as i64))]
    clients: u32,
    /// How many times the leader is killed
    #[arg(long, value_name = "N", default_value_t = 5, value_parser = value_parser!(u32).range(1..))]
    kills: u32,
}

#[derive(Serialize)]
struct Report {
    one_per_s: f64,
    three_per_s: f64,
    /// Of one manager's rate.
    share: f64,
    resumed_p50_ms: f64,
    resumed_max_ms: f64,
}

pub async fn run(args: Args, json: bool) -> anyhow::Result<()> {
    let one_per_s = with_manager(args.nodes, async |manager| rate(manager, args).await).await?;
    let three = with_manager(args.nodes, async |first| {
        let (mut second, mut third) = (join(first).await?, join(first).await?);
        let per_s = rate(first, args).await?;
        Ok((per_s, kill_leaders([first, &mut second, &mut third], args.kills).await?))
    });
    let (three_per_s, resumed) = three.await?;
    let [resumed_p50_ms, resumed_max_ms] = [50, 100].map(|rank| percentile_ms(&resumed, rank));
    let share = three_per_s / one_per_s.max(1.0);
    let report = Report { one_per_s, three_per_s, share, resumed_p50_ms, resumed_max_ms };
    output::emit(json, &report, || {
        output::fields([
            ("One manager", format!("{one_per_s:.0} bookings a second")),
            ("Three replicas", format!("{three_per_s:.0}, which is {:.0}%", share * 100.0)),
            (
                "Bookings resume",
                format!("after {resumed_p50_ms:.0} ms, at worst {resumed_max_ms:.0} ms"),
            ),
        ])
    })
}

/// That of the median stage.
async fn rate(manager: &Private, args: Args) -> anyhow::Result<f64> {
    let Args { nodes, reservations, clients, .. } = args;
    let stages =
        measure(manager, super::Args { nodes, reservations, clients, seed: 1 }).await?.stages;
    let rates = stages.iter().map(|stage| stage.accepted_per_s).sorted_by(f64::total_cmp);
    Ok(rates.collect_vec()[stages.len() / 2])
}

async fn join(site: &Private) -> anyhow::Result<Private> {
    let invited = site.connect().await?.replicas().invite_replica(InviteReplicaRequest {}).await?;
    Private::join(&invited.into_inner().invitation).await
}

/// Gives how long each death kept bookings waiting, shortest first.
async fn kill_leaders(mut all: [&mut Private; 3], kills: u32) -> anyhow::Result<Vec<Duration>> {
    let urls = all.iter().map(|replica| &replica.address).join(",");
    let client = eridis_proto::connect(&urls, &all[0].token).await?;
    let mut waits = Vec::new();
    for (request, number) in request_mix(2, 1).zip(0..kills) {
        let address = leader_of_all(&client).await?;
        let leader = all.iter_mut().find(|replica| replica.address == address);
        let leader = leader.context("the leader is none of the three")?;
        // Any start will do, however full the site is.
        let request_id = format!("after-kill-{number}");
        let request = ReserveRequest { request_id, after: request.at, at: None, ..request };
        let killed_at = Instant::now();
        leader.kill().await?;
        retrying(async || client.reservations().reserve(request.clone()).await).await?;
        waits.push(killed_at.elapsed());
        leader.start_again().await?;
    }
    Ok(waits.into_iter().sorted().collect())
}

/// Waits until both others have caught up with it.
async fn leader_of_all(client: &Connection) -> anyhow::Result<String> {
    loop {
        let list = async || client.replicas().list_replicas(ListReplicasRequest {}).await;
        let listed = retrying(list).await?;
        let is_whole = listed.spare > 0 && listed.replicas.iter().all(|it| it.entries_behind == 0);
        let leader = listed.replicas.into_iter().find(|it| it.state() == ReplicaState::Leader);
        match leader.filter(|_| is_whole) {
            Some(leader) => return Ok(leader.addresses.concat()),
            None => tokio::time::sleep(RETRY_PAUSE).await,
        }
    }
}
