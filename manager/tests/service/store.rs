use std::fs;
use std::os::unix::fs::FileExt;

use eridis_engine::Seconds;
use eridis_manager::{Error, Manager};
use eridis_proto::v1::reserve_request::Size;
use eridis_proto::v1::{ListReservationsRequest, Reservation, ReservationState, ReserveRequest};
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
            let said = error.to_string();
            let parts = ["store/db", "eridis replica remove", "eridis restore"];
            assert!(
                parts.iter().all(|it| said.contains(it)) && !said.contains("backtrace"),
                "{said}"
            );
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

#[tokio::test]
async fn damage_anywhere_is_named_at_the_start_or_has_cost_nothing() {
    let lab = Lab::new(site(1)).await;
    for hour in 1..=60 {
        let id = lab.admin.reserve(booking(1, T0 + hour * HOUR)).await.unwrap().id;
        if hour % 2 == 0 {
            lab.admin.cancel(&id).await.unwrap();
        }
    }
    let lab = lab.stop().await.start(None).await;
    let all = lab.admin.all().await;

    let host = lab.crashed_copy();
    let db = sled::open(host.data.path().join("store")).unwrap();
    db.remove(db.scan_prefix("a").keys().next().unwrap().unwrap()).unwrap();
    db.flush().unwrap();
    drop(db);
    assert!(host.refusal(None).await.to_string().contains("do not match their checksum"));

    let (mut random, mut named) = (fastrand::Rng::with_seed(1), 0);
    for _ in 0..12 {
        let host = lab.crashed_copy();
        let path = host.data.path().join("store/db");
        let mut bytes = fs::read(&path).unwrap();
        let written = bytes.iter().positions(|&byte| byte != 0).collect_vec();
        bytes[random.choice(written).unwrap()] ^= 0x10;
        fs::write(path, bytes).unwrap();
        match Manager::start(host.options(None)).await {
            Ok(manager) => assert!(host.adopt(manager).await.admin.all().await == all),
            Err(Error::Damaged { .. }) => named += 1,
            Err(other) => panic!("{other}"),
        }
    }
    assert!(named > 0);
}

async fn forgetful(nodes: u32) -> Lab {
    let host = Host::new();
    let mut options = host.options(Some(site(nodes)));
    let kept = &mut options.retention;
    (kept.unstarted, kept.receipts, kept.audit_entries) = (3, Seconds(4 * HOUR), 100);
    host.adopt(Manager::start(options).await.unwrap()).await
}

#[tokio::test]
async fn the_oldest_of_what_is_over_make_room() {
    let lab = forgetful(1).await;
    for hour in 0..10 {
        let id = lab.admin.reserve(booking(1, T0 + 99 * HOUR)).await.unwrap().id;
        lab.admin.cancel(&id).await.unwrap();
        lab.admin.reserve(booking(1, T0 + hour * HOUR)).await.unwrap();
        lab.run_until(T0 + (hour + 1) * HOUR).await;
    }
    let lab = lab.stop().await.start(None).await;
    let own = ListReservationsRequest { owner: "admin".into(), ..<_>::default() };
    for kept in [lab.admin.all().await, lab.admin.list(own).await] {
        assert_eq!(kept.iter().map(|one| &one.id).join(" "), "12 14 15 16 17 18 19 20");
    }
}

#[tokio::test]
#[ignore = "slow"]
async fn the_store_stops_growing_under_a_steady_load() {
    let lab = forgetful(4_000).await;
    let mut sizes = Vec::new();
    for _ in 0..24 {
        let cancelled = (1..=100).map(async |hour| {
            lab.admin.cancel(&lab.admin.reserve(scattered(hour)).await?.id).await
        });
        try_join_all(cancelled).await.unwrap();
        sizes.push(fs::metadata(lab.host.data.path().join("store/db")).unwrap().len() >> 20);
    }
    let [first, second] = [&sizes[..16], &sizes[16..]].map(|part| *part.iter().max().unwrap());
    assert!(second * 4 <= first * 5, "MiB: {sizes:?}");
}
