//! Questions at a terminal, and those of `eridis reserve`.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::process::Command;

use rustix::fs::{Mode, OFlags};
use rustix::process::Signal;
use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};
use serde_json::Value;

use crate::harness::Background;
use crate::lab::{Lab, next_week};

const END_OF_INPUT: &str = "\x04";

/// A command that has asked something, and waits for the answer.
pub struct Question {
    pub process: Background,
    terminal: File,
    pub shown: String,
}

impl From<Command> for Question {
    fn from(mut command: Command) -> Self {
        let ours = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY).unwrap();
        grantpt(&ours).and_then(|()| unlockpt(&ours)).unwrap();
        let name = ptsname(&ours, Vec::new()).unwrap();
        let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
        let theirs =
            || rustix::fs::open(OsStr::from_bytes(name.as_bytes()), flags, Mode::empty()).unwrap();
        let process = Background::start(command.stdin(theirs()).stderr(theirs()));
        // It holds the terminal open, which would hide that the process has ended.
        drop(command);
        let (mut terminal, mut shown) = (File::from(ours), String::new());
        while !shown.contains("[y/N") {
            let mut chunk = [0; 4_096];
            let length = terminal.read(&mut chunk).unwrap();
            assert!(length > 0, "it asked nothing: {shown}");
            shown += &String::from_utf8_lossy(&chunk[..length]);
        }
        Self { process, terminal, shown }
    }
}

impl Question {
    fn about(lab: &Lab, terms: &str) -> Self {
        lab.command(&format!("reserve --json {terms}")).into()
    }

    pub fn reply(&mut self, typed: &str) {
        self.terminal.write_all(typed.as_bytes()).unwrap();
    }

    pub fn answer(mut self, typed: &str) -> Value {
        self.reply(typed);
        let reservation = self.process.json().unwrap();
        assert_eq!(self.process.exit_code(), Some(0));
        reservation
    }
}

#[test]
fn only_yes_books() {
    let lab = Lab::start();
    let terms = format!("--nodes 1 --for 1h --at {}", next_week("09:00"));
    for (typed, state) in [
        ("y\n", "scheduled"),
        ("what?\n0\n99\nYes\n", "scheduled"),
        ("n\n", "declined"),
        ("\n", "declined"),
        (END_OF_INPUT, "declined"),
    ] {
        let question = Question::about(&lab, &terms);
        assert!(question.shown.contains("09:00 UTC") && question.shown.contains("held until"));
        assert_eq!(question.answer(typed)["state"], state, "{typed:?}");
    }
}

#[test]
fn an_interruption_frees_the_offer() {
    let lab = Lab::start();
    let mut question = Question::about(&lab, "--nodes 1 --for 1h --at +1h");
    question.process.stop(Signal::INT);
    assert_eq!(lab.listed("", "state"), ["declined"]);
}

#[test]
fn an_alternative_can_be_taken() {
    let lab = Lab::start();
    lab.book("--on n1 --for 1h", "12:00");
    let question = Question::about(&lab, &format!("--on n1 --for 1h --at {}", next_week("09:00")));
    let offer = lab.json("show 2");
    let alternatives = offer["alternatives"].as_array().unwrap();
    let index = alternatives.iter().position(|other| other["kind"] == "least_energy").unwrap();
    assert!(question.shown.contains("saves"), "{}", question.shown);
    let booked = question.answer(&format!("{}\n", index + 1));
    assert_eq!(booked["start"], alternatives[index]["start"]);
    assert_eq!(lab.listed("", "state"), ["scheduled", "declined", "scheduled"]);
}
