//! How large a table's data files are, from the manifests of its current snapshot.

use manifest::FileContent;
use metadata::Snapshot;

use super::Browser;
use crate::format::FileProblem;
use crate::{Caller, Error, Kind, Result, TableName};

/// Where each class of sizes ends. One more class holds the rest.
pub const SIZE_BOUNDS: [i64; 6] = [64 << 10, 1 << 20, 8 << 20, 32 << 20, 128 << 20, 512 << 20];
/// Somebody is waiting for the answer, so no more manifests are opened past either of these.
const MAX_MANIFESTS: usize = 500;
const MAX_BYTES: u64 = 16 << 20;

type Counts = [u64; SIZE_BOUNDS.len() + 1];

/// The data files of a snapshot, counted by size.
#[derive(Debug, Default)]
pub struct FileSizes {
    /// By the classes of [`SIZE_BOUNDS`].
    pub counts: Counts,
    pub manifests: usize,
    /// How many of the manifests were counted.
    pub manifests_read: usize,
}

impl Browser {
    /// Counts the data files of one of the table's snapshots.
    pub async fn file_sizes(
        &self,
        caller: &Caller,
        name: &TableName,
        snapshot: &Snapshot,
    ) -> Result<FileSizes> {
        let table = self.resolver.table_to_read(caller, name, Kind::Iceberg).await?;
        let reservation = self.memory.reserve_nothing(caller);
        let keys = self.manifests.manifests_of(&reservation, &table, snapshot).await?;
        let mut keys = keys.map_err(|(key, problem)| unusable(&key, &problem))?;
        let (mut sizes, mut bytes) = (FileSizes { manifests: keys.len(), ..FileSizes::default() }, 0);
        keys.truncate(MAX_MANIFESTS);
        for (key, object) in self.manifests.find_objects(&table, keys).await? {
            let parsed = self.manifests.parse_file(&reservation, object.as_ref(), count).await?;
            let counts = parsed.and_then(|it| it.map_err(|error| FileProblem::Unreadable(error.to_string())));
            for (total, more) in
                sizes.counts.iter_mut().zip(counts.map_err(|problem| unusable(&key, &problem))?)
            {
                *total += more;
            }
            sizes.manifests_read += 1;
            bytes += object.map_or(0, |object| object.size);
            if bytes >= MAX_BYTES {
                break;
            }
        }
        Ok(sizes)
    }
}

fn count(manifest: &[u8]) -> manifest::Result<Counts> {
    let mut counts = Counts::default();
    manifest::walk::live_files(manifest, |file| {
        if file.content == FileContent::Data {
            counts[SIZE_BOUNDS.partition_point(|bound| *bound <= file.size)] += 1;
        }
    })?;
    Ok(counts)
}

fn unusable(key: &str, problem: &FileProblem) -> Error {
    Error::Unavailable(format!("The file {key} {problem}"))
}
