//! Signing in, with an access key or at an OpenID Connect issuer.

use axum::body::Body;
use axum::response::{AppendHeaders, IntoResponse, Redirect, Response};
use catalog::access::BearerToken;
use catalog::{Error, Result};
use http::header::SET_COOKIE;
use http::request::Parts;
use maud::html;

use super::layout::{self, Page};
use super::session::{self, Cookie};
use super::{fields, links, submit, visit, widgets};
use crate::form::{self, Form, MAX_ANONYMOUS_BYTES};
use crate::{App, authenticate};

/// Before the names of the fields of a form that waits for a sign-in.
const UNSENT: &str = "unsent.";

/// Answers someone without a session. A form that they `posted` waits for the sign-in.
pub(super) async fn first(app: &App, parts: &Parts, posted: Option<Body>) -> Response {
    let back = parts.uri.path_and_query().map_or("", |it| it.as_str());
    let is_plain =
        parts.headers.get("content-type").is_some_and(|it| it.as_bytes().starts_with(b"application/x-www"));
    if let Some(body) = posted.filter(|_| !back.starts_with("/console/sign-")) {
        // Half of the room, since the form comes back with the key.
        let typed =
            form::read(&app.catalog, None, body, MAX_ANONYMOUS_BYTES / 2).await.ok().filter(|_| is_plain);
        let typed = typed.map(|bytes| Form::parse(&bytes)).unwrap_or_default();
        let mut given = Form(
            submit::pairs(&typed).map(|(name, value)| (format!("{UNSENT}{name}"), value.into())).collect(),
        );
        let then =
            if given.0.is_empty() { "Sign in, and go back to send it again" } else { "Sign in to send it" };
        given.0.insert("next".into(), back.into());
        let ended = Error::Denied(format!("Your session has ended, so nothing was saved. {then}."));
        return page(app, parts, &given, Some(&ended));
    }
    Redirect::to(&links::with_query("/console/sign-in", [("next", back)])).into_response()
}

pub(super) fn page(app: &App, parts: &Parts, given: &Form, refusal: Option<&Error>) -> Response {
    let (issuers, unsent) = (Vec::from_iter(app.catalog.sessions.sign_in_issuers()), unsent(given));
    let body = html! {
        form.card.sign-in method="post" action="/console/sign-in" {
            @if let Some(error) = refusal { (widgets::problem(error)) }
            @for issuer in &issuers {
                @let url = links::with_query("/console/sign-in/issuer", [("at", *issuer), ("next", next(given))]);
                a.button.primary href=(url) target=[(!unsent.0.is_empty()).then_some("_blank")] { "Sign in with " (issuer) }
            }
            (fields::hidden("next", next(given)))
            @for (name, value) in &unsent.0 { (fields::hidden(&format!("{UNSENT}{name}"), value)) }
            label { "Access key"
                input name="key" value=[given.get("key")] required autofocus[issuers.is_empty()] autocomplete="username"
                    spellcheck="false" autocapitalize="none";
            }
            label { "Secret key" input name="secret" type="password" required autocomplete="current-password"; }
            button.primary[issuers.is_empty()] { "Sign in" }
            p.hint { "On the server's machine, " code { (session::env_command(app, parts)) } " prints the root key." }
        }
        (fields::typed(submit::pairs(&unsent)))
    };
    let page = Page::new("Sign in", body);
    Page { status: refusal.map_or(page.status, layout::status), ..page }.reply_to_stranger()
}

pub(super) async fn with_key(app: &App, parts: &Parts, body: Body) -> Result<Response> {
    let form = Form::parse(&form::read(&app.catalog, None, body, MAX_ANONYMOUS_BYTES).await?);
    let (key, secret) = (form.required("key")?.trim(), form.required("secret")?.trim());
    let caller = match app.catalog.sessions.authenticate_key(key, secret, authenticate::origin(parts)).await {
        Ok(caller) => caller,
        Err(error) => return Ok(page(app, parts, &form, Some(&error))),
    };
    let (issued, unsent) = (app.catalog.sessions.sign_in(&caller)?, unsent(&form));
    let response = match unsent.0.is_empty() {
        true => Redirect::to(next(&form)).into_response(),
        false => submit::unsent(&unsent, next(&form), &session::form_token(issued.token.expose()))
            .reply_to_stranger(),
    };
    Ok(([(SET_COOKIE, cookie(app, parts, Cookie::Session, &issued)?)], response).into_response())
}

pub(super) async fn to_issuer(app: &App, parts: &Parts) -> Result<Response> {
    let (query, callback) =
        (visit::query(parts), format!("{}/console/sign-in/callback", app.endpoint(parts)?));
    Ok(match app.catalog.sessions.begin_sign_in(query.required("at")?, &callback, next(&query)).await {
        Ok(detour) => {
            ([(SET_COOKIE, cookie(app, parts, Cookie::Detour, &detour.ticket)?)], Redirect::to(&detour.url))
                .into_response()
        }
        Err(error) => page(app, parts, &query, Some(&error)),
    })
}

pub(super) async fn from_issuer(app: &App, parts: &Parts) -> Result<Response> {
    let query = visit::query(parts);
    let end = async {
        let Some(code) = query.get("code") else {
            // Anyone can make such a link, so only a code of OAuth's own is repeated.
            let is_code =
                |it: &&str| it.len() < 40 && it.bytes().all(|it| it.is_ascii_lowercase() || it == b'_');
            let cause = query.get("error").filter(is_code).unwrap_or("it sent no code");
            return Err(Error::Denied(format!("The issuer did not sign you in: {cause}")));
        };
        let (ticket, state) = (Cookie::Detour.read(app, parts).unwrap_or_default(), query.required("state")?);
        app.catalog.sessions.end_sign_in(ticket, [state, code], authenticate::origin(parts)).await
    };
    let (issued, next) = match end.await {
        Ok(ended) => ended,
        Err(error) => return Ok(page(app, parts, &Form::default(), Some(&error))),
    };
    let cookies = [
        cookie(app, parts, Cookie::Session, &issued)?,
        Cookie::Detour.header(app, &app.endpoint(parts)?, "", 0),
    ];
    Ok((AppendHeaders(cookies.map(|it| (SET_COOKIE, it))), Redirect::to(&next)).into_response())
}

fn cookie(app: &App, parts: &Parts, kind: Cookie, issued: &BearerToken) -> Result<String> {
    Ok(kind.header(app, &app.endpoint(parts)?, issued.token.expose(), issued.lifetime.as_secs()))
}

/// The page to go on to, which is always one of the console's.
fn next(given: &Form) -> &str {
    let is_page = |next: &&str| {
        next.starts_with("/console/")
            && !next.starts_with("/console/sign-")
            && next.bytes().all(|it| it.is_ascii_graphic())
    };
    given.get("next").filter(is_page).unwrap_or(links::HOME)
}

fn unsent(given: &Form) -> Form {
    Form(
        given
            .0
            .iter()
            .filter_map(|(name, value)| Some((name.strip_prefix(UNSENT)?.into(), value.clone())))
            .collect(),
    )
}
