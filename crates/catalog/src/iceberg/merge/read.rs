//! Reads the files of one merge, within its limits.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use access::Permit;
use metadata::key_in;
use objects::{Object, Readable, index};
use snapshot::rebase::Files;
use store::Tx;

use super::{Merger, Verdict, refuse};
use crate::documents::offload;
use crate::format::FileProblem;
use crate::iceberg::manifests::BYTES_PER_BYTE;
use crate::memory::Extension;
use crate::{Error, Reservation, Result};

/// The most that one merge reads of each kind: lists, the commit's manifests, and its rivals'.
const MAX_FILES: usize = 4096;
const MAX_BYTES: u64 = 64 << 20;
/// Avro costs this many times what a document of its size does: it is compressed, and is decoded in full.
const AVRO_COST: u64 = 16;

/// Files in memory.
pub(super) struct Batch {
    files: Arc<Files>,
    size: u64,
    _extension: Extension,
}

impl Batch {
    /// Runs `work` on the files, where it holds up no other request.
    pub async fn give_to<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Files) -> snapshot::Result<T> + Send + 'static,
    ) -> Verdict<T> {
        let files = self.files.clone();
        Ok(offload(self.size * AVRO_COST, move || Ok(work(&files))).await??)
    }
}

impl Merger {
    /// Each path with its object, which a path outside the table never has.
    async fn find_all(&self, table: &Permit, paths: Vec<&str>) -> Verdict<Vec<(String, Option<Object>)>> {
        let (location, paths) = (table.location(), BTreeSet::from_iter(paths));
        if paths.len() > MAX_FILES {
            refuse!("that would take reading more than {MAX_FILES} files");
        }
        // No object has the empty key.
        let keys = paths.iter().map(|path| key_in(&location, path).unwrap_or_default().to_owned());
        let held = self.manifests.find_objects(table, keys.collect()).await?;
        if size_of_all(held.iter().flat_map(|(_, object)| object)) > MAX_BYTES {
            refuse!("that would take reading more than {MAX_BYTES} bytes");
        }
        Ok(paths.into_iter().zip(held).map(|(path, (_, object))| (path.to_owned(), object)).collect())
    }

    /// Leaves out the files that are missing, damaged or outside the table.
    pub(super) async fn read_batch(
        &self,
        reservation: &Reservation,
        table: &Permit,
        paths: Vec<&str>,
    ) -> Verdict<Batch> {
        let found = self.find_all(table, paths).await?.into_iter();
        let (paths, objects): (Vec<_>, Vec<_>) =
            found.filter_map(|(path, object)| Some((path, object?))).unzip();
        let size = size_of_all(&objects);
        let _extension = reservation.extend(size * BYTES_PER_BYTE).await?;
        let prefetch = move |tx: &mut Tx| objects.iter().map(|it| Readable::prefetch(tx, it)).collect();
        let readables: Result<Vec<_>, objects::Error> = self.store.scan(prefetch).await;
        let mut files = Files::default();
        for (path, readable) in paths.into_iter().zip(readables.map_err(Error::from)?) {
            match self.objects.read_all(readable).await {
                Ok(bytes) => drop(files.0.insert(path, bytes)),
                Err(error) => drop(FileProblem::of(error)?),
            }
        }
        Ok(Batch { files: Arc::new(files), size, _extension })
    }

    /// How many of `files` are live in any of `manifests`.
    pub(super) async fn count_listed(
        &self,
        reservation: &Reservation,
        table: &Permit,
        manifests: Vec<&str>,
        files: &HashSet<String>,
    ) -> Verdict<usize> {
        let mut unseen: Vec<&String> = files.iter().collect();
        for (path, object) in self.find_all(table, manifests).await? {
            match self.manifests.listed_in(reservation, table, object.as_ref()).await? {
                Ok(names) => unseen.retain(|file| names.binary_search(file).is_err()),
                Err(problem) => refuse!("{path} {problem}"),
            }
        }
        Ok(files.len() - unseen.len())
    }

    /// A writer that has deleted its files has given up, and may write the same rows again. So a late copy of
    /// its request must not be merged.
    pub(super) async fn check_not_given_up(&self, table: &Permit, keys: Vec<String>) -> Verdict<()> {
        let id = table.id;
        let find = move |tx: &mut Tx| {
            for key in &keys {
                if index::trashed(tx, id, key)?.is_some() && index::get(tx, id, key)?.is_none() {
                    return Ok(Some(key.clone()));
                }
            }
            Ok::<_, Error>(None)
        };
        match self.store.scan(find).await? {
            Some(key) => refuse!("its file {key} has been deleted"),
            None => Ok(()),
        }
    }
}

fn size_of_all<'a>(objects: impl IntoIterator<Item = &'a Object>) -> u64 {
    objects.into_iter().fold(0, |size, object| size.saturating_add(object.size))
}
