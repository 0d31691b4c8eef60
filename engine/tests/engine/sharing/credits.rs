use super::*;

fn rewarding(mut site: Site) -> Lab {
    site.sharing.credits_last = Some(Seconds(30 * DAY));
    let mut lab = open(site);
    lab.run_until(HOUR);
    lab
}

/// One node that is off, and that `c` has booted for the fifth hour.
fn with_a_boot_to_share() -> Lab {
    let mut lab = rewarding(site(1, Policy::Paper));
    book_as(&mut lab, "c", at(1, 5 * HOUR, HOUR)).unwrap();
    lab
}

fn credits(lab: &Lab, name: &str) -> i128 {
    lab.state.priority(name, lab.now).0
}

/// A boot and a shutdown, less what the node draws for as long while it is off.
const A_CYCLE: i128 = (19_000 + 700 - 157 * 10) * 1_000;

#[test]
fn a_delay_that_saves_earns_once_the_booking_has_run_and_for_a_time() {
    let mut lab = with_a_boot_to_share();
    let cancelled = lab.book(window(1, HOUR, 2 * HOUR, 9 * HOUR)).unwrap();
    lab.change(&cancelled, Change::Cancel).unwrap();
    assert_eq!(span(&lab.book(window(1, HOUR, 2 * HOUR, 9 * HOUR)).unwrap()).0, 4 * HOUR);
    assert_eq!(credits(&lab, "a"), 0);
    lab.run_until(DAY);
    lab.state = lab.restarted();
    assert_eq!([credits(&lab, "a"), credits(&lab, "c")], [A_CYCLE, 0]);
    lab.run_until(31 * DAY);
    assert_eq!(credits(&lab, "a"), 0);
}

#[test]
fn so_does_taking_the_later_start_that_an_offer_suggests() {
    let mut lab = with_a_boot_to_share();
    let offer = lab.reserve("a", at(1, 2 * HOUR, HOUR), OnOffer::Hold).unwrap();
    let later = offer.placement.explanation.alternatives[0].start;
    lab.change(&offer, Change::Decline).unwrap();
    let taken = lab.book(at(1, later.0, HOUR)).unwrap();
    lab.run_until(later.0 + HOUR / 2);
    lab.change(&taken, Change::Release).unwrap();
    assert_eq!(credits(&lab, "a"), A_CYCLE / 2);
}

#[test]
fn a_slowdown_earns_and_its_owner_goes_first_on_the_waiting_list() {
    let (power, full) = (Milliwatts::from_watts(130.0), taurus().full);
    let level = SpeedLevel { speed_ppm: 500_000, power, full, cpu_mhz: None, gpu_limit: None };
    let mut site =
        Site { levels: [("taurus".into(), vec![level])].into(), ..site(1, Policy::Green) };
    site.groups[0].power = None;
    let mut lab = rewarding(site);
    book_as(&mut lab, "b", Terms { pace: Pace::SlowerBy(100), ..soon(1, 1_000) }).unwrap();
    lab.run_until(2 * HOUR);
    // Above idle, 95 W for 1,000 s against 35 W for 2,000 s.
    assert_eq!(credits(&lab, "b"), 25_000_000);

    let blocker = book_as(&mut lab, "c", at(1, DAY, HOUR)).unwrap();
    let waiting = Terms { waits: true, ..at(1, DAY, HOUR) };
    let listed = ["a", "b"].map(|name| book_as(&mut lab, name, waiting.clone()).unwrap());
    lab.change(&blocker, Change::Cancel).unwrap();
    lab.run_until(2 * HOUR + 1);
    assert_eq!(listed.map(|it| lab[&it].status), [Status::Waiting, Status::Offered]);
}
