//! `eridis backup` and `eridis restore`.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use rustix::process::Signal;

use crate::harness::run;
use crate::lab::Lab;

#[test]
fn a_lost_disk_is_restored_with_its_bookings_and_tokens() {
    let mut lab = Lab::start();
    let folder = lab.directory.path().to_owned();
    let here = |lab: &Lab, line: &str| run(lab.command(line).current_dir(&folder));
    let token = lab.json("user add genomics")["token"].take();
    let booked = lab.book("--nodes 2 --for 1h", "10:00");
    let metrics_token = fs::read(folder.join("data/metrics.token")).unwrap();
    here(&lab, "backup site.backup").text();
    assert_eq!(here(&lab, "backup site.backup --json").json()["site"], "lab");
    assert_eq!(folder.join("site.backup").metadata().unwrap().permissions().mode() & 0o77, 0);
    here(&lab, "backup site.toml").fails(1, "is not a backup, so it is left alone");
    here(&lab, "backup nowhere/site.backup").fails(1, "cannot use nowhere/site.backup");
    lab.run_as(&token, &format!("backup {}/mine", folder.display())).fails(1, "operator");
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 3);
    assert!(lab.run("backup --list").text().contains("No backups are scheduled"));
    lab.book("--nodes 2 --for 1h", "12:00");

    lab.manager.stop(Signal::KILL);
    here(&lab, "restore site.backup").fails(2, "--data");
    here(&lab, "restore site.toml --data new").fails(1, "site.toml is not a backup");
    here(&lab, "restore site.backup --data data").fails(1, "never overwrites");
    assert!(here(&lab, "restore site.backup --check").text().contains("intact"));
    fs::remove_dir_all(folder.join("data")).unwrap();
    here(&lab, "restore site.backup --data data").text();
    lab.start_again();

    let listed = lab.run_as(&token, "list --all --json");
    assert!(listed.stderr.contains("restored from a backup"), "{listed:?}");
    assert_eq!(lab.listed("", "nodes"), [booked["nodes"].clone()]);
    assert_eq!(fs::read(folder.join("data/metrics.token")).unwrap(), metrics_token);
    lab.run("doctor").fails(1, "");
    assert_eq!(lab.json("restore --confirm")["changed"], true);
    assert_eq!(lab.run("list").stderr, "");
}
