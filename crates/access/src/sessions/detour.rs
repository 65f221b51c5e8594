//! A person's sign-in at an OpenID Connect issuer: the authorization code flow, with PKCE.
//!
//! The browser carries what is needed between the two steps, so the second may reach another node.

use auth::Secret;
use auth::sigv4::sha256;
use auth::token::Purpose;
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use records::{AuthFailure, Error, Result};
use serde::{Deserialize, Serialize};
use std::time::Duration;

use super::issuer::{self, Issuer, OidcClient};
use super::tokens::{Claims, SessionClaims, nonce, unsealable};
use crate::{BearerToken, Origin, Sessions, vault};

/// How long a person may take at the issuer.
const LIFETIME: Duration = Duration::from_secs(900);
/// The claims that name a person better than their subject does.
const NAMES: [&str; 2] = ["email", "preferred_username"];

/// A sign-in that has begun.
pub struct Detour {
    /// Where the browser goes.
    pub url: String,
    /// What it must bring back, and keep from all others.
    pub ticket: BearerToken,
}

#[derive(Serialize, Deserialize)]
struct Ticket {
    issuer: String,
    state: String,
    nonce: String,
    verifier: String,
    redirect_uri: String,
    next: String,
}

/// The issuer's answer to a code.
#[derive(Deserialize)]
struct Redeemed {
    id_token: Option<String>,
    error: Option<String>,
    error_description: Option<String>,
}

impl Sessions {
    /// The issuers at which people can sign in, without their schemes.
    pub fn sign_in_issuers(&self) -> impl Iterator<Item = &str> {
        self.issuers.iter().filter(|it| it.settings.client.is_some()).map(|it| &*it.name)
    }

    /// Begins a sign-in at one of those, which sends the browser back to `redirect_uri`. `next` is given back at the end.
    pub async fn begin_sign_in(&self, name: &str, redirect_uri: &str, next: &str) -> Result<Detour> {
        let (issuer, client) = self.client_at(name)?;
        let ticket = Ticket {
            issuer: name.into(),
            state: random_text()?,
            nonce: random_text()?,
            verifier: random_text()?,
            redirect_uri: redirect_uri.into(),
            next: next.into(),
        };
        let parameters = [
            ("response_type", "code"),
            ("scope", "openid profile email"),
            ("client_id", &client.id),
            ("redirect_uri", redirect_uri),
            ("state", &ticket.state),
            ("nonce", &ticket.nonce),
            ("code_challenge_method", "S256"),
            ("code_challenge", &URL_SAFE_NO_PAD.encode(sha256(ticket.verifier.as_bytes()))),
        ];
        let page = issuer.endpoints(&self.clock).await?.authorization_endpoint;
        let url = reqwest::Url::parse_with_params(&page, parameters).map_err(|cause| {
            Error::Unavailable(format!("The issuer's page to sign in at is no URL: {cause}"))
        })?;
        let token = self
            .tokens
            .seal(Purpose::Detour, &ticket, self.clock.after(LIFETIME), nonce())
            .map_err(unsealable)?;
        Ok(Detour { url: url.into(), ticket: BearerToken { token, lifetime: LIFETIME } })
    }

    /// Ends it with what the browser brought back. Gives a session of the person's role, and `next`.
    pub async fn end_sign_in(
        &self,
        ticket: &str,
        [state, code]: [&str; 2],
        origin: Origin,
    ) -> Result<(BearerToken, String)> {
        let ticket =
            self.tokens.open::<Ticket>(Purpose::Detour, ticket, self.clock.now()).ok().map(|it| it.claims);
        let ticket = ticket.filter(|it| Secret::from(it.state.clone()).matches(state)).ok_or_else(|| {
            Error::Denied(
                "This sign-in was not begun in this browser, or took too long: begin it again".into(),
            )
        })?;
        let (issuer, client) = self.client_at(&ticket.issuer)?;
        let token = self.redeem(issuer, client, &ticket, code).await?;
        let identity = issuer.verify(&token, std::slice::from_ref(&client.id), &self.clock).await?;
        if identity.claims.get("nonce").is_none_or(|it| *it != [&*ticket.nonce]) {
            return Err(AuthFailure::InvalidToken("it is of another sign-in".into()).into());
        }
        let names =
            NAMES.iter().filter_map(|name| identity.claims.get(*name)?.first()).filter(|it| !it.is_empty());
        let names = Vec::from_iter(names.chain([&identity.subject]));
        let (role, name) = self.role_of(issuer, &identity, &names, origin).await?;
        let lifetime = self.credential_lifetime.min(Duration::from_secs(role.entity.max_session.into()));
        let (issued_at, expires_at) = (self.clock.now(), self.clock.after(lifetime));
        let claims = Claims {
            principal: role.entity.id.clone(),
            session: Some(SessionClaims { name, issued_at, expires_at, policy: None, managed: vec![] }),
            sign_in: Some(self.new_sign_in(expires_at)),
            ..Claims::default()
        };
        let token = self.tokens.seal(Purpose::Bearer, &claims, expires_at, nonce()).map_err(unsealable)?;
        Ok((BearerToken { token, lifetime }, ticket.next))
    }

    fn client_at(&self, name: &str) -> Result<(&Issuer, &OidcClient)> {
        let issuer = self.issuers.iter().find(|it| it.name == name);
        issuer
            .and_then(|it| Some((it, it.settings.client.as_ref()?)))
            .ok_or_else(|| Error::NotFound("This server has no such issuer to sign in at".into()))
    }

    /// Trades a code for the ID token.
    async fn redeem(
        &self,
        issuer: &Issuer,
        client: &OidcClient,
        ticket: &Ticket,
        code: &str,
    ) -> Result<String> {
        let mut request = issuer.client.post(issuer.endpoints(&self.clock).await?.token_endpoint);
        if let Some(secret) = &client.secret {
            let encoded = |text: &str| String::from_iter(form_urlencoded::byte_serialize(text.as_bytes()));
            request = request.basic_auth(encoded(&client.id), Some(encoded(secret.expose())));
        }
        let fields = [
            ("grant_type", "authorization_code"),
            ("code", code),
            ("client_id", &client.id),
            ("redirect_uri", &ticket.redirect_uri),
            ("code_verifier", &ticket.verifier),
        ];
        let body = form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish();
        let request = request.header("content-type", "application/x-www-form-urlencoded").body(body);
        let answer = async { Ok(serde_json::from_slice(&issuer::read(request.send().await?).await?)?) };
        let Redeemed { id_token, error, error_description } =
            answer.await.map_err(|cause: issuer::Failure| {
                tracing::warn!(issuer = issuer.name, ?cause, "the OIDC issuer redeemed no code");
                Error::Unavailable("The OIDC issuer did not answer; the server's log says why".into())
            })?;
        let cause = error_description.or(error).unwrap_or_else(|| "it sent no ID token".into());
        id_token.ok_or_else(|| Error::Denied(format!("The OIDC issuer refused the sign-in: {cause}")))
    }
}

fn random_text() -> Result<String> {
    Ok(URL_SAFE_NO_PAD.encode(vault::random::<32>()?))
}
