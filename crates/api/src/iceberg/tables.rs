//! Tables, and the calls that are the same for views.

use axum::response::{IntoResponse, Response};
use catalog::{Error, History, Kind, Load, Namespace, TableName};
use http::StatusCode;
use metadata::{Identifier, NewTable, TableChange};
use serde::Deserialize;
use serde_json::json;

use super::loaded::{etag, reply};
use super::storage::DELEGATION;
use super::{Result, Scope, no_content};
use crate::call::Call;

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) struct Register {
    pub name: String,
    pub metadata_location: String,
    overwrite: Option<bool>,
}

#[derive(Deserialize)]
struct Rename {
    source: Identifier,
    destination: Identifier,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Transaction {
    table_changes: Vec<TableChange>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Report {
    report_type: String,
    snapshot_id: Option<i64>,
    #[serde(default)]
    projected_field_names: Vec<String>,
}

pub(super) async fn list(scope: &Scope<'_>, namespace: &Namespace, kind: Kind) -> Result<Response> {
    let page = scope
        .catalog
        .tables
        .list_tables(&scope.call.caller, &scope.bucket, namespace, kind, scope.paging()?)
        .await?;
    scope.page("identifiers", page, |table| json!({"namespace": table.namespace, "name": table.name})).await
}

pub(super) async fn create(scope: &Scope<'_>, namespace: &str) -> Result<Response> {
    let new: NewTable = scope.call.json().await?;
    let name = scope.name(namespace, &new.name);
    reply(scope, scope.catalog.iceberg.create_table(&scope.call.request()?, &name, &new).await?).await
}

pub(super) async fn register(scope: &Scope<'_>, namespace: &str) -> Result<Response> {
    let Register { name, metadata_location, overwrite } = scope.call.json().await?;
    let (request, name) = (scope.call.request()?, scope.name(namespace, &name));
    let overwrite = overwrite.unwrap_or_default();
    reply(scope, scope.catalog.iceberg.register_table(&request, &name, &metadata_location, overwrite).await?)
        .await
}

pub(super) async fn load(scope: &Scope<'_>, name: &TableName) -> Result<Response> {
    let history = match scope.call.query("snapshots").map(|mode| mode.to_ascii_lowercase()).as_deref() {
        None if is_duckdb_catalog(&scope.call) => History::Brief,
        None | Some("all") => History::Whole,
        Some("refs") => History::Referenced,
        Some(other) => {
            return Err(Error::Invalid(format!("snapshots must be all or refs, not {other:?}")).into());
        }
    };
    let tags = scope.call.header_items("if-none-match");
    let known = tags.map(|tag| tag.trim_start_matches("W/").trim_matches('"').to_owned()).collect();
    let loaded = scope.catalog.iceberg.load_table(&scope.call.caller, name, &Load { history, known }).await?;
    if loaded.json.is_empty() {
        return Ok((StatusCode::NOT_MODIFIED, etag(&loaded)).into_response());
    }
    reply(scope, loaded).await
}

/// DuckDB 1.5 takes every summary apart several times in each statement, and then uses only the current one. Without the
/// header, the request may be a user's `read_json` of this route.
fn is_duckdb_catalog(call: &Call) -> bool {
    call.user_agent().starts_with("duckdb/v1.5.") && call.parts.headers.contains_key(DELEGATION)
}

pub(super) async fn exists(scope: &Scope<'_>, name: &TableName, kind: Kind) -> Result<Response> {
    scope.catalog.tables.describe(&scope.call.caller, name, kind).await?;
    no_content()
}

pub(super) async fn commit(scope: &Scope<'_>, name: TableName) -> Result<Response> {
    let request = scope.call.request()?;
    let loaded = match scope.call.shed() {
        Some(refusal) => Box::pin(scope.catalog.commits.shed_commit(&request, refusal)).await?,
        None => scope.catalog.commits.commit_table(request, name, scope.call.json().await?).await?,
    };
    reply(scope, loaded).await
}

pub(super) async fn commit_transaction(scope: &Scope<'_>) -> Result<Response> {
    let request = scope.call.request()?;
    if let Some(refusal) = scope.call.shed() {
        scope.catalog.commits.shed_commit(&request, refusal).await?;
        return no_content();
    }
    let Transaction { table_changes } = scope.call.json().await?;
    let named = |mut change: TableChange| match change.identifier.take() {
        Some(identifier) => Ok((scope.identified(identifier), change)),
        None => Err(Error::Invalid("Each change of a transaction needs an identifier".into())),
    };
    let changes = table_changes.into_iter().map(named).collect::<catalog::Result<_>>()?;
    scope.catalog.commits.commit_transaction(request, changes).await?;
    no_content()
}

pub(super) async fn rename(scope: &Scope<'_>, kind: Kind) -> Result<Response> {
    let Rename { source, destination } = scope.call.json().await?;
    let (from, to) = (scope.identified(source), scope.identified(destination));
    scope.catalog.tables.rename(&scope.call.request()?, kind, &from, (&to.namespace, &to.name), None).await?;
    no_content()
}

pub(super) async fn drop(scope: &Scope<'_>, name: &TableName) -> Result<Response> {
    let purge = scope.call.flag("purgeRequested")?;
    scope.catalog.tables.drop_table(&scope.call.request()?, name, Kind::Iceberg, purge, None).await?;
    no_content()
}

pub(super) async fn unregister(scope: &Scope<'_>, name: &TableName) -> Result<Response> {
    reply(scope, scope.catalog.iceberg.unregister_table(&scope.call.request()?, name).await?).await
}

/// A report is logged at the debug level, and not kept.
pub(super) async fn report_metrics(scope: &Scope<'_>, name: &TableName) -> Result<Response> {
    let Report { report_type, snapshot_id, projected_field_names } = scope.call.json().await?;
    let table = scope.catalog.tables.describe(&scope.call.caller, name, Kind::Iceberg).await?;
    tracing::debug!(table = %table.id, kind = ?report_type, snapshot_id, "a client reported metrics");
    if projected_field_names.iter().any(|name| name == "_file") {
        scope.catalog.iceberg.note_row_scan(&scope.call.caller, name).await;
    }
    no_content()
}
