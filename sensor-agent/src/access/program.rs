//! Running other programs as root.

use std::ffi::OsStr;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

const ROOT_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:/snap/bin";

/// Inherits no variable, since the agent's may hold its token.
pub fn isolated(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    command.env_clear().env("PATH", ROOT_PATH).current_dir("/").stdin(Stdio::null());
    command
}

pub fn is_installed(program: &str) -> bool {
    std::env::split_paths(ROOT_PATH).any(|folder| folder.join(program).exists())
}

/// A system tool, which a directory service or a daemon that hangs cannot hold up for long.
pub fn tool(program: &str) -> Command {
    let mut command = isolated("timeout");
    command.args(["--verbose", "--signal=KILL", "30", program]);
    command
}

/// The standard output of a tool that succeeds.
pub fn output<'a>(program: &str, arguments: impl IntoIterator<Item = &'a str>) -> Result<String> {
    let output =
        tool(program).args(arguments).output().with_context(|| format!("cannot run {program}"))?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    let complaint = complaint.lines().next().unwrap_or_default();
    ensure!(output.status.success(), "{program} failed ({}): {complaint}", output.status);
    Ok(String::from_utf8_lossy(&output.stdout).into())
}
