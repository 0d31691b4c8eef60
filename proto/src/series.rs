//! A series of bookings, in words.

use crate::v1::{Every, Occurrences};

impl Occurrences {
    /// Such as `every week in Europe/Paris time, as reservations 12 to 21`.
    pub fn in_words(&self) -> String {
        let Self { first_id, count, zone, .. } = self;
        let every = if self.every() == Every::Day { "day" } else { "week" };
        let last_id = first_id.parse().map_or(0, |first: u64| first + u64::from(*count) - 1);
        format!(
            "every {every} in {zone} time: {count} in all, with the ids {first_id} to {last_id}"
        )
    }
}
