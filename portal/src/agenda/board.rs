//! The agenda's picture. Places across are percentages, and places down are pixels.

use std::fmt::Write;

use askama::Template;
use askama::filters::HtmlSafe;
use eridis_proto::v1::{AgendaBar, AgendaRow, GetAgendaRowsResponse, ReservationState, Span};
use itertools::Itertools;

use super::View;
use super::window::Window;
use crate::booking::words;
use crate::shell::{Clock, Moment, Visitor, link, text};

// The style sheet has the same two heights.
pub(super) const NODE_HEIGHT: f64 = 26.0;
const GROUP_HEIGHT: f64 = 48.0;
/// About how wide the picture is, on a desktop and on a phone, and a letter in it.
const WIDTHS: [f64; 2] = [1100.0, 290.0];
const LETTER_WIDTH: f64 = 7.0;
/// The style sheet has a colour for each.
const HUES: u32 = 5;

#[derive(Template)]
#[template(path = "agenda/board.html")]
pub struct Board {
    rows: Vec<Row>,
    has_groups: bool,
    is_folded: bool,
    row_height: f64,
    ticks: Vec<Tick>,
    bars: Vec<Bar>,
    outages: Vec<Out>,
    /// Two paths, in a box that is 100 wide.
    asleep: String,
    suspended: String,
    taken: String,
    /// To the minute, so that the picture changes no more often.
    now: i64,
    now_place: f64,
    start: i64,
    end: i64,
    step: i64,
    zone: String,
    history_from: Option<String>,
}

impl HtmlSafe for Board {}

struct Row {
    name: String,
    href: String,
    about: String,
    /// In each step, with commas between.
    free: String,
    is_aside: bool,
}

pub(super) struct Tick {
    pub place: f64,
    pub label: String,
    pub is_major: bool,
    pub fits_a_phone: bool,
}

/// A time in which a node cannot be booked.
struct Out {
    row: f64,
    left: f64,
    width: f64,
    label: &'static str,
}

struct Bar {
    id: String,
    class: String,
    description: String,
    owner: String,
    left: f64,
    width: f64,
    /// The top and the height of each box.
    boxes: Vec<(f64, f64)>,
}

impl Board {
    pub fn new(agenda: GetAgendaRowsResponse, view: &View, visitor: &Visitor) -> Self {
        let (clock, window) = (&visitor.clock, &view.window);
        let has_groups = agenda.rows.iter().any(|row| row.node_count > 1);
        let row_height = if has_groups { GROUP_HEIGHT } else { NODE_HEIGHT };
        let now = clock.now - clock.now % text::MINUTE;
        let bars = agenda.bars.iter().zip(lanes(&agenda.bars));
        Self {
            rows: agenda.rows.iter().map(|row| Row::new(row, has_groups, view, now)).collect(),
            has_groups,
            is_folded: agenda.folded,
            row_height,
            ticks: ticks(window, clock),
            bars: bars.map(|(bar, lane)| Bar::new(bar, lane, window, visitor)).collect(),
            outages: outages(&agenda.rows, window),
            asleep: lines(agenda.rows.iter().map(|row| &row.asleep), window),
            suspended: lines(agenda.rows.iter().map(|row| &row.suspended), window),
            taken: taken(&agenda.rows, row_height),
            now,
            now_place: window.place(now),
            start: window.start,
            end: window.end,
            step: window.zoom.step,
            zone: clock.zone_name().into(),
            history_from: agenda.history_from.map(|time| clock.in_phrase(time)),
        }
    }

    fn height(&self) -> f64 {
        self.rows.len() as f64 * self.row_height
    }
}

fn outages(rows: &[AgendaRow], window: &Window) -> Vec<Out> {
    let mut all = Vec::new();
    for (place, row) in rows.iter().enumerate() {
        for (spans, label) in [(&row.maintenance, "Maintenance"), (&row.in_slurm, "Slurm")] {
            all.extend(spans.iter().map(|span| {
                let [left, right] = [span.start, span.end]
                    .map(|time| window.place(time.unwrap_or_default().seconds));
                Out { row: place as f64, left, width: right - left, label }
            }));
        }
    }
    all
}

impl Row {
    fn new(row: &AgendaRow, is_group: bool, view: &View, now: i64) -> Self {
        let name = text::brief(&row.hostlist, 60);
        if !is_group {
            let href = link("/request", [("hostlist", &row.hostlist)]);
            return Self {
                name,
                href,
                about: String::new(),
                free: String::new(),
                is_aside: row.set_aside > 0,
            };
        }
        // What was free in the past is of no use, unless the past is all that is shown.
        let passed = ((now - view.window.start) / view.window.zoom.step).max(0) as usize;
        let ahead = row.free.get(passed..).filter(|ahead| !ahead.is_empty()).unwrap_or(&row.free);
        let all = f64::from(row.node_count) * ahead.len() as f64;
        let share = text::percent(ahead.iter().sum::<f64>() / all);
        Self {
            name,
            href: view.with("hostlist", &row.hostlist),
            about: format!("{share} of {} free", text::number(row.node_count)),
            free: row.free.iter().map(|&free| free as u32).join(","),
            is_aside: false,
        }
    }
}

impl Bar {
    fn new(
        bar: &AgendaBar,
        (lane, lanes): (usize, usize),
        window: &Window,
        visitor: &Visitor,
    ) -> Self {
        let share =
            bar.slice.map(|slice| format!(", {}", words::amount(slice))).unwrap_or_default();
        let (when, state) = (visitor.clock.span(bar.start, bar.end), words::state(bar.state()).1);
        let run = |rows: &[u32]| {
            let height = (rows.len() as f64 * NODE_HEIGHT - 3.0) / lanes as f64;
            let top = f64::from(rows[0]) * NODE_HEIGHT + 2.0 + lane as f64 * height;
            (top, if lanes > 1 { height * 0.9 } else { height })
        };
        let left = window.place(bar.start.second());
        Self {
            id: bar.id.clone(),
            class: tone(bar.state(), &bar.owner, bar.end.second(), visitor),
            description: format!("{}{share}, {when}, {}", bar.owner, state.to_lowercase()),
            owner: bar.owner.clone(),
            left,
            width: (window.place(bar.end.second()) - left).max(0.15),
            boxes: bar.rows.chunk_by(|row, next| row + 1 == *next).map(run).collect(),
        }
    }

    /// The class of the owner's name in a box, if there is room for it.
    fn name_in(&self, height: &f64) -> Option<&'static str> {
        room_for(&self.owner, self.width).filter(|_| *height > 18.0)
    }
}

/// The class of `text` in a box that is `width` percent wide, if it fits there on a desktop.
pub(super) fn room_for(text: &str, width: f64) -> Option<&'static str> {
    let needed = (text.len() + 1) as f64 * LETTER_WIDTH;
    let [desktop, phone] = WIDTHS.map(|all| all * width / 100.0 >= needed);
    desktop.then_some(if phone { "" } else { "wide-only" })
}

/// The classes of a bar.
pub(super) fn tone(state: ReservationState, owner: &str, end: i64, visitor: &Visitor) -> String {
    let tone = match state {
        ReservationState::Offered | ReservationState::AwaitingApproval => "amber held".into(),
        _ if owner == visitor.name => "green own".into(),
        _ => format!("hue{}", owner.bytes().map(u32::from).sum::<u32>() % HUES),
    };
    format!("{tone}{}", if end <= visitor.clock.now { " over" } else { "" })
}

/// The lane of each bar, and how many its row has there. Slices that overlap share their row.
fn lanes(bars: &[AgendaBar]) -> Vec<(usize, usize)> {
    let mut lanes = vec![(0, 1); bars.len()];
    let slices = bars.iter().enumerate().filter(|(_, bar)| bar.slice.is_some());
    for on_one_row in slices.into_group_map_by(|(_, bar)| bar.rows.first()).into_values() {
        // When each lane is next free, and the bars since all of them last were.
        let (mut ends, mut crowd) = (Vec::<i64>::new(), Vec::new());
        for (index, bar) in on_one_row {
            if ends.iter().all(|&end| end <= bar.start.second()) {
                (ends, crowd) = (Vec::new(), Vec::new());
            }
            let lane = ends.iter().position(|&end| end <= bar.start.second()).unwrap_or(ends.len());
            ends.resize(ends.len().max(lane + 1), 0);
            (ends[lane], lanes[index].0) = (bar.end.second(), lane);
            crowd.push(index);
            // Even alone, a slice leaves part of its row free.
            crowd.iter().for_each(|&other| lanes[other].1 = ends.len().max(2));
        }
    }
    lanes
}

pub(super) fn ticks(window: &Window, clock: &Clock) -> Vec<Tick> {
    let ticks = clock.ticks(window.start, window.end, 16);
    let has_many_majors = ticks.iter().filter(|tick| tick.is_major).count() > 2;
    let first_major = ticks.iter().position(|tick| tick.is_major).unwrap_or(0);
    let ticks = ticks.into_iter().enumerate().map(|(index, tick)| Tick {
        place: window.place(tick.time),
        fits_a_phone: if has_many_majors { tick.is_major } else { index % 3 == first_major % 3 },
        label: tick.label,
        is_major: tick.is_major,
    });
    ticks.collect()
}

fn lines<'a>(rows: impl Iterator<Item = &'a Vec<Span>>, window: &Window) -> String {
    let mut path = String::new();
    for (index, row) in rows.enumerate() {
        for period in row {
            let [from, to] = [period.start, period.end].map(|time| window.place(time.second()));
            let _ = write!(path, "M{from:.2} {}H{to:.2}", (index as f64 + 0.5) * NODE_HEIGHT);
        }
    }
    path
}

/// In each row, an area that rises with how much is booked.
fn taken(rows: &[AgendaRow], height: f64) -> String {
    let mut path = String::new();
    for (index, row) in rows.iter().enumerate().filter(|(_, row)| !row.free.is_empty()) {
        let floor = (index + 1) as f64 * height;
        let level = |free: &f64| floor - (1.0 - free / f64::from(row.node_count)) * (height - 4.0);
        let _ = write!(path, "M0 {floor}");
        let mut steps = 0;
        for (count, level) in
            row.free.iter().map(|free| (level(free) * 2.0).floor()).dedup_with_count()
        {
            steps += count;
            let right = steps as f64 * 100.0 / row.free.len() as f64;
            let _ = write!(path, "V{}H{right:.2}", level / 2.0);
        }
        let _ = write!(path, "V{floor}Z");
    }
    path
}
