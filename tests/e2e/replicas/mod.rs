//! A site of several managers.

mod faults;
mod history;
mod serving;

use std::fs;
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

use crate::harness::{Background, Outcome, eridis, eventually, run, text};
use crate::lab::directory_with;

pub struct Replica {
    pub process: Background,
    pub address: String,
    pub portal: String,
    /// What goes before its command, to run it in another network.
    prefix: String,
    /// It stays on the command line, as it would in a service's unit.
    invitation: Option<String>,
    directory: TempDir,
}

impl Replica {
    fn start(site: &str, prefix: &str, listen: &str, invitation: Option<String>) -> Self {
        let directory = directory_with(site);
        let mut process = Background::start(&mut serve(&directory, prefix, listen, &invitation));
        let started = process.json().expect("the replica starts");
        let [address, portal] = ["address", "portal"].map(|field| text(&started[field]).to_owned());
        Self { process, address, portal, prefix: prefix.into(), invitation, directory }
    }

    pub fn start_again(&mut self) {
        // Another test's connection may have the port for a moment.
        let started = eventually(|| {
            let mut command = serve(&self.directory, &self.prefix, &self.address, &self.invitation);
            let mut process = Background::start(&mut command);
            process.json().map(|started| (process, text(&started["portal"]).to_owned()))
        });
        (self.process, self.portal) = started;
    }
}

fn serve(directory: &TempDir, prefix: &str, listen: &str, invitation: &Option<String>) -> Command {
    let mut command = Command::new("env");
    command.args(prefix.split_whitespace()).arg(env!("CARGO_BIN_EXE_eridis"));
    command.args("serve --json --data data --portal 127.0.0.1:0 --listen".split(' ')).arg(listen);
    match invitation {
        Some(invitation) => command.args(["--join", invitation]),
        None => command.args(["--config", "site.toml"]),
    };
    command.current_dir(directory.path()).env("RUST_LOG", "error");
    command
}

pub struct Group {
    pub replicas: Vec<Replica>,
    /// The operator's.
    pub token: String,
}

impl Group {
    pub fn found(site: &str, prefix: &str, listen: &str) -> Self {
        let first = Replica::start(site, prefix, listen, None);
        let token = fs::read_to_string(first.directory.path().join("data/admin.token")).unwrap();
        Self { replicas: vec![first], token: token.trim().into() }
    }

    pub fn grow(&mut self, prefix: &str, listen: &str) {
        let invitation = text(&self.json("replica invite")["invitation"]).into();
        self.replicas.push(Replica::start("", prefix, listen, Some(invitation)));
    }

    pub fn urls(&self) -> String {
        Vec::from_iter(self.replicas.iter().map(|replica| &*replica.address)).join(",")
    }

    pub fn command(&self, urls: &str, line: &str) -> Command {
        let mut command = eridis(line);
        command.env("ERIDIS_URL", urls).env("ERIDIS_TOKEN", &self.token);
        command
    }

    pub fn run(&self, line: &str) -> Outcome {
        run(&mut self.command(&self.urls(), line))
    }

    /// Repeats the command through elections, which a busy machine may bring about at any time.
    #[track_caller]
    pub fn json(&self, line: &str) -> Value {
        self.json_at(&self.urls(), line)
    }

    #[track_caller]
    pub fn json_at(&self, urls: &str, line: &str) -> Value {
        let outcome = || run(&mut self.command(urls, &format!("{line} --json")));
        let passing = ["no leader", "no longer leads", "connection", "cannot reach", "try again"];
        eventually(|| {
            Some(outcome()).filter(|it| {
                it.code == Some(0) || !passing.iter().any(|why| it.stderr.contains(why))
            })
        })
        .json()
    }

    /// The state of each replica that the site lists, by address.
    pub fn states(&self) -> Vec<(String, String)> {
        let listed = self.json("replica list");
        let state = |it: &Value| (text(&it["addresses"][0]).into(), text(&it["state"]).into());
        listed.as_array().unwrap().iter().map(state).collect()
    }

    pub fn leader(&self) -> usize {
        eventually(|| {
            let (address, _) = self.states().into_iter().find(|(_, state)| state == "leader")?;
            self.replicas.iter().position(|replica| replica.address == address)
        })
    }

    pub fn until_whole(&self) {
        let is_well = |(_, state): &(String, String)| ["leader", "follower"].contains(&&**state);
        eventually(|| {
            (self.states().iter().filter(|it| is_well(it)).count() == self.replicas.len())
                .then_some(())
        });
    }
}
