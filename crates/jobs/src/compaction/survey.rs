//! Goes through the live files of a snapshot, and finds the deletes of each.

use std::collections::BTreeSet;

use manifest::{Columns, DataFile, ManifestContent, ManifestFile};
use metadata::TableMetadata;

use super::deletes::DeleteIndex;
use crate::Result;
use crate::error::skipped;
use crate::manifests::{self, Partitioning, Tuple};
use crate::task::Task;

/// A spec's id, and bytes that are equal for equal partitions of it.
pub(crate) type PartitionKey = (i32, Vec<u8>);

/// A live data file, delete file or deletion vector, without its column statistics.
#[derive(Debug, Clone)]
pub(crate) struct Located {
    pub file: DataFile,
    pub partition: PartitionKey,
    pub tuple: Tuple,
    /// The data sequence number.
    pub sequence: i64,
    /// The position of its manifest in the list.
    pub manifest: usize,
}

impl Located {
    pub fn listed(&self) -> scan::matcher::Listed<'_> {
        let partition = (self.partition.0, self.partition.1.as_slice());
        scan::matcher::Listed { file: &self.file, sequence: self.sequence, partition }
    }
}

/// What tells one live entry from another: vectors share their Puffin file.
pub(crate) type Identity = (String, Option<i64>);

pub(crate) fn identity(file: &DataFile) -> Identity {
    (file.path.clone(), file.content_offset)
}

pub(crate) fn is_vector(file: &DataFile) -> bool {
    file.is_vector()
}

/// The current snapshot of one version of a table.
pub(super) struct Survey<'a> {
    task: &'a Task,
    metadata: &'a TableMetadata,
    pub manifests: Vec<ManifestFile>,
}

impl<'a> Survey<'a> {
    pub fn new(task: &'a Task, metadata: &'a TableMetadata) -> Result<Self> {
        let manifests = match metadata.current_snapshot().map(|snapshot| &snapshot.manifest_list) {
            None => Vec::new(),
            Some(Some(list)) => manifests::read_list(task, metadata, list)?,
            Some(None) => return Err(skipped!("The current snapshot has no manifest list")),
        };
        if let Some(encrypted) = manifests.iter().find(|manifest| manifest.key_metadata.is_some()) {
            return Err(skipped!("The manifest {} is encrypted by its writer", encrypted.path));
        }
        Ok(Self { task, metadata, manifests })
    }

    pub fn deletes(&self) -> Result<DeleteIndex> {
        let mut index = DeleteIndex::default();
        self.for_each(ManifestContent::Deletes, |delete, is_global| index.add(delete, is_global))?;
        Ok(index)
    }

    pub fn for_each_data_file(&self, mut each: impl FnMut(Located)) -> Result<()> {
        self.for_each(ManifestContent::Data, |data, _| {
            each(data);
            Ok(())
        })
    }

    /// Also tells `each` whether the file's spec is unpartitioned.
    fn for_each(
        &self,
        content: ManifestContent,
        mut each: impl FnMut(Located, bool) -> Result<()>,
    ) -> Result<()> {
        let columns = BTreeSet::from(manifest::PATH_COLUMNS);
        for (at, manifest) in self.manifests.iter().enumerate().filter(|(_, it)| it.content == content) {
            let partitioning = Partitioning::new(self.metadata, manifest.spec_id)?;
            manifests::for_each_live(self.task, self.metadata, manifest, Columns::Only(&columns), |entry| {
                let (file, sequence) = (entry.file, entry.sequence_number.unwrap_or_default());
                if (file.content == manifest::FileContent::Data) != (content == ManifestContent::Data) {
                    return Err(skipped!("Data files and delete files share a manifest"));
                }
                let tuple = partitioning.tuple(&file)?;
                let partition = (manifest.spec_id, partitioning.key(&tuple));
                each(Located { file, partition, tuple, sequence, manifest: at }, partitioning.is_single())
            })?;
        }
        Ok(())
    }
}
