//! The OAuth2 token route: an access key, or a token that is still good, for a bearer token.

use axum::extract::Request;
use axum::response::{IntoResponse, Response};
use catalog::access::BearerToken;
use catalog::{AuthFailure, Caller, Catalog, Error, Result};
use http::StatusCode;
use http::header::{CACHE_CONTROL, CONTENT_TYPE};
use http::request::Parts;
use percent_encoding::percent_decode_str;
use serde_json::json;

use crate::authenticate::{basic, origin};
use crate::failure;
use crate::form::{self, Form};

const CLIENT_CREDENTIALS: &str = "client_credentials";
/// How Iceberg's Java client refreshes a token.
const TOKEN_EXCHANGE: &str = "urn:ietf:params:oauth:grant-type:token-exchange";

/// Answers `POST /v1/oauth/tokens`. A `scope` is ignored: a token has the rights of its key.
pub(crate) async fn handle(catalog: &Catalog, request: Request) -> Response {
    let (status, body) = match issue(catalog, request).await {
        Ok(BearerToken { token, lifetime }) => (
            StatusCode::OK,
            json!({
                "access_token": token.expose(),
                "token_type": "bearer",
                "expires_in": lifetime.as_secs(),
                "issued_token_type": "urn:ietf:params:oauth:token-type:access_token",
            }),
        ),
        Err(error) => {
            let (status, code) = classify(&error);
            failure::log("iceberg", status, &error);
            (status, json!({"error": code, "error_description": error.to_string()}))
        }
    };
    (status, [(CONTENT_TYPE, "application/json"), (CACHE_CONTROL, "no-store")], body.to_string())
        .into_response()
}

async fn issue(catalog: &Catalog, request: Request) -> Result<BearerToken> {
    let (parts, body) = request.into_parts();
    let form = Form::parse(&form::read(catalog, None, body, form::MAX_ANONYMOUS_BYTES).await?);
    let grant = form.required("grant_type")?;
    if ![CLIENT_CREDENTIALS, TOKEN_EXCHANGE].contains(&grant) {
        return Err(Error::Unsupported(format!(
            "The grant type must be {CLIENT_CREDENTIALS}, not {grant:?}"
        )));
    }
    let caller = match client(catalog, &parts, &form).await? {
        Some(caller) => caller,
        None if grant == CLIENT_CREDENTIALS => return Err(AuthFailure::Missing.into()),
        None => catalog.sessions.authenticate_bearer(form.required("subject_token")?, origin(&parts)).await?,
    };
    catalog.sessions.issue_bearer_token(&caller)
}

/// The holder of the key in the form or in HTTP Basic, if there is one.
async fn client(catalog: &Catalog, parts: &Parts, form: &Form) -> Result<Option<Caller>> {
    if let Some(secret) = form.get("client_secret") {
        let id = form.get("client_id").unwrap_or_default();
        return catalog.sessions.authenticate_key(id, secret, origin(parts)).await.map(Some);
    }
    let Some((id, secret)) = &basic(parts).transpose()? else { return Ok(None) };
    // RFC 6749 has both halves percent-encoded, and most Iceberg clients send them as they are.
    match catalog.sessions.authenticate_key(id, secret, origin(parts)).await {
        Err(Error::Unauthenticated(_)) => {
            let [id, secret] = [id, secret].map(|half| percent_decode_str(half).decode_utf8_lossy());
            catalog.sessions.authenticate_key(&id, &secret, origin(parts)).await.map(Some)
        }
        as_sent => as_sent.map(Some),
    }
}

fn classify(error: &Error) -> (StatusCode, &'static str) {
    match error {
        Error::Unauthenticated(_) => (StatusCode::UNAUTHORIZED, "invalid_client"),
        Error::Denied(_) => (StatusCode::BAD_REQUEST, "invalid_grant"),
        Error::Invalid(_) => (StatusCode::BAD_REQUEST, "invalid_request"),
        Error::Unsupported(_) => (StatusCode::BAD_REQUEST, "unsupported_grant_type"),
        Error::Overloaded(_) | Error::Unavailable(_) => {
            (StatusCode::SERVICE_UNAVAILABLE, "temporarily_unavailable")
        }
        _ => (StatusCode::INTERNAL_SERVER_ERROR, "server_error"),
    }
}
