//! Seeded random histories under random rules.

use std::sync::Arc;

use fastrand::Rng;

use super::oracle::highest;
use super::*;

const MEASURES: [(Measure, i64, i64); 7] = [
    (Measure::Duration, HOUR, 8 * HOUR),
    (Measure::Horizon, DAY, 5 * DAY),
    (Measure::Nodes, 1, 5),
    (Measure::Gpus, 1, 6),
    (Measure::NodeHours, 4, 40),
    (Measure::GpuHours, 4, 30),
    (Measure::Energy, 1_000, 12_000),
];
const THRESHOLD: i64 = 5 * HOUR;

fn random_rule(rng: &mut Rng) -> Rule {
    let limits = rng.choose_multiple(MEASURES, 2).into_iter();
    let limits: Vec<_> =
        limits.map(|(measure, least, most)| (measure, rng.i64(least..=most))).collect();
    let whens = [None, None, Some(When::During("day".into())), Some(When::Outside("day".into()))];
    Rule {
        per: rng.choice([Per::User, Per::Project, Per::Site]).unwrap(),
        every: rng.choice([Cycle::Day, Cycle::Week]).unwrap(),
        when: rng.choice(whens).unwrap(),
        ..rule(&limits)
    }
}

/// Four plain nodes, and three that have GPUs and draw more.
fn mixed_site(policy: Policy) -> Site {
    let mut site = site(4, policy);
    site.profiles.insert("big".into(), Profile { full: Milliwatts::from_watts(600.0), ..taurus() });
    site.groups.push_mut(group("g", 3, "big")).capacity.gpus = 2;
    site.limits.horizon = Seconds(20 * DAY);
    site
}

fn random_lab(rng: &mut Rng) -> Lab {
    let mut rules: Vec<_> = (0..rng.u8(1..=3)).map(|_| random_rule(rng)).collect();
    rules.push(Rule { asks_lead: true, ..rule(&[(Measure::Duration, THRESHOLD)]) });
    let mut site = shared(mixed_site(Policy::Green), rules);
    site.cleanup = Seconds(rng.i64(0..2) * 300);
    site.sharing.holidays.insert(Holiday { year: Some(1970), month: 1, day: rng.i8(1..8) });
    let cap =
        PowerCap { power: Milliwatts::from_watts(rng.i32(1_200..2_400).into()), ..<_>::default() };
    site.caps.extend(rng.bool().then_some(cap));
    site.sharing.hook = rng.bool().then(|| "spare".into());
    let project = site.sharing.projects.get_mut("p").unwrap();
    (project.nodes, project.admits_best_effort) = (vec!["n4".into()], rng.bool());
    let mut lab = open(site);
    lab.state.set_hook(Arc::new(SparesFirstNode));
    link_lyon(&mut lab);
    lab
}

fn random_timing(rng: &mut Rng, lab: &Lab, duration: Seconds) -> Timing {
    let start = lab.now + Seconds(rng.i64(0..120) * 900);
    match rng.u8(..3) {
        0 => Timing::At(start),
        1 => Timing::Earliest { after: Some(start) },
        _ => Timing::Window { after: Some(start), by: start + duration + Seconds(rng.i64(0..DAY)) },
    }
}

fn random_slice(rng: &mut Rng) -> Amount {
    Amount { cores: rng.u32(1..=8), gpus: rng.u32(0..=2), ..<_>::default() }
}

fn random_terms(rng: &mut Rng, lab: &Lab) -> Terms {
    let duration = Seconds(rng.i64(1..=28) * 900);
    let mut terms =
        Terms::new(Size::Nodes(rng.u32(1..=3)), duration, random_timing(rng, lab, duration));
    terms.movable = rng.bool();
    match rng.u8(..10) {
        0 | 1 => terms.size = Size::Slice(random_slice(rng)),
        2 => terms.up_to = Some(7),
        3 => terms.best_effort = true,
        4 => terms.waits = true,
        5 => terms.pieces_of = Some(Seconds(900)),
        _ => {}
    }
    terms
}

fn random_change(rng: &mut Rng, lab: &Lab, booking: &Reservation) -> Change {
    let some_nodes = |rng: &mut Rng| (0..rng.u8(1..=2)).map(|_| NodeId(rng.u32(..7))).collect();
    match rng.u8(..12) {
        0 => rng.choice([Change::Cancel, Change::Release]).unwrap(),
        1 => Change::Confirm,
        2 => rng.choice([Change::Confirm, Change::ReplaceNodes]).unwrap(),
        3..6 => Change::EndAt(booking.interval().end + Seconds(rng.i64(-4..20) * 900)),
        6 => Change::Resize(Resize::Nodes(rng.u32(1..=5))),
        7 => Change::Resize(Resize::Add(some_nodes(rng))),
        8 => Change::Resize(Resize::Slice(random_slice(rng))),
        9 => Change::Move { timing: None, onto: Some(some_nodes(rng)) },
        _ => Change::Move {
            timing: Some(random_timing(rng, lab, booking.placement.length())),
            onto: None,
        },
    }
}

/// Any of these may well be refused. Says whether a limit was the cause.
fn stir(rng: &mut Rng, lab: &mut Lab) -> bool {
    let live: Vec<_> = lab.state.reservations(ReservationId(0)).cloned().collect();
    let actor = rng.choice([user("a"), user("b"), user("c"), Actor::Peer("lyon".into())]).unwrap();
    let (actor, command) = match (rng.u8(..16), rng.choice(live)) {
        (0 | 1, _) => {
            lab.run_until(lab.now.0 + rng.i64(0..5 * HOUR));
            return false;
        }
        (2, _) => (actor, daily(random_terms(rng, lab), Some(rng.u32(2..5)))),
        (3, _) => {
            let kind = rng.choice([OutageKind::Unready, OutageKind::Broken]).unwrap();
            let during = Interval::lasting(lab.now + Seconds(rng.i64(1..DAY)), Seconds::HOUR);
            let change = match rng.u8(..4) {
                0 => NodeChange::SetAside { kind, reason: "it failed".into() },
                1 => NodeChange::Maintain { reason: "new fans".into(), during },
                _ => NodeChange::Restore,
            };
            (Actor::System, Command::Nodes { nodes: NodeId(rng.u32(..7)).into(), change })
        }
        (4, Some(booking)) => {
            (user("lead"), Command::Change { id: booking.id, change: Change::Approve })
        }
        (5..11, Some(booking)) => {
            let owner =
                peer_of(&booking.owner).map_or(user(&booking.owner), |it| Actor::Peer(it.into()));
            (owner, Command::Change { id: booking.id, change: random_change(rng, lab, &booking) })
        }
        _ => {
            let on_offer =
                if rng.u8(..4) == 0 { OnOffer::Hold } else { OnOffer::ConfirmEvenIfLate };
            (actor, Command::Reserve { terms: random_terms(rng, lab), on_offer, request_id: None })
        }
    };
    let outcome = lab.run(&actor, command);
    lab.run_until(lab.now.0);
    matches!(outcome, Err(Refusal::OverLimit(_)))
}

fn past_limit(lab: &Lab) -> Option<String> {
    let mut rules = lab.state.site().sharing.rules.values().filter(|rule| !rule.asks_lead);
    rules.find_map(|rule| {
        rule.limits.iter().find_map(|(&measure, &most)| {
            let highest = highest(lab, rule, measure);
            (highest > measure.in_units(most) + 1e-6)
                .then(|| format!("{measure} is {highest}: {rule:?}"))
        })
    })
}

fn check(lab: &Lab, place: &str) {
    let sharing = &lab.state.site().sharing;
    let latest = &lab.log[lab.log.len().saturating_sub(6)..];
    assert_eq!(past_limit(lab), None, "{place}, after {latest:?}");
    // A node that goes out of service gets no more orders, so it may stay on.
    let out: NodeSet = lab.state.outages().iter().map(|outage| &outage.nodes).collect();
    let unswitched = Milliwatts::from_watts(120.0) * out.len();
    for capped in lab.state.inventory().caps() {
        let ahead = Interval::lasting(lab.now, Seconds(20 * DAY));
        let plan = lab.state.planned_draw(lab.now, capped, ahead);
        let over = plan.iter().find(|it| Some(it.draw - unswitched) > it.cap);
        assert_eq!(
            over.map(|it| (it.interval, it.draw, it.cap)),
            None,
            "{place}, after {latest:?}"
        );
    }
    for booking in lab.state.reservations(ReservationId(0)) {
        let Reservation { terms, placement, .. } = booking;
        let may_borrow = terms.best_effort && sharing.projects["p"].admits_best_effort;
        let is_confirmed = booking.hold_until.is_none() && booking.status != Status::Waiting;
        let is_approved = booking.approval.as_ref().is_some_and(|it| it.by.is_some());
        assert!(
            terms.project.is_some() || may_borrow || !booking.nodes().contains(NodeId(3)),
            "{place}"
        );
        assert!(placement.length().0 <= THRESHOLD || is_approved || !is_confirmed, "{place}");
        assert!(sharing.hook.is_none() || SparesFirstNode::allows(placement), "{place}");
    }
}

#[test]
fn no_operations_take_anyone_past_a_limit_a_budget_or_the_power_cap() {
    let (mut refused, mut booked) = (0, 0);
    // The last one moves a booking beside a best-effort one that was out of the way.
    for seed in seeds(120).chain([1872]) {
        let rng = &mut Rng::with_seed(seed);
        let mut lab = random_lab(rng);
        for step in 0..80 {
            refused += usize::from(stir(rng, &mut lab));
            check(&lab, &format!("seed {seed}, step {step}"));
        }
        booked += lab.log.iter().filter(|(_, event)| matches!(event, Event::Booked(_))).count();
        for name in ["a", "c", "@lyon"] {
            let gauges = |state: &State| state.gauges_of_user(lab.now, &name.into());
            assert_eq!(gauges(&lab.state), gauges(&lab.restarted()), "seed {seed}");
        }
    }
    assert!(refused > 100 && booked > 400, "{refused} refused, {booked} booked");
}

#[test]
fn a_booking_at_every_limit_can_still_be_moved() {
    for seed in seeds(60) {
        let rng = &mut Rng::with_seed(seed);
        let (nodes, hours) = (rng.i64(1..=2), rng.i64(1..=6));
        let exact = rule(&[
            (Measure::Duration, hours * HOUR),
            (Measure::Nodes, nodes),
            (Measure::Gpus, 2 * nodes),
            (Measure::NodeHours, nodes * hours),
            (Measure::GpuHours, 2 * nodes * hours),
            (Measure::Energy, 600 * nodes * hours),
        ]);
        let per = rng.choice([Per::User, Per::Project, Per::Site]).unwrap();
        let mut lab = open(shared(mixed_site(Policy::Green), [Rule { per, ..exact }]));
        let booked = lab.book(lab.on("g1,g2,g3", at(nodes as u32, DAY, hours * HOUR))).unwrap();
        assert_eq!(reason(lab.book(at(1, 2 * DAY, 60))), "OVER_BUDGET");
        for _ in 0..4 {
            let start = span(&lab[&booked]).0 + rng.i64(-4 * HOUR..DAY);
            lab.change(&booked, move_to(start)).unwrap();
            assert_eq!(span(&lab[&booked]).0, start, "seed {seed}");
        }
        let lost = lab.names(&lab[&booked].nodes().lowest(1));
        lab.tell(
            &lost,
            NodeChange::SetAside { kind: OutageKind::Unready, reason: "it failed".into() },
        );
        assert!(!lab.names(&lab[&booked].nodes()).contains(&lost), "seed {seed}");
    }
}

#[test]
fn a_request_gets_the_first_start_that_the_rules_allow() {
    for seed in seeds(60) {
        let rng = &mut Rng::with_seed(seed);
        let rules: Vec<_> = (0..3).map(|_| random_rule(rng)).collect();
        let mut site = shared(site(6, Policy::AlwaysOn), rules);
        site.limits.horizon = Seconds(12 * DAY);
        let mut lab = open(site);
        for _ in 0..10 {
            let (nodes, length) = (rng.u32(1..=3), rng.i64(1..8 * HOUR));
            let before = lab.state.clone();
            let first = lab.book(soon(nodes, length)).map_or(12 * DAY - length, |it| span(&it).0);
            assert_eq!(past_limit(&lab), None, "seed {seed}");
            // An operator is bound by no rule, so the oracle alone judges the earlier starts.
            let earlier = (0..6).map(|_| rng.i64(0..=first) - 1).chain([first - 1]);
            for start in earlier.filter(|&start| start >= 0) {
                let mut trial = Lab {
                    state: before.clone(),
                    now: lab.now,
                    log: Vec::new(),
                    closed: Vec::new(),
                };
                let terms = Terms { owner: Some("a".into()), ..at(nodes, start, length) };
                let reserve =
                    Command::Reserve { terms, on_offer: OnOffer::Confirm, request_id: None };
                let is_barred =
                    trial.run(&Actor::System, reserve).is_err() || past_limit(&trial).is_some();
                assert!(is_barred, "seed {seed}: {start} would do, and it got {first}");
            }
        }
    }
}
