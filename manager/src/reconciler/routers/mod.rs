//! Brings real routers and their ports to the state that the engine wants, and tells the engine of
//! links that are seen down. A site with no driver and no agent on a router pays nothing for it.

mod keeper;
mod reach;
mod watch;

use std::collections::HashMap;
use std::sync::{Arc, MutexGuard, PoisonError};

use eridis_engine::network::{LinkStatus, Network, Router};
use eridis_engine::{Actor, Command, Inventory, PowerState, Time};
use tokio::sync::watch::{Receiver, Sender, channel};
use tokio::task::JoinSet;

use self::keeper::{Keeper, Plan, PortPlan, Sight};
use self::reach::Reach;
use self::watch::{End, LinkWatch};
use super::Reconciler;
use crate::agents::Agents;
use crate::error::Failure;
use crate::writer::{Ledger, Writer};

/// The keepers of one version of the network. They stop when it is dropped.
#[derive(Default)]
struct Fleet {
    inventory: Arc<Inventory>,
    /// By the router's place in the network.
    routers: HashMap<usize, Kept>,
    links: Vec<Watched>,
    keepers: JoinSet<()>,
    last_turn: Option<Time>,
}

struct Kept {
    /// The place in the network of the link at each of its named ports.
    links: Vec<usize>,
    plan: Sender<Plan>,
    sight: Receiver<Sight>,
}

struct Watched {
    link: usize,
    /// Each end's router, and the place of the port among that router's.
    ends: [(usize, Option<usize>); 2],
    watch: LinkWatch,
}

/// What the engine wants now, by place in the network.
struct Wanted {
    routers: Vec<PowerState>,
    links: Vec<LinkStatus>,
    is_held: bool,
}

impl Reconciler {
    pub fn router_problems(&self) -> MutexGuard<'_, HashMap<String, String>> {
        self.0.router_problems.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) async fn keep_routers(&self) {
        let (writer, mut fleet) = (&self.0.writer, Fleet::default());
        let mut ticks = writer.power_changes();
        while ticks.changed().await.is_ok() {
            let inventory = writer.roster().inventory.clone();
            if !Arc::ptr_eq(&inventory, &fleet.inventory) {
                if inventory.site().network != fleet.inventory.site().network {
                    fleet = Fleet::start(&inventory, &self.0.agents, writer);
                    self.router_problems().clear();
                }
                fleet.inventory = inventory;
            }
            if !fleet.routers.is_empty()
                && let Err(failure) = fleet.turn(self).await
            {
                tracing::debug!("the routers wait for the next second: {failure}");
            }
        }
    }
}

impl Fleet {
    fn start(inventory: &Arc<Inventory>, agents: &Agents, writer: &Writer) -> Self {
        let network = &inventory.site().network;
        let places: HashMap<_, _> = network.routers.iter().map(|it| &it.name).zip(0..).collect();
        let mut ports = vec![Vec::new(); network.routers.len()];
        let mut links = Vec::new();
        for (place, link) in network.links.iter().enumerate() {
            let ends = [0, 1].map(|end| {
                let router: usize = places[&link.ends[end]];
                let port = link.ports[end].clone().map(|port| {
                    ports[router].push((port, place));
                    ports[router].len() - 1
                });
                (router, port)
            });
            links.push(Watched { link: place, ends, watch: LinkWatch::default() });
        }
        let mut fleet = Self { inventory: inventory.clone(), ..Self::default() };
        for (place, (router, ports)) in network.routers.iter().zip(ports).enumerate() {
            let (ports, links) = ports.into_iter().unzip();
            match keeper(router, ports, agents) {
                Ok(Some(keeper)) => {
                    let ((plan, plans), (sights, sight)) =
                        (channel(<_>::default()), channel(<_>::default()));
                    let (writer, keeping) = (writer.clone(), keeper.run(plans, sights));
                    fleet.keepers.spawn(async move { writer.while_leading(keeping).await });
                    fleet.routers.insert(place, Kept { links, plan, sight });
                }
                Ok(None) => {}
                Err(cause) => tracing::error!(router = router.name, "it is not switched: {cause}"),
            }
        }
        links.retain(|it| it.ends.iter().any(|(router, _)| fleet.routers.contains_key(router)));
        Self { links, ..fleet }
    }

    async fn turn(&mut self, reconciler: &Reconciler) -> Result<(), Failure> {
        let writer = &reconciler.0.writer;
        let (inventory, since) = (self.inventory.clone(), self.last_turn);
        let read = move |ledger: &mut Ledger| {
            let is_current = Arc::ptr_eq(&inventory, ledger.state().inventory());
            let is_due = is_current && since != Some(ledger.now());
            Ok(is_due.then(|| (Wanted::read(ledger), ledger.now())))
        };
        let Some((wanted, now)) = writer.run(read).await? else { return Ok(()) };
        self.last_turn = Some(now);
        let sights: HashMap<_, _> = self
            .routers
            .iter()
            .map(|(&place, kept)| (place, kept.sight.borrow().clone()))
            .collect();
        let network = &self.inventory.site().network;
        let (mut is_held, mut news) = (wanted.is_held, Vec::new());
        for Watched { link, ends, watch } in &mut self.links {
            let (status, link) = (&wanted.links[*link], &network.links[*link]);
            let ends = [0, 1].map(|end| End {
                router: &link.ends[end],
                is_ready: wanted.routers[ends[end].0] == PowerState::On,
                sight: sights.get(&ends[end].0),
                port: ends[end].1.zip(link.ports[end].as_deref()),
            });
            news.extend(watch.judge(status, ends, now).map(|failure| (link.name.clone(), failure)));
            // What is still on may be the only way round a link that is yet to come up.
            is_held |= watch.is_awaited();
        }
        for (&place, kept) in &self.routers {
            let plan = wanted.plan(network, place, &kept.links, is_held);
            let is_news =
                |known: &mut Plan| std::mem::replace(known, plan) != *known || since.is_none();
            kept.plan.send_if_modified(is_news);
        }
        let named =
            sights.into_iter().map(|(place, it)| (network.routers[place].name.clone(), it.problem));
        *reconciler.router_problems() = named.collect();
        for (link, failure) in news {
            match &failure {
                Some(failure) => tracing::warn!(link, "a link has failed: {}", failure.reason),
                None => tracing::info!(link, "a link is back"),
            }
            let command = Command::SetLink { link, failure };
            writer.run(move |ledger| ledger.execute(&Actor::System, command)).await?;
        }
        Ok(())
    }
}

/// `None` if the router has nothing real to switch or to watch.
fn keeper(router: &Router, ports: Vec<String>, agents: &Agents) -> Result<Option<Keeper>, String> {
    let driver = router.power.as_ref().filter(|driver| !driver.is_simulated());
    let power = driver.map(|it| eridis_devices::switch(&it.name, &it.settings, &router.name));
    let (power, reach) = (power.transpose().map_err(|error| error.0)?, Reach::of(router, agents)?);
    let is_real = power.is_some() || reach.is_some();
    Ok(is_real.then(|| Keeper::new(router.name.clone(), power, reach, ports)))
}

impl Wanted {
    fn read(ledger: &Ledger) -> Self {
        let (state, now) = (ledger.state(), ledger.now());
        let Network { routers, links, .. } = &state.site().network;
        Self {
            routers: (0..routers.len()).map(|router| state.router_power(router, now)).collect(),
            links: (0..links.len()).map(|link| state.link_status(link, now)).collect(),
            is_held: state.power_paused() || state.awaits_operator(),
        }
    }

    fn plan(&self, network: &Network, router: usize, links: &[usize], held: bool) -> Plan {
        let port = |&place: &usize| {
            let (link, status) = (&network.links[place], &self.links[place]);
            // An operator who takes a link out of service may be working on its ports.
            let is_in_hand = status.failure.as_ref().is_some_and(|(_, it)| it.by_operator);
            let rate = link.adapts_rate.then_some(status.rate.0.unsigned_abs());
            (link.switchable && !is_in_hand)
                .then_some(PortPlan { on: is_awake(status.power), rate })
        };
        let power = self.routers[router];
        let ports = links.iter().map(port).collect();
        Plan { awake: is_awake(power), ready: power == PowerState::On, held, ports }
    }
}

fn is_awake(power: PowerState) -> bool {
    matches!(power, PowerState::On | PowerState::Booting)
}
