//! A commit: authorise, queue, admit, work out the new documents, and swap them in together.

use std::collections::BTreeSet;
use std::sync::Arc;

use access::Permit;
use bytes::Bytes;
use metadata::{CommitContext, Snapshot, TableChange, TableMetadata, key_in};
use records::audit;
use uuid::Uuid;

use super::create::draft;
use super::merge::Merged;
use crate::documents::transform;
use crate::lookup::taken;
use crate::queue::Turn;
use crate::replay::{Answer, Receipt};
use crate::swap::{Swap, until_fresh};
use crate::{Caller, Catalog, Error, Kind, Loaded, Request, Result, Table, TableName};

const MAX_TRANSACTION_TABLES: usize = 1000;
/// How many times the usual number of tries an append gets. Other commits that keep losing to another node soon
/// fail a requirement, but a merged append would only be refused for its bad luck.
const APPEND_ROUNDS: usize = 32;
/// A commit holds the old document, the new one, and the new one's compressed and encrypted form.
pub(crate) const COPIES_IN_A_COMMIT: u64 = 3;

type Changes = Vec<(TableName, Arc<TableChange>)>;

/// The record that a change starts from.
#[derive(Clone)]
struct Base {
    table: Permit,
    /// False for a table that the commit creates without having staged it.
    stored: bool,
}

impl Catalog {
    /// Commits a change to one table. It runs to its end even if the caller stops waiting.
    pub async fn commit_table(
        &self,
        request: Request,
        name: TableName,
        change: TableChange,
    ) -> Result<Loaded> {
        let caller = request.caller.clone();
        let loaded = match self.detached(request, vec![(name, Arc::new(change))]).await? {
            Answer::New(mut loaded) => loaded.pop(),
            Answer::Replayed(mut ids) => match ids.pop() {
                Some(id) => Some(Box::pin(self.reload(&caller, id)).await?),
                None => None,
            },
        };
        loaded.ok_or_else(|| Error::Unknown("the commit named no table".into()))
    }

    /// Commits changes to several tables, all or none.
    pub async fn commit_transaction(
        &self,
        request: Request,
        changes: Vec<(TableName, TableChange)>,
    ) -> Result<()> {
        if !(1..=MAX_TRANSACTION_TABLES).contains(&changes.len()) {
            return Err(Error::Invalid(format!(
                "A transaction changes 1 to {MAX_TRANSACTION_TABLES} tables"
            )));
        }
        let changes = changes.into_iter().map(|(name, change)| (name, Arc::new(change))).collect();
        self.detached(request, changes).await.map(drop)
    }

    /// Answers a commit whose body found no room: with its tables if it is a resend, else with `refusal`.
    pub async fn shed_commit(&self, request: &Request, refusal: Error) -> Result<Loaded> {
        match self.answer::<Loaded, Vec<Uuid>>(request.unique_receipt(), async { Err(refusal) }).await? {
            Answer::New(loaded) => Ok(loaded),
            Answer::Replayed(ids) => {
                self.reload(&request.caller, ids.first().copied().unwrap_or_default()).await
            }
        }
    }

    async fn detached(&self, request: Request, changes: Changes) -> Result<Answer<Vec<Loaded>, Vec<Uuid>>> {
        let unique = |change: &TableChange| {
            (change.is_create() && change.assigned_uuid().is_some())
                || change.added_snapshots().next().is_some()
        };
        let is_unique = changes.iter().any(|(_, change)| unique(change));
        let receipt = if is_unique { request.unique_receipt() } else { request.receipt() };
        let catalog = self.clone();
        let task = async move {
            let answer =
                catalog.answer(receipt, Box::pin(catalog.commit(&request.caller, receipt, &changes))).await?;
            if let Answer::Replayed(ids) = &answer {
                catalog.watch_appends(Vec::clone(ids)).await;
            }
            Ok(answer)
        };
        audit::detach(task).await.inspect_err(|error| self.metrics.commit_failed(error))
    }

    async fn commit(&self, caller: &Caller, receipt: Receipt, changes: &Changes) -> Result<Vec<Loaded>> {
        let bases = self.bases(caller, changes).await?;
        let turns = self.take_turns(&bases).await?;
        let mut first = Some(bases).filter(|_| !turns.iter().any(Turn::waited));
        let mut attempt = || {
            let known = first.take();
            async {
                let bases = match known {
                    Some(bases) => bases,
                    None => self.bases(caller, changes).await?,
                };
                self.try_commit(caller, receipt, bases, changes).await
            }
        };
        let only_appends = changes.iter().all(|(_, change)| change.lone_append().is_some());
        for _ in 1..if only_appends { APPEND_ROUNDS } else { 1 } {
            match until_fresh(&mut attempt).await {
                Err(Error::Stale(_)) => {}
                result => return result,
            }
        }
        until_fresh(attempt).await
    }

    async fn bases(&self, caller: &Caller, changes: &Changes) -> Result<Vec<Base>> {
        let mut bases = Vec::with_capacity(changes.len());
        for (name, change) in changes {
            bases.push(if change.is_create() {
                Box::pin(self.base_of_create(caller, name, change)).await?
            } else {
                Base { table: self.table_to_write(caller, name, Kind::Iceberg).await?, stored: true }
            });
        }
        Ok(bases)
    }

    async fn base_of_create(&self, caller: &Caller, name: &TableName, change: &TableChange) -> Result<Base> {
        let (new, holder) = self.authorized_name(caller, name, Kind::Iceberg).await?;
        match holder {
            Some(holder) if holder.kind == Kind::Iceberg => {
                return Err(Error::Conflict("Requirement failed: table already exists".into()));
            }
            Some(holder) => return Err(taken(&holder, Kind::Iceberg)),
            None => {}
        }
        Ok(match self.staged(caller, &new.bucket, name, change.assigned_uuid()).await? {
            Some(table) => Base { table, stored: true },
            None => Base { table: new, stored: false },
        })
    }

    /// Queues for the tables in the order of their ids, so that two transactions cannot deadlock.
    async fn take_turns(&self, bases: &[Base]) -> Result<Vec<Turn>> {
        let mut tables: Vec<&Table> = bases.iter().map(|base| &*base.table).collect();
        tables.sort_by_key(|table| table.id);
        if let Some([_, again]) = tables.array_windows().find(|[a, b]| a.id == b.id) {
            return Err(Error::Invalid(format!("The transaction changes {} twice", again.full_name())));
        }
        let mut turns = Vec::with_capacity(tables.len());
        for table in tables {
            turns.push(self.queues.wait(table.id).await?);
        }
        Ok(turns)
    }

    /// Everything that can fail comes before the swap.
    async fn try_commit(
        &self,
        caller: &Caller,
        receipt: Receipt,
        bases: Vec<Base>,
        changes: &Changes,
    ) -> Result<Vec<Loaded>> {
        let size: u64 = bases.iter().map(|base| base.table.document_size).sum();
        let reservation = self.documents_budget.reserve(COPIES_IN_A_COMMIT * size).await?;
        let (mut swaps, mut results) = (Vec::new(), Vec::new());
        for (base, (name, change)) in bases.into_iter().zip(changes) {
            let (swap, metadata) = self.prepare(caller.principal(), base, name, change).await?;
            results.push((self.loaded(caller, swap.result(), Bytes::new())?, metadata));
            swaps.push(swap);
        }
        swaps.sort_by_key(|swap| swap.new.id);
        let merges = swaps.iter().filter(|swap| !swap.files.is_empty()).count();
        self.swap_all(receipt, swaps).await?;
        self.metrics.merges.inc_by(merges as u64);
        let mut reservation = Some(reservation);
        let finish = |(loaded, metadata): (Loaded, Arc<TableMetadata>)| {
            let json = metadata.json().clone();
            self.documents.put(&loaded.table, metadata);
            Loaded {
                json: reservation.take().map(|reservation| reservation.attach(json.clone())).unwrap_or(json),
                ..loaded
            }
        };
        Ok(results.into_iter().map(finish).collect())
    }

    /// Like [`Catalog::prepare`], for a change that the server makes of its own accord.
    pub(crate) async fn prepare_own(
        &self,
        table: Permit,
        change: &Arc<TableChange>,
    ) -> Result<(Swap, Arc<TableMetadata>)> {
        let (principal, name) = (table.modified_by.clone(), table.full_name());
        self.prepare(&principal, Base { table, stored: true }, &name, change).await
    }

    /// Checks the requirements, applies the updates, and stages the resulting document.
    async fn prepare(
        &self,
        principal: &str,
        Base { table, stored }: Base,
        name: &TableName,
        change: &Arc<TableChange>,
    ) -> Result<(Swap, Arc<TableMetadata>)> {
        let before = if change.is_create() { None } else { Some(self.document(&table).await?) };
        let now_ms = self.now();
        let updates = self.with_total_size(&table, before.as_deref(), change).await;
        let (mut change, mut files) = (change.clone(), Vec::new());
        let after = match (next_document(&table, before.clone(), updates, now_ms).await, &before) {
            (Err(Error::Conflict(conflict)), Some(before)) => {
                match self.merge(&table, before, &change, conflict).await? {
                    Some(merged) => {
                        Merged { change, files } = merged;
                        next_document(&table, Some(before.clone()), change.clone(), self.now()).await?
                    }
                    None => None,
                }
            }
            (Ok(Some(after)), Some(before)) if self.is_rebuilt(&table, before, &after).await? => None,
            (after, _) => after?,
        };
        let Some(after) = after else {
            let before = before.ok_or_else(|| Error::Invalid("A create needs updates".into()))?;
            return Ok((Swap::unchanged(table), before));
        };
        let needs = manifest_lists(&table, change.added_snapshots())?;
        let (namespace, name) = (name.namespace.clone(), name.name.clone());
        let new = Table { namespace, name, ..table.successor(principal, now_ms) };
        let draft = draft(&table, &after);
        let swap = self
            .stage_draft(Swap { inserts: !stored, files, needs, ..Swap::update(table, new) }, draft)
            .await?;
        Ok((self.retiring(swap, before.as_deref(), &after), Arc::new(after)))
    }

    /// Adds the documents that leave the metadata log to a swap. A client that loaded one may be about to
    /// read it, unless it asks for these files to go at once. One that asks for them to stay keeps them all.
    pub(super) fn retiring(&self, swap: Swap, before: Option<&TableMetadata>, after: &TableMetadata) -> Swap {
        let superseded = before.map(|before| superseded(&swap.new, before, after)).unwrap_or_default();
        match after.property("write.metadata.delete-after-commit.enabled") {
            Some(wish) if wish.eq_ignore_ascii_case("true") => Swap { superseded, ..swap },
            Some(_) => swap,
            None => Swap {
                superseded,
                superseded_until: Some(self.clock.after(self.settings.reclaim_grace)),
                ..swap
            },
        }
    }
}

/// What `change` makes of `base`, the document of `table`; `None` if it changes nothing.
async fn next_document(
    table: &Table,
    base: Option<Arc<TableMetadata>>,
    change: Arc<TableChange>,
    now_ms: i64,
) -> Result<Option<TableMetadata>> {
    let (location, file) = (table.location(), table.metadata_location());
    let apply = move || {
        let context = CommitContext { now_ms, location: &location, base_metadata_location: file.as_deref() };
        Ok(TableMetadata::commit(base.as_deref(), &change, &context)?)
    };
    transform(table.document_size, apply).await
}

/// The keys of the manifest lists of snapshots that are being added to `table`.
pub(super) fn manifest_lists<'a>(
    table: &Table,
    added: impl Iterator<Item = &'a Snapshot>,
) -> Result<Vec<String>> {
    let location = table.location();
    let key = |path: &str| {
        let outside = || Error::Invalid(format!("The manifest list {path} is not inside {location}"));
        key_in(&location, path).map(str::to_owned).ok_or_else(outside)
    };
    added.filter_map(|snapshot| snapshot.manifest_list.as_deref()).map(key).collect()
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
