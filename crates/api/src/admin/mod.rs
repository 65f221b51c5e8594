//! Floeberg's own calls, under `/floeberg/v1`, which the command line makes. Callers authenticate,
//! and errors read, as in the Iceberg API.

mod access;
mod backup;
mod changes;
mod check;
mod copies;
mod import;
mod maintenance;
mod quota;
mod rows;
mod table_routes;
mod tables;

use axum::extract::Request;
use axum::response::{IntoResponse, Response};
use catalog::{BucketName, Error, Namespace, TableName};
use http::StatusCode;
use http::header::CONTENT_TYPE;
use serde_json::json;

use crate::call::Call;
use crate::iceberg::{Failure, Result, segments};
use crate::router::OPEN_METRICS;
use crate::{App, reply};

pub(crate) async fn handle(app: &App, request: Request) -> Response {
    let answer = async { dispatch(app, &Call::receive(&app.catalog, request).await?).await };
    answer.await.unwrap_or_else(IntoResponse::into_response)
}

async fn dispatch(app: &App, call: &Call) -> Result<Response> {
    let catalog = &app.catalog;
    let segments = segments(call.parts.uri.path())?;
    let route: Vec<&str> = segments.iter().map(AsRef::as_ref).collect();
    let bucket = BucketName::parse;
    match (call.parts.method.as_str(), route.strip_prefix(&["floeberg", "v1"]).unwrap_or_default()) {
        ("POST", ["check"]) => check::go_on(catalog, call).await,
        ("GET", ["changes"]) => changes::read(catalog, call).await,
        ("GET", ["usage"]) => {
            let usage = catalog
                .space
                .usage(&call.caller, call.query("bucket").map(|name| bucket(&name)).as_ref())
                .await?;
            Ok(reply::json(StatusCode::OK, &json!(usage)))
        }
        ("GET", ["metrics"]) => {
            Ok(([(CONTENT_TYPE, OPEN_METRICS)], catalog.space.table_metrics(&call.caller).await?)
                .into_response())
        }
        ("POST", [name, "namespaces", namespace, "clone"]) => {
            let cloned =
                copies::clone_namespace(catalog, call, (bucket(name), Namespace::from_path(namespace)))
                    .await?;
            Ok(reply::json(StatusCode::OK, &cloned))
        }
        ("GET", [name, "tables"]) => tables::list(catalog, call, bucket(name)).await,
        ("POST", [name, "tables", "undrop"]) => tables::undrop(catalog, call, bucket(name)).await,
        ("POST", [name, "tables", "purge"]) => tables::purge(catalog, call, bucket(name)).await,
        ("GET", [name, "tables", namespace, table]) => {
            tables::describe(catalog, call, &table_name([name, namespace, table])).await
        }
        (method @ ("GET" | "PUT"), [name, "tables", namespace, table, "owner"]) => {
            access::owner(catalog, call, table_name([name, namespace, table]), method == "PUT").await
        }
        ("POST", [name, "tables", namespace, table, "runs"]) => {
            maintenance::request(catalog, call, &table_name([name, namespace, table])).await
        }
        ("GET", [name, "tables", namespace, table, "runs", id]) => {
            maintenance::report(catalog, call, &table_name([name, namespace, table]), id).await
        }
        ("POST", [name, "tables", namespace, table, "import"]) => {
            import::step(catalog, call, &table_name([name, namespace, table])).await
        }
        ("PUT", [name, "tables", namespace, table, "import"]) => {
            import::update(catalog, call, &table_name([name, namespace, table])).await
        }
        ("GET", [name, "tables", namespace, table, "links"]) => {
            import::links(catalog, call, &table_name([name, namespace, table])).await
        }
        ("DELETE", [name, "tables", namespace, table]) => {
            tables::drop(catalog, call, &table_name([name, namespace, table])).await
        }
        ("POST", [name, "tables", namespace, table, "rename"]) => {
            tables::rename(catalog, call, &table_name([name, namespace, table])).await
        }
        (_, [name, "tables", namespace, table, rest @ ..]) => {
            table_routes::dispatch(app, call, table_name([name, namespace, table]), rest).await
        }
        ("GET", [name, "quota"]) => quota::get(catalog, call, bucket(name)).await,
        ("PUT", [name, "quota"]) => quota::put(catalog, call, bucket(name)).await,
        ("DELETE", ["users", user]) => done(catalog.iam.remove_user(&call.caller, user).await?),
        ("DELETE", ["groups", group]) => done(catalog.iam.remove_group(&call.caller, group).await?),
        ("GET", ["accounts"]) => access::list_accounts(catalog, call).await,
        ("POST", ["accounts"]) => access::create_account(catalog, call).await,
        ("POST", ["accounts", account, "key"]) => access::reset_key(catalog, call, account).await,
        ("DELETE", ["accounts", account]) => access::delete_account(catalog, call, account).await,
        ("DELETE", [name, "quota"]) => quota::delete(catalog, call, bucket(name)).await,
        (_, ["backup", rest @ ..]) => backup::dispatch(app, call, rest).await,
        _ => Err(Failure::no_route(&call.parts)),
    }
}

fn done((): ()) -> Result<Response> {
    Ok(reply::json(StatusCode::OK, &json!({})))
}

fn parsed<T: std::str::FromStr>(text: &str, what: &str) -> Result<T> {
    Ok(text.parse().map_err(|_| Error::Invalid(format!("{text:?} is not {what}")))?)
}

pub(crate) fn table_name([bucket, namespace, name]: [&str; 3]) -> TableName {
    TableName {
        bucket: BucketName::parse(bucket),
        namespace: Namespace::from_path(namespace),
        name: name.into(),
    }
}
