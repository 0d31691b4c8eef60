//! Sorts the readings that agents send into good and bad, and remembers how each meter is doing.

use std::collections::BTreeMap;

use eridis_energy::{Meter, Millis, Reading};
use eridis_engine::{Interval, Inventory, NodeId, Seconds, Time};
use eridis_proto::v1::{RefusedReadings, Series};

use super::vault::Vault;
use crate::agents::Enrolled;

/// A clock that is further from the manager's is wrong.
pub const LARGEST_SKEW: Seconds = Seconds(10);
const LONGEST_SOURCE: usize = 100;
const MOST_METERS_OF_A_NODE: usize = 64;
const BETWEEN_WARNINGS: Seconds = Seconds(600);

/// How a meter has done since the manager started.
#[derive(Clone)]
pub struct MeterState {
    pub meter: Meter,
    /// It is read by the node's own agent, so it falls silent when the node is off.
    pub resident: bool,
    pub newest: Option<Reading>,
    pub refused: u64,
    pub refusal: Option<(Time, String)>,
    warned_at: Time,
}

/// What is known of a batch apart from its readings.
pub struct Delivery<'a> {
    pub agent: &'a Enrolled,
    pub inventory: &'a Inventory,
    pub now: Time,
    /// How far the agent's clock is ahead.
    pub skew: Seconds,
    pub keep: Seconds,
}

#[derive(Default)]
pub struct Intake(pub BTreeMap<NodeId, Vec<MeterState>>);

impl Intake {
    /// Adds the good readings of `series` to `vault`.
    pub fn take(
        &mut self,
        series: Series,
        delivery: &Delivery,
        vault: &mut Vault,
    ) -> Option<RefusedReadings> {
        let (count, reason) = match self.state_of(&series, delivery) {
            Ok((node, state)) => {
                let (good, fault) = check(&series, delivery);
                let refused = (series.watts.len() - good.len()) as u64;
                let newest = good.iter().copied().chain(state.newest);
                state.newest = newest.max_by_key(|reading| reading.at);
                if !good.is_empty() {
                    vault.add((node, state.meter.clone(), good), delivery.now);
                }
                state.note_refusal(&series.node, refused, fault.as_ref()?, delivery.now);
                (refused, fault?)
            }
            Err(reason) => (series.watts.len() as u64, reason),
        };
        Some(RefusedReadings { node: series.node, source: series.source, count, reason })
    }

    fn state_of(
        &mut self,
        series: &Series,
        Delivery { agent, inventory, .. }: &Delivery,
    ) -> Result<(NodeId, &mut MeterState), String> {
        let Series { ref source, component, period_ms, .. } = *series;
        let node = inventory.id(&series.node).filter(|&node| agent.nodes.contains(node));
        let node = node.ok_or("the agent's token is not good for this node; enrol it again")?;
        if source.is_empty() || source.len() > LONGEST_SOURCE {
            return Err(format!("give the meter a source of 1 to {LONGEST_SOURCE} bytes"));
        }
        let meter = Meter { period_ms, source: source.clone(), component };
        let resident = agent.home == Some(node);
        let states = self.0.entry(node).or_default();
        let state = match states.iter().position(|state| state.meter.source == *source) {
            Some(known) => &mut states[known],
            None if states.len() >= MOST_METERS_OF_A_NODE => {
                return Err(format!("a node may have {MOST_METERS_OF_A_NODE} meters; use fewer"));
            }
            None => states.push_mut(MeterState {
                meter: meter.clone(),
                resident,
                newest: None,
                refused: 0,
                refusal: None,
                warned_at: Time::LONG_AGO,
            }),
        };
        (state.meter, state.resident) = (meter, resident);
        Ok((node, state))
    }
}

impl MeterState {
    fn note_refusal(&mut self, node: &str, count: u64, reason: &str, now: Time) {
        self.refused += count;
        self.refusal = Some((now, reason.into()));
        if now - self.warned_at >= BETWEEN_WARNINGS {
            self.warned_at = now;
            tracing::warn!(node, source = self.meter.source, "a reading was refused: {reason}");
        }
    }
}

/// The good readings, and what was wrong with the last of the others.
fn check(series: &Series, delivery: &Delivery) -> (Vec<Reading>, Option<String>) {
    if let Err(fault) = check_all(series, delivery.skew) {
        return (Vec::new(), Some(fault));
    }
    let believed = Interval::new(
        (delivery.now - delivery.keep).max(Time(0)),
        delivery.now + LARGEST_SKEW + Seconds(1),
    );
    let (mut good, mut flaw, mut at) = (Vec::with_capacity(series.watts.len()), None, 0i64);
    for (&delta, &watts) in series.time_deltas_ms.iter().zip(&series.watts) {
        at = at.saturating_add(delta);
        match Reading::checked(Millis(at), watts, believed) {
            Ok(reading) => good.push(reading),
            Err(found) => flaw = Some(found),
        }
    }
    (good, flaw.map(|flaw| flaw.to_string()))
}

fn check_all(series: &Series, skew: Seconds) -> Result<(), String> {
    let (apart, side) = (Seconds(skew.0.abs()), if skew.0 > 0 { "ahead of" } else { "behind" });
    if apart > LARGEST_SKEW {
        Err(format!("the agent's clock is {apart} {side} the manager's; set it, such as by NTP"))
    } else if series.time_deltas_ms.len() != series.watts.len() {
        Err("the times and the watts differ in number; send one time for each".into())
    } else if !(1..=Meter::LONGEST_PERIOD_MS).contains(&series.period_ms) {
        Err("give the meter a period from a millisecond to an hour".into())
    } else {
        Ok(())
    }
}
