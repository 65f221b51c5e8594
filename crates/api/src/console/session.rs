//! Signing in. The cookie holds a bearer token, so a session works on every node and ends with its key.

use auth::Secret;
use auth::sigv4::sha256_hex;
use axum::body::Body;
use axum::response::{IntoResponse, Redirect, Response};
use catalog::{Caller, Catalog, Error, Result};
use http::header::{COOKIE, HOST, ORIGIN, SET_COOKIE};
use http::request::Parts;
use maud::html;

use super::layout::{self, Page};
use super::{Visit, links, widgets};
use crate::form::{self, Form};
use crate::{App, authenticate};

const COOKIE_NAME: &str = "floeberg_session";

/// The caller whose cookie this is, and the token for its forms.
pub(super) async fn resume(catalog: &Catalog, parts: &Parts) -> Result<Option<(Caller, String)>> {
    let lines = parts.headers.get_all(COOKIE).into_iter().filter_map(|line| line.to_str().ok());
    let mut cookies = lines.flat_map(|line| line.split(';')).filter_map(|pair| pair.trim().split_once('='));
    let Some((_, token)) = cookies.find(|(name, _)| *name == COOKIE_NAME) else { return Ok(None) };
    match catalog.sessions.authenticate_bearer(token, authenticate::origin(parts)).await {
        Ok(caller) => Ok(Some((caller, sha256_hex(format!("form {token}").as_bytes())))),
        Err(Error::Unauthenticated(_)) => Ok(None),
        Err(error) => Err(error),
    }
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

pub(super) fn check_form_token(visit: &Visit) -> Result<()> {
    let genuine = Secret::from(visit.form_token.clone()).matches(visit.form.get("token").unwrap_or_default());
    genuine
        .then_some(())
        .ok_or_else(|| Error::Denied("This form is not from your session: load its page again".into()))
}

pub(super) fn to_sign_in(parts: &Parts) -> Response {
    let back = parts.uri.path_and_query().map_or("", |it| it.as_str());
    Redirect::to(&format!("/console/sign-in?next={}", links::encoded(back))).into_response()
}

pub(super) async fn sign_in(app: &App, parts: &Parts, body: Body) -> Result<Response> {
    let form = Form::parse(&form::read(&app.catalog, None, body, form::MAX_ANONYMOUS_BYTES).await?);
    let (key, secret) = (form.required("key")?.trim(), form.required("secret")?.trim());
    let caller = match app.catalog.sessions.authenticate_key(key, secret, authenticate::origin(parts)).await {
        Ok(caller) => caller,
        Err(error) => return Ok(sign_in_page(&form, Some(&error))),
    };
    let issued = app.catalog.sessions.sign_in(&caller)?;
    let cookie = cookie(&app.endpoint(parts)?, issued.token.expose(), issued.lifetime.as_secs());
    let is_page = |next: &&str| {
        next.starts_with("/console/")
            && !next.starts_with("/console/sign-")
            && next.bytes().all(|it| it.is_ascii_graphic())
    };
    let next = form.get("next").filter(is_page).unwrap_or(links::HOME);
    Ok(([(SET_COOKIE, cookie)], Redirect::to(next)).into_response())
}

/// The browser forgets the token even if it could not be revoked.
pub(super) async fn sign_out(visit: &Visit<'_>) -> Response {
    let response = match visit.catalog.sessions.sign_out(&visit.caller).await {
        Ok(()) => Redirect::to("/console/sign-in").into_response(),
        Err(error) => layout::failure(None, &error),
    };
    ([(SET_COOKIE, cookie(&visit.endpoint, "", 0))], response).into_response()
}

fn cookie(endpoint: &str, token: &str, seconds: u64) -> String {
    let secure = if endpoint.starts_with("https:") { "; Secure" } else { "" };
    format!("{COOKIE_NAME}={token}; Path=/console; Max-Age={seconds}; HttpOnly; SameSite=Strict{secure}")
}

pub(super) fn sign_in_page(given: &Form, refusal: Option<&Error>) -> Response {
    let body = html! {
        form.card.sign-in method="post" action="/console/sign-in" {
            @if let Some(error) = refusal { (widgets::problem(error)) }
            input type="hidden" name="next" value=[given.get("next")];
            label { "Access key"
                input name="key" value=[given.get("key")] required autofocus autocomplete="username" spellcheck="false";
            }
            label { "Secret key" input name="secret" type="password" required autocomplete="current-password"; }
            button.primary { "Sign in" }
            p.hint { "On the server's machine, " code { "floeberg env" } " prints the root key." }
        }
    };
    let page = Page::new("Sign in", body);
    Page { status: refusal.map_or(page.status, layout::status), ..page }.reply_to_stranger()
}
