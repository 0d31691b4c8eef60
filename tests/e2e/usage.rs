//! What holds for every command.

use crate::harness::{eridis, run};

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
    run(&mut eridis("frobnicate")).fails(2, "frobnicate");
}
