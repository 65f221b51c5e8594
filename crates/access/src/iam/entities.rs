//! Creating, reading and deleting users, groups, roles and managed policies.

use auth::policy::{Kind, Policy};
use records::log::Verb;
use records::{Error, Page, Paging, Result, table};
use store::Tx;

use super::{EntityName, check_name, pick, tags};
use crate::EntityKind::{self, Group, Policy as Managed, Role, User};
use crate::bootstrap::BUILT_IN;
use crate::directory::{DOCUMENT, PRINCIPALS, Protection, bind};
use crate::stored::text::{self, Family};
use crate::stored::{entity, key, link};
use crate::{Action, Caller, Entity, Iam, Text, vault};

const MAX_PATH_BYTES: usize = 512;
const MAX_DESCRIPTION_CHARS: usize = 1000;
const SESSION_SECONDS: std::ops::RangeInclusive<u32> = 3600..=43_200;

/// A user, group, role or managed policy to create.
#[derive(Debug, Clone, Default)]
pub struct NewEntity {
    pub name: String,
    pub path: Option<String>,
    pub description: Option<String>,
    /// A role's trust policy, or a managed policy's first version.
    pub document: Option<String>,
    /// A role's longest session, in seconds.
    pub max_session: Option<u32>,
    pub tags: Vec<(String, String)>,
}

/// An entity, with what IAM shows beside it.
#[derive(Debug, Clone)]
pub struct Described {
    pub entity: Entity,
    pub trust_policy: Option<String>,
    pub tags: Vec<Text>,
    /// A group's members, or those of the caller's account to which a managed policy is attached.
    pub holders: Vec<Entity>,
}

/// Whose entities a listing shows. Only managed policies can be built in.
#[derive(Debug, Clone, Copy)]
pub enum Scope {
    All,
    Own,
    BuiltIn,
}

impl Iam {
    /// Makes an entity in the caller's account.
    pub async fn create_entity(
        &self,
        caller: &Caller,
        kind: EntityKind,
        new: NewEntity,
    ) -> Result<Described> {
        use Action::{CreateGroup, CreatePolicy, CreateRole, CreateUser};
        let actions = [(User, CreateUser), (Group, CreateGroup), (Role, CreateRole), (Managed, CreatePolicy)];
        let entity = new.entity(caller.account(), kind, self.clock.now())?;
        let authorize =
            |action| self.authorize_iam(caller, action, &entity.arn(), &Protection::default(), None);
        authorize(pick(&actions, kind)?)?;
        if !new.tags.is_empty() {
            authorize(pick(tags::TAG, kind)?)?;
        }
        let document = new.document.unwrap_or_default();
        let policy = match kind {
            Role => Some(self.directory.accept(&document, Kind::Trust)?),
            Managed => Some(self.directory.accept(&document, Kind::Identity)?),
            _ => None,
        };
        let change = entity.change(caller.author(), Verb::Create);
        self.directory
            .write_one(change, move |tx| {
                let now = entity.created_at;
                if !entity::insert(tx, &entity)? {
                    return Err(Error::Exists(format!(
                        "A {} named {} already exists",
                        kind.as_str(),
                        entity.name
                    )));
                }
                if matches!(kind, User | Role) {
                    table::disown(tx, &entity.arn())?;
                }
                match &policy {
                    Some((document, policy)) if kind == Role => {
                        set_trust(tx, &entity, document, policy, now)?
                    }
                    Some((document, _)) => {
                        text::set(tx, &entity.id, Family::Version, &text::version_name(1), document, now)?
                    }
                    None => {}
                }
                tags::set(tx, &entity, &new.tags, now)?;
                describe(tx, entity.clone(), &entity.account)
            })
            .await
    }

    /// Reads an entity.
    pub async fn get_entity(&self, caller: &Caller, name: EntityName<'_>) -> Result<Described> {
        use Action::{GetGroup, GetPolicy, GetRole, GetUser};
        let actions = [(User, GetUser), (Group, GetGroup), (Role, GetRole), (Managed, GetPolicy)];
        let (entity, account) =
            (self.authorized_entity(caller, &actions, name).await?, caller.account().to_owned());
        self.store.scan(move |tx| describe(tx, entity.clone(), &account)).await
    }

    /// The entities of one kind whose paths start with `path`, by name.
    pub async fn list_entities(
        &self,
        caller: &Caller,
        (kind, scope): (EntityKind, Scope),
        path: &str,
        paging: Paging,
    ) -> Result<Page<Described>> {
        use Action::{ListGroups, ListPolicies, ListRoles, ListUsers};
        let actions = [(User, ListUsers), (Group, ListGroups), (Role, ListRoles), (Managed, ListPolicies)];
        let (account, path) = (caller.account().to_owned(), path.to_owned());
        let arn = format!("arn:aws:iam::{account}:{}{path}", kind.as_str());
        self.authorize_iam(caller, pick(&actions, kind)?, &arn, &Protection::default(), None)?;
        check_path(&path)?;
        self.store
            .scan(move |tx| {
                let accounts = match scope {
                    Scope::All => [&account, BUILT_IN],
                    Scope::Own => [&*account; 2],
                    Scope::BuiltIn => [BUILT_IN; 2],
                };
                let Page { items, next } = entity::list(tx, accounts, kind, &path, &paging)?;
                let items = items.into_iter().map(|it| describe(tx, it, &account)).collect::<Result<_>>()?;
                Ok(Page { items, next })
            })
            .await
    }

    /// Deletes an entity. As on AWS, its keys, policies and memberships must go first.
    pub async fn delete_entity(&self, caller: &Caller, name: EntityName<'_>) -> Result<()> {
        use Action::{DeleteGroup, DeletePolicy, DeleteRole, DeleteUser};
        let actions = [(User, DeleteUser), (Group, DeleteGroup), (Role, DeleteRole), (Managed, DeletePolicy)];
        let entity = self.authorized_entity(caller, &actions, name).await?;
        let change = entity.change(caller.author(), Verb::Delete);
        self.change_entity(change, entity, |tx, entity| match dependents(tx, &entity)? {
            Some(what) => Err(Error::NotEmpty(format!("{} still has {what}", entity.arn()))),
            None => entity::delete(tx, &entity.id),
        })
        .await
    }

    /// Changes a role's description, its longest session, or both.
    pub async fn update_role(
        &self,
        caller: &Caller,
        name: &str,
        description: Option<String>,
        max_session: Option<u32>,
    ) -> Result<()> {
        let role =
            self.authorized_entity(caller, &[(Role, Action::UpdateRole)], EntityName::Role(name)).await?;
        let change = role.change(caller.author(), Verb::Update);
        self.change_entity(change, role, move |tx, mut role| {
            amend(&mut role, description.as_deref(), max_session)?;
            entity::update(tx, &role)
        })
        .await
    }

    /// Replaces the policy that says who may assume a role.
    pub async fn put_trust_policy(&self, caller: &Caller, name: &str, document: &str) -> Result<()> {
        let actions = [(Role, Action::UpdateAssumeRolePolicy)];
        let role = self.authorized_entity(caller, &actions, EntityName::Role(name)).await?;
        let (document, policy) = self.directory.accept(document, Kind::Trust)?;
        let now = self.clock.now();
        let change = role.change(caller.author(), Verb::PutPolicy).with("trust", true);
        self.change_entity(change, role, move |tx, role| set_trust(tx, &role, &document, &policy, now)).await
    }
}

impl NewEntity {
    fn entity(&self, account: &str, kind: EntityKind, now: i64) -> Result<Entity> {
        let (prefix, longest_name) = match kind {
            User | EntityKind::Root => ("AIDA", 64),
            Role => ("AROA", 64),
            Group => ("AGPA", 128),
            Managed => ("ANPA", 128),
        };
        check_name(kind.as_str(), &self.name, longest_name)?;
        let mut entity = Entity::new(vault::new_id(prefix)?, account, kind, &self.name, now);
        if let Some(path) = &self.path {
            check_path(path)?;
            if !path.ends_with('/') {
                return Err(Error::Invalid("A path must end with a slash".into()));
            }
            entity.path.clone_from(path);
        }
        amend(&mut entity, self.description.as_deref(), self.max_session)?;
        Ok(entity)
    }
}

fn check_path(path: &str) -> Result<()> {
    if path.starts_with('/') && path.len() <= MAX_PATH_BYTES && path.bytes().all(|it| it.is_ascii_graphic()) {
        return Ok(());
    }
    let rule = format!("start with a slash, and be at most {MAX_PATH_BYTES} visible ASCII characters");
    Err(Error::Invalid(format!("A path must {rule}")))
}

fn amend(entity: &mut Entity, description: Option<&str>, max_session: Option<u32>) -> Result<()> {
    if let Some(description) = description {
        let unprintable = |it: char| it.is_control() && !it.is_ascii_whitespace();
        if description.chars().count() > MAX_DESCRIPTION_CHARS || description.contains(unprintable) {
            let message = format!("A description is at most {MAX_DESCRIPTION_CHARS} printable characters");
            return Err(Error::Invalid(message));
        }
        entity.description = description.into();
    }
    if let Some(seconds) = max_session {
        if !SESSION_SECONDS.contains(&seconds) {
            let (least, most) = SESSION_SECONDS.into_inner();
            return Err(Error::Invalid(format!("A role's longest session is {least} to {most} seconds")));
        }
        entity.max_session = seconds;
    }
    Ok(())
}

fn set_trust(tx: &mut Tx, role: &Entity, document: &str, policy: &Policy, now: i64) -> Result<()> {
    let principals = bind(tx, policy)?;
    text::set(tx, &role.id, Family::Trust, PRINCIPALS, &principals, now)?;
    text::set(tx, &role.id, Family::Trust, DOCUMENT, document, now)
}

fn describe(tx: &mut Tx, entity: Entity, account: &str) -> Result<Described> {
    Ok(Described {
        trust_policy: text::get(tx, &entity.id, Family::Trust, DOCUMENT)?.map(|it| it.value),
        tags: text::all(tx, &entity.id, Family::Tag)?,
        holders: link::holders(tx, &entity.id, account)?,
        entity,
    })
}

/// Names what keeps an entity from being deleted.
fn dependents(tx: &mut Tx, entity: &Entity) -> Result<Option<&'static str>> {
    let id = &entity.id;
    let holders = if entity.kind == Group { "members" } else { "attachments" };
    let checks = [
        (!key::of(tx, id)?.is_empty(), "access keys"),
        (text::count(tx, id, Family::Inline)? > 0, "inline policies"),
        (!link::targets(tx, id, Managed)?.is_empty(), "attached policies"),
        (!link::targets(tx, id, Group)?.is_empty(), "memberships of groups"),
        (!link::holders(tx, id, &entity.account)?.is_empty(), holders),
        (text::count(tx, id, Family::Version)? > 1, "versions other than its default"),
    ];
    Ok(checks.into_iter().find_map(|(applies, what)| applies.then_some(what)))
}
