//! Gives a table the files and the document of another. Data files are shared, and whatever names a file is rewritten.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use access::Permit;
use metadata::{CommitContext, TableMetadata, key_in};
use objects::Objects;
use records::log::{ChangeLog, Receipt};
use records::table;
use rewrite::Prefix;
use store::{Store, Tx};
use tokio::runtime::Handle;
use tokio::sync::Semaphore;

use super::files::Files;
use super::lineage;
use crate::aws::inherit_maintenance;
use crate::catalog::Services;
use crate::documents::{Documents, offload};
use crate::iceberg::commit::summary::summarize;
use crate::iceberg::create::{new_document, staging_swap};
use crate::iceberg::manifests::Manifests;
use crate::maintenance::urgent;
use crate::swap::Swap;
use crate::{Caller, Clock, Error, Memory, Moment, Quotas, Reservation, Result, State, Table};

/// How many tables a node copies whole at a time, and how long another waits for its turn.
const FILLS: usize = 4;
const PATIENCE: Duration = Duration::from_secs(60);
/// The source's document, and its text on the way through the rewrite.
const COPIES_OF_A_DOCUMENT: u64 = 5;

pub(crate) struct Copier {
    pub(super) store: Store,
    pub(super) objects: Objects,
    pub(super) clock: Clock,
    pub(super) quotas: Arc<Quotas>,
    memory: Arc<Memory>,
    log: Arc<ChangeLog>,
    documents: Arc<Documents>,
    manifests: Arc<Manifests>,
    fills: Semaphore,
}

/// A new table that has all of its files, and is still staged.
pub(super) struct Filled {
    pub source: Permit,
    /// Gives it its name.
    pub swap: Swap,
}

impl Filled {
    /// A copy is looked after as its source is. So one of a table whose upkeep is off keeps its history, and its files.
    pub fn apply(&self, tx: &mut Tx) -> Result<()> {
        self.swap.apply(tx)?;
        inherit_maintenance(tx, self.source.id, self.swap.new.id)
    }
}

impl Copier {
    pub(crate) fn new(
        services: &Services,
        documents: &Arc<Documents>,
        manifests: &Arc<Manifests>,
    ) -> Arc<Self> {
        Arc::new(Self {
            store: services.store.clone(),
            objects: services.objects.clone(),
            clock: services.clock.clone(),
            quotas: services.quotas.clone(),
            memory: services.memory.clone(),
            log: services.log.clone(),
            documents: documents.clone(),
            manifests: manifests.clone(),
            fills: Semaphore::new(FILLS),
        })
    }

    /// Stages `new` as a copy of `source`, or of its state `at` an earlier [`Moment`].
    pub(super) async fn fill(
        self: &Arc<Self>,
        source: Permit,
        at: Option<&str>,
        new: Permit,
    ) -> Result<Filled> {
        let busy = |_| Error::Overloaded("Too many tables are being copied; try again shortly".into());
        let _slot = tokio::time::timeout(PATIENCE, self.fills.acquire()).await.map_err(busy)?;
        let reservation = self.memory.reserve(&new, COPIES_OF_A_DOCUMENT * source.document_size).await?;
        let mut metadata = self.documents.document(&reservation, &source).await?;
        if let Some(when) = at {
            metadata = self.cut_back(metadata, when).await?;
        }
        let staging = staging_swap(new, &self.clock);
        let staged = staging.result();
        // Nobody can see it yet, so the log does not tell of it.
        let ids = [source.id, staged.id];
        let stage = move |tx: &mut Tx| staging.apply(tx).and_then(|()| lineage::note(tx, ids, false));
        self.log.write(move |tx| stage(tx).map(|()| ((), None))).await?;
        let copied = self.copy(reservation, (&source, metadata), (&staged, None)).await;
        match copied.and_then(|it| it.ok_or_else(|| Error::Internal("A copy has no document".into()))) {
            Ok((mut swap, _)) => {
                swap.details.insert("source".into(), source.arn().into());
                swap.details.insert("mirror".into(), staged.mirror_of.is_some().into());
                Ok(Filled { source, swap })
            }
            Err(error) => {
                self.abandon(staged).await;
                Err(error)
            }
        }
    }

    /// Gives the staged tables their names, in the transaction of `apply`. If that is refused, nothing of them stays.
    pub(super) async fn publish<T: serde::Serialize + Send + 'static>(
        &self,
        receipt: Receipt,
        changes: Vec<records::log::Change>,
        filled: Vec<Filled>,
        mut apply: impl FnMut(&mut Tx, &[Filled]) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let staged: Vec<Permit> = filled.iter().map(|it| it.swap.base.clone()).collect();
        let outcome = self.log.apply(receipt, changes, move |tx| apply(tx, &filled)).await;
        for table in staged.into_iter().filter(|_| outcome.is_err()) {
            self.abandon(table).await;
        }
        outcome
    }

    /// Purges a staged table, unless it has its name after all. If this fails, the table lapses.
    pub(super) async fn abandon(&self, staged: Permit) {
        let next = staged.successor(&staged.created_by, self.clock.now());
        let new = Table { state: State::Purged, lapses_at: Some(next.modified_at), ..next };
        let purge = move |tx: &mut Tx| table::replace(tx, &staged, &new).map(|_| ((), None));
        if let Err(error) = self.log.write(purge).await {
            tracing::warn!(%error, "a copy that failed is left to reclaim");
        }
    }

    /// The swap that brings `mirror` up to `source`, with its document, unless it has all of that.
    pub(super) async fn advance(
        self: &Arc<Self>,
        source: &Permit,
        mirror: &Permit,
    ) -> Result<Option<(Swap, Arc<TableMetadata>)>> {
        let bytes = COPIES_OF_A_DOCUMENT * source.document_size.max(mirror.document_size);
        let reservation = self.memory.reserve(mirror, bytes).await?;
        let metadata = self.documents.document(&reservation, source).await?;
        let base = self.documents.document(&reservation, mirror).await?;
        self.copy(reservation, (source, metadata), (mirror, Some(base))).await
    }

    async fn cut_back(&self, metadata: Arc<TableMetadata>, when: &str) -> Result<Arc<TableMetadata>> {
        let now_ms = self.clock.now();
        let Moment { snapshot, schema_id } = Moment::find(&metadata, when, now_ms)?;
        let change = metadata.cut_back(snapshot, schema_id)?;
        offload(metadata.json().len() as u64, move || {
            let context =
                CommitContext { now_ms, location: metadata.location(), base_metadata_location: None };
            Ok(TableMetadata::commit(Some(&metadata), &change, &context)?.map_or(metadata, Arc::new))
        })
        .await
    }

    async fn copy(
        self: &Arc<Self>,
        reservation: Reservation,
        (source, metadata): (&Permit, Arc<TableMetadata>),
        (copy, base): (&Permit, Option<Arc<TableMetadata>>),
    ) -> Result<Option<(Swap, Arc<TableMetadata>)>> {
        let gained = metadata.snapshots_missing_from(base.as_deref());
        // A file that the copy has, but does not use, may be freed between our look at it and the swap.
        let unswept_since = Some(self.manifests.sweep_mark(copy).await?);
        let manifests = match &base {
            Some(base) => self.manifests_of_parents(&reservation, (copy, base), &metadata, &gained).await?,
            None => HashMap::new(),
        };
        let files = Arc::new(Files {
            copier: self.clone(),
            runtime: Handle::current(),
            reservation,
            prefix: prefix_of(source)?,
            source: source.clone(),
            copy: copy.clone(),
            pending: Default::default(),
            failure: Default::default(),
        });
        let (shared, before, snapshots, now_ms) =
            (files.clone(), base.clone(), gained.clone(), self.clock.now());
        let rewrite = move || {
            let Files { source, copy, failure, .. } = &*shared;
            let run =
                rewrite::Copy { from: &*shared, to: &prefix_of(copy)?, snapshots: &snapshots, manifests };
            let json =
                run.run(metadata.json_with_snapshots(&snapshots).into(), &*shared).map_err(|cause| {
                    let unfit = || Error::Invalid(format!("Cannot copy {}: {cause}", source.full_name()));
                    failure.lock().take().unwrap_or_else(unfit)
                })?;
            let (location, file) = (&copy.location(), copy.metadata_location());
            let context = CommitContext { now_ms, location, base_metadata_location: file.as_deref() };
            Ok(TableMetadata::follow(
                before.as_deref(),
                &TableMetadata::parse(json.into())?,
                copy.id,
                &context,
            )?)
        };
        let rewritten = async {
            let after: Result<_> = tokio::task::spawn_blocking(rewrite).await?;
            let after = after?;
            files.finish().await.map(|()| after)
        };
        let after = match rewritten.await {
            Ok(Some(after)) => after,
            Ok(None) => return Ok(None),
            Err(error) => return Err(self.unless_overtaken(source, error).await),
        };
        let swap = self.stage(copy, base.as_deref(), &after, &gained).await?;
        Ok(Some((Swap { unswept_since, ..swap }, Arc::new(after))))
    }

    async fn stage(
        &self,
        copy: &Permit,
        before: Option<&TableMetadata>,
        after: &TableMetadata,
        gained: &BTreeSet<i64>,
    ) -> Result<Swap> {
        // The snapshots that a new copy starts with are not its author's work.
        let added = Vec::from_iter(before.and(Some(after)).iter().flat_map(|it| it.snapshots()));
        let added = Vec::from_iter(added.into_iter().filter(|it| gained.contains(&it.id)));
        let new =
            copy.successor(copy.caller().map_or(&copy.modified_by, Caller::principal), self.clock.now());
        let (details, presses) = (summarize(before, after, &added), urgent::presses(before, after));
        let swap = Swap { details, presses, ..Swap::update(copy.clone(), new) };
        let swap = self.documents.stage_document(swap, new_document(copy, after)).await?;
        Ok(self.documents.with_superseded(swap, before, after))
    }

    /// The manifests of those snapshots of the copy that the new ones were made from, by key, with their lengths.
    async fn manifests_of_parents(
        &self,
        reservation: &Reservation,
        (copy, base): (&Permit, &TableMetadata),
        source: &TableMetadata,
        gained: &BTreeSet<i64>,
    ) -> Result<HashMap<String, i64>> {
        let mut parents: BTreeSet<i64> =
            gained.iter().filter_map(|id| source.snapshot(*id)?.parent_id).collect();
        parents.extend(base.current_snapshot().map(|it| it.id).filter(|_| !gained.is_empty()));
        let lists =
            parents.iter().filter_map(|id| key_in(base.root(), base.snapshot(*id)?.manifest_list.as_ref()?));
        let (lists, mut known) = (lists.map(str::to_owned).collect(), HashMap::new());
        for (_, list) in self.manifests.find_objects(copy, lists).await? {
            // A list that cannot be read only makes the step longer.
            let listed = self.manifests.named_by(reservation, list.as_ref(), manifest::walk::listed).await?;
            for manifest in listed.into_iter().flat_map(|(_, manifests)| manifests) {
                known
                    .extend(key_in(base.root(), &manifest.path).map(|key| (key.to_owned(), manifest.length)));
            }
        }
        Ok(known)
    }

    /// A file may be gone because the source has expired it since. Then the next try starts from a later version.
    async fn unless_overtaken(&self, source: &Table, error: Error) -> Error {
        let (id, may_be) =
            (source.id, matches!(error, Error::NotFound(_) | Error::Unavailable(_) | Error::Internal(_)));
        match self.store.read(move |tx| table::by_id(tx, id)).await {
            Ok(now) if may_be && now.as_ref().is_none_or(|now| now.token != source.token) => {
                Error::stale(source)
            }
            _ => error,
        }
    }
}

fn prefix_of(table: &Table) -> Result<Prefix> {
    table.location().parse().map_err(|cause: rewrite::Error| Error::Internal(cause.to_string()))
}
