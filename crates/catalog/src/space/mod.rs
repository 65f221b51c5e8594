//! What fills the disk, and how fresh each table is.

mod freshness;
mod ledger;
mod report;

use std::collections::HashSet;
use std::sync::Arc;

use access::{Action, Authorizer, Permit, Resource};
use objects::{index, usage};
use records::table;
use store::{Store, Tx};
use tokio::sync::Semaphore;
use uuid::Uuid;

use self::freshness::FreshnessCache;
use self::ledger::{Class, Ledger};
pub use self::report::{BucketUsage, Bytes, NamespaceUsage, ServerUsage, TableUsage, Usage};
use crate::catalog::Services;
use crate::documents::Documents;
use crate::format::Formats;
use crate::ingest::channel;
use crate::swap::until_fresh;
use crate::{BucketName, Caller, Error, Memory, Resolver, Result, Settings, State, Table};

/// The rows that one transaction reads.
const PAGE: usize = 5000;

/// Measures tables.
pub struct Space {
    store: Store,
    settings: Arc<Settings>,
    memory: Arc<Memory>,
    authorizer: Arc<Authorizer>,
    resolver: Arc<Resolver>,
    documents: Arc<Documents>,
    formats: Arc<Formats>,
    /// A count reads the row of every file, so a node makes one at a time.
    counting: Semaphore,
    freshness: FreshnessCache,
}

impl Space {
    pub(crate) fn new(services: &Services, documents: &Arc<Documents>, formats: &Arc<Formats>) -> Arc<Self> {
        Arc::new(Self {
            store: services.store.clone(),
            settings: services.settings.clone(),
            memory: services.memory.clone(),
            authorizer: services.authorizer.clone(),
            resolver: services.resolver.clone(),
            documents: documents.clone(),
            formats: formats.clone(),
            counting: Semaphore::new(1),
            freshness: FreshnessCache::default(),
        })
    }

    /// The bytes of the tables that the caller may read, in one bucket or else in its account. The operator is shown the
    /// whole server.
    pub async fn usage(&self, caller: &Caller, bucket: Option<&BucketName>) -> Result<Usage> {
        let tables = self.tables_for(caller, bucket).await?;
        let _turn = self.counting.acquire().await;
        let mut ledger = Ledger::new(self.shared_blobs().await?, &tables);
        for (at, table) in tables.iter().enumerate() {
            self.count(&mut ledger, at, table).await?;
        }
        let (purged, kept): (Vec<_>, Vec<_>) =
            tables.into_iter().zip(ledger.close()).partition(|(table, _)| table.state == State::Purged);
        let mut usage = Usage::of(kept);
        if caller.is_operator() && bucket.is_none() {
            let (released, inline) =
                self.store.scan(|tx| Ok::<_, Error>((usage::released(tx)?, usage::in_database(tx)?))).await?;
            let unreclaimed_bytes = released + purged.iter().map(|(_, bytes)| bytes.total_bytes).sum::<u64>();
            let catalog_bytes = self.store.size().await?.saturating_sub(inline);
            let total_bytes = usage.bytes.total_bytes + unreclaimed_bytes + catalog_bytes;
            usage.server = Some(ServerUsage { unreclaimed_bytes, catalog_bytes, total_bytes });
        }
        Ok(usage)
    }

    async fn tables_for(&self, caller: &Caller, bucket: Option<&BucketName>) -> Result<Vec<Table>> {
        caller.refuse_vended()?;
        let within = match bucket {
            Some(name) => Some(self.resolver.bucket(caller, name).await?.id),
            None => None,
        };
        let is_within = |table: &Table| match within {
            Some(id) => table.bucket.id == id,
            None => caller.is_operator() || table.bucket.account == caller.account(),
        };
        let (mut tables, mut after) = (Vec::new(), Uuid::nil());
        loop {
            let page = self.store.scan(move |tx| table::all_after(tx, after)).await?;
            let Some(last) = page.last() else { return Ok(tables) };
            after = last.id;
            for table in page.into_iter().filter(is_within) {
                if caller.is_operator()
                    || self.authorizer.may(caller, Action::GetTableData, Resource::Table(&table)).await?
                {
                    tables.push(table);
                }
            }
        }
    }

    async fn shared_blobs(&self) -> Result<HashSet<Uuid>> {
        let (mut shared, mut after) = (HashSet::new(), Uuid::nil());
        loop {
            let page = self.store.scan(move |tx| usage::shared_blobs(tx, after)).await?;
            let Some(last) = page.last() else { return Ok(shared) };
            after = *last;
            shared.extend(page);
        }
    }

    async fn count(&self, ledger: &mut Ledger, at: usize, table: &Table) -> Result<()> {
        let (id, is_dropped) = (table.id, matches!(table.state, State::Dropped | State::Purged));
        let class = |usual| if is_dropped { Class::Dropped } else { usual };
        let current = match table.state {
            State::Live => until_fresh(|| self.current_files(id)).await?,
            _ => None,
        };
        let of_key = |key: &str| {
            if current.as_ref().is_some_and(|has| has(key)) { Class::Current } else { Class::History }
        };
        for (holder, is_waiting) in [(id, false), (channel::holder(id), true)] {
            let mut after = Some(String::new());
            while let Some(key) = after {
                let page = self.store.scan(move |tx| index::page(tx, holder, &key, PAGE)).await?;
                for (key, object) in &page {
                    ledger.add(
                        at,
                        class(if is_waiting { Class::Current } else { of_key(key) }),
                        object.blobs(),
                    );
                }
                after = page.get(PAGE - 1).map(|(key, _)| key.clone());
            }
        }
        let mut after = Some((String::new(), i64::MIN));
        while let Some((key, time)) = after {
            let page = self.store.scan(move |tx| index::list_trash(tx, id, (&key, time), PAGE)).await?;
            page.iter().for_each(|file| ledger.add(at, class(Class::Trash), file.object.blobs()));
            after = page.get(PAGE - 1).map(|last| (last.key.clone(), last.trashed_at));
        }
        let in_uploads = self.store.scan(move |tx: &mut Tx| usage::in_uploads(tx, id)).await?;
        ledger.add(at, class(Class::History), [(Uuid::nil(), in_uploads)].into_iter());
        Ok(())
    }

    /// One damaged table must not hide what the others store, so all of its files then count as history.
    async fn current_files(&self, id: Uuid) -> Result<Option<crate::format::KeyTest>> {
        let Some(table) = self.store.read(move |tx| table::by_id(tx, id)).await? else { return Ok(None) };
        match self.formats.of(&table).current_files(&Permit::for_server(table.clone())).await {
            Err(Error::Internal(cause)) => {
                tracing::warn!(table = %id, ?cause, "cannot tell which files are current");
                Ok(None)
            }
            found => found.map(Some),
        }
    }
}
