//! The live files of a snapshot.

use std::collections::BTreeSet;
use std::sync::Arc;

use manifest::{Columns, DataFile, FileContent, ManifestContent, ManifestFile, PATH_COLUMNS, Walk};
use metadata::{Snapshot, Transform};
use scan::matcher::Listed;
use snapshot::{Partitioning, Tuple};

use crate::error::unfit;
use crate::memory::too_large;
use crate::{Fault, Result, Table};

/// The most memory that the list of a snapshot's delete files and vectors may take: about 400,000 of them.
const MAX_DELETES_BYTES: usize = 256 << 20;

/// A spec's id, and bytes that are equal for equal partitions of it.
pub type PartitionKey = (i32, Vec<u8>);

/// A live data file, delete file or deletion vector, without the column statistics that were not asked for.
#[derive(Debug, Clone)]
pub struct LiveFile {
    pub file: DataFile,
    pub partition: PartitionKey,
    /// Its partition values, or why they are not understood. Then its manifest cannot be written again.
    pub tuple: Result<Tuple, Box<Fault>>,
    /// The data sequence number.
    pub sequence: i64,
    /// The position of its manifest in the list.
    pub manifest: usize,
    /// Whether its spec puts every row in one partition.
    pub(crate) unpartitioned: bool,
}

/// What tells one live entry from another: vectors share their Puffin file.
pub type Identity = (String, Option<i64>);

pub fn identity(file: &DataFile) -> Identity {
    (file.path.clone(), file.content_offset)
}

impl LiveFile {
    pub(crate) fn listed(&self) -> Listed<'_> {
        Listed { file: &self.file, sequence: self.sequence, partition: (self.partition.0, &self.partition.1) }
    }

    /// The one data file that a position delete is said to name.
    pub fn declared_target(&self) -> Option<&str> {
        scan::matcher::sole_target(&self.file)
    }

    /// A new file in the same partition.
    pub fn beside(&self, file: DataFile, sequence: i64) -> Self {
        let file = DataFile { partition: self.file.partition.clone(), ..file };
        Self { file, sequence, partition: self.partition.clone(), tuple: self.tuple.clone(), ..*self }
    }

    /// About how much memory this takes.
    pub fn weight(&self) -> usize {
        size_of::<Self>() + self.file.heap_size() + 3 * self.partition.1.len()
    }
}

/// The manifests of one snapshot.
pub struct Listing<'a> {
    table: &'a Table<'a>,
    pub manifests: Vec<ManifestFile>,
    /// The columns whose statistics are read.
    pub(crate) columns: BTreeSet<i32>,
}

impl<'a> Listing<'a> {
    /// Of the table's current snapshot. It is empty if there is none.
    pub fn current(table: &'a Table<'a>) -> Result<Self> {
        match table.metadata.current_snapshot() {
            None => Self::new(table, Vec::new()),
            Some(Snapshot { manifest_list: None, .. }) => {
                Err(unfit!("The current snapshot has no manifest list"))
            }
            Some(snapshot) => Self::of(table, snapshot),
        }
    }

    pub fn of(table: &'a Table<'a>, snapshot: &Snapshot) -> Result<Self> {
        Self::new(table, table.manifests(snapshot.manifest_list.as_deref(), &snapshot.manifests)?)
    }

    pub(crate) fn new(table: &'a Table<'a>, manifests: Vec<ManifestFile>) -> Result<Self> {
        match manifests.iter().find(|manifest| manifest.key_metadata.is_some()) {
            Some(encrypted) => Err(unfit!("The manifest {} is encrypted by its writer", encrypted.path)),
            None => Ok(Self { table, manifests, columns: PATH_COLUMNS.into() }),
        }
    }

    /// Every delete file and vector.
    pub fn deletes(&self) -> Result<Vec<Arc<LiveFile>>> {
        let (mut deletes, mut weight) = (Vec::new(), 0);
        self.for_each(ManifestContent::Deletes, |delete| {
            weight += delete.weight();
            deletes.push(Arc::new(delete));
            (weight <= MAX_DELETES_BYTES)
                .then_some(())
                .ok_or_else(|| too_large("The list of the table's delete files", MAX_DELETES_BYTES))
        })?;
        Ok(deletes)
    }

    pub fn for_each_data_file(&self, each: impl FnMut(LiveFile) -> Result<()>) -> Result<()> {
        self.for_each(ManifestContent::Data, each)
    }

    pub(crate) fn for_each(
        &self,
        content: ManifestContent,
        mut each: impl FnMut(LiveFile) -> Result<()>,
    ) -> Result<()> {
        let (metadata, columns) = (self.table.metadata, &self.columns);
        for (at, manifest) in self.manifests.iter().enumerate().filter(|(_, it)| it.content == content) {
            let partitioning = Partitioning::new(metadata, manifest.spec_id);
            let fields = metadata.spec(manifest.spec_id).map(|spec| &spec.fields);
            let unpartitioned =
                fields.is_some_and(|it| it.iter().all(|field| field.transform == Transform::Void));
            self.table.for_each_live(manifest, Columns::Only(columns), |entry| {
                let (file, sequence) = (entry.file, entry.sequence_number.unwrap_or_default());
                if (file.content == FileContent::Data) != (content == ManifestContent::Data) {
                    return Err(unfit!("Data files and delete files share a manifest"));
                }
                let typed =
                    partitioning.as_ref().map_err(Clone::clone).and_then(|it| Ok((it, it.tuple(&file)?)));
                let (key, tuple) = match typed {
                    Ok((partitioning, tuple)) => (partitioning.key(&tuple), Ok(tuple)),
                    Err(cause) => {
                        let values: Vec<_> = file.partition.iter().map(|(_, value)| value).collect();
                        (format!("{values:?}").into(), Err(crate::Error::from(cause).into_fault()?.into()))
                    }
                };
                let partition = (manifest.spec_id, key);
                each(LiveFile { file, partition, tuple, sequence, manifest: at, unpartitioned })
            })?;
        }
        Ok(())
    }
}
