//! `eridis wait`: follows one reservation until it can be used, or ends.

use std::time::Duration;

use anyhow::{Context, bail, ensure};
use clap::ValueEnum;
use eridis_engine::Seconds;
use eridis_formats::typed;
use eridis_proto::v1::{Reservation, ReservationState, WatchReservationsRequest};
use tonic::Status;

use crate::client::{Client, RETRY_PAUSE, is_interruption};
use crate::output;
use crate::reservation::{self, state_name, unready_to_text};

const READY_PAUSE: Duration = Duration::from_millis(250);

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  eridis wait 12 && ./run-experiment
  eridis wait 12 --until finished --timeout 3h --json")]
pub struct Args {
    id: String,
    /// The state to wait for. A booking counts as active once its nodes are ready
    #[arg(long, value_name = "STATE", default_value = "active", ignore_case = true)]
    until: Goal,
    /// Give up after this long
    #[arg(long, value_name = "DURATION", value_parser = typed::duration)]
    timeout: Option<Seconds>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Goal {
    Active,
    Finished,
}

pub async fn run(client: &Client, Args { id, until, timeout }: Args) -> anyhow::Result<()> {
    let (goal, awaited) = match until {
        Goal::Active => (ReservationState::Active, "ready"),
        Goal::Finished => (ReservationState::Finished, "finished"),
    };
    let (wanted, limit) = (state_name(goal), timeout.unwrap_or(Seconds::CENTURY));
    let patience = Duration::from_secs(limit.0.unsigned_abs());
    let last = tokio::time::timeout(patience, follow(client, &id, goal)).await.ok();
    let last =
        last.with_context(|| format!("reservation {id} is not {awaited} after {limit}"))??;
    let state = state_name(last.state());
    ensure!(state == wanted, "reservation {id} is {state}, so it will not become {wanted}");
    reservation::print(client.json, &last)?;
    if let Some(tasks) =
        last.tasks.filter(|it| goal == ReservationState::Finished && it.done < it.all)
    {
        bail!("not every task succeeded ({}); `eridis tasks {id}` says why", tasks.in_words());
    }
    Ok(())
}

/// The reservation once it is in the state `goal` with no node unready, or over.
async fn follow(client: &Client, id: &str, goal: ReservationState) -> Result<Reservation, Status> {
    let (mut told, mut awaited) = (false, Vec::new());
    loop {
        match watch(client, id, goal).await {
            // Readiness is not a change of the reservation, so it has to be asked for again.
            Ok(Some(last)) if !last.unready.is_empty() => {
                for some in last.unready.iter().filter(|some| !awaited.contains(*some)) {
                    output::note(format_args!("Waiting for {}", unready_to_text(some)));
                }
                awaited = last.unready;
                tokio::time::sleep(READY_PAUSE).await;
                continue;
            }
            Ok(Some(last)) => return Ok(last),
            Err(status) if !is_interruption(&status) => return Err(status),
            _ if told => {}
            _ => output::note("The manager has gone away. Waiting for it to return."),
        }
        told = true;
        tokio::time::sleep(RETRY_PAUSE).await;
    }
}

async fn watch(
    client: &Client,
    id: &str,
    goal: ReservationState,
) -> Result<Option<Reservation>, Status> {
    let request = WatchReservationsRequest { id: id.into() };
    let mut changes =
        client.connection.reservations().watch_reservations(request).await?.into_inner();
    while let Some(change) = changes.message().await? {
        let current = change.reservation.unwrap_or_default();
        if current.state() == goal || !reservation::LIVE.contains(&current.state()) {
            return Ok(Some(current));
        }
    }
    Ok(None)
}
