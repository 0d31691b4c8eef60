use super::Web;
use crate::harness::text;

/// Leads to the test's own portal, which has no such path.
fn refusing(web: &Web) -> String {
    format!("http://{}/api/s3cret", web.api.address)
}

#[test]
fn a_user_chooses_mail_and_an_operator_manages_webhooks() {
    let web = Web::start();
    let (operator, user) = (web.operator(), web.new_user("genomics"));
    user.get("/profile/notices").shows(200, &["sends no mail yet"]).lacks("Webhooks");
    user.post("/profile/notices/mail", &[("address", "nobody")])
        .shows(422, &["not a mail address"]);
    user.post("/profile/notices/mail", &[("address", "g@example.org"), ("ready", "on")]).location();
    let shown = web.lab.run("mail --user genomics --unmute ended").text();
    assert!(shown.contains("g@example.org") && shown.contains("moved, ending-soon\n"), "{shown}");

    let url = refusing(&web);
    let webhook = [("name", "chat"), ("url", &*url), ("shape", "slack")];
    user.post("/profile/notices/webhooks", &webhook).shows(403, &[]);
    operator.post("/profile/notices/webhooks", &webhook[..1]).shows(422, &["https://"]);
    operator.post("/profile/notices/webhooks", &webhook).shows(200, &["whsec_"]).lacks("s3cret");
    operator.post("/profile/notices/webhooks/test", &webhook).shows(409, &["404"]).lacks("s3cret");
    web.lab.run("webhook test chat").fails(1, "answers 404");
    assert_eq!(web.api.json("GET /webhooks"), web.lab.json("webhook list"));
    assert!(web.lab.run("webhook list").text().contains("slack"));
    operator.post("/profile/notices/webhooks/remove", &webhook).location();
    web.lab.run("webhook remove chat").fails(1, "no webhook");
}

#[test]
#[ignore = "needs Chromium"]
fn the_page_of_notices_works_in_a_browser() {
    let web = Web::start();
    web.lab.json(&format!("webhook add billing {}", refusing(&web)));
    web.lab.json(&format!("cancel {}", text(&web.lab.book("--nodes 1 --for 1h", "10:00")["id"])));
    let has_failed = || web.lab.json("webhook list")[0]["deliveries"]["problem"].is_string();
    crate::harness::eventually(|| has_failed().then_some(()));
    let browser = web.operator().browser();
    browser.open("/profile");
    browser.click("Choose notices");
    browser.fill("Address", "admin@example.org");
    browser.click("Save");
    browser.sees("Your choices are saved");
    browser.sees("answers 404");
    browser.audit("notices");
}
