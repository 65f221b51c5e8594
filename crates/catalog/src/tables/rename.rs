//! A rename moves no bytes, and keeps a table's id, owner and policy.

use uuid::Uuid;

use crate::swap::{Swap, until_fresh};
use crate::{Catalog, Error, Kind, Namespace, Request, Result, Table, TableName};
use access::Action;

impl Catalog {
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
            let old = self.authorized_table(&request.caller, from, kind, Action::RenameTable).await?;
            old.check_token(token)?;
            if let (_, Some(holder)) = self.authorized_name(&request.caller, &to, kind).await? {
                let noun = holder.kind.noun();
                return Err(Error::Exists(format!("Cannot rename {from} to {to}. {noun} already exists")));
            }
            let new = old.successor(request.caller.principal(), self.now());
            let new = Table { namespace: to.namespace.clone(), name: to.name.clone(), ..new };
            self.swap_all(receipt, vec![Swap::update(old, new)]).await
        };
        self.once::<Vec<Uuid>>(receipt, until_fresh(attempt)).await.map(drop)
    }
}
