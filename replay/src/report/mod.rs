//! One self-contained page about a replay.

mod bars;
mod plots;

use std::io;

use askama::Template;

use crate::recorder::Excerpt;
use crate::{Comparison, Scenario};
use bars::Bars;
use plots::{BookingPlot, PowerPlot};

#[derive(Template)]
#[template(path = "report.html", whitespace = "minimize")]
struct Page<'a> {
    trace: &'a str,
    comparison: &'a Comparison,
    power: PowerPlot,
    bookings: BookingPlot<'a>,
    energy: Bars,
    overhead: Bars,
    waits: Bars,
    boots: Bars,
}

pub(crate) fn render(
    scenario: &Scenario,
    comparison: &Comparison,
    excerpt: &Excerpt,
) -> io::Result<String> {
    let page = Page {
        trace: &scenario.trace_name,
        comparison,
        power: PowerPlot::new(comparison),
        bookings: BookingPlot::new(&scenario.site, comparison, excerpt),
        energy: Bars::energy(comparison, true),
        overhead: Bars::energy(comparison, false),
        waits: Bars::waits(comparison),
        boots: Bars::boots(comparison),
    };
    page.render().map_err(io::Error::other)
}
