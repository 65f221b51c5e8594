//! IAM: users, groups, roles, access keys and policies.

mod entities;
mod keys;
mod policies;
mod shapes;

use catalog::Result;
use catalog::access::EntityKind::{self, Group, Policy, Role, User};
use catalog::access::EntityName;

use crate::query::{Call, Xml, unsupported};

pub(crate) const NAMESPACE: &str = "https://iam.amazonaws.com/doc/2010-05-08/";

/// Each kind of entity, with the word for it in the names of actions, parameters and elements.
const NOUNS: [(EntityKind, &str); 4] = [(User, "User"), (Group, "Group"), (Role, "Role"), (Policy, "Policy")];

pub(crate) async fn dispatch(call: Call<'_>, action: &str) -> Result<Xml> {
    // Most actions differ only in their first noun.
    let kind = NOUNS.iter().find(|(_, noun)| action.contains(noun)).map_or(Policy, |(kind, _)| *kind);
    match action {
        "CreateUser" | "CreateGroup" | "CreateRole" | "CreatePolicy" => entities::create(call, kind).await,
        "GetUser" | "GetGroup" | "GetRole" | "GetPolicy" => entities::get(call, kind).await,
        "ListUsers" | "ListGroups" | "ListRoles" | "ListPolicies" => entities::list(call, kind).await,
        "DeleteUser" | "DeleteGroup" | "DeleteRole" | "DeletePolicy" => entities::delete(call, kind).await,
        "TagUser" | "TagRole" | "TagPolicy" => entities::tag(call, kind).await,
        "UntagUser" | "UntagRole" | "UntagPolicy" => entities::untag(call, kind).await,
        "ListUserTags" | "ListRoleTags" | "ListPolicyTags" => entities::list_tags(call, kind).await,
        "UpdateRole" => entities::update_role(call).await,
        "UpdateAssumeRolePolicy" => entities::update_trust(call).await,
        "AddUserToGroup" => entities::set_membership(call, true).await,
        "RemoveUserFromGroup" => entities::set_membership(call, false).await,
        "ListGroupsForUser" => entities::list_groups_of(call).await,

        "CreateAccessKey" => keys::create(call).await,
        "ListAccessKeys" => keys::list(call).await,
        "UpdateAccessKey" => keys::update(call).await,
        "DeleteAccessKey" => keys::delete(call).await,

        "PutUserPolicy" | "PutGroupPolicy" | "PutRolePolicy" => policies::put_inline(call, kind).await,
        "GetUserPolicy" | "GetGroupPolicy" | "GetRolePolicy" => policies::get_inline(call, kind).await,
        "ListUserPolicies" | "ListGroupPolicies" | "ListRolePolicies" => {
            policies::list_inline(call, kind).await
        }
        "DeleteUserPolicy" | "DeleteGroupPolicy" | "DeleteRolePolicy" => {
            policies::delete_inline(call, kind).await
        }
        "AttachUserPolicy" | "AttachGroupPolicy" | "AttachRolePolicy" => {
            policies::attach(call, kind, true).await
        }
        "DetachUserPolicy" | "DetachGroupPolicy" | "DetachRolePolicy" => {
            policies::attach(call, kind, false).await
        }
        "ListAttachedUserPolicies" | "ListAttachedGroupPolicies" | "ListAttachedRolePolicies" => {
            policies::list_attached(call, kind).await
        }
        "ListEntitiesForPolicy" => policies::list_holders(call).await,
        "CreatePolicyVersion" => policies::create_version(call).await,
        "GetPolicyVersion" => policies::get_version(call).await,
        "ListPolicyVersions" => policies::list_versions(call).await,
        "SetDefaultPolicyVersion" => policies::set_default_version(call).await,
        "DeletePolicyVersion" => policies::delete_version(call).await,
        _ => Err(unsupported("IAM", action)),
    }
}

/// A root is shown as a user.
fn noun(kind: EntityKind) -> &'static str {
    NOUNS.iter().find(|(it, _)| *it == kind).map_or("User", |(_, noun)| noun)
}

impl<'a> Call<'a> {
    /// The entity of this kind that the request names.
    fn entity(self, kind: EntityKind) -> Result<EntityName<'a>> {
        match kind {
            User | EntityKind::Root => self.form.required("UserName").map(EntityName::User),
            Group => self.form.required("GroupName").map(EntityName::Group),
            Role => self.form.required("RoleName").map(EntityName::Role),
            Policy => self.form.required("PolicyArn").map(EntityName::Policy),
        }
    }

    /// The user that the request names, or else the caller.
    fn user_or_self(self) -> EntityName<'a> {
        self.form.get("UserName").map_or(EntityName::Caller, EntityName::User)
    }
}

/// The result of an action that has none.
fn done((): ()) -> Xml {
    Xml::default()
}
