//! A plan as an SVG chart: a band for each machine, with a lane for each core.

use std::ops::Range;
use std::path::Path;

use anyhow::Context;
use askama::Template;

use crate::output::printable;

const LEFT: f64 = 130.0;
const WIDTH: f64 = 940.0;
const TOP: f64 = 64.0;
const BAND_GAP: f64 = 10.0;
const TICKS: u32 = 5;

pub struct Band {
    pub name: String,
    pub bars: Vec<Bar>,
}

pub struct Bar {
    pub name: String,
    pub lane: u32,
    /// In seconds.
    pub held: Range<f64>,
    pub computing: Range<f64>,
    pub is_slowed: bool,
}

#[derive(Template)]
#[template(path = "gantt.svg", escape = "html")]
struct Chart {
    title: String,
    bottom: f64,
    ticks: Vec<(f64, String)>,
    bands: Vec<Shape>,
    bars: Vec<Shape>,
}

struct Shape {
    name: String,
    class: &'static str,
    x: f64,
    y: f64,
    width: f64,
    height: f64,
}

pub fn write(path: &Path, title: String, bands: Vec<Band>) -> anyhow::Result<()> {
    let ends = bands.iter().flat_map(|band| &band.bars).map(|bar| bar.held.end);
    let end = ends.fold(f64::MIN_POSITIVE, f64::max);
    let x = |time: f64| LEFT + time / end * WIDTH;
    let times = (0..=TICKS).map(|tick| end * f64::from(tick) / f64::from(TICKS));
    let ticks = times.map(|time| (x(time), super::length(time))).collect();
    let mut chart =
        Chart { title: printable(&title), bottom: TOP, ticks, bands: Vec::new(), bars: Vec::new() };
    for band in bands {
        let lanes = f64::from(band.bars.iter().map(|bar| bar.lane + 1).max().unwrap_or(1));
        let (top, lane) = (chart.bottom, (120.0 / lanes).clamp(3.0, 20.0));
        let (name, height) = (printable(&band.name), lanes * lane);
        chart.bands.push(Shape { name, class: "band", x: LEFT, y: top, width: WIDTH, height });
        chart.bottom += height + BAND_GAP;
        for bar in band.bars {
            let shape = |class, span: &Range<f64>| Shape {
                name: printable(&bar.name),
                class,
                x: x(span.start),
                y: top + f64::from(bar.lane) * lane,
                width: (x(span.end) - x(span.start)).max(0.4),
                height: lane - 1.0,
            };
            chart.bars.extend((bar.held != bar.computing).then(|| shape("moving", &bar.held)));
            chart
                .bars
                .push(shape(if bar.is_slowed { "slowed" } else { "computing" }, &bar.computing));
        }
    }
    std::fs::write(path, chart.render()?)
        .with_context(|| format!("cannot write {}", path.display()))
}
