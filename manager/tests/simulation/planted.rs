//! Mistakes that the manager's code makes on purpose, for the checker to find. The lines that ask
//! for them are under `cfg(test)`, so no build of the product has them.

use std::borrow::Cow;

use eridis_engine::{Change, Command, State};

use super::world::with;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Planted {
    /// An entry counts as stored before it is synced.
    SkippedSync,
    /// An extension is not checked against other bookings.
    SkippedAdmission,
    /// A leader takes it for granted that it still leads.
    StaleLeader,
}

impl Planted {
    pub fn is_on(self) -> bool {
        with(|world| world.planted == Some(self))
    }
}

/// The state that `command` is decided on.
pub fn as_seen<'a>(state: &'a State, command: &Command) -> Cow<'a, State> {
    match command {
        Command::Change { id, change: Change::EndAt(_) } if Planted::SkippedAdmission.is_on() => {
            Cow::Owned(State::restore(state.checkpoint(), state.reservation(*id).cloned()))
        }
        _ => Cow::Borrowed(state),
    }
}
