//! Recurring bookings.

use eridis_engine::*;
use jiff::tz::TimeZone;

use crate::lab::*;

const DAY: i64 = 24 * HOUR;

fn second(time: &str) -> i64 {
    time.parse::<jiff::Timestamp>().unwrap().as_second()
}

fn daily(times: u32) -> Recurrence {
    let zone = TimeZone::get("Europe/Paris").unwrap();
    Recurrence { every: Every::Day, times: Some(times), zone, skips_conflicts: false }
}

impl Lab {
    fn recur(
        &mut self,
        terms: Terms,
        recurrence: Recurrence,
        on_offer: OnOffer,
    ) -> Result<Vec<Reservation>, Refusal> {
        let request_id = Some(format!("{:?}", (terms.timing, recurrence.every)));
        let first =
            self.run(&user("a"), Command::Recur { terms, recurrence, on_offer, request_id })?;
        Ok(self.state.occurrences(self.get(first.unwrap())).cloned().collect())
    }
}

fn starts(series: &[Reservation]) -> Vec<String> {
    series.iter().map(|occurrence| occurrence.interval().start.to_string()).collect()
}

fn in_2027(nodes: u32) -> Lab {
    let mut lab = Lab::new(site(nodes, Policy::Green));
    lab.jump_to(second("2027-01-01T00:00:00Z"));
    lab
}

#[test]
fn occurrences_keep_their_local_time_across_clock_changes() {
    for (rule, first, later) in [
        ("09:00 stays 09:00", "2027-03-27T08:00", ["2027-03-28T07:00", "2027-03-29T07:00"]),
        ("a skipped 02:30 is 03:30", "2027-03-27T01:30", ["2027-03-28T01:30", "2027-03-29T00:30"]),
        (
            "a repeated 02:30 is the first",
            "2027-10-30T00:30",
            ["2027-10-31T00:30", "2027-11-01T01:30"],
        ),
    ] {
        let terms = at(1, second(&format!("{first}Z")), HOUR);
        let series = in_2027(1).recur(terms, daily(3), OnOffer::Confirm).unwrap();
        assert_eq!(starts(&series)[1..], later.map(|time| format!("{time}:00Z")), "{rule}");
        assert!(series.iter().all(|it| it.interval().length() == Seconds(HOUR)), "{rule}");
    }
    let from_the_20th = at(1, second("2027-03-20T09:00:00+01:00"), HOUR);
    let series = in_2027(1).recur(from_the_20th, daily(10), OnOffer::Confirm).unwrap();
    assert_eq!(starts(&series)[9], "2027-03-29T07:00:00Z");
}

#[test]
fn moving_the_first_leaves_the_others_where_they_were_after_a_restart() {
    let mut lab = Lab::new(site(2, Policy::Green));
    let series = lab.recur(at(1, DAY, HOUR), daily(4), OnOffer::Confirm).unwrap();
    let timing = Some(Timing::At(Time(DAY + 3 * HOUR)));
    lab.change(&series[0], Change::Move { timing, onto: None }).unwrap();
    lab.state = lab.restarted();
    lab.run_until(HOUR);
    let after: Vec<_> = series.iter().map(|occurrence| span(&lab[occurrence]).0).collect();
    assert_eq!(after, [DAY + 3 * HOUR, 2 * DAY, 3 * DAY, 4 * DAY]);

    lab.change(&series[1], Change::Cancel).unwrap();
    assert_eq!(lab.state.occurrences(&series[0]).count(), 3);
    lab.change(&series[2], Change::CancelOnward).unwrap();
    assert_eq!(Vec::from_iter(lab.state.occurrences(&series[0]).map(|it| it.id)), [series[0].id]);
}

#[test]
fn cancelling_a_series_does_not_mail_each_occurrence() {
    let mut site = site(1, Policy::Green);
    (site.notices.mail, site.notices.domain) = (Some(<_>::default()), Some("example.org".into()));
    let mut lab = Lab::new(site);
    let series = lab.recur(at(1, DAY, HOUR), daily(30), OnOffer::Confirm).unwrap();
    lab.change(&series[0], Change::CancelOnward).unwrap();
    let (receiver, mut told) = (notices::Receiver::Mail("a".into()), Vec::new());
    while let Some(message) = lab.state.next_message(&receiver).cloned() {
        let (receiver, number) = (receiver.clone(), message.number);
        let settle = notices::NoticeCommand::Settle { receiver, number, sent: true };
        lab.run(&Actor::System, Command::Notices(settle)).unwrap();
        told.push(message.detail);
    }
    assert_eq!(told, ["cancelled, with the 29 later ones of its series", ""]);
}

#[test]
fn conflicts_are_listed_before_anything_is_confirmed() {
    let mut lab = Lab::new(site(1, Policy::Green));
    for day in [1, 3] {
        lab.reserve("b", at(1, day * DAY, HOUR), OnOffer::Confirm).unwrap();
    }
    let (terms, before) = (at(1, DAY, HOUR), lab.state.checkpoint());
    let Err(Refusal::Clashes { clashes, others: 2 }) =
        lab.recur(terms.clone(), daily(4), OnOffer::Confirm)
    else {
        panic!("two of four clash");
    };
    assert_eq!(Vec::from_iter(clashes.iter().map(|it| it.start.0)), [DAY, 3 * DAY]);
    assert_eq!(lab.state.checkpoint(), before);

    let held = lab.recur(terms.clone(), daily(4), OnOffer::Hold).unwrap();
    assert_eq!(held[0].series.as_ref().unwrap().left_out, clashes);
    assert_eq!(lab.recur(terms, daily(4), OnOffer::Hold).unwrap(), held, "a retry books no more");
    lab.change(&held[1], Change::Confirm).unwrap();
    assert_eq!(Vec::from_iter(held.iter().map(|it| lab[it].status)), [Status::Scheduled; 2]);

    let skipping = Recurrence { skips_conflicts: true, ..daily(5) };
    let rest = lab.recur(at(1, DAY + 1, 60), skipping, OnOffer::Confirm).unwrap();
    assert_eq!(Vec::from_iter(rest.iter().map(|it| span(it).0)), [5 * DAY + 1]);
}

#[test]
fn one_answer_or_none_is_for_the_whole_series() {
    let mut lab = Lab::new(site(1, Policy::Green));
    let declined = lab.recur(at(1, DAY, HOUR), daily(30), OnOffer::Hold).unwrap();
    lab.change(&declined[0], Change::Decline).unwrap();
    lab.recur(at(1, DAY + 1, HOUR), daily(30), OnOffer::Hold).unwrap();
    lab.run_until(HOUR);
    assert_eq!((lab.closed.len(), lab.state.reservations(ReservationId(0)).count()), (60, 0));
}

#[test]
fn it_is_bounded_by_the_horizon_and_by_the_limits() {
    let mut site = site(4, Policy::Green);
    (site.limits.horizon, site.limits.max_nodes) = (Seconds(30 * DAY), Some(2));
    let mut lab = Lab::new(site);
    let endless = Recurrence { every: Every::Week, times: None, ..daily(0) };
    assert_eq!(lab.recur(at(2, DAY, HOUR), endless, OnOffer::Confirm).unwrap().len(), 5);
    for (terms, times, expected) in [
        (at(1, DAY, HOUR), 8, "CLASHES"),
        (at(1, 2 * DAY, HOUR), 40, "BEYOND_HORIZON"),
        (at(1, DAY, DAY + 1), 2, "OVERLAPS_ITSELF"),
        (at(1, DAY, HOUR), 1_001, "TOO_MANY_OCCURRENCES"),
        (at(9, DAY, HOUR), 2, "TOO_LARGE"),
    ] {
        assert_eq!(reason(lab.recur(terms, daily(times), OnOffer::Confirm)), expected);
    }
}

#[test]
fn a_window_recurs_and_so_does_the_earliest_start() {
    let mut lab = Lab::new(site(1, Policy::AlwaysOn));
    lab.book(at(1, 0, HOUR)).unwrap();
    let eager = lab.recur(soon(1, HOUR), daily(2), OnOffer::Confirm).unwrap();
    assert_eq!([span(&eager[0]).0, span(&eager[1]).0], [HOUR, DAY + HOUR]);
    let free = lab.recur(window(1, 2 * HOUR, 0, 5 * HOUR), daily(3), OnOffer::Confirm).unwrap();
    let starts: Vec<_> = free.iter().map(|it| span(it).0).collect();
    assert_eq!(starts, [2 * HOUR, DAY + 2 * HOUR, 2 * DAY]);
}
