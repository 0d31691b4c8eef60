//! What the commands of bookings printed. The oldest make room for the newest.

use std::collections::VecDeque;

use eridis_engine::ReservationId;
use serde_bytes::ByteBuf;

use super::tree::Records;
use super::{Store, encode, key};
use crate::Error;

const OUTPUT: &[u8] = b"x";
/// One record: the id and the length of each output that is kept, oldest first.
const KEPT: &[u8] = b"y";

const LONGEST: usize = 1 << 20;
const MOST_BYTES: usize = 256 << 20;
const MOST_OUTPUTS: usize = 10_000;
const CUT: &[u8] = b"\n[...]\n";

impl Store {
    /// Stages `outputs` for the next commit. Only the first of a reservation counts.
    pub fn stage_outputs(&mut self, outputs: &[(ReservationId, ByteBuf)]) -> Result<(), Error> {
        if outputs.is_empty() {
            return Ok(());
        }
        let mut kept: VecDeque<(ReservationId, usize)> = self.get(KEPT)?.unwrap_or_default();
        for (id, output) in outputs {
            if kept.iter().all(|(other, _)| other != id) {
                let output = shortened(output);
                self.tree.insert(&key(OUTPUT, id.0), &output);
                kept.push_back((*id, output.len()));
            }
        }
        let mut bytes: usize = kept.iter().map(|(_, length)| length).sum();
        while (bytes > MOST_BYTES || kept.len() > MOST_OUTPUTS)
            && let Some((oldest, length)) = kept.pop_front()
        {
            self.tree.replace(&key(OUTPUT, oldest.0), &Records::new())?;
            bytes -= length;
        }
        self.tree.replace(KEPT, &[(KEPT.into(), encode(&kept))].into())
    }

    pub fn output(&self, id: ReservationId) -> Result<Option<Vec<u8>>, Error> {
        self.tree.get(&key(OUTPUT, id.0))
    }
}

fn shortened(output: &[u8]) -> Vec<u8> {
    let half = (LONGEST - CUT.len()) / 2;
    match output.len() > LONGEST {
        true => [&output[..half], CUT, &output[output.len() - half..]].concat(),
        false => output.into(),
    }
}
