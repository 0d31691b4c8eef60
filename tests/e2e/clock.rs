//! The command line, against a manager whose clock jumps.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use eridis_manager::{ADMIN_TOKEN_FILE, Clock, Manager, Options, SystemClock};

use crate::harness::{eridis, eventually, run};

#[derive(Default)]
struct JumpingClock {
    system: SystemClock,
    hours_ahead: AtomicU64,
}

impl Clock for JumpingClock {
    fn read(&self) -> (Duration, Duration) {
        let (wall, monotonic) = self.system.read();
        (wall + Duration::from_hours(self.hours_ahead.load(Ordering::SeqCst)), monotonic)
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn commands_warn_until_the_clock_is_confirmed() {
    let (data, clock) = (tempfile::tempdir().unwrap(), Arc::new(JumpingClock::default()));
    let options = Options {
        site: None,
        data: data.path().into(),
        listen: "127.0.0.1:0".into(),
        certificate: None,
        retention: <_>::default(),
        clock: clock.clone(),
    };
    let manager = Manager::start(options).await.unwrap();
    let token = std::fs::read_to_string(data.path().join(ADMIN_TOKEN_FILE)).unwrap();
    let address = manager.address().to_string();
    let call = |line| run(eridis(line).env("ERIDIS_URL", &address).env("ERIDIS_TOKEN", &token));

    assert_eq!(call("list").stderr, "");
    clock.hours_ahead.store(24, Ordering::SeqCst);
    eventually(|| call("list").stderr.contains("eridis clock confirm").then_some(()));
    assert_eq!(call("status --json").json()["clock_in_doubt"], true);
    call("clock confirm").text();
    assert_eq!(call("list").stderr, "");
    manager.stop().await.unwrap();
}
