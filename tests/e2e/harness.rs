//! Runs the built binary, apart from the settings of whoever runs the tests.

use std::process::Command;

use serde_json::Value;

/// `eridis` with the words of `line` as its arguments, in UTC.
pub fn eridis(line: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_eridis"));
    command.args(line.split_whitespace()).env_clear().env("TZ", "UTC");
    command
}

/// What a finished process left behind.
#[derive(Debug)]
pub struct Outcome {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

pub fn run(command: &mut Command) -> Outcome {
    let output = command.output().expect("the program starts");
    Outcome {
        code: output.status.code(),
        stdout: String::from_utf8(output.stdout).unwrap(),
        stderr: String::from_utf8(output.stderr).unwrap(),
    }
}

impl Outcome {
    /// The output of a command that succeeded.
    #[track_caller]
    pub fn text(self) -> String {
        assert_eq!(self.code, Some(0), "{self:#?}");
        self.stdout
    }

    /// The one JSON value of a command that succeeded.
    #[track_caller]
    pub fn json(self) -> Value {
        serde_json::from_str(&self.text()).expect("one JSON value")
    }

    /// Asserts the exit status, and that standard error gives `reason`.
    #[track_caller]
    pub fn fails(&self, code: i32, reason: &str) {
        assert!(self.code == Some(code) && self.stderr.contains(reason), "{reason:?}: {self:#?}");
    }
}
