use std::time::Duration;

use eridis_devices::Abilities;
use eridis_devices::Power::{Off, On};
use tempfile::TempDir;

use crate::harness::*;

#[tokio::test]
async fn each_order_has_its_own_command() {
    let folder = TempDir::new().unwrap();
    let file = format!("{}/{{node}}", folder.path().display());
    let say = |words| format!("sh -c 'echo {words} > {file}'");
    let (on, off, cut) = (say("Power is ON"), say("off"), say("$ERIDIS_NODE was cut"));
    let status = format!("cat {file}");
    let node = switch("command", &[("on", &on), ("off", &off), ("cut", &cut), ("status", &status)]);
    fails(node.read().await, "No such file");
    for power in [On, Off] {
        node.set(power).await.unwrap();
        assert_eq!(node.read().await.unwrap(), power);
    }
    node.cut().await.unwrap();
    fails(node.read().await, "on or off, but got \"gpu07 was cut\"");

    let node = switch("command", &[("on", "true"), ("off", "true")]);
    assert_eq!(node.abilities(), Abilities { read: false, shut_down: true, cut: false });
    fails(node.cut().await, "cannot cut");
}

#[test]
fn a_name_never_becomes_syntax() {
    let settings = settings(&[("on", "sh -c 'echo {node}'")]);
    for node in ["a;b", "$(b)", "a b", "a'b", "-f", ""] {
        fails(eridis_devices::switch("command", &settings, node).map(drop), "on: {node} needs");
    }
}

#[tokio::test]
async fn only_a_plausible_number_is_a_sample() {
    let read = async |command: &str| watts("command", &[("command", command)]).await;
    for (printed, expected) in [("182.5", 182.5), ("0", 0.0), (r" 1e2 W\r\n", 100.0)] {
        assert_eq!(read(&format!("printf '{printed}'")).await.unwrap(), expected);
    }
    for printed in ["-1", "NaN", "inf", "65535"] {
        fails(read(&format!("echo {printed}")).await, "a node draws from 0");
    }
    for printed in ["", "1,5", r"100\n200", "3 kW", r"\033[2J\377"] {
        fails(read(&format!("printf '{printed}'")).await, "expected watts");
    }
    fails(read("sh -c 'echo 100; echo no sensor >&2; exit 3'").await, "3): no sensor");
    fails(read("./no-such-meter").await, "cannot run ./no-such-meter");
    fails(read("yes 100").await, "more than 64 KiB");
    assert_eq!(meter("command", &[("command", "true")]).period(), Duration::from_secs(1));
}

#[tokio::test]
async fn a_hung_command_times_out() {
    let hung = watts("command", &[("command", "sleep 600"), ("call_timeout", "50ms")]);
    fails(hung.await, "no answer in 50ms");
}

#[tokio::test]
async fn a_dropped_call_ends_the_command_and_its_children() {
    let folder = TempDir::new().unwrap();
    let file = folder.path().join("processes");
    let command = format!("sh -c 'sleep 600 & echo $$ $! > {}; wait'", file.display());
    let node = switch("command", &[("on", &command), ("call_timeout", "1h")]);
    let listed = || std::fs::read_to_string(&file).unwrap_or_default();
    tokio::select! {
        outcome = node.set(On) => panic!("{outcome:?}"),
        () = eventually("the start", async || listed().ends_with('\n')) => {}
    }
    for process in listed().split_whitespace() {
        let state = || std::fs::read_to_string(format!("/proc/{process}/stat"));
        eventually("the end", async || !state().is_ok_and(|state| !state.contains(") Z "))).await;
    }
}
