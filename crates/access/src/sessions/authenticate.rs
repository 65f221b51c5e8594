//! From what a request carries to a [`Caller`].

use auth::sigv4::{Payload, Request, Signature, SigningKey};
use auth::token::Purpose;
use records::{AuthFailure, Result};

use super::tokens::Claims;
use crate::directory::ActiveKey;
use crate::{Caller, Origin, Sessions};

/// A signature whose key is known. Only verifying it gives the caller.
pub struct Signed {
    caller: Caller,
    signature: Signature,
    key: SigningKey,
}

impl Signed {
    /// Whose key it names, which proves nothing yet.
    pub fn claimed_principal(&self) -> &str {
        self.caller.principal()
    }

    /// Verifies an S3 request. Whoever reads its body must hold it to the [`Payload`].
    pub fn verify_s3(self, request: Request<'_>) -> Result<(Caller, Payload)> {
        Ok((self.caller, self.signature.verify_s3(request, &self.key).map_err(AuthFailure::from)?))
    }

    /// Verifies a request to any other API.
    pub fn verify_api(self, request: Request<'_>, body_sha256: &[u8; 32]) -> Result<Caller> {
        self.signature.verify_api(request, &self.key, body_sha256).map_err(AuthFailure::from)?;
        self.caller.refuse_vended()?;
        Ok(self.caller)
    }
}

impl Sessions {
    /// Checks all of a signature that can be checked without the body: its time, key and token.
    pub async fn check_signer(&self, signature: Signature, origin: Origin) -> Result<Signed> {
        signature.check_time(self.clock.now()).map_err(AuthFailure::from)?;
        let (id, scope) = (&signature.access_key_id, &signature.scope);
        let (claims, key) = if let Some(token) = &signature.session_token {
            let claims = self.open_token(Purpose::Session, token.expose()).await?;
            let (own_id, secret) = self.tokens.session_key(token.expose());
            if own_id != *id {
                return Err(AuthFailure::InvalidToken("it belongs to another access key".into()).into());
            }
            (claims, self.signing_keys.get(&secret, scope))
        } else {
            let key = self.directory.active_key(id).await?.ok_or(AuthFailure::UnknownKey)?;
            (key.claims(id), self.signing_keys.get(&key.secret, scope))
        };
        let caller = self.resolve(claims, origin, Some(&scope.region)).await?;
        Ok(Signed { caller, signature, key })
    }

    /// The holder of an access key and its secret.
    pub async fn authenticate_key(&self, id: &str, secret: &str, origin: Origin) -> Result<Caller> {
        let key = self.directory.active_key(id).await?.filter(|key| key.secret.matches(secret));
        self.resolve(key.ok_or(AuthFailure::WrongSecret)?.claims(id), origin, None).await
    }

    /// The holder of a bearer token: one of ours, or a JWT from a configured issuer.
    pub async fn authenticate_bearer(&self, token: &str, origin: Origin) -> Result<Caller> {
        if token.contains('.') {
            return Box::pin(self.authenticate_web_identity(token, origin)).await;
        }
        let claims = self.open_token(Purpose::Bearer, token).await?;
        self.resolve(claims, origin, None).await
    }
}

impl ActiveKey {
    fn claims(&self, id: &str) -> Claims {
        Claims {
            principal: self.principal.clone(),
            key: Some((id.into(), self.fingerprint)),
            ..Claims::default()
        }
    }
}
