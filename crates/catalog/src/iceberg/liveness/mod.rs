//! Which files a table's current document reaches.
//!
//! Each table's answer is kept in a [`ReachableFiles`]. While the version token stands, asking reads nothing.
//! After a commit, only the manifest lists and manifests whose object versions are new are read.

mod reach;

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use access::Permit;
use quick_cache::Weighter;
use quick_cache::sync::Cache;
use tokio::sync::{Mutex, OwnedMutexGuard};
use uuid::Uuid;

use self::reach::ReachableFiles;
use crate::catalog::Services;
use crate::documents::Documents;
use crate::format::FileProblem;
use crate::iceberg::manifests::Manifests;
use crate::iceberg::roots::Roots;
use crate::{Error, Memory, Reservation, Result, weighed};

/// How long a caller waits. The work goes on without it, so a retry finds it done or further along.
const DEADLINE: Duration = Duration::from_secs(20);

/// The [`ReachableFiles`] of the tables that were asked about lately.
struct ReachableCache {
    tables: Cache<Uuid, Cached, ByWeight>,
    /// The most that one table may take.
    limit: usize,
}

#[derive(Clone, Default)]
struct Cached {
    reach: Arc<Mutex<ReachableFiles>>,
    weight: usize,
}

#[derive(Clone)]
struct ByWeight;

impl Weighter<Uuid, Cached> for ByWeight {
    fn weight(&self, _: &Uuid, cached: &Cached) -> u64 {
        (size_of::<ReachableFiles>() + cached.weight) as u64
    }
}

impl ReachableCache {
    /// A cache of about `bytes`, of which one table may take three quarters.
    fn new(bytes: u64) -> Result<Self> {
        let tables = weighed::cache(bytes, 1000, ByWeight)?;
        Ok(Self { tables, limit: usize::try_from(bytes / 4 * 3).unwrap_or(usize::MAX) })
    }
}

/// Tells which files an Iceberg table references.
pub(crate) struct Liveness {
    memory: Arc<Memory>,
    documents: Arc<Documents>,
    manifests: Arc<Manifests>,
    cache: ReachableCache,
}

impl Liveness {
    pub(crate) fn new(
        services: &Services,
        documents: &Arc<Documents>,
        manifests: &Arc<Manifests>,
    ) -> Result<Arc<Self>> {
        Ok(Arc::new(Self {
            memory: services.memory.clone(),
            documents: documents.clone(),
            manifests: manifests.clone(),
            cache: ReachableCache::new(services.settings.memory_budget / 2)?,
        }))
    }

    /// Those of `keys` that the document of this record reaches, whatever the table's state.
    ///
    /// If a manifest list or manifest cannot be read, this fails unless every key is live without it.
    pub(crate) async fn live_keys(
        self: &Arc<Self>,
        table: &Permit,
        keys: HashSet<String>,
    ) -> Result<HashSet<String>> {
        if keys.is_empty() {
            return Ok(keys);
        }
        let cached = self.cache.tables.get_or_insert_with(&table.id, || Ok::<_, Error>(Cached::default()))?;
        if let Ok(reach) = cached.reach.try_lock()
            && reach.token == Some(table.token)
            && reach.selects_quickly(keys.len())
        {
            return Ok(reach.select(keys));
        }
        let (this, table) = (self.clone(), table.clone());
        let judged = async move {
            let reach = cached.reach.clone().lock_owned().await;
            tokio::spawn(this.select_live(table, cached, reach, keys)).await?
        };
        tokio::time::timeout(DEADLINE, judged).await.unwrap_or_else(|_| {
            Err(Error::Overloaded("The table's manifests are still being read; try again shortly".into()))
        })
    }

    async fn select_live(
        self: Arc<Self>,
        table: Permit,
        cached: Cached,
        mut reach: OwnedMutexGuard<ReachableFiles>,
        keys: HashSet<String>,
    ) -> Result<HashSet<String>> {
        let mut unread = None;
        if reach.token != Some(table.token) {
            let roots = Roots::current(&table, &self.documents, &self.memory).await?;
            reach.token = None;
            let reservation = self.memory.reserve_nothing(&table);
            let refreshed = self.refresh(&reservation, &table, roots, &mut reach).await;
            self.cache.tables.insert(table.id, Cached { weight: reach.weight(), ..cached });
            unread = refreshed?;
            reach.token = unread.is_none().then_some(table.token);
        }
        let asked = keys.len();
        let live = tokio::task::spawn_blocking(move || reach.select(keys)).await?;
        unread.filter(|_| live.len() < asked).map_or(Ok(live), Err)
    }

    /// Makes `reach` hold what `roots` reach, and returns the error of the first file that is missing or
    /// damaged. What such a file names is left out.
    async fn refresh(
        &self,
        reservation: &Reservation,
        table: &Permit,
        roots: Roots,
        reach: &mut ReachableFiles,
    ) -> Result<Option<Error>> {
        let mut unread = None;
        let mut note = |key: &str, problem: FileProblem| {
            unread.get_or_insert_with(|| {
                Error::Unavailable(format!("Cannot tell which files are live: {key} {problem}"))
            });
        };
        let lists = self.manifests.find_objects(table, roots.lists.clone()).await?;
        reach.keep_lists(&lists.iter().flat_map(|(_, object)| object).map(|object| object.version).collect());
        for (key, object) in lists {
            if object.as_ref().is_some_and(|object| reach.has_list(object.version)) {
                continue;
            }
            match self.manifests.manifests_in(reservation, table, object.as_ref()).await? {
                Ok((version, manifests)) => reach.add_list(version, manifests),
                Err(problem) => note(&key, problem),
            }
            self.check_weight(reach)?;
        }
        for (key, object) in self.manifests.find_objects(table, reach.settle(roots)).await? {
            if reach.keep_files(&key, object.as_ref().map(|object| object.version)) {
                continue;
            }
            match self.manifests.files_in(reservation, table, object.as_ref(), reach.fingerprinter()).await? {
                Ok((version, files)) => reach.set_files(&key, version, files),
                Err(problem) => note(&key, problem),
            }
            self.check_weight(reach)?;
        }
        Ok(unread)
    }

    /// What is over the limit is forgotten, so that the table starts afresh once it has shrunk.
    fn check_weight(&self, reach: &mut ReachableFiles) -> Result<()> {
        if reach.weight() <= self.cache.limit {
            return Ok(());
        }
        *reach = ReachableFiles::default();
        Err(Error::Unavailable(
            "Cannot tell which files are live: the table's manifests outgrow the memory budget; \
             expire snapshots or raise --memory-budget"
                .into(),
        ))
    }
}
