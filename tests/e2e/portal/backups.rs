use std::process::Command;

use super::Web;
use crate::harness::{eventually, run};
use crate::lab::{Lab, SITE};

#[test]
fn the_page_of_backups_is_for_operators() {
    let web = Web::start();
    web.operator().get("/backups").shows(200, &["No backups are scheduled"]);
    let user = web.new_user("genomics");
    user.get("/backups").shows(403, &[]);
    user.post("/backups/download", &[]).shows(403, &[]);
}

#[test]
#[ignore = "needs Chromium and curl"]
fn a_backup_is_listed_and_downloaded() {
    let folder = tempfile::tempdir().unwrap();
    let web =
        Web::of(Lab::with_site(&format!("{SITE}\n[backups]\ndirectory = {:?}", folder.path())));
    eventually(|| web.lab.json("backup --list")["files"].get(0).cloned());
    let browser = web.operator().browser();
    browser.open("/agenda");
    browser.click("Backups");
    browser.sees("keeps the last 7");
    browser.audit("backups");

    let file = folder.path().join("downloaded");
    let cookie = format!("{}={}", eridis_portal::session_cookie(&web.api.address), web.lab.token);
    let url = format!("http://{}/backups/download", web.api.address);
    run(Command::new("curl").args(["-fsX", "POST", "-b", &cookie, &url, "-o"]).arg(&file)).text();
    assert_eq!(web.lab.json(&format!("restore {} --check", file.display()))["site"], "lab");
}
