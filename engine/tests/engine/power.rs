//! When nodes sleep and wake.

use eridis_engine::*;

use crate::lab::*;

#[test]
fn break_even_is_the_papers_ts() {
    assert_eq!(taurus().break_even(), Some(Seconds(214)));
    let cheap_boot = Transition { energy: Millijoules::from_joules(2000.0), ..taurus().boot };
    assert_eq!(Profile { boot: cheap_boot, ..taurus() }.break_even(), Some(Seconds(157)));
    assert_eq!(Profile { off: taurus().idle, ..taurus() }.break_even(), None);
}

#[test]
fn each_policy_sleeps_through_the_gaps_that_it_should() {
    let timer = Policy::Timer { idle_timeout: Seconds(600) };
    for (policy, gap, switches) in [
        (Policy::Green, 213, "1313-n1"),
        (Policy::Green, 214, "1000-n1 1064+n1 1314-n1"),
        (timer, 756, "2456-n1"),
        (timer, 757, "1600-n1 1607+n1 2457-n1"),
        (Policy::AlwaysOn, 5000, ""),
    ] {
        let mut lab = Lab::new(site(1, policy));
        lab.book(at(1, 0, 1000)).unwrap();
        lab.book(at(1, 1000 + gap, 100)).unwrap();
        lab.run_until(9000);
        assert_eq!(lab.switches(), switches, "{policy} with a gap of {gap}");
    }
}

#[test]
fn the_papers_predictor_keeps_a_node_on_after_short_gaps_then_gives_up() {
    for (gap, last_switch) in [(20, 214), (2000, 0)] {
        let mut lab = Lab::new(site(1, Policy::Paper));
        let mut end = 0;
        for _ in 0..8 {
            end = span(&lab.book(at(1, end + gap, 100)).unwrap()).1;
        }
        lab.run_until(99_000);
        assert!(
            lab.switches().ends_with(&format!("{}-n1", end + last_switch)),
            "{}",
            lab.switches()
        );
    }
}

#[test]
fn a_request_during_a_shutdown_waits_for_it_and_for_the_boot() {
    let mut lab = Lab::new(site(1, Policy::Green));
    lab.run_until(3);
    assert_eq!(lab.state.power(NodeId(0), lab.now), PowerState::Stopping);
    assert_eq!(span(&lab.book(soon(1, 60)).unwrap()).0, 157);
    lab.run_until(200);
    assert_eq!(lab.switches(), "0-n1 7+n1");
}

#[test]
fn a_node_with_no_driver_is_never_switched_and_is_used_first() {
    let mut site = site(1, Policy::Green);
    site.groups.push(NodeGroup { power: None, ..group("on", 1, "taurus") });
    let mut lab = Lab::new(site);
    let booked = lab.book(at(1, HOUR, HOUR)).unwrap();
    lab.run_until(9 * HOUR);
    assert_eq!((lab.names(&booked.nodes()), lab.switches()), ("on1".into(), "0-n1".into()));
    assert_eq!(lab.state.next_deadline(lab.now), None);
}

#[test]
fn turning_to_always_on_wakes_what_is_asleep() {
    let mut lab = Lab::new(site(2, Policy::Green));
    lab.run_until(100);
    lab.run(&Actor::System, Command::ApplySite(Box::new(site(2, Policy::AlwaysOn)))).unwrap();
    lab.run_until(HOUR);
    assert_eq!(lab.switches(), "0-n1,n2 100+n1,n2");
}
