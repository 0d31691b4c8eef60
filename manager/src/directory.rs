//! The data directory: its lock, its format version, its private files and its free space.

use std::fs::{self, DirBuilder, File, OpenOptions, Permissions, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use rustix::process::{Resource, getrlimit};

use crate::Error;

pub const FORMAT: u32 = 1;
const FORMAT_FILE: &str = "format";
const STORE: &str = "store";
/// Present until a restore has written everything.
pub const RESTORING_FILE: &str = "restoring";
/// Present from then until the first start has put the restore on record.
pub const RESTORED_FILE: &str = "restored";

/// With less room than this, the store is left alone: sled must never meet a full disk.
pub const ROOM_FOR_TICKS: u64 = 1 << 20;
/// Requests are refused sooner, so that bookings still start and end.
pub const ROOM_FOR_REQUESTS: u64 = 3 << 20;

/// Holds the directory's lock until it is dropped.
pub struct Directory {
    path: PathBuf,
    lock: File,
    largest_file: Option<u64>,
}

impl Directory {
    /// Makes the directory if need be, locks it and checks its format.
    pub fn claim(path: PathBuf) -> Result<Self, Error> {
        let lock = create(&path).and_then(|()| File::open(&path)).map_err(Error::file(&path))?;
        match lock.try_lock() {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => return Err(Error::Locked(path)),
            Err(TryLockError::Error(cause)) => return Err(Error::file(&path)(cause)),
        }
        let directory = Self { path, lock, largest_file: getrlimit(Resource::Fsize).current };
        if directory.join(RESTORING_FILE).exists() {
            return Err(Error::HalfRestored(directory.path.clone()));
        }
        directory.check_format()?;
        Ok(directory)
    }

    fn check_format(&self) -> Result<(), Error> {
        let path = self.join(FORMAT_FILE);
        let text = match fs::read(&path) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound && !self.store().exists() => {
                return self.write(FORMAT_FILE, &format!("{FORMAT}\n"));
            }
            read => read.map_err(Error::file(&path))?,
        };
        match String::from_utf8_lossy(&text).trim().parse() {
            Ok(FORMAT) => Ok(()),
            Ok(found) if found > FORMAT => {
                Err(Error::NewerFormat { path: self.path.clone(), found, known: FORMAT })
            }
            _ => Err(Error::Damaged { path, cause: "that file holds no version".into() }),
        }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn join(&self, name: &str) -> PathBuf {
        self.path.join(name)
    }

    /// sled's own directory.
    pub fn store(&self) -> PathBuf {
        self.join(STORE)
    }

    pub fn damaged(&self, cause: impl ToString) -> Error {
        Error::Damaged { path: self.store().join("db"), cause: cause.to_string() }
    }

    /// Replaces a file that only the owner may read. A crash leaves the old one or the new.
    pub fn write(&self, name: &str, text: &str) -> Result<(), Error> {
        let (path, draft) = (self.join(name), self.join(&format!("{name}.new")));
        let written = private().truncate(true).open(&draft).and_then(|mut file| {
            file.write_all(text.as_bytes())?;
            file.sync_all()?;
            fs::rename(&draft, &path)?;
            self.lock.sync_all()
        });
        written.map_err(Error::file(&path))
    }

    pub fn remove(&self, name: &str) -> Result<(), Error> {
        let path = self.join(name);
        fs::remove_file(&path).and_then(|()| self.lock.sync_all()).map_err(Error::file(&path))
    }

    /// The bytes by which the store can still grow.
    pub fn room(&self) -> u64 {
        self.room_for(STORE)
    }

    /// The bytes by which the sled database in `folder` can still grow.
    pub fn room_for(&self, folder: &str) -> u64 {
        // A file system that cannot say is left to report a full disk when it is written to.
        let disk = rustix::fs::fstatvfs(&self.lock)
            .ok()
            .filter(|disk| disk.f_blocks > 0)
            .map_or(u64::MAX, |disk| disk.f_bavail.saturating_mul(disk.f_frsize));
        self.largest_file.map_or(disk, |largest| {
            let used = self.join(folder).join("db").metadata().map_or(0, |file| file.len());
            disk.min(largest.saturating_sub(used))
        })
    }
}

impl Drop for Directory {
    /// Closing is not enough while a child process that is being started shares the file.
    fn drop(&mut self) {
        let _ = self.lock.unlock();
    }
}

/// Opens for writing, and makes a missing file for its owner alone.
pub fn private() -> OpenOptions {
    OpenOptions::new().read(true).write(true).create(true).truncate(false).mode(0o600).clone()
}

/// Makes a directory for its owner alone. One that already holds files keeps its permissions.
pub fn create(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)?;
    if fs::read_dir(path)?.next().is_none() {
        // A mounted volume may belong to someone else. The files in it are private all the same.
        let _ = fs::set_permissions(path, Permissions::from_mode(0o700));
        if let Ok(parent) = File::open(path.join("..")) {
            parent.sync_all()?;
        }
    }
    Ok(())
}
