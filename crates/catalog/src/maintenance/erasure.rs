//! What only an erasure does to a table: it rewrites the history, and destroys files without a time in the trash.

use std::sync::Arc;
use std::time::Duration;

use access::Permit;
use bytes::Bytes;
use metadata::TableMetadata;
use objects::index::{self, Due, Trashed};
use objects::{Object, UNREAD, multipart};
use records::log::Receipt;
use records::sweep_mark;
use store::Tx;
use uuid::Uuid;

use super::sweep::BATCH;
use super::{Head, Lease, queue};
use crate::documents::offload;
use crate::files::guard::{self, Retries};
use crate::{Error, Result};

/// How long uploads in parts get to complete, and how often they are looked at.
const UPLOAD_PATIENCE: Duration = Duration::from_secs(10);
const POLL: Duration = Duration::from_millis(100);

impl Lease {
    /// The objects under these keys, where the trash counts.
    pub async fn find(&self, keys: Vec<String>) -> Result<Vec<Object>> {
        let id = self.table;
        Ok(self
            .maintenance
            .store
            .scan(move |tx| index::held(tx, id, &keys))
            .await?
            .into_iter()
            .flatten()
            .collect())
    }

    /// Ends the uploads in parts that have begun, since nobody can tell what they hold. Counts those that did not complete.
    pub async fn end_uploads(&self) -> Result<u64> {
        let (id, began, store, mut ended) = (self.table, self.now(), &self.maintenance.store, 0);
        let deadline = tokio::time::Instant::now() + UPLOAD_PATIENCE;
        let mut after = (String::new(), Uuid::nil());
        loop {
            let (key, upload) = after.clone();
            let page = store.scan(move |tx| multipart::list(tx, id, "", (&key, upload), BATCH)).await?;
            let Some(last) = page.last() else { return Ok(ended) };
            let open: Vec<Uuid> = page.iter().filter(|it| it.created_at <= began).map(|it| it.id).collect();
            if !open.is_empty() && tokio::time::Instant::now() < deadline {
                tokio::time::sleep(POLL).await;
                continue;
            }
            after = (last.key.clone(), last.id);
            let close = move |tx: &mut Tx| {
                open.iter().map(|it| multipart::close(tx, *it, UNREAD).map(u64::from)).sum::<Result<u64, _>>()
            };
            ended += store.write(close).await?;
        }
    }

    /// Makes `json` the document after `head`, keeps all files that were written under this lease, and destroys those under
    /// the keys `replaced`, all at once. `rows` is for the change log.
    pub async fn rewrite_history(
        &self,
        head: &Head,
        json: Bytes,
        replaced: Vec<String>,
        rows: u64,
    ) -> Result<()> {
        let (maintenance, id) = (&self.maintenance, self.table);
        if head.table.erased_at != self.permit.erased_at {
            return Err(Error::Conflict("Another erasure came in between: run this one again".into()));
        }
        let _reservation = maintenance.memory.reserve(&head.table, 2 * json.len() as u64).await?;
        let metadata = Arc::new(offload(json.len() as u64, move || Ok(TableMetadata::parse(json)?)).await?);
        let written = Vec::from_iter(self.scratch.lock().keys().cloned());
        let keep_files = self.keeper(&written)?;
        let swap = maintenance.documents.stage_fresh_start(&head.table, &metadata).await?;
        let (new, change) = (swap.new.clone(), swap.change().map(|it| it.with("erased-rows", rows)));
        let apply = move |tx: &mut Tx| {
            tx.exclude(id)?;
            swap.apply(tx)?;
            keep_files(tx)?;
            replaced.iter().try_for_each(|key| index::remove(tx, id, key, UNREAD).map(drop))?;
            queue::forget_reports(tx, id)?;
            sweep_mark::renew(tx, id)
        };
        maintenance.log.apply(Receipt::default(), change, apply).await?;
        maintenance.documents.cache.put(&new, metadata);
        Ok(())
    }

    /// Destroys what is in the trash, and counts it. A file that is live after all comes back. A dry run only counts.
    pub async fn empty_trash(&self, is_dry: bool) -> Result<u64> {
        let (id, mut after, mut count) = (self.table, (String::new(), i64::MIN), 0);
        loop {
            let (key, at) = after;
            let page =
                self.maintenance.store.scan(move |tx| index::list_trash(tx, id, (&key, at), BATCH)).await?;
            let Some(last) = page.last() else { return Ok(count) };
            (after, count) = ((last.key.clone(), last.trashed_at), count + page.len() as u64);
            let (mut retries, mut is_done) = (Retries::new(self.record().await?), is_dry);
            while !is_done {
                let tried = self.try_destroy(retries.table.clone(), page.clone()).await;
                is_done = retries.settle(&self.maintenance.guard, tried).await?.is_some();
            }
        }
    }

    async fn try_destroy(&self, table: Permit, files: Vec<Trashed>) -> Result<()> {
        let live = self.live(&table, &Vec::from_iter(files.iter().map(|file| file.key.clone()))).await?;
        let destroy = move |tx: &mut Tx| {
            guard::lock_version(tx, &table)?;
            for Trashed { key, trashed_at, object, .. } in &files {
                if live.contains(key) {
                    index::restore(tx, table.id, key)?;
                }
                let due = Due { table: table.id, key: key.clone(), version: object.version, at: *trashed_at };
                index::discard(tx, &due, UNREAD)?;
            }
            sweep_mark::renew(tx, table.id)
        };
        self.maintenance.store.write(destroy).await
    }
}
