//! The report on the node: its health, what keeps it in use, and what it is made of.

pub(crate) mod gpus;
pub(crate) mod processes;
mod uses;
pub(crate) mod vitals;

use std::convert::Infallible;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use eridis_devices::Program;
use eridis_proto::v1::{AccessStatus, NodeAgenda, NodeReport, NodeUse, NodeUseKind};
use tokio::sync::{Mutex, Notify, watch};
use tokio::task::spawn_blocking;
use tokio::time::{sleep, timeout};

use self::vitals::CpuTimes;
use crate::network;

/// A driver or a file system that hangs makes a look take for ever.
const LOOK_TIMEOUT: Duration = Duration::from_secs(20);
/// A node that has just booted may be waiting for a mount, and a booking for the node.
const RECHECK_OF_UNHEALTHY: Duration = Duration::from_secs(5);

pub struct SurveySettings {
    pub roots: Roots,
    pub every: Duration,
    /// Programs that never keep the node in use.
    pub ignored_programs: Vec<String>,
}

#[derive(Clone)]
pub struct Roots {
    pub proc: PathBuf,
    pub sys: PathBuf,
    pub run: PathBuf,
}

/// The site's own test. It passes if the program exits with 0.
pub struct HealthCheck {
    pub program: Program,
    pub timeout: Duration,
    pub every: Duration,
}

impl HealthCheck {
    pub(crate) async fn fault(&self) -> Option<String> {
        match timeout(self.timeout, self.program.run()).await {
            Ok(ran) => ran.err().map(|error| format!("the health check failed: {error}")),
            Err(_) => Some(format!("the health check took more than {:?}", self.timeout)),
        }
    }
}

pub(crate) struct Survey {
    pub settings: Arc<SurveySettings>,
    /// Held during a look, so that looks that hang do not pile up.
    cpu: Arc<Mutex<CpuTimes>>,
    latest: watch::Sender<Option<NodeReport>>,
    has_vms: AtomicBool,
    vms_changed: Notify,
}

impl Survey {
    pub fn new(settings: SurveySettings) -> Self {
        let (cpu, latest, has_vms, vms_changed) = <_>::default();
        Self { settings: settings.into(), cpu, latest, has_vms, vms_changed }
    }

    /// A VM keeps the node in use from before it has a process until its files are gone.
    pub fn note_vms(&self, any: bool) {
        if self.has_vms.swap(any, Ordering::Relaxed) != any {
            self.vms_changed.notify_one();
        }
    }

    /// Looks afresh. The report has only the faults that a look can find.
    pub async fn look(&self) -> NodeReport {
        let look = async {
            let (mut cpu, settings) = (self.cpu.clone().lock_owned().await, self.settings.clone());
            spawn_blocking(move || look(&settings, &mut cpu)).await.ok()
        };
        let mut found = timeout(LOOK_TIMEOUT, look).await.ok().flatten().unwrap_or_else(|| {
            let fault = format!("the node's state could not be read in {LOOK_TIMEOUT:?}");
            let unknown = NodeUse { detail: fault.clone(), ..<_>::default() };
            let boot_id = vitals::boot_id(&self.settings.roots);
            NodeReport { boot_id, faults: vec![fault], uses: vec![unknown], ..<_>::default() }
        });
        let kind = NodeUseKind::Vm.into();
        if self.has_vms.load(Ordering::Relaxed) && found.uses.iter().all(|it| it.kind != kind) {
            found.uses.push(NodeUse { kind, detail: "a booked VM".into() });
        }
        self.latest.send_replace(Some(found.clone()));
        found
    }

    /// Keeps `report` up to date. It stays `None` until the node's health is known.
    pub async fn run(
        &self,
        health: Option<&HealthCheck>,
        mut agenda: watch::Receiver<Option<NodeAgenda>>,
        mut access: watch::Receiver<AccessStatus>,
        may_shut_down: bool,
        report: &watch::Sender<Option<NodeReport>>,
    ) -> Infallible {
        let (verdict, mut verdicts) = watch::channel(health.is_none().then_some(None));
        let checking = async {
            let Some(health) = health else { return std::future::pending().await };
            loop {
                let fault = health.fault().await;
                let soon = fault.as_ref().map_or(Duration::MAX, |_| RECHECK_OF_UNHEALTHY);
                verdict.send_replace(Some(fault));
                sleep(health.every.min(soon)).await;
            }
        };
        let mut access_changes = access.clone();
        let looking = async {
            loop {
                self.look().await;
                let faulty = report.borrow().as_ref().is_none_or(|it| !it.faults.is_empty());
                let soon = if faulty { RECHECK_OF_UNHEALTHY } else { Duration::MAX };
                tokio::select! {
                    () = sleep(self.settings.every.min(soon)) => {}
                    // A clean-up changes what keeps the node in use.
                    Ok(()) = access_changes.changed() => {}
                    () = self.vms_changed.notified() => {}
                }
            }
        };
        let mut looks = self.latest.subscribe();
        let composing = async {
            loop {
                let gpus = agenda.borrow_and_update().as_ref().map(|agenda| agenda.gpus);
                let verdict = verdicts.borrow_and_update().clone();
                let (look, access_now) =
                    (looks.borrow_and_update().clone(), access.borrow_and_update().clone());
                if let (Some(mut node), Some(gpus), Some(fault)) = (look, gpus, verdict) {
                    node.faults.extend(missing_gpus(&node, gpus).into_iter().chain(fault));
                    publish(report, NodeReport { access: Some(access_now), may_shut_down, ..node });
                }
                tokio::select! {
                    Ok(()) = agenda.changed() => {}
                    Ok(()) = access.changed() => {}
                    Ok(()) = verdicts.changed() => {}
                    Ok(()) = looks.changed() => {}
                }
            }
        };
        tokio::select! { never = checking => never, never = looking => never, never = composing => never }
    }
}

fn missing_gpus(node: &NodeReport, expected: u32) -> Option<String> {
    let found = node.hardware.as_ref()?.gpus.len();
    (found < expected as usize).then(|| format!("only {found} of its {expected} GPUs are present"))
}

/// Figures that always move wait for the next heartbeat.
fn publish(report: &watch::Sender<Option<NodeReport>>, new: NodeReport) {
    let gist = |node: &NodeReport| {
        let kinds: Vec<_> = node.uses.iter().map(|used| used.kind).collect();
        (kinds, node.faults.clone(), node.subnets.clone(), node.access.clone())
    };
    report.send_if_modified(|known| {
        let is_news = known.as_ref().map(gist) != Some(gist(&new));
        *known = Some(new);
        is_news
    });
}

fn look(settings: &SurveySettings, cpu: &mut CpuTimes) -> NodeReport {
    let roots = &settings.roots;
    let gpus = gpus::find(roots);
    let (memory_bytes, memory_used_bytes) = vitals::memory(&roots.proc);
    let found = gpus.as_ref().ok();
    let gpu_celsius = found.and_then(|gpus| gpus.hottest);
    let models = found.map(|gpus| gpus.models.clone()).unwrap_or_default();
    NodeReport {
        boot_id: vitals::boot_id(roots),
        uses: uses::find(settings, found.map(|gpus| &*gpus.processes)),
        cpu_use: cpu.busy_share(roots),
        memory_used_bytes,
        temperature_celsius: vitals::celsius(roots).chain(gpu_celsius).reduce(f32::max),
        hardware: Some(vitals::hardware(roots, cpu.cores, memory_bytes, models)),
        subnets: network::interfaces().iter().map(|it| it.address.to_string()).collect(),
        faults: gpus.err().map(|error| error.to_string()).into_iter().collect(),
        ..NodeReport::default()
    }
}

/// Empty if it cannot be read: processes come and go, and machines differ in what they have.
pub(crate) fn text(path: impl AsRef<Path>) -> String {
    String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).trim().into()
}

pub(crate) fn entries(directory: impl AsRef<Path>) -> impl Iterator<Item = PathBuf> {
    fs::read_dir(directory).into_iter().flatten().flatten().map(|entry| entry.path())
}

pub(crate) fn file_name(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}

/// The value in the first line that reads `KEY: VALUE` or `KEY=VALUE`.
fn field<'a>(text: &'a str, key: &str) -> Option<&'a str> {
    let value = |line: &'a str| line.strip_prefix(key)?.trim_start().strip_prefix([':', '=']);
    text.lines().find_map(value).map(str::trim)
}
