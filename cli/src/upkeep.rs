//! `eridis maintenance`, `eridis power caps` and `eridis slurm`.

use anyhow::ensure;
use clap::ArgGroup;
use eridis_engine::{Seconds, Time};
use eridis_formats::typed;
use eridis_proto::json;
use eridis_proto::v1::{
    CancelMaintenanceRequest, GetSlurmRequest, ListOutagesRequest, ListPowerCapsRequest, Outage,
    OutageKind, PlannedDraw, PowerCap, SetAsideRequest,
};
use serde_json::Value;

use crate::client::Client;
use crate::node::{TakeOut, take_out};
use crate::power::present;
use crate::{output, times};

#[derive(clap::Subcommand)]
pub enum Maintenance {
    /// List the maintenance windows, and the nodes that are out of service
    #[command(after_help = "Example:\n  eridis maintenance list")]
    List,
    /// Take nodes out of service for a time, after a preview of what becomes of the bookings
    Add(Window),
    /// Call a window off, or end it now
    #[command(after_help = "Example:\n  eridis maintenance cancel 3")]
    Cancel { id: String },
}

#[derive(clap::Args)]
#[command(group(ArgGroup::new("end").required(true)))]
#[command(after_help = "\
Examples:
  eridis maintenance add 'n[1-8]' --from 'monday 08:00' --for 4h --reason 'new firmware'
  eridis maintenance add all --from 2027-08-02 --until 2027-08-04 --reason 'power work' --dry-run")]
pub struct Window {
    #[command(flatten)]
    nodes: TakeOut,
    /// When it begins [default: now]
    #[arg(long, alias = "at", value_name = "TIME", value_parser = times::parse)]
    from: Option<Time>,
    /// When it ends
    #[arg(long, group = "end", value_name = "TIME", value_parser = times::parse)]
    until: Option<Time>,
    /// How long it lasts
    #[arg(long = "for", group = "end", value_name = "DURATION", value_parser = typed::duration)]
    length: Option<Seconds>,
}

#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  eridis power caps --from 'monday 08:00' --until 'monday 20:00'"
)]
pub struct Caps {
    /// From when [default: now]
    #[arg(long, value_name = "TIME", value_parser = times::parse)]
    from: Option<Time>,
    /// Until when [default: a day later]
    #[arg(long, value_name = "TIME", value_parser = times::parse)]
    until: Option<Time>,
}

pub async fn maintenance(client: &Client, command: Maintenance) -> anyhow::Result<()> {
    let mut api = client.connection.upkeep();
    match command {
        Maintenance::List => {
            let outages = api.list_outages(ListOutagesRequest {}).await?.into_inner().outages;
            output::emit(client.json, &outages.iter().map(json::of).collect::<Value>(), || {
                table(&outages)
            })
        }
        Maintenance::Add(Window { nodes, from, until, length }) => {
            let end = until.unwrap_or(from.unwrap_or_else(times::now) + length.unwrap_or_default());
            let (start, end) = (from.map(times::to_api), Some(times::to_api(end)));
            let kind = OutageKind::Maintenance.into();
            take_out(client, nodes, SetAsideRequest { kind, start, end, ..<_>::default() }).await
        }
        Maintenance::Cancel { id } => {
            let reply = api.cancel_maintenance(CancelMaintenanceRequest { id }).await?;
            let outage = reply.into_inner().outage.unwrap_or_default();
            output::emit(client.json, &json::of(&outage), || {
                format!("Maintenance {} on {} is off.", outage.id, outage.hostlist)
            })
        }
    }
}

fn table(outages: &[Outage]) -> String {
    if outages.is_empty() {
        return "All nodes are in service, and no maintenance is planned.".into();
    }
    let row = |outage: &Outage| {
        let Outage { id, hostlist, reason, start, end, .. } = outage.clone();
        let kind = output::word(outage.kind().as_str_name(), "OUTAGE_KIND_");
        let end = end.map_or(String::new(), |_| times::local(end));
        [id, kind, output::brief(&hostlist), times::local(start), end, reason]
    };
    output::table(["ID", "KIND", "NODES", "FROM", "UNTIL", "REASON"], outages.iter().map(row))
}

pub async fn caps(client: &Client, Caps { from, until }: Caps) -> anyhow::Result<()> {
    let request =
        ListPowerCapsRequest { start: from.map(times::to_api), end: until.map(times::to_api) };
    let caps = client.connection.upkeep().list_power_caps(request).await?.into_inner().caps;
    output::emit(client.json, &caps.iter().map(json::of).collect::<Value>(), || {
        if caps.is_empty() {
            return "The site has no power cap. An operator adds [[power_caps]] to the site file."
                .into();
        }
        let header = ["WHERE", "FROM", "CAP", "PLANNED PEAK", "AT", ""];
        output::table(header, caps.iter().flat_map(rows))
    })
}

/// One for each stretch with the same cap.
fn rows(cap: &PowerCap) -> impl Iterator<Item = [String; 6]> {
    let row = move |steps: &[PlannedDraw]| {
        let peak =
            steps.iter().fold(&steps[0], |peak, it| if it.watts > peak.watts { it } else { peak });
        [
            present(&cap.label).unwrap_or("site").into(),
            times::local(steps[0].start),
            peak.cap_watts.map_or("none".into(), |watts| format!("{watts:.0} W")),
            format!("{:.0} W", peak.watts),
            times::local(peak.start),
            if peak.is_over() { "over the cap".into() } else { String::new() },
        ]
    };
    cap.steps.chunk_by(|one, next| one.cap_watts == next.cap_watts).map(row)
}

pub async fn slurm(client: &Client) -> anyhow::Result<()> {
    let slurm = client.connection.upkeep().get_slurm(GetSlurmRequest {}).await?.into_inner();
    output::emit(client.json, &json::of(&slurm), || {
        if slurm.hostlist.is_empty() {
            return "The site shares no nodes with Slurm. A [slurm] table in the site file names them.".into();
        }
        let seen =
            slurm.seen_at.map_or("not yet".into(), |_| times::local_with_seconds(slurm.seen_at));
        let problems = slurm.problems.iter().map(|problem| ("Problem", problem.clone()));
        output::fields([("Last answer", seen)].into_iter().chain(slurm.rows()).chain(problems))
    })?;
    ensure!(slurm.problems.is_empty(), "Eridis and Slurm are not in step");
    Ok(())
}
