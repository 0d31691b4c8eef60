//! How much of something is in use over time.

use std::ops::{Add, Range, Sub};

use crate::Millis;

/// So far from any plan that a gap to it is always slept through, yet safe to subtract.
pub const FAR: Millis = Millis::MAX / 4;

/// Each step holds until the next, and differs from the one before. The first and last are zero.
#[derive(Clone)]
pub struct Usage<T> {
    steps: Vec<(Millis, T)>,
}

impl<T: Default> Default for Usage<T> {
    fn default() -> Self {
        Self { steps: vec![(-FAR, T::default())] }
    }
}

impl<T: Copy + Default + PartialEq + Add<Output = T> + Sub<Output = T>> Usage<T> {
    pub fn add(&mut self, span: Range<Millis>, amount: T) {
        self.change(span, |used| used + amount);
    }

    pub fn remove(&mut self, span: Range<Millis>, amount: T) {
        self.change(span, |used| used - amount);
    }

    fn change(&mut self, span: Range<Millis>, change: impl Fn(T) -> T) {
        if span.is_empty() {
            return;
        }
        let (first, after) = (self.split(span.start), self.split(span.end));
        self.steps[first..after].iter_mut().for_each(|step| step.1 = change(step.1));
        for edge in [after, first] {
            if self.steps[edge].1 == self.steps[edge - 1].1 {
                self.steps.remove(edge);
            }
        }
    }

    fn split(&mut self, time: Millis) -> usize {
        let at = self.step_at(time);
        if self.steps[at].0 == time {
            return at;
        }
        self.steps.insert(at + 1, (time, self.steps[at].1));
        at + 1
    }

    fn step_at(&self, time: Millis) -> usize {
        self.steps.partition_point(|step| step.0 <= time) - 1
    }

    /// The whole stretches of even use, from the one that holds `time` on.
    pub fn stretches(&self, time: Millis) -> impl Iterator<Item = (Range<Millis>, T)> {
        let steps = &self.steps[self.step_at(time)..];
        let ends = steps[1..].iter().map(|step| step.0).chain([FAR]);
        steps.iter().zip(ends).map(|(&(start, used), end)| (start..end, used))
    }

    /// The first start from `from` on after which `has_room` holds for `length`, as it must for zero.
    pub fn earliest(&self, from: Millis, length: Millis, has_room: impl Fn(T) -> bool) -> Millis {
        let mut start = from;
        for (stretch, used) in self.stretches(from) {
            if !has_room(used) {
                start = stretch.end;
            } else if stretch.end >= start + length {
                break;
            }
        }
        start
    }

    /// The end of the last stretch within `span` that lacks room.
    pub fn obstacle(&self, span: Range<Millis>, has_room: impl Fn(T) -> bool) -> Option<Millis> {
        let within = self.stretches(span.start).take_while(|(stretch, _)| stretch.start < span.end);
        within.filter(|(_, used)| !has_room(*used)).last().map(|(stretch, _)| stretch.end)
    }
}
