//! The root-owned directory that the agent writes, and that PAM and sshd read.

use std::fs::{self, File, Permissions};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// Fixed, so that the agent and the lines in PAM and sshd cannot disagree on it.
const DIRECTORY: &str = "/var/lib/eridis-access";

pub const PRIVATE: u32 = 0o600;
pub const PUBLIC: u32 = 0o644;

pub fn path(name: &str) -> PathBuf {
    Path::new(DIRECTORY).join(name)
}

/// Makes the directory, which is this process's alone until the result is dropped.
pub fn claim() -> anyhow::Result<File> {
    ensure!(rustix::process::geteuid().is_root(), "that needs root; start the agent as root");
    let lock = fs::create_dir_all(DIRECTORY)
        .and_then(|()| fs::set_permissions(DIRECTORY, Permissions::from_mode(0o755)))
        // Not the directory itself, which any user could lock.
        .and_then(|()| create(&path("lock"), PRIVATE))
        .with_context(|| format!("cannot make {DIRECTORY}"))?;
    lock.try_lock().context("another agent does so already; stop that one")?;
    Ok(lock)
}

/// `None` if there is no such file.
pub fn read<T: DeserializeOwned>(name: &str) -> anyhow::Result<Option<T>> {
    let path = path(name);
    let value = match fs::read(&path) {
        Err(cause) if cause.kind() == ErrorKind::NotFound => return Ok(None),
        Err(cause) => Err(cause),
        Ok(bytes) => serde_json::from_slice(&bytes).map_err(Into::into),
    };
    value.with_context(|| format!("cannot read {}", path.display()))
}

/// A crash, and a reader, see the old file or the new.
pub fn write(name: &str, mode: u32, value: &impl Serialize) -> anyhow::Result<()> {
    let (draft, path) = (path(&format!("{name}.new")), path(name));
    let written = create(&draft, mode).and_then(|mut file| {
        file.write_all(&serde_json::to_vec(value)?)?;
        file.sync_all()?;
        fs::rename(&draft, &path)?;
        File::open(DIRECTORY)?.sync_all()
    });
    written.with_context(|| format!("cannot write {}", path.display()))
}

fn create(path: &Path, mode: u32) -> std::io::Result<File> {
    let file = File::options().write(true).create(true).truncate(true).mode(mode).open(path)?;
    // Whatever the umask.
    file.set_permissions(Permissions::from_mode(mode))?;
    Ok(file)
}
