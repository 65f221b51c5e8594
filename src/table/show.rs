//! `floeberg table show`.

use anyhow::Result;
use catalog::maintenance::Job;
use catalog::properties::{MAX_SNAPSHOTS, MERGE_APPENDS};
use http::Method;
use jobs::{Problem, Remedy};
use serde::Deserialize;
use serde_json::Value;

use super::history::row_count;
use crate::client::{Client, encoded};
use crate::output::{Output, cell, columns, items, printable, time};
use crate::table_name::TableName;

/// The table's record, with its document under `metadata` if it has one.
pub(super) async fn load(client: &Client, bucket: &str, name: &TableName) -> Result<Value> {
    let mut table = client.call(Method::GET, &name.route(bucket, ""), None).await?;
    if !table["metadata-location"].is_null() {
        let kind = if table["kind"] == "view" { "views" } else { "tables" };
        let route = format!("{}/{kind}/{}", name.namespace_route(bucket), encoded(&name.name));
        let mut loaded = client.call_at(Method::GET, &route, None).await?;
        for key in ["metadata-location", "metadata"] {
            table[key] = loaded[key].take();
        }
        if !table["mirror"].is_null() {
            // The load has had it catch up, or find that it cannot.
            table["mirror"] = client.call(Method::GET, &name.route(bucket, ""), None).await?["mirror"].take();
        }
    }
    Ok(table)
}

/// The item of the document's `list` whose `key` is `pointer`, or else null.
fn current<'a>(metadata: &'a Value, list: &str, key: &str, pointer: &Value) -> &'a Value {
    items(&metadata[list]).iter().find(|item| item[key] == *pointer).unwrap_or(&Value::Null)
}

pub async fn show(client: &Client, bucket: &str, name: &TableName) -> Result<Output> {
    let mut table = load(client, bucket, name).await?;
    if table["kind"] == "iceberg" && !table["metadata"].is_null() {
        let mut health = client.call(Method::GET, &name.route(bucket, "health"), None).await?;
        ["rows", "problems"].into_iter().for_each(|key| table[key] = health[key].take());
    }
    let metadata = &table["metadata"];
    let snapshot = current(metadata, "snapshots", "snapshot-id", &metadata["current-snapshot-id"]);
    let spec = current(metadata, "partition-specs", "spec-id", &metadata["default-spec-id"]);
    let version = current(metadata, "versions", "version-id", &metadata["current-version-id"]);
    let partitions =
        items(&spec["fields"]).iter().map(|it| format!("{} ({})", cell(&it["name"]), cell(&it["transform"])));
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
        ("Rows", row_count(table["rows"].as_u64(), snapshot)),
        ("Data files", cell(&snapshot["summary"]["total-data-files"])),
        ("Bytes", cell(&snapshot["summary"]["total-files-size"])),
        ("Rows cannot land", cell(&table["channel"]["failure"])),
        ("Query", cell(&version["representations"][0]["sql"])),
    ];
    let facts = facts
        .into_iter()
        .chain(mirror_facts(&table["mirror"]))
        .filter(|(_, value)| !value.is_empty())
        .map(|(name, value)| [name.into(), value]);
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
    parts.extend(advice(&table, &name.argument(bucket)));
    Ok(Output { text: parts.join("\n\n"), json: table })
}

fn column(field: &Value) -> [String; 4] {
    // A nested type is an object, which names its own kind.
    let kind = field["type"].get("type").unwrap_or(&field["type"]);
    [&field["name"], kind, &field["required"], &field["doc"]].map(cell)
}

/// Where a mirror's rows come from, and why they do not.
fn mirror_facts(mirror: &Value) -> [(&'static str, String); 5] {
    let name = TableName::deserialize(&mirror["source-name"]).ok();
    let masks = mirror["rule"]["mask"].as_object().into_iter().flatten();
    let source = name.map(|name| format!("{name} in {}", cell(&mirror["source-name"]["bucket"])));
    [
        ("Mirror of", source.unwrap_or_else(|| cell(&mirror["source"]))),
        ("Only rows where", cell(&mirror["rule"]["where"])),
        ("Hides", Vec::from_iter(items(&mirror["rule"]["hide"]).iter().map(cell)).join(", ")),
        ("Masks", Vec::from_iter(masks.map(|(name, mask)| format!("{name}={}", cell(mask)))).join(", ")),
        ("Has stopped following", cell(&mirror["failure"])),
    ]
}

/// Each problem of the table, with the command that helps.
fn advice(table: &Value, argument: &str) -> Vec<String> {
    let is_mirror = !table["mirror"].is_null();
    let worded = |Problem { text, remedy, .. }| match remedy {
        Remedy::Run(Job::Compaction) if is_mirror && table["mirror"]["restricted"] != true => {
            printable(&text)
        }
        Remedy::Run(job) => {
            format!("{}\n  floeberg maintain {argument} --only {}", printable(&text), job.label())
        }
        Remedy::CapHistory if is_mirror => format!("{} Set {MAX_SNAPSHOTS} on its source.", printable(&text)),
        Remedy::CapHistory => {
            format!("{}\n  floeberg table set {argument} {MAX_SNAPSHOTS}=1000", printable(&text))
        }
        Remedy::Check => format!("{}\n  floeberg check --deep", printable(&text)),
    };
    let problems = items(&table["problems"]).iter().filter_map(|it| Problem::deserialize(it).ok());
    let mut advice: Vec<String> = problems.map(worded).collect();
    let properties = [&table["metadata"]["properties"], &table["inherited-properties"]];
    if !table["channel"].is_null() && properties.iter().all(|all| all[MERGE_APPENDS].is_null()) {
        advice.push(format!(
            "Rows are sent to this table directly, and an engine's commit may lose to theirs. To merge them and cap \
             the history:\n  floeberg table set {argument} --streaming"
        ));
    }
    advice
}
