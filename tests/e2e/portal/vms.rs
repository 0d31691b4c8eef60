//! Booking VMs, and seeing where they are.

use super::Web;
use crate::harness::eventually;
use crate::vms::cloud;

#[test]
fn vms_are_booked_from_the_form_and_followed_from_host_to_host() {
    let web = Web::of(cloud());
    let user = web.new_user("genomics");
    user.get("/vms").shows(200, &["href=\"/vms\"", "No VM in this time"]);
    user.get("/request?kind=vms").shows(200, &["medium: 2 cores, 4GiB of memory"]);
    let terms = |flavor| [("kind", "vms"), ("vms", "2"), ("flavor", flavor), ("duration", "2h")];
    assert!(
        user.post("/request", &terms("xlarge")).body.contains("no matching host has that much")
    );
    let offer = user.post("/request", &terms("small")).location().to_owned();
    user.get(&offer)
        .shows(200, &["2 small VMs", "Erased at the end", "Switch to efficient", "140 W"]);
    user.post("/offers/1/accept", &terms("small")).location();
    web.lab.json("wait 1");
    user.get("/bookings/1").shows(200, &["<b>1-2</b>", "debian"]).lacks("Migrate a VM");
    let migrate = [("change", "migrate"), ("vm", "1-2"), ("host", "n2")];
    web.operator().post("/bookings/1", &migrate).location();
    let stays = ["VM 1-2 of genomics on n1", "VM 1-2 of genomics on n2", "expected: 2 VMs for"];
    user.get("/vms").shows(200, &stays[1..]);
    eventually(|| user.get("/vms").body.contains(stays[0]).then_some(()));
    user.get("/vms?hostlist=n2").shows(200, &stays[1..2]).lacks("VM 1-1");
    assert_eq!(web.api.json("GET /vms?hostlist=n2")["stays"][0]["vm"], "1-2");
    Web::start().operator().get("/agenda").lacks("href=\"/vms\"");
}

#[test]
#[ignore = "needs Chromium"]
fn the_pages_of_vms_are_accessible() {
    let web = Web::of(cloud());
    let browser = web.operator().browser();
    let other = web.lab.json("user add genomics")["token"].clone();
    web.lab.run_as(&other, "reserve --vms 3 --flavor medium --for 5h --at +3h --yes").text();
    browser.open("/request?kind=vms&vms=2&flavor=medium&duration=6h");
    browser.audit("request-vms");
    browser.click("See offers");
    browser.sees("This offer stands");
    browser.audit("offers-vms");
    browser.click("Switch");
    browser.sees("2 small VMs");
    browser.click("Book this");
    browser.sees("Migrate a VM");
    browser.audit("booking-vms");
    browser.open("/vms");
    browser.audit("vms");
}
