//! The entries of the power log. Each new one takes the place of the oldest.

use super::tree::Records;
use super::{Store, encode, key, numbered};
use crate::Error;
use crate::reconciler::log::{Entry, MOST_ENTRIES};

const POWER_LOG: &[u8] = b"w";

impl Store {
    /// Stages `entries` for the next commit.
    pub fn stage_power_log(&mut self, entries: &[Entry]) -> Result<(), Error> {
        for entry in entries {
            self.tree.insert(&key(POWER_LOG, entry.number), &encode(entry));
            if let Some(oldest) = entry.number.checked_sub(MOST_ENTRIES) {
                self.tree.replace(&key(POWER_LOG, oldest), &Records::new())?;
            }
        }
        Ok(())
    }

    /// Oldest first.
    pub fn power_log(&self) -> Result<Vec<Entry>, Error> {
        self.values(numbered(POWER_LOG, 0)).collect()
    }
}
