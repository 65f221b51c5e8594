//! Lance tables. A table's record points at a prefix of its bucket, under which clients commit for
//! themselves with conditional writes. The catalog only decides which prefix that is.

mod create;
mod dataset;
mod format;
mod leftovers;
mod namespaces;
mod read;
mod switch;

use std::sync::Arc;

pub use ::lance::{Column, Manifest};
use access::{Authorizer, Sessions};
use auth::token::Credentials;
use metadata::Properties;
use objects::Objects;
use records::Queues;
use records::log::ChangeLog;
use store::Store;
use uuid::Uuid;

pub use self::create::Mode;
pub use self::read::Detail;
use crate::catalog::Services;
use crate::swap::TableWriter;
use crate::{Buckets, Clock, Error, Memory, Namespaces, Quotas, Resolver, Settings, Table, Tables};

/// Every dataset that a record has pointed at, or may come to, lies directly under this.
const DATASETS: &str = "datasets/";

/// A Lance table, with what a client needs to use it.
#[derive(Debug)]
pub struct LanceTable {
    pub table: Table,
    pub properties: Properties,
    pub credentials: Credentials,
    /// The dataset's version, if that was looked for and the table is more than declared.
    pub version: Option<u64>,
    /// That version, if it was opened.
    pub manifest: Option<Manifest>,
}

/// A prefix is used once, so a client that holds an old location can never write into a new dataset.
fn fresh_prefix() -> String {
    format!("{DATASETS}{}.lance", Uuid::now_v7().simple())
}

fn refusal(error: ::lance::Error) -> Error {
    match error {
        ::lance::Error::Invalid(message) => Error::Invalid(message),
        ::lance::Error::Unsupported(message) => Error::Unsupported(message),
    }
}

/// The datasets in Lance tables' buckets: it opens, replaces and clears them.
pub(crate) struct Datasets {
    store: Store,
    objects: Objects,
    clock: Clock,
    settings: Arc<Settings>,
    memory: Arc<Memory>,
    queues: Queues,
    log: Arc<ChangeLog>,
}

impl Datasets {
    pub(crate) fn new(services: &Services) -> Arc<Self> {
        Arc::new(Self {
            store: services.store.clone(),
            objects: services.objects.clone(),
            clock: services.clock.clone(),
            settings: services.settings.clone(),
            memory: services.memory.clone(),
            queues: services.queues.clone(),
            log: services.log.clone(),
        })
    }
}

/// Tables and namespaces, as Lance's namespace API has them.
pub struct LanceTables {
    store: Store,
    objects: Objects,
    clock: Clock,
    memory: Arc<Memory>,
    log: Arc<ChangeLog>,
    writer: Arc<TableWriter>,
    authorizer: Arc<Authorizer>,
    sessions: Arc<Sessions>,
    resolver: Arc<Resolver>,
    datasets: Arc<Datasets>,
    buckets: Arc<Buckets>,
    namespaces: Arc<Namespaces>,
    tables: Arc<Tables>,
    quotas: Arc<Quotas>,
}

impl LanceTables {
    pub(crate) fn new(
        services: &Services,
        datasets: &Arc<Datasets>,
        buckets: &Arc<Buckets>,
        namespaces: &Arc<Namespaces>,
        tables: &Arc<Tables>,
    ) -> Arc<Self> {
        Arc::new(Self {
            store: services.store.clone(),
            objects: services.objects.clone(),
            clock: services.clock.clone(),
            memory: services.memory.clone(),
            log: services.log.clone(),
            writer: services.writer.clone(),
            authorizer: services.authorizer.clone(),
            sessions: services.sessions.clone(),
            resolver: services.resolver.clone(),
            datasets: datasets.clone(),
            buckets: buckets.clone(),
            namespaces: namespaces.clone(),
            tables: tables.clone(),
            quotas: services.quotas.clone(),
        })
    }
}
