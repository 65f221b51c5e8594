//! Names and stages the documents that the catalog writes.

use std::collections::BTreeSet;
use std::ops::Range;

use access::Permit;
use bytes::Bytes;
use metadata::{Properties, TableMetadata, key_for, key_in};
use uuid::Uuid;

use super::{Documents, gzip, offload};
use crate::iceberg::create::new_document;
use crate::swap::{Pointer, Swap};
use crate::{Caller, Error, Result, State, Table};

/// A document that is to become a table's or view's current one.
pub(crate) struct NewDocument {
    pub key: String,
    pub json: Bytes,
    pub uuid: Uuid,
    /// See [`metadata::TableMetadata::copied`].
    pub copied: Vec<(Range<usize>, usize)>,
}

/// The key of the document after the table's current one, below `location`, placed and suffixed as `properties` ask.
pub(crate) fn next_key(table: &Table, location: &str, properties: &Properties) -> String {
    let number = table.document.as_deref().map_or(0, |key| number_of(key).map_or(0, |last| last + 1));
    let codec = properties.get("write.metadata.compression-codec");
    let gz = if codec.is_some_and(|codec| codec.eq_ignore_ascii_case("gzip")) { ".gz" } else { "" };
    let name = format!("{number:05}-{}{gz}.metadata.json", Uuid::new_v4());
    key_for(location, properties, ("write.metadata.path", "metadata"), &name)
}

fn number_of(key: &str) -> Option<u64> {
    key.rsplit('/').next()?.split_once('-')?.0.parse::<u32>().ok().map(u64::from)
}

impl Documents {
    /// Stages `draft`, and has `swap` make it current.
    pub(crate) async fn stage_document(&self, swap: Swap, draft: NewDocument) -> Result<Swap> {
        let NewDocument { key, json, uuid, copied } = draft;
        let document_size = json.len() as u64;
        self.check_size(document_size, swap.new.document_size)?;
        // Upkeep, and a commit that shrinks the document, are how room is made.
        let grows = swap.base.caller().is_some() && document_size >= swap.new.document_size;
        if grows {
            self.objects.check_room_for_document()?;
        }
        let staged = if key.ends_with(".gz.metadata.json") {
            let failed = |error| Error::Internal(format!("Cannot compress a document: {error}"));
            let file = offload(document_size, move || gzip::deflate(&json).map_err(failed)).await?;
            self.objects.stage_document(file, None).await?.0
        } else {
            let revision = swap.old().and_then(|old| self.cache.revision(old, copied));
            let (staged, lineage) = self.objects.stage_document(json, revision).await?;
            self.cache.note_lineage(&swap.new, lineage);
            staged
        };
        if grows {
            self.quotas.charge(&swap.base, staged.stored_size()).await?;
        }
        let pointer = Pointer::Written(staged);
        let (state, document, uuid) = (State::Live, Some(key), Some(uuid));
        let new = Table { state, document, document_size, uuid, lapses_at: None, ..swap.new };
        Ok(Swap { pointer, new, ..swap })
    }

    /// Like [`Documents::stage_document`], for a document that is to outlast all earlier ones. It marks the table as erased,
    /// and is the server's own, so no quota stands in its way.
    pub(crate) async fn stage_fresh_start(&self, old: &Permit, metadata: &TableMetadata) -> Result<Swap> {
        let new = old.successor(old.caller().map_or(&old.modified_by, Caller::principal), self.clock.now());
        let erased_at = old.erased_at.map(|last| last + 1).max(Some(new.modified_at));
        self.cache.forget_lineage(old);
        let swap = Swap::update(Permit::for_server(Table::clone(old)), Table { erased_at, ..new });
        Ok(Swap { base: old.clone(), ..self.stage_document(swap, new_document(old, metadata)).await? })
    }

    /// Adds the documents that leave the metadata log to a swap. A client that loaded one may be about to
    /// read it, unless it asks for these files to go at once. One that asks for them to stay keeps them all.
    pub(crate) fn with_superseded(
        &self,
        swap: Swap,
        before: Option<&TableMetadata>,
        after: &TableMetadata,
    ) -> Swap {
        let superseded = before.map(|before| superseded(&swap.new, before, after)).unwrap_or_default();
        match after.property("write.metadata.delete-after-commit.enabled") {
            Some(value) if value.eq_ignore_ascii_case("true") => Swap { superseded, ..swap },
            Some(_) => swap,
            None => Swap {
                superseded,
                superseded_until: Some(self.clock.after(self.settings.reclaim_grace)),
                ..swap
            },
        }
    }
}

/// The keys of the documents that have fallen off the old end of the metadata log.
fn superseded(table: &Table, before: &TableMetadata, after: &TableMetadata) -> Vec<String> {
    let (location, oldest_kept) = (table.location(), after.metadata_log().next());
    let mut left: BTreeSet<&str> =
        before.metadata_log().take_while(|path| Some(*path) != oldest_kept).collect();
    for kept in after.metadata_log() {
        left.remove(kept);
    }
    let keys = left.into_iter().filter_map(|path| key_in(&location, path));
    // A client may point a table back at a document of its log.
    keys.filter(|key| table.document.as_deref() != Some(key)).map(str::to_owned).collect()
}
