//! A task in a VM. On the host it is the owner's `ssh`, which carries the working directory in and
//! the outputs out, so nothing that the guest sends is ever handled by root.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use eridis_devices::libvirt::files::{ACCOUNT, KeyPair};
use itertools::Itertools;

use super::{Task, cache_of, give, make_cache};
use crate::access::machine::Account;
use crate::access::program;

const KEY: &str = "vm-key";
const SCRIPT: &str = include_str!("in_vm.bash");

/// A run's key on this host, which is also the host key of its VMs.
pub fn key_pair(run: &str) -> Result<KeyPair> {
    let path = cache_of(&super::below(run)?).join(KEY);
    if !path.with_extension("pub").exists() {
        make_cache(run)?;
        let _ = fs::remove_file(&path);
        let words =
            ["-q", "-t", "ed25519", "-N", "", "-C", "eridis", "-f", &path.to_string_lossy()];
        program::output("ssh-keygen", words)?;
    }
    let read = |path: &Path| fs::read_to_string(path).context("cannot read the key of its run");
    Ok(KeyPair { private: read(&path)?, public: read(&path.with_extension("pub"))?.trim().into() })
}

impl Task {
    /// Where the address of its VM is noted, once that is up. `None` if it runs on the node.
    pub fn address_file(&self) -> Option<PathBuf> {
        let name = format!("address-{}-{}", self.number, self.attempt);
        (!self.vm.is_empty()).then(|| self.cached(&name))
    }

    /// What the host runs in `work`, for `command` to be run where the task should be.
    pub(in crate::access) fn command(
        &self,
        (command, variables): (&[String], &[(String, String)]),
        work: &Path,
        account: &Account,
    ) -> Result<Vec<String>> {
        let Some(address) = self.address_file() else { return Ok(command.to_vec()) };
        let KeyPair { private, public } = key_pair(&self.run)?;
        let [key, hosts] = ["key", "hosts"].map(|kind| work.with_extension(kind));
        for (path, text) in [(&key, private), (&hosts, format!("vm {public}\n"))] {
            crate::state::replace_file(path, text.as_bytes())?;
            give(path, account)?;
        }
        let directory = format!("eridis-task-{}-{}", self.number + 1, self.attempt);
        let variables =
            variables.iter().map(|(name, value)| format!("{name}={value}")).collect_vec();
        let start = format!(
            "mkdir {directory} && cd {directory} && tar -xf - && export {} && exec {} </dev/null",
            quoted(&variables)?,
            quoted(command)?
        );
        let outputs = self.outputs.iter().map(|output| format!("./{}", output.name)).collect_vec();
        let (sending, clearing) =
            (format!("tar -C {directory} -chf -"), format!("rm -rf {directory}"));
        let collect = match outputs.is_empty() {
            true => String::new(),
            false => format!("{sending} {}", quoted(&outputs)?),
        };
        let login = format!("{ACCOUNT}@{}", fs::read_to_string(address)?);
        let [key, hosts] = [key, hosts].map(|path| path.to_string_lossy().into_owned());
        let shell = ["bash", "-c", SCRIPT, "eridis"].map(String::from);
        Ok(shell.into_iter().chain([key, hosts, login, start, collect, clearing]).collect())
    }
}

fn quoted(words: &[String]) -> Result<String> {
    Ok(shlex::try_join(words.iter().map(String::as_str))?)
}
