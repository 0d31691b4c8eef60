//! One try of everything that the agent would do, with no manager.

use std::time::{Duration, SystemTime};

use futures::stream::{self, StreamExt};

use crate::survey::Survey;
use crate::{NodeMeter, Options, edge};

const AT_ONCE: usize = 64;
/// A counter gives watts only when it is read again.
const SECOND_READ: Duration = Duration::from_secs(1);

pub struct Finding {
    pub node: String,
    /// A meter's name, an interface's, `libvirt`, `health` or `use`.
    pub subject: String,
    /// What was found, or what is wrong.
    pub outcome: Result<String, String>,
}

pub async fn check(options: Options) -> Vec<Finding> {
    let meters = stream::iter(options.meters).map(read_once).buffered(AT_ONCE);
    let mut findings: Vec<_> = meters.collect().await;
    for subject in options.interfaces {
        let checked = edge::check(&subject).await.map_err(|cause| cause.to_string());
        let outcome = checked.map(|()| "its traffic can be shaped".into());
        findings.push(Finding { node: options.name.clone(), subject, outcome });
    }
    let Some(resident) = options.resident else { return findings };
    if let Some(vms) = &resident.vms {
        let domains = vms.libvirt.domains().await.map_err(|cause| cause.to_string());
        let outcome = domains.map(|all| format!("it answers, and runs {} VMs", all.len()));
        findings.push(Finding { node: options.name.clone(), subject: "libvirt".into(), outcome });
    }
    let mut node = Survey::new(resident.survey).look().await;
    if let Some(health) = resident.health {
        node.faults.extend(health.fault().await);
    }
    let gpus = node.hardware.map_or(0, |hardware| hardware.gpus.len());
    let health = match node.faults.is_empty() {
        true => Ok(format!("healthy, with {gpus} GPUs")),
        false => Err(node.faults.join("; ")),
    };
    let uses: Vec<_> = node.uses.into_iter().map(|used| used.detail).collect();
    let used = if uses.is_empty() { "unused".into() } else { uses.join("; ") };
    findings.extend([("health", health), ("use", Ok(used))].map(|(subject, outcome)| Finding {
        node: options.name.clone(),
        subject: subject.into(),
        outcome,
    }));
    findings
}

async fn read_once(mut meter: NodeMeter) -> Finding {
    let mut read = meter.meter.read(SystemTime::now()).await;
    if read.as_ref().is_ok_and(Vec::is_empty) {
        tokio::time::sleep(SECOND_READ).await;
        read = meter.meter.read(SystemTime::now()).await;
    }
    let outcome = read.map_err(|error| error.to_string()).and_then(|samples| {
        let latest: std::collections::BTreeMap<_, _> =
            samples.iter().map(|sample| (&sample.source, sample.watts)).collect();
        let shown: Vec<_> =
            latest.iter().map(|(name, watts)| format!("{name} {watts:.1} W")).collect();
        if shown.is_empty() { Err("it gives no reading".into()) } else { Ok(shown.join(", ")) }
    });
    Finding { subject: meter.name(), node: meter.node, outcome }
}
