//! What tables of every format, and views, have in common: a name, a drop that can be undone, and credentials.

mod credentials;
mod drop;
mod rename;

use std::sync::Arc;

use access::{Action, Authorizer, Permit, Resource, Sessions};
use records::log::ChangeLog;
use records::{namespace, table};
use store::{Store, Tx};

pub use self::credentials::TableRef;
use crate::catalog::Services;
use crate::copies::Mirrors;
use crate::format::Formats;
use crate::swap::TableWriter;
use crate::{
    Bucket, BucketName, Caller, Clock, Kind, Namespace, Page, Paging, Resolver, Result, Settings, Table,
    TableName,
};

/// Lists, renames, drops and restores tables of any format, and views.
pub struct Tables {
    store: Store,
    clock: Clock,
    settings: Arc<Settings>,
    log: Arc<ChangeLog>,
    writer: Arc<TableWriter>,
    authorizer: Arc<Authorizer>,
    sessions: Arc<Sessions>,
    resolver: Arc<Resolver>,
    formats: Arc<Formats>,
    mirrors: Arc<Mirrors>,
}

impl Tables {
    pub(crate) fn new(services: &Services, formats: &Arc<Formats>, mirrors: &Arc<Mirrors>) -> Arc<Self> {
        Arc::new(Self {
            store: services.store.clone(),
            clock: services.clock.clone(),
            settings: services.settings.clone(),
            log: services.log.clone(),
            writer: services.writer.clone(),
            authorizer: services.authorizer.clone(),
            sessions: services.sessions.clone(),
            resolver: services.resolver.clone(),
            formats: formats.clone(),
            mirrors: mirrors.clone(),
        })
    }

    /// The record of a table or view.
    pub async fn describe(&self, caller: &Caller, name: &TableName, kind: Kind) -> Result<Table> {
        self.resolver.authorized_table(caller, name, kind, Action::GetTable).await.map(Permit::into_table)
    }

    /// The record of whatever holds the name.
    pub async fn describe_holder(&self, caller: &Caller, name: &TableName) -> Result<Table> {
        self.resolver.table_of_any_kind(caller, name, Action::GetTable).await.map(Permit::into_table)
    }

    /// The tables of one kind in a namespace.
    pub async fn list_tables(
        &self,
        caller: &Caller,
        bucket: &BucketName,
        name: &Namespace,
        kind: Kind,
        paging: Paging,
    ) -> Result<Page<Table>> {
        let Bucket { id, .. } =
            self.resolver.namespace_bucket(caller, bucket, name, Action::ListTables).await?;
        let name = name.clone();
        let list = move |tx: &mut Tx| {
            namespace::get(tx, id, &name)?;
            table::list(tx, id, &name, kind, &paging)
        };
        self.store.scan(list).await
    }

    /// The tables and views of a bucket, in no useful order: those that have a name, or the dropped ones.
    pub async fn inventory(
        &self,
        caller: &Caller,
        bucket: &BucketName,
        dropped: bool,
        paging: Paging,
    ) -> Result<Page<Table>> {
        let bucket = self.resolver.bucket(caller, bucket).await?;
        self.authorizer.authorize(caller, Action::ListTables, Resource::Bucket(&bucket)).await?;
        let id = bucket.id;
        if !dropped {
            return self
                .resolver
                .listable_page(caller, paging, move |tx, paging| table::listed(tx, id, paging))
                .await;
        }
        let page = self.store.scan(move |tx| table::dropped(tx, id, &paging)).await?;
        let retention = self.settings.dropped_retention.and_then(|it| i64::try_from(it.as_millis()).ok());
        let with_end = |table: Table| {
            let end = table.dropped_at.zip(retention).map(|(at, retention)| at.saturating_add(retention));
            Table { lapses_at: table.lapses_at.or(end), ..table }
        };
        let items = self.resolver.listable(caller, page.items).await?;
        Ok(Page { items: items.into_iter().map(with_end).collect(), next: page.next })
    }
}
