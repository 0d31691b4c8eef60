//! Best effort, the waiting list, and bookings that sit unused.

use eridis_engine::*;

use crate::lab::*;

const NOTICE: i64 = 300;

fn yielding(terms: Terms) -> Terms {
    Terms { best_effort: true, ..terms }
}

fn waiting(terms: Terms) -> Terms {
    Terms { waits: true, ..terms }
}

fn last_notice(booking: &Reservation) -> &str {
    booking.notices.last().map_or("", |notice| &notice.text)
}

#[test]
fn best_effort_gives_way_with_notice_and_only_as_much_as_it_must() {
    let mut lab = Lab::new(site(3, Policy::AlwaysOn));
    let [one, other] = [0, 1].map(|_| lab.book(yielding(soon(1, 9 * HOUR))).unwrap());
    lab.run_until(HOUR);
    assert_eq!(reason(lab.reserve("b", at(2, HOUR, HOUR), OnOffer::Confirm)), "NO_ROOM");
    assert_eq!(span(&lab.book(yielding(soon(3, 60))).unwrap()).0, 9 * HOUR, "it displaces nobody");

    let firm = lab.reserve("b", soon(2, HOUR), OnOffer::Confirm).unwrap();
    assert_eq!(span(&firm).0, HOUR + NOTICE);
    assert_eq!([span(&lab[&one]).1, span(&lab[&other]).1], [9 * HOUR, HOUR + NOTICE]);
    assert!(last_notice(&lab[&other]).contains("a firm booking needs its nodes"));
    lab.run_until(HOUR + NOTICE);
    assert_eq!([lab[&other].status, lab[&firm].status], [Status::Finished, Status::Active]);
}

#[test]
fn best_effort_gets_its_time_back_if_the_offer_is_declined() {
    let mut lab = Lab::new(site(1, Policy::Green));
    let filler = lab.book(yielding(soon(1, 9 * HOUR))).unwrap();
    lab.run_until(HOUR);
    let offer = lab.reserve("b", at(1, 2 * HOUR, HOUR), OnOffer::Hold).unwrap();
    lab.run_until(HOUR + 1);
    assert_eq!(span(&lab[&filler]).1, 2 * HOUR);
    lab.change(&offer, Change::Decline).unwrap();
    lab.run_until(HOUR + 1);
    assert_eq!(span(&lab[&filler]).1, 9 * HOUR);
}

#[test]
fn best_effort_that_has_not_begun_outlives_an_offer_that_comes_to_nothing() {
    let mut lab = Lab::new(site(1, Policy::AlwaysOn));
    let filler = lab.book(yielding(at(1, 9 * HOUR, 2 * HOUR))).unwrap();
    for declines in [true, false] {
        let offer = lab.reserve("b", at(1, 9 * HOUR, HOUR), OnOffer::Hold).unwrap();
        assert_eq!((lab[&filler].status, lab[&filler].nodes().len()), (Status::Waiting, 0));
        lab.state = lab.restarted();
        if declines {
            lab.change(&offer, Change::Decline).unwrap();
        }
        lab.run_until(lab.now.0 + HOUR);
        assert_eq!((lab[&filler].status, span(&lab[&filler])), (Status::Scheduled, span(&filler)));
    }
    lab.run_until(9 * HOUR);
    assert_eq!(lab[&filler].status, Status::Active);
}

#[test]
fn best_effort_that_has_not_begun_moves_over_or_is_cancelled() {
    let mut lab = Lab::new(site(2, Policy::AlwaysOn));
    let first = lab.reserve("b", lab.on("n1", at(1, 0, HOUR)), OnOffer::Confirm).unwrap();
    let filler = lab.book(yielding(at(1, HOUR, HOUR))).unwrap();
    assert_eq!(filler.nodes(), first.nodes());
    lab.change(&first, Change::EndAt(Time(2 * HOUR))).unwrap();
    assert_eq!(
        (lab.names(&lab[&filler].nodes()), span(&lab[&filler])),
        ("n2".into(), span(&filler))
    );
    lab.change(&first, Change::Resize(Resize::Nodes(2))).unwrap();
    assert_eq!(lab[&filler].status, Status::Cancelled);
    assert!(last_notice(&lab[&filler]).starts_with("cancelled, as it is best effort"));
}

#[test]
fn best_effort_gives_way_to_a_growth_and_to_a_booking_that_has_lost_its_node() {
    let mut lab = Lab::new(site(3, Policy::AlwaysOn));
    let firm = lab.reserve("b", soon(1, 9 * HOUR), OnOffer::Confirm).unwrap();
    let [one, other] = [0, 1].map(|_| lab.book(yielding(soon(1, 9 * HOUR))).unwrap());
    lab.run_until(HOUR);
    lab.change(&firm, Change::Resize(Resize::Nodes(2))).unwrap();
    assert_eq!(span(&lab[&other]).1, HOUR + NOTICE);

    lab.run_until(2 * HOUR);
    let fault = NodeChange::SetAside { kind: OutageKind::Unready, reason: "a fan".into() };
    let foretold = lab.state.effects_of(lab.now, &Actor::System, firm.nodes(), fault.clone());
    let fates: Vec<_> = foretold.unwrap().iter().map(|it| (it.id, it.fate)).collect();
    assert_eq!(fates, [(firm.id, Fate::Moves), (one.id, Fate::Shortened)]);
    lab.tell("n1", fault);
    assert_eq!(
        (lab.names(&lab[&firm].nodes()), span(&lab[&one]).1),
        ("n2,n3".into(), 2 * HOUR + NOTICE)
    );
}

#[test]
fn best_effort_keeps_no_node_awake_if_the_site_says_so() {
    let mut site = site(2, Policy::Green);
    (site.reuse.best_effort_wakes, site.power.never_off) = (false, vec!["n2".into()]);
    let mut lab = Lab::new(site);
    assert_eq!(reason(lab.book(yielding(soon(2, HOUR)))), "KEEPS_AWAKE");
    assert_eq!(lab.book(yielding(soon(1, 9 * HOUR))).unwrap().nodes(), NodeId(1).into());

    let size = Size::Slice(Amount { cores: 2, ..Amount::default() });
    let slice = |length| lab.on("n1", Terms { size, ..soon(1, length) });
    let [firm, short, long] = [4, 2, 5].map(|hours| slice(hours * HOUR));
    let firm = lab.reserve("b", firm, OnOffer::Confirm).unwrap();
    lab.run_until(60);
    assert_eq!(reason(lab.book(yielding(long))), "KEEPS_AWAKE");
    let beside = lab.book(yielding(short)).unwrap();
    assert_eq!(reason(lab.change(&beside, Change::EndAt(Time(5 * HOUR)))), "KEEPS_AWAKE");
    lab.run_until(HOUR);
    lab.change(&firm, Change::Release).unwrap();
    lab.run_until(2 * HOUR);
    assert_eq!((lab[&beside].status, span(&lab[&beside]).1), (Status::Finished, HOUR + NOTICE));
    assert_eq!(lab.state.power(NodeId(0), lab.now), PowerState::Off);
}

#[test]
fn a_freed_slot_is_offered_down_the_waiting_list() {
    let mut lab = Lab::new(site(1, Policy::Green));
    let slot = || waiting(at(1, 9 * HOUR, HOUR));
    let taken = lab.book(slot()).unwrap();
    assert_eq!(taken.status, Status::Scheduled);
    let [first, second, third] =
        ["b", "a", "b"].map(|it| lab.reserve(it, slot(), OnOffer::Confirm).unwrap());
    assert_eq!((first.status, first.nodes().len()), (Status::Waiting, 0));
    assert_eq!(reason(lab.change(&first, Change::Confirm)), "WRONG_STATE");

    lab.state = lab.restarted();
    lab.change(&taken, Change::Cancel).unwrap();
    lab.run_until(0);
    assert_eq!([lab[&first].status, lab[&second].status], [Status::Offered, Status::Waiting]);
    assert_eq!(lab[&first].hold_until, Some(Time(HOUR)));
    assert!(last_notice(&lab[&first]).contains("has come free"));
    lab.run_until(HOUR);
    assert_eq!([lab[&first].status, lab[&second].status], [Status::Expired, Status::Offered]);
    lab.change(&second, Change::Confirm).unwrap();
    lab.run_until(9 * HOUR);
    assert_eq!([lab[&second].status, lab[&third].status], [Status::Active, Status::Expired]);
    assert!(last_notice(&lab[&third]).starts_with("no slot came free"));
}

#[test]
fn vms_wait_and_give_way_like_any_booking() {
    let mut lab = Lab::new(site(1, Policy::AlwaysOn));
    let vms = vm::VmTerms {
        count: 2,
        flavor: "half".into(),
        normal: "half".into(),
        mode: <_>::default(),
        image: None,
        spread: <_>::default(),
        may_cap: false,
        keeps_disk: false,
    };
    let size = Size::Slice(Amount { cores: 4, memory: 8, ..Amount::default() });
    let two = |start| Terms { size, vms: Some(vms.clone().into()), ..at(1, start, 2 * HOUR) };
    let filler = lab.book(yielding(two(0))).unwrap();
    lab.run_until(60);
    let firm = lab.book(at(1, HOUR, HOUR)).unwrap();
    assert_eq!(span(&lab[&filler]), (0, HOUR));
    let listed = lab.reserve("b", waiting(two(HOUR)), OnOffer::Confirm).unwrap();
    lab.change(&firm, Change::Cancel).unwrap();
    lab.run_until(60);
    lab.change(&listed, Change::Confirm).unwrap();
    lab.run_until(2 * HOUR);
    assert_eq!(lab.state.vms_on(NodeId(0)).count(), 2);
}

#[test]
fn a_slot_in_a_window_leaves_time_to_answer() {
    let mut lab = Lab::new(site(1, Policy::AlwaysOn));
    let running = lab.book(soon(1, 9 * HOUR)).unwrap();
    let listed = lab.reserve("b", waiting(window(1, HOUR, 0, 5 * HOUR)), OnOffer::Hold).unwrap();
    lab.run_until(HOUR);
    lab.change(&running, Change::Release).unwrap();
    lab.run_until(HOUR);
    assert_eq!((span(&lab[&listed]).0, lab[&listed].hold_until), (2 * HOUR, Some(Time(2 * HOUR))));
}

impl Lab {
    /// Reports each minute until `end` that so many nodes are watched, and so many busy.
    fn see(&mut self, booking: &Reservation, watched: u32, busy: u32, end: i64) {
        let [watched, busy] = [watched, busy].map(|nodes| Count { nodes, gpus: 2 * nodes });
        while self.now.0 < end {
            let see = Command::SeeUse { id: booking.id, seen: Sighting { watched, busy } };
            self.run(&Actor::System, see).unwrap();
            self.run_until(self.now.0 + 60);
        }
    }
}

#[test]
fn an_unused_booking_is_warned_and_then_released() {
    let mut site = site(2, Policy::AlwaysOn);
    (site.reuse.warn_unused, site.reuse.release_unused) = (Some(Seconds(HOUR)), Seconds(HOUR));
    let mut lab = Lab::new(site);
    let booked = lab.book(soon(2, 20 * HOUR)).unwrap();
    lab.run_until(0);
    lab.see(&booked, 1, 0, 3 * HOUR);
    lab.see(&booked, 2, 1, 6 * HOUR);
    assert_eq!(lab[&booked].notices, [], "a silent agent, or one busy node, is no disuse");
    lab.see(&booked, 2, 0, 7 * HOUR + 60);
    assert!(last_notice(&lab[&booked]).contains("by 1970-01-01T08:00:00Z, or it is released"));
    lab.see(&booked, 2, 2, 8 * HOUR);
    lab.see(&booked, 2, 0, 10 * HOUR);
    assert_eq!(lab[&booked].status, Status::Active, "use clears the warning");
    lab.see(&booked, 2, 0, 11 * HOUR);
    assert_eq!((lab[&booked].status, span(&lab[&booked]).1), (Status::Finished, 10 * HOUR));

    let Used { watched, busy } = lab[&booked].used(lab.now);
    let busy_seconds = (3 * HOUR + 2 * (HOUR - 60)) as u64;
    assert_eq!(busy, Held { node_seconds: busy_seconds, gpu_seconds: 2 * busy_seconds });
    assert_eq!(watched.node_seconds, 17 * HOUR as u64);
}

#[test]
fn nothing_is_released_unless_the_site_turns_that_on() {
    let mut lab = Lab::new(site(1, Policy::AlwaysOn));
    let booked = lab.book(soon(1, 20 * HOUR)).unwrap();
    lab.see(&booked, 1, 0, 19 * HOUR);
    assert_eq!((lab[&booked].status, last_notice(&lab[&booked])), (Status::Active, ""));
}
