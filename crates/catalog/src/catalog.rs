//! The catalog's parts, and how they are wired together.

use std::ops::Deref;
use std::sync::Arc;

use access::{Access, Accounts, Authorizer, Iam, Sessions};
use objects::Objects;
use records::Queues;
use records::log::ChangeLog;
use store::Store;

use crate::attention::Attention;
use crate::aws::{AwsTables, Configuration};
use crate::browse::Browser;
use crate::copies::{Clones, Copier, Latest, Mirrors, Replication};
use crate::documents::Documents;
use crate::erasure::Erasures;
use crate::feed::Feed;
use crate::files::Files;
use crate::files::guard::FileGuard;
use crate::format::Formats;
use crate::iceberg::format::IcebergFormat;
use crate::iceberg::liveness::Liveness;
use crate::iceberg::manifests::Manifests;
use crate::iceberg::merge::Merger;
use crate::iceberg::verify::Verifier;
use crate::ingest::{Backlog, Ingest};
use crate::lance::{Datasets, LanceTables};
use crate::loader::Loader;
use crate::maintenance::MaintenanceQueue;
use crate::space::Space;
use crate::swap::TableWriter;
use crate::trash::Trash;
use crate::uploads::Uploads;
use crate::views::ViewFormat;
use crate::writers::Writers;
use crate::{
    Buckets, Checker, Clock, Commits, Grants, IcebergTables, Memory, Metrics, Namespaces, Operator, Quotas,
    Reclaimer, Resolver, Result, ScanPlans, Settings, Tables, Views, first_start,
};

/// What a catalog is opened on.
pub struct Parts {
    pub store: Store,
    pub storage: Arc<dyn blob::Storage>,
    pub master_key: blob::MasterKey,
    pub settings: Settings,
    pub clock: Clock,
}

/// A handle to all the parts; clones share them.
#[derive(Clone)]
pub struct Catalog(Arc<Shared>);

/// The parts that callers use. None of them can reach this bundle, so each has only what it was given.
pub struct Shared {
    pub sessions: Arc<Sessions>,
    pub iam: Arc<Iam>,
    pub accounts: Arc<Accounts>,
    pub authorizer: Arc<Authorizer>,
    pub resolver: Arc<Resolver>,
    pub buckets: Arc<Buckets>,
    pub quotas: Arc<Quotas>,
    pub namespaces: Arc<Namespaces>,
    pub grants: Arc<Grants>,
    pub tables: Arc<Tables>,
    pub commits: Arc<Commits>,
    pub iceberg: Arc<IcebergTables>,
    pub plans: Arc<ScanPlans>,
    pub ingest: Arc<Ingest>,
    pub backlog: Arc<Backlog>,
    pub views: Arc<Views>,
    pub lance: Arc<LanceTables>,
    pub files: Arc<Files>,
    pub configuration: Arc<Configuration>,
    pub aws: Arc<AwsTables>,
    pub clones: Arc<Clones>,
    pub mirrors: Arc<Mirrors>,
    pub replication: Arc<Replication>,
    pub erasures: Arc<Erasures>,
    pub trash: Arc<Trash>,
    pub uploads: Arc<Uploads>,
    pub attention: Arc<Attention>,
    pub space: Arc<Space>,
    pub feed: Arc<Feed>,
    pub maintenance: Arc<MaintenanceQueue>,
    pub browser: Arc<Browser>,
    pub reclaimer: Arc<Reclaimer>,
    pub checker: Arc<Checker>,
    pub operator: Arc<Operator>,
    pub log: Arc<ChangeLog>,
    pub memory: Arc<Memory>,
    pub metrics: Arc<Metrics>,
    settings: Arc<Settings>,
    region: String,
    clock: Clock,
}

/// What a part may take from as it is made. It keeps only what it uses.
pub(crate) struct Services {
    pub store: Store,
    pub objects: Objects,
    pub clock: Clock,
    pub settings: Arc<Settings>,
    pub metrics: Arc<Metrics>,
    pub memory: Arc<Memory>,
    pub quotas: Arc<Quotas>,
    pub queues: Queues,
    pub log: Arc<ChangeLog>,
    pub writer: Arc<TableWriter>,
    pub writers: Arc<Writers>,
    pub backlog: Arc<Backlog>,
    pub authorizer: Arc<Authorizer>,
    pub sessions: Arc<Sessions>,
    pub resolver: Arc<Resolver>,
}

impl Catalog {
    /// Opens the catalog, and on the first start makes the first account and the default table bucket.
    pub async fn open(parts: Parts) -> Result<Self> {
        let Parts { store, storage, master_key, settings, clock } = parts;
        let objects = Objects::open(store.clone(), storage, &master_key).await?;
        let objects = objects.with_sources(settings.sources.clone()).with_reserve(settings.disk_reserve);
        let region = first_start::settle_region(&store, settings.region.as_deref(), clock.now()).await?;
        let metrics = Arc::new(Metrics::default());
        let log = Arc::new(ChangeLog::new(store.clone(), clock.clone(), metrics.changes.clone()));
        let config = access::Config {
            store: store.clone(),
            clock: clock.clone(),
            log: log.clone(),
            master_key: &master_key,
            retired_keys: objects.retired_keys(),
            credential_lifetime: settings.credential_lifetime,
            oidc: settings.oidc.clone(),
        };
        let access = Access::open(config).await?;
        let writers = Writers::new(clock.clone());
        let resolver =
            Arc::new(Resolver::new(store.clone(), clock.clone(), access.authorizer.clone(), region.clone()));
        let services = Services {
            quotas: Quotas::new(store.clone(), log.clone(), resolver.clone()),
            resolver,
            writer: Arc::new(TableWriter::new(log.clone(), metrics.clone(), writers.clone())),
            writers,
            backlog: Backlog::new(store.clone(), clock.clone(), metrics.clone()),
            memory: Arc::new(Memory::new(settings.memory_budget)),
            queues: Queues::default(),
            authorizer: access.authorizer.clone(),
            sessions: access.sessions.clone(),
            settings: Arc::new(settings),
            store,
            objects,
            clock,
            metrics,
            log,
        };
        Ok(Self(Arc::new(Shared::new(services, access, &master_key, region)?)))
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
}

impl Shared {
    /// Makes each part after those that it uses.
    fn new(services: Services, access: Access, master_key: &blob::MasterKey, region: String) -> Result<Self> {
        let Access { sessions, iam, accounts, .. } = access;
        let iam = Arc::new(iam);
        let documents = Documents::new(&services)?;
        let manifests = Manifests::new(&services)?;
        let liveness = Liveness::new(&services, &documents, &manifests)?;
        let verifier = Verifier::new(&services, &documents, &manifests);
        let iceberg_format = IcebergFormat::new(&services, &documents, &manifests, &liveness, &verifier);
        let view_format = ViewFormat::new(&services, &documents);
        let datasets = Datasets::new(&services);
        let formats =
            Arc::new(Formats { iceberg: iceberg_format, view: view_format, lance: datasets.clone() });
        let guard = FileGuard::new(&services, &formats);
        let loader = Loader::new(&services, &formats);
        let merger = Merger::new(&services, &manifests);
        let configuration = Configuration::new(&services, &documents);
        let buckets = Buckets::new(&services, &configuration);
        let namespaces = Namespaces::new(&services);
        let grants = Grants::new(&services, &iam);
        let copier = Copier::new(&services, &documents, &manifests);
        let mirrors = Mirrors::new(&services, &documents, &copier);
        let tables = Tables::new(&services, &formats, &mirrors);
        let latest = Arc::new(Latest { backlog: services.backlog.clone(), mirrors: mirrors.clone() });
        let clones = Clones::new(&services, &namespaces, &latest, &copier);
        let commits = Commits::new(&services, &documents, &manifests, &loader, &merger, &latest);
        let iceberg =
            IcebergTables::new(&services, &documents, &verifier, &loader, &tables, &commits, &latest);
        let plans = ScanPlans::new(&services, &documents, &manifests, master_key);
        let ingest = Ingest::new(&services, &documents, &commits);
        let views = Views::new(&services, &documents, &loader, &tables);
        let lance = LanceTables::new(&services, &datasets, &buckets, &namespaces, &tables);
        let files = Files::new(&services, &guard, &formats);

        let aws =
            AwsTables::new(&services, &documents, &namespaces, &tables, &iceberg, &configuration, &latest);
        let maintenance = MaintenanceQueue::new(&services, &documents, &guard, &commits, &latest);
        let browser = Browser::new(&services, &manifests, &formats);
        let reclaimer = Reclaimer::new(&services, &datasets, &guard, &formats);
        let erasures = Erasures::new(&services, &mirrors, &maintenance, &reclaimer);
        let checker = Checker::new(&services, &formats);
        let operator = Operator::new(&services, &accounts);
        let (replication, trash) = (Replication::new(&services), Trash::new(&services));
        let (space, feed) = (Space::new(&services, &documents, &formats), Feed::new(&services, &iam));
        let (uploads, attention) = (Uploads::new(&services), Attention::new(&services, &maintenance));
        let Services { authorizer, backlog, resolver, quotas, log, memory, metrics, settings, clock, .. } =
            services;
        Ok(Self {
            sessions,
            iam,
            accounts,
            authorizer,
            resolver,
            buckets,
            quotas,
            namespaces,
            grants,
            tables,
            commits,
            iceberg,
            plans,
            ingest,
            backlog,
            views,
            lance,
            files,
            configuration,
            aws,
            clones,
            mirrors,
            replication,
            erasures,
            trash,
            uploads,
            attention,
            space,
            feed,
            maintenance,
            browser,
            reclaimer,
            checker,
            operator,
            log,
            memory,
            metrics,
            settings,
            region,
            clock,
        })
    }
}

impl Deref for Catalog {
    type Target = Shared;

    fn deref(&self) -> &Shared {
        &self.0
    }
}
