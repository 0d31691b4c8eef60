use eridis_devices::Power;
use eridis_engine::{OutageKind, PowerState, ReservationId, Seconds};
use eridis_manager::machine::*;

use super::rig::*;

const HALT: Call = Call::Halt(Sleep { alarm: None, test: None });

fn aside() -> Option<eridis_engine::Outage> {
    Some(super::rig::outage(OutageKind::Drained, "repairs".into()))
}

fn cleaning(failed: bool) -> Option<Cleaning> {
    Some(Cleaning { detail: "a GPU is busy".into(), failed })
}

#[test]
fn each_guard_keeps_a_node_on_and_says_why() {
    type Guard = fn(&mut Rig);
    let guards: [(&str, _, Guard); 10] = [
        ("no agent", BMC, |rig| rig.facts.has_agent = false),
        ("agent is silent", BMC, |rig| rig.agent_runs = false),
        ("in use: a login", BMC, |rig| rig.inside.in_use = Some("a login".into())),
        ("paused", BMC, |rig| rig.facts.ban = Some("paused")),
        ("set aside", BMC, |rig| rig.facts.aside = aside()),
        ("clean-up is not done", BMC, |rig| rig.inside.cleaning = cleaning(false)),
        ("not ended the last booking", BMC, |rig| rig.inside.open = Some(vec![ReservationId(1)])),
        ("switch cannot be read", BMC, |rig| rig.lie = Some(Err("wrong password".into()))),
        ("eridis power test", WOL, |rig| rig.facts.wake_tested = false),
        ("--allow-shutdown", STRIP, |rig| rig.inside.may_shut_down = false),
    ];
    for (why, abilities, guard) in guards {
        let mut rig = Rig::new(Driver { force_off: true, ..driver(abilities) });
        guard(&mut rig);
        rig.sleep_for(TIMEOUT / 2);
        assert_eq!(rig.ordered(), [], "{why}");
        assert_eq!((rig.facts.planned, rig.facts.may_sleep), (PowerState::On, false), "{why}");
        assert!(rig.node.condition().kept_on.as_ref().unwrap().contains(why), "{why}");
    }
}

#[test]
fn a_booking_or_a_login_during_the_last_check_stops_the_shutdown() {
    let changes: [fn(&mut Rig); 3] = [
        |rig| rig.book(1, false),
        |rig| rig.inside.in_use = Some("a login".into()),
        |rig| rig.facts.ban = Some("paused"),
    ];
    for change in changes {
        let mut rig = Rig::new(driver(BMC));
        rig.sleep_for(1);
        assert!(matches!(rig.actions.last(), Some((_, Action::Call(Call::Check(_))))));
        change(&mut rig);
        rig.pass(TIMEOUT);
        assert_eq!(rig.ordered(), []);
    }
}

#[test]
fn dropped_orders_are_sent_again() {
    let mut rig = Rig::new(driver(BMC));
    rig.drops = 2;
    rig.sleep_for(TIMEOUT);
    assert_eq!((rig.ordered(), rig.presence()), (vec![Call::ShutDown; 3], Presence::Asleep));
    rig.actions.clear();
    rig.drops = 2;
    rig.book(1, true);
    rig.pass(TIMEOUT);
    assert_eq!((rig.ordered(), rig.is_ready()), (vec![Call::Wake; 3], true));
}

#[test]
fn power_is_cut_only_after_the_timeout_and_only_if_allowed() {
    for (force_off, login, is_cut) in
        [(false, false, false), (true, false, true), (true, true, false)]
    {
        let mut rig = Rig::new(Driver { force_off, ..driver(BMC) });
        rig.drops = 5;
        rig.sleep_for(TIMEOUT - 1);
        assert_eq!(rig.ordered(), [Call::ShutDown; 5]);
        rig.inside.in_use = login.then(|| "a login".into());
        rig.pass(TIMEOUT);
        assert_eq!(rig.ordered()[5..], [Call::Cut][..is_cut.into()]);
        assert_eq!((rig.powered, rig.facts.planned == PowerState::On), (!is_cut, !is_cut));
        assert_eq!(rig.aside(), "");
    }
}

#[test]
fn a_shutdown_that_hangs_sets_the_node_aside() {
    let mut rig = Rig::new(driver(BMC));
    rig.drops = 1;
    rig.sleep_for(5);
    rig.agent_runs = false;
    rig.pass(TIMEOUT);
    assert_eq!(rig.ordered(), [Call::ShutDown]);
    assert!(rig.aside().contains("still on 10m"), "{}", rig.aside());
}

#[test]
fn a_strip_cuts_once_the_shutdown_has_had_its_time_also_across_a_restart() {
    for restarts in [false, true] {
        let mut rig = Rig::new(driver(STRIP));
        rig.sleep_for(30);
        if restarts {
            rig.restart();
        }
        rig.book(1, true);
        rig.pass(TIMEOUT);
        assert_eq!(rig.ordered(), [HALT, Call::Cut, Call::Wake]);
        assert!(rig.orders()[1].0 - rig.orders()[0].0 >= 120 && rig.is_ready());
    }
}

#[test]
fn ready_is_the_best_word_that_there_is() {
    for (has_agent, probed, evidence, takes) in [
        (true, true, "its agent answers", 180),
        (false, true, "its address answers", 180),
        (false, false, "its switch says on", BOOT),
    ] {
        let mut rig = Rig::asleep(Driver { probed, ..driver(BMC) });
        (rig.facts.has_agent, rig.facts.report) = (has_agent, None);
        rig.book(1, true);
        rig.pass(2);
        rig.up_at = rig.facts.now + Seconds(180);
        rig.pass(takes - 2);
        assert_eq!((rig.is_ready(), rig.presence()), (false, Presence::Waking), "{evidence}");
        rig.pass(6);
        assert!(rig.is_ready() && rig.node.condition().detail.starts_with(evidence), "{evidence}");
        assert_eq!(rig.ordered(), [Call::Wake]);
    }
}

#[test]
fn a_node_that_nothing_can_see_is_woken_for_each_booking() {
    let mut rig = Rig::new(driver(WOL));
    rig.facts.has_agent = false;
    for id in 1..=2 {
        rig.facts.bookings.clear();
        rig.pass(5);
        rig.book(id, true);
        rig.pass(TIMEOUT);
        assert_eq!((rig.ordered(), rig.is_ready()), (vec![Call::Wake; id as usize], true));
    }
}

#[test]
fn a_node_switched_off_by_hand_stays_off_until_someone_wants_it() {
    let ways_back: [fn(&mut Rig); 2] =
        [|rig| rig.switch_by_hand(true), |rig| rig.facts.aside = None];
    for way_back in ways_back {
        let mut rig = Rig::new(driver(BMC));
        rig.pass(5);
        rig.switch_by_hand(false);
        rig.book(1, false);
        rig.pass(TIMEOUT);
        rig.restart();
        rig.pass(TIMEOUT);
        assert_eq!(
            (rig.ordered(), rig.aside()),
            (vec![], "it was switched off, but not by Eridis")
        );
        way_back(&mut rig);
        rig.pass(TIMEOUT);
        assert_eq!((rig.presence(), rig.aside()), (Presence::Ready, ""));
    }
}

#[test]
fn a_node_that_is_off_at_first_sight_waits_for_a_booking() {
    let mut rig = Rig::new(driver(BMC));
    rig.switch_by_hand(false);
    rig.pass(2 * TIMEOUT);
    assert_eq!((rig.ordered(), rig.aside(), rig.facts.may_sleep), (vec![], "", true));
    rig.book(1, true);
    rig.pass(TIMEOUT);
    assert!(rig.is_ready());
}

#[test]
fn whoever_switches_a_sleeping_node_on_has_time_to_log_in() {
    for abilities in [BMC, WOL] {
        let mut rig = Rig::asleep(driver(abilities));
        rig.switch_by_hand(true);
        rig.pass(10 * 60);
        assert_eq!((rig.facts.planned, rig.facts.may_sleep), (PowerState::On, false));
        rig.pass(10 * 60);
        assert!(rig.facts.may_sleep);
    }
}

#[test]
fn a_node_lost_to_an_outage_of_its_switch_returns_when_that_is_over() {
    let mut rig = Rig::asleep(driver(BMC));
    (rig.lie, rig.drops) = (Some(Err("no route".into())), 5);
    rig.book(1, true);
    rig.pass(2 * TIMEOUT);
    assert!(rig.aside().starts_with("not ready"));
    (rig.lie, rig.drops) = (None, 0);
    rig.pass(TIMEOUT);
    assert_eq!((rig.aside(), rig.is_ready()), ("", true));
}

#[test]
fn a_sleeping_node_that_is_set_aside_is_not_woken() {
    let mut rig = Rig::asleep(driver(BMC));
    rig.facts.aside = aside();
    rig.book(1, true);
    rig.pass(2 * TIMEOUT);
    assert_eq!(rig.ordered(), []);
}

#[test]
fn a_switch_that_says_off_under_a_running_node_is_shown() {
    let mut rig = Rig::new(driver(BMC));
    rig.lie = Some(Ok(Power::Off));
    rig.sleep_for(TIMEOUT);
    assert!(rig.node.condition().fault.as_ref().unwrap().contains("switch is this node's"));
    assert_eq!(rig.ordered(), []);
}

#[test]
fn a_sleeping_node_that_answers_is_a_logged_fault_unless_it_was_switched_on() {
    for lies in [false, true] {
        let mut rig = Rig::asleep(driver(BMC));
        rig.lie = lies.then_some(Ok(Power::Off));
        rig.switch_by_hand(true);
        rig.up_at = rig.facts.now;
        rig.pass(TIMEOUT);
        let is_fault = |(_, action): &&_| matches!(action, Action::Log(Happening::Fault, _));
        assert_eq!(rig.actions.iter().filter(is_fault).count(), usize::from(lies));
        assert_eq!(rig.presence(), if lies { Presence::NotReady } else { Presence::Ready });
    }
}

#[test]
fn a_cycle_ends_the_hold_on_a_node_that_was_switched_on_by_hand() {
    let mut rig = Rig::asleep(driver(WOL));
    rig.switch_by_hand(true);
    rig.pass(2 * BOOT);
    assert!(rig.node.condition().kept_on.as_ref().unwrap().contains("not by Eridis"));
    rig.book(1, true);
    rig.node.cycle(ReservationId(1), Seconds(10)).unwrap();
    rig.pass(2 * BOOT);
    rig.cycled().unwrap().unwrap();
    rig.facts.bookings.clear();
    rig.pass(1);
    assert_eq!(rig.node.condition().kept_on, None);
}

#[test]
fn a_node_whose_switch_always_says_on_is_set_aside_and_woken_once_restored() {
    let mut rig = Rig::new(driver(BMC));
    rig.lie = Some(Ok(Power::On));
    rig.sleep_for(2 * TIMEOUT);
    assert!(rig.aside().starts_with("still on"));
    rig.facts.aside = None;
    rig.book(1, true);
    rig.pass(TIMEOUT);
    assert_eq!((rig.ordered(), rig.is_ready()), (vec![Call::ShutDown, Call::Wake], true));
}

#[test]
fn an_unhealthy_node_keeps_running_work_and_returns_by_itself() {
    for driver in [Some(driver(BMC)), None] {
        let mut rig = Rig::new(driver);
        rig.pass(5);
        rig.book(1, true);
        rig.pass(5);
        rig.inside.fault = Some("a GPU is missing".into());
        rig.restart();
        rig.pass(2 * TIMEOUT);
        // That kind moves nothing until the owner agrees.
        assert_eq!(rig.facts.aside.as_ref().map(|aside| aside.kind), Some(OutageKind::Failed));
        rig.book(2, true);
        rig.pass(1);
        assert_eq!(rig.aside(), "unhealthy: a GPU is missing");
        rig.inside.fault = None;
        rig.pass(20);
        assert_eq!(rig.aside(), "");

        rig.facts.aside = aside();
        rig.pass(TIMEOUT);
        assert_eq!(rig.aside(), "repairs");
    }
}

#[test]
fn a_node_is_handed_on_only_once_its_clean_up_is_confirmed() {
    type Handover = fn(&mut Rig);
    let handovers: [(&str, Handover); 4] = [
        ("", |rig| rig.inside.open = Some(vec![ReservationId(2)])),
        ("its agent is silent", |rig| rig.agent_runs = false),
        ("its clean-up is not done: a GPU is busy", |rig| rig.inside.cleaning = cleaning(false)),
        ("its clean-up failed: a GPU is busy", |rig| rig.inside.cleaning = cleaning(true)),
    ];
    for (aside, handover) in handovers {
        let mut rig = Rig::new(None);
        rig.inside.open = Some(vec![ReservationId(1)]);
        rig.book(1, true);
        rig.pass(5);
        rig.book(2, true);
        rig.pass(20);
        assert!(!rig.is_ready());
        handover(&mut rig);
        rig.pass(TIMEOUT);
        assert_eq!((rig.aside(), rig.is_ready()), (aside, aside.is_empty()));
    }
}

#[test]
fn a_stopped_agent_on_an_observed_node_stops_no_booking() {
    let mut rig = Rig::new(None);
    rig.pass(5);
    rig.agent_runs = false;
    rig.book(1, true);
    rig.pass(2 * TIMEOUT);
    assert_eq!((rig.is_ready(), rig.aside(), rig.presence()), (true, "", Presence::NotReady));
}

#[test]
fn a_cycle_gives_its_four_instants_or_says_why_not() {
    let cycle = |change: fn(&mut Rig)| {
        let mut rig = Rig::new(driver(WOL));
        rig.facts.wake_tested = false;
        rig.book(1, true);
        rig.pass(5);
        change(&mut rig);
        rig.node.cycle(ReservationId(1), Seconds(30)).unwrap();
        rig.pass(2 * TIMEOUT);
        rig.cycled().unwrap()
    };
    let Cycle { stopping, off, booting, on } = cycle(|_| {}).unwrap();
    assert_eq!(
        [off - stopping, booting - off, on - booting],
        [SHUTDOWN, 30, BOOT + 1].map(Seconds)
    );
    assert!(cycle(|rig| rig.drops = 9).unwrap_err().contains("not ready 10m after it was woken"));
    assert_eq!(cycle(|rig| rig.facts.ban = Some("paused")).unwrap_err(), "paused");
    assert_eq!(
        cycle(|rig| rig.inside.in_use = Some("ssh".into())).unwrap_err(),
        "it is in use: ssh"
    );
    assert_eq!(cycle(|rig| rig.book(2, true)).unwrap_err(), "reservation 1 no longer has it");
}

#[test]
fn a_cycle_through_the_switch_of_another_machine_fails() {
    let mut rig = Rig::new(driver(BMC));
    rig.book(1, true);
    rig.pass(5);
    rig.node.cycle(ReservationId(1), Seconds(30)).unwrap();
    rig.drops = 2;
    rig.pass(5);
    rig.lie = Some(Ok(Power::Off));
    rig.pass(40);
    rig.lie = None;
    rig.pass(TIMEOUT);
    let why = rig.cycled().unwrap().unwrap_err();
    assert!(why.contains("its agent ran on throughout"), "{why}");
}
