//! The files that a document names itself.

use std::sync::Arc;

use access::Permit;
use metadata::{TableMetadata, key_in};

use crate::documents::{Documents, offload};
use crate::{Memory, Result};

/// Object keys. A path outside the table has none, and so is never opened.
pub(super) struct Roots {
    /// The document and those in its log.
    pub documents: Vec<String>,
    pub statistics: Vec<String>,
    /// Manifest lists, in the order of the snapshots.
    pub lists: Vec<String>,
    /// The manifests that format v1 snapshots name without a list.
    pub manifests: Vec<String>,
}

impl Roots {
    pub async fn of(table: &Permit, document: Arc<TableMetadata>) -> Result<Self> {
        let (location, own) = (table.location(), table.document.clone());
        offload(document.json().len() as u64, move || {
            let key = |path: &str| key_in(&location, path).map(str::to_owned);
            let manifests = document.snapshots().flat_map(|snapshot| &snapshot.manifests);
            Ok(Self {
                documents: document.metadata_log().filter_map(key).chain(own).collect(),
                statistics: document.statistics_paths().filter_map(key).collect(),
                lists: document
                    .snapshots()
                    .filter_map(|snapshot| key(snapshot.manifest_list.as_ref()?))
                    .collect(),
                manifests: manifests.filter_map(|path| key(path)).collect(),
            })
        })
        .await
    }

    /// The roots of the table's current document.
    pub async fn current(table: &Permit, documents: &Documents, memory: &Memory) -> Result<Self> {
        let (document, _reservation) = documents.open(table, memory).await?;
        Self::of(table, document).await
    }
}
