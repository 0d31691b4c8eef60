//! How the progress of tasks shows in the placement and the agenda.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::{Progress, TaskState};
use crate::reservation::{uncovered, within};
use crate::timeline::Timeline;
use crate::{Amount, Claim, Interval, NodeId, Placement, Reservation, Share, State, Status, Time};

/// Sums slices by node, so that no two overlap. The last to end comes last.
fn summed(slices: impl Iterator<Item = Claim>) -> Vec<Claim> {
    let mut by_node = BTreeMap::<NodeId, Timeline<Amount>>::new();
    for claim in slices.sorted_by_key(|claim| claim.interval.start) {
        if let (Some(node), Share::Slice(amount)) = (claim.nodes.first(), claim.share) {
            by_node.entry(node).or_default().add(claim.interval, amount);
        }
    }
    let claims = by_node.iter().flat_map(|(&node, usage)| {
        let used = usage.stretches(Interval::EVER).filter(|(_, amount)| !amount.is_zero());
        used.map(move |(interval, amount)| Claim {
            nodes: node.into(),
            share: Share::Slice(amount),
            interval,
        })
    });
    claims.sorted_by_key(|claim| claim.interval.end).collect()
}

impl Progress {
    fn held(&self) -> impl Iterator<Item = Claim> + use<> {
        self.state.holds().then(|| self.slot.claim()).into_iter().chain(self.idle.clone())
    }

    pub(super) fn end_idling(&mut self, now: Time) {
        self.used.extend(within(self.idle.take().as_slice(), Interval::new(Time::LONG_AGO, now)));
    }
}

impl Placement {
    /// Takes its claims and its end from `tasks`, and its start too unless it `has_begun`.
    pub(super) fn follow(&mut self, tasks: &[Progress], has_begun: bool, now: Time) {
        self.claims = summed(tasks.iter().flat_map(Progress::held));
        self.division.past = summed(tasks.iter().flat_map(|task| task.used.iter().cloned()));
        let first = self.claims.iter().map(|claim| claim.interval.start).min();
        let start = first.filter(|_| !has_begun).unwrap_or(self.booked.start);
        let end = self.claims.last().map_or(now.max(start), |claim| claim.interval.end);
        self.booked = Interval::new(start, end);
    }
}

impl State {
    pub(crate) fn apply_progress(
        &mut self,
        reservation: &mut Reservation,
        changes: &[(usize, Progress)],
        now: Time,
    ) {
        let Some(run) = &mut reservation.run else { return };
        let (mut gained, mut lost, mut used) = (Vec::new(), Vec::new(), Vec::new());
        for (task, new) in changes {
            let old = std::mem::replace(&mut run.progress[*task], new.clone());
            let (before, after) = (Vec::from_iter(old.held()), Vec::from_iter(new.held()));
            if new.state == TaskState::Running {
                self.core.may_sleep = self.core.may_sleep.without(&new.slot.node.into());
            }
            let spent = &new.used[old.used.len()..];
            gained.extend(uncovered(&after, &before));
            lost.extend(uncovered(&uncovered(&before, &after), spent));
            used.extend_from_slice(spent);
        }
        // Time that is given back starts no sooner than the node's last use, so gains come first.
        gained.iter().for_each(|claim| self.agenda.add(&self.inventory, claim));
        self.vacate(&used);
        lost.iter().for_each(|claim| self.agenda.remove(&self.inventory, &self.nodes, claim));
        if !used.is_empty() && !lost.is_empty() {
            self.unsettle(now, true);
        }
        reservation.placement.follow(&run.progress, reservation.status.has_begun(), now);
        reservation.revision += 1;
    }

    /// Cancels the tasks that are not over, as their reservation closes.
    pub(crate) fn cancel_tasks(&mut self, reservation: &mut Reservation, now: Time) {
        let Some(run) = &mut reservation.run else { return };
        let unfinished = run.progress.iter_mut().enumerate().filter(|(_, it)| !it.state.is_over());
        if reservation.status != Status::Active {
            // Its claims stay in the record, as those of any booking that never began do.
            return unfinished.for_each(|(_, task)| task.state = TaskState::Cancelled);
        }
        let cancelled = |(number, task): (usize, &mut Progress)| {
            let mut task = task.clone();
            task.end_idling(now);
            task.stop(TaskState::Cancelled, now);
            (number, task)
        };
        let changes = unfinished.map(cancelled).collect_vec();
        self.apply_progress(reservation, &changes, now);
    }
}

impl Progress {
    /// Goes to `state`, and records what a running attempt has used.
    pub(super) fn stop(&mut self, state: TaskState, now: Time) {
        if self.state == TaskState::Running {
            self.used.extend(self.slot.used_by(now));
            self.slot.interval.end = now.clamp(self.slot.interval.start, self.slot.interval.end);
        }
        self.state = state;
    }
}

impl Reservation {
    /// For a clock that is set back to `now`: the tasks that run keep their cores.
    pub(crate) fn rewind_tasks(&mut self, now: Time) {
        let Some(run) = &mut self.run else { return };
        for task in run.progress.iter_mut().filter(|task| task.state == TaskState::Running) {
            task.slot.interval.start = task.slot.interval.start.min(now);
        }
        self.placement.follow(&run.progress, true, now);
    }
}
