//! Energy summed by booking, user, node or day.

use std::collections::{BTreeMap, HashMap};

use eridis_energy::{Purpose, Stretch, Tally};
use eridis_engine::{Interval, Millijoules, NodeId, ReservationId, Time, UserName};
use jiff::tz::TimeZone;

use super::Energy;
use crate::error::Failure;

#[derive(Clone, Copy, PartialEq)]
pub enum By {
    Booking,
    User,
    Node,
    Day,
}

#[derive(Clone, Default)]
pub struct Row {
    pub name: String,
    /// Of a booking.
    pub owner: Option<UserName>,
    pub all: Tally,
    pub bookings: Tally,
    pub idle: Tally,
    pub transitions: Tally,
    pub off: Tally,
    pub saved: Millijoules,
    pub would_save: Millijoules,
}

impl Row {
    fn add(&mut self, stretch: &Stretch) {
        *match stretch.purpose {
            Purpose::Booked => &mut self.bookings,
            Purpose::Idle => &mut self.idle,
            Purpose::Transition => &mut self.transitions,
            Purpose::Off => &mut self.off,
        } += stretch.tally;
        self.all += stretch.tally;
        self.saved += stretch.saved;
        self.would_save += stretch.would_save;
    }
}

#[derive(Default)]
struct Sums {
    total: Row,
    bookings: BTreeMap<ReservationId, Tally>,
    nodes: BTreeMap<NodeId, Row>,
    /// By their starts. Empty unless the report is by day.
    days: BTreeMap<Time, Row>,
}

impl Energy {
    /// The rows, and the whole site's.
    pub async fn report(&self, by: By, interval: Interval) -> Result<(Vec<Row>, Row), Failure> {
        let inventory = self.writer.roster().inventory.clone();
        let nodes = self.keeper.run(|books| Ok(books.vault.known_nodes())).await?;
        let mut scope = self.scope(nodes, interval).await?;
        let owners: HashMap<_, _> =
            scope.usages.iter().map(|usage| (usage.id, usage.owner.clone())).collect();
        let mut sums = Sums::default();
        if by == By::Day {
            sums.days = days(interval, &inventory.site().timezone).map_err(|error| {
                tracing::error!("cannot tell the site's days: {error}");
                Failure::Internal
            })?;
            scope.cuts = sums.days.keys().copied().collect();
        }
        let sums = self.sum(scope, sums, |sums, node, stretches, _| {
            stretches.iter().for_each(|stretch| sums.add(node, stretch));
        });
        let Sums { total, bookings, nodes, days } = sums.await?;
        let rows = match by {
            By::Booking => {
                let row = |(id, all): (ReservationId, Tally)| {
                    let owner = Some(owners[&id].clone());
                    Row { name: id.to_string(), owner, all, ..Row::default() }
                };
                bookings.into_iter().map(row).collect()
            }
            By::User => {
                let mut users = BTreeMap::<_, Tally>::new();
                for (id, tally) in bookings {
                    *users.entry(owners[&id].to_string()).or_default() += tally;
                }
                users.into_iter().map(|(name, all)| Row { name, all, ..Row::default() }).collect()
            }
            By::Node => {
                let inventory = self.writer.roster().inventory.clone();
                let row = |(node, row)| Row { name: inventory.name(node).into(), ..row };
                nodes.into_iter().map(row).collect()
            }
            By::Day => days.into_values().filter(|day| day.all != Tally::default()).collect(),
        };
        Ok((rows, total))
    }
}

impl Sums {
    fn add(&mut self, node: NodeId, stretch: &Stretch) {
        self.total.add(stretch);
        self.nodes.entry(node).or_default().add(stretch);
        if let Some((_, day)) = self.days.range_mut(..=stretch.interval.start).next_back() {
            day.add(stretch);
        }
        for &(id, part) in &stretch.bookings {
            *self.bookings.entry(id).or_default() += part;
        }
    }
}

/// An empty row for each day that `interval` touches, by the day's start.
fn days(interval: Interval, zone: &str) -> Result<BTreeMap<Time, Row>, jiff::Error> {
    let first = jiff::Timestamp::from_second(interval.start.0)?;
    let mut day = first.to_zoned_datetime(TimeZone::get(zone)?).start_of_day()?;
    let mut days = BTreeMap::new();
    while let start = Time(day.timestamp().as_second())
        && start < interval.end
    {
        days.insert(start, Row { name: day.date().to_string(), ..Row::default() });
        day = day.tomorrow()?.start_of_day()?;
    }
    Ok(days)
}
