//! Iceberg tables, behind the seam that all formats share.

use std::collections::HashSet;
use std::sync::Arc;

use access::Permit;
use async_trait::async_trait;
use bytes::Bytes;

use super::liveness::Liveness;
use super::verify::Verifier;
use crate::catalog::Services;
use crate::documents::Documents;
use crate::format::{Document, FileProblems, Format};
use crate::swap::Swap;
use crate::{Error, Memory, Reservation, Result};

/// The [`Format`] of Iceberg tables.
pub(crate) struct IcebergFormat {
    memory: Arc<Memory>,
    documents: Arc<Documents>,
    liveness: Arc<Liveness>,
    verifier: Arc<Verifier>,
}

impl IcebergFormat {
    pub(crate) fn new(
        services: &Services,
        documents: &Arc<Documents>,
        liveness: &Arc<Liveness>,
        verifier: &Arc<Verifier>,
    ) -> Arc<Self> {
        Arc::new(Self {
            memory: services.memory.clone(),
            documents: documents.clone(),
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
