//! Scan planning.

use axum::response::Response;
use bytes::Bytes;
use catalog::{Error, TableName};
use http::StatusCode;
use serde::Deserialize;

use super::{Failure, Result, Scope, no_content};
use crate::reply::Pieces;

const NO_PLAN: &str = "NoSuchPlanIdException";

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct FetchTasks {
    plan_task: String,
}

pub(super) async fn plan(scope: &Scope<'_>, name: &TableName) -> Result<Response> {
    let request = scope.call.json().await?;
    reply(scope, scope.catalog.plans.plan_scan(&scope.call.caller, name, request).await?).await
}

pub(super) async fn result(scope: &Scope<'_>, name: &TableName, id: &str) -> Result<Response> {
    reply(
        scope,
        scope.catalog.plans.plan_result(&scope.call.caller, name, id).await.map_err(missing(NO_PLAN))?,
    )
    .await
}

pub(super) async fn cancel(scope: &Scope<'_>, name: &TableName, id: &str) -> Result<Response> {
    scope.catalog.plans.cancel_plan(&scope.call.caller, name, id).await.map_err(missing(NO_PLAN))?;
    no_content()
}

pub(super) async fn tasks(scope: &Scope<'_>, name: &TableName) -> Result<Response> {
    let FetchTasks { plan_task } = scope.call.json().await?;
    let tasks = scope.catalog.plans.plan_tasks(&scope.call.caller, name, &plan_task).await;
    reply(scope, tasks.map_err(missing("NoSuchPlanTaskException"))?).await
}

async fn reply(scope: &Scope<'_>, json: Bytes) -> Result<Response> {
    Ok(Pieces::from([json]).reply(&scope.call).await)
}

/// Gives an unknown token the error type of its route.
fn missing(kind: &'static str) -> impl Fn(Error) -> Failure {
    move |error| match error {
        Error::NotFound(message) => Failure::new(StatusCode::NOT_FOUND, kind, message),
        other => other.into(),
    }
}
