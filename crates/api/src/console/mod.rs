//! The console, at `/console`: pages rendered here, which load nothing from another host.
//!
//! A form posts to the page that shows it. A refusal shows that page again, with what was typed.

mod access;
mod audit;
mod browse;
mod charts;
mod connect;
mod dropped;
mod format;
mod layout;
mod links;
mod maintenance;
mod policy;
mod session;
mod table;
mod widgets;

use axum::extract::Request;
use axum::response::{IntoResponse, Redirect, Response};
use catalog::PolicyHolder;
use catalog::{AuditScope, BucketName, Caller, Catalog, Error, Namespace, Paging, Result};
use http::header::CONTENT_TYPE;
use http::request::Parts;
use http::{Method, StatusCode};
use maud::Markup;

use self::layout::Page;
use crate::admin::table_name;
use crate::form::{self, Form};
use crate::iceberg::segments;
use crate::{App, AuditLog};

const PAGE_SIZE: u32 = 100;
/// Room for the largest policy, percent-encoded.
const MAX_FORM_BYTES: usize = 1 << 20;

/// A request from someone who has signed in.
struct Visit<'a> {
    catalog: &'a Catalog,
    audit: Option<&'a AuditLog>,
    caller: Caller,
    /// The server's address, as clients are to use it.
    endpoint: String,
    query: Form,
    /// What was posted, if anything.
    form: Form,
    /// What each form must send back.
    form_token: String,
}

impl Visit<'_> {
    fn paging(&self, parameter: &str) -> Paging {
        Paging {
            token: self.query.get(parameter).map(Into::into),
            limit: Some(PAGE_SIZE),
            ..Paging::default()
        }
    }

    fn request(&self) -> Result<catalog::Request> {
        catalog::Request::new(self.caller.clone(), None, &[])
    }
}

/// What follows a change.
enum Done {
    Reload,
    Go(String),
    /// The same page, with something that can be shown only once.
    Show(Markup),
}

pub(crate) async fn handle(app: &App, request: Request) -> Response {
    let response = route(app, request).await.unwrap_or_else(|error| layout::failure(None, &error));
    layout::guarded(response)
}

async fn route(app: &App, request: Request) -> Result<Response> {
    let (parts, body) = request.into_parts();
    let segments = segments(parts.uri.path())?;
    let route: Vec<&str> = segments.iter().skip(1).map(AsRef::as_ref).collect();
    let posted = match parts.method {
        Method::GET | Method::HEAD => false,
        Method::POST => session::check_origin(app, &parts).map(|()| true)?,
        _ => return Err(Error::Invalid(format!("The console takes no {} request", parts.method))),
    };
    let asset = |kind, text: &'static str| Ok(([(CONTENT_TYPE, kind)], text).into_response());
    match (posted, route.as_slice()) {
        (false, ["console.css"]) => return asset("text/css; charset=utf-8", include_str!("console.css")),
        (false, ["console.js"]) => {
            return asset("text/javascript; charset=utf-8", include_str!("console.js"));
        }
        (false, ["icon.svg"]) => return asset("image/svg+xml", include_str!("icon.svg")),
        (false, ["sign-in"]) => return Ok(session::sign_in_page(&query(&parts), None)),
        (true, ["sign-in"]) => return session::sign_in(app, &parts, body).await,
        _ => {}
    }
    let Some((caller, form_token)) = session::resume(&app.catalog, &parts).await? else {
        return Ok(session::to_sign_in(&parts));
    };
    let form = Form::parse(&form::read(&app.catalog, Some((&caller).into()), body, MAX_FORM_BYTES).await?);
    let visit = Visit {
        catalog: &app.catalog,
        audit: app.audit.as_ref(),
        caller,
        endpoint: app.endpoint(&parts)?,
        query: query(&parts),
        form,
        form_token,
    };
    let answer = if posted {
        post(&visit, &parts, &route).await
    } else {
        show(&visit, &route).await.map(|page| page.reply(&visit))
    };
    Ok(answer.unwrap_or_else(|error| layout::failure(Some(&visit), &error)))
}

async fn post(visit: &Visit<'_>, parts: &Parts, route: &[&str]) -> Result<Response> {
    session::check_form_token(visit)?;
    if route == ["sign-out"] {
        return Ok(session::sign_out(visit).await);
    }
    let (status, notice) = match change(visit, route).await {
        Ok(Done::Reload) => return Ok(Redirect::to(parts.uri.path()).into_response()),
        Ok(Done::Go(url)) => return Ok(Redirect::to(&url).into_response()),
        Ok(Done::Show(notice)) => (StatusCode::OK, notice),
        Err(error) => (layout::status(&error), widgets::problem(&error)),
    };
    // On a trail of its own: the rights that the page asks about are no part of the change's audit entry.
    let (page, _) = AuditScope::follow(Box::pin(show(visit, route))).await;
    // The notice is not lost to a page that can no longer be shown.
    let page = page.unwrap_or_else(|_| Page::new("Console", Markup::default()));
    Ok(Page { status, notice, reloads: false, ..page }.reply(visit))
}

async fn show(visit: &Visit<'_>, route: &[&str]) -> Result<Page> {
    match route {
        [] => browse::home(visit).await,
        ["search"] => browse::search(visit).await,
        ["jobs"] => maintenance::jobs(visit).await,
        ["audit"] => audit::recent(visit),
        ["keys"] => access::own_keys(visit).await,
        ["access", kind] => access::list(visit, kind).await,
        ["access", kind, name] => access::entity(visit, kind, name).await,
        ["buckets", bucket, "namespaces", path] => {
            browse::namespace(visit, &BucketName::parse(bucket), &Namespace::from_path(path)).await
        }
        ["buckets", bucket, "namespaces", path, "tables", name, tab @ ..] => {
            table::show(visit, &table_name([bucket, path, name]), &tab.join("/")).await
        }
        ["buckets", bucket, tab @ ..] => {
            browse::bucket(visit, &BucketName::parse(bucket), &tab.join("/")).await
        }
        _ => Err(no_page()),
    }
}

async fn change(visit: &Visit<'_>, route: &[&str]) -> Result<Done> {
    match route {
        ["keys"] => access::change_own_keys(visit).await,
        ["access", "users"] => access::create_user(visit).await,
        ["access", kind, name] => access::change(visit, kind, name).await,
        ["buckets", bucket, "dropped"] => dropped::undrop(visit, BucketName::parse(bucket)).await,
        ["buckets", bucket, "policy"] => {
            policy::change(visit, PolicyHolder::Bucket(&BucketName::parse(bucket))).await
        }
        ["buckets", bucket, "namespaces", path, "tables", name, tab] => {
            let name = table_name([bucket, path, name]);
            match *tab {
                "maintenance" => maintenance::run_now(visit, &name).await,
                "policy" => policy::change(visit, PolicyHolder::Table(&name)).await,
                _ => Err(no_page()),
            }
        }
        _ => Err(no_page()),
    }
}

fn query(parts: &Parts) -> Form {
    Form::parse(parts.uri.query().unwrap_or_default().as_bytes())
}

fn no_page() -> Error {
    Error::NotFound("The console has no such page".into())
}
