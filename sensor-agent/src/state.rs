//! The agent's directory: its lock, its token and its copy of the agenda.

use std::collections::BTreeSet;
use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use eridis_proto::v1::NodeAgenda;
use eridis_proto::{ConnectError, token};
use prost::Message;
use tempfile::NamedTempFile;

const TOKEN_FILE: &str = "agent.token";
const ADDRESS_FILE: &str = "manager";
const REPLICAS_FILE: &str = "replicas";
const AGENDA_FILE: &str = "agenda";
const PORTS_OFF_FILE: &str = "ports-off";

/// Holds the directory's lock until it is dropped.
pub struct StateDirectory {
    path: PathBuf,
    _lock: File,
}

impl StateDirectory {
    pub fn claim(path: PathBuf) -> anyhow::Result<Self> {
        let shown = path.display();
        let lock = create(&path).and_then(|()| File::open(&path));
        let lock = lock.with_context(|| format!("cannot use {shown}; choose another --data"))?;
        match lock.try_lock() {
            Err(TryLockError::WouldBlock) => {
                bail!("another agent is using {shown}; give all meters to one agent, or stop it")
            }
            locked => locked.with_context(|| format!("cannot lock {shown}"))?,
        }
        Ok(Self { path, _lock: lock })
    }

    /// The directory under `base` for this agent and this site. The site is that of `token`, or else
    /// the one that the agent last reached at `urls`, or else the only one that it knows.
    pub fn find(
        base: Option<PathBuf>,
        name: &str,
        urls: &str,
        token: Option<&str>,
    ) -> anyhow::Result<Option<PathBuf>> {
        let sites = writable(base)?.join(name.trim_start_matches('.').replace('/', "_"));
        if let Some(token) = token {
            let site = token::authority(token.trim()).ok_or(ConnectError::BadToken)?;
            return Ok(Some(sites.join(hex::encode(&site[..8]))));
        }
        let entries = fs::read_dir(sites).into_iter().flatten().flatten().map(|it| it.path());
        let enrolled_at = |site: &Path| site.join(TOKEN_FILE).metadata().ok()?.modified().ok();
        let mut known: Vec<_> = entries.filter(|site| enrolled_at(site).is_some()).collect();
        if known.len() > 1 {
            known.retain(|site| {
                fs::read(site.join(ADDRESS_FILE)).is_ok_and(|it| it == urls.as_bytes())
            });
        }
        Ok(known.into_iter().max_by_key(|site| enrolled_at(site)))
    }

    pub fn is_enrolled(path: &Path) -> bool {
        path.join(TOKEN_FILE).exists()
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub(crate) fn token(&self) -> Option<String> {
        let text = fs::read_to_string(self.path.join(TOKEN_FILE)).ok()?;
        Some(text.trim().to_owned()).filter(|token| token::authority(token).is_some())
    }

    pub(crate) fn keep_token(&self, token: &str, urls: &str) -> anyhow::Result<()> {
        self.write(ADDRESS_FILE, urls.as_bytes())?;
        self.write(TOKEN_FILE, format!("{token}\n").as_bytes())
    }

    /// With commas, as the site last named them.
    pub(crate) fn replicas(&self) -> String {
        fs::read_to_string(self.path.join(REPLICAS_FILE)).unwrap_or_default()
    }

    pub(crate) fn keep_replicas(&self, urls: &str) -> anyhow::Result<()> {
        self.write(REPLICAS_FILE, urls.as_bytes())
    }

    pub(crate) fn agenda(&self) -> Option<NodeAgenda> {
        NodeAgenda::decode(&*fs::read(self.path.join(AGENDA_FILE)).ok()?).ok()
    }

    pub(crate) fn keep_agenda(&self, mut agenda: NodeAgenda) -> anyhow::Result<()> {
        agenda.grants.get_or_insert_default().manager_time = None;
        // An old copy could start a VM that now runs elsewhere.
        agenda.vms = None;
        let kept = self.write(AGENDA_FILE, &agenda.encode_to_vec());
        // An old copy could let someone in whose booking has been cancelled.
        kept.inspect_err(|_| drop(fs::remove_file(self.path.join(AGENDA_FILE))))
    }

    /// The interfaces that the agent has switched off.
    pub(crate) fn ports_off(&self) -> BTreeSet<String> {
        let text = fs::read_to_string(self.path.join(PORTS_OFF_FILE)).unwrap_or_default();
        text.lines().map(String::from).collect()
    }

    pub(crate) fn keep_ports_off(&self, ports: &BTreeSet<String>) -> anyhow::Result<()> {
        let text: String = ports.iter().flat_map(|port| [port, "\n"]).collect();
        self.write(PORTS_OFF_FILE, text.as_bytes())
    }

    fn write(&self, name: &str, bytes: &[u8]) -> anyhow::Result<()> {
        replace_file(&self.path.join(name), bytes)
    }
}

/// Only the owner may read it. A crash leaves the old one or the new.
pub(crate) fn replace_file(path: &Path, bytes: &[u8]) -> anyhow::Result<()> {
    if fs::read(path).is_ok_and(|kept| kept == bytes) {
        return Ok(());
    }
    let directory = path.parent().unwrap_or(path);
    let written = NamedTempFile::new_in(directory).and_then(|mut draft| {
        draft.write_all(bytes)?;
        draft.as_file().sync_all()?;
        draft.persist(path)?;
        File::open(directory)?.sync_all()
    });
    written.with_context(|| format!("cannot write {}", path.display()))
}

pub(crate) fn create(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// `base`, or a directory of the account's own if it has no home to write in.
fn writable(base: Option<PathBuf>) -> anyhow::Result<PathBuf> {
    let user = rustix::process::geteuid().as_raw();
    let is_own = |path: &Path| {
        create(path).is_ok() && path.symlink_metadata().is_ok_and(|found| found.uid() == user)
    };
    if let Some(base) = base.filter(|base| is_own(base)) {
        return Ok(base);
    }
    // Unlike /tmp, /var/tmp outlasts a reboot.
    let places = std::env::var_os("TMPDIR").into_iter().chain(["/var/tmp".into(), "/tmp".into()]);
    let mut spares = places.map(|place| Path::new(&place).join(format!("eridis-agent-{user}")));
    spares.find(|spare| is_own(spare)).context("the agent can write nowhere; give --data DIR")
}
