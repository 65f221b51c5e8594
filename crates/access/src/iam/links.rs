//! Users in groups, and managed policies attached to users, groups and roles.

use records::log::Verb;
use records::{Error, Result};
use store::Tx;

use super::{EntityName, check_limit, missing};
use crate::EntityKind::{Group, Policy, Role, User};
use crate::stored::link;
use crate::{Action, Caller, Entity, Iam};

/// The most groups of a user, and the most managed policies of anything. AWS allows 10 and 25.
const MAX_LINKS: u64 = 100;

impl Iam {
    /// Adds a user to a group, or removes it.
    pub async fn set_membership(&self, caller: &Caller, group: &str, user: &str, member: bool) -> Result<()> {
        let action = if member { Action::AddUserToGroup } else { Action::RemoveUserFromGroup };
        let group = self.authorized_entity(caller, &[(Group, action)], EntityName::Group(group)).await?;
        let user = self.existing_entity(caller, EntityName::User(user)).await?;
        let change = user
            .change(caller.author(), if member { Verb::JoinGroup } else { Verb::LeaveGroup })
            .with("group", group.arn());
        self.change_entity(change, user, move |tx, user| set(tx, &user, &group, member)).await
    }

    /// Attaches a managed policy, or detaches it.
    pub async fn set_attachment(
        &self,
        caller: &Caller,
        holder: EntityName<'_>,
        policy_arn: &str,
        attached: bool,
    ) -> Result<()> {
        let [user, group, role] = if attached {
            [Action::AttachUserPolicy, Action::AttachGroupPolicy, Action::AttachRolePolicy]
        } else {
            [Action::DetachUserPolicy, Action::DetachGroupPolicy, Action::DetachRolePolicy]
        };
        let actions = [(User, user), (Group, group), (Role, role)];
        let holder = self.authorized_entity_with(caller, &actions, holder, Some(policy_arn)).await?;
        let policy = self.existing_entity(caller, EntityName::Policy(policy_arn)).await?;
        let change = holder
            .change(caller.author(), if attached { Verb::AttachPolicy } else { Verb::DetachPolicy })
            .with("policy", policy.arn());
        self.change_entity(change, holder, move |tx, holder| set(tx, &holder, &policy, attached)).await
    }

    /// The groups that a user is in.
    pub async fn list_groups_of(&self, caller: &Caller, user: &str) -> Result<Vec<Entity>> {
        let actions = [(User, Action::ListGroupsForUser)];
        let user = self.authorized_entity(caller, &actions, EntityName::User(user)).await?;
        self.store.read(move |tx| link::targets(tx, &user.id, Group)).await
    }

    /// The managed policies attached to a user, group or role.
    pub async fn list_attached_policies(
        &self,
        caller: &Caller,
        holder: EntityName<'_>,
    ) -> Result<Vec<Entity>> {
        let actions = [
            (User, Action::ListAttachedUserPolicies),
            (Group, Action::ListAttachedGroupPolicies),
            (Role, Action::ListAttachedRolePolicies),
        ];
        let holder = self.authorized_entity(caller, &actions, holder).await?;
        self.store.read(move |tx| link::targets(tx, &holder.id, Policy)).await
    }

    /// The users, groups and roles to which a managed policy is attached.
    pub async fn list_policy_holders(&self, caller: &Caller, arn: &str) -> Result<Vec<Entity>> {
        let actions = [(Policy, Action::ListEntitiesForPolicy)];
        let policy = self.authorized_entity(caller, &actions, EntityName::Policy(arn)).await?;
        let account = caller.account().to_owned();
        self.store.scan(move |tx| link::holders(tx, &policy.id, &account)).await
    }

    async fn existing_entity(&self, caller: &Caller, name: EntityName<'_>) -> Result<Entity> {
        self.find_entity(caller, name).await?.ok_or_else(|| missing(&name.arn(caller)))
    }
}

fn set(tx: &mut Tx, holder: &Entity, target: &Entity, linked: bool) -> Result<()> {
    let (what, relation) = if target.kind == Group { ("groups", "is not in") } else { ("policies", "lacks") };
    if linked {
        link::insert(tx, &holder.id, &target.id)?;
        check_limit(link::targets(tx, &holder.id, target.kind)?.len() as u64, MAX_LINKS, holder, what)
    } else if link::delete(tx, &holder.id, &target.id)? {
        Ok(())
    } else {
        Err(Error::NotFound(format!("{} {relation} {}", holder.arn(), target.arn())))
    }
}
