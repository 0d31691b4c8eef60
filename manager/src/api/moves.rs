//! What re-planning did to a reservation, as messages and in words.

use eridis_engine::{Cause, Inventory, Reservation, Seconds, Weighed};
use eridis_formats::shown;
use eridis_proto::v1;
use itertools::Itertools;

use super::views::{hostlist, time};

pub fn of(reservation: &Reservation, inventory: &Inventory) -> Vec<v1::Move> {
    let fell =
        |old: Option<Weighed>, new: Option<Weighed>| Some((old?.impact - new?.impact).units());
    let views = reservation.moves.iter().map(|moved| {
        let [old, new] = &moved.places;
        v1::Move {
            time: time(moved.at),
            old_start: time(old.start),
            new_start: time(new.start),
            old_hostlist: hostlist(&old.nodes, inventory),
            new_hostlist: hostlist(&new.nodes, inventory),
            saving_wh: moved.saving.watt_hours(),
            saving_carbon_kg: fell(old.footprint.carbon, new.footprint.carbon),
            saving_cost: fell(old.footprint.cost, new.footprint.cost),
            asked: moved.cause == Cause::Asked,
            room_for: match moved.cause {
                Cause::Saving | Cause::Asked => String::new(),
                Cause::Room(id) => id.to_string(),
            },
        }
    });
    views.collect()
}

pub fn notice(moved: &v1::Move, currency: &str) -> v1::Notice {
    let [old, new] =
        [moved.old_start, moved.new_start].map(|time| time.unwrap_or_default().seconds);
    let mut text = String::from("moved");
    if old != new {
        let way = if new < old { "earlier" } else { "later" };
        text += &format!(" {} {way}", Seconds((new - old).abs()));
    }
    if moved.old_hostlist != moved.new_hostlist {
        text += &format!(" from {} to {}", moved.old_hostlist, moved.new_hostlist);
    }
    if old == new && moved.old_hostlist == moved.new_hostlist {
        text = if moved.asked { "placed anew" } else { "moved some of its pieces" }.into();
    }
    if moved.asked {
        return v1::Notice { time: moved.time, text: text + ", as asked" };
    }
    if !moved.room_for.is_empty() {
        text += &format!(", to make room for reservation {}", moved.room_for);
    }
    let changes = [
        change(Some(moved.saving_wh), 0.05, shown::energy),
        change(moved.saving_carbon_kg, 0.0005, |kg| format!("{:.0} g of CO₂", kg * 1e3)),
        change(moved.saving_cost, 0.005, |cost| format!("{cost:.2} {currency}")),
    ];
    let changes = changes.into_iter().flatten().join(", ");
    if !changes.is_empty() {
        text += &format!(": {changes}");
    }
    v1::Notice { time: moved.time, text }
}

/// Such as `5.0 Wh less`. `None` if it is below `least`, where it would show as zero.
fn change(saving: Option<f64>, least: f64, amount: impl Fn(f64) -> String) -> Option<String> {
    let saving = saving.filter(|saving| saving.abs() >= least)?;
    Some(format!("{} {}", amount(saving.abs()), if saving > 0.0 { "less" } else { "more" }))
}
