//! Profiles for nodes that nobody has measured. They are assumptions, which `docs/site.md` lists.

use eridis_engine::{Amount, Millijoules, Milliwatts, Profile, Seconds, Transition};

/// The profile of small nodes that name none.
pub const GENERIC_PROFILE: &str = "generic";
pub(super) const NAMES: [&str; 4] = [GENERIC_PROFILE, "workstation", "server", "gpu-server"];
/// The most cores for which the generic profile is assumed.
const GENERIC_CORES: u32 = 16;

/// A two-socket rack server.
pub fn generic() -> Profile {
    let transition = |seconds, joules| Transition {
        length: Seconds(seconds),
        energy: Millijoules::from_joules(joules),
    };
    Profile {
        off: Milliwatts::from_watts(10.0),
        idle: Milliwatts::from_watts(95.0),
        full: Milliwatts::from_watts(190.0),
        curve: Vec::new(),
        boot: transition(150, 19_000.0),
        shutdown: transition(7, 700.0),
        suspend: None,
        vm: <_>::default(),
    }
}

pub(super) fn named(name: &str) -> Option<Profile> {
    match name {
        GENERIC_PROFILE => Some(generic()),
        "workstation" => Some(assumed([2, 45, 200], [45, 10])),
        "server" => Some(scaled(64, 0)),
        "gpu-server" => Some(scaled(64, 4)),
        _ => None,
    }
}

/// The name and the figures of the profile for nodes that name none.
pub(super) fn for_hardware(Amount { cores, gpus, .. }: Amount) -> (String, Profile) {
    match (cores, gpus) {
        (..=GENERIC_CORES, 0) => (GENERIC_PROFILE.into(), generic()),
        (_, 0) => (format!("assumed-{cores}c"), scaled(cores, 0)),
        _ => (format!("assumed-{cores}c-{gpus}g"), scaled(cores, gpus)),
    }
}

fn scaled(cores: u32, gpus: u32) -> Profile {
    // Past these it is no single machine, and the figures would pass what a site file allows.
    let (extra, gpus) = (cores.saturating_sub(GENERIC_CORES).min(50_000), gpus.min(1_000));
    let watts = [10 + 3 * gpus, 95 + 2 * extra + 50 * gpus, 190 + 6 * extra + 300 * gpus];
    assumed(watts, [150 + 15 * gpus, 15])
}

/// A boot draws a third more than idling, as the generic server's does.
fn assumed(watts: [u32; 3], seconds: [u32; 2]) -> Profile {
    let [off, idle, full] = watts.map(|watts| Milliwatts::from_watts(watts.into()));
    let [boot, shutdown] = seconds.map(|seconds| Seconds(seconds.into()));
    let transition = |length, power: Milliwatts| Transition { length, energy: power * length };
    Profile {
        off,
        idle,
        full,
        curve: Vec::new(),
        boot: transition(boot, Milliwatts(idle.0 * 4 / 3)),
        shutdown: transition(shutdown, idle),
        suspend: None,
        vm: <_>::default(),
    }
}
