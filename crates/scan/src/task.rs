//! A file that a page will report.

use manifest::{DataFile, Entry, ManifestFile};
use serde_json::value::{RawValue, to_raw_value};

use crate::matcher::Listed;
use crate::partition::Partitioning;
use crate::{Error, Position, Result};

/// A live entry of a manifest, with what it inherits.
pub(crate) struct Located {
    pub file: DataFile,
    pub spec_id: i32,
    pub sequence_number: i64,
    /// Equal as text for equal partitions of one spec.
    pub partition: Box<RawValue>,
}

/// A data file to read.
pub(crate) struct Task {
    pub data: Located,
    /// Where a page that began with it would start.
    pub position: Position,
}

impl Located {
    pub fn new(entry: Entry, manifest: &ManifestFile, partitioning: &Partitioning) -> Result<Self> {
        let Entry { file, sequence_number, .. } = entry;
        let partition =
            to_raw_value(&partitioning.tuple(&file)?).map_err(|error| Error::Damaged(error.to_string()))?;
        let sequence_number = sequence_number.unwrap_or_default();
        Ok(Self { file, spec_id: manifest.spec_id, sequence_number, partition })
    }

    pub fn listed(&self) -> Listed<'_> {
        let partition = (self.spec_id, self.partition.get().as_bytes());
        Listed { file: &self.file, sequence: self.sequence_number, partition }
    }

    /// About how much memory this takes, and as much again as JSON.
    pub fn weight(&self) -> usize {
        size_of::<Self>() + self.file.heap_size() + 2 * self.partition.get().len()
    }
}
