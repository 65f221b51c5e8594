//! Opens a table's manifest lists and manifests, within the memory budget and off the I/O threads.

mod listed;
mod totals;

use std::sync::Arc;

use access::Permit;
use metadata::{Snapshot, key_in};
use objects::{Object, Objects, index};
use records::sweep_mark::{self, SweepMark};
use store::{Store, Tx};
use uuid::Uuid;

use self::listed::Listed;
pub(crate) use self::listed::Names;
use crate::catalog::Services;
use crate::format::FileProblem;
use crate::{Reservation, Result};

/// The largest manifest list or manifest that is opened. Writers aim at 8 MiB.
pub(crate) const MAX_AVRO_BYTES: u64 = 256 << 20;

/// A file within these sizes, stored and inflated, is parsed on the spot: that is quicker than a change of threads.
const QUICK_AVRO_BYTES: usize = 16 << 10;
const QUICK_INFLATED_BYTES: usize = 2 << 20;
/// So many keys are looked up on the spot too.
const QUICK_KEYS: usize = 8;

/// Memory that is charged for each byte of a file: itself, a block inflated, and what is kept of it.
pub(crate) const BYTES_PER_BYTE: u64 = 4;

/// What a file names, and the object version that was read.
type Named<T> = Result<(Uuid, Vec<T>), FileProblem>;

fn is_quick(file: &[u8]) -> bool {
    file.len() <= QUICK_AVRO_BYTES && manifest::avro::inflates_within(file, QUICK_INFLATED_BYTES)
}

/// Reads manifest lists and manifests.
pub(crate) struct Manifests {
    store: Store,
    objects: Objects,
    listed: Listed,
}

impl Manifests {
    pub(crate) fn new(services: &Services) -> Result<Arc<Self>> {
        Ok(Arc::new(Self {
            store: services.store.clone(),
            objects: services.objects.clone(),
            listed: Listed::new(services.settings.memory_budget / 64)?,
        }))
    }

    /// Each key with its object. One in the trash counts: a delete may have raced the commit that named it.
    pub(crate) async fn find_objects(
        &self,
        table: &Permit,
        keys: Vec<String>,
    ) -> Result<Vec<(String, Option<Object>)>> {
        let (id, count) = (table.id, keys.len());
        let find = move |tx: &mut Tx| Ok(keys.iter().cloned().zip(index::held(tx, id, &keys)?).collect());
        match count {
            0 => Ok(Vec::new()),
            1..=QUICK_KEYS => self.store.read(find).await,
            _ => self.store.scan(find).await,
        }
    }

    /// To be taken before a search for files on which a swap is to rest.
    pub(crate) async fn sweep_mark(&self, table: &Permit) -> Result<SweepMark> {
        let id = table.id;
        self.store.read(move |tx| sweep_mark::get(tx, id)).await
    }

    /// Gives the whole of a file to `parse`, where that holds up no other request.
    pub(crate) async fn parse_file<T: Send + 'static>(
        &self,
        reservation: &Reservation,
        object: Option<&Object>,
        parse: impl FnOnce(&[u8]) -> T + Send + 'static,
    ) -> Result<Result<T, FileProblem>> {
        let Some(object) = object else { return Ok(Err(FileProblem::Missing)) };
        if object.size > MAX_AVRO_BYTES {
            return Ok(Err(FileProblem::Unreadable(format!("it is larger than {MAX_AVRO_BYTES} bytes"))));
        }
        let extension = reservation.extend(object.size * BYTES_PER_BYTE).await?;
        match self.objects.read_all(object).await {
            Ok(bytes) if is_quick(&bytes) => Ok(Ok(parse(&bytes))),
            Ok(bytes) => {
                let parse = move || {
                    let _extension = extension;
                    parse(&bytes)
                };
                Ok(Ok(tokio::task::spawn_blocking(parse).await?))
            }
            Err(error) => FileProblem::of(error).map(Err),
        }
    }

    /// The keys of the manifests in a list. A list of no bytes names none.
    pub(crate) async fn manifests_in(
        &self,
        reservation: &Reservation,
        table: &Permit,
        list: Option<&Object>,
    ) -> Result<Named<String>> {
        let location = table.location();
        self.named_by(reservation, list, move |bytes| {
            Ok(manifest::walk::listed(bytes)?
                .iter()
                .filter_map(|manifest| key_in(&location, &manifest.path))
                .map(str::to_owned)
                .collect())
        })
        .await
    }

    /// The keys of a snapshot's manifests, or the key of its list and why that is of no use.
    pub(crate) async fn manifests_of(
        &self,
        reservation: &Reservation,
        table: &Permit,
        snapshot: &Snapshot,
    ) -> Result<Result<Vec<String>, (String, FileProblem)>> {
        let location = table.location();
        let key = |path: &String| key_in(&location, path).map(str::to_owned);
        let mut keys: Vec<String> = snapshot.manifests.iter().filter_map(key).collect();
        for (key, list) in
            self.find_objects(table, snapshot.manifest_list.iter().filter_map(key).collect()).await?
        {
            match self.manifests_in(reservation, table, list.as_ref()).await? {
                Ok((_, named)) => keys.extend(named),
                Err(problem) => return Ok(Err((key, problem))),
            }
        }
        Ok(Ok(keys))
    }

    /// What `keep` makes of the key of each ADDED and EXISTING file in a manifest, sorted.
    pub(crate) async fn files_in<T: Ord + Send + 'static>(
        &self,
        reservation: &Reservation,
        table: &Permit,
        manifest: Option<&Object>,
        keep: impl Fn(&str) -> T + Send + 'static,
    ) -> Result<Named<T>> {
        let location = table.location();
        self.named_by(reservation, manifest, move |bytes| {
            let mut files = Vec::new();
            manifest::walk::live_files(bytes, |file| files.extend(key_in(&location, &file.path).map(&keep)))?;
            files.sort_unstable();
            files.dedup();
            Ok(files)
        })
        .await
    }

    /// What `parse` finds named in a manifest list or manifest.
    pub(crate) async fn named_by<T: Send + 'static>(
        &self,
        reservation: &Reservation,
        object: Option<&Object>,
        parse: impl FnOnce(&[u8]) -> manifest::Result<Vec<T>> + Send + 'static,
    ) -> Result<Named<T>> {
        let Some(version) = object.map(|object| object.version) else { return Ok(Err(FileProblem::Missing)) };
        let parsed = self.parse_file(reservation, object, parse).await?;
        Ok(parsed.and_then(|named| {
            Ok((version, named.map_err(|error| FileProblem::Unreadable(error.to_string()))?))
        }))
    }
}
