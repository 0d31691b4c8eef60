//! Machines for a manager to switch, each with a BMC and an agent.

use std::collections::BTreeMap;
use std::ops::Deref;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use eridis_devices::{Abilities, DeviceError, Power, PowerSwitch, WakeUp};
use eridis_engine::{PowerDriver, Seconds, Site};
use eridis_manager::Manager;
use eridis_proto::v1::*;
use futures::FutureExt;
use futures::future::{BoxFuture, pending};
use tokio::sync::mpsc;
use tokio_stream::wrappers::UnboundedReceiverStream;

use crate::harness::*;

pub const TIMEOUT: i64 = 300;

#[derive(Default)]
pub struct Machine {
    /// When it was powered on. `None` while it is off.
    pub on_since: Option<i64>,
    pub boot: i64,
    /// How long a shutdown takes, and when the one under way is over.
    pub shutdown: i64,
    pub off_at: Option<i64>,
    pub ignores_power_on: bool,
    pub bmc_hangs: bool,
    pub bmc_error: Option<&'static str>,
    /// It has Wake-on-LAN in place of a BMC, and hears only packets that an agent relays.
    pub mac: Option<[u8; 6]>,
    pub report: NodeReport,
    pub agent_stopped: bool,
    /// With the time of each.
    pub switched: Vec<(i64, Power)>,
    pub orders: Vec<order::Kind>,
    token: Option<String>,
    line: Option<(mpsc::UnboundedSender<AttendRequest>, NodeReport)>,
}

impl Machine {
    fn power(&mut self, now: i64) -> Power {
        if self.off_at.take_if(|off_at| *off_at <= now).is_some() {
            self.on_since = None;
        }
        if self.on_since.is_some() { Power::On } else { Power::Off }
    }

    fn switch(&mut self, power: Power, now: i64) {
        self.switched.push((now, power));
        match (self.power(now), power) {
            (Power::Off, Power::On) if !self.ignores_power_on => self.on_since = Some(now),
            (Power::On, Power::Off) => self.off_at = self.off_at.or(Some(now + self.shutdown)),
            _ => {}
        }
    }

    pub fn powers(&self) -> Vec<Power> {
        self.switched.iter().map(|(_, power)| *power).collect()
    }
}

#[derive(Clone)]
pub struct Machines {
    all: Arc<Mutex<BTreeMap<String, Machine>>>,
    clock: Arc<FakeClock>,
}

impl Machines {
    fn lock(&self) -> MutexGuard<'_, BTreeMap<String, Machine>> {
        self.all.lock().unwrap()
    }

    pub fn with<T>(&self, name: &str, work: impl FnOnce(&mut Machine) -> T) -> T {
        work(self.lock().get_mut(name).unwrap())
    }

    /// Gives the refusal.
    fn obey(&self, name: &str, order: order::Kind) -> String {
        let (mut all, now) = (self.lock(), self.clock.now());
        let machine = all.get_mut(name).unwrap();
        machine.orders.push(order.clone());
        match order {
            order::Kind::Sleep(_) if !machine.report.uses.is_empty() => return "in use".into(),
            order::Kind::Sleep(sleep) if sleep.shut_down => machine.switch(Power::Off, now),
            order::Kind::RelayWake(relay) => {
                let mac = hex::decode(relay.mac.replace(':', "")).unwrap().try_into().ok();
                all.values_mut().find(|other| other.mac == mac).unwrap().switch(Power::On, now);
            }
            _ => {}
        }
        String::new()
    }
}

struct Bmc(Machines, String);

impl Bmc {
    fn call<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Machine, i64) -> T,
    ) -> BoxFuture<'_, Result<T, DeviceError>> {
        self.0.with(&self.1, |machine| match machine.bmc_error {
            _ if machine.bmc_hangs => pending().boxed(),
            Some(error) => std::future::ready(Err(DeviceError(error.into()))).boxed(),
            None => std::future::ready(Ok(work(machine, self.0.clock.now()))).boxed(),
        })
    }
}

impl PowerSwitch for Bmc {
    fn abilities(&self) -> Abilities {
        let has_bmc = self.wake_up().is_none();
        Abilities { read: has_bmc, shut_down: has_bmc, cut: false }
    }

    fn read(&self) -> BoxFuture<'_, Result<Power, DeviceError>> {
        self.call(Machine::power)
    }

    fn set(&self, power: Power) -> BoxFuture<'_, Result<(), DeviceError>> {
        self.call(|machine, now| {
            if machine.mac.is_none() {
                machine.switch(power, now);
            }
        })
    }

    fn wake_up(&self) -> Option<WakeUp> {
        let mac = self.0.with(&self.1, |machine| machine.mac)?;
        Some(WakeUp { mac, to: "192.0.2.255:9".parse().unwrap() })
    }
}

/// Like [`site`], with a real driver.
pub fn driven_site(nodes: u32) -> Site {
    let mut site = site(nodes);
    let timeout = Seconds(TIMEOUT);
    site.groups[0].power =
        Some(PowerDriver { name: "bmc".into(), timeout, ..PowerDriver::simulated() });
    site
}

pub struct Plant {
    lab: Lab,
    pub machines: Machines,
}

impl Deref for Plant {
    type Target = Lab;

    fn deref(&self) -> &Lab {
        &self.lab
    }
}

impl Plant {
    /// Every machine is on, and has no agent. `prepare` may change that first.
    pub async fn new(site: Site, prepare: impl Fn(&str, &mut Machine)) -> Self {
        let machine = |name: &String| {
            let mut machine = Machine { on_since: Some(0), boot: BOOT, ..Machine::default() };
            machine.report.may_shut_down = true;
            machine.report.subnets = vec!["192.0.2.200/24".into()];
            prepare(name, &mut machine);
            (name.clone(), machine)
        };
        let all = site.groups.iter().flat_map(|group| &group.names).map(machine).collect();
        let host = Host::new();
        let machines = Machines { all: Arc::new(Mutex::new(all)), clock: host.clock.clone() };
        Self::start(host, Some(site), machines).await
    }

    async fn start(host: Host, site: Option<Site>, machines: Machines) -> Self {
        let wired = machines.clone();
        let manager = Manager::start_with_drivers(
            host.options(site),
            Box::new(move |_, name| Ok(Arc::new(Bmc(wired.clone(), name.into())))),
        );
        Self { lab: host.adopt(manager.await.unwrap()).await, machines }
    }

    pub async fn restart(self) -> Self {
        self.machines.lock().values_mut().for_each(|machine| machine.line = None);
        Self::start(self.lab.stop().await, None, self.machines).await
    }

    /// Gives each machine an agent, and waits until they all sleep.
    pub async fn asleep(site: Site, prepare: impl Fn(&str, &mut Machine)) -> Self {
        let names = site.groups[0].names.clone();
        let plant = Self::new(site, prepare).await;
        for name in &names {
            plant.enrol(name).await;
        }
        for name in &names {
            plant.until_it_is(name, Presence::Asleep).await;
        }
        plant
    }

    /// Gives the token of the agent.
    pub async fn enrol(&self, name: &str) -> String {
        let request = EnrolAgentRequest { name: name.into(), ..<_>::default() };
        let token = self.admin.0.agents().enrol_agent(request).await.unwrap().into_inner().token;
        self.machines.with(name, |machine| machine.token = Some(token.clone()));
        token
    }

    /// Agents come and go with their machines, and report what has changed.
    async fn run_agents(&self) {
        let (now, mut starting) = (self.host.clock.now(), Vec::new());
        for (name, machine) in self.machines.lock().iter_mut() {
            machine.power(now);
            let booted = machine.on_since.is_some_and(|since| now >= since + machine.boot);
            let runs = booted && machine.off_at.is_none() && !machine.agent_stopped;
            let Some(token) = machine.token.clone().filter(|_| runs) else {
                machine.line = None;
                continue;
            };
            if machine.line.is_none() {
                let (up, requests) = mpsc::unbounded_channel();
                let hello = Hello { name: name.clone(), resident: true, ..Hello::default() };
                up.send(AttendRequest { hello: Some(hello), ..<_>::default() }).unwrap();
                starting.push((name.clone(), token, up.downgrade(), requests));
                machine.line = Some((up, NodeReport::default()));
            }
            if let Some((up, sent)) = machine.line.as_mut().filter(|it| it.1 != machine.report) {
                sent.clone_from(&machine.report);
                let report = Some(AgentReport { node: Some(sent.clone()), ..<_>::default() });
                up.send(AttendRequest { report, ..<_>::default() }).unwrap();
            }
        }
        for (name, token, up, requests) in starting {
            let mut api = self.connect(&token).await.0.attendance();
            let mut down = api.attend(UnboundedReceiverStream::new(requests)).await.unwrap();
            let machines = self.machines.clone();
            tokio::spawn(async move {
                while let Ok(Some(response)) = down.get_mut().message().await {
                    let Some(order) = response.order.and_then(|order| order.kind) else { continue };
                    let refusal = machines.obey(&name, order);
                    let reply = Some(OrderReply { order_id: response.order_id, refusal });
                    if let Some(up) = up.upgrade() {
                        up.send(AttendRequest { reply, ..<_>::default() }).ok();
                    }
                }
            });
        }
    }

    /// Lets seconds pass, one at a time, until `done`.
    pub async fn until(&self, done: impl AsyncFn() -> bool) {
        let deadline = Instant::now() + Duration::from_secs(120);
        while !done().await {
            assert!(Instant::now() < deadline, "it never happened: {:#?}", self.log("").await);
            self.run_until(self.host.clock.now() + 1).await;
            self.run_agents().await;
            // Each is a trip through the writer, as are the reconciler's own few steps.
            for _ in 0..4 {
                self.admin.status().await;
            }
        }
    }

    pub async fn pass(&self, seconds: i64) {
        let end = self.host.clock.now() + seconds;
        self.until(async || self.host.clock.now() >= end).await;
    }

    pub async fn until_it_is(&self, name: &str, presence: Presence) {
        self.until(async || self.node(name).await.presence() == presence).await;
    }

    pub async fn until_ready(&self, id: &str) -> Reservation {
        self.until(async || self.admin.get(id).await.unwrap().ready).await;
        self.admin.get(id).await.unwrap()
    }

    pub async fn node(&self, name: &str) -> NodePower {
        let request = ListNodePowerRequest { page_size: 1_000, ..<_>::default() };
        let page = self.admin.0.power().list_node_power(request).await.unwrap().into_inner();
        page.nodes.into_iter().find(|node| node.name == name).unwrap()
    }

    /// Oldest first, from every page.
    pub async fn log(&self, hostlist: &str) -> Vec<(PowerEvent, String)> {
        let mut request =
            ListPowerLogRequest { hostlist: hostlist.into(), page_size: 3, ..<_>::default() };
        let mut entries = Vec::new();
        loop {
            let page = self.admin.0.power().list_power_log(request.clone()).await.unwrap();
            let page = page.into_inner();
            entries.extend(page.entries.into_iter().map(|entry| (entry.event(), entry.reason)));
            request.page_token = page.next_page_token;
            if request.page_token.is_empty() {
                return entries.into_iter().rev().collect();
            }
        }
    }

    pub fn powers(&self, name: &str) -> Vec<Power> {
        self.machines.with(name, |machine| machine.powers())
    }
}
