//! Whether a change would be allowed, so that a person is offered only those that are. The change itself
//! is still authorised when it is made.

use crate::{Caller, PolicyHolder};
use crate::{Catalog, Error, Result, Table, TableName};
use access::Action;

impl Catalog {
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
        let undrop = async {
            let table = self.authorizer.permit(caller, Action::GetTableData, dropped.clone()).await?;
            self.revived(caller, &table, &dropped.full_name()).await
        };
        allowed(undrop.await)
    }
}

fn allowed<T>(outcome: Result<T>) -> bool {
    !matches!(outcome, Err(Error::Denied(_)))
}
