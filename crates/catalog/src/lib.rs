//! Buckets, namespaces, tables, views and their files. Each
//! public method of [`Catalog`] authorises its caller, and fails with the one [`Error`] enum.

pub mod aws;
pub mod browse;
mod buckets;
mod budget;
mod check;
mod documents;
mod fence;
pub mod files;
mod first_start;
mod grants;
pub mod lance;
mod listing;
mod liveness;
mod lookup;
pub mod maintenance;
mod metrics;
mod namespaces;
mod offers;
mod operate;
mod planning;
mod queue;
mod reclaim;
mod replay;
mod settings;
mod swap;
mod tables;
mod views;
mod weighed;

use std::ops::Deref;
use std::sync::Arc;

pub use access::{self, AccessKey, Caller};
use access::{Access, Accounts, Authorizer, Iam, Sessions};
pub use budget::Reservation;
pub use check::{CheckCursor, CheckReport, Fault};
pub use grants::PolicyHolder;
pub use namespaces::{LoadedNamespace, PropertyChanges};
pub use objects::{Link, Sources};
pub use operate::{NotReady, Rewrapped};
pub use reclaim::Reclaimed;
pub use records::audit::{AuditNotes, AuditScope};
pub use records::{
    AuthFailure, Bucket, BucketName, BucketRecord, Clock, DEFAULT_BUCKET, Error, FIRST_ACCOUNT, Kind,
    Namespace, NamespaceRecord, Page, Paging, Result, State, Table, TableName,
};
pub use replay::Request;
pub use settings::Settings;
use store::Store;
pub use tables::{Expected, Import, LinkedFile, Load, Loaded, MAX_LINKS_IN_A_CALL, TableRef, Version};

/// The region of a server whose first start names none.
pub const DEFAULT_REGION: &str = "us-east-1";

/// A handle to the catalog; clones share it.
#[derive(Clone)]
pub struct Catalog(Arc<Shared>);

/// What the clones of a [`Catalog`] have in common.
pub struct Shared {
    store: Store,
    objects: objects::Objects,
    pub sessions: Arc<Sessions>,
    pub iam: Iam,
    pub accounts: Arc<Accounts>,
    authorizer: Arc<Authorizer>,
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
        let region = first_start::settle_region(&store, settings.region.as_deref(), clock.now()).await?;
        let Access { sessions, authorizer, iam, accounts } = Access::open(access::Config {
            store: store.clone(),
            clock: clock.clone(),
            master_key: &master_key,
            retired_keys: objects.retired_keys(),
            credential_lifetime: settings.credential_lifetime,
            oidc: settings.oidc.clone(),
        })
        .await?;
        Ok(Self(Arc::new(Shared {
            region,
            sessions,
            authorizer,
            iam,
            accounts,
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
        })))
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
    pub async fn admit_body(&self, bytes: u64) -> Result<Reservation> {
        self.bodies_budget.reserve(bytes).await
    }

    /// Reserves memory for what an admitted body is parsed into.
    pub async fn admit_parsing(&self, bytes: u64) -> Result<Reservation> {
        self.parsing_budget.reserve(bytes).await
    }
}
