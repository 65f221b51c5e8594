//! Listings that span namespaces. They are authorised without a namespace, so each one that turns up is
//! judged on its own.

use access::{Action, Resource};
use records::table;
use store::Tx;

use crate::{Caller, Page, Paging, Resolver, Result, Table};

/// The tables that one transaction reads, once some have been left out of a page.
const BATCH: u32 = 1000;

/// Which tables a listing shows.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Shown {
    /// Those in namespaces that the caller may list.
    Listable,
    /// Also those that it may only open.
    Usable,
}

impl Resolver {
    /// Those of `tables` that the caller is to see.
    pub(crate) async fn shown(
        &self,
        caller: &Caller,
        shown: Shown,
        tables: Vec<Table>,
    ) -> Result<Vec<Table>> {
        if shown == Shown::Listable {
            return self.listable(caller, tables).await;
        }
        let mut usable = Vec::new();
        for table in tables {
            if self.authorizer.may_find(caller, &table).await? {
                usable.push(table);
            }
        }
        Ok(usable)
    }

    /// Those of `tables` whose namespaces the caller may list.
    pub(crate) async fn listable(&self, caller: &Caller, tables: Vec<Table>) -> Result<Vec<Table>> {
        let mut shown: Vec<Table> = Vec::with_capacity(tables.len());
        for table in tables {
            let Table { bucket, namespace, .. } = &table;
            if shown.last().is_some_and(|last| last.bucket.id == bucket.id && last.namespace == *namespace)
                || self
                    .authorizer
                    .may(caller, Action::ListTables, Resource::Namespace(bucket, namespace))
                    .await?
            {
                shown.push(table);
            }
        }
        Ok(shown)
    }

    /// A page of what the caller may see of `list`, whose tokens are a [`table::place`]. Such a token holds
    /// the name that follows the page, so this reads on until that is one that may be shown.
    pub(crate) async fn listable_page(
        &self,
        (caller, which): (&Caller, Shown),
        paging: Paging,
        list: impl Fn(&mut Tx, &Paging) -> Result<Page<Table>> + Copy + Send + Sync + 'static,
    ) -> Result<Page<Table>> {
        let (span, mut shown) = (paging.span("")?, Vec::new());
        let mut batch = Some(Paging { limit: paging.limit.map(|limit| limit.saturating_add(1)), ..paging });
        while let Some(paging) = batch.filter(|_| (shown.len() as u64) < span.rows) {
            let prefix = paging.prefix.clone();
            let Page { items, next } = self.store.scan(move |tx| list(tx, &paging)).await?;
            shown.extend(self.shown(caller, which, items).await?);
            batch = next.map(|token| Paging { prefix, token: Some(token), limit: Some(BATCH) });
        }
        shown.truncate(usize::try_from(span.rows).unwrap_or(usize::MAX));
        Ok(span.page(shown, table::place))
    }
}
