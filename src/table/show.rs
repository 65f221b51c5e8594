//! `floeberg table show` and `floeberg table history`.

use anyhow::{Result, ensure};
use catalog::properties::MERGE_APPENDS;
use http::Method;
use serde_json::Value;

use crate::client::{Client, encoded};
use crate::output::{Output, cell, columns, items, printable, time};
use crate::table_name::TableName;

/// The table's record, with its document under `metadata` if it has one.
async fn load(client: &Client, bucket: &str, name: &TableName) -> Result<Value> {
    let mut table = client.call(Method::GET, &name.route(bucket, ""), None).await?;
    if !table["metadata-location"].is_null() {
        let kind = if table["kind"] == "view" { "views" } else { "tables" };
        let route = format!("{}/{kind}/{}", name.namespace_route(bucket), encoded(&name.name));
        let mut loaded = client.call_at(Method::GET, &route, None).await?;
        for key in ["metadata-location", "metadata"] {
            table[key] = loaded[key].take();
        }
    }
    Ok(table)
}

/// The item of the document's `list` whose `key` is `pointer`, or else null.
fn current<'a>(metadata: &'a Value, list: &str, key: &str, pointer: &Value) -> &'a Value {
    items(&metadata[list]).iter().find(|item| item[key] == *pointer).unwrap_or(&Value::Null)
}

pub async fn show(client: &Client, bucket: &str, name: &TableName) -> Result<Output> {
    let table = load(client, bucket, name).await?;
    let metadata = &table["metadata"];
    let snapshot = current(metadata, "snapshots", "snapshot-id", &metadata["current-snapshot-id"]);
    let spec = current(metadata, "partition-specs", "spec-id", &metadata["default-spec-id"]);
    let version = current(metadata, "versions", "version-id", &metadata["current-version-id"]);
    let partitions =
        items(&spec["fields"]).iter().map(|it| format!("{} ({})", cell(&it["name"]), cell(&it["transform"])));
    let has_deletes = snapshot["summary"]["total-delete-files"].as_str().is_some_and(|count| count != "0");
    let facts = [
        ("Kind", cell(&table["kind"])),
        ("ARN", cell(&table["arn"])),
        ("Location", cell(&table["location"])),
        ("Metadata", cell(&table["metadata-location"])),
        ("Owner", cell(&table["owner"])),
        ("Created", time(&table["created-at-ms"])),
        ("Modified", time(&table["modified-at-ms"])),
        ("Format version", cell(&metadata["format-version"])),
        ("Partitioned by", partitions.collect::<Vec<_>>().join(", ")),
        ("Snapshot", cell(&snapshot["snapshot-id"])),
        (
            "Rows",
            cell(&snapshot["summary"]["total-records"])
                + if has_deletes { ", with the deleted ones" } else { "" },
        ),
        ("Data files", cell(&snapshot["summary"]["total-data-files"])),
        ("Bytes", cell(&snapshot["summary"]["total-files-size"])),
        ("Rows cannot land", cell(&table["channel"]["failure"])),
        ("Query", cell(&version["representations"][0]["sql"])),
    ];
    let facts =
        facts.into_iter().filter(|(_, value)| !value.is_empty()).map(|(name, value)| [name.into(), value]);
    let mut parts = vec![columns(["Name".into(), name.to_string()], facts)];
    let schema_id = version.get("schema-id").unwrap_or(&metadata["current-schema-id"]);
    let fields = items(&current(metadata, "schemas", "schema-id", schema_id)["fields"]);
    if !fields.is_empty() {
        parts.push(columns(
            ["COLUMN", "TYPE", "REQUIRED", "COMMENT"].map(Into::into),
            fields.iter().map(column),
        ));
    }
    let [own, inherited] = [&metadata["properties"], &table["inherited-properties"]];
    let listed = |all: &Value, note: &str| {
        let rows =
            all.as_object().into_iter().flatten().filter(|(name, _)| note.is_empty() || own[name].is_null());
        Vec::from_iter(rows.map(|(name, value)| [name.clone(), cell(value) + note]))
    };
    let properties = [listed(own, ""), listed(inherited, " (from its namespace)")].concat();
    if !properties.is_empty() {
        parts.push(columns(["PROPERTY", "VALUE"].map(Into::into), properties));
    }
    if !table["channel"].is_null() && [own, inherited].iter().all(|all| all[MERGE_APPENDS].is_null()) {
        parts.push(format!(
            "Rows are sent to this table directly, and an engine's commit may lose to theirs. To merge them and cap \
             the history:\n  floeberg table set {} --streaming",
            printable(&name.to_string())
        ));
    }
    Ok(Output { text: parts.join("\n\n"), json: table })
}

fn column(field: &Value) -> [String; 4] {
    // A nested type is an object, which names its own kind.
    let kind = field["type"].get("type").unwrap_or(&field["type"]);
    [&field["name"], kind, &field["required"], &field["doc"]].map(cell)
}

pub async fn history(client: &Client, bucket: &str, name: &TableName) -> Result<Output> {
    let table = load(client, bucket, name).await?;
    ensure!(
        table["kind"] == "iceberg",
        "{name} is not an Iceberg table, so it has no snapshots: try floeberg table show"
    );
    let metadata = &table["metadata"];
    let snapshots = items(&metadata["snapshots"]).iter().rev().cloned().collect();
    let headings = ["COMMITTED", "SNAPSHOT", "OPERATION", "ADDED", "REMOVED", "ROWS", "REFS"];
    Ok(Output::list(snapshots, headings, |snapshot| {
        let refs = metadata["refs"].as_object().into_iter().flatten();
        let refs: Vec<&str> = refs
            .filter(|(_, it)| it["snapshot-id"] == snapshot["snapshot-id"])
            .map(|it| it.0.as_str())
            .collect();
        let [operation, added, removed, rows] =
            ["operation", "added-records", "deleted-records", "total-records"]
                .map(|key| cell(&snapshot["summary"][key]));
        [
            time(&snapshot["timestamp-ms"]),
            cell(&snapshot["snapshot-id"]),
            operation,
            added,
            removed,
            rows,
            refs.join(","),
        ]
    }))
}
