//! Deleting a user or a group with all that it has. Each step takes the right that it takes by itself.

use records::Result;

use super::EntityName;
use crate::{Caller, Iam};

impl Iam {
    /// The keys go first: a user that loses a Deny on the way must not be able to use that.
    pub async fn remove_user(&self, caller: &Caller, name: &str) -> Result<()> {
        let user = EntityName::User(name);
        for key in self.list_access_keys(caller, user).await?.1 {
            self.delete_access_key(caller, user, &key.id).await?;
        }
        for group in self.list_groups_of(caller, name).await? {
            self.set_membership(caller, &group.name, name, false).await?;
        }
        self.remove_with_policies(caller, user).await
    }

    /// Its members stay, as users.
    pub async fn remove_group(&self, caller: &Caller, name: &str) -> Result<()> {
        let group = EntityName::Group(name);
        for user in self.get_entity(caller, group).await?.holders {
            self.set_membership(caller, name, &user.name, false).await?;
        }
        self.remove_with_policies(caller, group).await
    }

    async fn remove_with_policies(&self, caller: &Caller, holder: EntityName<'_>) -> Result<()> {
        for policy in self.list_attached_policies(caller, holder).await? {
            self.set_attachment(caller, holder, &policy.arn(), false).await?;
        }
        for policy in self.list_inline_policies(caller, holder).await? {
            self.delete_inline_policy(caller, holder, &policy.name).await?;
        }
        self.delete_entity(caller, holder).await
    }
}
