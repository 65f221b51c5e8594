//! What tables of every format, and views, have in common: a name, a drop that can be undone, and credentials.

mod credentials;
mod drop;
mod rename;

use std::sync::Arc;

use access::{Action, Authorizer, Permit, Resource, Sessions};
use records::log::ChangeLog;
use records::{namespace, table};
use store::{Store, Tx};

use uuid::Uuid;

pub use self::credentials::TableRef;
use crate::catalog::Services;
use crate::copies::Mirrors;
use crate::format::Formats;
use crate::swap::TableWriter;
use crate::{
    Bucket, BucketName, Caller, Clock, Kind, Namespace, Page, Paging, Resolver, Result, Settings, Shown,
    Table, TableName,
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

    /// The tables and views of a bucket that have a name or, the last dropped first, the dropped ones.
    pub async fn inventory(
        &self,
        caller: &Caller,
        bucket: &BucketName,
        dropped: bool,
        paging: Paging,
    ) -> Result<Page<Table>> {
        let bucket = self.resolver.bucket(caller, bucket).await?;
        self.authorizer.authorize(caller, Action::ListTables, Resource::Bucket(&bucket)).await?;
        self.page((caller, Shown::Listable), bucket.id, dropped, paging).await
    }

    /// The same for a caller that may use only some of the bucket. One that may use nothing there is refused.
    pub async fn usable(
        &self,
        caller: &Caller,
        bucket: &BucketName,
        dropped: bool,
        paging: Paging,
    ) -> Result<Page<Table>> {
        let (bucket, is_first) = (self.resolver.bucket(caller, bucket).await?, paging.token.is_none());
        let (viewer, one) = ((caller, Shown::Usable), Paging { limit: Some(1), ..Paging::default() });
        let page = self.page(viewer, bucket.id, dropped, paging).await?;
        if is_first
            && page.items.is_empty()
            && self.page(viewer, bucket.id, false, one).await?.items.is_empty()
        {
            self.authorizer.authorize(caller, Action::ListTables, Resource::Bucket(&bucket)).await?;
        }
        Ok(page)
    }

    async fn page(
        &self,
        viewer: (&Caller, Shown),
        id: Uuid,
        dropped: bool,
        mut paging: Paging,
    ) -> Result<Page<Table>> {
        if !dropped {
            return self
                .resolver
                .listable_page(viewer, paging, move |tx, paging| table::listed(tx, id, paging))
                .await;
        }
        let (items, next) = loop {
            let asked = paging.clone();
            let Page { items, next } = self.store.scan(move |tx| table::dropped(tx, id, &asked)).await?;
            let items = self.resolver.shown(viewer.0, viewer.1, items).await?;
            if !items.is_empty() || next.is_none() {
                break (items, next);
            }
            paging.token = next;
        };
        let with_end = |table: Table| Table { lapses_at: self.kept_until(&table), ..table };
        Ok(Page { items: items.into_iter().map(with_end).collect(), next })
    }

    /// When a dropped table is destroyed, unless that waits for a purge.
    pub fn kept_until(&self, dropped: &Table) -> Option<i64> {
        let retention = self.settings.dropped_retention.and_then(|it| i64::try_from(it.as_millis()).ok());
        dropped
            .lapses_at
            .or(dropped.dropped_at.zip(retention).map(|(at, retention)| at.saturating_add(retention)))
    }
}
