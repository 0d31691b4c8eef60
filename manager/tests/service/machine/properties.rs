//! Whatever the plan, the devices and the people do.

use std::collections::BTreeSet;

use eridis_devices::{Abilities, Power};
use eridis_engine::{OutageKind, PowerState, Seconds, Time};
use eridis_manager::machine::*;
use fastrand::Rng;

use super::rig::*;

fn disturb(rig: &mut Rig, rng: &mut Rng) {
    let is_rare = rng.u8(..4) == 0;
    match rng.u8(..16) {
        0..=3 => (rig.facts.planned, rig.facts.bookings) = (PowerState::Off, Vec::new()),
        4 => rig.book(rng.u64(1..4), rng.bool()),
        // The machine does not even trust the plan to keep a booked node on.
        5 => rig.facts.planned = PowerState::Off,
        6 => rig.inside.in_use = is_rare.then(|| "a login".into()),
        7 => rig.agent_runs = !is_rare,
        8 => rig.facts.ban = is_rare.then_some("paused"),
        9 => {
            let aside = super::rig::outage(OutageKind::Drained, "repairs".into());
            rig.facts.aside = is_rare.then_some(aside);
        }
        10 => rig.drops = rng.u32(..8),
        11 => {
            let lies = [Ok(Power::On), Ok(Power::Off), Err("no answer".into())];
            rig.lie = rng.choice(lies).filter(|_| is_rare);
        }
        12 => rig.delay = if is_rare { rng.i64(0..30) } else { 0 },
        13 => rig.switch_by_hand(!is_rare),
        14 => {
            let cleaning = Cleaning { detail: "a process".into(), failed: rng.bool() };
            rig.inside.cleaning = is_rare.then_some(cleaning);
        }
        _ => rig.restart(),
    }
}

fn random_rig(rng: &mut Rng) -> (Rig, Driver) {
    let unread = Abilities { read: false, ..BMC };
    let abilities = rng.choice([BMC, STRIP, WOL, unread]).unwrap();
    let driver = Driver { force_off: rng.bool(), probed: rng.bool(), ..driver(abilities) };
    let mut rig = Rig::new(driver);
    rig.facts.has_agent = rng.u8(..8) > 0;
    rig.wakes.per_minute = Some(1);
    (rig, driver)
}

#[test]
fn never_switches_off_a_node_that_is_in_use_silent_or_booked() {
    let mut met = BTreeSet::new();
    for seed in 0..300 {
        let mut rng = Rng::with_seed(seed);
        let (mut rig, driver) = random_rig(&mut rng);
        let (mut told_at, mut woken_at) = (None, Time::LONG_AGO);
        for _ in 0..5_000 {
            if rng.u8(..60) == 0 {
                disturb(&mut rig, &mut rng);
            }
            let actions = rig.tick();
            let (facts, now) = (&rig.facts, rig.facts.now);
            let unused = facts.report.as_ref().is_none_or(|report| report.in_use.is_none());
            let answers = facts.report.as_ref().is_some_and(|report| report.live);
            let allowed = facts.ban.is_none() && facts.aside.is_none() && unused;
            let free = facts.bookings.is_empty() && facts.planned == PowerState::Off;
            let just_checked = rig.cleared_at == Some(now);
            for action in &actions {
                let (kind, is_right) = match action {
                    Action::Call(Call::ShutDown | Call::Halt(_)) => {
                        told_at.get_or_insert(now);
                        let clean = rig.inside.cleaning.is_none();
                        ("graceful", allowed && free && answers && just_checked && clean)
                    }
                    Action::Call(Call::Cut) => {
                        let waited = now - told_at.expect("graceful comes first");
                        let halted =
                            driver.abilities == STRIP && !answers && waited >= Seconds(120);
                        let forced = driver.force_off && waited >= driver.timeout && free;
                        let kind = if halted { "outlet" } else { "forced" };
                        (kind, allowed && (halted || forced) && (just_checked || !answers))
                    }
                    Action::Call(Call::Wake) => {
                        let waited = now - std::mem::replace(&mut woken_at, now);
                        ("wake", facts.aside.is_none() && waited >= Seconds::MINUTE)
                    }
                    Action::Log(Happening::On | Happening::Off, _) => {
                        told_at = None;
                        continue;
                    }
                    _ => continue,
                };
                assert!(is_right, "seed {seed}: {action:?} at {} by {:?}", now.0, rig.node);
                met.insert(kind);
            }
            rig.carry_out(actions);
        }
    }
    assert_eq!(met, ["forced", "graceful", "outlet", "wake"].into());
}

#[test]
fn once_all_is_well_a_booked_node_is_ready_or_set_aside() {
    for seed in 0..300 {
        let mut rng = Rng::with_seed(seed);
        let (mut rig, _) = random_rig(&mut rng);
        for _ in 0..20 {
            disturb(&mut rig, &mut rng);
            rig.pass(rng.i64(0..200));
        }
        (rig.drops, rig.lie, rig.delay, rig.agent_runs, rig.facts.ban) = (0, None, 0, true, None);
        rig.inside.cleaning = None;
        // A node that was on its way down when the booking began would rightly keep it.
        rig.facts.bookings.clear();
        rig.facts.planned = PowerState::On;
        rig.pass(SHUTDOWN + 30);
        rig.book(9, true);
        rig.pass(4 * TIMEOUT);
        assert!(rig.is_ready() || rig.facts.aside.is_some(), "seed {seed}: {:?}", rig.node);
    }
}
