//! Managing users, groups, roles, their keys and their policies, each within the caller's account.

mod entities;
mod keys;
mod links;
mod policies;
mod removal;
mod tags;

pub use entities::{Described, NewEntity, Scope};
pub use policies::PolicyVersion;

use std::sync::Arc;

use auth::policy::{Decision, Key, Value};
use records::log::Change;
use records::{Clock, Error, Result, audit};
use store::{Store, Tx};

use crate::authorize::{Target, enforce};
use crate::bootstrap::BUILT_IN;
use crate::directory::{Directory, Protection};
use crate::stored::entity;
use crate::stored::text::{self, Family};
use crate::vault::Vault;
use crate::{Action, Authorizer, Caller, Entity, EntityKind};

/// How a request names an entity.
#[derive(Debug, Clone, Copy)]
pub enum EntityName<'a> {
    /// The calling user or root.
    Caller,
    User(&'a str),
    Group(&'a str),
    Role(&'a str),
    /// By its ARN.
    Policy(&'a str),
}

/// The action that one operation is for each kind of entity that has the operation.
type Actions<'a> = &'a [(EntityKind, Action)];

/// Users, groups, roles and managed policies, as AWS's IAM has them.
pub struct Iam {
    pub(crate) store: Store,
    pub(crate) clock: Clock,
    pub(crate) vault: Arc<Vault>,
    pub(crate) directory: Arc<Directory>,
    pub(crate) authorizer: Arc<Authorizer>,
}

impl Iam {
    /// The entity that `name` means, if the caller may do the action to it. Only such a caller learns
    /// that there is none.
    async fn authorized_entity(
        &self,
        caller: &Caller,
        actions: Actions<'_>,
        name: EntityName<'_>,
    ) -> Result<Entity> {
        self.authorized_entity_with(caller, actions, name, None).await
    }

    /// `policy_arn` is the managed policy that is being attached or detached.
    async fn authorized_entity_with(
        &self,
        caller: &Caller,
        actions: Actions<'_>,
        name: EntityName<'_>,
        policy_arn: Option<&str>,
    ) -> Result<Entity> {
        let action = pick(actions, name.kind())?;
        let found = self.find_entity(caller, name).await?;
        let (arn, tags) = match &found {
            Some(entity) => (entity.arn(), self.directory.entity_protection(entity).await?.tags),
            None => (name.arn(caller), Default::default()),
        };
        // A role's trust policy says who may assume it, and nothing of who may manage it.
        self.authorize_iam(caller, action, &arn, &Protection { policy: None, tags }, policy_arn)?;
        found.ok_or_else(|| missing(&arn))
    }

    /// Whether the caller may see all that is known of the user, group, role or policy `arn`, if it is still there.
    pub async fn may_see(&self, caller: &Caller, noun: &str, arn: &str) -> Result<bool> {
        use Action::*;
        let actions: &[Action] = match noun {
            "user" => {
                &[GetUser, ListAccessKeys, ListUserPolicies, ListAttachedUserPolicies, ListGroupsForUser]
            }
            "group" => &[GetGroup, ListGroupPolicies, ListAttachedGroupPolicies],
            "role" => &[GetRole, ListRolePolicies, ListAttachedRolePolicies],
            "policy" => &[GetPolicy, ListPolicyVersions],
            _ => return Ok(false),
        };
        let wanted = arn.to_owned();
        let tags = match self.store.read(move |tx| entity::by_arn(tx, &wanted)).await? {
            Some(entity) => self.directory.entity_protection(&entity).await?.tags,
            None => Default::default(),
        };
        let protection = Protection { policy: None, tags };
        let target = Target { arn, account: caller.account(), protections: &[&protection], facts: &|_| None };
        Ok(actions.iter().all(|it| self.authorizer.decide(caller, *it, &target) == Decision::Allowed))
    }

    fn authorize_iam(
        &self,
        caller: &Caller,
        action: Action,
        arn: &str,
        protection: &Protection,
        policy_arn: Option<&str>,
    ) -> Result<()> {
        caller.refuse_vended()?;
        let facts = |key: &Key| policy_arn.filter(|_| *key == Key::PolicyArn).map(Value::Text);
        let target = Target { arn, account: caller.account(), protections: &[protection], facts: &facts };
        let verdict = enforce(self.authorizer.decide(caller, action, &target), caller, action, true);
        audit::note_check(caller.arn(), action, verdict.is_ok(), || (arn.into(), None));
        verdict
    }

    /// Another account's managed policy is never found.
    async fn find_entity(&self, caller: &Caller, name: EntityName<'_>) -> Result<Option<Entity>> {
        let (account, kind) = (caller.account().to_owned(), name.kind());
        match name {
            EntityName::Caller if caller.entity().kind == EntityKind::Role => {
                Err(Error::Invalid("The session of a role must name a user".into()))
            }
            EntityName::Caller => Ok(Some(caller.entity().clone())),
            EntityName::User(name) | EntityName::Group(name) | EntityName::Role(name) => {
                let name = name.to_owned();
                self.store.read(move |tx| entity::by_name(tx, &account, kind, &name)).await
            }
            EntityName::Policy(arn) => {
                let arn = arn.to_owned();
                let found = self.store.read(move |tx| entity::by_arn(tx, &arn)).await?;
                Ok(found.filter(|it| it.kind == kind && (it.account == account || it.account == BUILT_IN)))
            }
        }
    }

    /// Runs `body` on the entity as it is now, while nothing else can change it.
    async fn change_entity<T, F>(&self, change: Change, entity: Entity, mut body: F) -> Result<T>
    where
        F: FnMut(&mut Tx, Entity) -> Result<T> + Send + 'static,
        T: Send + 'static,
    {
        if entity.account == BUILT_IN {
            return Err(Error::Denied(format!("{} is built in, and cannot be changed", entity.arn())));
        }
        self.directory
            .write_one(change, move |tx| match entity::lock(tx, &entity.id)? {
                Some(held) => body(tx, held),
                None => Err(missing(&entity.arn())),
            })
            .await
    }

    /// Whether the caller may do `action` to the entity, which need not exist.
    pub async fn may_manage(&self, caller: &Caller, action: Action, name: EntityName<'_>) -> bool {
        Error::is_allowed(
            &audit::as_read(self.authorized_entity(caller, &[(name.kind(), action)], name)).await,
        )
    }
}

impl<'a> EntityName<'a> {
    /// The name of a group or a role, or else of a user.
    pub fn of(entity: &'a Entity) -> Self {
        match entity.kind {
            EntityKind::Group => Self::Group(&entity.name),
            EntityKind::Role => Self::Role(&entity.name),
            _ => Self::User(&entity.name),
        }
    }

    fn kind(self) -> EntityKind {
        match self {
            Self::Caller | Self::User(_) => EntityKind::User,
            Self::Group(_) => EntityKind::Group,
            Self::Role(_) => EntityKind::Role,
            Self::Policy(_) => EntityKind::Policy,
        }
    }

    /// The ARN that it would have without a path.
    fn arn(self, caller: &Caller) -> String {
        match self {
            Self::Caller => caller.principal().into(),
            Self::Policy(arn) => arn.into(),
            Self::User(name) | Self::Group(name) | Self::Role(name) => {
                Entity::new(String::new(), caller.account(), self.kind(), name, 0).arn()
            }
        }
    }
}

fn pick(actions: Actions<'_>, kind: EntityKind) -> Result<Action> {
    let action = actions.iter().find(|(it, _)| *it == kind).map(|(_, action)| *action);
    action.ok_or_else(|| Error::Invalid(format!("This cannot be done to a {}", kind.as_str())))
}

fn missing(arn: &str) -> Error {
    Error::NotFound(format!("{arn} does not exist"))
}

/// Refuses an entity that has more than `most` texts of a family.
fn check_count(tx: &mut Tx, entity: &Entity, family: Family, most: u64, what: &str) -> Result<()> {
    check_limit(text::count(tx, &entity.id, family)?, most, entity, what)
}

fn check_limit(count: u64, most: u64, entity: &Entity, what: &str) -> Result<()> {
    if count > most {
        return Err(Error::TooLarge(format!("{} can have at most {most} {what}", entity.arn())));
    }
    Ok(())
}

pub(super) fn is_name_symbol(symbol: char) -> bool {
    symbol.is_ascii_alphanumeric() || "_+=,.@-".contains(symbol)
}

/// AWS's rule for the names of entities, inline policies and sessions.
pub(super) fn check_name(what: &str, name: &str, most: usize) -> Result<()> {
    if (1..=most).contains(&name.len()) && name.chars().all(is_name_symbol) {
        return Ok(());
    }
    Err(Error::Invalid(format!(
        "Invalid {what} name: it must be 1 to {most} letters, digits or any of _+=,.@-"
    )))
}
