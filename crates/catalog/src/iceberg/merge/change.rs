//! Rebases a commit that is more than one append: a delete, an update, an overwrite, or several snapshots.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use access::Permit;
use metadata::{CommitContext, TableChange, TableMetadata, key_in};
use snapshot::rebase::RebasedChange;

use super::rules::{self, Merges};
use super::{Merged, Merger, Verdict, refuse};
use crate::documents::offload;
use crate::iceberg::commit::manifest_lists;
use crate::{Error, Reservation};

/// The memory in which a writer's position delete files are read.
const READ_MEMORY: usize = 64 << 20;

impl Merger {
    pub(super) async fn merge_change(
        &self,
        reservation: &Reservation,
        table: &Permit,
        metadata: &Arc<TableMetadata>,
        change: &TableChange,
        merges: Merges,
    ) -> Verdict<Merged> {
        let Some(chain) = change.chain() else {
            refuse!("the commit does more to history than extend one branch")
        };
        let contest = rules::contest(metadata, change, &chain, merges)?;
        let (head, now) = (contest.head.id, self.clock.now());
        let base = with_layout_of(table, metadata, change, now).await?;
        let lists = self.read_batch(reservation, table, contest.lists().collect()).await?;
        let lists = lists.give_to(move |files| contest.read(files)).await?;
        let (manifests, document) =
            (self.read_batch(reservation, table, lists.manifests().collect()).await?, base.clone());
        let edits = manifests.give_to(move |files| lists.edits(&document, files)).await?;
        let named = self.paths_in(reservation, table, &base, edits.position_delete_files()).await?;
        let RebasedChange { undo, fields, files, added } =
            manifests.give_to(move |files| edits.rebase(&base, files, named, now)).await?;

        let lists = manifest_lists(table, change.added_snapshots())?;
        self.check_not_given_up(table, lists.into_iter().chain(added).collect()).await?;
        let change = change.rebased(chain.branch, head, undo.as_ref(), &fields).map_err(Error::from)?;
        if undo.is_some() {
            tracing::info!(table = table.full_name().to_string(), "a compaction gives way to a writer");
            self.metrics.undone_compactions.inc();
        }
        self.staged(change, files).await
    }

    /// The data files that position delete files name, or `None` if one cannot be read. Their writers' word is not taken.
    async fn paths_in(
        &self,
        reservation: &Reservation,
        table: &Permit,
        metadata: &Arc<TableMetadata>,
        deletes: Vec<manifest::DataFile>,
    ) -> Verdict<Option<HashSet<String>>> {
        let batch = match self
            .read_batch(reservation, table, deletes.iter().map(|it| it.path.as_str()).collect())
            .await
        {
            Err(super::Stop::Refused(_)) => return Ok(None),
            batch => batch?,
        };
        let metadata = metadata.clone();
        let read = move |files: &snapshot::rebase::Files| {
            let by_key = files
                .0
                .iter()
                .filter_map(|(path, bytes)| Some((key_in(metadata.root(), path)?.to_owned(), bytes.clone())));
            let table = rows::Table::new(&metadata, Arc::new(by_key.collect::<HashMap<_, _>>()), READ_MEMORY);
            let named =
                deletes.iter().map(|delete| rows::paths_in(&table, delete)).collect::<rows::Result<Vec<_>>>();
            Ok(named.ok().map(|named| named.into_iter().flatten().collect()))
        };
        batch.give_to(read).await
    }
}

/// The document with the schemas and partition specs that `change` adds, which its files may be written in.
async fn with_layout_of(
    table: &Permit,
    metadata: &Arc<TableMetadata>,
    change: &TableChange,
    now_ms: i64,
) -> Verdict<Arc<TableMetadata>> {
    let Some(layout) = change.layout_change() else { return Ok(metadata.clone()) };
    let (base, location) = (metadata.clone(), table.location());
    let apply = move || {
        let context = CommitContext { now_ms, location: &location, base_metadata_location: None };
        Ok(TableMetadata::commit(Some(&base), &layout, &context)?.map_or(base, Arc::new))
    };
    Ok(offload(table.document_size, apply).await?)
}
