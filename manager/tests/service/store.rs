use std::fs;
use std::os::unix::fs::FileExt;

use eridis_manager::Error;
use eridis_proto::v1::reserve_request::Size;
use eridis_proto::v1::{Reservation, ReservationState, ReserveRequest};
use futures::future::try_join_all;
use itertools::Itertools;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::harness::*;

#[tokio::test]
async fn a_second_manager_is_turned_away() {
    let lab = Lab::new(site(1)).await;
    assert!(matches!(lab.host.refusal(None).await, Error::Locked(_)));
    lab.admin.reserve(booking(1, T0)).await.unwrap();
}

#[tokio::test]
async fn a_newer_format_is_left_untouched() {
    let host = Lab::new(site(1)).await.stop().await;
    let [format, db] = ["format", "store/db"].map(|name| host.data.path().join(name));
    let before = fs::read(&db).unwrap();
    fs::write(format, "2\n").unwrap();
    assert!(matches!(host.refusal(None).await, Error::NewerFormat { found: 2, .. }));
    assert!(fs::read(db).unwrap() == before);
}

#[tokio::test]
async fn a_damaged_store_is_named_and_never_half_loaded() {
    let lab = Lab::new(site(50)).await;
    for _ in 0..50 {
        lab.admin.reserve(booking(1, T0 + HOUR)).await.unwrap();
    }
    let damages: [fn(fs::File) -> std::io::Result<()>; 4] = [
        |db| db.set_len(0),
        |db| db.set_len(10_000),
        |db| db.write_all_at(&[0xAA; 64], 0),
        |db| db.write_all_at(&[0xAA; 64], 10_000),
    ];
    for damage in damages {
        let host = lab.crashed_copy();
        damage(fs::File::options().write(true).open(host.data.path().join("store/db")).unwrap())
            .unwrap();
        for _ in 0..2 {
            let error = host.refusal(Some(site(50))).await;
            assert!(matches!(error, Error::Damaged { .. }), "{error}");
        }
    }
}

/// Books every other node, which makes a record of many chunks.
fn scattered(hour: i64) -> ReserveRequest {
    let size = Some(Size::Hostlist(format!("n[{}]", (1..=4_000).step_by(2).join(","))));
    ReserveRequest { size, ..booking(0, T0 + hour * HOUR) }
}

#[tokio::test]
async fn large_records_and_a_checkpoint_under_load_make_no_blobs() {
    let lab = Lab::new(site(4_000)).await;
    let booked = try_join_all((1..=220).map(async |hour| {
        let id = lab.admin.reserve(scattered(hour)).await?.id;
        lab.admin.cancel(&id).await
    }));
    let last = booked.await.unwrap().pop().unwrap();
    let live = lab.admin.reserve(scattered(1)).await.unwrap();

    let copy = lab.crashed_copy();
    let db = sled::open(copy.data.path().join("store")).unwrap();
    assert_eq!(db.scan_prefix("m").count(), 1, "a checkpoint was made");
    assert!(db.iter().values().all(|value| value.unwrap().len() <= 4096));

    let lab = lab.crashed_copy().start(None).await;
    for expected in [last, live] {
        assert_eq!(lab.admin.get(&expected.id).await.unwrap(), expected);
    }
    assert_eq!(lab.admin.all().await.len(), 221);
    let store = lab.host.data.path().join("store");
    let _host = lab.stop().await;
    assert_eq!(fs::read_dir(store.join("blobs")).unwrap().count(), 0);
}

/// Books until the disk is full, and returns what was acknowledged.
async fn fill(lab: &Lab) -> Vec<Reservation> {
    let mut booked = Vec::new();
    loop {
        match lab.admin.reserve(scattered(booked.len() as i64 + 1)).await {
            Ok(reservation) => booked.push(reservation),
            refused => break assert_eq!(reason(refused), "DISK_FULL"),
        }
    }
    assert!(!booked.is_empty() && lab.admin.all().await == booked);
    booked
}

#[tokio::test]
async fn a_file_size_limit_refuses_changes_and_loses_none() {
    if !in_own_process(&[]) {
        return;
    }
    let unlimited = getrlimit(Resource::Fsize);
    setrlimit(Resource::Fsize, Rlimit { current: Some(5 << 20), ..unlimited }).unwrap();
    let lab = Lab::new(site(4_000)).await;
    let booked = fill(&lab).await;
    let host = lab.stop().await;
    setrlimit(Resource::Fsize, unlimited).unwrap();
    assert!(host.start(None).await.admin.all().await == booked);
}

#[tokio::test]
#[ignore = "needs unshare, mount and user namespaces"]
async fn a_full_disk_refuses_changes_until_there_is_room() {
    if !in_own_process(&["unshare", "--map-root-user", "--mount"]) {
        return;
    }
    let host = Host::new();
    let path = host.data.path().to_owned();
    run(&["mount", "-t", "tmpfs", "-o", "size=12m", "tmpfs", path.to_str().unwrap()]);
    let lab = host.start(Some(site(4_000))).await;
    let other_file = path.join("other");
    fs::write(&other_file, vec![1; 6 << 20]).unwrap();
    let booked = fill(&lab).await;
    lab.run_until(T0 + HOUR).await;
    assert_eq!(lab.admin.state(&booked[0].id).await, ReservationState::Active);

    assert!(fs::write(&other_file, vec![1; 12 << 20]).is_err());
    lab.run_until(T0 + 2 * HOUR).await;
    let host = lab.stop().await;
    assert!(matches!(host.refusal(None).await, Error::DiskFull(_)));
    fs::remove_file(&other_file).unwrap();
    let lab = host.start(None).await;
    assert_eq!(lab.admin.all().await.len(), booked.len());

    assert!(fs::write(&other_file, vec![1; 12 << 20]).is_err());
    assert_eq!(reason(lab.admin.reserve(scattered(999)).await), "DISK_FULL");
    fs::remove_file(&other_file).unwrap();
    lab.admin.reserve(scattered(999)).await.unwrap();
    run(&["umount", "--lazy", path.to_str().unwrap()]);
}
