//! Which messages are queued, and for whom.

use eridis_engine::notices::{Kind, MailChoice, NoticeCommand, Receiver, Shape, Webhook};
use eridis_engine::*;

use crate::lab::*;

fn order(lab: &mut Lab, command: NoticeCommand) {
    lab.run(&Actor::System, Command::Notices(command)).unwrap();
}

fn hook() -> Receiver {
    Receiver::Webhook("hook".into())
}

fn mail(name: &str) -> Receiver {
    Receiver::Mail(name.into())
}

/// Two nodes that are always on, with mail and a webhook.
fn lab() -> Lab {
    let mut site = site(2, Policy::Green);
    site.groups[0].power = None;
    (site.notices.mail, site.notices.domain) = (Some(<_>::default()), Some("example.org".into()));
    let mut lab = Lab::new(site);
    let (url, secret, muted) = Default::default();
    let webhook = Some(Webhook { url, shape: Shape::Json, secret, muted });
    order(&mut lab, NoticeCommand::SetWebhook { name: "hook".into(), webhook });
    lab
}

/// Announces what is due, and empties the queue.
fn taken(lab: &mut Lab, receiver: Receiver) -> Vec<Kind> {
    let ready = lab.state.unannounced().map(|started| started.id).collect();
    order(lab, NoticeCommand::Announce(ready));
    assert_eq!(lab.restarted().next_message(&receiver), lab.state.next_message(&receiver));
    let next = || {
        let (number, kind) = lab.state.next_message(&receiver).map(|it| (it.number, it.kind))?;
        order(lab, NoticeCommand::Settle { receiver: receiver.clone(), number, sent: true });
        Some(kind)
    };
    std::iter::from_fn(next).collect()
}

#[test]
fn a_booking_is_ready_ends_soon_once_for_each_end_and_has_ended() {
    let mut lab = lab();
    let booked = lab.book(at(1, 1_000, HOUR)).unwrap();
    for (time, expected) in [
        (999, &[][..]),
        (1_000, &[Kind::Ready]),
        (3_699, &[]),
        (3_700, &[Kind::EndingSoon]),
        (3_800, &[]),
    ] {
        lab.run_until(time);
        assert_eq!(taken(&mut lab, hook()), expected, "at {time}");
    }
    lab.change(&booked, Change::EndAt(Time(7_000))).unwrap();
    lab.change(&booked, Change::EndAt(Time(9_000))).unwrap();
    for (time, expected) in
        [(6_500, &[][..]), (8_100, &[Kind::EndingSoon]), (9_000, &[Kind::Ended])]
    {
        lab.run_until(time);
        assert_eq!(taken(&mut lab, hook()), expected, "at {time}");
    }
    let mailed = [Kind::Ready, Kind::EndingSoon, Kind::EndingSoon, Kind::Ended];
    assert_eq!(taken(&mut lab, Receiver::Mail(booked.owner)), mailed);
}

#[test]
fn a_move_to_other_nodes_is_posted_and_a_new_start_is_also_mailed() {
    let mut lab = lab();
    let running = lab.book(at(1, 0, 2_000)).unwrap();
    lab.reserve("b", at(1, 2_000, 1_000), OnOffer::Confirm).unwrap();
    lab.change(&running, Change::EndAt(Time(9_000))).unwrap();
    assert_eq!(taken(&mut lab, hook()), [Kind::Moved]);
    assert_eq!(taken(&mut lab, mail("b")), []);

    let movable = Terms { movable: true, ..window(2, 1_000, 20_000, 30_000) };
    let start = lab.reserve("b", movable, OnOffer::Confirm).unwrap().interval().start;
    lab.book(at(2, start.0, 1_000)).unwrap();
    assert_eq!(lab.state.next_message(&mail("b")).unwrap().old_start, Some(start));
    assert_eq!(taken(&mut lab, mail("b")), [Kind::Moved]);
}

#[test]
fn a_lost_node_is_a_move_if_it_is_replaced_and_else_degrades() {
    for (nodes, expected) in [(1, Kind::Moved), (2, Kind::Degraded)] {
        let mut lab = lab();
        lab.book(at(nodes, 5_000, HOUR)).unwrap();
        lab.tell(
            "n1",
            NodeChange::SetAside { reason: "of its fan".into(), kind: OutageKind::Drained },
        );
        assert!(lab.state.next_message(&hook()).unwrap().detail.contains("of its fan"));
        assert_eq!(taken(&mut lab, hook()), [expected]);
    }
}

#[test]
fn teammates_are_mailed_what_they_have_not_muted_and_offers_go_quietly() {
    let mut lab = lab();
    let change = UserChange::SetMail(MailChoice { address: None, muted: [Kind::Ready].into() });
    lab.run(&user("b"), Command::User { name: "b".into(), change }).unwrap();
    lab.reserve("b", at(1, 0, 600), OnOffer::Hold).unwrap();
    let booked = lab.book(at(1, 100, 600)).unwrap();
    lab.change(&booked, Change::AddTeammate("b".into())).unwrap();
    lab.run_until(300);
    assert_eq!(taken(&mut lab, hook()), [Kind::Ready]);
    lab.run_until(700);
    assert_eq!(taken(&mut lab, mail("b")), [Kind::Ended]);
    assert_eq!(lab.state.mail_address("b").unwrap(), "b@example.org");
}

#[test]
fn a_queue_is_bounded_and_a_site_with_no_receiver_has_none() {
    let (mut lab, mut plain) = (lab(), Lab::new(site(2, Policy::Green)));
    for (lab, times) in [(&mut lab, 1_010), (&mut plain, 1)] {
        for _ in 0..times {
            let booked = lab.reserve("b", at(1, HOUR, HOUR), OnOffer::Confirm).unwrap();
            lab.change(&booked, Change::Cancel).unwrap();
        }
    }
    assert_eq!(lab.state.message_counts(&mail("b")), (1_000, 10));
    assert_eq!(plain.state.receivers().count(), 0);
}
