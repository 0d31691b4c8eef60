//! The processes of the node, as far as access needs them.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};
use rustix::process::{Pid, Signal, kill_process};

#[derive(Clone, Copy)]
pub struct Process {
    pub pid: i32,
    /// The real one.
    pub uid: u32,
}

/// Without zombies, which hold nothing.
pub fn living() -> Result<impl Iterator<Item = Process>> {
    let entries = fs::read_dir("/proc").context("cannot read /proc")?;
    Ok(entries.flatten().filter_map(|entry| {
        let pid = entry.file_name().to_str()?.parse().ok()?;
        // A process can give itself any bytes as its name.
        let status = fs::read(entry.path().join("status")).ok()?;
        let status = String::from_utf8_lossy(&status);
        let field =
            |name| status.lines().find_map(|line| line.strip_prefix(name)?.split('\t').nth(1));
        let zombie = field("State:")?.starts_with('Z') && field("Threads:")? == "1";
        let uid = field("Uid:")?.parse().ok()?;
        (!zombie).then_some(Process { pid, uid })
    }))
}

impl Process {
    pub fn open_files(self) -> impl Iterator<Item = PathBuf> {
        let entries = fs::read_dir(format!("/proc/{}/fd", self.pid)).into_iter().flatten();
        entries.flatten().filter_map(|entry| fs::read_link(entry.path()).ok())
    }
}

/// Says whether there was none.
pub fn kill_all(pids: impl IntoIterator<Item = i32>) -> bool {
    let mut none = true;
    for pid in pids.into_iter().filter_map(Pid::from_raw) {
        // It may have ended by itself.
        let _ = kill_process(pid, Signal::KILL);
        none = false;
    }
    none
}
