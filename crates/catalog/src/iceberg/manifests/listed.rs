//! The files that a manifest lists, for telling whether an append repeats any.
//!
//! Each of a row of racing appends asks about nearly the same manifests, so the answers are kept for a while.

use std::sync::Arc;

use access::Permit;
use metadata::key_in;
use objects::Object;
use quick_cache::Weighter;
use quick_cache::sync::Cache;
use uuid::Uuid;

use super::Manifests;
use crate::format::FileProblem;
use crate::{Reservation, Result, weighed};

/// The live files of a manifest, sorted: the keys of those inside the table, and the paths of any others.
pub(crate) type Names = Arc<[String]>;

/// A table, and the version of one of its objects.
type Key = (Uuid, Uuid);

pub(super) struct Listed(Cache<Key, Names, ByLength>);

#[derive(Clone)]
struct ByLength;

impl Weighter<Key, Names> for ByLength {
    fn weight(&self, _: &Key, names: &Names) -> u64 {
        (size_of::<(Key, Names)>() + names.iter().map(|name| size_of::<String>() + name.len()).sum::<usize>())
            as u64
    }
}

impl Listed {
    pub(super) fn new(bytes: u64) -> Result<Self> {
        weighed::cache(bytes, 1000, ByLength).map(Self)
    }
}

impl Manifests {
    pub(crate) async fn listed_in(
        &self,
        reservation: &Reservation,
        table: &Permit,
        manifest: Option<&Object>,
    ) -> Result<Result<Names, FileProblem>> {
        if let Some(known) = manifest.and_then(|object| self.listed.0.get(&(table.id, object.version))) {
            return Ok(Ok(known));
        }
        let location = table.location();
        let read = move |bytes: &[u8]| {
            let mut names = Vec::new();
            manifest::walk::live_files(bytes, |file| {
                names.push(key_in(&location, &file.path).unwrap_or(&file.path).to_owned())
            })?;
            names.sort_unstable();
            Ok(names)
        };
        Ok(self.named_by(reservation, manifest, read).await?.map(|(version, names)| {
            let names = Names::from(names);
            self.listed.0.insert((table.id, version), names.clone());
            names
        }))
    }
}
