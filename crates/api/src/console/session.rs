//! A person's session. The cookie holds a bearer token, so a session works on every node and ends with its key.

use auth::sigv4::sha256_hex;
use axum::response::{IntoResponse, Redirect, Response};
use catalog::{Caller, Error, Result};
use http::header::{COOKIE, HOST, ORIGIN, SET_COOKIE};
use http::request::Parts;
use http::uri::Authority;

use super::{Visit, layout};
use crate::{App, authenticate};

pub(super) struct Session {
    pub caller: Caller,
    pub form_token: String,
}

#[derive(Clone, Copy)]
pub(super) enum Cookie {
    Session,
    /// Of a sign-in that waits for an issuer.
    Detour,
}

impl Cookie {
    fn name(self, app: &App) -> String {
        let kind = if let Self::Session = self { "session" } else { "detour" };
        format!("floeberg_{kind}_{}", app.catalog.sessions.server_mark())
    }

    pub fn read<'a>(self, app: &App, parts: &'a Parts) -> Option<&'a str> {
        let (lines, wanted) =
            (parts.headers.get_all(COOKIE).into_iter().filter_map(|line| line.to_str().ok()), self.name(app));
        let mut cookies =
            lines.flat_map(|line| line.split(';')).filter_map(|pair| pair.trim().split_once('='));
        cookies.find(|(name, _)| *name == wanted).map(|(_, value)| value)
    }

    /// It goes with a link from another site, but with no form from there.
    pub fn header(self, app: &App, endpoint: &str, value: &str, seconds: u64) -> String {
        let secure = if endpoint.starts_with("https:") { "; Secure" } else { "" };
        format!(
            "{}={value}; Path=/console; Max-Age={seconds}; HttpOnly; SameSite=Lax{secure}",
            self.name(app)
        )
    }
}

pub(super) async fn resume(app: &App, parts: &Parts) -> Result<Option<Session>> {
    let Some(token) = Cookie::Session.read(app, parts) else { return Ok(None) };
    match app.catalog.sessions.authenticate_bearer(token, authenticate::origin(parts)).await {
        Ok(caller) => Ok(Some(Session { caller, form_token: form_token(token) })),
        Err(Error::Unauthenticated(_)) => Ok(None),
        Err(error) => Err(error),
    }
}

pub(super) fn form_token(session_token: &str) -> String {
    sha256_hex(format!("form {session_token}").as_bytes())
}

/// Refuses a form that another origin posted. This alone guards the sign-in form, which has no token yet.
pub(super) fn check_origin(app: &App, parts: &Parts) -> Result<()> {
    let header = |name: &str| parts.headers.get(name).map(|value| value.to_str().unwrap_or_default());
    let ours = match (header("sec-fetch-site"), header(ORIGIN.as_str())) {
        (Some(site), _) => site == "same-origin",
        // Browsers send the other header only to HTTPS and to loopback.
        (None, Some(origin)) => {
            app.public_url.as_deref() == Some(origin)
                || origin.split_once("://").is_some_and(|(_, host)| Some(host) == header(HOST.as_str()))
        }
        (None, None) => true,
    };
    ours.then_some(()).ok_or_else(|| Error::Denied("This form was sent from another site".into()))
}

/// The browser forgets the token even if it could not be revoked.
pub(super) async fn sign_out(visit: &Visit) -> Response {
    let response = match visit.catalog.sessions.sign_out(&visit.caller).await {
        Ok(()) => Redirect::to("/console/sign-in").into_response(),
        Err(error) => layout::failure(None, &error),
    };
    ([(SET_COOKIE, Cookie::Session.header(&visit.app, &visit.endpoint, "", 0))], response).into_response()
}

/// The command that prints the root key. Only someone at the server's own machine is told its paths.
pub(super) fn env_command<'a>(app: &'a App, parts: &Parts) -> &'a str {
    let host = parts.headers.get(HOST).and_then(|host| Authority::try_from(host.as_bytes()).ok());
    let is_local = host.is_some_and(|it| ["127.0.0.1", "localhost", "[::1]"].contains(&it.host()))
        && app.public_url.is_none()
        && authenticate::origin(parts).address.is_some_and(|it| it.is_loopback());
    if is_local { &app.env_command } else { "floeberg env --data DIR" }
}
