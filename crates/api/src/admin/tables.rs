//! Tables of every kind alike, and the dropped ones.

use axum::response::Response;
use catalog::{BucketName, Catalog, Kind, Namespace, Paging, Table, TableName};
use http::StatusCode;
use metadata::Identifier;
use serde::Deserialize;
use serde_json::{Value, json};
use uuid::Uuid;

use crate::call::Call;
use crate::iceberg::Result;
use crate::reply;

const PAGE_SIZE: u32 = 1000;

/// A dropped table, and the name that an undrop is to give it.
#[derive(Deserialize)]
struct Dropped {
    table: Identifier,
    id: Option<Uuid>,
    to: Option<Identifier>,
}

pub(super) async fn list(catalog: &Catalog, call: &Call, bucket: BucketName) -> Result<Response> {
    let token = call.query("pageToken").map(Into::into);
    let paging = Paging { token, limit: Some(PAGE_SIZE), ..Paging::default() };
    let page = match (call.flag("usable")?, call.flag("dropped")?) {
        (true, dropped) => catalog.tables.usable(&call.caller, &bucket, dropped, paging).await?,
        (false, dropped) => catalog.tables.inventory(&call.caller, &bucket, dropped, paging).await?,
    };
    let tables: Vec<Value> = page.items.iter().map(summary).collect();
    Ok(reply::json(StatusCode::OK, &json!({"tables": tables, "next-page-token": page.next})))
}

pub(super) async fn describe(catalog: &Catalog, call: &Call, name: &TableName) -> Result<Response> {
    let table = catalog.tables.describe_holder(&call.caller, name).await?;
    let (mut record, is_lance) = (summary(&table), table.kind == Kind::Lance);
    record["location"] = if is_lance { table.dataset_location() } else { table.location() }.into();
    record["metadata-location"] = table.metadata_location().filter(|_| !is_lance).into();
    let inherited = catalog.ingest.defaults(&table).await?.into_properties();
    if table.kind == Kind::Iceberg && !inherited.is_empty() {
        record["inherited-properties"] = json!(inherited);
    }
    if let Some(channel) = catalog.ingest.channel_of(&table).await? {
        record["channel"] = json!({"waiting-rows": channel.waiting_rows, "failure": channel.failure});
    }
    if let Some((status, source)) = catalog.mirrors.status_of(&call.caller, &table).await? {
        record["mirror"] = json!({
            "source": table.mirror_of,
            "source-name": source.map(|it| json!({"bucket": it.bucket.name, "namespace": it.namespace, "name": it.name})),
            "restricted": status.is_restricted,
            "rule": status.rule,
            "status": status.standing,
            "failure": status.failure,
            "followed-at-ms": status.followed.map(|(_, at)| at),
        });
    }
    record["owner"] = table.owner.into();
    Ok(reply::json(StatusCode::OK, &record))
}

pub(super) async fn rename(catalog: &Catalog, call: &Call, from: &TableName) -> Result<Response> {
    let Identifier { namespace, name } = call.json().await?;
    let kind = catalog.tables.describe_holder(&call.caller, from).await?.kind;
    catalog.tables.rename(&call.request()?, kind, from, (&Namespace(namespace), &name), None).await?;
    Ok(reply::json(StatusCode::OK, &json!({})))
}

pub(super) async fn drop(catalog: &Catalog, call: &Call, name: &TableName) -> Result<Response> {
    let kind = catalog.tables.describe_holder(&call.caller, name).await?.kind;
    catalog.tables.drop_table(&call.request()?, name, kind, call.flag("purge")?, None).await?;
    Ok(reply::json(StatusCode::OK, &json!({})))
}

pub(super) async fn undrop(catalog: &Catalog, call: &Call, bucket: BucketName) -> Result<Response> {
    let Dropped { table, id, to } = call.json().await?;
    let name = named(&bucket, table);
    let to = to.map_or_else(|| name.clone(), |to| named(&bucket, to));
    catalog.tables.undrop(&call.request()?, &name, id, &to).await?;
    Ok(reply::json(StatusCode::OK, &json!({})))
}

pub(super) async fn purge(catalog: &Catalog, call: &Call, bucket: BucketName) -> Result<Response> {
    let Dropped { table, id, .. } = call.json().await?;
    catalog.tables.purge(&call.request()?, &named(&bucket, table), id).await?;
    Ok(reply::json(StatusCode::OK, &json!({})))
}

fn named(bucket: &BucketName, Identifier { namespace, name }: Identifier) -> TableName {
    TableName { bucket: bucket.clone(), namespace: Namespace(namespace), name }
}

fn summary(table: &Table) -> Value {
    json!({
        "namespace": table.namespace,
        "name": table.name,
        "id": table.id,
        "kind": table.kind.as_str(),
        "arn": table.arn(),
        "created-at-ms": table.created_at,
        "modified-at-ms": table.modified_at,
        "dropped-at-ms": table.dropped_at,
        "kept-until-ms": table.lapses_at,
        "mirror-of": table.mirror_of,
    })
}
