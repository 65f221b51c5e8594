//! The console, at `/console`: pages rendered here, which load nothing from another host.
//!
//! A form posts to the page that shows it, and names its action. [`submit`] says what follows.

mod access;
mod audit;
mod browse;
mod charts;
mod connect;
mod dropped;
mod fields;
mod format;
mod grants;
mod home;
mod layout;
mod links;
mod maintenance;
mod operator;
mod policy;
mod search;
mod session;
mod sign_in;
mod space;
mod submit;
mod table;
mod upload;
mod visit;
mod widgets;

use axum::extract::Request;
use axum::response::{IntoResponse, Redirect, Response};
use catalog::{BucketName, Error, Namespace, PolicyHolder, Result};
use http::Method;
use http::header::CONTENT_TYPE;

use self::layout::Page;
use self::submit::Done;
use self::visit::Visit;
use crate::App;
use crate::admin::table_name;
use crate::iceberg::segments;

const PAGE_SIZE: u32 = 100;

pub(crate) async fn handle(app: &App, request: Request) -> Response {
    let response = route(app, request).await.unwrap_or_else(|error| layout::failure(None, &error));
    layout::guarded(response)
}

async fn route(app: &App, request: Request) -> Result<Response> {
    let (parts, body) = request.into_parts();
    let route: Vec<String> = segments(parts.uri.path())?.into_iter().skip(1).map(Into::into).collect();
    let posted = match parts.method {
        Method::GET | Method::HEAD => false,
        Method::POST => session::check_origin(app, &parts).map(|()| true)?,
        _ => return Err(Error::Invalid(format!("The console takes no {} request", parts.method))),
    };
    let asset = |kind, text: &'static str| Ok(([(CONTENT_TYPE, kind)], text).into_response());
    match (posted, Vec::from_iter(route.iter().map(String::as_str)).as_slice()) {
        _ if parts.uri.path() == "/" => return Ok(Redirect::to(links::HOME).into_response()),
        (false, ["console.css"]) => return asset("text/css; charset=utf-8", include_str!("console.css")),
        (false, ["console.js"]) => {
            return asset("text/javascript; charset=utf-8", include_str!("console.js"));
        }
        (false, ["icon.svg"]) => return asset("image/svg+xml", include_str!("icon.svg")),
        (false, ["sign-in"]) => return Ok(sign_in::page(app, &parts, &visit::query(&parts), None)),
        (true, ["sign-in"]) => return sign_in::with_key(app, &parts, body).await,
        (false, ["sign-in", "issuer"]) => return sign_in::to_issuer(app, &parts).await,
        (false, ["sign-in", "callback"]) => return sign_in::from_issuer(app, &parts).await,
        _ => {}
    }
    let Some(session) = session::resume(app, &parts).await? else {
        return Ok(sign_in::first(app, &parts, posted.then_some(body)).await);
    };
    let visit = Visit::receive(app, &parts, (session, route), body).await?;
    let answer = match posted {
        true => Box::pin(submit::submit(visit.clone())).await,
        false => Box::pin(submit::show_with_outcome(&visit)).await,
    };
    Ok(answer.unwrap_or_else(|error| layout::failure(Some(&visit), &error)))
}

async fn show(visit: &Visit) -> Result<Page> {
    match visit.route().as_slice() {
        [] => home::show(visit).await,
        ["search"] => search::show(visit).await,
        ["space"] => space::show(visit).await,
        ["upload"] => upload::choose(visit),
        ["upload", id] => upload::propose(visit, id).await,
        ["jobs"] => maintenance::jobs(visit).await,
        ["audit"] => audit::changes(visit).await,
        ["audit", "requests"] => audit::requests(visit),
        ["keys"] => access::own_keys(visit).await,
        ["access", kind] => access::list(visit, kind).await,
        ["access", kind, name] => access::entity(visit, kind, name).await,
        ["buckets", bucket, "namespaces", path, "tables", name, tab @ ..] => {
            Box::pin(table::show(visit, &table_name([bucket, path, name]), &tab.join("/"))).await
        }
        ["buckets", bucket, "namespaces", path, tab @ ..] => {
            browse::namespace(visit, &BucketName::parse(bucket), &Namespace::from_path(path), &tab.join("/"))
                .await
        }
        ["buckets", bucket, tab @ ..] => {
            browse::bucket(visit, &BucketName::parse(bucket), &tab.join("/")).await
        }
        _ => Err(no_page()),
    }
}

async fn change(visit: &Visit) -> Result<Done> {
    match visit.route().as_slice() {
        ["upload"] => upload::receive(visit).await,
        ["upload", id] => upload::create(visit, id).await,
        ["keys"] => access::change_own_keys(visit).await,
        ["access", kind] => access::create(visit, kind).await,
        ["access", kind, name] => access::change(visit, kind, name).await,
        ["buckets", bucket] => browse::create_namespace(visit, &BucketName::parse(bucket)).await,
        ["buckets", bucket, "dropped"] => dropped::change(visit, BucketName::parse(bucket)).await,
        ["buckets", bucket, "policy"] => {
            policy::change(visit, PolicyHolder::Bucket(&BucketName::parse(bucket))).await
        }
        ["buckets", bucket, "namespaces", path] => {
            browse::delete_namespace(visit, &BucketName::parse(bucket), &Namespace::from_path(path)).await
        }
        ["buckets", bucket, "namespaces", path, "access"] => {
            let on =
                grants::On::namespace(visit, &BucketName::parse(bucket), &Namespace::from_path(path)).await?;
            grants::change(visit, &on).await
        }
        ["buckets", bucket, "namespaces", path, "tables", name, tab] => {
            Box::pin(table::change(visit, &table_name([bucket, path, name]), tab)).await
        }
        _ => Err(no_page()),
    }
}

fn no_page() -> Error {
    Error::NotFound("The console has no such page".into())
}

fn no_action() -> Error {
    Error::Invalid("The form asks for nothing that this page does".into())
}
