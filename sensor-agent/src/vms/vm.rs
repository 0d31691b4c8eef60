//! One VM: starting it, watching it and ending it.

use std::net::IpAddr;
use std::path::PathBuf;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result};
use eridis_devices::libvirt::{Domain, Seen, mac};
use eridis_proto::v1::{VmOrder, VmPhase, VmStatus, VmThrottle};

use super::Host;
use super::leaving::Migration;
use super::shelf::Record;
use crate::survey::text;

const ATTEMPTS: u32 = 3;
/// The manager ends a VM. This long after its end, the host does so by itself.
const OVERDUE_SECONDS: i64 = 30;
/// For a guest whose disk is kept, to write it out.
const SHUTDOWN_TIME: Duration = Duration::from_secs(15);
const ADDRESS_PERIOD: Duration = Duration::from_secs(60);

#[derive(Clone, Copy)]
pub(super) enum Wanted<'a> {
    As(&'a VmOrder),
    Gone,
    Unknown,
}

#[derive(Default)]
pub(super) struct Vm {
    pub status: VmStatus,
    pub is_gone: bool,
    pub folder: PathBuf,
    pub record: Record,
    pub migration: Migration,
    failures: u32,
    /// `None` if what is in force is not known.
    throttled: Option<VmThrottle>,
    cpu_time: Option<(Duration, Instant)>,
    address_sought: Option<Instant>,
    asked_to_stop: Option<Instant>,
}

impl Vm {
    pub fn load(folder: PathBuf, uuid: &str) -> Self {
        let (record, shown) = (Record::read(&folder), folder.display().to_string());
        let status = VmStatus {
            uuid: uuid.into(),
            name: record.name.clone(),
            folder: shown,
            ..<_>::default()
        };
        Self { status, folder, record, ..Self::default() }
    }

    pub async fn step(
        &mut self,
        host: &Host<'_>,
        wanted: Wanted<'_>,
        seen: Option<Seen>,
        now: Option<SystemTime>,
    ) {
        let problem = self.advance(host, wanted, seen, now).await.err();
        self.failures = problem.as_ref().map_or(0, |_| self.failures + 1);
        if self.failures >= ATTEMPTS && self.status.phase() == VmPhase::Unspecified {
            self.status.set_phase(VmPhase::Failed);
        }
        let problem = problem.map(|error| format!("{error:#}")).unwrap_or_default();
        if !problem.is_empty() && problem != self.status.problem {
            tracing::warn!(vm = self.status.name, "{problem}");
        }
        self.status.problem = problem;
    }

    pub fn remember(&mut self, change: impl FnOnce(&mut Record)) -> Result<()> {
        let mut record = self.record.clone();
        change(&mut record);
        if record != self.record || !self.folder.exists() {
            record.write(&self.folder)?;
            self.record = record;
        }
        Ok(())
    }

    async fn advance(
        &mut self,
        host: &Host<'_>,
        wanted: Wanted<'_>,
        seen: Option<Seen>,
        now: Option<SystemTime>,
    ) -> Result<()> {
        let is_running = seen.is_some_and(|seen| seen.is_running);
        self.status.set_phase(if is_running { VmPhase::Running } else { VmPhase::Unspecified });
        if let Wanted::As(order) = wanted {
            self.status.name = order.name.clone();
            self.status.migration = order.arrival.unwrap_or(self.status.migration);
            self.remember(|record| {
                (record.name, record.keeps_disk) = (order.name.clone(), order.keeps_disk);
                record.end = order.end.map(|end| end.seconds);
            })?;
        }
        if is_running {
            self.remember(|record| record.has_run = true)?;
        }
        let second = now.map(|now| eridis_proto::Timestamp::from(now).seconds);
        let is_over = self.record.end.zip(second).is_some_and(|it| it.1 > it.0 + OVERDUE_SECONDS);
        match wanted {
            Wanted::Gone => self.remove(host, seen).await,
            // Its disk stays until the manager agrees, since it may have been extended.
            _ if is_over => self.stop(host, seen).await,
            Wanted::Unknown => Ok(()),
            Wanted::As(order) => {
                self.asked_to_stop = None;
                self.follow(host, order, seen).await
            }
        }
    }

    async fn follow(&mut self, host: &Host<'_>, order: &VmOrder, seen: Option<Seen>) -> Result<()> {
        // Its own departure is long over if it is coming back.
        if order.arrival.is_some() && seen.is_none() && self.record.leaving.is_some() {
            self.remember(|record| (record.has_run, record.leaving) = (false, None))?;
            host.shelf.take_disk(&self.folder, &self.record)?;
        }
        if self.leave(host, order.departure.as_ref(), seen).await? {
            return Ok(());
        }
        match seen {
            Some(seen) if seen.is_running => return self.watch(host, order, seen).await,
            Some(_) if order.arrival.is_none() => return Ok(()),
            _ => host.shelf.stock(&self.folder, order).await?,
        }
        (self.throttled, self.cpu_time, self.status.cpu_use) = (None, None, None);
        if order.arrival.is_some() {
            self.status.set_phase(VmPhase::Awaited);
            return Ok(());
        }
        let VmOrder { uuid, name, vcpus, memory_bytes, .. } = order;
        let (folder, nic) = (&self.folder, &host.settings.nic);
        let domain = Domain { uuid, name, vcpus: *vcpus, memory: *memory_bytes, folder, nic };
        host.settings.libvirt.start(&domain).await?;
        tracing::info!(vm = name, "started");
        self.status.set_phase(VmPhase::Running);
        self.remember(|record| record.has_run = true)
    }

    async fn watch(&mut self, host: &Host<'_>, order: &VmOrder, seen: Seen) -> Result<()> {
        let (libvirt, uuid) = (&host.settings.libvirt, &order.uuid);
        if let Some(time) = seen.cpu_time {
            let (before, at) = *self.cpu_time.get_or_insert((time, Instant::now()));
            if at.elapsed() >= host.survey.every {
                let busy = time.saturating_sub(before).div_duration_f32(at.elapsed());
                self.status.cpu_use = Some((busy / order.vcpus.max(1) as f32).min(1.0));
                self.cpu_time = Some((time, Instant::now()));
            }
        }
        let is_stale = self.address_sought.is_none_or(|at| at.elapsed() > ADDRESS_PERIOD);
        if self.status.address.is_empty() || is_stale {
            self.address_sought = Some(Instant::now());
            if let Some(address) = libvirt.address(uuid).await.or_else(|| neighbour(host, uuid)) {
                self.status.address = address.to_string();
            }
        }
        let wanted = order.throttle.unwrap_or_default();
        if self.throttled != Some(wanted) {
            self.throttled = None;
            let set = libvirt.throttle(uuid, order.vcpus, wanted.cap_percent, wanted.pinned_cores);
            set.await.context("cannot cap or pin it")?;
            (self.throttled, self.status.throttle) = (Some(wanted), order.throttle);
        }
        Ok(())
    }

    async fn stop(&mut self, host: &Host<'_>, seen: Option<Seen>) -> Result<()> {
        self.status.set_phase(VmPhase::Ending);
        let Some(Seen { is_running, .. }) = seen else { return Ok(()) };
        let (libvirt, uuid) = (&host.settings.libvirt, self.status.uuid.clone());
        if is_running && self.record.leaving.is_some() {
            // It fails if there is nothing to abort.
            let _ = libvirt.abort_migration(&uuid).await;
            self.remember(|record| record.leaving = None)?;
        }
        if is_running && self.record.keeps_disk {
            let asked = *self.asked_to_stop.get_or_insert_with(Instant::now);
            if asked.elapsed() < SHUTDOWN_TIME && libvirt.shut_down(&uuid).await.is_ok() {
                return Ok(());
            }
        }
        libvirt.destroy(&uuid).await?;
        tracing::info!(vm = self.status.name, "destroyed");
        Ok(())
    }

    /// The folder goes only once no domain has been seen since the disk went.
    async fn remove(&mut self, host: &Host<'_>, seen: Option<Seen>) -> Result<()> {
        self.stop(host, seen).await?;
        let failed = || format!("cannot clear {}", self.folder.display());
        if seen.is_none()
            && !host.shelf.take_disk(&self.folder, &self.record).with_context(failed)?
        {
            if self.folder.exists() {
                std::fs::remove_dir_all(&self.folder).with_context(failed)?;
            }
            self.is_gone = true;
        }
        Ok(())
    }
}

/// From the kernel's ARP table. libvirt 9 fails to read that itself.
fn neighbour(host: &Host, uuid: &str) -> Option<IpAddr> {
    let (table, mac) = (text(host.survey.roots.proc.join("net/arp")), mac(uuid));
    table.lines().find(|row| row.contains(&mac))?.split_whitespace().next()?.parse().ok()
}
