//! `floeberg table set`.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, anyhow, bail, ensure};
use catalog::maintenance::Job;
use catalog::properties::{self, MAX_SNAPSHOTS};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use futures_util::TryStreamExt;
use http::Method;
use metadata::{RefKind, Schema, TableMetadata, Type};
use serde_json::{Value, json};

use crate::client::{Client, encoded};
use crate::output::{Output, cell, counted, printable};
use crate::table_name::TableName;

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("what").required(true).multiple(true))]
pub struct Options {
    #[arg(value_name = "NAMESPACE.TABLE")]
    name: TableName,
    /// Properties to set
    #[arg(value_name = "KEY=VALUE", value_parser = property, group = "what")]
    set: Vec<(String, String)>,
    /// A property to remove
    #[arg(long, value_name = "KEY", group = "what")]
    unset: Vec<String>,
    /// A column of the key that identifies a row. Those given replace the table's
    #[arg(long, value_name = "COLUMN", group = "what")]
    key: Vec<String>,
    /// Leave the table without a key
    #[arg(long, conflicts_with = "key", group = "what")]
    no_key: bool,
    /// Merge appends, let deletes pass them, and keep the last 1,000 snapshots and one an hour
    #[arg(long, group = "what")]
    streaming: bool,
    /// Remove rows once they are so many days old, such as 90d, or keep them `forever`
    #[arg(long, value_name = "DAYS", value_parser = keep_rows, group = "what")]
    keep_rows: Option<KeepRows>,
    /// A job of upkeep to switch on
    #[arg(long, value_name = "JOB", value_parser = job(), group = "what")]
    enable: Vec<Job>,
    /// A job of upkeep to switch off
    #[arg(long, value_name = "JOB", value_parser = job(), group = "what")]
    disable: Vec<Job>,
}

#[derive(Clone, Copy)]
enum KeepRows {
    Days(u32),
    Forever,
}

fn keep_rows(text: &str) -> Result<KeepRows, String> {
    let days = text.strip_suffix('d').and_then(|days| days.parse().ok()).filter(|days| *days > 0);
    let forever = (text == "forever").then_some(KeepRows::Forever);
    days.map(KeepRows::Days).or(forever).ok_or_else(|| "expected whole days, such as 90d, or forever".into())
}

/// Orphan removal is set on the table bucket.
fn job() -> impl TypedValueParser<Value = Job> {
    PossibleValuesParser::new([Job::Compaction, Job::SnapshotManagement].map(Job::label))
        .try_map(|text| serde_json::from_value::<Job>(text.into()))
}

pub fn property(text: &str) -> Result<(String, String), String> {
    let (name, value) =
        text.split_once('=').filter(|(name, _)| !name.is_empty()).ok_or("write it as KEY=VALUE")?;
    properties::check(name, value).map(|()| (name.into(), value.into()))
}

pub async fn run(client: &Client, bucket: &str, options: Options) -> Result<Output> {
    let Options { name, set, unset, key, no_key, streaming, keep_rows, enable, disable } = options;
    let metadata = super::document(client, bucket, &name).await?;
    let wanted = wanted(&metadata, set, unset, streaming)?;
    if let Some(job) = enable.iter().find(|job| disable.contains(job)) {
        bail!("{} cannot be both enabled and disabled", job.label());
    }
    let expires = !disable.contains(&Job::SnapshotManagement);
    let changed: BTreeMap<_, _> =
        wanted.into_iter().filter(|(key, new)| metadata.property(key) != new.as_deref()).collect();
    let (mut updates, mut requirements) =
        (Vec::new(), vec![json!({"type": "assert-table-uuid", "uuid": metadata.uuid()})]);
    let (set, unset): (BTreeMap<_, _>, BTreeMap<_, _>) = changed.iter().partition(|(_, new)| new.is_some());
    updates.extend((!set.is_empty()).then(|| json!({"action": "set-properties", "updates": set})));
    updates.extend(
        (!unset.is_empty())
            .then(|| json!({"action": "remove-properties", "removals": Vec::from_iter(unset.keys())})),
    );
    let mut lines: Vec<_> =
        changed.iter().map(|(key, new)| describe(key, metadata.property(key), new.as_deref())).collect();

    let (current, has_key) = (metadata.current_schema(), no_key || !key.is_empty());
    let schema = has_key.then(|| with_key(current, &key)).transpose()?;
    if let Some(schema) = schema.filter(|it| it.identifier_field_ids != current.identifier_field_ids) {
        requirements.extend(check_nulls(client, &name.route(bucket, "rows"), &metadata, &schema).await?);
        requirements
            .push(json!({"type": "assert-current-schema-id", "current-schema-id": current.schema_id}));
        updates.extend([
            json!({"action": "add-schema", "schema": schema}),
            json!({"action": "set-current-schema", "schema-id": -1}),
        ]);
        lines.push(if no_key {
            "Removed the key".into()
        } else {
            format!("Set the key to {}", key.join(", "))
        });
    }
    if !updates.is_empty() {
        client
            .call_at(
                Method::POST,
                &name.iceberg_route(bucket),
                Some(&json!({"requirements": requirements, "updates": updates})),
            )
            .await?;
    }
    let jobs = enable
        .into_iter()
        .map(|job| (job, "enabled"))
        .chain(disable.into_iter().map(|job| (job, "disabled")));
    let mut upkeep = serde_json::Map::new();
    for (job, status) in jobs {
        let route = name.route(bucket, &format!("maintenance/{}", job.name()));
        client.call(Method::PUT, &route, Some(&json!({"status": status}))).await?;
        lines.push(format!("{} is {status}", job.label()));
        upkeep.insert(job.label().into(), status.into());
    }
    if let Some(keep) = keep_rows {
        let (value, line) = expire_rows(client, bucket, &name, keep).await?;
        lines.push(line);
        upkeep.insert(Job::RecordExpiration.label().into(), value["status"].clone());
    }
    lines.extend(lines.is_empty().then(|| format!("Nothing was changed: {name} is set so already")));
    lines.extend(
        streaming
            .then(|| {
                cost_of_streaming(
                    changed
                        .get(MAX_SNAPSHOTS)
                        .map_or(metadata.property(MAX_SNAPSHOTS), Option::as_deref)
                        .filter(|_| expires),
                )
            })
            .into_iter()
            .flatten(),
    );
    let json = json!({"properties": changed, "key": has_key.then_some(key), "upkeep": upkeep});
    Ok(Output { text: lines.iter().map(|line| printable(line)).collect::<Vec<_>>().join("\n"), json })
}

/// The value that each property is to have, if any. What was typed goes before what `streaming` stands for.
fn wanted(
    metadata: &TableMetadata,
    set: Vec<(String, String)>,
    unset: Vec<String>,
    streaming: bool,
) -> Result<BTreeMap<String, Option<String>>> {
    let mut wanted = BTreeMap::new();
    for (key, value) in
        set.into_iter().map(|(key, value)| (key, Some(value))).chain(unset.into_iter().map(|key| (key, None)))
    {
        if metadata.property(&key).is_none() && !properties::ALL.iter().any(|(known, _)| *known == key) {
            properties::check_name(&key).map_err(|slip| anyhow!(slip))?;
        }
        ensure!(
            wanted.insert(key.clone(), value.clone()).is_none_or(|other| other == value),
            "{key} is given twice"
        );
    }
    for (key, value) in properties::STREAMING.into_iter().filter(|_| streaming) {
        wanted.entry(key.into()).or_insert(Some(value.into()));
    }
    Ok(wanted)
}

fn describe(key: &str, old: Option<&str>, new: Option<&str>) -> String {
    let was = old.map(|old| format!(" (it was {old})")).unwrap_or_default();
    new.map_or_else(|| format!("Removed {key}{was}"), |new| format!("Set {key} to {new}{was}"))
}

fn cost_of_streaming(cap: Option<&str>) -> Vec<String> {
    let costs = properties::cost_of_streaming(cap).into_iter().map(|cost| format!("- {cost}"));
    [String::new(), "This gives up:".into()].into_iter().chain(costs).collect()
}

/// `schema` with these columns as its identifier fields, and required. The server checks the rest of what the spec asks of those.
fn with_key(schema: &Schema, columns: &[String]) -> Result<Schema> {
    let id = |column: &String| {
        let field = schema.field_by_name(column, true).or_else(|| schema.field_by_name(column, false));
        let field = field.with_context(|| format!("the table has no column {column}"))?;
        ensure!(
            matches!(field.field_type, Type::Primitive(_))
                && !["float", "double"].contains(&&*field.field_type.to_string()),
            "the column {column} is of type {}, which cannot be in a key",
            field.field_type
        );
        ensure!(
            field.required || schema.fields.iter().any(|top| top.id == field.id),
            "the column {column} may be null, so it cannot be in a key: make it NOT NULL first"
        );
        Ok(field.id)
    };
    ensure!(BTreeSet::from_iter(columns).len() == columns.len(), "a column of the key is given twice");
    let mut keyed = schema.clone();
    keyed.identifier_field_ids = columns.iter().map(id).collect::<Result<_>>()?;
    keyed
        .fields
        .iter_mut()
        .for_each(|field| field.required |= keyed.identifier_field_ids.contains(&field.id));
    Ok(keyed)
}

/// Looks for a null in each column that `keyed` makes required, and gives the requirement that no row has come since.
async fn check_nulls(
    client: &Client,
    route: &str,
    metadata: &TableMetadata,
    keyed: &Schema,
) -> Result<Option<Value>> {
    let changed = keyed.fields.iter().zip(&metadata.current_schema().fields);
    let mut requirement = None;
    for (field, _) in changed.filter(|(new, old)| new.required != old.required) {
        let condition = encoded(&format!("\"{}\" IS NULL", field.name.replace('"', "\"\"")));
        let branches = metadata.refs().iter().filter(|(_, it)| it.kind == RefKind::Branch);
        for (branch, _) in branches {
            let route = format!("{route}?limit=1&where={condition}&at={}", encoded(branch));
            let found = client.download(Method::GET, &route).await?.try_collect::<Vec<_>>().await?.concat();
            ensure!(found.is_empty(), "the column {} has nulls, so it cannot be in a key", field.name);
        }
        let head = metadata.current_snapshot().map(|it| it.id);
        requirement = Some(json!({"type": "assert-ref-snapshot-id", "ref": "main", "snapshot-id": head}));
    }
    Ok(requirement)
}

/// Gives the configuration that was set, and a line on it.
async fn expire_rows(
    client: &Client,
    bucket: &str,
    name: &TableName,
    keep: KeepRows,
) -> Result<(Value, String)> {
    let (value, line) = match keep {
        KeepRows::Days(days) => (
            json!({"status": "enabled", "settings": {"days": days}}),
            format!("Rows are removed once they are {} old", counted(days.into(), "day")),
        ),
        KeepRows::Forever => (json!({"status": "disabled"}), "Rows are kept for ever".into()),
    };
    let table = client.call(Method::GET, &name.route(bucket, ""), None).await?;
    let route = format!("/table-record-expiration?tableArn={}", encoded(&cell(&table["arn"])));
    client.call_at(Method::PUT, &route, Some(&json!({"value": value}))).await?;
    Ok((value, line))
}
