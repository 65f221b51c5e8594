//! A person's sign-in: a bearer token that can be ended before it expires.
//!
//! Only a sign-out is recorded, so that signing in works on a full disk. The record is needed until the
//! sign-in would have expired, since no token that descends from it outlasts that.

use records::log::Verb;
use records::{AuthFailure, Error, Result, audit};
use serde::{Deserialize, Serialize};
use store::Tx;
use uuid::Uuid;

use super::tokens::Claims;
use crate::stored::text::{self, Family};
use crate::{BearerToken, Caller, Sessions};

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(crate) struct SignIn {
    #[serde(rename = "i")]
    id: Uuid,
    #[serde(rename = "b", default)]
    began_at: i64,
    #[serde(rename = "e")]
    pub expires_at: i64,
}

impl Sessions {
    /// A bearer token that [`Self::sign_out`] can end, for a caller that holds an access key.
    pub fn sign_in(&self, caller: &Caller) -> Result<BearerToken> {
        let sign_in = Some(self.new_sign_in(self.clock.after(self.credential_lifetime)));
        self.bearer_token(caller, &Claims { sign_in, ..caller.0.claims.clone() })
    }

    pub(super) fn new_sign_in(&self, expires_at: i64) -> SignIn {
        SignIn { id: Uuid::new_v4(), began_at: self.clock.now(), expires_at }
    }

    /// A word that all nodes of this server share, and no other server. Browsers do not keep cookies apart by port.
    pub fn server_mark(&self) -> String {
        self.tokens.session_key("server").0.to_lowercase().split_off(12)
    }

    /// Ends the caller's sign-in on every node, with the tokens, sessions and vended credentials made from it.
    pub async fn sign_out(&self, caller: &Caller) -> Result<()> {
        let Some(SignIn { id, expires_at, .. }) = caller.0.claims.sign_in else { return Ok(()) };
        let (principal, now) = (caller.0.claims.signed_in_as().to_owned(), self.clock.now());
        let record = move |tx: &mut Tx| {
            text::remove_older(tx, &principal, Family::SignedOut, now)?;
            text::set(tx, &principal, Family::SignedOut, &id.to_string(), "", expires_at)
        };
        audit::note(|notes| notes.principal = Some(caller.arn().into()));
        self.directory.write_one(caller.entity().change(caller.author(), Verb::SignOut), record).await
    }

    pub(super) async fn check_sign_in(&self, claims: &Claims, sign_in: SignIn) -> Result<()> {
        if self.clock.now() >= sign_in.expires_at {
            return Err(AuthFailure::ExpiredToken.into());
        }
        let (principal, key) = (claims.signed_in_as().to_owned(), claims.key.clone());
        let is_ended = move |tx: &mut Tx| {
            let paused =
                key.as_ref().map(|(id, _)| text::get(tx, &principal, Family::Deactivated, id)).transpose()?;
            Ok::<_, Error>(
                paused.flatten().is_some_and(|it| it.created_at >= sign_in.began_at)
                    || text::get(tx, &principal, Family::SignedOut, &sign_in.id.to_string())?.is_some(),
            )
        };
        match self.store.read(is_ended).await? {
            true => Err(AuthFailure::InvalidToken("its holder has signed out".into()).into()),
            false => Ok(()),
        }
    }
}
