//! The `[profiles.NAME]` tables of a site file.

use eridis_engine::{Load, Millijoules, Milliwatts, Profile, Seconds, SleepState, Transition};
use serde::Deserialize;

use super::built_in::generic;
use super::values::{Fault, Setting, optional};

const MOST_WATTS: f64 = 1e6;
const MOST_JOULES: f64 = 1e10;
const LONGEST_TRANSITION: u32 = 86_400;
const USUAL_SUSPEND: Seconds = Seconds(5);
const USUAL_RESUME: Seconds = Seconds(10);

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a [profiles.NAME] table")]
pub(super) struct ProfileTable {
    off_watts: Option<Setting>,
    idle_watts: Option<Setting>,
    full_watts: Option<Setting>,
    pub levels: Vec<super::levels::LevelTable>,
    curve: Vec<PointTable>,
    boot: TransitionTable,
    shutdown: TransitionTable,
    suspended_watts: Option<Setting>,
    suspend: TransitionTable,
    resume: TransitionTable,
    vm: super::vms::CostsTable,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a point such as { load = 0.5, watts = 160 }")]
struct PointTable {
    load: Setting,
    watts: Setting,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table such as { seconds = 150, joules = 19000 }")]
pub(super) struct TransitionTable {
    seconds: Option<Setting>,
    joules: Option<Setting>,
}

pub(super) fn watts(setting: &Setting) -> Result<Milliwatts, Fault> {
    setting.number(MOST_WATTS).map(Milliwatts::from_watts)
}

impl ProfileTable {
    /// What is left out is the generic server's, scaled to the powers that are given.
    pub fn check(&self) -> Result<Profile, Fault> {
        let generic = generic();
        let full = optional(&self.full_watts, watts)?;
        let half_of_full = full.map(|full| Milliwatts(full.0 / 2));
        let idle = optional(&self.idle_watts, watts)?.or(half_of_full).unwrap_or(generic.idle);
        let full = full.unwrap_or(idle * 2);
        let off = optional(&self.off_watts, watts)?.unwrap_or(generic.off.min(idle));
        for (setting, wrong, rule) in [
            (&self.off_watts, off > idle, "off_watts must not be above"),
            (&self.full_watts, full < idle, "full_watts must not be below"),
        ] {
            if let Some(setting) = setting.as_ref().filter(|_| wrong) {
                return Err(setting.fault(format!("{rule} idle_watts, which is {}", idle.watts())));
            }
        }
        let scale = idle.watts() / generic.idle.watts();
        let profile = Profile {
            off,
            idle,
            full,
            curve: self.curve(idle, full)?,
            boot: self.boot.check(generic.boot, scale)?,
            shutdown: self.shutdown.check(generic.shutdown, scale)?,
            suspend: None,
            vm: self.vm.check()?,
        };
        self.with_suspend(profile)
    }

    fn with_suspend(&self, profile: Profile) -> Result<Profile, Fault> {
        let Some(setting) = &self.suspended_watts else {
            let given =
                [&self.suspend, &self.resume].map(|it| it.seconds.as_ref().or(it.joules.as_ref()));
            let cause = "a profile with suspend or resume also needs suspended_watts";
            return given
                .into_iter()
                .flatten()
                .next()
                .map_or(Ok(profile), |it| Err(it.fault(cause.into())));
        };
        let Profile { off, idle, boot, shutdown, .. } = profile;
        let power = watts(setting)?;
        if power <= off || power >= idle {
            let (off, idle) = (off.watts(), idle.watts());
            let rule = format!("must lie between off_watts ({off}) and idle_watts ({idle})");
            return Err(setting.fault(format!("suspended_watts {rule}")));
        }
        let at_idle_power = |table: &TransitionTable, usual: Seconds| {
            let seconds = optional(&table.seconds, |it| it.whole(0..=LONGEST_TRANSITION))?;
            let length = seconds.map_or(usual, |seconds| Seconds(seconds.into()));
            let joules = optional(&table.joules, |joules| joules.number(MOST_JOULES))?;
            let energy = joules.map_or(idle * length, Millijoules::from_joules);
            Ok::<_, Fault>(Transition { length, energy })
        };
        let down = at_idle_power(&self.suspend, USUAL_SUSPEND.min(shutdown.length))?;
        let up = at_idle_power(&self.resume, USUAL_RESUME.min(boot.length))?;
        let profile = Profile { suspend: Some(SleepState { power, down, up }), ..profile };
        let slow = "resuming must take no longer than a boot, nor suspending and resuming longer \
                    than a shutdown and a boot; correct the seconds, or leave suspend out";
        profile.useful_suspend().ok_or_else(|| setting.fault(slow.into()))?;
        Ok(profile)
    }

    fn curve(&self, idle: Milliwatts, full: Milliwatts) -> Result<Vec<(Load, Milliwatts)>, Fault> {
        let mut curve = Vec::new();
        for point in &self.curve {
            let load = Load((point.load.number(1.0)? * f64::from(Load::FULL.0)).round() as u32);
            let power = watts(&point.watts)?;
            if [(Load::IDLE, idle), (Load::FULL, full)].contains(&(load, power)) {
                continue;
            }
            let (last_load, last_power) = curve.last().copied().unwrap_or((Load::IDLE, idle));
            if load <= last_load || load == Load::FULL {
                let rule = "a curve's loads must rise, and lie between 0 (idle_watts) and 1 \
                            (full_watts)";
                return Err(point.load.fault(rule.into()));
            }
            if !(last_power..=full).contains(&power) {
                let (least, most) = (last_power.watts(), full.watts());
                let rule = format!("power must rise with load; give {least} to {most} watts here");
                return Err(point.watts.fault(rule));
            }
            curve.push((load, power));
        }
        Ok(curve)
    }
}

impl TransitionTable {
    pub fn check(&self, generic: Transition, scale: f64) -> Result<Transition, Fault> {
        let seconds = optional(&self.seconds, |seconds| seconds.whole(0..=LONGEST_TRANSITION))?;
        let length = seconds.map_or(generic.length, |seconds| Seconds(seconds.into()));
        let joules = optional(&self.joules, |joules| joules.number(MOST_JOULES))?;
        let scaled = generic.energy.0 as f64 * scale * length.0 as f64 / generic.length.0 as f64;
        let energy = joules.map_or(Millijoules(scaled.round() as i128), Millijoules::from_joules);
        Ok(Transition { length, energy })
    }
}
