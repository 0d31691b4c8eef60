//! `eridis demo`.

use std::process::Command;

use rustix::process::Signal;

use crate::harness::{Background, eridis, run};

#[test]
fn the_printed_commands_work_elsewhere_and_nothing_stays_behind() {
    let (home, scratch) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let mut demo = eridis("demo");
    let mut demo = Background::start(demo.env("HOME", home.path()).env("TMPDIR", scratch.path()));
    let said = demo.lines().take_while(|line| !line.contains("Ctrl-C"));
    let script: String =
        said.filter(|line| line.starts_with("  ")).map(|line| line + "\n").collect();
    assert!(script.contains("eridis reserve"), "{script}");

    let mut shell = Command::new("/bin/sh");
    shell.args(["-ec", &script]).env_clear().env("HOME", home.path()).current_dir(home.path());
    let printed = run(&mut shell).text();
    for part in ["gpu[1-4]", "█", "scheduled", "This start, because"] {
        assert!(printed.contains(part), "{part}: {printed}");
    }

    assert_eq!(demo.stop(Signal::INT), Some(0));
    for directory in [home, scratch] {
        assert_eq!(directory.path().read_dir().unwrap().count(), 0);
    }
}
