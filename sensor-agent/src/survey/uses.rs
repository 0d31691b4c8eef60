//! What keeps the node in use. In doubt, it is.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use eridis_proto::v1::{NodeUse, NodeUseKind};

use super::{SurveySettings, entries, field, processes, text};

/// The one-minute load average from which even the work of system services counts.
const LEAST_LOAD: f64 = 0.5;

/// `on_gpus` is `None` if the processes on the GPUs are not known.
pub fn find(settings: &SurveySettings, on_gpus: Option<&[u32]>) -> Vec<NodeUse> {
    let roots = &settings.roots;
    let all = processes::all(&roots.proc);
    let counts = |id: u32| {
        let Some(process) = all.get(&id) else { return true };
        let is_cut = process.name.len() == 15;
        let is = |name: &String| *name == process.name || is_cut && name.starts_with(&process.name);
        !settings.ignored_programs.iter().any(is) && !processes::is_own(id, &all)
    };
    let described = |id| match all.get(&id) {
        Some(process) => format!("{} (process {id}, uid {})", process.name, process.user),
        None => format!("process {id}"),
    };
    let working = all.iter().filter_map(|(&id, process)| Some((process.kind(&all)?, id)));
    let computing = on_gpus.into_iter().flatten().map(|&id| (NodeUseKind::Gpu, id));
    let by_processes = working.chain(computing).filter(|&(_, id)| counts(id));

    let mut found: Vec<_> = sessions(&roots.run).chain(inhibitors(&roots.run)).collect();
    found.extend(by_processes.map(|(kind, id)| (kind, described(id))));
    let mut doubt = |why: &str| found.push((NodeUseKind::Unspecified, why.into()));
    if !all.contains_key(&1) {
        doubt("other accounts' processes are hidden from the agent; run it as root");
    }
    if on_gpus.is_none() {
        doubt("the GPUs cannot be asked");
    }
    match text(roots.proc.join("loadavg")).split(' ').next().and_then(|it| it.parse().ok()) {
        Some(load @ LEAST_LOAD..) => found.push((NodeUseKind::Load, format!("load {load:.2}"))),
        Some(_) => {}
        None => doubt("the load cannot be read"),
    }
    summarise(found)
}

fn sessions(run: &Path) -> impl Iterator<Item = (NodeUseKind, String)> {
    records(run.join("systemd/sessions")).filter_map(|session| {
        let is_open = field(&session, "CLASS")?.starts_with("user")
            && field(&session, "STATE") != Some("closing");
        let user = field(&session, "USER").unwrap_or("someone");
        is_open.then(|| (NodeUseKind::Login, format!("a session of {user}")))
    })
}

/// The locks that `systemd-inhibit` takes against a shutdown.
fn inhibitors(run: &Path) -> impl Iterator<Item = (NodeUseKind, String)> {
    records(run.join("systemd/inhibit")).filter_map(|lock| {
        let blocks = field(&lock, "WHAT")?.contains("shutdown")
            && field(&lock, "MODE")?.starts_with("block");
        let holder = field(&lock, "WHO").unwrap_or("a program");
        blocks.then(|| (NodeUseKind::Process, format!("{holder} blocks the shutdown")))
    })
}

/// The named pipes beside the files would block a reader.
fn records(directory: PathBuf) -> impl Iterator<Item = String> {
    entries(directory).filter(|path| path.is_file()).map(text)
}

/// One entry for each kind, which names the first of them.
fn summarise(found: Vec<(NodeUseKind, String)>) -> Vec<NodeUse> {
    let mut kinds = BTreeMap::new();
    for (kind, detail) in found {
        kinds.entry(kind).and_modify(|(_, more)| *more += 1).or_insert((detail, 0));
    }
    let summary = |(kind, (first, more)): (NodeUseKind, _)| {
        let detail = if more == 0 { first } else { format!("{first} and {more} more") };
        NodeUse { kind: kind.into(), detail }
    };
    kinds.into_iter().map(summary).collect()
}
