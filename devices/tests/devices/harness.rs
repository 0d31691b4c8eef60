//! Making devices in a line, and judging what they say.

use std::fmt::Debug;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use eridis_devices::{DeviceError, Meter, PowerSwitch, Scope, Settings};

use crate::emulators::PASSWORD;

pub type Pairs<'a> = &'a [(&'a str, &'a str)];

pub const NODE: &str = "gpu07";

pub fn settings(pairs: Pairs) -> Settings {
    pairs.iter().map(|&(key, value)| (key.into(), value.into())).collect()
}

/// A device's own settings, with `more` added or in their place.
pub fn with<'a>(own: &'a [(&str, String)], more: Pairs<'a>) -> Vec<(&'a str, &'a str)> {
    own.iter().map(|(key, value)| (*key, value.as_str())).chain(more.iter().copied()).collect()
}

pub fn switch(driver: &str, pairs: Pairs) -> Arc<dyn PowerSwitch> {
    eridis_devices::switch(driver, &settings(pairs), NODE).unwrap()
}

pub fn meter(name: &str, pairs: Pairs) -> Meter {
    eridis_devices::meter(name, &settings(pairs), NODE).unwrap()
}

pub fn at(seconds: u64) -> SystemTime {
    UNIX_EPOCH + Duration::from_secs(seconds)
}

/// The one whole-node sample of a fresh meter.
pub async fn watts(name: &str, pairs: Pairs<'_>) -> Result<f64, DeviceError> {
    let now = SystemTime::now();
    let samples = meter(name, pairs).read(now).await?;
    let [sample] = &samples[..] else { panic!("{samples:?}") };
    assert_eq!((sample.source.as_str(), sample.scope, sample.at), (name, Scope::Node, now));
    Ok(sample.watts)
}

/// It must fail with these words, on one clean line that gives no password away.
#[track_caller]
pub fn fails<T: Debug>(outcome: Result<T, DeviceError>, words: &str) {
    let error = outcome.expect_err(words);
    assert!(error.0.contains(words), "{words:?} is not in {error:?}");
    assert!(!error.0.contains(PASSWORD) && !error.0.contains(char::is_control), "{error:?}");
}

pub async fn eventually(what: &str, holds: impl AsyncFn() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !holds().await {
        assert!(Instant::now() < deadline, "waited in vain for {what}");
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
}
