use std::sync::Arc;

use super::*;

fn passes(outcome: Result<impl std::fmt::Debug, Refusal>) -> Option<Passes> {
    match outcome {
        Err(Refusal::OverLimit(excess)) => excess.passes,
        other => panic!("{other:?} is not over a limit"),
    }
}

fn starting(at: i64) -> Option<Passes> {
    Some(Passes::StartingAt(Time(at)))
}

fn small_by_day() -> Rule {
    by_day(rule(&[(Measure::Nodes, 2), (Measure::Duration, 2 * HOUR)]))
}

#[test]
fn large_bookings_wait_for_the_night_the_weekend_or_a_holiday() {
    let from_ten = |nodes, hours| Terms {
        timing: Timing::Earliest { after: Some(Time(10 * HOUR)) },
        ..soon(nodes, hours * HOUR)
    };
    for (rule, holiday, terms, start) in [
        ("a small one starts at once", None, from_ten(2, 2), 10 * HOUR),
        ("a wide one waits for the evening", None, from_ten(8, 2), 17 * HOUR),
        ("a long one may take two hours of the day", None, from_ten(1, 12), 15 * HOUR),
        ("one longer than a night waits for Friday", None, from_ten(8, 20), DAY + 17 * HOUR),
        ("unless Friday is a holiday", Some(2), from_ten(8, 20), 17 * HOUR),
    ] {
        let mut site = shared(site(8, Policy::AlwaysOn), [small_by_day()]);
        site.sharing.holidays.extend(holiday.map(|day| Holiday { year: None, month: 1, day }));
        let booked = open(site).book(terms).unwrap();
        assert_eq!(span(&booked).0, start, "{rule}");
        let says_why = booked.notices.iter().any(|notice| notice.text.contains("(rules.r1.max_"));
        assert_eq!(says_why, start > 10 * HOUR, "{rule}");
    }
}

#[test]
fn periods_follow_the_clock_on_the_wall() {
    let utc = |text: &str| text.parse::<jiff::Timestamp>().unwrap().as_second();
    let site = Site { timezone: "Europe/Paris".into(), ..site(8, Policy::AlwaysOn) };
    let mut lab = open(shared(site, [small_by_day()]));
    lab.jump_to(utc("2027-03-20T00:00Z"));
    for (noon, evening) in
        [("2027-03-26T12:00Z", "2027-03-26T16:00Z"), ("2027-03-29T12:00Z", "2027-03-29T15:00Z")]
    {
        assert_eq!(passes(lab.book(at(4, utc(noon), HOUR))), starting(utc(evening)));
    }
}

#[test]
fn a_refusal_names_the_rule_the_use_and_the_start_that_passes() {
    let mut lab = ruled([Rule { per: Per::Project, ..rule(&[(Measure::NodeHours, 10)]) }]);
    lab.book(at(2, HOUR, 4 * HOUR)).unwrap();
    let refused = book_as(&mut lab, "b", at(1, DAY, 3 * HOUR)).unwrap_err();
    assert_eq!(refused.reason(), "OVER_BUDGET");
    assert_eq!(
        refused.to_string(),
        "the project p has used or booked 8 node-hours in the week from 1969-12-29T00:00:00Z, this \
         needs 3 node-hours, and the limit is 10 node-hours (rules.r1.max_node_hours); ask for \
         less, or start at 1970-01-04T22:00:00Z"
    );
    let offer = lab.reserve("b", at(1, DAY, 3 * HOUR), OnOffer::Hold).unwrap();
    assert_eq!(span(&offer).0, 4 * DAY - 2 * HOUR);
    assert_eq!(offer.placement.explanation.reason, StartReason::CounterOffer);
    book_as(&mut lab, "c", at(4, DAY, 3 * HOUR)).unwrap();
}

#[test]
fn a_refused_change_says_that_the_use_leaves_the_booking_out() {
    let mut lab = ruled([rule(&[(Measure::NodeHours, 10)])]);
    let booked = lab.book(at(1, HOUR, 5 * HOUR)).unwrap();
    let refused = lab.change(&booked, Change::EndAt(Time(12 * HOUR))).unwrap_err().to_string();
    assert!(refused.contains("apart from this booking, this needs 11 node-hours"), "{refused}");
}

#[test]
fn a_budget_keeps_what_was_used_and_gets_the_rest_back() {
    // A node draws 190 W.
    let mut lab = ruled([Rule { every: Cycle::Day, ..rule(&[(Measure::Energy, 1_900)]) }]);
    let first = lab.book(at(2, 0, 5 * HOUR)).unwrap();
    assert_eq!(passes(lab.book(at(1, 6 * HOUR, 60))), starting(DAY));
    lab.run_until(2 * HOUR);
    lab.change(&first, Change::Release).unwrap();
    lab.state = lab.restarted();
    let used = |lab: &Lab| lab.state.gauges_of_user(lab.now, &"a".into())[0].used;
    assert_eq!(used(&lab), Some(760 * Measure::Energy.unit()));
    let second = lab.book(at(1, 3 * HOUR, 5 * HOUR)).unwrap();
    let longer = lab.change(&second, Change::EndAt(Time(12 * HOUR)));
    assert_eq!(passes(longer), Some(Passes::EndingBy(Time(9 * HOUR))));
    lab.run_until(DAY);
    assert_eq!(used(&lab), Some(0));
}

#[test]
fn a_limit_on_gpus_steers_to_other_nodes() {
    let mut site = site(2, Policy::AlwaysOn);
    site.groups[0].capacity.gpus = 4;
    site.groups.push(group("plain", 1, "taurus"));
    let mut lab = open(shared(site, [rule(&[(Measure::Gpus, 4)])]));
    let booked = [(); 3].map(|()| lab.book(soon(1, HOUR)).unwrap());
    let places = booked.map(|it| (lab.names(&it.nodes()), span(&it).0));
    assert_eq!(places[..2], [("n1".into(), 0), ("plain1".into(), 0)]);
    assert_eq!(places[2].1, HOUR);
    let slice = Size::Slice(Amount { cores: 1, gpus: 1, ..<_>::default() });
    assert_eq!(reason(lab.book(Terms { size: slice, ..at(1, 0, 60) })), "TOO_MANY_GPUS");
}

#[test]
fn an_exemption_covers_what_lies_within_it_and_then_expires() {
    let mut site = shared(site(8, Policy::AlwaysOn), [rule(&[(Measure::Nodes, 2)])]);
    site.limits.max_duration = Some(Seconds::HOUR);
    let (of, time) =
        (Names { users: names("a"), ..<_>::default() }, Interval::new(Time(HOUR), Time(DAY)));
    site.sharing.exemptions.insert("deadline".into(), Exemption { of, rules: [].into(), time });
    let mut lab = open(site);
    let large = lab.book(soon(4, 3 * HOUR)).unwrap();
    assert_eq!(span(&large).0, HOUR);
    assert_eq!(reason(book_as(&mut lab, "b", at(4, HOUR, HOUR))), "TOO_MANY_NODES");
    assert_eq!(reason(lab.change(&large, move_to(DAY))), "TOO_MANY_NODES");
    let beyond = lab.change(&large, Change::EndAt(Time(DAY + 1)));
    assert_eq!(passes(beyond), Some(Passes::EndingBy(Time(DAY))));
    lab.run_until(DAY);
    assert_eq!(passes(lab.book(soon(4, HOUR))), None);
}

#[test]
fn a_lowered_limit_takes_nothing_away() {
    let mut lab = ruled([]);
    let booked = lab.book(at(4, HOUR, 4 * HOUR)).unwrap();
    let limits = [(Measure::Nodes, 1), (Measure::Duration, HOUR), (Measure::NodeHours, 1)];
    let site = shared(lab.state.site().clone(), [rule(&limits)]);
    lab.run(&Actor::System, Command::ApplySite(site.into())).unwrap();
    let onto = lab.state.inventory().resolve(["n5", "n6", "n7", "n8"]).ok();
    lab.change(&booked, Change::Move { timing: None, onto }).unwrap();
    lab.change(&booked, Change::EndAt(Time(4 * HOUR))).unwrap();
    assert_eq!(reason(lab.change(&booked, Change::EndAt(Time(5 * HOUR)))), "TOO_LONG");
}

#[test]
fn a_recurrence_ends_at_the_horizon_of_a_rule_and_skips_what_a_period_bars() {
    let mut lab = ruled([small_by_day(), rule(&[(Measure::Horizon, 7 * DAY)])]);
    lab.run(&user("a"), daily(at(4, 10 * HOUR, HOUR), None)).unwrap();
    let starts: Vec<_> =
        lab.state.reservations(ReservationId(0)).map(|it| span(it).0 / DAY).collect();
    assert_eq!(starts, [2, 3]);
}

#[test]
fn a_request_counts_against_a_project_of_its_owner() {
    let mut site = shared(
        site(8, Policy::AlwaysOn),
        [Rule { per: Per::Project, ..rule(&[(Measure::Nodes, 2)]) }],
    );
    site.sharing.projects.insert("q".into(), Project { members: names("a"), ..<_>::default() });
    let mut lab = open(site);
    let for_q = Terms { project: Some("q".into()), ..at(2, 0, HOUR) };
    assert_eq!(lab.book(at(2, 0, HOUR)).unwrap().terms.project.as_deref(), Some("p"));
    assert_eq!(reason(book_as(&mut lab, "b", at(1, 0, HOUR))), "TOO_MANY_NODES");
    assert_eq!(reason(book_as(&mut lab, "b", for_q.clone())), "NOT_A_MEMBER");
    lab.book(for_q).unwrap();
}

#[test]
fn others_are_kept_off_the_nodes_of_a_project_or_give_way() {
    for admits_best_effort in [false, true] {
        let mut site = shared(site(2, Policy::Green), []);
        let project = site.sharing.projects.get_mut("p").unwrap();
        (project.nodes, project.admits_best_effort) = (vec!["n1".into()], admits_best_effort);
        let mut lab = open(site);
        let both = at(2, HOUR, HOUR);
        assert_eq!(reason(book_as(&mut lab, "c", both.clone())), "PROJECT_NODES");
        link_lyon(&mut lab);
        assert!(lend(&mut lab, both.clone()).is_err());
        let firm = book_as(&mut lab, "c", at(1, DAY, HOUR)).unwrap();
        assert_eq!(lab.names(&firm.nodes()), "n2");
        let grown = lab.change(&firm, Change::Resize(Resize::Add(NodeId(0).into())));
        assert_eq!(reason(grown), "PROJECT_NODES");
        let filler = book_as(&mut lab, "c", Terms { best_effort: true, ..both.clone() });
        assert_eq!(filler.is_ok(), admits_best_effort);
        lab.book(both).unwrap();
        assert!(filler.iter().all(|filler| lab[filler].status == Status::Cancelled));
    }
}

#[test]
fn nothing_gets_round_the_hook() {
    let mut site = shared(site(2, Policy::AlwaysOn), []);
    site.sharing.hook = Some("spare".into());
    let mut lab = open(site);
    link_lyon(&mut lab);
    assert_eq!(reason(lab.book(at(1, 0, 60))), "HOOK_FAILED");
    lab.state.set_hook(Arc::new(SparesFirstNode));
    let long = lab.on("n1", at(1, DAY, 3 * HOUR));
    let short = lab.book(lab.on("n1", at(1, HOUR, HOUR))).unwrap();
    let elsewhere = lab.book(lab.on("n2", at(1, DAY, 3 * HOUR))).unwrap();
    let onto = Some(NodeId(0).into());
    for refused in [
        lab.book(long.clone()).map(drop),
        lab.change(&short, Change::EndAt(Time(4 * HOUR))),
        lab.change(&elsewhere, Change::Move { timing: None, onto }),
        lab.change(&elsewhere, Change::Resize(Resize::Nodes(2))),
        lab.run(&user("a"), daily(long.clone(), Some(2))).map(drop),
        lend(&mut lab, long).map(drop),
    ] {
        assert!(refused.unwrap_err().to_string().contains("(sharing.hook): spare it"));
    }
}

#[test]
fn a_rule_that_names_nobody_is_refused() {
    let mut lab = ruled([]);
    for (name, is_known) in [("c", true), ("@lyon", true), ("typo", false)] {
        let only = Names { users: names(name), ..<_>::default() };
        let site = shared(lab.state.site().clone(), [Rule { only, ..small_by_day() }]);
        let applied = lab.run(&Actor::System, Command::ApplySite(site.into()));
        assert_eq!(applied.err().map(|it| it.reason()), (!is_known).then_some("NAMES_NOBODY"));
    }
}
