//! Backups, and the caution that follows a restore.

use serde::{Deserialize, Serialize};

use crate::{Event, Seconds, State};

/// Nodes and peers may know bookings that a backup lacks, so their ids are not given out again.
const IDS_SKIPPED: u64 = 100_000;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct BackupSchedule {
    /// An absolute path on the manager's machine.
    pub directory: String,
    pub every: Seconds,
    /// At least 1.
    pub keep: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum BackupStep {
    /// An operator takes a copy. It changes nothing, and is only put on record.
    BackUp,
    /// The state has come from a backup, and lacks whatever happened after it.
    RestoreBackup,
    ConfirmRestore,
}

impl State {
    /// Whether the state came from a backup, and no operator has confirmed it since.
    pub fn is_restored(&self) -> bool {
        self.core.restored
    }

    /// While it does, no running booking ends, none moves, and nothing is switched off.
    pub fn awaits_operator(&self) -> bool {
        self.core.clock_in_doubt || self.core.restored
    }

    pub(crate) fn decide_backup(&self, step: BackupStep) -> Option<Event> {
        (step != BackupStep::ConfirmRestore || self.is_restored()).then_some(Event::Backup(step))
    }

    pub(crate) fn apply_backup(&mut self, step: BackupStep) {
        match step {
            BackupStep::BackUp => {}
            BackupStep::RestoreBackup => {
                self.core.restored = true;
                self.core.last_id += IDS_SKIPPED;
            }
            BackupStep::ConfirmRestore => self.core.restored = false,
        }
    }
}
