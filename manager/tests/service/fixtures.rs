//! A data directory and a backup of each format, which every later version must open.
//!
//! `ERIDIS_WRITE_FIXTURES=1 cargo test --workspace --test service fixtures` writes those of the
//! present format. Once a format is released, its files never change.

use std::fs;
use std::path::{Path, PathBuf};

use eridis_proto::v1::ReservationState::*;
use eridis_proto::v1::*;
use itertools::Itertools;

use crate::backups::{begin, restored, save};
use crate::harness::*;

const TAKEN_AT: i64 = T0 + 2 * HOUR;

fn fixtures() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures")
}

/// Part of it is in the checkpoint and the archive, and part in the journal.
async fn write() {
    let lab = Lab::new(switched_site(4)).await;
    let request = AddUserRequest { name: "genomics".into(), ..<_>::default() };
    let token = lab.admin.0.users().add_user(request).await.unwrap().into_inner().token;
    let user = lab.connect(&token).await;
    user.reserve(booking(2, T0 + 600)).await.unwrap();
    user.cancel(&user.reserve(booking(1, T0 + 9 * HOUR)).await.unwrap().id).await.unwrap();
    user.reserve(booking(1, TAKEN_AT - 600)).await.unwrap();
    for time in [600 - BOOT, 600, 4_200, 6_600 - BOOT, 6_600, 7_200] {
        lab.run_until(T0 + time).await;
    }
    let lab = lab.stop().await.start(None).await;
    lab.connect(&token).await.reserve(repeatable()).await.unwrap();
    let set = SetMailRequest { address: "admin@example.org".into(), ..<_>::default() };
    lab.admin.0.notices().set_mail(set).await.unwrap();

    let format = fs::read_to_string(lab.host.data.path().join("format")).unwrap();
    let folder = fixtures().join(format!("format-{}", format.trim()));
    let _ = fs::remove_dir_all(&folder);
    copy(lab.host.data.path(), &folder.join("data"));
    save(begin(&lab.admin).await, &folder.join("site.backup")).await;
    fs::write(folder.join("genomics.token"), token).unwrap();
}

fn repeatable() -> ReserveRequest {
    ReserveRequest { request_id: "once".into(), ..booking(4, T0 + 24 * HOUR) }
}

async fn check(lab: &Lab, folder: &Path) {
    let user = lab.connect(&fs::read_to_string(folder.join("genomics.token")).unwrap()).await;
    let all = user.all().await;
    let told = |it: &Reservation| (it.state(), span(it).0 - T0, it.nodes.len());
    let expected = [
        (Finished, 600, 2),
        (Cancelled, 9 * HOUR, 1),
        (Active, 2 * HOUR - 600, 1),
        (Scheduled, 24 * HOUR, 4),
    ];
    assert_eq!(all.iter().map(told).collect_vec(), expected);
    assert!(all.iter().all(|one| one.owner == "genomics"));
    assert_eq!(all[0].receipt.as_ref().unwrap().energy_wh, 400.0);
    assert_eq!(user.reserve(repeatable()).await.unwrap().id, all[3].id);
    assert_eq!(reason(user.reserve(booking(1, T0 + 24 * HOUR)).await), "NO_ROOM");

    let mail = lab.admin.0.notices().get_mail(GetMailRequest::default()).await.unwrap();
    assert_eq!(mail.into_inner().mail.unwrap().address, "admin@example.org");
    let search = ListAuditEntriesRequest { actor: "genomics".into(), ..<_>::default() };
    let audit = lab.admin.0.audit().list_audit_entries(search).await.unwrap().into_inner();
    assert_eq!(audit.entries.len(), 5);
    let report = lab.admin.0.energy().get_energy_report(GetEnergyReportRequest::default()).await;
    assert!(report.unwrap().into_inner().total.unwrap().bookings.unwrap().energy_wh > 400.0);
}

#[tokio::test]
async fn the_data_and_the_backup_of_every_format_open() {
    if std::env::var_os("ERIDIS_WRITE_FIXTURES").is_some() {
        write().await;
    }
    let folders =
        fs::read_dir(fixtures()).unwrap().map(|entry| entry.unwrap().path()).collect_vec();
    assert!(!folders.is_empty());
    for folder in folders {
        let host = Host::new();
        host.clock.pass(TAKEN_AT - T0);
        copy(&folder.join("data"), host.data.path());
        check(&host.start(None).await, &folder).await;
        check(&restored(&folder.join("site.backup"), TAKEN_AT).await, &folder).await;
    }
}
