//! What a bucket or table carries with it, under its id: a resource policy, and a table's owner.

mod readers;

use std::sync::Arc;

use access::{Action, Authorizer, Iam, ResourcePolicy, Seen, Sessions};
use records::audit;
use records::log::{Change, Verb};
use store::{Store, Tx, params};
use uuid::Uuid;

pub use self::readers::{MAX_JUDGED, Reach};
use crate::aws::Found;
use crate::catalog::Services;
use crate::{BucketName, Caller, Error, Resolver, Result, TableName};

/// What a resource policy is attached to.
#[derive(Debug, Clone, Copy)]
pub enum PolicyHolder<'a> {
    Bucket(&'a BucketName),
    /// A table of any format, or a view.
    Table(&'a TableName),
}

/// Resource policies and owners.
pub struct Grants {
    store: Store,
    authorizer: Arc<Authorizer>,
    resolver: Arc<Resolver>,
    sessions: Arc<Sessions>,
    iam: Arc<Iam>,
}

impl Grants {
    pub(crate) fn new(services: &Services, iam: &Arc<Iam>) -> Arc<Self> {
        Arc::new(Self {
            store: services.store.clone(),
            authorizer: services.authorizer.clone(),
            resolver: services.resolver.clone(),
            sessions: services.sessions.clone(),
            iam: iam.clone(),
        })
    }

    /// Replaces the policy of a bucket or table.
    pub async fn put_resource_policy(
        &self,
        caller: &Caller,
        holder: PolicyHolder<'_>,
        document: &str,
    ) -> Result<()> {
        self.replace_resource_policy(caller, holder, Seen::default(), Some(document)).await
    }

    /// Gives a bucket or table this policy, or none, if the one that it has is still the one that was `seen`.
    pub async fn replace_resource_policy(
        &self,
        caller: &Caller,
        holder: PolicyHolder<'_>,
        seen: Seen,
        document: Option<&str>,
    ) -> Result<()> {
        let (actions, verb) = match document {
            Some(_) => ([Action::PutTableBucketPolicy, Action::PutTablePolicy], Verb::PutPolicy),
            None => ([Action::DeleteTableBucketPolicy, Action::DeleteTablePolicy], Verb::DeletePolicy),
        };
        let found = self.policy_holder(caller, holder, actions).await?;
        let (id, policy) = (found.id(), document.map(|it| self.authorizer.parse_policy(it)).transpose()?);
        let replace = move |tx: &mut Tx| {
            lock_resource(tx, id)?;
            seen.check(ResourcePolicy::read(tx, id)?.as_deref())?;
            match &policy {
                Some(policy) => policy.store(tx, id),
                None => ResourcePolicy::remove(tx, id),
            }
        };
        self.authorizer.write(found.change(caller, verb), replace).await
    }

    /// The policy of a bucket or table, as it was put.
    pub async fn get_resource_policy(&self, caller: &Caller, holder: PolicyHolder<'_>) -> Result<String> {
        let found = self
            .policy_holder(caller, holder, [Action::GetTableBucketPolicy, Action::GetTablePolicy])
            .await?;
        let document = self.store.read(move |tx| ResourcePolicy::read(tx, found.id())).await?;
        document.ok_or_else(|| Error::NotFound("The specified policy does not exist".into()))
    }

    /// Leaves a bucket or table without a policy, whether or not it had one.
    pub async fn delete_resource_policy(&self, caller: &Caller, holder: PolicyHolder<'_>) -> Result<()> {
        self.replace_resource_policy(caller, holder, Seen::default(), None).await
    }

    /// The ARN of a table's owner: its creator, until [`Grants::set_table_owner`] names another.
    pub async fn table_owner(&self, caller: &Caller, name: &TableName) -> Result<String> {
        Ok(self.resolver.table_of_any_kind(caller, name, Action::GetTable).await?.into_table().owner)
    }

    /// Hands a table to the root, user or role with the ARN `owner`. Nothing else changes an owner.
    pub async fn set_table_owner(&self, caller: &Caller, name: &TableName, owner: &str) -> Result<()> {
        let table = self.resolver.table_of_any_kind(caller, name, Action::SetTableOwner).await?;
        let change = Change::of_table(caller.author(), Verb::SetOwner, &table).with("owner", owner);
        let (id, owner) = (table.id, owner.to_owned());
        let set = move |tx: &mut Tx| {
            if !access::is_principal(tx, &owner)? {
                return Err(Error::Invalid(format!(
                    "{owner:?} is not the ARN of an existing root, user or role"
                )));
            }
            lock_resource(tx, id)?;
            Ok(tx.execute("UPDATE tables SET owner = ?2 WHERE id = ?1", params![id, owner]).map(drop)?)
        };
        self.authorizer.write(change, set).await
    }

    pub(crate) async fn policy_holder(
        &self,
        caller: &Caller,
        holder: PolicyHolder<'_>,
        [on_bucket, on_table]: [Action; 2],
    ) -> Result<Found> {
        match holder {
            PolicyHolder::Table(name) => {
                Ok(Found::Table(self.resolver.table_of_any_kind(caller, name, on_table).await?.into()))
            }
            PolicyHolder::Bucket(name) => {
                self.resolver.authorized_bucket(caller, name, on_bucket).await.map(Found::Bucket)
            }
        }
    }

    /// Whether the caller may replace the policy of a bucket or table.
    pub async fn may_put_policy(&self, caller: &Caller, holder: PolicyHolder<'_>) -> bool {
        let actions = [Action::PutTableBucketPolicy, Action::PutTablePolicy];
        Error::is_allowed(&audit::as_read(self.policy_holder(caller, holder, actions)).await)
    }
}

/// Keeps a bucket or table from being deleted, or its policy from being half replaced, meanwhile.
fn lock_resource(tx: &mut Tx, id: Uuid) -> Result<()> {
    let held = tx.exists("SELECT 1 FROM buckets WHERE id = ?1 FOR UPDATE", params![id])?
        || tx.exists("SELECT 1 FROM tables WHERE id = ?1 AND state <> 'purged' FOR UPDATE", params![id])?;
    if held { Ok(()) } else { Err(Error::NotFound("It was deleted while the request was under way".into())) }
}
