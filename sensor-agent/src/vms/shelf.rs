//! The files of the VMs. A VM's folder is made before anything else of it, and goes last, so a
//! domain is this agent's exactly if it has one.

use std::fs::{self, DirBuilder, File, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt, chown};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use eridis_devices::libvirt::files::{self, DISK, SEED};
use eridis_proto::v1::VmOrder;
use serde::{Deserialize, Serialize};

use crate::state::replace_file;
use crate::survey::file_name;

const RECORD: &str = "record.json";
const DRAFT: &str = "draft";

pub(super) struct Shelf {
    /// What is made here belongs to its owner, so that a daemon which is not root's can open it.
    directory: PathBuf,
    own: PathBuf,
}

/// What must outlast the agent.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Record {
    pub name: String,
    /// In seconds since 1970.
    pub end: Option<i64>,
    pub keeps_disk: bool,
    pub has_run: bool,
    /// While this is set, the VM may be running elsewhere.
    pub leaving: Option<Departure>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Departure {
    pub migration: i64,
    pub node: String,
}

impl Record {
    /// An agent that was killed before it wrote one had made nothing else.
    pub fn read(folder: &Path) -> Self {
        serde_json::from_slice(&fs::read(folder.join(RECORD)).unwrap_or_default())
            .unwrap_or_default()
    }

    pub fn write(&self, folder: &Path) -> Result<()> {
        make_folder(folder).with_context(|| format!("cannot make {}", folder.display()))?;
        replace_file(&folder.join(RECORD), &serde_json::to_vec(self)?)
    }
}

impl Shelf {
    pub fn new(directory: &Path, name: &str) -> Self {
        Self { directory: directory.into(), own: directory.join(name) }
    }

    /// The UUIDs that have a folder.
    pub fn list(&self) -> Result<Vec<String>> {
        let entries = make_folder(&self.own).and_then(|()| fs::read_dir(&self.own));
        let entries = entries.with_context(|| {
            format!("cannot use {}; set another directory under [libvirt]", self.own.display())
        })?;
        let names = entries.flatten().map(|entry| file_name(&entry.path()).to_owned());
        Ok(names.filter(|name| is_uuid(name)).collect())
    }

    pub fn folder(&self, uuid: &str) -> Result<PathBuf> {
        ensure!(is_uuid(uuid), "the manager names a VM {uuid:?}, which is no UUID");
        Ok(self.own.join(uuid))
    }

    /// Makes the files that are missing. Each appears whole or not at all.
    pub async fn stock(&self, folder: &Path, order: &VmOrder) -> Result<()> {
        let draft = folder.join(DRAFT);
        for name in [DISK, SEED].into_iter().filter(|name| !folder.join(name).exists()) {
            File::create(&draft)?.set_permissions(Permissions::from_mode(0o600))?;
            match name {
                DISK => files::make_disk(&draft, &order.image, order.disk_bytes).await?,
                _ => {
                    let run = Some(&*order.run).filter(|run| !run.is_empty());
                    let own = run.map(crate::access::task::vm::key_pair).transpose()?;
                    files::make_seed(&draft, &order.uuid, &order.name, &order.keys, own).await?;
                }
            }
            if rustix::process::geteuid().is_root() {
                let owner = self.directory.metadata()?;
                chown(&draft, Some(owner.uid()), Some(owner.gid()))?;
            }
            File::open(&draft)?.sync_all()?;
            fs::rename(&draft, folder.join(name))?;
        }
        Ok(())
    }

    /// Says whether there was a disk. Without one, no start that is still under way can succeed.
    pub fn take_disk(&self, folder: &Path, record: &Record) -> io::Result<bool> {
        let disk = folder.join(DISK);
        if !disk.try_exists()? {
            return Ok(false);
        } else if record.keeps_disk && record.has_run && record.leaving.is_none() {
            let name =
                format!("{}-{}.qcow2", record.name.replace('/', "_"), &file_name(folder)[..8]);
            let kept = self.own.join("kept");
            crate::state::create(&kept)?;
            fs::rename(disk, kept.join(&name))?;
            tracing::info!("the disk of {} is kept as {}", record.name, kept.join(name).display());
        } else {
            fs::remove_file(disk)?;
        }
        Ok(true)
    }
}

/// QEMU runs under another account, which must pass through.
fn make_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o711).create(path)
}

fn is_uuid(name: &str) -> bool {
    let lengths = name.split('-').map(str::len);
    lengths.eq([8, 4, 4, 4, 12]) && name.bytes().all(|it| it == b'-' || it.is_ascii_hexdigit())
}
