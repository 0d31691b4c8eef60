//! `eridis bench`: closed-loop clients against a private manager, in stages of a growing book.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::path::Path;
use std::process::Stdio;
use std::time::{Duration, Instant};

use anyhow::{Context, anyhow};
use clap::value_parser;
use eridis_engine::Seconds;
use eridis_proto::v1::ReserveRequest;
use eridis_proto::v1::reserve_request::Size;
use eridis_proto::{Connection, errors};
use futures::future::try_join_all;
use indicatif::ProgressBar;
use serde::Serialize;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};
use tonic::{Code, Status};

use crate::serve::Started;
use crate::{client, output, signals, times};

const STAGE: usize = 500;

#[derive(Clone, Copy, Default, clap::Args, Serialize)]
#[command(after_help = "\
Each request asks for 1 to 64 nodes, for 1 to 24 hours, at a fixed time within 90 days. Each
booking is synced to disk before its reply; set TMPDIR to choose that disk.

Example:
  eridis bench --nodes 10000 --reservations 9500 --clients 16")]
pub struct Args {
    /// Simulated nodes in the site
    #[arg(long, value_name = "N", default_value_t = 1_000)]
    #[arg(value_parser = value_parser!(u32).range(1..=1_000_000))]
    nodes: u32,
    /// Requests to send
    #[arg(long, value_name = "N", default_value_t = 5_000)]
    #[arg(value_parser = value_parser!(u32).range(1..))]
    reservations: u32,
    /// Clients, each with its own connection and one request at a time
    #[arg(long, value_name = "N", default_value_t = 1)]
    #[arg(value_parser = value_parser!(u32).range(1..=STAGE as i64))]
    clients: u32,
    /// The same seed gives the same requests
    #[arg(long, value_name = "N", default_value_t = 1)]
    seed: u64,
}

#[derive(Default, Serialize)]
struct Report {
    #[serde(flatten)]
    args: Args,
    sent: usize,
    accepted: usize,
    /// How often each reason was given.
    refusals: BTreeMap<String, usize>,
    stages: Vec<Stage>,
}

#[derive(Serialize)]
struct Stage {
    /// Confirmed bookings before the stage began.
    book: usize,
    sent: usize,
    accepted: usize,
    requests_per_s: f64,
    accepted_per_s: f64,
    p50_ms: f64,
    p99_ms: f64,
}

struct Reply {
    took: Duration,
    refusal: Option<String>,
}

pub async fn run(args: Args, json: bool) -> anyhow::Result<()> {
    let interrupted = signals::stop_or_hang_up()?;
    let directory = tempfile::Builder::new().prefix("eridis-bench-").tempdir()?;
    let mut manager = spawn_manager(directory.path(), args.nodes)?;
    let report = tokio::select! {
        biased;
        () = interrupted => Err(anyhow!("interrupted")),
        report = measure(&mut manager, directory.path(), args) => report,
    };
    manager.kill().await?;
    let report = report?;
    output::emit(json, &report, || report.to_text())
}

fn spawn_manager(directory: &Path, nodes: u32) -> anyhow::Result<Child> {
    let site = directory.join("site.toml");
    std::fs::write(&site, include_str!("bench.toml").replace("LAST", &nodes.to_string()))?;
    Command::new(std::env::current_exe()?)
        .args(["serve", "--json", "--listen", "127.0.0.1:0", "--config"])
        .arg(site)
        .arg("--data")
        .arg(directory.join("data"))
        .env("RUST_LOG", "warn")
        .stdout(Stdio::piped())
        .spawn()
        .context("cannot start the private manager")
}

async fn measure(manager: &mut Child, directory: &Path, args: Args) -> anyhow::Result<Report> {
    let said =
        BufReader::new(manager.stdout.take().expect("it was piped")).lines().next_line().await?;
    let started: Started = serde_json::from_str(&said.context("the private manager ended")?)?;
    let (address, token) =
        (started.address.to_string(), client::admin_token(&directory.join("data"))?);
    let mut clients = Vec::new();
    for _ in 0..args.clients {
        clients.push(eridis_proto::connect(&address, &token).await?);
    }
    let mut requests = request_mix(args.seed).take(args.reservations as usize).peekable();
    let mut report = Report { args, ..Report::default() };
    let progress = ProgressBar::new(args.reservations.into());
    while requests.peek().is_some() {
        let stage: Vec<_> = requests.by_ref().take(STAGE).collect();
        let queue = RefCell::new(stage.into_iter());
        let began = Instant::now();
        let replies = try_join_all(clients.iter().map(|client| drain(client, &queue))).await?;
        report.add_stage(began.elapsed(), replies.into_iter().flatten().collect());
        progress.set_position(report.sent as u64);
    }
    Ok(report)
}

/// Uniform in start, duration and size, in whole minutes, from an hour ahead.
fn request_mix(seed: u64) -> impl Iterator<Item = ReserveRequest> {
    let mut random = fastrand::Rng::with_seed(seed);
    let first = times::now() + Seconds::HOUR;
    std::iter::repeat_with(move || ReserveRequest {
        at: Some(times::to_api(first + Seconds::MINUTE * random.u32(..90 * 1_440))),
        duration: Some(eridis_proto::duration(60 * random.i64(60..=1_440))),
        size: Some(Size::Nodes(random.u32(1..=64))),
        confirm: true,
        ..ReserveRequest::default()
    })
}

async fn drain(
    client: &Connection,
    queue: &RefCell<impl Iterator<Item = ReserveRequest>>,
) -> Result<Vec<Reply>, Status> {
    let (mut api, mut replies) = (client.reservations(), Vec::new());
    for request in std::iter::from_fn(|| queue.borrow_mut().next()) {
        let sent = Instant::now();
        let outcome = api.reserve(request).await;
        let took = sent.elapsed();
        let refusal = match outcome {
            Ok(_) => None,
            Err(status)
                if matches!(status.code(), Code::FailedPrecondition | Code::InvalidArgument) =>
            {
                Some(errors::reason(&status).ok_or(status)?)
            }
            Err(status) => return Err(status),
        };
        replies.push(Reply { took, refusal });
    }
    Ok(replies)
}

impl Report {
    fn add_stage(&mut self, elapsed: Duration, mut replies: Vec<Reply>) {
        replies.sort_by_key(|reply| reply.took);
        let sent = replies.len();
        let accepted = replies.iter().filter(|reply| reply.refusal.is_none()).count();
        let per_second =
            |count: usize| (count as f64 / elapsed.as_secs_f64() * 10.0).round() / 10.0;
        let percentile =
            |rank: usize| replies[(sent * rank).div_ceil(100) - 1].took.as_micros() as f64 / 1e3;
        self.stages.push(Stage {
            book: self.accepted,
            sent,
            accepted,
            requests_per_s: per_second(sent),
            accepted_per_s: per_second(accepted),
            p50_ms: percentile(50),
            p99_ms: percentile(99),
        });
        self.sent += sent;
        self.accepted += accepted;
        for reason in replies.into_iter().filter_map(|reply| reply.refusal) {
            *self.refusals.entry(reason).or_default() += 1;
        }
    }

    fn to_text(&self) -> String {
        let rows = self.stages.iter().map(|stage| {
            [
                stage.book.to_string(),
                format!("{} of {}", stage.accepted, stage.sent),
                format!("{:.0}", stage.accepted_per_s),
                format!("{:.2}", stage.p50_ms),
                format!("{:.2}", stage.p99_ms),
            ]
        });
        let table = output::table(["BOOK", "ACCEPTED", "PER SECOND", "P50 MS", "P99 MS"], rows);
        format!("{table}\n\n{} of {} requests were booked.", self.accepted, self.sent)
    }
}
