//! A drop can be undone. Only a purge, or the end of the retention after a drop with purge, is final.

use access::{Action, Permit, Resource};
use records::{namespace, table};
use store::Tx;
use uuid::Uuid;

use crate::lookup::taken;
use crate::replay::Receipt;
use crate::swap::{Swap, until_fresh};
use crate::{
    BucketName, Caller, Catalog, Error, Kind, Loaded, Page, Paging, Request, Result, State, Table, TableName,
};

impl Catalog {
    /// Drops a table or view, if it still has the version `token`. Its files are kept until it is purged,
    /// which `purge` lets happen once the trash's retention has passed.
    pub async fn drop_table(
        &self,
        request: &Request,
        name: &TableName,
        kind: Kind,
        purge: bool,
        token: Option<&str>,
    ) -> Result<()> {
        let receipt = if token.is_some() { request.unique_receipt() } else { request.receipt() };
        let attempt = || async {
            let old = self.authorized_table(&request.caller, name, kind, Action::DeleteTable).await?;
            old.check_token(token)?;
            self.swap_all(receipt, vec![self.dropping(&request.caller, old, purge)]).await
        };
        self.once::<Vec<Uuid>>(receipt, until_fresh(attempt)).await.map(drop)
    }

    /// Drops a table without purge, and gives its last document.
    pub async fn unregister_table(&self, request: &Request, name: &TableName) -> Result<Loaded> {
        let caller = &request.caller;
        let attempt = || async {
            let old = self.authorized_table(caller, name, Kind::Iceberg, Action::DeleteTable).await?;
            self.authorizer.authorize(caller, Action::GetTableData, Resource::Table(&old)).await?;
            let loaded = self.loaded(caller, old.clone(), self.admitted_json(&old, false).await?)?;
            self.swap(request.receipt(), self.dropping(caller, old, false)).await.map(|_| loaded)
        };
        self.once_loaded(caller, request.receipt(), until_fresh(attempt)).await
    }

    /// The swap that drops `old`. An Iceberg table that never had a document has nothing to restore.
    pub(crate) fn dropping(&self, caller: &Caller, old: Permit, purge: bool) -> Swap {
        let new = old.successor(caller.principal(), self.now());
        let new = if old.kind == Kind::Iceberg && old.state == State::Empty {
            purged(new)
        } else {
            let lapses_at = purge.then(|| self.clock.after(self.settings.trash_retention));
            Table { state: State::Dropped, dropped_at: Some(new.modified_at), lapses_at, ..new }
        };
        Swap::update(old, new)
    }

    /// Brings back the dropped table of this name under the name `to`, with the files that were deleted
    /// since the drop. `id` picks among several; the default is the one dropped last.
    pub async fn undrop(
        &self,
        request: &Request,
        name: &TableName,
        id: Option<Uuid>,
        to: &TableName,
    ) -> Result<()> {
        let caller = &request.caller;
        let attempt = || async {
            let old = self.dropped(caller, name, id).await?;
            self.authorizer.authorize(caller, Action::GetTableData, Resource::Table(&old)).await?;
            let mut swap = Swap::update(old.clone(), self.revived(caller, &old, to).await?);
            if old.kind == Kind::Iceberg {
                let _reservation = self.documents_budget.reserve(old.document_size).await?;
                let unreadable = |cause| Error::Invalid(format!("Cannot restore {name}: {cause}"));
                let metadata = self.document(&old).await.map_err(|error| match error {
                    Error::Internal(cause) => unreadable(cause),
                    other => other,
                })?;
                swap = self.with_all_files(swap, &metadata).await?;
            }
            self.swap_with_namespace(request.receipt(), swap).await
        };
        self.once(request.receipt(), until_fresh(attempt)).await
    }

    /// Ends a dropped table for good. Reclaim then frees its files.
    pub async fn purge(&self, request: &Request, name: &TableName, id: Option<Uuid>) -> Result<()> {
        let attempt = || async {
            let old = self.dropped(&request.caller, name, id).await?;
            let new = purged(old.successor(request.caller.principal(), self.now()));
            self.swap_all(request.receipt(), vec![Swap::update(old, new)]).await
        };
        self.once(request.receipt(), until_fresh(attempt)).await.map(drop)
    }

    /// The tables and views of a bucket, in no useful order: those that have a name, or the dropped ones.
    pub async fn inventory(
        &self,
        caller: &Caller,
        bucket: &BucketName,
        dropped: bool,
        paging: Paging,
    ) -> Result<Page<Table>> {
        let bucket = self.bucket(caller, bucket).await?;
        self.authorizer.authorize(caller, Action::ListTables, Resource::Bucket(&bucket)).await?;
        let id = bucket.id;
        if !dropped {
            return self.listable_page(caller, paging, move |tx, paging| table::listed(tx, id, paging)).await;
        }
        let page = self.store.scan(move |tx| table::dropped(tx, id, &paging)).await?;
        Ok(Page { items: self.listable(caller, page.items).await?, next: page.next })
    }

    /// The successor of a dropped or staged table under the name `to`, if the caller, who may read the
    /// table, may take both.
    pub(crate) async fn revived(&self, caller: &Caller, old: &Permit, to: &TableName) -> Result<Table> {
        if old.state == State::Dropped {
            self.authorizer.authorize(caller, Action::DeleteTable, Resource::Table(old)).await?;
        }
        let (target, holder) = self.authorized_name(caller, to, old.kind).await?;
        if let Some(holder) = holder {
            return Err(taken(&holder, old.kind));
        }
        if target.bucket != old.bucket {
            return Err(Error::Invalid(format!("{} belongs to another table bucket", old.location())));
        }
        let (namespace, name) = (to.namespace.clone(), to.name.clone());
        let new = old.successor(caller.principal(), self.now());
        Ok(Table { state: State::Live, namespace, name, dropped_at: None, lapses_at: None, ..new })
    }

    async fn dropped(&self, caller: &Caller, name: &TableName, id: Option<Uuid>) -> Result<Permit> {
        let bucket = self.bucket(caller, &name.bucket).await?;
        let (bucket_id, wanted) = (bucket.id, name.clone());
        let all = self.store.scan(move |tx| table::unlisted(tx, bucket_id, &wanted, State::Dropped)).await?;
        let found = all.into_iter().find(|table| id.is_none_or(|id| id == table.id));
        let missing = Resource::MissingTable(&bucket, &name.namespace, &name.name);
        let found = self.permit_found(caller, Action::DeleteTable, found, missing).await?;
        found.ok_or_else(|| Error::NotFound(format!("There is no dropped table {name}")))
    }

    /// A table that goes back to its old namespace makes that again if need be.
    async fn swap_with_namespace(&self, receipt: Receipt, swap: Swap) -> Result<()> {
        let apply = move |tx: &mut Tx| {
            let Table { bucket, namespace, modified_by, modified_at, .. } = &swap.new;
            if swap.old().is_some_and(|old| old.namespace == *namespace) {
                namespace::ensure(tx, bucket, namespace, modified_by, *modified_at)?;
            }
            swap.apply(tx)
        };
        self.apply(receipt, apply).await
    }
}

fn purged(table: Table) -> Table {
    Table { state: State::Purged, lapses_at: Some(table.modified_at), ..table }
}
