//! Whether a change would be allowed, so that a person is offered only those that are. The change itself
//! is still authorised when it is made.

use super::{Action, Caller, EntityName, PolicyHolder};
use crate::{Catalog, Error, Result, Table, TableName};

impl Catalog {
    /// Whether the caller may do `action` to the entity, which need not exist.
    pub async fn may_manage(&self, caller: &Caller, action: Action, name: EntityName<'_>) -> bool {
        allowed(self.authorized_entity(caller, &[(name.kind(), action)], name).await)
    }

    /// Whether the caller may replace the policy of a bucket or table.
    pub async fn may_put_policy(&self, caller: &Caller, holder: PolicyHolder<'_>) -> bool {
        allowed(
            self.policy_holder(caller, holder, [Action::PutTableBucketPolicy, Action::PutTablePolicy]).await,
        )
    }

    /// Whether the caller may request a run of maintenance.
    pub async fn may_maintain(&self, caller: &Caller, name: &TableName) -> bool {
        allowed(self.table_to_maintain(caller, name).await)
    }

    /// Whether the caller may bring back a dropped table.
    pub async fn may_undrop(&self, caller: &Caller, dropped: &Table) -> bool {
        allowed(self.revived(caller, dropped, &dropped.full_name()).await)
    }
}

fn allowed<T>(outcome: Result<T>) -> bool {
    !matches!(outcome, Err(Error::Denied(_)))
}
