//! A drop can be undone. Only a purge, or the end of the retention after a drop with purge, is final.

use access::{Action, Permit, Resource};
use records::log::Receipt;
use records::{audit, namespace, table};
use store::Tx;
use uuid::Uuid;

use crate::resolver::taken;
use crate::swap::{Swap, until_fresh};
use crate::{Caller, Error, Kind, Request, Result, State, Table, TableName, Tables};

impl Tables {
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
        let find = || self.resolver.authorized_table(&request.caller, name, kind, Action::DeleteTable);
        let attempt = || async {
            let mut old = find().await?;
            old.check_token(token)?;
            if Box::pin(self.mirrors.take_leave(&old)).await? {
                old = find().await?;
                old.check_token(token)?;
            }
            self.writer.swap_all(receipt, vec![self.drop_swap(&request.caller, old, purge)]).await
        };
        self.log.once::<Vec<Uuid>>(receipt, until_fresh(attempt)).await.map(drop)
    }

    /// The swap that drops `old`. A table that never had a document has nothing to restore.
    pub(crate) fn drop_swap(&self, caller: &Caller, old: Permit, purge: bool) -> Swap {
        let new = old.successor(caller.principal(), self.clock.now());
        let new = if old.state == State::Empty {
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
            let swap = Swap::update(old.clone(), self.restored_record(caller, &old, to).await?);
            let swap = self.formats.of(&old).prepare_undrop(swap).await?;
            self.swap_with_namespace(request.receipt(), swap).await
        };
        self.log.once(request.receipt(), until_fresh(attempt)).await
    }

    /// Ends a dropped table for good. Reclaim then frees its files.
    pub async fn purge(&self, request: &Request, name: &TableName, id: Option<Uuid>) -> Result<()> {
        let attempt = || async {
            let old = self.dropped(&request.caller, name, id).await?;
            let new = purged(old.successor(request.caller.principal(), self.clock.now()));
            self.writer.swap_all(request.receipt(), vec![Swap::update(old, new)]).await
        };
        self.log.once(request.receipt(), until_fresh(attempt)).await.map(drop)
    }

    /// The successor of a dropped or staged table under the name `to`, if the caller, who may read the
    /// table, may take both.
    pub(crate) async fn restored_record(
        &self,
        caller: &Caller,
        old: &Permit,
        to: &TableName,
    ) -> Result<Table> {
        if old.state == State::Dropped {
            self.authorizer.authorize(caller, Action::DeleteTable, Resource::Table(old)).await?;
        }
        let (target, holder) = self.resolver.authorized_name(caller, to, old.kind).await?;
        if let Some(holder) = holder {
            return Err(taken(&holder, old.kind));
        }
        if target.bucket != old.bucket {
            return Err(Error::Invalid(format!("{} belongs to another table bucket", old.location())));
        }
        let (namespace, name) = (to.namespace.clone(), to.name.clone());
        let new = old.successor(caller.principal(), self.clock.now());
        Ok(Table { state: State::Live, namespace, name, dropped_at: None, lapses_at: None, ..new })
    }

    /// The record of the table that a purge would end.
    pub async fn describe_dropped(
        &self,
        caller: &Caller,
        name: &TableName,
        id: Option<Uuid>,
    ) -> Result<Table> {
        audit::as_read(self.dropped(caller, name, id)).await.map(Permit::into_table)
    }

    async fn dropped(&self, caller: &Caller, name: &TableName, id: Option<Uuid>) -> Result<Permit> {
        let bucket = self.resolver.bucket(caller, &name.bucket).await?;
        let (bucket_id, wanted) = (bucket.id, name.clone());
        let all = self.store.scan(move |tx| table::unlisted(tx, bucket_id, &wanted, State::Dropped)).await?;
        let found = all.into_iter().find(|table| id.is_none_or(|id| id == table.id));
        let missing = Resource::MissingTable(&bucket, &name.namespace, &name.name);
        let found = self.resolver.permit_found(caller, Action::DeleteTable, found, missing).await?;
        found.ok_or_else(|| Error::NotFound(format!("There is no dropped table {name}")))
    }

    /// A table that goes back to its old namespace makes that again if need be.
    async fn swap_with_namespace(&self, receipt: Receipt, swap: Swap) -> Result<()> {
        let change = swap.change();
        let apply = move |tx: &mut Tx| {
            let Table { bucket, namespace, modified_by, modified_at, .. } = &swap.new;
            if swap.old().is_some_and(|old| old.namespace == *namespace) {
                namespace::ensure(tx, bucket, namespace, modified_by, *modified_at)?;
            }
            swap.apply(tx)
        };
        self.log.apply(receipt, change, apply).await
    }

    /// Whether the caller may bring back a dropped table.
    pub async fn may_undrop(&self, caller: &Caller, dropped: &Table) -> bool {
        let undrop = async {
            let table = self.authorizer.permit(caller, Action::GetTableData, dropped.clone()).await?;
            self.restored_record(caller, &table, &dropped.full_name()).await
        };
        Error::is_allowed(&audit::as_read(undrop).await)
    }
}

fn purged(table: Table) -> Table {
    Table { state: State::Purged, lapses_at: Some(table.modified_at), ..table }
}
