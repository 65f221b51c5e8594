//! Iceberg tables, behind the seam that all formats share.

use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;

use access::Permit;
use async_trait::async_trait;
use bytes::Bytes;
use metadata::key_in;

use super::liveness::Liveness;
use super::manifests::Manifests;
use super::verify::Verifier;
use crate::catalog::Services;
use crate::documents::Documents;
use crate::format::{Document, FileProblems, Format, KeyTest};
use crate::swap::Swap;
use crate::{Error, Memory, Reservation, Result};

/// The [`Format`] of Iceberg tables.
pub(crate) struct IcebergFormat {
    memory: Arc<Memory>,
    documents: Arc<Documents>,
    manifests: Arc<Manifests>,
    liveness: Arc<Liveness>,
    verifier: Arc<Verifier>,
}

impl IcebergFormat {
    pub(crate) fn new(
        services: &Services,
        documents: &Arc<Documents>,
        manifests: &Arc<Manifests>,
        liveness: &Arc<Liveness>,
        verifier: &Arc<Verifier>,
    ) -> Arc<Self> {
        Arc::new(Self {
            memory: services.memory.clone(),
            documents: documents.clone(),
            manifests: manifests.clone(),
            liveness: liveness.clone(),
            verifier: verifier.clone(),
        })
    }
}

#[async_trait]
impl Format for IcebergFormat {
    async fn live_keys(&self, table: &Permit, keys: HashSet<String>) -> Result<HashSet<String>> {
        if table.document.is_none() {
            return Ok(HashSet::new());
        }
        self.liveness.live_keys(table, keys).await
    }

    /// What a file that cannot be read would name is left out.
    async fn current_files(&self, table: &Permit) -> Result<KeyTest> {
        let (metadata, reservation) = self.documents.open(table, &self.memory).await?;
        let (hasher, head) = (RandomState::new(), metadata.current_snapshot());
        let paths = metadata.statistics_paths().chain(head.and_then(|it| it.manifest_list.as_deref()));
        let keys = paths.filter_map(|path| key_in(metadata.root(), path)).chain(table.document.as_deref());
        let mut prints: HashSet<u64> = keys.map(|key| hasher.hash_one(key)).collect();
        let manifests = match head {
            Some(head) => self.manifests.manifests_of(&reservation, table, head).await?.unwrap_or_default(),
            None => Vec::new(),
        };
        for (key, object) in self.manifests.find_objects(table, manifests).await? {
            let own = hasher.clone();
            let files =
                self.manifests.files_in(&reservation, table, object.as_ref(), move |key| own.hash_one(key));
            prints.extend(
                files.await?.into_iter().flat_map(|(_, files)| files).chain([hasher.hash_one(&*key)]),
            );
        }
        Ok(Box::new(move |key| prints.contains(&hasher.hash_one(key))))
    }

    async fn find_problems(&self, table: &Permit) -> Result<FileProblems> {
        self.verifier.find_problems(table).await
    }

    async fn read_json(&self, reservation: &Reservation, table: &Permit) -> Result<Bytes> {
        Ok(self.documents.document(reservation, table).await?.json().clone())
    }

    async fn read_document(&self, reservation: &Reservation, table: &Permit) -> Result<Option<Document>> {
        if table.document.is_none() {
            return Ok(None);
        }
        Ok(Some(Document::Table(self.documents.document(reservation, table).await?)))
    }

    async fn prepare_undrop(&self, swap: Swap) -> Result<Swap> {
        let (metadata, reservation) =
            self.documents.open(&swap.base, &self.memory).await.map_err(|error| match error {
                Error::Internal(cause) => {
                    Error::Invalid(format!("Cannot restore {}: {cause}", swap.base.full_name()))
                }
                other => other,
            })?;
        self.verifier.with_all_files(&reservation, swap, &metadata).await
    }
}
