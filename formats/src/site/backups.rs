//! The `[backups]` table of a site file.

use eridis_engine::{BackupSchedule, Seconds};
use serde::Deserialize;

use super::values::{Fault, Setting, optional};
use super::write::{Entries, entries, length, value};

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a [backups] table")]
pub(super) struct BackupsTable {
    directory: Setting,
    every: Option<Setting>,
    keep: Option<Setting>,
}

impl BackupsTable {
    pub fn check(&self) -> Result<BackupSchedule, Fault> {
        let rule = "the full path of a folder on the manager's machine";
        let directory = self.directory.such_that(rule, |path| {
            (path.starts_with('/') && !path.contains(char::is_control)).then(|| path.into())
        })?;
        Ok(BackupSchedule {
            directory,
            every: optional(&self.every, Setting::positive_duration)?.unwrap_or(Seconds::DAY),
            keep: optional(&self.keep, |keep| keep.whole(1..=10_000))?.unwrap_or(7),
        })
    }
}

pub(super) fn table(schedule: &BackupSchedule) -> (String, Entries) {
    let BackupSchedule { directory, every, keep } = schedule.clone();
    let all = [("directory", value(directory)), ("every", length(every)), ("keep", value(keep))];
    ("backups".into(), entries(all))
}
