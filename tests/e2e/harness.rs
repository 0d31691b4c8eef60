//! Runs the built binary, apart from the settings of whoever runs the tests.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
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

/// Tries `attempt` until it gives something.
#[track_caller]
pub fn eventually<T>(mut attempt: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + Duration::from_secs(60);
    loop {
        if let Some(result) = attempt() {
            return result;
        }
        assert!(Instant::now() < deadline, "it did not happen within a minute");
        std::thread::sleep(Duration::from_millis(20));
    }
}

/// The whole reply, with its status line and headers.
pub fn http_get(address: &str, path: &str) -> String {
    let (mut server, mut reply) = (TcpStream::connect(address).unwrap(), String::new());
    write!(server, "GET {path} HTTP/1.1\r\nHost: lab\r\nConnection: close\r\n\r\n").unwrap();
    server.read_to_string(&mut reply).unwrap();
    reply
}

/// A process in the background, which does not outlive its test.
pub struct Background(pub Child);

impl Background {
    pub fn start(command: &mut Command) -> Self {
        Self(command.stdout(Stdio::piped()).spawn().expect("the program starts"))
    }

    /// Its standard output, as it comes.
    pub fn lines(&mut self) -> impl Iterator<Item = String> {
        BufReader::new(self.0.stdout.as_mut().unwrap()).lines().map(Result::unwrap)
    }

    /// The first line, as JSON, unless the process ends without one.
    pub fn json(&mut self) -> Option<Value> {
        Some(serde_json::from_str(&self.lines().next()?).unwrap())
    }

    pub fn exit_code(&mut self) -> Option<i32> {
        eventually(|| self.0.try_wait().unwrap()).code()
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.0), signal).unwrap();
    }

    pub fn stop(&mut self, signal: Signal) -> Option<i32> {
        self.signal(signal);
        self.exit_code()
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        // It may have ended already.
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

#[track_caller]
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is not a string"))
}

/// Seconds since 1970.
#[track_caller]
pub fn seconds(time: &Value) -> i64 {
    text(time).parse::<jiff::Timestamp>().expect("an RFC 3339 time").as_second()
}
