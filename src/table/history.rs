//! `floeberg table history`.

use std::collections::HashMap;

use anyhow::{Result, ensure};
use http::Method;
use serde_json::Value;

use super::show::load;
use crate::client::Client;
use crate::output::{Output, cell, items, time};
use crate::table_name::TableName;
use catalog::log::words::{author, describe};

/// The fields that the server adds to each snapshot of the document.
const FACTS: [&str; 5] = ["principal", "job", "upkeep", "committed-at-ms", "rows"];

pub async fn run(client: &Client, bucket: &str, name: &TableName, all: bool) -> Result<Output> {
    let table = load(client, bucket, name).await?;
    ensure!(
        table["kind"] == "iceberg",
        "{name} is not an Iceberg table, so it has no snapshots: try floeberg table show"
    );
    let metadata = &table["metadata"];
    let history = match metadata {
        Value::Null => Value::Null,
        _ => client.call(Method::GET, &name.route(bucket, &format!("history?all={all}")), None).await?,
    };
    let facts: HashMap<_, _> =
        items(&history["snapshots"]).iter().map(|it| (it["snapshot-id"].as_i64(), it)).collect();
    let fact = |id: &Value, name: &str| facts.get(&id.as_i64()).map_or(&Value::Null, |facts| &facts[name]);
    let (mut entries, mut others) = (Vec::new(), items(&history["changes"]).iter().peekable());
    for mut snapshot in items(&metadata["snapshots"]).iter().rev().cloned() {
        FACTS.iter().for_each(|name| snapshot[name] = fact(&snapshot["snapshot-id"], name).clone());
        let is_later = |change: &&Value| change["time-ms"].as_i64() > committed(&snapshot).as_i64();
        entries.extend(std::iter::from_fn(|| others.next_if(is_later).cloned()));
        entries.push(snapshot);
    }
    entries.extend(others.cloned());
    let headings = [
        "COMMITTED",
        "SNAPSHOT",
        "OPERATION",
        "ADDED",
        "REMOVED",
        "ROWS",
        "AUTHOR",
        if all { "REFS, DETAILS" } else { "REFS" },
    ];
    Ok(Output::list(entries, headings, |entry| match entry.get("snapshot-id") {
        Some(_) => snapshot_row(metadata, entry, fact(&entry["parent-snapshot-id"], "rows").as_u64()),
        None => change_row(entry),
    }))
}

fn committed(snapshot: &Value) -> &Value {
    snapshot.get("committed-at-ms").filter(|it| !it.is_null()).unwrap_or(&snapshot["timestamp-ms"])
}

/// `before` is the number of rows in its parent.
fn snapshot_row(metadata: &Value, snapshot: &Value, before: Option<u64>) -> [String; 8] {
    let refs = metadata["refs"].as_object().into_iter().flatten();
    let refs =
        refs.filter(|(_, it)| it["snapshot-id"] == snapshot["snapshot-id"]).map(|(name, _)| name.as_str());
    let summary = |name: &str| snapshot["summary"][name].as_str().and_then(|text| text.parse::<u64>().ok());
    let (added, rows) = (summary("added-records").unwrap_or(0), snapshot["rows"].as_u64());
    let removed = jobs::removed_rows(before, added, rows);
    let changes_rows = !snapshot["upkeep"].as_str().is_some_and(|upkeep| upkeep.contains("compaction"));
    let [added, removed] = [Some(added), removed.or(summary("deleted-records"))].map(|count| {
        count.filter(|count| *count > 0 && changes_rows).map(|it| it.to_string()).unwrap_or_default()
    });
    let operation = match snapshot["upkeep"].as_str() {
        Some(upkeep) => format!("upkeep: {upkeep}"),
        None => cell(&snapshot["summary"]["operation"]),
    };
    let refs = refs.collect::<Vec<_>>().join(",");
    [
        time(committed(snapshot)),
        cell(&snapshot["snapshot-id"]),
        operation,
        added,
        removed,
        row_count(rows, snapshot),
        author(snapshot),
        refs,
    ]
}

/// The rows of a snapshot as they were counted or, failing that, what its summary says.
pub(super) fn row_count(rows: Option<u64>, snapshot: &Value) -> String {
    let (total, deletes) =
        (cell(&snapshot["summary"]["total-records"]), &snapshot["summary"]["total-delete-files"]);
    match rows {
        Some(rows) => rows.to_string(),
        None if total.is_empty() || deletes == "0" => total,
        None => format!("at most {total}"),
    }
}

fn change_row(record: &Value) -> [String; 8] {
    let has =
        |word: &str| record["details"].as_object().into_iter().flatten().any(|(name, _)| name.contains(word));
    let kinds =
        [("rolled-back", "rollback"), ("schema", "schema"), ("properties", "properties"), ("refs", "refs")];
    let operation = match cell(&record["type"]).trim_start_matches("table.") {
        "commit" => kinds.into_iter().find(|(word, _)| has(word)).map_or("change", |(_, kind)| kind).into(),
        verb => verb.into(),
    };
    let blank = String::new;
    [
        time(&record["time-ms"]),
        blank(),
        operation,
        blank(),
        blank(),
        blank(),
        author(record),
        describe(record),
    ]
}
