//! Power caps, against a sum that knows only the profiles and what the nodes then did.

use eridis_engine::*;
use fastrand::Rng;

use crate::lab::*;

fn cap(watts: f64) -> PowerCap {
    PowerCap { power: Milliwatts::from_watts(watts), ..PowerCap::default() }
}

/// Four nodes that are off. Two at work and two off draw 400 W.
fn capped(caps: Vec<PowerCap>) -> Lab {
    let mut site = Site { caps, ..site(0, Policy::Green) };
    let rack = |name: &str| NodeGroup {
        labels: [("rack".into(), name.into())].into(),
        ..group(name, 2, "taurus")
    };
    site.groups = vec![rack("a"), rack("b")];
    let mut lab = Lab::new(site);
    lab.run_until(600);
    lab
}

#[test]
fn a_request_waits_until_the_cap_has_room() {
    let mut lab = capped(vec![cap(400.0)]);
    let first = lab.book(at(2, HOUR, HOUR)).unwrap();
    let refusal = lab.book(at(1, HOUR, 600)).unwrap_err().to_string();
    for part in
        ["the site would draw 5", "capped at 400 W (power_caps)", "start is 1970-01-01T02:00:00Z"]
    {
        assert!(refusal.contains(part), "{refusal}");
    }
    let next = lab.book(window(2, HOUR, HOUR, 3 * HOUR)).unwrap();
    assert_eq!(
        (next.nodes(), span(&next).0),
        (first.nodes(), 2 * HOUR),
        "back to back, with no boot"
    );
    assert_eq!(reason(lab.book(soon(3, 60))), "POWER_CAP");
}

#[test]
fn a_cap_is_named_to_a_growth_and_to_an_import_and_nobody_waits_for_it_in_vain() {
    let mut lab = capped(vec![PowerCap { until: Some(Time(9 * HOUR)), ..cap(400.0) }]);
    let first = lab.book(at(2, HOUR, HOUR)).unwrap();
    assert_eq!(reason(lab.change(&first, Change::Resize(Resize::Nodes(3)))), "POWER_CAP");
    assert!(lab.book(at(1, HOUR, HOUR)).unwrap_err().in_brief().contains("capped at 400 W"));
    let waiting = |nodes| Terms { waits: true, ..at(nodes, HOUR, HOUR) };
    assert_eq!(reason(lab.book(waiting(3))), "NO_ROOM");
    assert_eq!(lab.book(waiting(2)).unwrap().status, Status::Waiting);
}

#[test]
fn a_boot_counts() {
    let mut lab = capped(vec![cap(400.0)]);
    lab.book(lab.on("a1,a2", at(2, HOUR, HOUR))).unwrap();
    let terms = Terms { timing: Timing::Earliest { after: Some(Time(HOUR)) }, ..soon(2, HOUR) };
    let other = lab.book(lab.on("b1,b2", terms)).unwrap();
    assert_eq!(span(&other).0, 2 * HOUR + 7 + 150, "after the shutdown, and then the boot");
}

#[test]
fn a_full_rack_sends_a_request_to_another() {
    let mut lab = capped(vec![PowerCap { label: Some("rack".into()), ..cap(200.0) }]);
    let booked = lab.book(at(2, HOUR, HOUR)).unwrap();
    let racks: Vec<_> =
        lab.state.inventory().names(&booked.nodes()).map(|it| it[..1].to_owned()).collect();
    assert_eq!(racks, ["a", "b"]);
    assert_eq!(reason(lab.book(soon(3, 60))), "POWER_CAP");
}

#[test]
fn a_cap_applies_only_at_its_dates_and_in_its_period() {
    let dated = PowerCap { from: Some(Time(2 * HOUR)), until: Some(Time(9 * HOUR)), ..cap(400.0) };
    let mut lab = capped(vec![dated]);
    let early = lab.book(at(4, HOUR, 1800)).unwrap();
    assert_eq!(reason(lab.change(&early, Change::EndAt(Time(2 * HOUR)))), "POWER_CAP");
    lab.change(&early, Change::EndAt(Time(2 * HOUR - 7))).unwrap();
    assert_eq!(span(&lab.book(soon(4, 2 * HOUR)).unwrap()).0, 9 * HOUR + 150);

    let mut site = capped(Vec::new()).state.site().clone();
    site.sharing
        .periods
        .insert("day".into(), rules::Period { days: std::array::from_fn(|_| vec![(0, 20 * 60)]) });
    site.caps = vec![PowerCap { period: Some("day".into()), ..cap(400.0) }];
    let mut lab = Lab::new(site);
    lab.run_until(600);
    assert_eq!(span(&lab.book(soon(4, HOUR)).unwrap()).0, 20 * HOUR + 150);
    assert_eq!(reason(lab.book(soon(4, 5 * HOUR))), "POWER_CAP", "no night is that long");
}

#[test]
fn a_booking_at_the_cap_can_be_moved_and_mended() {
    let mut lab = capped(vec![cap(400.0)]);
    let booked = lab.book(at(2, HOUR, HOUR)).unwrap();
    let later = Change::Move { timing: Some(Timing::At(Time(HOUR + 600))), onto: None };
    lab.change(&booked, later).unwrap();
    let lost = lab.names(&lab[&booked].nodes().lowest(1));
    lab.tell(&lost, NodeChange::SetAside { kind: OutageKind::Retired, reason: "sold".into() });
    assert_eq!((lab[&booked].nodes().len(), span(&lab[&booked]).0), (2, HOUR + 600));
}

#[test]
fn a_cap_that_cannot_be_kept_is_refused_with_the_site() {
    let mut lab = capped(Vec::new());
    lab.book(at(3, 2 * HOUR, HOUR)).unwrap();
    let site = lab.state.site().clone();
    let mut apply = |cap| {
        lab.run(&Actor::System, Command::ApplySite(Site { caps: vec![cap], ..site.clone() }.into()))
    };
    assert!(apply(cap(39.0)).unwrap_err().to_string().contains("draws 40 W with nothing booked"));
    assert!(apply(cap(400.0)).unwrap_err().to_string().contains("the reservations 1,"));
    apply(PowerCap { from: Some(Time(4 * HOUR)), ..cap(400.0) }).unwrap();
}

fn random_site(rng: &mut Rng) -> Site {
    let timer = Policy::Timer { idle_timeout: Seconds(rng.i64(0..20)) };
    let policy = rng.choice([Policy::Green, Policy::Green, Policy::Paper, timer]).unwrap();
    let mut site = Site { policy, notice: Seconds(3), hold: Seconds(9), ..Site::default() };
    site.limits.horizon = Seconds(600);
    site.cleanup = Seconds(rng.i64(0..2) * rng.i64(0..5));
    site.power.warm_spares = rng.u32(0..2) * rng.u32(1..3);
    site.power.wake_rate = (rng.u8(..4) == 0).then(|| rng.u32(3..9));
    site.power.max_cycles_per_day = rng.bool().then(|| rng.u32(1..9));
    for name in ["x", "y"] {
        let (off, idle) = (Milliwatts(rng.i64(0..10)), Milliwatts(rng.i64(40..90)));
        let mut transition = |longest| {
            let length = Seconds(rng.i64(0..=longest));
            Transition { length, energy: Milliwatts(rng.i64(20..220)) * length }
        };
        let (boot, shutdown, down, up) =
            (transition(8), transition(4), transition(1), transition(1));
        let suspend = rng.bool().then_some(SleepState { power: off + Milliwatts(3), down, up });
        let full = idle + Milliwatts(rng.i64(20..150));
        site.profiles
            .insert(name.into(), Profile { off, idle, full, boot, shutdown, suspend, ..taurus() });
        let mut group = group(name, 3, name);
        group.labels.insert("rack".into(), name.into());
        group.power = group.power.filter(|_| name == "x" || rng.u8(..4) > 0);
        group.power.iter_mut().for_each(|driver| driver.wake_early = Seconds(rng.i64(0..2) * 3));
        site.groups.push(group);
    }
    let from = rng.i64(100..400);
    let (from, until) = (Some(Time(from)), Some(Time(from + rng.i64(1..200))));
    site.caps = vec![
        PowerCap { power: Milliwatts(rng.i64(450..900)), ..PowerCap::default() },
        PowerCap { power: Milliwatts(rng.i64(320..600)), from, until, ..PowerCap::default() },
        PowerCap {
            power: Milliwatts(rng.i64(280..600)),
            label: Some("rack".into()),
            ..PowerCap::default()
        },
    ];
    site
}

/// What the node draws at this second, with every booking at full load.
fn draw(lab: &Lab, node: NodeId) -> Milliwatts {
    let (state, class) = (&lab.state, lab.state.inventory().class(node).unwrap());
    let (profile, power) = (&class.profile, state.power(node, lab.now));
    let mean = |it: Transition| Milliwatts(it.energy.0 as i64 / it.length.0);
    let sleep = profile.asleep(power.depth().unwrap_or(Depth::Off));
    let live = state.reservations(ReservationId(0)).flat_map(|it| &it.placement.claims);
    let claims = live.chain(state.cleaning().flat_map(|(_, claims)| claims));
    let claims = claims.filter(|it| {
        it.nodes.contains(node) && (it.interval.start..it.interval.end).contains(&lab.now)
    });
    let used = claims.fold(Amount::default(), |used, claim| match claim.share {
        Share::Whole => class.capacity,
        Share::Slice(amount) => used + amount,
    });
    match power {
        PowerState::On => profile.power(used.load_on(class.capacity)),
        PowerState::Off | PowerState::Suspended => sleep.power,
        PowerState::Stopping | PowerState::Suspending => mean(sleep.down),
        PowerState::Booting | PowerState::Resuming => mean(sleep.up),
    }
}

fn act(rng: &mut Rng, lab: &mut Lab) {
    let live: Vec<_> = lab.state.reservations(ReservationId(0)).cloned().collect();
    let (start, length) = (lab.now.0 + rng.i64(0..2) * rng.i64(0..120), rng.i64(3..60));
    if let Some(booking) = rng.choice(&live).filter(|_| rng.bool()) {
        let change = match rng.u8(..7) {
            0 => Change::Cancel,
            1 => Change::Confirm,
            2 => Change::Resize(Resize::Nodes(rng.u32(1..5))),
            3 => Change::Move { timing: Some(Timing::At(Time(start))), onto: None },
            _ => Change::EndAt(booking.interval().end + Seconds(rng.i64(-30..40))),
        };
        return drop(lab.change(booking, change));
    }
    let mut terms = match rng.u8(..3) {
        0 => at(rng.u32(1..5), start, length),
        1 => soon(rng.u32(1..5), length),
        _ => window(rng.u32(1..4), length, start, start + length + rng.i64(0..150)),
    };
    match (rng.u8(..4), terms.timing) {
        (0, _) => terms.size = Size::Slice(Amount { cores: rng.u32(1..7), ..<_>::default() }),
        (1, Timing::Window { .. }) => terms.pieces_of = Some(Seconds(length / 3)),
        _ => {}
    }
    let on_offer = rng.choice([OnOffer::Hold, OnOffer::ConfirmEvenIfLate]).unwrap();
    lab.reserve("a", Terms { movable: rng.bool(), ..terms }, on_offer).ok();
}

#[test]
fn properties_no_history_draws_more_than_a_cap() {
    let (mut booked, mut pressed) = (0, 0);
    for seed in seeds(60) {
        let rng = &mut Rng::with_seed(seed);
        let site = random_site(rng);
        let caps = site.caps.clone();
        let command = Command::ApplySite(site.clone().into());
        if State::default().decide(Time(0), &Actor::System, command).is_err() {
            continue;
        }
        let mut lab = Lab::new(site);
        // All nodes are on at first, which is no plan's doing.
        for second in 40..500 {
            lab.run_until(second);
            if rng.u8(..6) == 0 {
                act(rng, &mut lab);
                lab.run_until(second);
            }
            let sum = |nodes: std::ops::Range<u32>| {
                nodes.map(|node| draw(&lab, NodeId(node))).sum::<Milliwatts>()
            };
            let is_dated = (caps[1].from..caps[1].until).contains(&Some(lab.now));
            let whole = if is_dated { caps[0].power.min(caps[1].power) } else { caps[0].power };
            for (nodes, cap) in [(0..6, whole), (0..3, caps[2].power), (3..6, caps[2].power)] {
                let drawn = sum(nodes.clone());
                assert!(
                    drawn <= cap,
                    "seed {seed}, at {second}: {nodes:?} draw {drawn:?} of {cap:?}"
                );
                pressed += i32::from(drawn * 10 > cap * 9);
            }
        }
        booked += lab.closed.iter().filter(|it| it.status == Status::Finished).count();
    }
    assert!(
        booked > 300 && pressed > 500,
        "only {booked} bookings, and {pressed} seconds near a cap"
    );
}
