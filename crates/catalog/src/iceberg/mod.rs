//! Iceberg tables: creating and loading them, commits, and what their manifests say.

pub(crate) mod commit;
pub(crate) mod create;
pub(crate) mod format;
pub(crate) mod import;
pub(crate) mod liveness;
pub(crate) mod load;
pub(crate) mod manifests;
pub(crate) mod merge;
pub(crate) mod planning;
mod register;
pub(crate) mod rollback;
mod roots;
pub(crate) mod verify;

use std::sync::Arc;

use access::Authorizer;
use objects::Objects;
use records::log::ChangeLog;
use store::Store;

use crate::catalog::Services;
use crate::copies::Latest;
use crate::documents::Documents;
use crate::iceberg::verify::Verifier;
use crate::ingest::Backlog;
use crate::loader::Loader;
use crate::swap::TableWriter;
use crate::writers::Writers;
use crate::{Clock, Commits, Memory, Resolver, Tables};

/// Creates, loads, registers, imports and rolls back Iceberg tables.
pub struct IcebergTables {
    store: Store,
    objects: Objects,
    clock: Clock,
    memory: Arc<Memory>,
    log: Arc<ChangeLog>,
    writer: Arc<TableWriter>,
    writers: Arc<Writers>,
    authorizer: Arc<Authorizer>,
    resolver: Arc<Resolver>,
    backlog: Arc<Backlog>,
    latest: Arc<Latest>,
    documents: Arc<Documents>,
    verifier: Arc<Verifier>,
    loader: Arc<Loader>,
    tables: Arc<Tables>,
    commits: Arc<Commits>,
}

impl IcebergTables {
    pub(crate) fn new(
        services: &Services,
        documents: &Arc<Documents>,
        verifier: &Arc<Verifier>,
        loader: &Arc<Loader>,
        tables: &Arc<Tables>,
        commits: &Arc<Commits>,
        latest: &Arc<Latest>,
    ) -> Arc<Self> {
        Arc::new(Self {
            store: services.store.clone(),
            objects: services.objects.clone(),
            clock: services.clock.clone(),
            memory: services.memory.clone(),
            log: services.log.clone(),
            writer: services.writer.clone(),
            writers: services.writers.clone(),
            authorizer: services.authorizer.clone(),
            resolver: services.resolver.clone(),
            backlog: services.backlog.clone(),
            documents: documents.clone(),
            verifier: verifier.clone(),
            loader: loader.clone(),
            tables: tables.clone(),
            commits: commits.clone(),
            latest: latest.clone(),
        })
    }
}
