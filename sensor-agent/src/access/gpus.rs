//! The device files of GPUs: which there are, who has one open, and who may.

use std::collections::BTreeMap;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use itertools::Itertools;
use rustix::fs::{XattrFlags, setxattr};

use super::machine::GpuUser;
use super::tenancy::Tenancy;
use super::{accounts, state};
use crate::survey::gpus::render_nodes;
use crate::survey::{entries, file_name, processes};

const ACL: &str = "system.posix_acl_access";
const MODES_FILE: &str = "gpus.json";

pub fn devices() -> Vec<PathBuf> {
    let nvidia = entries("/dev").filter(|file| {
        file_name(file).strip_prefix("nvidia").is_some_and(|rest| rest.parse::<u32>().is_ok())
    });
    let others = render_nodes(Path::new("/sys")).map(|(name, _)| Path::new("/dev/dri").join(name));
    nvidia.chain(others).sorted().collect()
}

/// The people's processes that have a GPU open. The system's daemons do too, and do not count.
pub fn users(gpus: &[PathBuf]) -> Vec<GpuUser> {
    let is_personal = accounts::personal_uids();
    let mut users = Vec::new();
    for (pid, process) in processes::all(Path::new("/proc")) {
        if is_personal(process.user) {
            let files = entries(format!("/proc/{pid}/fd")).filter_map(|it| it.read_link().ok());
            let open = files.filter(|file| gpus.contains(file));
            users.extend(open.map(|gpu| GpuUser { gpu, pid, uid: process.user }));
        }
    }
    users
}

/// Where cgroups cannot deny devices: while the node has slices, each GPU's file is for the
/// members of the slice that holds it, alone.
pub struct Permits {
    /// What to go back to.
    modes: BTreeMap<PathBuf, u32>,
}

impl Permits {
    pub fn load() -> Result<Self> {
        Ok(Self { modes: state::read(MODES_FILE)?.unwrap_or_default() })
    }

    pub fn apply(&mut self, tenancies: &[&Tenancy]) -> Result<()> {
        if tenancies.iter().all(|tenancy| tenancy.share.is_none()) {
            return self.restore();
        }
        for gpu in devices() {
            if !self.modes.contains_key(&gpu) {
                self.modes.insert(gpu.clone(), gpu.metadata()?.permissions().mode());
                state::write(MODES_FILE, state::PRIVATE, &self.modes)?;
            }
            let holders = tenancies.iter().filter(|tenancy| {
                tenancy.share.as_ref().is_some_and(|share| share.gpus.contains(&gpu))
            });
            let uids =
                holders.flat_map(|tenancy| tenancy.admitted()).map(|(_, account)| account.uid);
            permit(&gpu, uids.sorted().dedup().collect())?;
        }
        Ok(())
    }

    fn restore(&mut self) -> Result<()> {
        if self.modes.is_empty() {
            return Ok(());
        }
        for (gpu, &mode) in self.modes.iter().filter(|(gpu, _)| gpu.exists()) {
            permit(gpu, Vec::new())?;
            fs::set_permissions(gpu, Permissions::from_mode(mode))?;
        }
        self.modes.clear();
        state::write(MODES_FILE, state::PRIVATE, &self.modes)
    }
}

/// Leaves a file to its owner and `uids`, which are sorted.
fn permit(file: &Path, uids: Vec<u32>) -> Result<()> {
    // The layout of linux/posix_acl_xattr.h: a version, and entries of a tag, rights and an id.
    const VERSION: u32 = 2;
    const READ_WRITE: u16 = 6;
    let (owner, user, group, mask, others): (u16, u16, u16, u16, u16) = (1, 2, 4, 16, 32);
    let mut entries = vec![(owner, READ_WRITE, u32::MAX)];
    entries.extend(uids.iter().map(|&uid| (user, READ_WRITE, uid)));
    entries.push((group, 0, u32::MAX));
    entries.extend(uids.first().map(|_| (mask, READ_WRITE, u32::MAX)));
    entries.push((others, 0, u32::MAX));
    let mut list = VERSION.to_le_bytes().to_vec();
    for (tag, rights, id) in entries {
        list.extend([&tag.to_le_bytes()[..], &rights.to_le_bytes(), &id.to_le_bytes()].concat());
    }
    setxattr(file, ACL, &list, XattrFlags::empty())
        .with_context(|| format!("cannot set who may use {}", file.display()))
}
