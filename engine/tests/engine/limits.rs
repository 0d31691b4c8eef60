use eridis_engine::*;

use crate::lab::*;

fn limited() -> Lab {
    let limits = Limits {
        horizon: Seconds::DAY,
        max_duration: Some(Seconds(2 * HOUR)),
        max_nodes: Some(2),
        max_holds: 2,
    };
    Lab::new(Site { limits, ..site(8, Policy::AlwaysOn) })
}

#[test]
fn an_extension_meets_the_same_limits_as_a_request() {
    let mut lab = limited();
    let first = lab.book(at(2, HOUR, HOUR)).unwrap();
    lab.book(at(1, 2 * HOUR + 600, HOUR)).unwrap();
    let last = lab.book(at(1, 23 * HOUR, 600)).unwrap();
    for (booked, end, expected) in [
        (&first, 3 * HOUR + 1, "TOO_LONG"),
        (&first, 3 * HOUR, "TOO_MANY_NODES"),
        (&last, 24 * HOUR + 1, "BEYOND_HORIZON"),
    ] {
        assert_eq!(reason(lab.change(booked, Change::EndAt(Time(end)))), expected);
    }
    lab.change(&first, Change::EndAt(Time(2 * HOUR + 600))).unwrap();
    assert_eq!(reason(lab.book(at(1, 9 * HOUR, 2 * HOUR + 1))), "TOO_LONG");
}

#[test]
fn the_node_limit_refuses_a_fixed_time_and_delays_a_free_one() {
    let mut lab = limited();
    lab.book(at(2, 0, HOUR)).unwrap();
    let later = Some(rules::Passes::StartingAt(Time(HOUR)));
    for (terms, passes) in
        [(at(1, 60, 60), later), (window(1, 60, 0, HOUR), later), (at(3, 5 * HOUR, 60), None)]
    {
        let Err(Refusal::OverLimit(it)) = lab.book(terms) else { panic!("it is over the limit") };
        assert_eq!((it.used + it.asked, it.limit.most, it.passes), (3, 2, passes));
        assert_eq!(&*it.limit.key, "limits.max_nodes");
    }
    assert_eq!(span(&lab.book(soon(1, 60)).unwrap()).0, HOUR);
    assert_eq!(span(&lab.book(window(2, 60, 0, 2 * HOUR)).unwrap()).0, HOUR + 60);
    assert_eq!(span(&lab.reserve("b", soon(2, 60), OnOffer::Confirm).unwrap()).0, 0);
}

#[test]
fn a_full_book_is_not_blamed_on_the_request() {
    let mut lab = limited();
    let everything = Command::Reserve {
        terms: at(8, 0, 24 * HOUR),
        on_offer: OnOffer::Confirm,
        request_id: None,
    };
    lab.run(&Actor::System, everything).unwrap();
    assert_eq!(lab.book(at(1, HOUR, 60)), Err(Refusal::BookedUp { next_start: Time(24 * HOUR) }));
}

#[test]
fn open_holds_are_counted_for_each_user() {
    let mut lab = limited();
    let hold = |lab: &mut Lab, name| lab.reserve(name, soon(1, 600), OnOffer::Hold);
    let first = hold(&mut lab, "a").unwrap();
    hold(&mut lab, "a").unwrap();
    assert_eq!(reason(hold(&mut lab, "a")), "TOO_MANY_HOLDS");
    hold(&mut lab, "b").unwrap();
    lab.change(&first, Change::Decline).unwrap();
    hold(&mut lab, "a").unwrap();
}

#[test]
fn only_the_horizon_binds_operators() {
    let mut lab = limited();
    let mut book = |terms| {
        lab.run(
            &Actor::System,
            Command::Reserve { terms, on_offer: OnOffer::Confirm, request_id: None },
        )
    };
    book(at(8, 0, 20 * HOUR)).unwrap();
    assert_eq!(reason(book(at(1, 24 * HOUR, 1))), "BEYOND_HORIZON");
}
