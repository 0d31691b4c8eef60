//! `eridis energy`.

use anyhow::Context;
use eridis_engine::{Interval, Time};
use eridis_formats::typed;
use eridis_proto::v1::{
    Energy, EnergyRow, GetEnergyReportRequest, GetEnergyReportResponse, Grouping,
};
use itertools::Itertools;
use jiff::tz::TimeZone;
use serde_json::{Map, Value, json};

use crate::client::Client;
use crate::output::{self, energy};
use crate::times;

#[derive(clap::Args)]
#[command(after_help = "\
Times look back: `-7d` is seven days ago, and `10:50` or `monday` is the last one. They are in your
time zone. A day alone is that whole day in the site's zone, as in the rows of --by day.

Examples:
  eridis energy
  eridis energy --by user --from 2027-03-01 --to 2027-03-31 --csv > march.csv
  eridis energy --by day --from -7d")]
pub struct Args {
    /// What each row stands for
    #[arg(long, value_enum, default_value = "node")]
    by: By,
    /// The start of the report [default: 30 days before its end]
    #[arg(long, value_name = "TIME", allow_hyphen_values = true, value_parser = typed_time)]
    from: Option<String>,
    /// The end of the report; a day alone is included [default: now]
    #[arg(long, value_name = "TIME", allow_hyphen_values = true, value_parser = typed_time)]
    to: Option<String>,
    /// Print CSV, in watt-hours
    #[arg(long, conflicts_with = "json")]
    csv: bool,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum By {
    Booking,
    User,
    Node,
    Day,
}

/// The manager's time and the site's zone are not known yet, so this only checks the spelling.
fn typed_time(text: &str) -> anyhow::Result<String> {
    if typed::past_day(text, times::now(), &TimeZone::UTC).is_none() {
        typed::past_time(text, times::now(), &TimeZone::system())?;
    }
    Ok(text.into())
}

pub async fn run(client: &Client, args: Args) -> anyhow::Result<()> {
    let status = client.status().await?;
    let zone = TimeZone::get(&status.timezone).context("the site's time zone is unknown here")?;
    let now = times::from_api(status.time);
    let parse = |text: Option<String>, edge: fn(Interval) -> Time| {
        let time = text.map(|text| match typed::past_day(&text, now, &zone) {
            Some(day) => Ok(edge(day)),
            None => typed::past_time(&text, now, &TimeZone::system()),
        });
        time.transpose().map(|time| time.map(times::to_api))
    };
    let (by, heading) = match args.by {
        By::Booking => (Grouping::Booking, "booking"),
        By::User => (Grouping::User, "user"),
        By::Node => (Grouping::Node, "node"),
        By::Day => (Grouping::Day, "day"),
    };
    let (from, to) = (parse(args.from, |day| day.start)?, parse(args.to, |day| day.end)?);
    let request = GetEnergyReportRequest { by: by.into(), from, to };
    let reply = client.connection.energy().get_energy_report(request).await?.into_inner();
    let report =
        Report { by: args.by, heading, total: reply.total.clone().unwrap_or_default(), reply };
    let csv = args.csv.then(|| report.to_csv()).transpose()?;
    output::emit(client.json, &report.to_json(), || csv.unwrap_or_else(|| report.to_text()))
}

struct Report {
    by: By,
    heading: &'static str,
    reply: GetEnergyReportResponse,
    total: EnergyRow,
}

fn watt_hours(energy: Energy) -> f64 {
    energy.measured_wh + energy.modelled_wh
}

fn parts(row: &EnergyRow) -> [(&'static str, Option<Energy>); 4] {
    let EnergyRow { bookings, idle, transitions, off, .. } = *row;
    [("bookings", bookings), ("idle", idle), ("transitions", transitions), ("off", off)]
}

fn figures(energy: Option<Energy>) -> [(&'static str, f64); 5] {
    let energy = energy.unwrap_or_default();
    [
        ("energy_wh", watt_hours(energy)),
        ("measured_wh", energy.measured_wh),
        ("modelled_wh", energy.modelled_wh),
        ("coverage", energy.coverage),
        ("components_wh", energy.components_wh),
    ]
}

fn savings(row: &EnergyRow) -> [(&'static str, f64); 2] {
    [("saved_wh", row.saved_wh), ("would_save_wh", row.would_save_wh)]
}

fn object(figures: impl IntoIterator<Item = (&'static str, f64)>) -> Map<String, Value> {
    figures.into_iter().map(|(name, figure)| (name.into(), figure.into())).collect()
}

/// The energy, what was measured, what was modelled, and the coverage.
fn cells(of: Option<Energy>) -> [String; 4] {
    let of = of.unwrap_or_default();
    let coverage = output::coverage(of.coverage);
    [energy(watt_hours(of)), energy(of.measured_wh), energy(of.modelled_wh), coverage]
}

/// Keeps a spreadsheet from taking a name for a formula.
fn inert(text: &str) -> String {
    let guard = if text.trim_start().starts_with(['=', '+', '-', '@']) { "'" } else { "" };
    format!("{guard}{text}")
}

impl Report {
    fn has_parts(&self) -> bool {
        matches!(self.by, By::Node | By::Day)
    }

    fn to_json(&self) -> Value {
        let sums = |row: &EnergyRow| {
            let mut sums = object(figures(row.all));
            if row.bookings.is_some() {
                let part = |(name, part): (&str, _)| (name.into(), object(figures(part)).into());
                sums.extend(parts(row).map(part));
                sums.extend(object(savings(row)));
            }
            sums
        };
        let rows = self.reply.rows.iter().map(|row| {
            let mut named = Map::from_iter([(self.heading.into(), json!(row.name))]);
            named.extend((self.by == By::Booking).then(|| ("user".into(), json!(row.owner))));
            named.extend(sums(row));
            named
        });
        json!({
            "by": self.heading,
            "from": times::rfc3339(self.reply.from),
            "to": times::rfc3339(self.reply.to),
            "rows": rows.collect_vec(),
            "total": sums(&self.total),
            "simulated": Some(&self.reply.simulated).filter(|nodes| !nodes.is_empty()),
        })
    }

    /// With no row of totals, so that a column can be summed.
    fn to_csv(&self) -> anyhow::Result<String> {
        let columns = |row: &EnergyRow| {
            let mut texts = vec![(self.heading.to_owned(), inert(&row.name))];
            texts.extend((self.by == By::Booking).then(|| ("user".into(), inert(&row.owner))));
            let mut numbers = figures(row.all).map(|(name, it)| (name.to_owned(), it)).to_vec();
            if self.has_parts() {
                for (part, energy) in parts(row) {
                    let named = |(name, figure)| (format!("{part}_{name}"), figure);
                    numbers.extend(figures(energy).into_iter().take(2).map(named));
                }
                numbers.extend(savings(row).map(|(name, figure)| (name.to_owned(), figure)));
            }
            let numbers = numbers.into_iter().map(|(name, figure)| (name, format!("{figure:.4}")));
            texts.into_iter().chain(numbers)
        };
        let mut csv = csv::Writer::from_writer(Vec::new());
        csv.write_record(columns(&self.total).map(|(name, _)| name))?;
        for row in &self.reply.rows {
            csv.write_record(columns(row).map(|(_, cell)| cell))?;
        }
        Ok(String::from_utf8(csv.into_inner()?)?)
    }

    fn to_text(&self) -> String {
        let (from, to) = (times::local(self.reply.from), times::local(self.reply.to));
        let site = parts(&self.total).into_iter().chain([("total", self.total.all)]);
        let site = site.map(|(name, part)| {
            let [all, measured, modelled, covered] = cells(part);
            [name.into(), all, measured, modelled, covered]
        });
        let site = output::table(["WHOLE SITE", "ENERGY", "MEASURED", "MODELLED", "COVERED"], site);
        let notes = [
            (
                self.total.saved_wh,
                "Switching nodes off saved {}, against their profiles' idle power.",
            ),
            (
                -self.total.saved_wh,
                "Switching nodes off cost {} more than their profiles' idle power.",
            ),
            (
                self.total.would_save_wh,
                "Switching the nodes that have no real power driver would have saved {} (modelled).",
            ),
            (
                self.total.all.unwrap_or_default().components_wh,
                "Meters of CPUs and GPUs saw {}, which is not added to the figures above.",
            ),
        ];
        let notes = notes.into_iter().filter(|&(figure, _)| figure > 0.0);
        let notes = notes.map(|(figure, note)| note.replace("{}", &energy(figure)));
        let simulated = (!self.reply.simulated.is_empty()).then(|| {
            let nodes = output::brief(&self.reply.simulated);
            format!(
                "Power is simulated for {nodes}: nothing is really switched, so they count as on."
            )
        });
        let notes = simulated.into_iter().chain(notes).join("\n");
        format!("From {from} to {to}\n\n{}\n\n{site}\n\n{notes}", self.table())
    }

    fn table(&self) -> String {
        let (heading, rows) = (self.heading.to_uppercase(), self.reply.rows.iter());
        if self.reply.rows.is_empty() {
            return format!("No {} used energy in this time.", self.heading);
        } else if !self.has_parts() {
            let rows = rows.map(|row| {
                let [all, measured, modelled, covered] = cells(row.all);
                let owner =
                    if row.owner.is_empty() { "".into() } else { format!(" ({})", row.owner) };
                [format!("{}{owner}", row.name), all, measured, modelled, covered]
            });
            return output::table([&heading, "ENERGY", "MEASURED", "MODELLED", "COVERED"], rows);
        }
        let rows = rows.map(|row| {
            let [all, measured, modelled, covered] = cells(row.all);
            let [booked, idle, transitions, off] =
                parts(row).map(|(_, part)| energy(watt_hours(part.unwrap_or_default())));
            [row.name.clone(), all, measured, modelled, covered, booked, idle, transitions, off]
        });
        let header = [
            &heading,
            "ENERGY",
            "MEASURED",
            "MODELLED",
            "COVERED",
            "BOOKINGS",
            "IDLE",
            "TRANSITIONS",
            "OFF",
        ];
        output::table(header, rows)
    }
}
