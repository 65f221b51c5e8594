//! The routes under a prefix, and the list of them that `/v1/config` advertises.

use axum::response::Response;
use catalog::{Error, Kind, Namespace, TableRef};
use http::StatusCode;

use super::{Failure, Result, Scope, config, fits, namespaces, planning, storage, tables, views};

/// Each route of the spec, after `/v1/{prefix}/`, with its methods.
pub(super) const ENDPOINTS: &[(&str, &[&str])] = &[
    ("namespaces", &["GET", "POST"]),
    ("namespaces/{namespace}", &["GET", "HEAD", "DELETE"]),
    ("namespaces/{namespace}/properties", &["POST"]),
    ("namespaces/{namespace}/register", &["POST"]),
    ("namespaces/{namespace}/register-view", &["POST"]),
    ("namespaces/{namespace}/functions", &["GET"]),
    ("namespaces/{namespace}/functions/{function}", &["GET"]),
    ("namespaces/{namespace}/tables", &["GET", "POST"]),
    ("namespaces/{namespace}/tables/{table}", &["GET", "HEAD", "POST", "DELETE"]),
    ("namespaces/{namespace}/tables/{table}/credentials", &["GET"]),
    ("namespaces/{namespace}/tables/{table}/metrics", &["POST"]),
    ("namespaces/{namespace}/tables/{table}/plan", &["POST"]),
    ("namespaces/{namespace}/tables/{table}/plan/{plan-id}", &["GET", "DELETE"]),
    ("namespaces/{namespace}/tables/{table}/sign", &["POST"]),
    ("namespaces/{namespace}/tables/{table}/tasks", &["POST"]),
    ("namespaces/{namespace}/tables/{table}/unregister", &["POST"]),
    ("namespaces/{namespace}/views", &["GET", "POST"]),
    ("namespaces/{namespace}/views/{view}", &["GET", "HEAD", "POST", "DELETE"]),
    ("tables/rename", &["POST"]),
    ("transactions/commit", &["POST"]),
    ("views/rename", &["POST"]),
];

pub(super) async fn dispatch(scope: &Scope<'_>, route: &[&str]) -> Result<Response> {
    let method = scope.call.parts.method.as_str();
    match (method, route) {
        (_, ["namespaces", namespace, "tables", name, rest @ ..]) => {
            of_table(scope, method, namespace, name, rest)
                .await
                .unwrap_or_else(|| Err(unrouted(scope, route)))
        }
        _ => Box::pin(other(scope, method, route)).await,
    }
}

async fn of_table(
    scope: &Scope<'_>,
    method: &str,
    namespace: &str,
    name: &str,
    rest: &[&str],
) -> Option<Result<Response>> {
    let name = scope.name(namespace, name);
    Some(match (method, rest) {
        ("GET", []) => tables::load(scope, &name).await,
        ("POST", []) => Box::pin(tables::commit(scope, name)).await,
        ("HEAD", []) => tables::exists(scope, &name, Kind::Iceberg).await,
        ("DELETE", []) => Box::pin(tables::drop(scope, &name)).await,
        ("GET", ["credentials"]) => Box::pin(storage::credentials(scope, &TableRef::Name(name))).await,
        ("POST", ["sign"]) => Box::pin(storage::sign(scope, &TableRef::Name(name))).await,
        ("POST", ["metrics"]) => Box::pin(tables::report_metrics(scope, &name)).await,
        ("POST", ["plan"]) => Box::pin(planning::plan(scope, &name)).await,
        ("GET", ["plan", id]) => Box::pin(planning::result(scope, &name, id)).await,
        ("DELETE", ["plan", id]) => Box::pin(planning::cancel(scope, &name, id)).await,
        ("POST", ["tasks"]) => Box::pin(planning::tasks(scope, &name)).await,
        ("POST", ["unregister"]) => Box::pin(tables::unregister(scope, &name)).await,
        _ => return None,
    })
}

async fn other(scope: &Scope<'_>, method: &str, route: &[&str]) -> Result<Response> {
    let levels = Namespace::from_path;
    match (method, route) {
        ("GET", ["config"]) => config::get(scope).await,
        ("GET", ["namespaces"]) => namespaces::list(scope).await,
        ("POST", ["namespaces"]) => namespaces::create(scope).await,
        ("GET", ["namespaces", ns]) => namespaces::load(scope, &levels(ns)).await,
        ("HEAD", ["namespaces", ns]) => namespaces::exists(scope, &levels(ns)).await,
        ("DELETE", ["namespaces", ns]) => namespaces::drop(scope, &levels(ns)).await,
        ("POST", ["namespaces", ns, "properties"]) => namespaces::update(scope, &levels(ns)).await,
        ("GET", ["namespaces", ns, "functions"]) => namespaces::list_functions(scope, &levels(ns)).await,
        ("GET", ["namespaces", ns, "functions", name]) => {
            namespaces::load_function(scope, &levels(ns), name).await
        }
        ("GET", ["namespaces", ns, "tables"]) => tables::list(scope, &levels(ns), Kind::Iceberg).await,
        ("POST", ["namespaces", ns, "tables"]) => tables::create(scope, ns).await,
        ("POST", ["namespaces", ns, "register"]) => tables::register(scope, ns).await,
        ("POST", ["tables", "rename"]) => tables::rename(scope, Kind::Iceberg).await,
        ("POST", ["transactions", "commit"]) => tables::commit_transaction(scope).await,
        ("GET", ["namespaces", ns, "views"]) => tables::list(scope, &levels(ns), Kind::View).await,
        ("POST", ["namespaces", ns, "views"]) => views::create(scope, ns).await,
        ("POST", ["namespaces", ns, "register-view"]) => views::register(scope, ns).await,
        ("GET", ["namespaces", ns, "views", name]) => views::load(scope, &scope.name(ns, name)).await,
        ("HEAD", ["namespaces", ns, "views", name]) => {
            tables::exists(scope, &scope.name(ns, name), Kind::View).await
        }
        ("POST", ["namespaces", ns, "views", name]) => views::commit(scope, &scope.name(ns, name)).await,
        ("DELETE", ["namespaces", ns, "views", name]) => views::drop(scope, &scope.name(ns, name)).await,
        ("POST", ["views", "rename"]) => tables::rename(scope, Kind::View).await,
        // Not in the spec: replies point clients here, because a job outlasts a rename or a drop.
        ("GET", ["table-ids", id, "credentials"]) => storage::credentials(scope, &by_id(id)?).await,
        ("POST", ["table-ids", id, "sign"]) => storage::sign(scope, &by_id(id)?).await,
        _ => Err(unrouted(scope, route)),
    }
}

fn by_id(id: &str) -> Result<TableRef> {
    Ok(TableRef::Id(id.parse().map_err(|_| Error::NoTable(id.into()))?))
}

/// 405 for a route that has other methods, else 404.
fn unrouted(scope: &Scope<'_>, route: &[&str]) -> Failure {
    match ENDPOINTS.iter().find(|(pattern, _)| fits(pattern, route)) {
        Some((pattern, methods)) => {
            let message = format!("{pattern} takes {}, not {}", methods.join(", "), scope.call.parts.method);
            Failure::new(StatusCode::METHOD_NOT_ALLOWED, "UnsupportedOperationException", message)
        }
        None => Failure::no_route(&scope.call.parts),
    }
}
