//! Slows the VMs whose owners agreed while their host is at a limit, and then restores them.

use std::collections::{BTreeMap, BTreeSet};

use eridis_engine::packing::MARGIN_CELSIUS;
use eridis_engine::vm::{LoadRules, Throttle};
use eridis_engine::{Interval, Inventory, NodeId, Seconds, Time};
use eridis_proto::v1::VmThrottle;

use super::Hypervisors;
use super::orders::Stay;
use crate::agents::troubles::note;
use crate::error::Failure;

/// The hosts that are slowed, and when each was last at a limit.
#[derive(Default)]
pub(super) struct Slowed(BTreeMap<NodeId, Time>);

fn willing_vcpus(stays: &[Stay]) -> u32 {
    stays.iter().filter(|stay| stay.may_cap).map(|stay| stay.order.vcpus).sum()
}

impl Hypervisors {
    pub(super) fn throttle(&self, host: NodeId, stays: &[Stay]) -> Option<VmThrottle> {
        self.slowed.0.get(&host)?;
        let inventory = self.writer.roster().inventory.clone();
        let LoadRules { throttle, throttle_percent, .. } = inventory.site().vms.load;
        let cores = willing_vcpus(stays).min(inventory.class(host)?.capacity.cores);
        Some(match throttle {
            Throttle::Cap => VmThrottle { cap_percent: throttle_percent, pinned_cores: 0 },
            Throttle::Pin => {
                VmThrottle { cap_percent: 0, pinned_cores: (cores * throttle_percent / 100).max(1) }
            }
        })
    }

    pub(super) async fn keep_within_limits(
        &mut self,
        now: Time,
        rules: &LoadRules,
    ) -> Result<(), Failure> {
        let willing = self.hosts.iter().filter(|(_, host)| willing_vcpus(&host.stays) > 0);
        let willing: BTreeSet<_> = willing.map(|(&node, _)| node).collect();
        self.slowed.0.retain(|node, _| willing.contains(node));
        if willing.is_empty() {
            return Ok(());
        }
        let overdrawn = self.overdrawn(rules).await?;
        for node in willing {
            let last_at_limit = self.slowed.0.get(&node).copied();
            let margin = if last_at_limit.is_some() { MARGIN_CELSIUS } else { 0.0 };
            let heat = self.celsius(node).zip(rules.max_celsius);
            let is_hot = heat.is_some_and(|(celsius, limit)| celsius > f64::from(limit) - margin);
            if is_hot || overdrawn.contains(&node) {
                if self.slowed.0.insert(node, now).is_none() {
                    let (limit, left) =
                        (if is_hot { "heat" } else { "power" }, rules.throttle_percent);
                    let news = format!("at a {limit} limit, your VMs there are slowed to {left}%");
                    self.tell(node, news).await;
                }
            } else if last_at_limit.is_some_and(|last| now >= last + rules.every) {
                self.slowed.0.remove(&node);
                self.tell(node, "your VMs have their speed back".into()).await;
            }
        }
        Ok(())
    }

    /// The nodes that draw more than a cap on them allows, or would with their speed back.
    async fn overdrawn(&self, rules: &LoadRules) -> Result<BTreeSet<NodeId>, Failure> {
        let caps = self.writer.run(|ledger| {
            let (state, now) = (ledger.state(), ledger.now());
            let caps = state.inventory().caps().iter().filter_map(|capped| {
                let present = state.planned_draw(now, capped, Interval::lasting(now, Seconds(1)));
                Some((capped.nodes.clone(), present.first()?.cap?))
            });
            Ok((state.inventory().clone(), caps.collect::<Vec<_>>()))
        });
        let (inventory, caps) = caps.await?;
        let draws = if caps.is_empty() { Vec::new() } else { self.energy.draws().await? };
        let mut overdrawn = BTreeSet::new();
        for (nodes, cap) in caps {
            let own = draws.iter().filter(|draw| nodes.contains(draw.node));
            let watts = own.map(|draw| draw.watts + self.held_back(draw.node, &inventory, rules));
            if watts.sum::<f64>() > cap.watts() {
                overdrawn.extend(nodes.iter());
            }
        }
        Ok(overdrawn)
    }

    /// The most watts that slowing saves on a host.
    fn held_back(&self, node: NodeId, inventory: &Inventory, rules: &LoadRules) -> f64 {
        let class = inventory.class(node).filter(|_| self.slowed.0.contains_key(&node));
        let Some((class, host)) = class.zip(self.hosts.get(&node)) else { return 0.0 };
        let share = f64::from(willing_vcpus(&host.stays)) / f64::from(class.capacity.cores);
        let lost = share.min(1.0) * f64::from(100 - rules.throttle_percent) / 100.0;
        (class.profile.full - class.profile.idle).watts() * lost
    }

    async fn tell(&mut self, node: NodeId, news: String) {
        self.stale.insert(node);
        let stays = self.hosts[&node].stays.iter().filter(|stay| stay.may_cap);
        let bookings: BTreeSet<_> = stays.map(|stay| stay.id.reservation).collect();
        for booking in bookings {
            note(&self.writer, node, &booking.to_string(), &news).await;
        }
    }
}
