//! Views.

use axum::response::Response;
use catalog::{Error, Kind, TableName};
use http::StatusCode;
use metadata::NewView;

use super::loaded::reply;
use super::tables::Register;
use super::{Failure, Result, Scope, no_content};

pub(super) async fn create(scope: &Scope<'_>, namespace: &str) -> Result<Response> {
    let new: NewView = scope.call.json().await?;
    let name = scope.name(namespace, &new.name);
    reply(scope, scope.catalog.views.create_view(&scope.call.request()?, &name, &new).await.map_err(refusal)?)
        .await
}

pub(super) async fn register(scope: &Scope<'_>, namespace: &str) -> Result<Response> {
    let Register { name, metadata_location, .. } = scope.call.json().await?;
    let (request, name) = (scope.call.request()?, scope.name(namespace, &name));
    reply(scope, scope.catalog.views.register_view(&request, &name, &metadata_location).await?).await
}

pub(super) async fn load(scope: &Scope<'_>, name: &TableName) -> Result<Response> {
    reply(scope, scope.catalog.views.load_view(&scope.call.caller, name).await?).await
}

pub(super) async fn commit(scope: &Scope<'_>, name: &TableName) -> Result<Response> {
    let change = scope.call.json().await?;
    reply(
        scope,
        scope.catalog.views.commit_view(&scope.call.request()?, name, &change).await.map_err(refusal)?,
    )
    .await
}

/// The spec gives a view no purge, so every drop is one: restorable for the trash's retention.
pub(super) async fn drop(scope: &Scope<'_>, name: &TableName) -> Result<Response> {
    scope.catalog.tables.drop_table(&scope.call.request()?, name, Kind::View, true, None).await?;
    no_content()
}

/// Java's callers expect this type for a bad view. For a table it would stop them from cleaning up their files.
fn refusal(error: Error) -> Failure {
    match error {
        Error::Invalid(_) => {
            Failure::new(StatusCode::BAD_REQUEST, "IllegalArgumentException", error.to_string())
        }
        other => other.into(),
    }
}
