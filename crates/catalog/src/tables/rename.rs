//! Giving a table a name, by a rename or a registration. Neither moves bytes, and both keep a table's id, owner and policy.

use access::{Action, Permit};
use uuid::Uuid;

use crate::resolver::taken;
use crate::swap::{Swap, until_fresh};
use crate::{Caller, Error, Kind, Namespace, Request, Result, Table, TableName, Tables};

impl Tables {
    /// Gives a table or view another name in its bucket, if it still has the version `token`.
    pub async fn rename(
        &self,
        request: &Request,
        kind: Kind,
        from: &TableName,
        (namespace, name): (&Namespace, &str),
        token: Option<&str>,
    ) -> Result<()> {
        let to = TableName { bucket: from.bucket.clone(), namespace: namespace.clone(), name: name.into() };
        let receipt = if token.is_some() { request.unique_receipt() } else { request.receipt() };
        let attempt = || async {
            let old =
                self.resolver.authorized_table(&request.caller, from, kind, Action::RenameTable).await?;
            old.check_token(token)?;
            if let (_, Some(holder)) = self.resolver.authorized_name(&request.caller, &to, kind).await? {
                let noun = holder.kind.noun();
                return Err(Error::Exists(format!("Cannot rename {from} to {to}. {noun} already exists")));
            }
            let new = old.successor(request.caller.principal(), self.clock.now());
            let new = Table { namespace: to.namespace.clone(), name: to.name.clone(), ..new };
            self.writer.swap_all(receipt, vec![Swap::update(old, new)]).await
        };
        self.log.once::<Vec<Uuid>>(receipt, until_fresh(attempt)).await.map(drop)
    }

    /// The record that owns `location`, and its successor under `name`. A location has one owner for life.
    pub(crate) async fn registration(
        &self,
        caller: &Caller,
        name: &TableName,
        kind: Kind,
        location: &str,
        overwrite: bool,
    ) -> Result<(Permit, Table)> {
        if let (_, Some(holder)) = self.resolver.find_by_name(caller, name).await? {
            if !overwrite || holder.kind != kind {
                self.resolver.authorized_name(caller, name, kind).await?;
                return Err(taken(&holder, kind));
            }
            let holder = self.resolver.table_to_write(caller, name, kind).await?;
            let new = holder.successor(caller.principal(), self.clock.now());
            return Ok((holder, new));
        }
        self.resolver.new_table(caller, name, kind).await?;
        let owner =
            self.resolver.owner_of(location).await?.filter(|owner| owner.kind == kind).ok_or_else(|| {
                let noun = kind.noun().to_lowercase();
                Error::Invalid(format!(
                    "Cannot register {location}: it is not in the storage of a {noun} of this server"
                ))
            })?;
        let owner = self.authorizer.permit(caller, Action::GetTableData, owner).await?;
        if owner.is_listed() {
            let holder = owner.full_name();
            return Err(Error::Exists(format!(
                "Cannot register {location}: it belongs to {holder}, which exists"
            )));
        }
        let new = self.restored_record(caller, &owner, name).await?;
        Ok((owner, new))
    }
}
