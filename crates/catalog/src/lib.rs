//! Buckets, namespaces, tables, views and principals. Every rule of the product lives here: each
//! public method of [`Catalog`] authorises its caller, and fails with the one [`Error`] enum.

pub mod access;
pub mod aws;
pub mod browse;
mod buckets;
mod budget;
mod check;
mod clock;
mod documents;
mod error;
mod fence;
pub mod files;
mod first_start;
pub mod lance;
mod listing;
mod liveness;
mod lookup;
pub mod maintenance;
mod metrics;
mod name;
mod namespaces;
mod operate;
mod page;
mod planning;
mod queue;
mod reclaim;
mod records;
mod replay;
mod settings;
mod swap;
mod tables;
mod trail;
mod views;
mod weighed;

use std::ops::Deref;
use std::sync::Arc;

pub use access::{AccessKey, AuthFailure, Caller};
pub use budget::Permit;
pub use check::{CheckCursor, CheckReport, Fault};
pub use clock::Clock;
pub use error::{Error, Result};
pub use name::{BucketName, Namespace, TableName};
pub use namespaces::{LoadedNamespace, PropertyChanges};
pub use objects::{Link, Sources};
pub use operate::{NotReady, Rewrapped};
pub use page::{Page, Paging};
pub use reclaim::Reclaimed;
pub use records::{Bucket, BucketRecord, Kind, NamespaceRecord, State, Table};
pub use replay::Request;
pub use settings::Settings;
use store::Store;
pub use tables::{Expected, Import, LinkedFile, Load, Loaded, MAX_LINKS_IN_A_CALL, TableRef, Version};
pub use trail::{Notes, Trail};

/// The account that the first start makes.
pub const FIRST_ACCOUNT: &str = "000000000000";
/// The region of a server whose first start names none.
pub const DEFAULT_REGION: &str = "us-east-1";
/// The table bucket that the first start makes, and that a client gets if it names none.
pub const DEFAULT_BUCKET: &str = "warehouse";

/// A handle to the catalog; clones share it.
#[derive(Clone)]
pub struct Catalog(Arc<Shared>);

/// What the clones of a [`Catalog`] have in common.
pub struct Shared {
    store: Store,
    objects: objects::Objects,
    access: access::Access,
    settings: Settings,
    region: String,
    clock: Clock,
    /// A request takes from these three in this order. They are apart, so that one that holds some and waits for
    /// more cannot deadlock.
    bodies_budget: budget::Budget,
    parsing_budget: budget::Budget,
    documents_budget: budget::Budget,
    documents: documents::Documents,
    liveness: liveness::Liveness,
    listed: tables::Listed,
    planning: planning::Planning,
    queues: queue::Queues,
    metrics: metrics::Metrics,
    readiness: operate::Readiness,
    run_requested: tokio::sync::Notify,
}

impl Deref for Catalog {
    type Target = Shared;

    fn deref(&self) -> &Shared {
        &self.0
    }
}

/// What a catalog is opened on.
pub struct Parts {
    pub store: Store,
    pub storage: Arc<dyn blob::Storage>,
    pub master_key: blob::MasterKey,
    pub settings: Settings,
    pub clock: Clock,
}

impl Catalog {
    /// Opens the catalog, and on the first start makes the default table bucket.
    pub async fn open(parts: Parts) -> Result<Self> {
        let Parts { store, storage, master_key, settings, clock } = parts;
        let objects = objects::Objects::open(store.clone(), storage, &master_key).await?;
        let objects = objects.with_sources(settings.sources.clone());
        let catalog = Self(Arc::new(Shared {
            region: first_start::settle_region(&store, settings.region.as_deref(), clock.now()).await?,
            access: access::Access::new(&master_key, objects.retired_keys(), settings.oidc.clone())?,
            bodies_budget: budget::Budget::new(settings.memory_budget / 4),
            parsing_budget: budget::Budget::new(settings.memory_budget / 4),
            documents_budget: budget::Budget::new(settings.memory_budget),
            documents: documents::Documents::new(settings.memory_budget / 4)?,
            liveness: liveness::Liveness::new(settings.memory_budget / 2)?,
            listed: tables::Listed::new(settings.memory_budget / 64)?,
            planning: planning::Planning::new(&master_key, settings.memory_budget / 2),
            queues: queue::Queues::default(),
            metrics: metrics::Metrics::default(),
            readiness: operate::Readiness::default(),
            run_requested: tokio::sync::Notify::new(),
            objects,
            store,
            settings,
            clock,
        }));
        catalog.create_first_account().await?;
        Ok(catalog)
    }

    /// The settings that it was opened with.
    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// The region of a table bucket that is named without one.
    pub fn region(&self) -> &str {
        &self.region
    }

    /// Milliseconds since the epoch, by the catalog's clock.
    pub fn now(&self) -> i64 {
        self.clock.now()
    }

    /// Reserves memory for a request's body, before it is buffered.
    pub async fn admit_body(&self, bytes: u64) -> Result<Permit> {
        self.bodies_budget.reserve(bytes).await
    }

    /// Reserves memory for what an admitted body is parsed into.
    pub async fn admit_parsing(&self, bytes: u64) -> Result<Permit> {
        self.parsing_budget.reserve(bytes).await
    }
}
