//! The processes in `/proc`, and what each says about the use of the node.

use std::collections::BTreeMap;
use std::path::Path;

use eridis_proto::v1::NodeUseKind;

use super::{entries, field, file_name, text};

const KERNEL_THREAD: u32 = 0x0020_0000;
const NO_LOGIN: u32 = u32::MAX;

// The kernel cuts a program's name to 15 letters.
const VM_PROGRAMS: [&str; 8] = [
    "qemu-system",
    "qemu-kvm",
    "kvm",
    "firecracker",
    "cloud-hyperviso",
    "VBoxHeadless",
    "VirtualBoxVM",
    "vmware-vmx",
];
const CONTAINER_PROGRAMS: [&str; 3] = ["containerd-shim", "conmon", "systemd-nspawn"];
const CONTAINER_GROUPS: [&str; 6] =
    ["/docker/", "/libpod-", "/kubepods", "/lxc.payload", "/lxc/", "/machine.slice/"];
/// Work of root's that must not be cut short.
const WORKING_PROGRAMS: [&str; 7] = ["dpkg", "apt", "apt-get", "dnf", "yum", "rpm", "slurmstepd"];

pub struct Process {
    pub name: String,
    pub user: u32,
    parent: u32,
    has_terminal: bool,
    /// It descends from a login or a cron job, even if that is over.
    from_login: bool,
    groups: String,
}

/// By id, without kernel threads and processes that have ended.
pub fn all(proc: &Path) -> BTreeMap<u32, Process> {
    entries(proc).filter_map(|it| Some((file_name(&it).parse().ok()?, read(&it)?))).collect()
}

fn read(directory: &Path) -> Option<Process> {
    let stat = text(directory.join("stat"));
    let (name, rest) = stat.split_once('(')?.1.rsplit_once(')')?;
    let columns: Vec<_> = rest.split_whitespace().take(7).collect();
    let [state, parent, _, _, terminal, _, flags] = columns[..] else { return None };
    if flags.parse::<u32>().ok()? & KERNEL_THREAD != 0 {
        return None;
    }
    let status = text(directory.join("status"));
    // A process whose first thread has ended looks dead, while its other threads work on.
    if matches!(state, "Z" | "X") && field(&status, "Threads").is_none_or(|count| count == "1") {
        return None;
    }
    let users = field(&status, "Uid")?.split_whitespace().filter_map(|id| id.parse().ok());
    Some(Process {
        name: name.into(),
        user: users.max_by_key(|&user| is_person(user))?,
        parent: parent.parse().ok()?,
        has_terminal: terminal != "0",
        from_login: text(directory.join("loginuid")).parse().is_ok_and(|id: u32| id != NO_LOGIN),
        groups: text(directory.join("cgroup")),
    })
}

/// Not a system account, one that systemd makes for a service, or `nobody`.
fn is_person(user: u32) -> bool {
    user >= 1_000 && !(61_184..=65_535).contains(&user)
}

/// Whether it is the agent, or a meter or a check that the agent runs.
pub fn is_own(id: u32, all: &BTreeMap<u32, Process>) -> bool {
    let Some(agent) = all.get(&std::process::id()) else { return false };
    let line = std::iter::successors(Some(id), |id| Some(all.get(id)?.parent));
    all[&id].user == agent.user && line.take(all.len()).any(|id| id == std::process::id())
}

impl Process {
    pub fn kind(&self, all: &BTreeMap<u32, Process>) -> Option<NodeUseKind> {
        let name = &*self.name;
        let is_one_of = |programs: &[&str]| programs.iter().any(|it| name.starts_with(it));
        let in_group = |part: &&str| self.groups.contains(part);
        let parent_name = all.get(&self.parent).map(|parent| &*parent.name);
        let is_ssh_session =
            name == "sshd-session" || (name == "sshd" && parent_name == Some("sshd"));
        if is_one_of(&VM_PROGRAMS) || in_group(&"/machine-qemu") {
            Some(NodeUseKind::Vm)
        } else if is_one_of(&CONTAINER_PROGRAMS)
            || CONTAINER_GROUPS.iter().any(in_group)
            || ["/docker-", ".scope"].iter().all(in_group)
        {
            Some(NodeUseKind::Container)
        } else if in_group(&"/user@") && ["/init.scope", "/dbus.service"].iter().any(in_group) {
            // What systemd keeps for an account, which may outlast every login.
            None
        } else if is_ssh_session || (self.has_terminal && !name.ends_with("getty")) {
            Some(NodeUseKind::Login)
        } else if is_person(self.user) || self.from_login || WORKING_PROGRAMS.contains(&name) {
            Some(NodeUseKind::Process)
        } else {
            None
        }
    }
}
