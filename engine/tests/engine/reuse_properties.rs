//! Seeded histories of bookings that grow, shrink, move, wait and give way.

use std::collections::BTreeMap;

use eridis_engine::*;
use fastrand::Rng;

use crate::lab::{self, Lab};
use crate::oracle::Node;
use crate::properties::{add_guards, observe, random_site, random_terms};
use crate::revising::{move_to, to};

fn random_change(rng: &mut Rng, lab: &Lab, booking: &Reservation) -> Change {
    let some: NodeSet = lab.state.inventory().nodes().iter().filter(|_| rng.u8(..3) == 0).collect();
    match rng.u8(..10) {
        0..3 => to(rng.u32(1..=4)),
        3 => Change::Resize(Resize::Add(some)),
        4 => Change::Resize(Resize::Slice(Amount { cores: rng.u32(1..4), ..Amount::default() })),
        5 => move_to(lab.now.0 + rng.i64(0..50)),
        6 => Change::Move { timing: None, onto: Some(some) },
        7 => Change::EndAt(booking.interval().end + Seconds(rng.i64(-15..15))),
        8 => Change::Confirm,
        _ => Change::Cancel,
    }
}

fn random_command(rng: &mut Rng, lab: &Lab) -> Command {
    let live: Vec<_> = lab.state.reservations(ReservationId(0)).collect();
    if let Some(booking) = rng.choice(live).filter(|_| rng.bool()) {
        return Command::Change { id: booking.id, change: random_change(rng, lab, booking) };
    }
    let terms = random_terms(rng, lab);
    let terms = Terms {
        best_effort: rng.u8(..3) == 0,
        waits: rng.u8(..4) == 0,
        up_to: Some(4).filter(|_| matches!(terms.size, Size::Nodes(_)) && rng.u8(..4) == 0),
        ..terms
    };
    let on_offer = if rng.u8(..4) == 0 { OnOffer::Hold } else { OnOffer::Confirm };
    Command::Reserve { terms, on_offer, request_id: None }
}

#[test]
fn nothing_is_overbooked_and_only_best_effort_gives_way() {
    let mut counts = BTreeMap::new();
    for seed in lab::seeds(150) {
        let rng = &mut Rng::with_seed(seed);
        let mut site = Site { notice: Seconds(3), ..random_site(rng, Policy::Green) };
        (site.reuse.waiting_hold, site.reuse.best_effort_wakes) = (Seconds(9), seed % 5 > 0);
        if rng.bool() {
            add_guards(rng, &mut site);
        }
        let mut lab = Lab::new(site);
        for step in 0..120 {
            let (command, before) = (random_command(rng, &lab), lab.state.clone());
            let place = format!("seed {seed}, step {step}: {command:?}");
            let decided = lab.state.decide(lab.now, &lab::user("a"), command.clone());
            let restarted = lab.restarted().decide(lab.now, &lab::user("a"), command.clone());
            assert_eq!(decided, restarted, "{place}");
            let subject = lab.run(&lab::user("a"), command).ok().flatten();
            for old in before.reservations(ReservationId(0)).filter(|it| Some(it.id) != subject) {
                let new = lab.get(old.id);
                if !old.terms.best_effort {
                    let size =
                        |it: &Reservation| (it.status, it.interval().length(), it.nodes().len());
                    assert_eq!(size(new), size(old), "{place}");
                } else if old.status == Status::Active {
                    assert!(
                        new.interval().end >= old.interval().end.min(lab.now + Seconds(3)),
                        "{place}"
                    );
                }
            }
            lab.run_until(lab.now.0 + rng.i64(0..6));
            if seed % 3 == 0 && rng.u8(..4) == 0 {
                observe(rng, &mut lab);
            }
            // Reading a node checks its capacity at every second.
            lab.state
                .inventory()
                .nodes()
                .iter()
                .for_each(|it| drop(Node::read(&lab.state, it, lab.now)));
            let claims = lab.state.active().flat_map(|booking| &booking.placement.claims);
            let begun = claims.filter(|claim| claim.interval.start <= lab.now);
            for node in begun.flat_map(|claim| claim.nodes.iter()) {
                assert_eq!(lab.state.power(node, lab.now), PowerState::On, "{place}");
            }
        }
        let mut replayed = State::default();
        for (time, event) in &lab.log {
            replayed.apply(*time, event);
            let kind = match event {
                Event::CutShort { .. } => "gave way",
                Event::GivenBack { .. } => "shrank",
                Event::SlotOffered { .. } => "were offered",
                Event::Moved { cause: Cause::Asked, .. } => "moved",
                _ => continue,
            };
            *counts.entry(kind).or_insert(0) += 1;
        }
        assert_eq!(replayed.checkpoint(), lab.state.checkpoint(), "seed {seed}");
    }
    assert!(counts.len() == 4 && counts.values().all(|&count| count > 10), "{counts:?}");
}
