//! `floeberg check --rows`. The command reads the tables as any client does, so it takes only the right to read them.

use std::sync::Arc;

use anyhow::{Result, ensure};
use http::Method;
use metadata::{Snapshot, TableMetadata};
use rewrite::Place;
use rows::Table;
use rows::proof::{Comparison, Opened, compare};
use serde::{Deserialize, Serialize};

use super::print;
use crate::client::Client;
use crate::output::{Format, cell, counted, printable, spinner};
use crate::table_name::TableName;

/// The footers, decompressed pages and deletes that are held at a time.
const READ_MEMORY: usize = 2 << 30;

#[derive(Default, Serialize)]
struct Report {
    tables: u64,
    /// Those that were compared.
    compactions: u64,
    changed: Vec<Finding>,
    unchecked: Vec<Finding>,
    /// How many of the unchecked ones are so because something is wrong.
    #[serde(skip)]
    failures: u64,
}

#[derive(Clone, Default, Serialize)]
#[serde(rename_all = "kebab-case")]
struct Finding {
    bucket: String,
    table: String,
    snapshot_id: Option<i64>,
    #[serde(flatten)]
    change: Option<Change>,
    problem: String,
}

#[derive(Clone, Serialize)]
#[serde(rename_all = "kebab-case")]
struct Change {
    go_back_to: i64,
    rows_before: u64,
    rows_after: u64,
}

pub async fn run(table: Option<&TableName>, bucket: Option<&str>, format: &Format) -> Result<()> {
    let (client, mut report) = (Client::from_env()?, Report::default());
    let tables = match table {
        Some(table) => vec![(bucket.unwrap_or(catalog::DEFAULT_BUCKET).to_owned(), table.clone())],
        None => all_tables(&client, bucket).await?,
    };
    let progress = spinner("Checking");
    for (bucket, name) in tables {
        progress.set_message(printable(&format!("Checking {name}")));
        let about = Finding { table: name.to_string(), bucket, ..Finding::default() };
        match load(&client, &about.bucket, &name).await {
            Ok(None) => {}
            Ok(Some((metadata, place))) => {
                tokio::task::block_in_place(|| report.add(&about, &metadata, place))
            }
            Err(error) if table.is_some() => return Err(error),
            Err(error) => report.pass_over(about, &format!("{error:#}"), true),
        }
    }
    drop(progress);
    print(&if format.json { serde_json::to_string(&report)? } else { report.text() })?;
    ensure!(report.changed.is_empty(), "{} changed rows", counted(report.changed.len() as u64, "compaction"));
    ensure!(report.failures == 0, "not everything could be read");
    Ok(())
}

/// The Iceberg tables of one table bucket, or else of the account.
async fn all_tables(client: &Client, bucket: Option<&str>) -> Result<Vec<(String, TableName)>> {
    let buckets = match bucket {
        Some(bucket) => vec![bucket.to_owned()],
        None => crate::bucket::list(client).await?.iter().map(|it| cell(&it["name"])).collect(),
    };
    let mut tables = Vec::new();
    for bucket in buckets {
        for listed in crate::table::all(client, &bucket, false).await? {
            if listed["kind"] == catalog::Kind::Iceberg.as_str() {
                tables.push((bucket.clone(), TableName::deserialize(&listed)?));
            }
        }
    }
    tables.sort();
    Ok(tables)
}

/// A table's document and the place of its files, unless it has no document yet.
async fn load(client: &Client, bucket: &str, name: &TableName) -> Result<Option<(TableMetadata, Place)>> {
    let record = client.call(Method::GET, name.route(bucket, "").trim_end_matches('/'), None).await?;
    ensure!(record["kind"] == catalog::Kind::Iceberg.as_str(), "{name} is not an Iceberg table");
    if record["metadata-location"].is_null() {
        return Ok(None);
    }
    let metadata = crate::table::document(client, bucket, name).await?;
    let place = Place::open(metadata.root(), &client.variables())?;
    Ok(Some((metadata, place)))
}

impl Report {
    fn add(&mut self, about: &Finding, metadata: &TableMetadata, place: Place) {
        let table = Table::new(metadata, Arc::new(place), READ_MEMORY);
        let opened = Opened::default();
        self.tables += 1;
        for snapshot in metadata.snapshots().filter(|it| metadata.is_own_compaction(it)) {
            let about = Finding { snapshot_id: Some(snapshot.id), ..about.clone() };
            let Some(parent) = snapshot.parent_id.and_then(|id| metadata.snapshot(id)) else {
                self.pass_over(about, "its parent has expired", false);
                continue;
            };
            match compare(&table, &opened, parent, snapshot) {
                Ok(comparison) => self.note(about, parent, comparison),
                Err(rows::Error::Fault(fault)) => {
                    self.pass_over(about, &fault.to_string(), fault.is_failure())
                }
                Err(error) => self.pass_over(about, &error.to_string(), true),
            }
        }
    }

    fn note(&mut self, about: Finding, parent: &Snapshot, comparison: Comparison) {
        self.compactions += 1;
        if let Comparison::Changed { before, after } = comparison {
            let what = if before == after { "changed values" } else { "changed the number of rows" };
            let problem =
                format!("{what}: {before} rows before, {after} after; go back to snapshot {}", parent.id);
            let change = Some(Change { go_back_to: parent.id, rows_before: before, rows_after: after });
            self.changed.push(Finding { change, problem, ..about });
        }
    }

    fn pass_over(&mut self, about: Finding, why: &str, is_failure: bool) {
        self.failures += u64::from(is_failure);
        self.unchecked.push(Finding { problem: format!("was not checked: {why}"), ..about });
    }

    fn text(&self) -> String {
        let line = |Finding { bucket, table, snapshot_id, problem, .. }: &Finding| {
            let subject = snapshot_id.map_or("the table".into(), |id| format!("compaction {id}"));
            printable(&format!("{bucket}/{table}: {subject} {problem}")) + "\n"
        };
        let changed = if self.changed.is_empty() { "none".into() } else { self.changed.len().to_string() };
        let (compactions, tables) = (counted(self.compactions, "compaction"), counted(self.tables, "table"));
        let lines: String = self.unchecked.iter().chain(&self.changed).map(line).collect();
        format!("{lines}Checked {compactions} in {tables}: {changed} changed rows")
    }
}
