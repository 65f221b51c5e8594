//! Documents that clients wrote: they pass the validation and the swap of a commit.

use std::sync::Arc;

use access::Permit;
use metadata::TableMetadata;

use super::manifest_lists;
use crate::documents::{offload, pointer_swap};
use crate::swap::Swap;
use crate::{Commits, Error, Reservation, Result, Table};

/// A client's document, found fit to be a table's current one.
pub(crate) struct Adopted {
    /// Makes it current, if its file is still the one that was checked.
    pub swap: Swap,
    pub metadata: Arc<TableMetadata>,
    pub reservation: Reservation,
}

impl Commits {
    /// Validates the document at `location` for `new`, the successor of `old`.
    pub(crate) async fn adopt(&self, old: Permit, new: Table, location: &str) -> Result<Adopted> {
        let written = self.documents.read_client_document(&old, location, &self.memory).await?;
        let json = written.json.clone();
        let parsed = offload(json.len() as u64, move || Ok(TableMetadata::parse(json))).await?;
        let metadata = parsed
            .map_err(|cause| Error::Invalid(format!("{location} is not valid table metadata: {cause}")))?;
        metadata.check_placement(&old.location())?;
        metadata.check_clock(self.clock.now())?;
        let (mut swap, reservation) = pointer_swap(old, new, written, metadata.uuid())?;
        swap.needs.extend(manifest_lists(&swap.new, metadata.current_snapshot().into_iter())?);
        Ok(Adopted { swap, metadata: Arc::new(metadata), reservation })
    }
}
