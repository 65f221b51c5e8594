//! What AWS's `s3tables` and Glue APIs add to the catalog: empty tables, tags, stored
//! configuration, and Glue's way to rename.

mod configuration;
mod glue;
mod maintenance;
mod policy;
mod row_expiry;
mod subject;
mod tables;
mod tags;
mod upkeep;

use std::sync::Arc;

use access::Authorizer;
use records::log::ChangeLog;
use store::Store;

pub use self::configuration::{Encryption, Options, StorageClass};
pub use self::glue::Existing;
pub use self::maintenance::{Job, JobState, JobStatus, Maintenance};
pub(crate) use self::maintenance::{inherit_maintenance, switch_maintenance_off};
pub use self::policy::{Policy, Strategy};
pub use self::row_expiry::{EXPIRED_FILES, EXPIRED_ROWS, RowExpiry, RowExpiryStatus, retention_column};
pub(crate) use self::subject::Found;
pub use self::subject::Subject;
pub use self::tables::Described;
pub use self::tags::Tags;
pub use self::upkeep::Upkeep;
use crate::catalog::Services;
use crate::copies::Latest;
use crate::documents::Documents;
use crate::{Clock, IcebergTables, Memory, Namespaces, Resolver, Tables};

/// The tags, encryption, storage class and maintenance settings of buckets and tables.
pub struct Configuration {
    store: Store,
    clock: Clock,
    log: Arc<ChangeLog>,
    authorizer: Arc<Authorizer>,
    resolver: Arc<Resolver>,
    memory: Arc<Memory>,
    documents: Arc<Documents>,
}

impl Configuration {
    pub(crate) fn new(services: &Services, documents: &Arc<Documents>) -> Arc<Self> {
        Arc::new(Self {
            memory: services.memory.clone(),
            documents: Arc::clone(documents),
            store: services.store.clone(),
            clock: services.clock.clone(),
            log: services.log.clone(),
            authorizer: services.authorizer.clone(),
            resolver: services.resolver.clone(),
        })
    }
}

/// Namespaces and Iceberg tables, as `s3tables` and Glue have them.
pub struct AwsTables {
    store: Store,
    clock: Clock,
    memory: Arc<Memory>,
    log: Arc<ChangeLog>,
    authorizer: Arc<Authorizer>,
    resolver: Arc<Resolver>,
    latest: Arc<Latest>,
    documents: Arc<Documents>,
    namespaces: Arc<Namespaces>,
    tables: Arc<Tables>,
    iceberg: Arc<IcebergTables>,
    configuration: Arc<Configuration>,
}

impl AwsTables {
    pub(crate) fn new(
        services: &Services,
        documents: &Arc<Documents>,
        namespaces: &Arc<Namespaces>,
        tables: &Arc<Tables>,
        iceberg: &Arc<IcebergTables>,
        configuration: &Arc<Configuration>,
        latest: &Arc<Latest>,
    ) -> Arc<Self> {
        Arc::new(Self {
            store: services.store.clone(),
            clock: services.clock.clone(),
            memory: services.memory.clone(),
            log: services.log.clone(),
            authorizer: services.authorizer.clone(),
            resolver: services.resolver.clone(),
            latest: latest.clone(),
            documents: documents.clone(),
            namespaces: namespaces.clone(),
            tables: tables.clone(),
            iceberg: iceberg.clone(),
            configuration: configuration.clone(),
        })
    }
}
