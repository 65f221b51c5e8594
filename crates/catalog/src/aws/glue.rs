//! Glue has no rename. Its clients create a second table on the same metadata location, then delete the
//! first, and delete the second if that fails. A location has one owner here, so that create is the whole
//! rename, and the delete that follows must succeed without doing anything.

use std::time::Duration;

use access::{Action, Resource};
use metadata::Schema;
use records::{aws_names, former_name};
use store::Tx;
use uuid::Uuid;

use super::AwsTables;
use crate::resolver::taken;
use crate::swap::{Swap, until_fresh};
use crate::{Caller, Error, Kind, Request, Result, Table, TableName};

/// How long a delete of a table's former name succeeds.
const FORMER_NAME_LIFETIME: Duration = Duration::from_secs(24 * 3600);

/// The metadata that a Glue client creates a table on.
#[derive(Debug, Clone, Copy)]
pub struct Existing<'a> {
    pub location: &'a str,
    /// The version token of the table that the client copied the location from, if it copied that too.
    pub copied_token: Option<&'a str>,
}

impl AwsTables {
    /// The record of an Iceberg table, and its schema if it has one that the caller may read.
    pub async fn glue_table(&self, caller: &Caller, name: &TableName) -> Result<(Table, Option<Schema>)> {
        until_fresh(|| async {
            let table = self.resolver.authorized_table(caller, name, Kind::Iceberg, Action::GetTable).await?;
            let table = self.latest.of(table).await?;
            if table.document.is_none()
                || !self.authorizer.may(caller, Action::GetTableData, Resource::Table(&table)).await?
            {
                return Ok((table.into_table(), None));
            }
            let (metadata, _reservation) = self.documents.open(&table, &self.memory).await?;
            let schema = metadata.current_schema().clone();
            Ok((table.into_table(), Some(schema)))
        })
        .await
    }

    /// Gives `name` to the table that owns some metadata: a rename if that is the current metadata of a
    /// live table, and otherwise a registration.
    pub async fn name_glue_table(
        &self,
        request: &Request,
        name: &TableName,
        metadata: Existing<'_>,
    ) -> Result<()> {
        aws_names::check_table(&name.name)?;
        let Existing { location, .. } = metadata;
        let is_current = |it: &Table| it.kind == Kind::Iceberg && it.is_listed() && it.points_at(location);
        until_fresh(|| async {
            let Some(owner) = self.resolver.owner_of(location).await?.filter(is_current) else {
                return self.iceberg.register_table(request, name, location, false).await.map(drop);
            };
            // Both ways record the table's id, so a resend is recognised whichever way it takes.
            let rename = self.rename_owner(request, owner, name, metadata);
            self.log.answer::<(), [Uuid; 1]>(request.receipt(), rename).await.map(drop)
        })
        .await
    }

    async fn rename_owner(
        &self,
        request: &Request,
        old: Table,
        to: &TableName,
        metadata: Existing<'_>,
    ) -> Result<()> {
        let caller = &request.caller;
        let (target, holder) = self.resolver.authorized_name(caller, to, Kind::Iceberg).await?;
        if let Some(holder) = holder {
            let resent = holder.id == old.id && self.is_resent_rename(caller, old, metadata).await?;
            return if resent { Ok(()) } else { Err(taken(&holder, Kind::Iceberg)) };
        }
        let old = self.authorizer.permit(caller, Action::RenameTable, old).await?;
        if target.bucket != old.bucket {
            return Err(Error::Invalid(format!("{} belongs to another table bucket", old.location())));
        }
        let (now, lapses_at) = (self.clock.now(), self.clock.after(FORMER_NAME_LIFETIME));
        let (namespace, name) = (to.namespace.clone(), to.name.clone());
        let swap =
            Swap::update(old.clone(), Table { namespace, name, ..old.successor(caller.principal(), now) });
        let change = swap.change();
        let rename = move |tx: &mut Tx| {
            swap.apply(tx)?;
            former_name::insert(tx, &old, &swap.new.modified_by, now, lapses_at).map(|()| [old.id])
        };
        self.log.apply(request.receipt(), change, rename).await.map(drop)
    }

    /// A client that renames a table to the name that it has would go on to delete it, so that must not
    /// pass for a resend. Such a client has read the table since its last rename, and so copies its token.
    async fn is_resent_rename(&self, caller: &Caller, table: Table, metadata: Existing<'_>) -> Result<bool> {
        if metadata.copied_token == Some(&table.version_token()) {
            return Ok(false);
        }
        let (principal, now) = (caller.principal().to_owned(), self.clock.now());
        self.store.read(move |tx| former_name::was_renamed(tx, &table, &principal, now)).await
    }

    /// Drops an Iceberg table without purge. A name that a table has lately been renamed from counts as
    /// dropped, and whoever renamed it needs no further right for that.
    pub async fn drop_glue_table(&self, request: &Request, name: &TableName) -> Result<()> {
        let caller = &request.caller;
        caller.refuse_vended()?;
        let (bucket, former, now) =
            (self.resolver.bucket(caller, &name.bucket).await?.id, name.clone(), self.clock.now());
        let renamer = self.store.read(move |tx| former_name::renamer(tx, bucket, &former, now)).await?;
        if renamer.as_deref() == Some(caller.principal()) {
            return Ok(());
        }
        match self.tables.drop_table(request, name, Kind::Iceberg, false, None).await {
            Err(Error::NoTable(_)) if renamer.is_some() => Ok(()),
            dropped => dropped,
        }
    }
}
