//! What a task has beyond a booking's command: its cores, its files and a directory to work in.
//!
//! A run has a folder on the node. Its `cache` is root's, and holds what was fetched or collected.

pub mod vm;

use std::fs::{self, DirBuilder, File, Permissions};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt, chown};
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, ensure};
use eridis_proto::v1::{TaskFile, TaskGrant};
use itertools::Itertools;
use rustix::fs::{Mode, OFlags};
use serde::{Deserialize, Serialize};

use super::machine::Account;
use super::state;

const RUNS: &str = "runs";
/// Others may pass through, to a working directory of their own.
const PASSAGE: u32 = 0o711;
/// An input may be a script.
const OWN: u32 = 0o700;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Task {
    pub name: String,
    pub booking: u64,
    pub attempt: u32,
    /// The UUID of the VM in which it runs, if any.
    pub vm: String,
    number: u32,
    run: String,
    cores: Vec<u32>,
    node_cores: u32,
    pub inputs: Vec<Item>,
    pub outputs: Vec<Item>,
}

/// Both parts are safe in a path.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Item {
    pub name: String,
    pub key: String,
}

fn below(name: &str) -> Result<String> {
    let is_plain = |part| matches!(part, Component::Normal(_) | Component::CurDir);
    let path = Path::new(name);
    ensure!(
        path.file_name().is_some() && path.components().all(is_plain),
        "the name {name:?} leaves its directory"
    );
    Ok(name.into())
}

fn cache_of(run: &str) -> PathBuf {
    state::path(RUNS).join(run).join("cache")
}

fn make_cache(run: &str) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(OWN).create(cache_of(run))?;
    let open = |folder| fs::set_permissions(folder, Permissions::from_mode(PASSAGE));
    [state::path(RUNS), state::path(RUNS).join(run)].into_iter().try_for_each(open)
}

fn give(path: &Path, account: &Account) -> io::Result<()> {
    fs::set_permissions(path, Permissions::from_mode(OWN))?;
    chown(path, Some(account.uid), Some(account.gid))
}

impl TryFrom<&TaskGrant> for Task {
    type Error = anyhow::Error;

    fn try_from(grant: &TaskGrant) -> Result<Self> {
        let item =
            |file: &TaskFile| anyhow::Ok(Item { name: below(&file.name)?, key: below(&file.key)? });
        let attempt = grant.attempt.unwrap_or_default();
        Ok(Self {
            name: grant.name.clone(),
            booking: attempt.reservation,
            attempt: attempt.number,
            vm: grant.vm.clone(),
            number: attempt.task,
            run: below(&grant.run)?,
            cores: grant.cores.clone(),
            node_cores: grant.node_cores,
            inputs: grant.inputs.iter().map(item).collect::<Result<_>>()?,
            outputs: grant.outputs.iter().map(item).collect::<Result<_>>()?,
        })
    }
}

impl Task {
    pub fn cached(&self, key: &str) -> PathBuf {
        cache_of(&self.run).join(key)
    }

    /// Whether its inputs are here, and its VM is up.
    pub fn can_start(&self) -> bool {
        let inputs = self.inputs.iter().map(|input| self.cached(&input.key));
        inputs.chain(self.address_file()).all(|path| path.exists())
    }

    pub fn make_cache(&self) -> io::Result<()> {
        make_cache(&self.run)
    }

    /// Those of `cpus` that it was planned on. Each socket gives its lowest ones, so that where the
    /// site counts cores and not threads, no two tasks share a core.
    pub(super) fn planned_cpus(&self, cpus: &[u32]) -> Vec<u32> {
        let socket = |cpu: &u32| {
            let path = format!("/sys/devices/system/cpu/cpu{cpu}/topology/physical_package_id");
            fs::read_to_string(path).ok().and_then(|id| id.trim().parse::<i64>().ok())
        };
        let sockets = cpus.iter().copied().into_group_map_by(socket).into_values().sorted();
        let each = (self.node_cores as usize).div_ceil(sockets.len().max(1));
        let numbered = sockets.flat_map(|cpus| cpus.into_iter().take(each)).collect_vec();
        self.cores.iter().filter_map(|&core| numbered.get(core as usize).copied()).collect()
    }

    /// Makes the working directory of the attempt `id`, with copies of the inputs.
    pub(super) fn stage(&self, id: &str, account: &Account) -> Result<PathBuf> {
        self.make_cache()?;
        let work = state::path(RUNS).join(&self.run).join(id);
        let give = |path: &Path| give(path, account);
        DirBuilder::new().mode(OWN).create(&work)?;
        for item in self.inputs.iter().chain(&self.outputs) {
            let path = work.join(&item.name);
            fs::create_dir_all(path.parent().unwrap_or(&work))?;
            path.ancestors().skip(1).take_while(|it| *it != work).try_for_each(give)?;
        }
        for Item { name, key } in &self.inputs {
            let copied = fs::copy(self.cached(key), work.join(name));
            copied
                .and_then(|_| give(&work.join(name)))
                .with_context(|| format!("cannot stage {name}"))?;
        }
        // Last, so that the user can put no link in root's way.
        give(&work)?;
        Ok(work)
    }

    /// Copies the outputs to the cache.
    pub(super) fn collect(&self, work: &Path, account: &Account) -> Result<()> {
        self.outputs.iter().try_for_each(|Item { name, key }| {
            let kept = keep(&work.join(name), account, &self.cached(key));
            kept.with_context(|| format!("cannot collect the output {name}"))
        })
    }
}

/// Root does this, so a link must not lead it to what is not the user's.
fn keep(path: &Path, account: &Account, copy: &Path) -> Result<()> {
    let handle = rustix::fs::open(path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?;
    let opened = PathBuf::from(format!("/proc/self/fd/{}", handle.as_raw_fd()));
    let found = opened.metadata()?;
    ensure!(found.is_file() && found.uid() == account.uid, "it is not a plain file of your own");
    let draft = copy.with_extension("new");
    let mut file = File::create(&draft)?;
    io::copy(&mut File::open(opened)?, &mut file)?;
    file.sync_all()?;
    fs::rename(draft, copy)?;
    Ok(File::open(copy.parent().unwrap_or(copy))?.sync_all()?)
}

/// Removes the files of every run but `runs`.
pub fn forget_all_but(runs: &[String]) {
    for entry in fs::read_dir(state::path(RUNS)).into_iter().flatten().flatten() {
        if runs.iter().all(|run| entry.file_name() != **run)
            && let Err(cause) = fs::remove_dir_all(entry.path())
        {
            tracing::warn!("cannot remove {}: {cause}", entry.path().display());
        }
    }
}
