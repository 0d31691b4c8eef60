//! Recurring, resizing, moving, waiting and importing, in the portal.

use super::Web;
use crate::everyday::calendar;
use crate::lab::next_week;

#[test]
fn a_series_shows_its_conflicts_and_an_occurrence_is_changed_alone() {
    let web = Web::start();
    let user = web.new_user("optics");
    web.lab.book("--nodes 6 --for 1h", "09:00");
    let at = next_week("09:00");
    let terms =
        [("nodes", "1-2"), ("duration", "1h"), ("at", &at), ("every", "day"), ("times", "3")];
    let offer = user.post("/request", &terms).location().to_owned();
    user.get(&offer).shows(200, &["2 nodes", "2 times", "1 date left out"]);
    user.post("/offers/2/accept", &[]).location();
    user.post("/bookings/2", &[("change", "resize"), ("nodes", "4")]).shows(422, &["max_nodes"]);
    user.post("/bookings/2", &[("change", "resize"), ("nodes", "3")]).location();
    user.post("/bookings/2", &[("change", "move"), ("at", &at)]).shows(422, &["cannot be met"]);
    user.post("/bookings/2", &[("change", "move"), ("at", &next_week("12:00"))]).location();
    user.get("/bookings/2").shows(200, &["3 nodes", "12:00", "Every day in UTC time"]);
    user.post("/bookings/3", &[("change", "cancel_onward")]).location();
    assert_eq!(web.lab.listed("", "state"), ["scheduled", "scheduled", "cancelled"]);

    let wish = [("nodes", "1"), ("duration", "1h"), ("at", &at), ("wait", "on")];
    let listed = user.get(user.post("/request", &wish).location());
    user.get(listed.location()).shows(200, &["On the waiting list"]);
}

#[test]
fn operators_preview_an_import_and_then_book_it() {
    let web = Web::start();
    web.new_user("optics").get("/import").shows(403, &[]);
    let (operator, calendar) = (web.operator(), calendar());
    operator.post("/import", &[("calendar", "a,b")]).shows(422, &["neither iCalendar"]);
    let fields = [("calendar", calendar.as_str()), ("hostlist", "1"), ("book", "yes")];
    operator.post("/import", &fields[..2]).shows(200, &["4 would be booked", "2 in conflict"]);
    assert!(web.lab.listed("", "id").is_empty());
    operator.post("/import", &fields).shows(200, &["4 booked", "/bookings/4"]);
}

#[test]
#[ignore = "needs Chromium"]
fn the_pages_pass_the_audit() {
    let web = Web::start();
    web.new_user("optics");
    web.lab.book("--nodes 6 --for 1h", "09:00");
    let browser = web.operator().browser();
    browser.open(&format!("/request?at={}&every=week&times=4&title=Class", next_week("09:00")));
    browser.audit("request-series");
    browser.click("See offers");
    browser.sees("1 date left out");
    browser.audit("offer-series");
    browser.click("Book this");
    browser.sees("Grow or shrink");
    browser.audit("booking-series");
    browser.open("/import");
    browser.fill("Calendar", &calendar());
    browser.click("Check for conflicts");
    browser.sees("would be booked");
    browser.audit("import");
}
