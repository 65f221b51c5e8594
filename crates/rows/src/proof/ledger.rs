//! The proof's own account of which deletes apply to a data file.
//!
//! A position delete applies to every file that it names and that is no newer than itself, wherever it is listed,
//! unless that file has a vector. An equality delete applies to the older files of its partition, or of the table.

use std::collections::{BTreeSet, HashMap};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::sync::Arc;

use manifest::{DataFile, FileContent};
use parking_lot::Mutex;

use crate::deletes::{check_targets, positions};
use crate::error::unfit;
use crate::{Error, Fault, LiveFile, PartitionKey, Result, Table};

/// Digests of the paths in each position delete file that a proof has opened. A live file never changes.
#[derive(Default)]
pub struct Opened(Mutex<HashMap<String, Arc<[u64]>>>);

impl Opened {
    fn paths_in(&self, table: &Table, delete: &LiveFile) -> Result<Arc<[u64]>> {
        let DataFile { path, referenced_data_file, .. } = &delete.file;
        if delete.file.is_vector() {
            let target = referenced_data_file.as_ref().map(|target| [hash(target.as_str())].into());
            return target.ok_or_else(|| unfit!("A deletion vector names no data file").in_file(path));
        } else if let Some(known) = self.0.lock().get(path) {
            return Ok(known.clone());
        }
        let mut paths = BTreeSet::new();
        positions::for_each_run(table, &delete.file, |named, _| {
            paths.insert(hash(named));
            check_targets(paths.len())
        })?;
        Ok(self.0.lock().entry(path.clone()).or_insert(paths.into_iter().collect()).clone())
    }
}

/// The deletes of one snapshot.
#[derive(Default)]
pub struct Ledger {
    by_position: HashMap<u64, Vec<Arc<LiveFile>>>,
    /// Under `None` are those of the whole table.
    by_equality: HashMap<Option<PartitionKey>, Vec<Arc<LiveFile>>>,
    pub(super) unread: Vec<(Arc<LiveFile>, Fault)>,
}

impl Ledger {
    pub fn new(table: &Table, deletes: &[Arc<LiveFile>], opened: &Opened) -> Result<Self> {
        let mut ledger = Self::default();
        for delete in deletes {
            if delete.file.content == FileContent::EqualityDeletes {
                let scope = (!delete.unpartitioned).then(|| delete.partition.clone());
                ledger.by_equality.entry(scope).or_default().push(delete.clone());
                continue;
            }
            match opened.paths_in(table, delete) {
                Ok(paths) => paths
                    .iter()
                    .for_each(|it| ledger.by_position.entry(*it).or_default().push(delete.clone())),
                Err(error) => ledger.unread.push((delete.clone(), error.into_fault()?)),
            }
            check_targets(ledger.by_position.len())?;
        }
        Ok(ledger)
    }

    /// The deletes that could be opened, and that apply to `data`.
    pub(super) fn known_deletes_of(&self, data: &LiveFile) -> Vec<Arc<LiveFile>> {
        let naming = self.by_position.get(&hash(data.file.path.as_str())).into_iter().flatten();
        let (vectors, files): (Vec<_>, Vec<_>) =
            naming.filter(|it| it.sequence >= data.sequence).partition(|it| it.file.is_vector());
        let scopes = [None, Some(data.partition.clone())];
        let by_equality = scopes.iter().filter_map(|scope| self.by_equality.get(scope)).flatten();
        let by_position = if vectors.is_empty() { files } else { vectors };
        by_position.into_iter().chain(by_equality.filter(|it| it.sequence > data.sequence)).cloned().collect()
    }

    /// All deletes that apply to `data`. Fails if one could not be opened, unless it lies in another partition of
    /// the same spec, is older, or has given way to a vector.
    pub(super) fn deletes_of(&self, data: &LiveFile) -> Result<Vec<Arc<LiveFile>>> {
        let known = self.known_deletes_of(data);
        let has_vector = known.iter().any(|delete| delete.file.is_vector());
        let may_apply = |delete: &LiveFile| {
            let is_apart = delete.partition.0 == data.partition.0 && delete.partition != data.partition;
            !is_apart && delete.sequence >= data.sequence && (!has_vector || delete.file.is_vector())
        };
        match self.unread.iter().find(|(delete, _)| may_apply(delete)) {
            Some((_, fault)) => Err(Error::Fault(fault.clone())),
            None => Ok(known),
        }
    }
}

/// A number for everything that a manifest says about the rows of a file, and for a set of its deletes.
pub(super) fn fingerprint<'d>(listed: &LiveFile, deletes: impl IntoIterator<Item = &'d LiveFile>) -> u64 {
    let of_delete = |delete| hash(fingerprint(delete, []));
    let LiveFile { file, sequence, partition, .. } = listed;
    let vector =
        file.is_vector().then_some((file.content_offset, file.content_size, &file.referenced_data_file));
    let fields = file.equality_ids.as_ref().filter(|ids| !ids.is_empty());
    let own = hash((
        &file.path,
        file.content as u8,
        sequence,
        partition,
        file.record_count,
        file.size,
        vector,
        fields,
    ));
    deletes.into_iter().map(of_delete).fold(own, u64::wrapping_add)
}

pub(super) fn hash(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::new().hash_one(value)
}
