//! The calls on one table whose answer is a JSON object: its past, its trash, its copies and erasure.

use axum::response::Response;
use catalog::aws::Subject;
use catalog::trash::Wanted;
use catalog::{Reach, TableName};
use http::StatusCode;
use serde::Deserialize;
use serde_json::json;

use super::{copies, rows};
use crate::call::Call;
use crate::iceberg::Result;
use crate::{App, reply};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Restore {
    files: Vec<Wanted>,
}

/// `route` follows the table's name.
pub(super) async fn dispatch(app: &App, call: &Call, table: TableName, route: &[&str]) -> Result<Response> {
    let (catalog, caller) = (&app.catalog, &call.caller);
    let body = match (call.parts.method.as_str(), route) {
        ("GET", ["history"]) => json!(app.worker.history(caller, &table, call.flag("all")?).await?),
        ("GET", ["health"]) => json!(app.worker.health(caller, &table).await?),
        ("GET", ["readers"]) => {
            let found = catalog.grants.readers(caller, &table).await?;
            let principal = |Reach { entity, level }: &Reach| json!({"name": entity.name, "kind": entity.kind.as_str(), "arn": entity.arn(), "access": level.name()});
            json!({"principals": Vec::from_iter(found.iter().map(principal))})
        }
        ("POST", ["rollback"]) => {
            json!(catalog.iceberg.roll_back(call.request()?, table, &call.json().await?).await?)
        }
        ("GET", ["trash"]) => {
            let page =
                catalog.trash.list(caller, &table, &call.query("pageToken").unwrap_or_default()).await?;
            json!({"files": page.items, "next-page-token": page.next})
        }
        ("POST", ["trash", "restore"]) => {
            json!(catalog.trash.restore(caller, &table, call.json::<Restore>().await?.files).await?)
        }
        ("POST", ["erase"]) => {
            json!(app.worker.erase(caller, &table, call.json().await?, app.backup.memory()).await?)
        }
        ("PUT", ["maintenance", job]) => {
            let (table, value) = (Subject::Table(table), call.json().await?);
            catalog.configuration.set_maintenance(caller, &table, job, value).await.map(|()| json!({}))?
        }
        ("POST", ["clone"]) => copies::clone_table(catalog, call, table).await?,
        ("POST", ["mirror"]) => copies::mirror(catalog, call, table).await?,
        ("POST", ["detach"]) => copies::detach(catalog, call, table).await?,
        _ => return rows::dispatch(app, call, table, route).await,
    };
    Ok(reply::json(StatusCode::OK, &body))
}
