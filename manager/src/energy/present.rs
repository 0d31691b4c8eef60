//! What the site draws now.

use std::collections::HashMap;

use eridis_energy::{Millis, Purpose};
use eridis_engine::{NodeId, PowerState, Share, SpeedLevel, State, Time};

use super::{Energy, MeterState};
use crate::error::Failure;

/// How long after a reading its agent has surely sent it.
const DELIVERY_MS: i64 = 10_000;

pub struct NodeDraw {
    pub node: NodeId,
    pub purpose: Purpose,
    pub watts: f64,
    pub measured: bool,
    /// Against staying idle, by really being switched.
    pub saved_watts: f64,
}

/// What the running bookings have of each node.
pub fn shares(state: &State, now: Time) -> HashMap<NodeId, Vec<Share>> {
    let mut shares = HashMap::<_, Vec<_>>::new();
    let claims = state.active().flat_map(|booking| &booking.placement.claims);
    for claim in claims.filter(|claim| claim.interval.start <= now && now < claim.interval.end) {
        claim.nodes.iter().for_each(|node| shares.entry(node).or_default().push(claim.share));
    }
    shares
}

/// The nodes that running bookings have slowed.
pub fn levels(state: &State) -> HashMap<NodeId, SpeedLevel> {
    let mut levels = HashMap::new();
    for (booking, level) in state.active().filter_map(|it| Some((it, it.placement.level?))) {
        levels.extend(booking.nodes().iter().map(|node| (node, level)));
    }
    levels
}

impl Energy {
    pub async fn draws(&self) -> Result<Vec<NodeDraw>, Failure> {
        let booked = self.writer.run(|ledger| {
            let (now, state) = (ledger.now(), ledger.state());
            Ok((now, shares(state, now), levels(state)))
        });
        let (now, shares, levels) = booked.await?;
        let read = self.keeper.run(move |books| {
            let fresh = |(&node, meters): (_, &Vec<_>)| Some((node, fresh_watts(meters, now)?));
            let readings: HashMap<_, _> = books.intake.0.iter().filter_map(fresh).collect();
            Ok((books.vault.setups(), readings))
        });
        let (setups, readings) = read.await?;
        let states = self.reconciler.with_log(|log| log.states());
        let mut draws = Vec::new();
        for (nodes, setup) in setups {
            draws.extend(nodes.iter().map(|node| {
                let state = states.get(node.index()).copied().unwrap_or(PowerState::On);
                let shares = shares.get(&node).map_or(&[][..], Vec::as_slice);
                let (purpose, modelled) = setup.draw(state, shares.iter().copied());
                let modelled = levels.get(&node).map_or(modelled, |it| it.power_on(&setup.profile));
                let reading = readings.get(&node).copied();
                let watts = reading.unwrap_or(modelled.watts());
                let is_down =
                    matches!(purpose, Purpose::Off | Purpose::Suspended | Purpose::Transition);
                let saved_watts = if is_down { setup.profile.idle.watts() - watts } else { 0.0 };
                NodeDraw { node, purpose, watts, measured: reading.is_some(), saved_watts }
            }));
        }
        Ok(draws)
    }

    /// The meters of each of `nodes`.
    pub async fn meters_of(&self, nodes: Vec<NodeId>) -> Result<Vec<Vec<MeterState>>, Failure> {
        let of = move |books: &mut super::keeper::Books| {
            Ok(nodes
                .iter()
                .map(|node| books.intake.0.get(node).cloned().unwrap_or_default())
                .collect())
        };
        self.keeper.run(of).await
    }
}

/// From the finest whole-node meter that is not overdue.
pub fn fresh_watts(meters: &[MeterState], now: Time) -> Option<f64> {
    let fresh = meters.iter().filter(|state| !state.meter.component).filter_map(|state| {
        let newest = state.newest?;
        let is_fresh = Millis::from(now) - newest.at <= state.meter.reach_ms() + DELIVERY_MS;
        is_fresh.then_some((state.meter.period_ms, newest))
    });
    fresh.min_by_key(|(period, _)| *period).map(|(_, reading)| reading.watts())
}
