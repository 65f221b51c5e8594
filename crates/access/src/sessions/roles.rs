//! Sessions of roles: assumed by a principal, assumed with a web identity, or implied by an OIDC bearer token.

use std::sync::Arc;

use auth::oidc::{self, WebIdentity};
use auth::policy::{Decision, Guard, Key, Kind, Policies, Request, Requester, Value, claim_name};
use auth::token::Credentials;
use records::{AuthFailure, Error, Result, audit};

use super::issuer::Issuer;
use super::tokens::{Claims, SessionClaims};
use crate::authorize::Target;
use crate::bootstrap::BUILT_IN;
use crate::caller::Session;
use crate::directory::Role;
use crate::iam::{check_name, is_name_symbol};
use crate::stored::entity;
use crate::{Action, Caller, Entity, EntityKind, Origin, Sessions};

const MIN_SECONDS: u32 = 900;
/// The default length of a session, and the longest that a session may ask for.
const HOUR_SECONDS: u32 = 3600;
const MAX_NAME_CHARS: usize = 64;
/// A session policy travels in the token. AWS allows 2,048 characters.
const MAX_POLICY_BYTES: usize = 4096;
const MAX_MANAGED_POLICIES: usize = 10;
/// The most roles of one token's claim that are tried.
const MAX_CLAIMED_ROLES: usize = 256;

/// The session that a caller asks for.
#[derive(Debug, Clone, Default)]
pub struct SessionRequest {
    pub role_arn: String,
    pub name: String,
    pub seconds: Option<u32>,
    /// With `policy_arns`, it narrows the role's rights.
    pub policy: Option<String>,
    pub policy_arns: Vec<String>,
    pub external_id: Option<String>,
}

/// A new session.
#[derive(Debug)]
pub struct RoleSession {
    pub arn: String,
    pub user_id: String,
    pub credentials: Credentials,
}

impl Sessions {
    /// Starts a session that lasts no longer than the key or the sign-in behind `caller` does.
    pub async fn assume_role(&self, caller: &Caller, request: &SessionRequest) -> Result<RoleSession> {
        caller.refuse_vended()?;
        let facts = |key: &Key| match key {
            Key::RoleSessionName => Some(Value::Text(&request.name)),
            Key::ExternalId => request.external_id.as_deref().map(Value::Text),
            _ => None,
        };
        let allows = |role: &Arc<Role>| {
            let (account, protections) = (&role.entity.account, &[&role.protection]);
            let target = Target { arn: &role.arn, account, protections, facts: &|key| facts(key) };
            self.authorizer.decide(caller, Action::AssumeRole, &target) == Decision::Allowed
        };
        let role = self.requested_role(request).await?.filter(allows);
        let subject =
            || role.as_ref().map_or(("*".into(), None), |it| (it.arn.clone(), Some(request.name.clone())));
        audit::note_check(caller.arn(), Action::AssumeRole, role.is_some(), subject);
        let role = role.ok_or_else(|| refusal(caller.arn(), Action::AssumeRole))?;
        let longest = if caller.0.session.is_some() { HOUR_SECONDS } else { role.entity.max_session };
        self.start_session(&role.entity, request, longest, &caller.0.claims).await
    }

    /// Starts a session for the holder of a token from a configured issuer.
    pub async fn assume_role_with_web_identity(
        &self,
        token: &str,
        origin: Origin,
        request: &SessionRequest,
    ) -> Result<(RoleSession, Arc<WebIdentity>)> {
        let issuer = self.issuer_of(token.trim())?;
        let identity = self.directory.web_identity(issuer, token.trim()).await?;
        let trusts = |role: &Arc<Role>| self.trusts(role, issuer, &identity, &request.name, origin);
        let Some(role) = self.requested_role(request).await?.filter(trusts) else {
            return Err(refusal(&identity.subject, Action::AssumeRoleWithWebIdentity));
        };
        Ok((
            self.start_session(&role.entity, request, role.entity.max_session, &Claims::default()).await?,
            identity,
        ))
    }

    /// The bearer of an issuer's token, as the first of its roles that trusts it.
    pub(super) async fn authenticate_web_identity(&self, token: &str, origin: Origin) -> Result<Caller> {
        let issuer = self.issuer_of(token)?;
        let identity = self.directory.web_identity(issuer, token).await?;
        let (role, name) = self.role_of(issuer, &identity, &[&identity.subject], origin).await?;
        let issued_at = identity.claims.get("iat").and_then(|it| it.first()?.parse::<i64>().ok());
        let (issued_at, expires_at) = (issued_at.unwrap_or(0).saturating_mul(1000), identity.expires_at_ms);
        let session = Some(SessionClaims { name, issued_at, expires_at, policy: None, managed: vec![] });
        self.resolve(Claims { principal: role.entity.id.clone(), session, ..Claims::default() }, origin, None)
            .await
    }

    /// The first of an identity's roles that trusts it, and the first of `names` that the role takes for its session.
    pub(super) async fn role_of(
        &self,
        issuer: &Issuer,
        identity: &WebIdentity,
        names: &[&String],
        origin: Origin,
    ) -> Result<(Arc<Role>, String)> {
        let legal = |name: &&String| {
            String::from_iter(
                name.chars().map(|it| if is_name_symbol(it) { it } else { '-' }).take(MAX_NAME_CHARS),
            )
        };
        let claimed =
            issuer.settings.role_claims.iter().filter_map(|it| identity.claims.get(&it.to_lowercase()));
        let wanted = Vec::from_iter(claimed.flatten().take(MAX_CLAIMED_ROLES).chain(&issuer.settings.role));
        for role in wanted {
            if let Some(role) = self.directory.role(role).await?
                && let Some(name) =
                    names.iter().map(legal).find(|name| self.trusts(&role, issuer, identity, name, origin))
            {
                return Ok((role, name));
            }
        }
        let who = names.first().copied().unwrap_or(&identity.subject);
        Err(Error::Denied(format!("The token of {who:?} maps to no role that trusts it")))
    }

    async fn requested_role(&self, request: &SessionRequest) -> Result<Option<Arc<Role>>> {
        Ok(self.directory.role(&request.role_arn).await?.filter(|role| role.arn == request.role_arn))
    }

    fn issuer_of(&self, token: &str) -> Result<&Issuer> {
        if self.issuers.is_empty() {
            return Err(AuthFailure::InvalidToken("this server has no OIDC issuer configured".into()).into());
        }
        let claimed = oidc::claimed_issuer(token)?;
        Ok(self.issuers.iter().find(|it| it.settings.issuer == claimed).ok_or(oidc::Error::Issuer)?)
    }

    fn trusts(&self, role: &Role, issuer: &Issuer, who: &WebIdentity, session: &str, origin: Origin) -> bool {
        let Some(trust) = &role.protection.policy else { return false };
        let own = |key: &Key| match key {
            Key::RoleSessionName => Some(Value::Text(session)),
            Key::Claim(name) => who.claims.get(claim_name(name, &issuer.name)?).map(|it| Value::List(it)),
            _ => origin.fact(key, || self.clock.now()),
        };
        let (resource, account) = (&role.arn, &role.entity.account);
        let target =
            Target { arn: resource, account, protections: &[&role.protection], facts: &|key| own(key) };
        let provider = format!("arn:aws:iam::{account}:oidc-provider/{}", issuer.name);
        let (requester, action) = (Requester::Federated(&provider), Action::AssumeRoleWithWebIdentity);
        let guards = &[Guard { policy: &trust.policy, knows_requester: true }];
        let request = Request { requester, action, resource, account, facts: &|key| target.fact(key) };
        Policies { guards, ..Policies::default() }.decide(request) == Decision::Allowed
    }

    async fn start_session(
        &self,
        role: &Entity,
        request: &SessionRequest,
        longest: u32,
        parent: &Claims,
    ) -> Result<RoleSession> {
        check_name("session", &request.name, MAX_NAME_CHARS)?;
        let seconds = request.seconds.unwrap_or(HOUR_SECONDS);
        if !(MIN_SECONDS..=longest).contains(&seconds) {
            let message = format!("This session can last {MIN_SECONDS} to {longest} seconds, not {seconds}");
            return Err(Error::Invalid(message));
        }
        if let Some(policy) = &request.policy {
            if policy.len() > MAX_POLICY_BYTES {
                return Err(Error::TooLarge(format!(
                    "A session policy has at most {MAX_POLICY_BYTES} bytes"
                )));
            }
            self.directory.accept(policy, Kind::Identity)?;
        }
        let managed = self.managed_ids(&role.account, request.policy_arns.clone()).await?;
        let (name, policy, issued_at) = (request.name.clone(), request.policy.clone(), self.clock.now());
        let signed_in_until = parent.sign_in.map_or(i64::MAX, |sign_in| sign_in.expires_at);
        let expires_at = (issued_at + i64::from(seconds) * 1000).min(signed_in_until);
        let session = Some(SessionClaims { name, issued_at, expires_at, policy, managed });
        let claims = Claims {
            principal: role.id.clone(),
            key: parent.key.clone(),
            sign_in: parent.sign_in,
            signed_in_as: parent.sign_in.map(|_| parent.signed_in_as().into()),
            session,
            table: None,
        };
        let Session { arn, user_id, .. } = Session::new(role, &request.name, None);
        Ok(RoleSession { arn, user_id, credentials: self.credentials(&claims, expires_at)? })
    }

    async fn managed_ids(&self, account: &str, arns: Vec<String>) -> Result<Vec<String>> {
        if arns.len() > MAX_MANAGED_POLICIES {
            return Err(Error::TooLarge(format!(
                "A session has at most {MAX_MANAGED_POLICIES} managed policies"
            )));
        }
        let account = account.to_owned();
        let usable =
            move |it: &Entity| it.kind == EntityKind::Policy && [&account, BUILT_IN].contains(&&*it.account);
        let find = move |tx: &mut store::Tx, arn: &String| match entity::by_arn(tx, arn)?.filter(&usable) {
            Some(policy) => Ok(policy.id),
            None => Err(Error::Invalid(format!("The role's account has no managed policy {arn}"))),
        };
        self.store.read(move |tx| arns.iter().map(|arn| find(tx, arn)).collect()).await
    }
}

/// The same whether or not the role exists.
fn refusal(who: &str, action: Action) -> Error {
    Error::Denied(format!("{who} is not authorized to perform {action} on that role"))
}
