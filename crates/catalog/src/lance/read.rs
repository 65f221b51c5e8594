//! Describing and listing Lance tables, and taking their names away.

use access::{Action, Permit};
use metadata::Properties;
use records::{attributes, table};
use store::Tx;
use uuid::Uuid;

use super::dataset::Dataset;
use super::{LanceTable, LanceTables};
use crate::namespaces::PROPERTIES;
use crate::swap::until_fresh;
use crate::{BucketName, Caller, Error, Kind, Namespace, Page, Paging, Request, Result, Table, TableName};

/// How far a describe looks.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Detail {
    /// At the record alone.
    Record,
    /// At the names of the manifests.
    Version,
    /// Into the manifest.
    Manifest,
}

impl LanceTables {
    /// A Lance table, at `version` or else at its newest.
    pub async fn describe_lance(
        &self,
        caller: &Caller,
        name: &TableName,
        version: Option<u64>,
        detail: Detail,
    ) -> Result<LanceTable> {
        let table = self.resolver.table_to_read(caller, name, Kind::Lance).await?;
        let id = table.id;
        let properties = self.store.lookup(move |tx| properties_of(tx, id)).await?;
        let dataset = Dataset::of(&table);
        let found = match version {
            Some(version) => {
                let wanted = dataset.clone();
                let found = self.store.read(move |tx| wanted.find(tx, version)).await?;
                Some(found.ok_or_else(|| Error::NotFound(format!("{name} has no version {version}")))?)
            }
            None if detail == Detail::Record => None,
            None => self.datasets.latest_manifest(&dataset).await?,
        };
        let (credentials, version) = (self.sessions.vend(caller, &table)?, found.map(|found| found.version));
        let mut described =
            LanceTable { table: table.into_table(), properties, credentials, version, manifest: None };
        if let Some(found) = found.filter(|_| detail == Detail::Manifest) {
            let reservation = self.memory.reserve_nothing(caller);
            let unusable =
                |problem| Error::Invalid(format!("{}/{} {problem}", dataset.location(), found.path()));
            described.manifest = Some(
                Box::pin(self.datasets.open_manifest(&reservation, &dataset, found))
                    .await?
                    .map_err(unusable)?,
            );
        }
        Ok(described)
    }

    /// The Lance tables of a namespace. Without `declared`, a page leaves out those that have no dataset
    /// yet, and so may be short.
    pub async fn list_lance(
        &self,
        caller: &Caller,
        (bucket, namespace): (&BucketName, &Namespace),
        declared: bool,
        paging: Paging,
    ) -> Result<Page<Table>> {
        if namespace.0.is_empty() {
            self.resolver.namespace_bucket(caller, bucket, namespace, Action::ListTables).await?;
            return Ok(Page { items: Vec::new(), next: None });
        }
        self.shown(self.tables.list_tables(caller, bucket, namespace, Kind::Lance, paging).await?, declared)
            .await
    }

    /// Like [`LanceTables::list_lance`], of every namespace in the caller's account and region that it may list.
    pub async fn list_all_lance(
        &self,
        caller: &Caller,
        declared: bool,
        paging: Paging,
    ) -> Result<Page<Table>> {
        let any = self.resolver.any_bucket(caller).await?;
        let list = move |tx: &mut Tx| table::in_region(tx, &any.account, &any.region, Kind::Lance, &paging);
        let Page { items, next } = self.store.scan(list).await?;
        self.shown(Page { items: self.resolver.listable(caller, items).await?, next }, declared).await
    }

    /// Drops a Lance table, as [`Tables::drop_table`] does, and gives its last record and its properties.
    pub async fn drop_lance(
        &self,
        request: &Request,
        name: &TableName,
        purge: bool,
    ) -> Result<(Table, Properties)> {
        let attempt = || async {
            let old = self
                .resolver
                .authorized_table(&request.caller, name, Kind::Lance, Action::DeleteTable)
                .await?;
            self.writer
                .swap_all(request.receipt(), vec![self.tables.drop_swap(&request.caller, old, purge)])
                .await
        };
        let ids = self.log.once(request.receipt(), until_fresh(attempt)).await?;
        let read = move |tx: &mut Tx| {
            let id = ids.first().copied().unwrap_or_default();
            Ok::<_, Error>(table::by_id(tx, id)?.zip(Some(properties_of(tx, id)?)))
        };
        let unshown = |cause: &dyn std::fmt::Display| {
            Error::Unknown(format!("{name} was dropped, but cannot be shown: {cause}"))
        };
        self.store.read(read).await.map_err(|cause| unshown(&cause))?.ok_or_else(|| unshown(&"it is purged"))
    }

    pub(super) async fn lance_table(
        &self,
        caller: &Caller,
        table: Permit,
        version: Option<u64>,
    ) -> Result<LanceTable> {
        let (id, credentials) = (table.id, self.sessions.vend(caller, &table)?);
        let properties = self.store.read(move |tx| properties_of(tx, id)).await?;
        Ok(LanceTable { table: table.into_table(), properties, credentials, version, manifest: None })
    }

    async fn shown(&self, page: Page<Table>, declared: bool) -> Result<Page<Table>> {
        if declared {
            return Ok(page);
        }
        let written = move |tx: &mut Tx| {
            let mut items = Vec::new();
            for table in &page.items {
                items.extend(Dataset::of(table).latest(tx)?.map(|_| table.clone()));
            }
            Ok(Page { items, next: page.next.clone() })
        };
        self.store.scan(written).await
    }
}

fn properties_of(tx: &mut Tx, table: Uuid) -> Result<Properties> {
    attributes::all(tx, table, PROPERTIES)
}
