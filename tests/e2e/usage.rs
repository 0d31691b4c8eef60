//! What holds for every command.

use crate::harness::{eridis, run};
use crate::lab::Lab;

#[test]
fn json_works_before_and_after_the_command() {
    let script = run(&mut eridis("completions bash")).text();
    assert!(script.contains("complete -F _eridis"));
    for line in ["--json completions bash", "completions bash --json"] {
        assert_eq!(run(&mut eridis(line)).json(), script);
    }
}

#[test]
fn wrong_usage_exits_with_2() {
    for (line, reason) in [
        ("frobnicate", "frobnicate"),
        ("reserve --for 1h", "--nodes"),
        ("reserve --nodes 1", "--for"),
        ("reserve --nodes 1 --on n1 --for 1h", "cannot be used with"),
        ("reserve --nodes 1 --gpus 1 --for 1h", "cannot be used with"),
        ("reserve --nodes 1 --for 1h --at +1h --by +3h", "cannot be used with"),
        ("reserve --nodes 1 --for 1h --yes --hold", "cannot be used with"),
        ("reserve --nodes 1 --for soon", "not a duration"),
        ("reserve --nodes 1 --for -1h", "not a duration"),
        ("reserve --nodes 1 --for 1h --at teatime", "not a time"),
        ("reserve --nodes 1 --for 1h --label gpu", "KEY=VALUE"),
        ("reserve --nodes 1 --for 1h --among=", "at least one node"),
        ("reserve --cores 1 --memory lots --for 1h", "not a size"),
        ("extend 1", "--until"),
        ("bench --clients 0", "--clients"),
    ] {
        run(&mut eridis(line)).fails(2, reason);
    }
}

#[test]
fn every_help_has_an_example() {
    let mut commands = vec![String::new()];
    let mut seen = 0;
    while let Some(command) = commands.pop() {
        let help = run(&mut eridis(&format!("{command} --help"))).text();
        assert!(help.contains("Example"), "{help}");
        let listed = help.lines().skip_while(|&line| line != "Commands:").skip(1);
        let names = listed.take_while(|line| !line.is_empty());
        let names = names.filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
        let below = names.filter(|&name| !name.is_empty() && name != "help");
        commands.extend(below.map(|name| format!("{command} {name}")));
        seen += 1;
    }
    assert!(seen > 20);
}

#[test]
fn a_closed_pipe_is_no_failure() {
    let lab = Lab::start();
    for line in ["completions zsh", "nodes", "agenda", "list --json"] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let outcome = run(lab.command(line).stdout(writer));
        assert_eq!((outcome.code, outcome.stderr.as_str()), (Some(0), ""), "{line}");
    }
}
