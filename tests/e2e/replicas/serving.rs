//! Growing, using and mending a group, on loopback.

use std::io::{Read, Write};
use std::net::TcpStream;

use rustix::process::Signal;
use serde_json::Value;

use super::{Group, serve};
use crate::harness::{Background, eventually, run, text};
use crate::lab::{Lab, SITE, directory_with, next_week};

const ANY_PORT: &str = "127.0.0.1:0";

fn alone() -> Group {
    Group::found(SITE, "", ANY_PORT)
}

fn three() -> Group {
    let mut group = alone();
    (0..2).for_each(|_| group.grow("", ANY_PORT));
    group
}

fn book(group: &Group, urls: &str, clock: &str) -> Value {
    let at = next_week(clock);
    group.json_at(urls, &format!("reserve --nodes 1 --for 1h --at {at} --request-id {clock} --yes"))
}

fn ids(group: &Group, urls: &str) -> Vec<Value> {
    let all = group.json_at(urls, "list");
    all.as_array().unwrap().iter().map(|reservation| reservation["id"].clone()).collect()
}

fn portal_get(group: &Group, replica: usize, path: &str) -> String {
    let (mut server, mut reply) =
        (TcpStream::connect(&group.replicas[replica].portal).unwrap(), String::new());
    let headers =
        format!("Host: lab\r\nAuthorization: Bearer {}\r\nConnection: close", group.token);
    write!(server, "GET {path} HTTP/1.1\r\n{headers}\r\n\r\n").unwrap();
    server.read_to_string(&mut reply).unwrap();
    reply
}

#[test]
fn any_replica_takes_any_call_and_all_follow_a_new_leader() {
    let mut group = alone();
    let mut booked = vec![book(&group, &group.urls(), "01:00")["id"].clone()];
    // These two know only the first manager, and have to learn of the others.
    let (home, peer) = (directory_with(""), Lab::with_site(&SITE.replace("\"lab\"", "\"lyon\"")));
    let mut agent = group.command(&group.urls(), "agent --node gpu1 --data agent");
    let _agent = Background::start(agent.current_dir(home.path()).env("RUST_LOG", "error"));
    peer.run(&format!("peer join {}", text(&group.json("peer invite")["invitation"]))).text();
    (0..2).for_each(|_| group.grow("", ANY_PORT));
    for (replica, clock) in group.replicas.iter().zip(["02:00", "03:00", "04:00"]) {
        booked.push(book(&group, &replica.address, clock)["id"].clone());
        assert!(group.replicas.iter().all(|other| ids(&group, &other.address) == booked));
    }
    let known = || std::fs::read_to_string(home.path().join("agent/replicas")).unwrap_or_default();
    eventually(|| (known().split(',').count() == 3).then_some(()));
    eventually(|| (peer.json("peer list")[0]["addresses"].as_array()?.len() == 3).then_some(()));
    let ran = group.json("reserve --on gpu2 --for 1h --request-id ran --yes")["id"].clone();
    let receipt = group.json(&format!("release {}", text(&ran)))["receipt"].clone();
    assert!(receipt.is_object());

    for clock in ["05:00", "06:00"] {
        let leader = group.leader();
        group.replicas[leader].process.stop(Signal::KILL);
        let id = book(&group, &group.urls(), clock)["id"].clone();
        assert!(booked.iter().chain([&id]).all(|id| ids(&group, &group.urls()).contains(id)));
        assert_eq!(group.json(&format!("show {}", text(&ran)))["receipt"], receipt);
        let (portal, shown) = ((leader + 1) % 3, format!("\"id\":{id}"));
        eventually(|| {
            portal_get(&group, portal, "/api/v1/reservations").contains(&shown).then_some(())
        });
        eventually(|| (group.json("agent list")[0]["connected"] == true).then_some(()));
        eventually(|| (peer.json("peer list")[0]["health"] == "up").then_some(()));
        group.replicas[leader].start_again();
        group.until_whole();
    }
    assert!(portal_get(&group, 0, "/api/v1/replicas").contains("follower"));
}

#[test]
fn a_lost_replica_is_replaced_and_a_removed_one_ends() {
    let mut group = three();
    let id = book(&group, &group.urls(), "01:00")["id"].clone();
    let lost = group.replicas.remove((group.leader() + 1) % 3).address;
    eventually(|| group.states().contains(&(lost.clone(), "silent".into())).then_some(()));
    let listed = group.run("replica list").text();
    assert!(listed.contains("stops booking if a replica fails"));
    assert!(listed.contains("gone for good, run `eridis replica remove"), "{listed}");
    group.run(&format!("replica remove {}", group.replicas[0].address)).fails(1, "too few");
    assert!(group.run("doctor").stdout.contains(&lost));
    group.run("replica remove nowhere").fails(1, "eridis replica list");
    group.json(&format!("replica remove {lost}"));
    group.grow("", ANY_PORT);

    while group.replicas.len() > 1 {
        group.until_whole();
        let leader = group.leader();
        // A leader that removes itself may be gone before it answers.
        eventually(|| {
            let address = &group.replicas[leader].address;
            group.run(&format!("replica remove {address}"));
            group.states().iter().all(|(other, _)| other != address).then_some(())
        });
        assert_eq!(group.replicas.remove(leader).process.exit_code(), Some(1));
        assert_eq!(ids(&group, &group.urls()), std::slice::from_ref(&id));
    }
    group.run(&format!("replica remove {}", group.urls())).fails(1, "only replica");
    let audit = group.run("audit").text();
    assert!(
        ["invite_replica", "admit_replica", "remove_replica"].iter().all(|it| audit.contains(it))
    );
}

#[test]
fn without_a_majority_nothing_is_booked_until_a_survivor_is_recovered() {
    let mut group = three();
    let id = book(&group, &group.urls(), "01:00")["id"].clone();
    let (leader, all) = (group.leader(), group.urls());
    group.replicas = vec![group.replicas.swap_remove(leader)];
    eventually(|| group.run("status").stderr.contains("needs 2 of its 3").then_some(()));
    let mut refused = group.command(&group.urls(), "reserve --nodes 1 --for 1h --hold");
    run(&mut refused).fails(1, "nothing was done");
    let said = run(&mut group.command(&all, "reserve --nodes 1 --for 1h --hold")).stderr;
    assert!(said.contains("needs 2 of its 3") && !said.contains("cannot reach"), "{said}");

    let data = group.replicas[0].directory.path().join("data");
    let recover = format!("replica recover --data {}", data.display());
    group.run(&recover).fails(1, "another manager is using");
    assert_eq!(group.replicas[0].process.stop(Signal::TERM), Some(0));
    group.run(&recover).text();
    group.replicas[0].start_again();
    assert_eq!(
        (ids(&group, &group.urls()), &group.json("status")["restored"]),
        (vec![id], &true.into())
    );
    group.grow("", ANY_PORT);
    book(&group, &group.replicas[1].address, "02:00");
}

#[test]
fn an_invitation_works_once_and_only_for_operators() {
    let (mut group, other) = (alone(), alone());
    let user = group.json("user add genomics");
    for line in ["replica invite", "replica list", "replica remove 0"] {
        let mut command = group.command(&group.urls(), line);
        run(command.env("ERIDIS_TOKEN", text(&user["token"]))).fails(1, "operator");
    }
    group.grow("", ANY_PORT);
    let used = group.replicas[1].invitation.clone().unwrap();
    let peer = text(&group.json("peer invite")["invitation"]).to_owned();
    let directory = directory_with("");
    for (invitation, why) in [
        (&*used, "has been used"),
        (&used[..used.len() - 3], "cut short"),
        (&*peer, "replica invite"),
    ] {
        run(&mut serve(&directory, "", ANY_PORT, &Some(invitation.into()))).fails(1, why);
    }
    let mut other = other.replicas.into_iter().next().unwrap();
    other.process.stop(Signal::TERM);
    run(&mut serve(&other.directory, "", ANY_PORT, &Some(used))).fails(1, "another site");
    assert_eq!(group.states().len(), 2);
}

#[test]
fn a_replica_that_comes_back_at_another_address_is_found() {
    let mut group = three();
    let moved = (group.leader() + 1) % 3;
    let replica = &mut group.replicas[moved];
    replica.process.stop(Signal::TERM);
    replica.process =
        Background::start(&mut serve(&replica.directory, "", ANY_PORT, &replica.invitation));
    replica.address = text(&replica.process.json().unwrap()["address"]).into();
    let wanted = (replica.address.clone(), "follower".to_owned());
    eventually(|| group.states().contains(&wanted).then_some(()));
    book(&group, &wanted.0, "01:00");
}
