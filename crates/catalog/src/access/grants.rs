//! What a bucket or table carries with it, under its id: a resource policy, and a table's owner.

use auth::policy::Kind;
use store::{Tx, params};
use uuid::Uuid;

use super::directory::{DOCUMENT, POLICY_FAMILY, PRINCIPALS, bind};
use super::records::entity;
use super::{Action, Caller, EntityKind, Resource};
use crate::records::attributes;
use crate::{BucketName, Catalog, Error, Result, Table, TableName};

/// What a resource policy is attached to.
#[derive(Debug, Clone, Copy)]
pub enum PolicyHolder<'a> {
    Bucket(&'a BucketName),
    /// A table of any format, or a view.
    Table(&'a TableName),
}

impl Catalog {
    /// Replaces the policy of a bucket or table.
    pub async fn put_resource_policy(
        &self,
        caller: &Caller,
        holder: PolicyHolder<'_>,
        document: &str,
    ) -> Result<()> {
        let id = self
            .policy_holder(caller, holder, [Action::PutTableBucketPolicy, Action::PutTablePolicy])
            .await?;
        let (document, policy) = self.access.directory.accept(document, Kind::Resource)?;
        self.write_access(move |tx| {
            hold(tx, id)?;
            let principals = bind(tx, &policy)?;
            attributes::set(tx, id, POLICY_FAMILY, DOCUMENT, &document)?;
            attributes::set(tx, id, POLICY_FAMILY, PRINCIPALS, &principals)
        })
        .await
    }

    /// The policy of a bucket or table, as it was put.
    pub async fn get_resource_policy(&self, caller: &Caller, holder: PolicyHolder<'_>) -> Result<String> {
        let id = self
            .policy_holder(caller, holder, [Action::GetTableBucketPolicy, Action::GetTablePolicy])
            .await?;
        let mut fields = self.store.read(move |tx| attributes::all(tx, id, POLICY_FAMILY)).await?;
        fields.remove(DOCUMENT).ok_or_else(|| Error::NotFound("The specified policy does not exist".into()))
    }

    /// Leaves a bucket or table without a policy, whether or not it had one.
    pub async fn delete_resource_policy(&self, caller: &Caller, holder: PolicyHolder<'_>) -> Result<()> {
        let actions = [Action::DeleteTableBucketPolicy, Action::DeleteTablePolicy];
        let id = self.policy_holder(caller, holder, actions).await?;
        self.write_access(move |tx| {
            hold(tx, id)?;
            attributes::remove(tx, id, POLICY_FAMILY, DOCUMENT)?;
            attributes::remove(tx, id, POLICY_FAMILY, PRINCIPALS).map(drop)
        })
        .await
    }

    /// The ARN of a table's owner: its creator, until [`Catalog::set_table_owner`] names another.
    pub async fn table_owner(&self, caller: &Caller, name: &TableName) -> Result<String> {
        Ok(self.table_of_any_kind(caller, name, Action::GetTable).await?.owner)
    }

    /// Hands a table to the root, user or role with the ARN `owner`. Nothing else changes an owner.
    pub async fn set_table_owner(&self, caller: &Caller, name: &TableName, owner: &str) -> Result<()> {
        let (id, owner) =
            (self.table_of_any_kind(caller, name, Action::SetTableOwner).await?.id, owner.to_owned());
        let change = move |tx: &mut Tx| {
            let can_own = |kind| matches!(kind, EntityKind::Root | EntityKind::User | EntityKind::Role);
            if !entity::by_arn(tx, &owner)?.is_some_and(|it| can_own(it.kind)) {
                return Err(Error::Invalid(format!(
                    "{owner:?} is not the ARN of an existing root, user or role"
                )));
            }
            hold(tx, id)?;
            Ok(tx.execute("UPDATE tables SET owner = ?2 WHERE id = ?1", params![id, owner]).map(drop)?)
        };
        self.store.write(change).await
    }

    pub(super) async fn policy_holder(
        &self,
        caller: &Caller,
        holder: PolicyHolder<'_>,
        [on_bucket, on_table]: [Action; 2],
    ) -> Result<Uuid> {
        match holder {
            PolicyHolder::Table(name) => Ok(self.table_of_any_kind(caller, name, on_table).await?.id),
            PolicyHolder::Bucket(name) => Ok(self.authorized_bucket(caller, name, on_bucket).await?.id),
        }
    }

    pub(crate) async fn table_of_any_kind(
        &self,
        caller: &Caller,
        name: &TableName,
        action: Action,
    ) -> Result<Table> {
        let (bucket, found) = self.holder(caller, name).await?;
        let missing = Resource::MissingTable(&bucket, &name.namespace, &name.name);
        self.authorize(caller, action, found.as_ref().map_or(missing, Resource::Table)).await?;
        found.ok_or_else(|| Error::NoTable(name.to_string()))
    }
}

/// Keeps a bucket or table from being deleted, or its policy from being half replaced, meanwhile.
fn hold(tx: &mut Tx, id: Uuid) -> Result<()> {
    let held = tx.exists("SELECT 1 FROM buckets WHERE id = ?1 FOR UPDATE", params![id])?
        || tx.exists("SELECT 1 FROM tables WHERE id = ?1 AND state <> 'purged' FOR UPDATE", params![id])?;
    if held { Ok(()) } else { Err(Error::NotFound("It was deleted while the request was under way".into())) }
}
