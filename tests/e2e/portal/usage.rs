use super::Web;
use crate::harness::{eridis, run};

fn with_a_booking_that_ran() -> Web {
    let web = Web::start();
    web.operator().get("/usage").shows(200, &["No booking ran"]);
    web.lab.json("reserve --on gpu1 --for 1s --yes");
    web.lab.run("wait 1 --until finished").text();
    web
}

#[test]
fn the_page_the_api_and_the_command_agree() {
    let web = with_a_booking_that_ran();
    let user = web.new_user("genomics");
    user.get("/usage?by=both")
        .shows(200, &["Project", "admin", "GPU-hours", "0% of the node-hours"]);
    user.get("/usage?from=teatime").shows(422, &["not a time"]);
    let csv = web.lab.run("usage --csv").text();
    assert!(csv.starts_with("user,bookings,node_hours,"), "{csv}");
    assert!(csv.contains("\nadmin,1,0.000278,0.000000,,0.000556,"), "{csv}");
    user.get("/usage?csv=yes").shows(200, &[&csv]);
    assert_eq!(
        web.api.json("GET /usage?by=project")["rows"],
        web.lab.json("usage --by project")["rows"]
    );
    assert!(web.lab.run("usage --by project").text().contains("(none)"));
    run(&mut eridis("usage --from teatime")).fails(2, "not a time");
}

#[test]
#[ignore = "needs Chromium"]
fn the_page_of_usage_works_in_a_browser() {
    let web = with_a_booking_that_ran();
    let browser = web.operator().browser();
    browser.open("/agenda");
    browser.click("Usage");
    browser.sees("Node-hours");
    browser.audit("usage");
}
