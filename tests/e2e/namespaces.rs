//! Network namespaces that go away with their test.

use std::process::Command;
use std::{env, fs};

use crate::harness::{Background, eventually, run};

const INSIDE: &str = "ERIDIS_TEST_OWN_NAMESPACE";

pub fn shell(script: &str) -> bool {
    run(Command::new("bash").args(["-ec", script])).code == Some(0)
}

/// If not, it runs the calling test again in a network of its own, and the caller is done.
pub fn in_own_network() -> bool {
    let is_inside = in_own("--net");
    assert!(!is_inside || shell("ip link set lo up"));
    is_inside
}

/// The same for any `namespace` of `unshare`.
pub fn in_own(namespace: &str) -> bool {
    if env::var_os(INSIDE).is_some() {
        return true;
    }
    let mut again = Command::new("unshare");
    again.arg(namespace).arg(env::current_exe().unwrap()).env(INSIDE, "1");
    again.args([std::thread::current().name().unwrap(), "--exact", "--ignored", "--nocapture"]);
    let printed = run(&mut again).text();
    assert!(printed.contains(" 1 passed"));
    print!("{printed}");
    false
}

/// Another machine's network.
pub struct Neighbour(Background);

impl Neighbour {
    pub fn start() -> Self {
        let holder = Background::start(Command::new("unshare").args(["--net", "sleep", "600"]));
        let network_of = |process: &str| fs::read_link(format!("/proc/{process}/ns/net")).unwrap();
        eventually(|| (network_of(&holder.0.id().to_string()) != network_of("self")).then_some(()));
        Self(holder)
    }

    /// As `ip link` takes it after `netns`.
    pub fn id(&self) -> u32 {
        self.0.0.id()
    }

    /// What goes before a command, to run it there.
    pub fn enter(&self) -> String {
        format!("nsenter --net --target {}", self.id())
    }
}
