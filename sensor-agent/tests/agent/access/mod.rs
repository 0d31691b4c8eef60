//! When people are let in and put out. What that does to a real system is tested end to end.

mod node;
mod pieces;

use eridis_proto::account::made_for;
use eridis_proto::v1::GrantPhase::{Cleaning, Open, Preparing, Waiting};
use eridis_proto::v1::{Amount, Grant, Grants, TaskGrant};
use eridis_sensor_agent::access::Hook;

use self::node::{Node, grant};

const NOTHING: [&str; 0] = [];

fn slice(cores: u32, gpus: u32, grant: Grant) -> Grant {
    Grant { slice: Some(Amount { cores, gpus, ..Amount::default() }), ..grant }
}

#[test]
fn one_is_out_before_the_next_is_in_and_the_next_does_not_fail() {
    let mut node = Node::with_hooks(&[(Hook::End, 20, true)]);
    let next = grant("B", "ben", 100, 200);
    node.hear(&[grant("A", "ana", 10, 100), next.clone()]);
    node.run_until(100);
    node.hear(&[next]);
    node.run_until(119);
    assert_eq!(
        [node.phase("A"), node.phase("B")],
        [Some((Cleaning, false)), Some((Waiting, false))]
    );
    node.run_until(130);
    let expected = ["10: ana in A", "100: ana out of A", "100: end hook of A", "120: ben in B"];
    assert_eq!(node.done(), expected);
}

#[test]
fn without_a_manager_a_booking_ends_and_the_node_waits_for_its_clean_up() {
    let mut node = Node::new();
    node.hear(&[grant("A", "ana", 0, 100), grant("B", "ana", 100, 900)]);
    node.world().unkillable = true;
    node.run_until(300);
    assert_eq!(
        [node.phase("A"), node.phase("B")],
        [Some((Cleaning, true)), Some((Waiting, false))]
    );
    assert!(node.status.grants[0].detail.contains("processes of ana"));
    assert!(node.world().gate.is_empty());

    node.world().unkillable = false;
    node.run_until(1000);
    let expected = ["0: ana in A", "353: ana out of A", "353: ana in B", "903: ana out of B"];
    assert_eq!(node.done(), expected);
    assert_eq!(node.status.grants, []);
}

#[test]
fn a_cancellation_undoes_as_much_as_was_done() {
    for (cancelled_at, expected) in [
        (5, &[][..]),
        (12, &["10: start hook of A", "12: end hook of A"]),
        (20, &["10: start hook of A", "15: ana in A", "20: ana out of A", "20: end hook of A"]),
    ] {
        let mut node = Node::with_hooks(&[(Hook::Start, 5, true), (Hook::End, 1, true)]);
        node.hear(&[grant("A", "ana", 10, 100)]);
        node.run_until(cancelled_at);
        node.hear(&[]);
        node.run_until(200);
        assert_eq!(node.done(), expected);
    }
}

#[test]
fn a_restored_manager_ends_neither_a_booking_nor_an_extension_that_it_lacks() {
    for known in [vec![], vec![grant("A", "ana", 0, 50)]] {
        let mut node = Node::new();
        node.hear(&[grant("A", "ana", 0, 100)]);
        node.run_until(20);
        node.hear_all(Grants { grants: known, incomplete: true, ..Grants::default() });
        node.run_until(300);
        node.hear(&[]);
        assert_eq!(node.done(), ["0: ana in A", "300: ana out of A"]);
    }
}

#[test]
fn an_extension_in_the_last_second_ends_nothing() {
    for (heard_at, clock_error) in [(99, 0), (101, 0), (99, 30)] {
        let mut node = Node::with_hooks(&[(Hook::Start, 0, true)]);
        node.clock_error = clock_error;
        node.hear(&[grant("A", "ana", 0, 100)]);
        node.run_until(heard_at);
        node.hear(&[grant("A", "ana", 0, 200)]);
        node.run_until(300);
        assert_eq!(node.done(), ["0: start hook of A", "0: ana in A", "203: ana out of A"]);
    }
}

#[test]
fn a_task_gets_no_grace_at_the_cost_of_the_next_booking() {
    let whole = grant("B", "ben", 100, 200);
    for (next, is_told) in [(slice(4, 0, whole.clone()), true), (whole, false)] {
        let task = |overdue| Grant {
            task: Some(TaskGrant { run: "run".into(), overdue, ..<_>::default() }),
            ..slice(1, 0, grant("A", "ana", 0, 100))
        };
        let mut node = Node::new();
        node.hear(&[task(false), next.clone()]);
        node.run_until(100);
        if is_told {
            node.hear(&[task(true), next]);
        }
        node.run_until(110);
        assert_eq!(node.done(), ["0: ana in A", "100: ana out of A", "100: ben in B"]);
    }
}

#[test]
fn teammates_come_and_go_and_one_bad_account_keeps_nobody_else_out() {
    let mut node = Node::new();
    node.hear(&[grant("A", "ana root ben", 0, 100)]);
    node.run_until(20);
    assert_eq!(node.phase("A"), Some((Open, true)));
    assert!(node.status.grants[0].detail.contains("cannot let root in"));
    assert!(!node.status.grants[0].owner_shut_out);
    node.hear(&[grant("A", "ana cy", 0, 100)]);
    assert_eq!(node.done(), ["0: ana in A", "0: ben in A", "20: ben out of A", "20: cy in A"]);
    assert_eq!(node.phase("A"), Some((Open, false)));
}

#[test]
fn deployment_runs_from_the_prepare_time_and_the_command_at_the_start() {
    for (takes, start) in [(30, 100), (70, 120)] {
        let mut node = Node::with_hooks(&[(Hook::Deploy, takes, true)]);
        node.hear(&[Grant {
            prepare_at: grant("A", "ana", 50, 200).start,
            environment: "cuda".into(),
            command: vec!["train".into()],
            ..grant("A", "ana", 100, 200)
        }]);
        node.run_until(150);
        let (command, login) =
            (format!("{start}: command of A as ana"), format!("{start}: ana in A"));
        assert_eq!(node.done(), ["50: deploy hook of A", &command, &login]);
    }
}

#[test]
fn an_environment_without_a_deploy_hook_lets_nobody_in() {
    let mut node = Node::new();
    node.hear(&[Grant { environment: "cuda".into(), ..grant("A", "ana", 0, 200) }]);
    node.run_until(50);
    assert_eq!((node.phase("A"), node.done()), (Some((Preparing, true)), vec![]));
    assert!(node.status.grants[0].detail.contains("--deploy-hook"));
}

#[test]
fn a_hook_that_fails_is_tried_again_until_it_is_repaired() {
    let mut node = Node::with_hooks(&[(Hook::Start, 0, false)]);
    node.hear(&[grant("A", "ana", 0, 200)]);
    node.run_until(9);
    assert_eq!(node.phase("A"), Some((Preparing, false)));
    node.run_until(10);
    assert_eq!(node.phase("A"), Some((Preparing, true)));
    node.world().hooks.insert(Hook::Start, (0, true));
    node.run_until(100);
    let attempts = [0, 5, 10, 70].map(|second| format!("{second}: start hook of A"));
    assert_eq!(node.done(), [&attempts[..], &["70: ana in A".into()]].concat());
}

#[test]
fn a_booking_waits_for_its_gpus_to_be_empty() {
    let mut node = Node::new();
    node.world().gpu_in_use = true;
    node.hear(&[grant("A", "ana", 0, 200)]);
    node.run_until(100);
    assert_eq!(node.phase("A"), Some((Waiting, false)));
    node.world().gpu_in_use = false;
    node.run_until(110);
    assert_eq!(node.done(), ["101: ana in A"]);
}

#[test]
fn a_slice_is_given_an_empty_gpu_rather_than_wait_for_a_busy_one() {
    let mut node = Node::new();
    node.world().gpu_in_use = true;
    node.hear(&[slice(1, 1, grant("A", "ana", 0, 200)), slice(1, 1, grant("B", "ben", 0, 200))]);
    assert_eq!([node.phase("A"), node.phase("B")], [Some((Open, false)), Some((Waiting, false))]);
}

#[test]
fn after_a_jump_of_the_clock_nothing_ends_or_begins_until_it_agrees_with_the_manager() {
    for jump in [-3600, 86_400] {
        let mut node = Node::new();
        let grants = [grant("A", "ana", 0, 100), grant("B", "ben", 86_000, 90_000)];
        node.hear(&grants);
        node.clock_error = jump;
        node.run_until(150);
        node.hear(&grants[1..]);
        assert_eq!(node.done(), ["0: ana in A"]);
        assert!(node.status.problem.contains("clock"));
        node.clock_error = 0;
        node.run_until(200);
        assert_eq!((node.done(), &*node.status.problem), (vec!["151: ana out of A".into()], ""));
    }
}

#[test]
fn a_restart_repeats_no_hook_and_ends_the_booking_on_time() {
    let mut node = Node::with_hooks(&[(Hook::Start, 0, true)]);
    node.hear(&[grant("A", "ana", 0, 100)]);
    node.done();
    node.restart();
    node.run_until(100);
    assert_eq!(node.done(), NOTHING);
    node.run_until(200);
    assert_eq!(node.done(), ["103: ana out of A"]);
}

#[test]
fn an_agent_that_returns_after_the_end_first_gives_the_manager_time_to_speak() {
    for (heard, expected) in [
        (Some(vec![grant("A", "ana", 0, 200)]), "203: ana out of A"),
        (Some(vec![]), "155: ana out of A"),
        (None, "166: ana out of A"),
    ] {
        let mut node = Node::new();
        node.hear(&[grant("A", "ana", 0, 100)]);
        node.world().second = 150;
        node.restart();
        node.run_until(155);
        heard.inspect(|grants| node.hear(grants));
        node.run_until(300);
        assert_eq!(node.done(), ["0: ana in A", expected]);
    }
}

#[test]
fn an_owner_who_cannot_be_let_in_is_reported_and_the_command_is_given_up() {
    let mut node = Node::new();
    node.hear(&[Grant { command: vec!["train".into()], ..grant("A", "root ben", 0, 100) }]);
    assert!(node.status.grants[0].owner_shut_out);
    node.run_until(20);
    let given_up = "10: no command of A: cannot let root in: root is a system account";
    assert_eq!(node.done(), ["0: ben in A", given_up]);
}

#[test]
fn a_full_disk_keeps_nobody_in() {
    let mut node = Node::new();
    node.hear(&[grant("A", "ana", 0, 100)]);
    node.world().disk_full = true;
    node.run_until(200);
    assert_eq!(node.done(), ["0: ana in A", "103: ana out of A"]);
    assert_eq!(node.status.problem, "the disk is full");
}

#[test]
fn a_grant_that_makes_no_sense_is_reported_and_harms_no_other() {
    let mut node = Node::new();
    node.hear(&[grant("../A", "ana", 0, 100), slice(9, 0, grant("B", "ben", 0, 100))]);
    node.run_until(50);
    assert_eq!((node.phase("B"), node.done()), (Some((Waiting, true)), vec![]));
    assert!(
        node.status.problem.contains("../A") && node.status.grants[0].detail.contains("9 cores")
    );
}

#[test]
fn no_core_or_gpu_ever_has_two_tenants_and_every_booking_gets_its_turn() {
    for seed in 0..50 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut node = Node::with_hooks(&[(Hook::End, random.i64(0..5), true)]);
        let mut grants = Vec::new();
        for start in (0..400).step_by(40) {
            let booking = |id: &str| grant(&format!("{id}{start}"), "ana", start, start + 40);
            let (cores, gpus) = (random.u32(1..5), random.u32(0..3));
            grants.extend(match cores {
                4 => vec![booking("W")],
                _ => {
                    vec![slice(cores, gpus, booking("S")), slice(4 - cores, 2 - gpus, booking("T"))]
                }
            });
        }
        for second in 0..450 {
            if random.u8(0..20) == 0 {
                node.restart();
            }
            node.run_until(second);
            node.hear(&grants);
            let world = node.world();
            let shares = || world.published.iter().filter_map(|tenancy| tenancy.share.as_ref());
            assert!(distinct(shares().flat_map(|share| &share.cores)), "seed {seed}");
            assert!(distinct(shares().flat_map(|share| &share.gpus)), "seed {seed}");
            let whole = world.gate.iter().any(|(_, id)| id.starts_with('W'));
            assert!(!whole || (world.gate.len() == 1 && shares().count() == 0), "seed {seed}");
        }
        let done = node.done();
        let count = |word| done.iter().filter(|event| event.contains(word)).count();
        assert_eq!([count(" in "), count(" out of ")], [grants.len(); 2], "seed {seed}");
    }
}

#[test]
fn users_with_like_names_get_accounts_of_their_own() {
    let long = "a".repeat(63);
    let names = ["ana", "Ana", "a.na", "ana@lab.example", &format!("{long}1"), &format!("{long}2")];
    let accounts = names.map(made_for);
    assert_eq!(accounts[0], "eridis-ana");
    assert!(distinct(accounts.iter()) && accounts.iter().all(|account| account.len() <= 32));
}

fn distinct<T: Ord>(mut items: impl Iterator<Item = T>) -> bool {
    let mut seen = std::collections::BTreeSet::new();
    items.all(|item| seen.insert(item))
}
