//! A manager of its own for each test, on a free port and in a temporary directory.

use std::fs;
use std::path::Path;
use std::process::Command;

use rustix::process::Signal;
use serde_json::Value;
use tempfile::TempDir;

use crate::harness::{Background, Outcome, eridis, eventually, run, text};

pub const SITE: &str = include_str!("site.toml");

pub struct Lab {
    pub manager: Background,
    pub address: String,
    /// The operator's.
    pub token: String,
    pub directory: TempDir,
}

/// `eridis serve` on the site file and the data in `directory`.
pub fn serve(directory: &Path, listen: &str) -> Command {
    let mut command = eridis("serve --json --config site.toml --data data --listen");
    command.arg(listen).current_dir(directory).env("RUST_LOG", "error");
    command
}

pub fn directory_with(site: &str) -> TempDir {
    let directory = tempfile::tempdir().unwrap();
    fs::write(directory.path().join("site.toml"), site).unwrap();
    directory
}

/// A time of day, in UTC, a week from now.
pub fn next_week(clock: &str) -> String {
    static DAY: std::sync::LazyLock<jiff::Timestamp> =
        std::sync::LazyLock::new(|| jiff::Timestamp::now() + jiff::SignedDuration::from_hours(168));
    format!("{}T{clock}:00Z", DAY.strftime("%F"))
}

impl Lab {
    pub fn start() -> Self {
        Self::with_site(SITE)
    }

    pub fn with_site(site: &str) -> Self {
        let directory = directory_with(site);
        let mut manager = Background::start(&mut serve(directory.path(), "127.0.0.1:0"));
        let address = text(&manager.json().expect("the manager starts")["address"]).into();
        let token = fs::read_to_string(directory.path().join("data/admin.token")).unwrap();
        Self { manager, address, token: token.trim().into(), directory }
    }

    /// Stops the manager with `signal`, and starts it again at the same address.
    pub fn restart(&mut self, signal: Signal) {
        self.manager.stop(signal);
        self.start_again();
    }

    pub fn start_again(&mut self) {
        // Another test's connection may have the port for a moment.
        self.manager = eventually(|| {
            let mut manager = Background::start(&mut serve(self.directory.path(), &self.address));
            manager.json().map(|_| manager)
        });
    }

    /// A command of the operator's.
    pub fn command(&self, line: &str) -> Command {
        let mut command = eridis(line);
        command.env("ERIDIS_URL", &self.address).env("ERIDIS_TOKEN", &self.token);
        command
    }

    pub fn run(&self, line: &str) -> Outcome {
        run(&mut self.command(line))
    }

    pub fn run_as(&self, token: &Value, line: &str) -> Outcome {
        run(self.command(line).env("ERIDIS_TOKEN", text(token)))
    }

    #[track_caller]
    pub fn json(&self, line: &str) -> Value {
        self.run(&format!("{line} --json")).json()
    }

    /// Books `terms` next week at `clock`.
    #[track_caller]
    pub fn book(&self, terms: &str, clock: &str) -> Value {
        self.json(&format!("reserve {terms} --at {} --yes", next_week(clock)))
    }

    /// One field of every reservation that `filters` let through.
    #[track_caller]
    pub fn listed(&self, filters: &str, field: &str) -> Vec<Value> {
        let all = self.json(&format!("list {filters}"));
        all.as_array().unwrap().iter().map(|reservation| reservation[field].clone()).collect()
    }
}
