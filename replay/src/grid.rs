//! The carbon and price series, laid on the replay's clock, and what the planner sees of them.

use std::sync::Arc;

use eridis_engine::{
    BySignal, Currency, Event, Interval, Millijoules, Objective, Outlook, Scales, Seconds, Series,
    Signal, Site, Step, Time,
};
use eridis_formats::series::Published;

use crate::Error;
use crate::scenario::file_name;

/// How often a live manager learns something new, roughly.
const REFRESH: Seconds = Seconds(1_800);

/// What the planner knows of the future.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Forecast {
    /// The whole series.
    #[default]
    Perfect,
    /// Only the series so far, like a manager whose source gives no forecast.
    History,
}

#[derive(Default)]
pub(crate) struct Grid {
    pub forecast: Forecast,
    /// The date of the replay's second 0.
    start: Time,
    files: BySignal<Option<Published>>,
    /// On the replay's clock.
    truth: Scales,
}

impl Grid {
    /// With no `start`, the replay begins as soon as every series has.
    pub fn new(
        files: BySignal<Option<Published>>,
        site: &Site,
        forecast: Forecast,
        start: Option<Time>,
    ) -> Result<Self, Error> {
        if let Some(signal) = site.grid.objective.signal().filter(|&it| files[it].is_none()) {
            return Err(Error::NoSeries(signal));
        }
        let given = Signal::ALL.into_iter().filter_map(|signal| files[signal].as_ref());
        let start = start.or(given.map(|file| file.span().start).max()).unwrap_or_default();
        let outlooks = BySignal::from_fn(|signal| {
            let series = &files[signal].as_ref()?.series;
            let laid = series.steps().iter().map(|step| {
                let interval = Interval::lasting(
                    Time((step.interval.start - start).0),
                    step.interval.length(),
                );
                Step::known(interval, step.rate)
            });
            Outlook::new(Series::new(laid, series.currency)).map(Arc::new)
        });
        Ok(Self { forecast, start, files, truth: Scales { outlooks, pue: site.grid.pue } })
    }

    pub fn currency(&self) -> Option<Currency> {
        self.files.price.as_ref()?.series.currency
    }

    /// The events that tell the planner what is known at `now`, and when there is more to tell.
    pub fn news(&self, now: Time) -> (Vec<Event>, Time) {
        let event = |signal| {
            let truth = self.truth.outlooks[signal].as_ref()?;
            let outlook = match self.forecast {
                Forecast::Perfect => truth.clone(),
                Forecast::History => {
                    let so_far = Interval::new(now - Outlook::RECENT, now + Seconds(1));
                    Arc::new(Outlook::new(truth.series().part(so_far))?)
                }
            };
            Some(Event::OutlookSet { signal, outlook })
        };
        let next = if self.forecast == Forecast::Perfect { Time::NEVER } else { now + REFRESH };
        (Signal::ALL.into_iter().filter_map(event).collect(), next)
    }

    /// Kilograms or money, for `joules` drawn evenly over `interval`.
    pub fn weigh(&self, signal: Signal, joules: f64, interval: Interval) -> f64 {
        let energy = Millijoules::from_joules(joules * self.truth.pue.ratio());
        let outlook = self.truth.outlooks[signal].as_ref();
        outlook.map_or(0.0, |outlook| outlook.weigh(energy, interval).units())
    }

    /// Whether the signal has a series, and that covers the replay up to `end`.
    pub fn covers(&self, signal: Signal, end: Time) -> bool {
        self.files[signal].is_some() && self.check(signal, end).is_ok()
    }

    pub fn check_covers(&self, end: Time) -> Result<(), Error> {
        Signal::ALL.into_iter().try_for_each(|signal| self.check(signal, end))
    }

    fn check(&self, signal: Signal, end: Time) -> Result<(), Error> {
        let Some(file) = &self.files[signal] else { return Ok(()) };
        let (series, replay) = (file.span(), Interval::lasting(self.start, Seconds(end.0)));
        match series.overlap(replay) == Some(replay) {
            true => Ok(()),
            false => Err(Error::NotCovered { signal, origin: file.origin.clone(), series, replay }),
        }
    }

    /// For a replay that lasts until about `end`.
    pub fn assumptions(&self, objective: Objective, end: Time) -> Vec<String> {
        let source = |signal| {
            let Published { origin, column, series } = self.files[signal].as_ref()?;
            let column = column.as_ref().map(|name| format!(", column {name:?}"));
            let gaps = series.gaps(Interval::lasting(self.start, Seconds(end.0)));
            let filled = match gaps.map(Interval::length).sum() {
                Seconds::ZERO => String::new(),
                blank => format!(" It is blank for {blank}, where recent values stand in."),
            };
            let (name, column) = (file_name(origin), column.unwrap_or_default());
            let unit = match (signal, series.currency) {
                (Signal::Price, None) => {
                    " It names no unit, so costs are only compared; head it like \
                                          \"Price (EUR/MWh)\" to see them."
                }
                _ => "",
            };
            Some(format!("The {signal} series is {name}{column}.{filled}{unit}"))
        };
        let mut sentences: Vec<_> = Signal::ALL.into_iter().filter_map(source).collect();
        if sentences.is_empty() {
            return sentences;
        }
        let sight = match (objective, self.forecast) {
            (Objective::Energy, Forecast::Perfect) => {
                "It could see the whole series, which is a \
                 perfect forecast, but has no use for it"
            }
            (_, Forecast::Perfect) => "It sees the whole series, which is a perfect forecast",
            (_, Forecast::History) => "Its only forecast is the mean day of the week before",
        };
        sentences.push(format!(
            "The first submission is at {}, and the PUE is {}. The planner's objective is \
             {objective}. {sight}.",
            self.start,
            self.truth.pue.ratio()
        ));
        sentences
    }
}
