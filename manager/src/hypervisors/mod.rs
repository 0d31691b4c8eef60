//! Tells each host which VMs to have, and the engine what became of them.
//!
//! Only hosts at which something has changed, or is under way, are looked at.

mod hearing;
mod load;
mod orders;
mod throttling;

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use eridis_engine::vm::VmId;
use eridis_engine::{Load, NodeId, Reservation, ReservationId, Time};
use eridis_proto::v1::{HypervisorReport, VmStatus};
use tokio::sync::broadcast::error::RecvError;
use tokio::time::{Instant, MissedTickBehavior, interval, sleep};

use self::hearing::Word;
use self::load::Balancer;
use self::orders::Stay;
pub use self::orders::uuid;
use self::throttling::Slowed;
use crate::agents::Agents;
use crate::energy::Energy;
use crate::error::Failure;
use crate::runs;
use crate::writer::Writer;

const TICK: Duration = Duration::from_secs(1);
/// Changes that come closer together than this share a look.
const GATHERING: Duration = Duration::from_millis(50);
/// libvirt may start after the agent, and stop before it.
const DOWN_AFTER: Duration = Duration::from_secs(8);

pub struct Hypervisors {
    writer: Writer,
    agents: Agents,
    energy: Energy,
    hosts: HashMap<NodeId, Host>,
    by_booking: HashMap<ReservationId, BTreeSet<NodeId>>,
    stale: BTreeSet<NodeId>,
    /// Hosts at which the mere passing of time matters.
    waiting: BTreeSet<NodeId>,
    /// Agents need a while to find a manager that has just started.
    since: Time,
    balancer: Balancer,
    slowed: Slowed,
}

#[derive(Default)]
struct Host {
    stays: Vec<Stay>,
    /// Without the figures that always move.
    heard: Option<HypervisorReport>,
    down_since: Option<Instant>,
}

impl Hypervisors {
    pub async fn run(writer: Writer, agents: Agents, energy: Energy) {
        let (hosts, by_booking, stale, waiting, since, balancer, slowed) = <_>::default();
        let mut this = Self {
            writer,
            agents,
            energy,
            hosts,
            by_booking,
            stale,
            waiting,
            since,
            balancer,
            slowed,
        };
        loop {
            if let Err(failure) = this.follow().await {
                tracing::debug!("the VMs of every host must be read again: {failure}");
            }
            sleep(TICK).await;
        }
    }

    /// Returns when changes may have been missed.
    async fn follow(&mut self) -> Result<(), Failure> {
        let (mut reports, mut roster) = (self.agents.changes(), self.writer.roster_changes());
        let known = self.writer.run(|it| Ok((it.now(), it.state().hypervisors()))).await?;
        self.since = known.0;
        self.hosts.extend(known.1.iter().map(|node| (node, Host::default())));
        let nodes = self.writer.roster().inventory.nodes().clone();
        for node in nodes.iter() {
            self.hear(node).await;
        }
        // A site without hypervisors pays for nothing more.
        while self.hosts.is_empty() {
            let Ok(node) = reports.recv().await else { return Ok(()) };
            self.hear(node).await;
        }
        let mut bookings = self.writer.run_then(|_| Ok(()), |(), it| Ok(it.watch_all())).await?;
        self.stale.extend(self.hosts.keys());
        let (mut ticks, mut due) = (interval(TICK), None);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            due = due.or_else(|| (!self.stale.is_empty()).then(|| Instant::now() + GATHERING));
            tokio::select! {
                () = tokio::time::sleep_until(due.unwrap_or_else(Instant::now)), if due.is_some() => {
                    due = None;
                    self.refresh().await?;
                }
                node = reports.recv() => match node {
                    Ok(node) => self.hear(node).await,
                    Err(RecvError::Closed | RecvError::Lagged(_)) => return Ok(()),
                },
                booking = bookings.recv() => match booking {
                    Ok(booking) => self.note(&booking),
                    Err(_) => return Ok(()),
                },
                Ok(()) = roster.changed() => self.stale.extend(self.hosts.keys()),
                _ = ticks.tick() => {
                    self.stale.append(&mut self.waiting);
                    self.follow_load().await?;
                }
            }
        }
    }

    fn note(&mut self, booking: &Reservation) {
        self.stale.extend(self.by_booking.remove(&booking.id).into_iter().flatten());
        let hosts = booking.vms().map(|vm| vm.host).filter(|host| self.hosts.contains_key(host));
        self.stale.extend(hosts);
        if let Some(run) = booking.run.as_ref().filter(|run| run.job.image.is_some()) {
            let hosts = run.progress.iter().map(|task| task.slot.node);
            let hosts: BTreeSet<_> = hosts.filter(|host| self.hosts.contains_key(host)).collect();
            self.stale.extend(&hosts);
            self.by_booking.extend(booking.status.is_live().then_some((booking.id, hosts)));
        }
    }

    async fn hear(&mut self, node: NodeId) {
        if self.agents.runs_vms(node) != Some(true) && !self.hosts.contains_key(&node) {
            return;
        }
        let host = self.hosts.entry(node).or_default();
        let mut report = self.agents.report(node).and_then(|seen| seen.hypervisor().cloned());
        let busy = report.iter_mut().flat_map(|report| &mut report.vms).filter_map(|vm| {
            let share = f64::from(vm.cpu_use.take()?);
            let id = host.stays.iter().find(|stay| stay.order.uuid == vm.uuid)?.id;
            (0.0..=1.0).contains(&share).then_some((id, share))
        });
        let busy: Vec<(VmId, f64)> = busy.collect();
        let is_down = report.as_ref().is_some_and(|report| !report.problem.is_empty());
        host.down_since = is_down.then(|| host.down_since.unwrap_or_else(Instant::now));
        if report.is_none() || report != host.heard {
            host.heard = report;
            self.stale.insert(node);
        }
        if !busy.is_empty() {
            self.balancer.add(&busy);
            let load = |(id, share): (_, f64)| (id, Load((share * f64::from(Load::FULL.0)) as u32));
            self.energy.vm_use(node, busy.into_iter().map(load).collect());
        }
    }

    async fn refresh(&mut self) -> Result<(), Failure> {
        let stale = std::mem::take(&mut self.stale);
        let words: Vec<_> = stale.iter().map(|&node| (node, self.word_of(node))).collect();
        let since = self.since;
        let found = self.writer.run(move |ledger| {
            words.iter().for_each(|(node, word)| hearing::hear(ledger, *node, word, since));
            let state = ledger.state();
            let stays = words.iter().map(|&(node, _)| {
                (node, orders::stays(state, node), runs::vms::orders(state, node, ledger.now()))
            });
            Ok((ledger.now(), state.awaits_operator(), stays.collect::<Vec<_>>()))
        });
        let (now, is_held, found) = found.await?;
        for (node, stays, for_tasks) in found {
            for stay in &stays {
                self.by_booking.entry(stay.id.reservation).or_default().insert(node);
            }
            let mut agenda = self.agenda(node, &stays, now, is_held);
            agenda.vms.extend(for_tasks);
            self.agents.set_booked_vms(node, agenda);
            let host = self.hosts.entry(node).or_default();
            if is_held || host.down_since.is_some() || stays.iter().any(|stay| !stay.is_settled) {
                self.waiting.insert(node);
            }
            host.stays = stays;
        }
        Ok(())
    }

    fn word_of(&self, node: NodeId) -> Word {
        let host = &self.hosts[&node];
        match (&host.heard, host.down_since) {
            (Some(report), None) => Word::Up(report.vms.clone()),
            (Some(report), Some(since)) if since.elapsed() >= DOWN_AFTER => {
                Word::Down(report.problem.clone())
            }
            _ if self.agents.runs_vms(node) == Some(false) => Word::Absent,
            _ if !self.agents.is_enrolled_on(node) => Word::Absent,
            _ => Word::Silent,
        }
    }

    fn status(&self, node: NodeId, uuid: &str) -> Option<&VmStatus> {
        self.hosts.get(&node)?.heard.as_ref()?.vms.iter().find(|vm| vm.uuid == uuid)
    }
}
