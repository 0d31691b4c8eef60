//! Users and operators act at random under every kind of fault, and the checker judges.

use eridis_engine::federation::FederationCommand;
use eridis_engine::*;
use fastrand::Rng;

use super::host::name;
use super::paths::{circuit, network, over, transfer};
use super::world::{Planted, Weather, World};
use crate::lab::*;

const ACTIONS: usize = 60;
/// In milliseconds: longer than any hold, delay or outage, and the retries after it.
const SETTLING: i64 = 150_000;

fn random_site(random: &mut Rng, own: usize) -> Site {
    let mut site = site(
        random.u32(2..=5),
        *random.choice(&[Policy::Green, Policy::Green, Policy::AlwaysOn]).unwrap(),
    );
    site.profiles.get_mut("taurus").unwrap().boot.length = Seconds(random.i64(5..30));
    site.network = network(own, random.i64(2..=5));
    site.hold = Seconds(*random.choice(&[3, 20, 40]).unwrap());
    site.cleanup = Seconds(*random.choice(&[0, 0, 10]).unwrap());
    site.limits.max_nodes = (random.u8(..4) == 0).then(|| random.u32(3..12));
    site
}

fn run(
    seed: u64,
    weather: Option<Weather>,
    planted: Option<Planted>,
    crash_at: Option<usize>,
) -> World {
    let mut random = Rng::with_seed(seed);
    let sites = (0..random.usize(3..=4)).map(|own| random_site(&mut random, own)).collect();
    let mut world = World::new(seed, sites);
    let mut odds = |most: f64| if random.u8(..4) == 0 { 0.0 } else { random.f64() * most };
    let foul = Weather { loss: odds(0.2), repeat: odds(0.4), delay: odds(0.2), crash: odds(0.02) };
    (world.weather, world.planted, world.crash_at) = (weather.unwrap_or(foul), planted, crash_at);
    world.hosts.iter_mut().for_each(|host| host.clock_ahead = random.i64(0..3_000));

    let mut requests = Vec::new();
    for _ in 0..if weather.is_some() { ACTIONS / 4 } else { ACTIONS } {
        let (site, other) = (random.usize(..world.hosts.len()), random.usize(..world.hosts.len()));
        match random.u8(..100) {
            0..30 => {
                requests.push((site, random_request(&mut random, &world, site), random.bool()));
                send(&mut world, &requests, requests.len() - 1);
            }
            30..35 if !requests.is_empty() => {
                send(&mut world, &requests, random.usize(..requests.len()))
            }
            30..80 => change_own(&mut random, &mut world, site),
            80..85 => {
                let (name, key) = (UserName::from("a"), format!("key {}", random.u8(..3)));
                let command = if random.bool() {
                    Command::AddKey { name, key }
                } else {
                    Command::RemoveKey { name, key }
                };
                world.execute(site, &Actor::System, command);
            }
            85..92 => meddle(&mut random, &mut world, site),
            92 if site != other && random.bool() => {
                world.checker.parted.extend([(site, other), (other, site)]);
                world.execute(
                    site,
                    &Actor::System,
                    Command::Peers(PeerCommand::Remove(name(other).to_string())),
                );
            }
            92..96 if weather.is_none() => world
                .cut
                .extend([(site, other), (other, site)].into_iter().take(random.usize(1..=2))),
            _ => world.cut.clear(),
        }
        if random.bool() {
            world.wake(site);
        }
        let longest = *random.choice(&[10, 100, 3_000, 12_000]).unwrap();
        world.run_for(random.i64(0..longest));
    }
    calm_down(&mut world);
    world
}

/// Stops the faults, and checks the sites at rest: with what is booked, and when all is over.
fn calm_down(world: &mut World) {
    (world.weather, world.cut, world.crash_at) = <_>::default();
    world.run_for(SETTLING);
    // Managers greet each other, and so hear of a removal even if they have nothing to say.
    for (site, other) in world.checker.parted.clone() {
        if world.hosts[other].state.peer(&name(site)).is_none() {
            world.learn_of_removal(site, other);
        } else if world.hosts[site].state.peer(&name(other)).is_some() {
            world.execute(
                site,
                &Actor::System,
                Command::Peers(PeerCommand::Remove(name(other).to_string())),
            );
            world.learn_of_removal(other, site);
        }
    }
    // A start or an end is news too, so wait for a moment with none on its way.
    let is_quiet = |world: &World| {
        let is_near = |site: usize, live: &Reservation| {
            let Interval { start, end } = live.interval();
            [start, end].iter().any(|&edge| (edge - world.time(site)).0.abs() < 8)
        };
        let mut hosts = world.hosts.iter().enumerate();
        hosts.all(|(site, host)| {
            !host.live().chain(host.archive.values()).any(|it| is_near(site, it))
        })
    };
    world.run_for(5_000);
    while !is_quiet(world) {
        world.run_for(5_000);
    }
    world.checker.at_rest(&world.hosts);

    world.run_for(100_000_000);
    world.checker.at_rest(&world.hosts);
    for (site, host) in world.hosts.iter().enumerate() {
        let live = host.live().map(|live| format!("{live:?}"));
        let left = live.chain(host.state.letters(None).map(|letter| format!("{letter:?}")));
        world.checker.violations.extend(left.map(|it| format!("{} is left with {it}", name(site))));
    }
}

fn random_request(random: &mut Rng, world: &World, site: usize) -> Terms {
    let (nodes, length, now) = (random.u32(1..=11), random.i64(20..600), world.time(site).0);
    let start = now + random.i64(0..900);
    let mut terms = match random.u8(..3) {
        0 => soon(nodes, length),
        1 => at(nodes, start, length),
        _ => window(nodes, length, start, start + length + random.i64(0..600)),
    };
    (terms.sites.single, terms.movable) = (random.u8(..10) == 0, random.bool());
    let mut router = |side| format!("{side}@{}", name(random.usize(..world.hosts.len())));
    let (from, to) = (router("west"), router("east"));
    match random.u8(..10) {
        0 => over(&from, &to, circuit(random.i64(1..=3)), terms),
        1 => over(&from, &to, transfer(random.i64(50..900)), terms),
        _ => terms,
    }
}

/// The position in `requests` is the request id, so sending one again is a retry.
fn send(world: &mut World, requests: &[(usize, Terms, bool)], index: usize) {
    let (site, terms, holds) = requests[index].clone();
    let on_offer = if holds { OnOffer::Hold } else { OnOffer::ConfirmEvenIfLate };
    world.request(site, user("a"), terms, on_offer, Some(index.to_string()));
}

fn change_own(random: &mut Rng, world: &mut World, site: usize) {
    let own = Vec::from_iter(world.hosts[site].live().filter(|live| live.loan.is_none()));
    let Some(booking) = random.choice(own) else { return };
    let (id, end) = (booking.id, booking.interval().end);
    let change = match (booking.status, random.u8(..12)) {
        (Status::Offered, 0..10) => Change::Confirm,
        (Status::Offered, _) => Change::Decline,
        (_, 0) => Change::Cancel,
        (_, 1) => Change::Release,
        (_, 2) => Change::AddTeammate("b".into()),
        (_, 3) => Change::RemoveTeammate("b".into()),
        (_, 4) => {
            let give_up = FederationCommand::GiveUp { id, why: "a site was slow".into() };
            world.execute(site, &Actor::System, Command::Federation(give_up));
            return;
        }
        _ => Change::EndAt(end + Seconds(random.i64(-150..200))),
    };
    world.execute(site, &user("a"), Command::Change { id, change });
}

/// What a lender's own operator may do.
fn meddle(random: &mut Rng, world: &mut World, site: usize) {
    let lent = Vec::from_iter(world.hosts[site].live().filter(|live| live.loan.is_some()));
    let Some(lent) = random.choice(lent) else { return };
    let (id, nodes, end) = (lent.id, lent.nodes().lowest(1), lent.interval().end);
    if random.bool() {
        world.checker.meddled.insert((site, id));
        let change = if random.bool() { Change::Cancel } else { Change::EndAt(end - Seconds(15)) };
        world.execute(site, &Actor::System, Command::Change { id, change });
        return;
    }
    for change in [
        NodeChange::SetAside { reason: "it failed".into(), kind: OutageKind::Unready },
        NodeChange::Restore,
    ] {
        world.execute(site, &Actor::System, Command::Nodes { nodes: nodes.clone(), change });
    }
}

#[test]
fn properties_hold_under_every_fault() {
    let (mut confirmed, mut failures) = (0, Vec::new());
    for seed in seeds(150) {
        let world = run(seed, None, None, None);
        failures.extend(world.checker.violations.first().map(|it| format!("seed {seed}: {it}")));
        confirmed += world.checker.confirmed_across_sites();
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
    println!("{confirmed} bookings were confirmed across sites");
    assert!(confirmed as u64 > seeds(150).end, "too few bookings spanned sites: {confirmed}");
}

#[test]
fn a_crash_at_any_one_step_is_harmless() {
    let fair = Some(Weather::default());
    let busy = (0..).map(|seed| (seed, run(seed, fair, None, None)));
    for (seed, world) in
        busy.filter(|(_, world)| world.checker.confirmed_across_sites() >= 2).take(2)
    {
        for step in 1..=world.steps {
            let violations = run(seed, fair, None, Some(step)).checker.violations;
            assert_eq!(violations.first(), None, "seed {seed}, step {step}");
        }
    }
}

#[test]
fn the_checker_catches_planted_faults() {
    for (planted, sign) in [
        (Planted::GivesUp, "it is lent to no booking"),
        (Planted::AnswersBeforeSync, "an acknowledged change was lost"),
        (Planted::IgnoresSequence, "a part ends"),
    ] {
        let shows = |seed| {
            run(seed, None, Some(planted), None)
                .checker
                .violations
                .iter()
                .any(|it| it.contains(sign))
        };
        assert!((0..500).any(shows), "{planted:?} went unnoticed");
    }
}
