use super::*;

/// A lead must approve more than 4 hours, and nobody gets more than 9.
fn guarded() -> Lab {
    let threshold = Rule { asks_lead: true, ..rule(&[(Measure::Duration, 4 * HOUR)]) };
    ruled([threshold, rule(&[(Measure::Duration, 9 * HOUR)])])
}

#[test]
fn a_large_booking_holds_its_nodes_until_a_lead_approves() {
    let mut lab = guarded();
    let large = lab.book(at(8, DAY, 5 * HOUR)).unwrap();
    assert_eq!((large.status, large.hold_until), (Status::AwaitingApproval, Some(Time(DAY))));
    assert_eq!(reason(book_as(&mut lab, "b", at(1, DAY, HOUR))), "NO_ROOM");
    for name in ["a", "b", "c"] {
        assert_eq!(reason(change_as(&mut lab, name, &large, Change::Approve)), "NOT_A_LEAD");
        assert_eq!(lab.state.awaiting_approval_by(&user(name)).count(), 0);
    }
    lab.change(&large, Change::Confirm).unwrap();
    assert_eq!(reason(lab.change(&large, move_to(2 * DAY))), "WRONG_STATE");
    lab.state = lab.restarted();
    assert_eq!(lab.state.awaiting_approval_by(&user("lead")).count(), 1);
    for _ in 0..2 {
        change_as(&mut lab, "lead", &large, Change::Approve).unwrap();
    }
    lab.run_until(DAY);
    assert_eq!(lab[&large].status, Status::Active);
}

#[test]
fn one_that_is_rejected_or_unanswered_frees_its_nodes_and_says_why() {
    let mut lab = guarded();
    let [rejected, forgotten] =
        [DAY, 2 * DAY].map(|start| lab.book(at(8, start, 5 * HOUR)).unwrap());
    change_as(&mut lab, "lead", &rejected, Change::Reject("too much".into())).unwrap();
    lab.run_until(2 * DAY);
    for (booking, status, text) in [
        (rejected, Status::Declined, "rejected by lead: too much"),
        (forgotten, Status::Expired, "no lead approved it"),
    ] {
        assert!(lab[&booking].status == status && lab[&booking].notices[0].text.contains(text));
    }
    assert_eq!(lab.book(at(8, 2 * DAY, HOUR)).unwrap().status, Status::Scheduled);
}

#[test]
fn only_a_lead_makes_a_change_that_goes_above_the_threshold() {
    let mut lab = guarded();
    let small = lab.book(at(1, HOUR, HOUR)).unwrap();
    let until = |hours| Change::EndAt(Time(hours * HOUR));
    assert_eq!(reason(lab.change(&small, until(7))), "APPROVAL_NEEDED");
    change_as(&mut lab, "lead", &small, until(7)).unwrap();
    assert_eq!(reason(change_as(&mut lab, "lead", &small, until(11))), "TOO_LONG");
    assert_eq!(
        reason(change_as(&mut lab, "lead", &small, Change::AddTeammate("lead".into()))),
        "NOT_OWNER"
    );
    assert_eq!(book_as(&mut lab, "lead", at(1, DAY, 5 * HOUR)).unwrap().status, Status::Scheduled);
}

#[test]
fn what_was_approved_may_move_but_not_grow() {
    let mut lab = ruled([Rule { asks_lead: true, ..rule(&[(Measure::Nodes, 2)]) }]);
    let wide = lab.book(at(4, DAY, HOUR)).unwrap();
    change_as(&mut lab, "lead", &wide, Change::Approve).unwrap();
    lab.change(&wide, move_to(2 * DAY)).unwrap();
    for growth in [Change::Resize(Resize::Nodes(5)), Change::EndAt(Time(3 * DAY))] {
        assert_eq!(reason(lab.change(&wide, growth)), "APPROVAL_NEEDED");
    }
}

#[test]
fn offers_recurrences_the_waiting_list_and_peers_do_not_skip_it() {
    let mut lab = guarded();
    link_lyon(&mut lab);
    assert_eq!(reason(lend(&mut lab, at(1, HOUR, 5 * HOUR))), "APPROVAL_NEEDED");

    let blocker = book_as(&mut lab, "b", at(8, DAY, HOUR)).unwrap();
    let listed = lab.book(Terms { waits: true, ..at(8, DAY, 5 * HOUR) }).unwrap();
    lab.change(&blocker, Change::Cancel).unwrap();
    lab.run_until(1);
    let offer = lab.reserve("a", at(1, 2 * DAY, 5 * HOUR), OnOffer::Hold).unwrap();
    for booking in [listed, offer] {
        lab.change(&booking, Change::Confirm).unwrap();
    }
    let first = lab.run(&user("a"), daily(at(1, 3 * DAY, 5 * HOUR), Some(3))).unwrap().unwrap();
    let counts =
        |lab: &Lab| [Status::AwaitingApproval, Status::Scheduled].map(|it| lab.state.count(it));
    assert_eq!(counts(&lab), [5, 0]);
    lab.run(&user("lead"), Command::Change { id: first, change: Change::Approve }).unwrap();
    assert_eq!(counts(&lab), [2, 3]);
}

#[test]
fn the_leads_get_one_mail_for_a_recurrence() {
    let mut site = guarded().state.site().clone();
    (site.notices.mail, site.notices.domain) = (Some(<_>::default()), Some("example.org".into()));
    let mut lab = open(site);
    lab.book(at(1, HOUR, HOUR)).unwrap();
    lab.run(&user("a"), daily(at(1, DAY, 5 * HOUR), Some(3))).unwrap();
    let mailbox = |name: &str| notices::Receiver::Mail(name.into());
    assert_eq!(["a", "b", "lead"].map(|it| lab.state.message_counts(&mailbox(it)).0), [1, 0, 1]);
    assert!(lab.state.next_message(&mailbox("lead")).unwrap().detail.contains("eridis approve 2"));
}

#[test]
fn a_move_passes_no_threshold_and_no_amount_that_was_not_approved() {
    let asking = |rule| Rule { asks_lead: true, ..rule };
    let short_by_day = by_day(rule(&[(Measure::Duration, 2 * HOUR)]));
    let mut lab = ruled([rule(&[(Measure::Nodes, 2)]), short_by_day].map(asking));
    let nightly = lab.book(at(3, DAY, 8 * HOUR)).unwrap();
    change_as(&mut lab, "lead", &nightly, Change::Approve).unwrap();
    lab.book(at(2, 2 * DAY, HOUR)).unwrap();
    for start in [DAY + 9 * HOUR, 2 * DAY] {
        assert_eq!(reason(lab.change(&nightly, move_to(start))), "APPROVAL_NEEDED");
    }
    lab.change(&nightly, move_to(3 * DAY)).unwrap();
    change_as(&mut lab, "lead", &nightly, move_to(DAY + 9 * HOUR)).unwrap();
    lab.change(&nightly, move_to(4 * DAY + 9 * HOUR)).unwrap();
}
