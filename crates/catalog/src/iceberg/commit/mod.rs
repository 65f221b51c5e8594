//! A commit: authorise, queue, admit, work out the new documents, and swap them in together.

mod adopt;
mod erased;
mod pointer;
pub(crate) mod summary;

use std::sync::Arc;

use access::Permit;
use bytes::Bytes;
use metadata::{CommitContext, Operation, Snapshot, TableChange, TableMetadata, key_in};
use records::log::{Answer, ChangeLog, Receipt};
use records::{Queues, Turn, audit};
use uuid::Uuid;

pub(crate) use self::adopt::Adopted;
pub use self::pointer::{Expected, Version};
use crate::catalog::Services;
use crate::copies::Latest;
use crate::documents::{Documents, offload};
use crate::iceberg::create::new_document;
use crate::iceberg::manifests::Manifests;
use crate::iceberg::merge::{Merged, Merger};
use crate::ingest::Backlog;
use crate::loader::Loader;
use crate::maintenance::urgent;
use crate::properties::MAX_SNAPSHOTS;
use crate::resolver::taken;
use crate::swap::{Swap, TableWriter, until_fresh};
use crate::{
    Caller, Clock, Error, Kind, Loaded, Memory, Metrics, Request, Reservation, Resolver, Result, Settings,
    Table, TableName,
};

const MAX_TRANSACTION_TABLES: usize = 1000;
/// How many times the usual number of tries a commit of snapshots gets. Others that keep losing to another node soon
/// fail a requirement, but one that is merged would only be refused for its bad luck.
const MERGE_ROUNDS: usize = 32;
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

/// What a change makes of a table's document.
enum Applied {
    /// The next document, and the change in the form in which it applied.
    Changed(Box<TableMetadata>, Merged),
    /// The updates change nothing.
    Unchanged,
    /// The change appends files that its writer has committed already.
    Duplicate,
}

/// Commits to Iceberg tables.
pub struct Commits {
    clock: Clock,
    settings: Arc<Settings>,
    metrics: Arc<Metrics>,
    memory: Arc<Memory>,
    queues: Queues,
    log: Arc<ChangeLog>,
    writer: Arc<TableWriter>,
    resolver: Arc<Resolver>,
    backlog: Arc<Backlog>,
    latest: Arc<Latest>,
    documents: Arc<Documents>,
    manifests: Arc<Manifests>,
    loader: Arc<Loader>,
    merger: Arc<Merger>,
}

impl Commits {
    pub(crate) fn new(
        services: &Services,
        documents: &Arc<Documents>,
        manifests: &Arc<Manifests>,
        loader: &Arc<Loader>,
        merger: &Arc<Merger>,
        latest: &Arc<Latest>,
    ) -> Arc<Self> {
        Arc::new(Self {
            clock: services.clock.clone(),
            settings: services.settings.clone(),
            metrics: services.metrics.clone(),
            memory: services.memory.clone(),
            queues: services.queues.clone(),
            log: services.log.clone(),
            writer: services.writer.clone(),
            resolver: services.resolver.clone(),
            backlog: services.backlog.clone(),
            documents: documents.clone(),
            manifests: manifests.clone(),
            loader: loader.clone(),
            merger: merger.clone(),
            latest: latest.clone(),
        })
    }

    /// Commits a change to one table. It runs to its end even if the caller stops waiting.
    pub async fn commit_table(
        self: &Arc<Self>,
        request: Request,
        name: TableName,
        change: TableChange,
    ) -> Result<Loaded> {
        let caller = request.caller.clone();
        let loaded = match self.detached(request, vec![(name, Arc::new(change))]).await? {
            Answer::New(mut loaded) => loaded.pop(),
            Answer::Replayed(mut ids) => match ids.pop() {
                Some(id) => Some(Box::pin(self.loader.reload(&caller, id)).await?),
                None => None,
            },
        };
        loaded.ok_or_else(|| Error::Unknown("the commit named no table".into()))
    }

    /// Commits changes to several tables, all or none.
    pub async fn commit_transaction(
        self: &Arc<Self>,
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
        match self.log.answer::<Loaded, Vec<Uuid>>(request.unique_receipt(), async { Err(refusal) }).await? {
            Answer::New(loaded) => Ok(loaded),
            Answer::Replayed(ids) => {
                self.loader.reload(&request.caller, ids.first().copied().unwrap_or_default()).await
            }
        }
    }

    async fn detached(
        self: &Arc<Self>,
        request: Request,
        changes: Changes,
    ) -> Result<Answer<Vec<Loaded>, Vec<Uuid>>> {
        let unique = |change: &TableChange| {
            (change.is_create() && change.assigned_uuid().is_some())
                || change.added_snapshots().next().is_some()
        };
        let is_unique = changes.iter().any(|(_, change)| unique(change));
        let receipt = if is_unique { request.unique_receipt() } else { request.receipt() };
        let this = self.clone();
        let task = async move {
            let answer =
                this.log.answer(receipt, Box::pin(this.commit(&request.caller, receipt, &changes))).await?;
            if let Answer::Replayed(ids) = &answer {
                this.merger.watch_appends(&request.caller, Vec::clone(ids)).await;
            }
            Ok(answer)
        };
        audit::detach(task).await.inspect_err(|error| self.metrics.commit_failed(error))
    }

    async fn commit(&self, caller: &Caller, receipt: Receipt, changes: &Changes) -> Result<Vec<Loaded>> {
        let mut bases = self.bases(caller, changes).await?;
        for (base, (_, change)) in bases.iter_mut().zip(changes) {
            if !change.is_create() && change.layout_change().is_some() {
                base.table = Box::pin(self.backlog.flushed(base.table.clone())).await?;
            }
        }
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
        let may_merge = changes.iter().all(|(_, change)| change.chain().is_some());
        for _ in 1..if may_merge { MERGE_ROUNDS } else { 1 } {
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
                Base { table: self.resolver.table_to_write(caller, name, Kind::Iceberg).await?, stored: true }
            });
        }
        Ok(bases)
    }

    async fn base_of_create(&self, caller: &Caller, name: &TableName, change: &TableChange) -> Result<Base> {
        let (new, holder) = self.resolver.authorized_name(caller, name, Kind::Iceberg).await?;
        match holder {
            Some(holder) if holder.kind == Kind::Iceberg => {
                return Err(Error::Conflict("Requirement failed: table already exists".into()));
            }
            Some(holder) => return Err(taken(&holder, Kind::Iceberg)),
            None => {}
        }
        Ok(match self.resolver.staged(caller, &new.bucket, name, change.assigned_uuid()).await? {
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
        let reservation = self.memory.reserve(caller, COPIES_IN_A_COMMIT * size).await?;
        let (mut swaps, mut results) = (Vec::new(), Vec::new());
        for (base, (name, change)) in bases.into_iter().zip(changes) {
            let mut unswept_since = None;
            if self.was_erased_lately(&base.table) {
                let before = self.documents.document(&reservation, &base.table).await?;
                let new = change.added_snapshots().filter(|it| before.snapshot(it.id).is_none()).collect();
                let statistics = change.added_statistics().map(Into::into).collect();
                unswept_since = Some(
                    Box::pin(self.refuse_erased(&reservation, (&base.table, &before), new, statistics))
                        .await?,
                );
            }
            let (swap, metadata) = self.prepare(&reservation, caller.principal(), base, name, change).await?;
            let swap = Swap { unswept_since, ..swap };
            results.push((self.loader.loaded(caller, swap.result(), Bytes::new())?, metadata));
            swaps.push(swap);
        }
        swaps.sort_by_key(|swap| swap.new.id);
        let merges = swaps.iter().filter(|swap| !swap.files.is_empty()).count();
        self.writer.swap_all(receipt, swaps).await?;
        self.metrics.merges.inc_by(merges as u64);
        let mut reservation = Some(reservation);
        let finish = |(loaded, metadata): (Loaded, Arc<TableMetadata>)| {
            let json = metadata.json().clone();
            self.documents.cache.put(&loaded.table, metadata);
            Loaded {
                json: reservation
                    .take()
                    .map(|reservation| reservation.shrink_around(json.clone()))
                    .unwrap_or(json),
                ..loaded
            }
        };
        Ok(results.into_iter().map(finish).collect())
    }

    /// Like [`Commits::prepare`], for a change that the server has worked out.
    pub(crate) async fn prepare_own(
        &self,
        reservation: &Reservation,
        table: Permit,
        change: &Arc<TableChange>,
    ) -> Result<(Swap, Arc<TableMetadata>)> {
        let principal = table.caller().map_or(&*table.modified_by, Caller::principal).to_owned();
        let name = table.full_name();
        self.prepare(reservation, &principal, Base { table, stored: true }, &name, change).await
    }

    /// Checks the requirements, applies the updates, and stages the resulting document.
    async fn prepare(
        &self,
        reservation: &Reservation,
        principal: &str,
        Base { table, stored }: Base,
        name: &TableName,
        change: &Arc<TableChange>,
    ) -> Result<(Swap, Arc<TableMetadata>)> {
        let before =
            if change.is_create() { None } else { Some(self.documents.document(reservation, &table).await?) };
        let now_ms = self.clock.now();
        let applied = self.apply_change(reservation, &table, before.as_ref(), change, now_ms).await?;
        if matches!(applied, Applied::Duplicate) {
            tracing::warn!(table = %table.id, principal, "an append was left out, since it repeats files that were committed");
            self.metrics.duplicate_appends.inc();
        }
        let (after, Merged { change, files }) = match applied {
            Applied::Changed(after, applied) => (*after, applied),
            Applied::Unchanged | Applied::Duplicate => {
                let before = before.ok_or_else(|| Error::Invalid("A create needs updates".into()))?;
                return Ok((Swap::unchanged(table), before));
            }
        };
        let needs = manifest_lists(&table, change.added_snapshots())?;
        let details =
            summary::summarize(before.as_deref(), &after, &Vec::from_iter(change.added_snapshots()));
        let (namespace, name) = (name.namespace.clone(), name.name.clone());
        let new = Table { namespace, name, ..table.successor(principal, now_ms) };
        let draft = new_document(&table, &after);
        let presses = urgent::presses(before.as_deref(), &after);
        let changes_rows = change.added_snapshots().any(|it| it.operation != Some(Operation::Append));
        self.warn_of_size(&table, after.json().len() as u64);
        let swap = self
            .documents
            .stage_document(
                Swap {
                    inserts: !stored,
                    files,
                    needs,
                    details,
                    presses,
                    changes_rows,
                    ..Swap::update(table, new)
                },
                draft,
            )
            .await?;
        Ok((self.documents.with_superseded(swap, before.as_deref(), &after), Arc::new(after)))
    }

    /// A document at its limit takes no commit. The log tells of each tenth of the way there, from the middle on.
    fn warn_of_size(&self, table: &Table, size: u64) {
        let limit = self.settings.max_metadata_size;
        let tenths = |size: u64| size / (limit / 10).max(1);
        if tenths(size) >= 5 {
            self.metrics.large_documents.inc();
            if tenths(size) > tenths(table.document_size) {
                let table = table.full_name().to_string();
                tracing::warn!(
                    table,
                    size,
                    limit,
                    "a table's document nears its size limit; set {MAX_SNAPSHOTS} on it"
                );
            }
        }
    }

    /// Applies `change` to `before`, the table's document. One that conflicts is merged, if it may be.
    async fn apply_change(
        &self,
        reservation: &Reservation,
        table: &Permit,
        before: Option<&Arc<TableMetadata>>,
        change: &Arc<TableChange>,
        now_ms: i64,
    ) -> Result<Applied> {
        let updates =
            self.manifests.with_total_size(reservation, table, before.map(Arc::as_ref), change).await;
        let (after, applied) = match (next_document(table, before.cloned(), updates, now_ms).await, before) {
            (Err(Error::Conflict(conflict)), Some(before)) => {
                let Some(merged) = self.merger.merge(reservation, table, before, change, conflict).await?
                else {
                    return Ok(Applied::Duplicate);
                };
                (
                    next_document(table, Some(before.clone()), merged.change.clone(), self.clock.now())
                        .await?,
                    merged,
                )
            }
            (Ok(Some(after)), Some(before))
                if self.merger.is_duplicate(reservation, table, before, &after).await? =>
            {
                return Ok(Applied::Duplicate);
            }
            (after, _) => (after?, Merged { change: change.clone(), files: Vec::new() }),
        };
        Ok(after.map_or(Applied::Unchanged, |after| Applied::Changed(Box::new(after), applied)))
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
    offload(table.document_size, apply).await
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
