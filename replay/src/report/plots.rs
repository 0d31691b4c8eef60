//! Charts over time. The page stretches their marks to fit, and sets their labels as text.

use eridis_engine::{Interval, Policy, Seconds, Site, Time};

use crate::recorder::{Block, BlockKind, Excerpt};
use crate::timeline::round_length;
use crate::words::length;
use crate::{Comparison, Outcome};

/// Of a plot, in the units of its marks. The template's `viewBox` agrees.
const SIDE: i64 = 10_000;

pub(super) struct Tick {
    /// From the left, or from the top.
    pub percent: f64,
    pub label: String,
}

pub(super) struct Axes {
    pub x: Vec<Tick>,
    pub y: Vec<Tick>,
}

fn time_ticks(span: Interval) -> Vec<Tick> {
    let step = round_length(span.length().0 / 7 + 1).0;
    let tick = |second| Tick {
        percent: across(Time(second), span) as f64 / SIDE as f64 * 100.0,
        label: if second == 0 { "0".into() } else { Seconds(second).to_string() },
    };
    ((span.start.0 + step - 1) / step * step..=span.end.0)
        .step_by(step as usize)
        .map(tick)
        .collect()
}

fn across(time: Time, span: Interval) -> i64 {
    (time.clamp(span.start, span.end) - span.start).0 * SIDE / span.length().0
}

pub(super) struct PowerPlot {
    pub axes: Axes,
    pub step: Seconds,
    /// From back to front.
    pub areas: Vec<Area>,
}

pub(super) struct Area {
    pub class: &'static str,
    pub label: String,
    pub path: String,
}

impl PowerPlot {
    pub fn new(comparison: &Comparison) -> Self {
        let end = comparison.outcomes().map(|it| it.end).fold(Time(1), Time::max);
        let span = Interval::new(Time(0), end);
        let steps =
            |outcome: &Outcome| outcome.account.timeline.steps(outcome.end).collect::<Vec<_>>();
        let peak = comparison.outcomes().flat_map(steps).map(|step| step.2).fold(5.0, f64::max);
        let decade = 10_f64.powf((peak / 5.0).log10().floor());
        let grid = [1.0, 2.0, 5.0].into_iter().find(|it| it * decade * 5.0 >= peak);
        let grid = grid.unwrap_or(10.0) * decade;
        let lines = (peak / grid).ceil();
        let (unit, name) = match grid {
            ..500.0 => (1.0, "W"),
            ..500_000.0 => (1e3, "kW"),
            _ => (1e6, "MW"),
        };
        let tick = |line: u8| Tick {
            percent: 100.0 - f64::from(line) / lines * 100.0,
            label: format!("{} {name}", f64::from(line) * grid / unit),
        };
        let area = |outcome: &Outcome| {
            let level = |(_, to, watts): (Time, Time, f64)| {
                let height = (SIDE as f64 * (1.0 - watts / (grid * lines))).round();
                format!("V{height}H{}", across(to, span))
            };
            let levels: String = steps(outcome).into_iter().map(level).collect();
            let class = match outcome.rule {
                rule if rule == comparison.chosen.rule => "chosen",
                Policy::AlwaysOn => "always",
                _ => "timer",
            };
            Area { class, label: outcome.label(), path: format!("M0 {SIDE}{levels}V{SIDE}") }
        };
        let mut outcomes: Vec<_> = comparison.outcomes().collect();
        outcomes.sort_by(|a, b| b.energy_kwh.total_cmp(&a.energy_kwh));
        Self {
            axes: Axes { x: time_ticks(span), y: (0..=lines as u8).map(tick).collect() },
            step: comparison.chosen.account.timeline.step,
            areas: outcomes.into_iter().map(area).collect(),
        }
    }
}

pub(super) struct BookingPlot<'a> {
    pub axes: Axes,
    /// How much is shown, if not all.
    pub shown: Option<String>,
    pub asleep: String,
    pub booting: String,
    pub jobs: Vec<JobMark<'a>>,
}

pub(super) struct JobMark<'a> {
    pub id: &'a str,
    /// Sets neighbours apart.
    pub shade: u32,
    pub length: Seconds,
    pub path: String,
}

impl<'a> BookingPlot<'a> {
    pub fn new(site: &Site, comparison: &Comparison, excerpt: &'a Excerpt) -> Self {
        let whole = Interval::new(Time(0), comparison.chosen.end);
        let span = Interval::new(excerpt.start, excerpt.end.unwrap_or(whole.end));
        let nodes = comparison.nodes as i64;
        let names = site.groups.iter().flat_map(|group| &group.names).enumerate();
        let tick = |(row, name): (usize, &String)| Tick {
            percent: (row as f64 + 0.5) / nodes as f64 * 100.0,
            label: name.clone(),
        };
        let y = names.step_by(comparison.nodes.div_ceil(10) as usize).map(tick).collect();
        let mut plot = Self {
            axes: Axes { x: time_ticks(span), y },
            shown: (span != whole).then(|| length(span.length().0 as f64)),
            asleep: String::new(),
            booting: String::new(),
            jobs: Vec::new(),
        };
        for Block { nodes: rows, interval, kind } in &excerpt.blocks {
            let [left, right] = [interval.start, interval.end].map(|time| across(time, span));
            let [top, bottom] = [rows.start, rows.end].map(|row| i64::from(row) * SIDE / nodes);
            let path = format!("M{left} {top}H{right}V{bottom}H{left}z");
            match kind {
                BlockKind::Asleep => plot.asleep += &path,
                BlockKind::Booting => plot.booting += &path,
                BlockKind::Job(id) => {
                    let shade = id.bytes().map(u32::from).sum::<u32>() % 3;
                    plot.jobs.push(JobMark { id, shade, length: interval.length(), path });
                }
            }
        }
        plot
    }
}
