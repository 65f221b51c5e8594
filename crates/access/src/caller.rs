//! An authenticated caller.

use std::net::IpAddr;
use std::sync::Arc;

use auth::policy::{Key, Policy, Requester, Value};
use records::FIRST_ACCOUNT;
use records::log::Author;

use crate::directory::{Identity, Tags};
use crate::sessions::Claims;
use crate::{Entity, EntityKind};

/// How a request arrived.
#[derive(Debug, Clone, Copy, Default)]
pub struct Origin {
    /// The address of the connection's other end.
    pub address: Option<IpAddr>,
    /// Whether the connection is encrypted.
    pub secure: bool,
}

/// Who is calling, with the policies that they had when the request arrived. Clones are cheap.
#[derive(Debug, Clone)]
pub struct Caller(pub(crate) Arc<Resolved>);

/// [`Claims`], with all that they name looked up.
#[derive(Debug)]
pub(crate) struct Resolved {
    pub claims: Claims,
    pub identity: Arc<Identity>,
    pub session: Option<Session>,
    pub origin: Origin,
    pub signed_region: Option<String>,
}

/// A session of a role.
#[derive(Debug)]
pub(crate) struct Session {
    pub arn: String,
    pub user_id: String,
    /// `None` if the session is not narrowed.
    pub policies: Option<Vec<Arc<Policy>>>,
}

impl Session {
    pub(crate) fn new(role: &Entity, name: &str, policies: Option<Vec<Arc<Policy>>>) -> Self {
        let arn = format!("arn:aws:sts::{}:assumed-role/{}/{name}", role.account, role.name);
        Self { arn, user_id: format!("{}:{name}", role.id), policies }
    }
}

impl Caller {
    /// The root of the first account, for tests and the server's own work.
    pub fn root() -> Self {
        let entity = Entity::root(FIRST_ACCOUNT, 0);
        let claims = Claims { principal: entity.id.clone(), ..Claims::default() };
        let identity =
            Arc::new(Identity { arn: entity.arn(), entity, policies: Vec::new(), tags: Tags::new() });
        let origin = Origin::default();
        Self(Arc::new(Resolved { claims, identity, session: None, origin, signed_region: None }))
    }

    /// The id of the caller's account.
    pub fn account(&self) -> &str {
        &self.entity().account
    }

    /// The ARN of the root, user or role, the same in every session.
    pub fn principal(&self) -> &str {
        &self.0.identity.arn
    }

    /// The ARN of the session if there is one, else of the principal.
    pub fn arn(&self) -> &str {
        self.0.session.as_ref().map_or(self.principal(), |session| &session.arn)
    }

    /// The caller, as the change log names it.
    pub fn author(&self) -> Author {
        Author::principal(self.arn())
    }

    /// The unique id that AWS calls `aws:userid`.
    pub fn user_id(&self) -> &str {
        self.0.session.as_ref().map_or(&self.entity().id, |session| &session.user_id)
    }

    /// The region in the request's signature, if it had one.
    pub fn signed_region(&self) -> Option<&str> {
        self.0.signed_region.as_deref()
    }

    /// Whether this is the root of the first account, who answers for the whole server.
    pub fn is_operator(&self) -> bool {
        self.is_root() && self.account() == FIRST_ACCOUNT
    }

    pub(crate) fn entity(&self) -> &Entity {
        &self.0.identity.entity
    }

    /// The id of the root, user or role, which unlike an ARN is never used again.
    pub fn principal_id(&self) -> &str {
        &self.entity().id
    }

    /// Whether this is the root of an account.
    pub fn is_root(&self) -> bool {
        self.entity().kind == EntityKind::Root
    }

    pub(crate) fn requester(&self) -> Requester<'_> {
        let session_arn = self.0.session.as_ref().map(|session| session.arn.as_str());
        Requester::Aws { account: self.account(), arn: self.principal(), session_arn }
    }

    /// The value of a condition key that is about the caller.
    pub(crate) fn fact(&self, key: &Key) -> Option<Value<'_>> {
        let kind = self.entity().kind;
        let text = match key {
            Key::PrincipalAccount => self.account(),
            Key::PrincipalArn => self.principal(),
            Key::PrincipalType if kind == EntityKind::Root => "Account",
            Key::PrincipalType if kind == EntityKind::Role => "AssumedRole",
            Key::PrincipalType => "User",
            Key::UserId => self.user_id(),
            Key::UserName if kind == EntityKind::User => &self.entity().name,
            Key::PrincipalTag(name) => self.0.identity.tags.get(name)?,
            Key::TokenIssueTime => return Some(Value::Time(self.0.claims.session.as_ref()?.issued_at)),
            _ => return None,
        };
        Some(Value::Text(text))
    }
}

impl Origin {
    /// The value of a condition key that is about how and when a request arrived.
    pub(crate) fn fact(self, key: &Key, now: impl FnOnce() -> i64) -> Option<Value<'static>> {
        match key {
            Key::CurrentTime => Some(Value::Time(now())),
            Key::EpochTime => Some(Value::Number(now() / 1000)),
            Key::SourceIp => self.address.map(Value::Address),
            Key::SecureTransport => Some(Value::Text(if self.secure { "true" } else { "false" })),
            _ => None,
        }
    }
}
