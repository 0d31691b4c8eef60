//! Columns of integers, compressed with pco.

use pco::standalone::{simple_compress, simple_decompress};
use pco::{ChunkConfig, DeltaSpec, ModeSpec};
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
pub(crate) struct Column(#[serde(with = "serde_bytes")] Vec<u8>);

impl Column {
    /// For times. Saying what they are like spares pco a search.
    pub fn of_rising(values: impl Iterator<Item = i64>) -> Self {
        let config = ChunkConfig::default()
            .with_mode_spec(ModeSpec::Classic)
            .with_delta_spec(DeltaSpec::TryConsecutive(1));
        Self::with(values, &config)
    }

    pub fn of(values: impl Iterator<Item = i64>) -> Self {
        Self::with(values, &ChunkConfig::default())
    }

    fn with(values: impl Iterator<Item = i64>, config: &ChunkConfig) -> Self {
        let packed = simple_compress(&values.collect::<Vec<_>>(), config);
        Self(packed.expect("the settings suit any integers"))
    }

    pub fn values(&self) -> Result<Vec<i64>, pco::errors::PcoError> {
        simple_decompress(&self.0)
    }
}
