//! Bearer tokens and temporary credentials. They say who their holder is and never what it may do, so
//! each use is judged by the keys and policies of that moment.

use std::sync::Arc;
use std::time::Duration;

use auth::Secret;
use auth::policy::{Kind, Policy};
use auth::token::{self, Credentials, Purpose};
use records::{AuthFailure, Error, Result};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::sign_in::SignIn;
use crate::caller::{Resolved, Session};
use crate::{Caller, Origin, Permit, Sessions};

/// What a token says. Tokens outlive a release, so a field's short name must keep its meaning.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Claims {
    /// The id of a root, user or role.
    #[serde(rename = "p")]
    pub principal: String,
    /// The id and fingerprint of the access key that the token descends from, and dies with.
    #[serde(rename = "k", skip_serializing_if = "Option::is_none")]
    pub key: Option<(String, u64)>,
    #[serde(rename = "s", skip_serializing_if = "Option::is_none")]
    pub session: Option<SessionClaims>,
    /// The one table whose files the token opens, if it was vended.
    #[serde(rename = "t", skip_serializing_if = "Option::is_none")]
    pub table: Option<Uuid>,
    /// The sign-in that the token descends from, and ends with.
    #[serde(rename = "c", skip_serializing_if = "Option::is_none")]
    pub sign_in: Option<SignIn>,
    /// The id of the user or root that signed in, in a session of a role that descends from a sign-in.
    #[serde(rename = "u", skip_serializing_if = "Option::is_none")]
    pub signed_in_as: Option<String>,
}

impl Claims {
    /// The principal under which the end of `sign_in` is recorded.
    pub(super) fn signed_in_as(&self) -> &str {
        self.signed_in_as.as_deref().unwrap_or(&self.principal)
    }
}

/// A session of a role.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct SessionClaims {
    #[serde(rename = "n")]
    pub name: String,
    #[serde(rename = "i")]
    pub issued_at: i64,
    #[serde(rename = "e")]
    pub expires_at: i64,
    #[serde(rename = "p", skip_serializing_if = "Option::is_none")]
    pub policy: Option<String>,
    /// The ids of managed policies that narrow the session.
    #[serde(rename = "m", default, skip_serializing_if = "Vec::is_empty")]
    pub managed: Vec<String>,
}

/// A token for the `Authorization: Bearer` header.
#[derive(Debug)]
pub struct BearerToken {
    pub token: Secret,
    pub lifetime: Duration,
}

impl Sessions {
    /// Credentials for the files of one table, with whatever rights the caller has at each use. They do
    /// not outlast the session of a role.
    pub fn vend(&self, caller: &Caller, table: &Permit) -> Result<Credentials> {
        caller.refuse_vended()?;
        let claims = Claims { table: Some(table.id), ..caller.0.claims.clone() };
        let session_end = claims.session.as_ref().map_or(i64::MAX, |session| session.expires_at);
        self.credentials(&claims, self.clock.after(self.credential_lifetime).min(session_end))
    }

    /// A bearer token for a caller that holds an access key, or an earlier token made from one.
    pub fn issue_bearer_token(&self, caller: &Caller) -> Result<BearerToken> {
        self.bearer_token(caller, &caller.0.claims)
    }

    pub(super) fn bearer_token(&self, caller: &Caller, claims: &Claims) -> Result<BearerToken> {
        caller.refuse_vended()?;
        if caller.0.claims.session.is_some() {
            return Err(Error::Denied("The session of a role cannot be traded for a bearer token".into()));
        }
        let lifetime = self.credential_lifetime;
        let sealed = self.tokens.seal(Purpose::Bearer, claims, self.clock.after(lifetime), nonce());
        Ok(BearerToken { token: sealed.map_err(unsealable)?, lifetime })
    }

    pub(super) fn credentials(&self, claims: &Claims, expires_at: i64) -> Result<Credentials> {
        self.tokens.credentials(claims, expires_at, nonce()).map_err(unsealable)
    }

    /// The claims of a genuine token whose key is still active.
    pub(super) async fn open_token(&self, purpose: Purpose, token: &str) -> Result<Claims> {
        let claims: Claims = match self.tokens.open(purpose, token, self.clock.now()) {
            Ok(opened) => opened.claims,
            Err(token::Error::Expired) => return Err(AuthFailure::ExpiredToken.into()),
            Err(error) => return Err(AuthFailure::InvalidToken(error.to_string()).into()),
        };
        if let Some((id, fingerprint)) = &claims.key
            && self.directory.active_key(id).await?.is_none_or(|key| key.fingerprint != *fingerprint)
        {
            return Err(AuthFailure::InvalidToken("the key that it was made from is revoked".into()).into());
        }
        if let Some(sign_in) = claims.sign_in {
            Box::pin(self.check_sign_in(&claims, sign_in)).await?;
        }
        Ok(claims)
    }

    /// Looks up what `claims` name.
    pub(super) async fn resolve(
        &self,
        claims: Claims,
        origin: Origin,
        region: Option<&str>,
    ) -> Result<Caller> {
        let gone = || AuthFailure::InvalidToken("its user or role no longer exists".into());
        let identity = self.directory.identity(&claims.principal).await?.ok_or_else(gone)?;
        let session = match &claims.session {
            Some(it) => Some(Session::new(&identity.entity, &it.name, self.session_policies(it).await?)),
            None => None,
        };
        let signed_region = region.map(Into::into);
        Ok(Caller(Arc::new(Resolved { claims, identity, session, origin, signed_region })))
    }

    async fn session_policies(&self, session: &SessionClaims) -> Result<Option<Vec<Arc<Policy>>>> {
        let inline = session.policy.iter().map(|text| self.directory.compile(text, Kind::Identity));
        let mut policies = inline.collect::<Result<Vec<_>>>()?;
        for id in &session.managed {
            // It may have held a Deny, so the session cannot go on without it.
            let gone = || AuthFailure::InvalidToken("one of its session policies was deleted".into());
            policies.push(self.directory.managed_policy(id).await?.ok_or_else(gone)?);
        }
        Ok((!policies.is_empty()).then_some(policies))
    }
}

impl Caller {
    /// Vended credentials are for object calls alone. Above all, they cannot get others.
    pub fn refuse_vended(&self) -> Result<()> {
        match self.0.claims.table {
            Some(_) => Err(Error::Denied("These credentials open only the files of one table".into())),
            None => Ok(()),
        }
    }
}

pub(super) fn nonce() -> u64 {
    Uuid::new_v4().as_u64_pair().1
}

pub(super) fn unsealable(error: token::Error) -> Error {
    Error::TooLarge(format!("No token can be made: {error}"))
}
