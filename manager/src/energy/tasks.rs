//! The energy of each task of a run.

use eridis_energy::Tally;
use eridis_engine::run::{Run, TaskState};
use eridis_engine::{Reservation, ReservationId};

use super::Energy;
use super::accounts::Usage;
use crate::error::Failure;

impl Energy {
    /// Each task is accounted for as if it were a booking, under an id that no booking has.
    pub async fn by_task(
        &self,
        reservation: &Reservation,
        run: &Run,
    ) -> Result<Vec<Tally>, Failure> {
        let (now, _) = self.now().await?;
        let tallies = vec![Tally::default(); run.progress.len()];
        let Some(whole) = Usage::of(reservation, now) else { return Ok(tallies) };
        let mut scope = self.scope_of(whole.clone()).await?;
        scope.usages.retain(|usage| usage.id != whole.id);
        let whole = Usage { claims: Vec::new(), ..whole };
        for (task, number) in run.progress.iter().zip(0..) {
            let running = task.slot.used_by(now).filter(|_| task.state == TaskState::Running);
            let claims = task.used.iter().cloned().chain(running).collect();
            scope.usages.push(Usage {
                id: ReservationId(u64::MAX - number),
                claims,
                ..whole.clone()
            });
        }
        let summed = self.sum(scope, tallies, |tallies, _, stretches, _| {
            for &(id, part) in stretches.iter().flat_map(|stretch| &stretch.bookings) {
                if let Some(tally) = tallies.get_mut((u64::MAX - id.0) as usize) {
                    *tally += part;
                }
            }
        });
        summed.await
    }
}
