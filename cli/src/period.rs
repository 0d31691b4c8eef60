//! The period of a report.

use anyhow::Context;
use eridis_engine::{Interval, Time};
use eridis_formats::typed;
use eridis_proto::Timestamp;
use jiff::tz::TimeZone;

use crate::client::Client;
use crate::times;

#[derive(clap::Args)]
pub struct Period {
    /// The start of the report [default: 30 days before its end]
    #[arg(long, value_name = "TIME", allow_hyphen_values = true, value_parser = typed_time)]
    from: Option<String>,
    /// The end of the report; a day alone is included [default: now]
    #[arg(long, value_name = "TIME", allow_hyphen_values = true, value_parser = typed_time)]
    to: Option<String>,
}

/// The manager's time and the site's zone are not known yet, so this only checks the spelling.
fn typed_time(text: &str) -> anyhow::Result<String> {
    if typed::past_day(text, times::now(), &TimeZone::UTC).is_none() {
        typed::past_time(text, times::now(), &TimeZone::system())?;
    }
    Ok(text.into())
}

impl Period {
    /// From, and to.
    pub async fn read(self, client: &Client) -> anyhow::Result<[Option<Timestamp>; 2]> {
        let status = client.status().await?;
        let zone =
            TimeZone::get(&status.timezone).context("the site's time zone is unknown here")?;
        let now = times::from_api(status.time);
        let parse = |text: Option<String>, edge: fn(Interval) -> Time| {
            let time = text.map(|text| match typed::past_day(&text, now, &zone) {
                Some(day) => Ok(edge(day)),
                None => typed::past_time(&text, now, &TimeZone::system()),
            });
            time.transpose().map(|time| time.map(times::to_api))
        };
        Ok([parse(self.from, |day| day.start)?, parse(self.to, |day| day.end)?])
    }
}
