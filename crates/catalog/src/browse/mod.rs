//! Looking at the catalog as a person does: without knowing what kind of thing a name holds.

mod search;
mod sizes;

use std::sync::Arc;

use access::{Action, Authorizer, Permit};
use records::{namespace, table};
use store::{Store, Tx};

pub use self::search::{MAX_MATCHES, Match};
pub use self::sizes::{FileSizes, SIZE_BOUNDS};
use crate::catalog::Services;
pub use crate::format::Document;
use crate::format::Formats;
use crate::iceberg::manifests::Manifests;
use crate::swap::until_fresh;
use crate::{
    BucketName, Caller, Kind, Memory, Namespace, Page, Paging, Reservation, Resolver, Result, Table,
    TableName,
};

/// A document, which counts against the memory budget until it is dropped.
pub struct Opened {
    pub document: Document,
    _reservation: Reservation,
}

/// Search, and what the console shows of a table.
pub struct Browser {
    store: Store,
    memory: Arc<Memory>,
    authorizer: Arc<Authorizer>,
    resolver: Arc<Resolver>,
    manifests: Arc<Manifests>,
    formats: Arc<Formats>,
}

impl Browser {
    pub(crate) fn new(services: &Services, manifests: &Arc<Manifests>, formats: &Arc<Formats>) -> Arc<Self> {
        Arc::new(Self {
            store: services.store.clone(),
            memory: services.memory.clone(),
            authorizer: services.authorizer.clone(),
            resolver: services.resolver.clone(),
            manifests: manifests.clone(),
            formats: formats.clone(),
        })
    }

    /// The tables of every format, and the views, in a namespace.
    pub async fn list_contents(
        &self,
        caller: &Caller,
        bucket: &BucketName,
        name: &Namespace,
        paging: Paging,
    ) -> Result<Page<Table>> {
        let (id, name) = (
            self.resolver.namespace_bucket(caller, bucket, name, Action::ListTables).await?.id,
            name.clone(),
        );
        let list = move |tx: &mut Tx| {
            namespace::get(tx, id, &name)?;
            table::list_all(tx, id, &name, &paging)
        };
        self.store.scan(list).await
    }

    /// The last document of a dropped table, if the caller may read its rows.
    pub async fn open_dropped(&self, caller: &Caller, table: &Table) -> Result<Option<Opened>> {
        self.open(caller, self.authorizer.permit(caller, Action::GetTableData, table.clone()).await?).await
    }

    async fn open(&self, caller: &Caller, table: Permit) -> Result<Option<Opened>> {
        let reservation = self.memory.reserve(caller, table.document_size).await?;
        let document = self.formats.of(&table).read_document(&reservation, &table).await?;
        Ok(document.map(|document| Opened { document, _reservation: reservation }))
    }

    /// The current document of a table or view. A Lance table, or one that is still empty, has none.
    pub async fn open_document(
        &self,
        caller: &Caller,
        name: &TableName,
        kind: Kind,
    ) -> Result<Option<Opened>> {
        until_fresh(|| async {
            self.open(caller, self.resolver.table_to_read(caller, name, kind).await?).await
        })
        .await
    }
}
