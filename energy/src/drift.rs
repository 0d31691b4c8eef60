//! What everyday readings say about a profile.

use eridis_engine::{Interval, Milliwatts, Profile, Seconds};

use crate::curve::MINUTE_MS;
use crate::{Curve, Purpose, Stretch};

/// After work or a boot, a node takes a while to cool down.
const SETTLING: Seconds = Seconds(300);
const LEAST_MINUTES_OF_A_NODE: usize = 30;
const LEAST_MINUTES: usize = 180;

/// A power that readings agree on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Level {
    pub power: Milliwatts,
    /// How many nodes vouch for it, and for how long together.
    pub nodes: usize,
    pub time: Seconds,
}

/// The level of each node that has a steady one.
#[derive(Default)]
pub struct Evidence {
    idle: Vec<Level>,
    off: Vec<Level>,
}

impl Evidence {
    /// Takes in one node.
    pub fn add(&mut self, stretches: &[Stretch], measured: &Curve) {
        let minutes = measured.thinned(&[]);
        let idle = level(stretches, &minutes, |stretch| stretch.free);
        // A node that reads as good as off was switched off by hand, or its meter is dead.
        let off = stretches.last().map_or(Milliwatts::ZERO, |last| last.setup.profile.off);
        self.idle.extend(idle.filter(|idle| idle.power > off * 2));
        let is_off = |stretch: &Stretch| stretch.purpose == Purpose::Off;
        self.off.extend(level(stretches, &minutes, is_off));
    }

    pub fn idle(&self) -> Option<Level> {
        agreed(&self.idle)
    }

    pub fn off(&self) -> Option<Level> {
        agreed(&self.off)
    }

    /// `profile` with the idle and off power that were seen, if either is clearly different.
    pub fn refresh(&self, profile: &Profile) -> Option<Profile> {
        let newer = |old: Milliwatts, seen: Option<Level>| {
            let differs = |new: &Milliwatts| (*new - old).0.abs() > (old.0 / 50).max(500);
            seen.map(|level| level.power).filter(differs).unwrap_or(old)
        };
        let idle = newer(profile.idle, self.idle());
        // A meter that reads the same off as on is stuck, or measures something else.
        let off = newer(profile.off, self.off().filter(|off| off.power * 2 < idle));
        let outgrown = idle > profile.full;
        let full = if outgrown { idle + profile.full - profile.idle } else { profile.full };
        let curve = profile.curve.iter().copied().filter(|&(_, power)| power >= idle).collect();
        let refreshed = Profile { off, idle, full, curve, ..profile.clone() };
        (refreshed != *profile).then_some(refreshed)
    }
}

/// The median of the whole minutes in the `wanted` stretches, if they are many and alike.
fn level(
    stretches: &[Stretch],
    minutes: &Curve,
    wanted: impl Fn(&Stretch) -> bool,
) -> Option<Level> {
    let runs = stretches.chunk_by(|one, next| wanted(one) == wanted(next));
    let settled = runs.filter(|run| wanted(&run[0])).map(|run| {
        Interval::new(run[0].interval.start + SETTLING, run[run.len() - 1].interval.end)
    });
    let spans = settled.flat_map(|interval| minutes.within(interval));
    let whole = spans.filter(|span| span.end - span.start == MINUTE_MS);
    let powers: Vec<_> = whole.map(|span| span.power()).collect();
    let time = Seconds::MINUTE * powers.len() as u32;
    let power = (powers.len() >= LEAST_MINUTES_OF_A_NODE).then(|| steady_median(powers))??;
    Some(Level { power, nodes: 1, time })
}

fn agreed(levels: &[Level]) -> Option<Level> {
    let time: Seconds = levels.iter().map(|level| level.time).sum();
    let enough = time >= Seconds::MINUTE * LEAST_MINUTES as u32;
    let power =
        enough.then(|| steady_median(levels.iter().map(|level| level.power).collect()))??;
    Some(Level { power, nodes: levels.len(), time })
}

/// `None` if the middle half spreads over more than a quarter of the median, and over 2 W.
fn steady_median(mut powers: Vec<Milliwatts>) -> Option<Milliwatts> {
    powers.sort_unstable();
    let (quarter, last) = (powers.len() / 4, powers.len() - 1);
    let (spread, median) = (powers[last - quarter] - powers[quarter], powers[powers.len() / 2]);
    (spread.0 <= (median.0 / 4).max(2_000)).then_some(median)
}
