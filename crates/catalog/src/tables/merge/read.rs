//! Reads the files of one merge, within its limits.

use std::collections::BTreeMap;

use metadata::key_in;
use objects::{Object, Readable, index};
use snapshot::rebase::Files;
use store::Tx;

use super::{Verdict, refuse};
use crate::documents::transform;
use crate::liveness::{BYTES_PER_BYTE, Flaw};
use crate::{Catalog, Error, Permit, Table};

/// The most manifest lists that one merge reads, and the most manifests: in number, and in bytes.
const MAX_FILES: usize = 4096;
const MAX_BYTES: u64 = 64 << 20;
/// Avro costs this many times what a document of its size does: it is compressed, and is decoded in full.
const AVRO_COST: u64 = 16;

/// Files in memory.
pub(super) struct Batch {
    files: Files,
    size: u64,
    _permit: Permit,
}

impl Batch {
    /// Runs `work` on the files, where it holds up no other request, and then frees them.
    pub async fn give_to<T: Send + 'static>(
        self,
        work: impl FnOnce(&Files) -> snapshot::Result<T> + Send + 'static,
    ) -> Verdict<T> {
        let Self { files, size, _permit } = self;
        Ok(transform(size * AVRO_COST, move || Ok(work(&files))).await??)
    }
}

impl Catalog {
    /// Leaves out the files that are missing, damaged or outside the table.
    pub(super) async fn read_batch(&self, table: &Table, paths: Vec<&str>) -> Verdict<Batch> {
        let location = table.location();
        let inside = paths.into_iter().filter_map(|path| Some((path, key_in(&location, path)?.to_owned())));
        let inside: BTreeMap<&str, String> = inside.collect();
        if inside.len() > MAX_FILES {
            refuse!("that would take reading more than {MAX_FILES} files");
        }
        let held = self.held(table, inside.values().cloned().collect()).await?;
        let found =
            inside.keys().zip(held).filter_map(|(path, (_, object))| Some((path.to_string(), object?)));
        let (paths, objects): (Vec<String>, Vec<Object>) = found.unzip();
        let size = objects.iter().fold(0u64, |size, object| size.saturating_add(object.size));
        if size > MAX_BYTES {
            refuse!("that would take reading more than {MAX_BYTES} bytes");
        }
        let _permit = self.documents_budget.reserve(size * BYTES_PER_BYTE).await?;
        let prefetch = move |tx: &mut Tx| objects.iter().map(|it| Readable::prefetch(tx, it)).collect();
        let readables: Result<Vec<_>, objects::Error> = self.store.scan(prefetch).await;
        let mut files = Files::default();
        for (path, readable) in paths.into_iter().zip(readables.map_err(Error::from)?) {
            match self.objects.read_all(readable).await {
                Ok(bytes) => drop(files.0.insert(path, bytes)),
                Err(error) => drop(Flaw::of(error)?),
            }
        }
        Ok(Batch { files, size, _permit })
    }

    /// A writer that has deleted its files has given up, and may write the same rows again. So a late copy of
    /// its request must not be merged.
    pub(super) async fn check_not_given_up(&self, table: &Table, keys: Vec<String>) -> Verdict<()> {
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
