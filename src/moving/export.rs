//! `floeberg export`: a table, a namespace or a table bucket.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail};
use catalog::Kind;
use http::{Method, StatusCode};
use rewrite::{Exported, Extent, Place, Progress, Source, Transfer};
use serde_json::Value;
use tokio::runtime::Handle;

use super::folder_name;
use super::report::{Done, Jobs, Outcome, Report};
use crate::bucket::Within;
use crate::client::{Client, encoded, unless};
use crate::output::{Format, Output, cell, items, printable};
use crate::table_name::{NamespaceName, TableName};

#[derive(clap::Args)]
#[command(allow_missing_positional = true)]
pub struct Options {
    /// A table, or a namespace with all that is in it
    #[arg(value_name = "NAMESPACE.TABLE", required_unless_present = "all", conflicts_with = "all")]
    table: Option<NamespaceName>,
    /// The folder of the plain table, or of the warehouse, as a path or URL
    url: String,
    /// Export the whole table bucket
    #[arg(long)]
    all: bool,
    /// Leave out history, other branches, and rows that were deleted
    #[arg(long)]
    current: bool,
    #[command(flatten)]
    jobs: Jobs,
    #[command(flatten)]
    within: Within,
    #[command(flatten)]
    format: Format,
}

/// Writes the tables of one table bucket.
pub struct Exporter {
    pub client: Client,
    pub bucket: String,
    pub extent: Extent,
}

pub async fn run(Options { table, url, current, jobs, within, format, .. }: Options) -> Result<()> {
    let extent = if current { Extent::Current } else { Extent::History };
    let exporter = Exporter { client: Client::from_env()?, bucket: within.bucket, extent };
    super::reach(&url)?;
    let levels = table.map(|it| it.0).unwrap_or_default();
    if let Some(table) = exporter.table_named(&levels).await? {
        return format.print(exporter.export_one(&table, &url)?);
    }
    let (members, mut report) = (exporter.members(&levels).await?, Report::default());
    let work = move |name: &TableName, kind: String, progress: Progress<'_>| {
        exporter.export_member(name, &kind, &url, progress)
    };
    report.work_on(members, jobs, work).await?;
    report.finish(&format, None)
}

impl Exporter {
    /// Writes a table to the folder `url`.
    pub fn export_one(&self, table: &TableName, url: &str) -> Result<Output> {
        let exported = super::with_progress(|progress| self.export_table(table, url, progress))?;
        let mut lines = vec![
            format!("Exported {table} as {}", exported.metadata_location),
            super::describe(exported.sent),
        ];
        lines.extend(exported.notes.iter().map(|note| printable(note)));
        Ok(Output { text: lines.join("\n"), json: serde_json::to_value(exported)? })
    }

    /// A name of several levels is a table's, unless only a namespace has it.
    async fn table_named(&self, levels: &[String]) -> Result<Option<TableName>> {
        let [namespace @ .., name] = levels else { return Ok(None) };
        let table = TableName { namespace: namespace.into(), name: name.clone() };
        if namespace.is_empty() {
            return self.load_namespace(levels).await.map(|_| None);
        }
        let is_missing = matches!(unless(StatusCode::NOT_FOUND, self.load(&table).await), Ok(None));
        Ok((!is_missing || self.load_namespace(levels).await.is_err()).then_some(table))
    }

    async fn load_namespace(&self, levels: &[String]) -> Result<Value> {
        let route =
            format!("{}/{}", crate::bucket::namespaces(&self.bucket), NamespaceName(levels.into()).segment());
        self.client.call_at(Method::GET, &route, None).await
    }

    async fn load(&self, table: &TableName) -> Result<Value> {
        self.client
            .call_at(Method::GET, &format!("{}?snapshots=refs", table.iceberg_route(&self.bucket)), None)
            .await
    }

    /// The name and kind of all that lies below a namespace.
    async fn members(&self, namespace: &[String]) -> Result<Vec<(TableName, String)>> {
        let mut members = BTreeMap::new();
        for record in crate::table::all(&self.client, &self.bucket, false).await? {
            let name: TableName = serde_json::from_value(record.clone())?;
            members.extend(name.namespace.starts_with(namespace).then(|| (name, cell(&record["kind"]))));
        }
        if members.is_empty() {
            bail!("there is no table to export");
        }
        Ok(members.into_iter().collect())
    }

    /// Each level of its name is a folder of the `warehouse`.
    fn export_member(
        &self,
        name: &TableName,
        kind: &str,
        warehouse: &str,
        progress: Progress<'_>,
    ) -> Result<Done> {
        let folders =
            Vec::from_iter(name.namespace.iter().chain([&name.name]).map(|level| folder_name::of(level)));
        let url = format!("{}/{}", warehouse.trim_end_matches('/'), folders.join("/"));
        if kind == Kind::View.as_str() {
            let route = format!("{}/views/{}", name.namespace_route(&self.bucket), encoded(&name.name));
            let mut document =
                Handle::current().block_on(self.client.call_at(Method::GET, &route, None))?["metadata"]
                    .take();
            let target = Place::open(&url, &super::remote_variables(&[&url])?)?;
            document["location"] = target.url().to_string().into();
            if self.extent == Extent::Current {
                drop_history(&mut document);
            }
            rewrite::export_view(document.to_string().as_bytes(), &target, self.extent)?;
            return Ok(Done::of_view(Outcome::Exported));
        } else if kind == Kind::Lance.as_str() {
            return Ok(Done::of_table(Outcome::Skipped(
                "it is a Lance table: copy its location with `aws s3 sync`".into(),
            )));
        }
        let Exported { sent, notes, .. } = self.export_table(name, &url, progress)?;
        Ok(Done {
            sent,
            notes,
            ..Done::of_table(if sent.files == 0 { Outcome::Unchanged } else { Outcome::Exported })
        })
    }

    fn export_table(&self, table: &TableName, url: &str, progress: Progress<'_>) -> Result<Exported> {
        let (loaded, own) = (Handle::current().block_on(self.load(table))?, self.client.variables());
        let metadata = loaded["metadata-location"].as_str().context("the table has no metadata yet")?;
        let location = cell(&loaded["metadata"]["location"]);
        let (source, document) = Source::open(location.parse()?, None, metadata, &own)?;
        // A location may have a path, and the table files beside it.
        let bucket = [Source::at(Vec::from_iter(location.split('/').take(3)).join("/").parse()?, &own)?];
        let target = Place::open(url, &super::remote_variables(&[url])?)?;
        Ok(Transfer::begin(&source, &bucket, &target, progress)?.export(&document, self.extent)?)
    }
}

/// Leaves a view with its current version and that version's schema.
fn drop_history(view: &mut Value) {
    let keep = |view: &mut Value, list: &str, key: &str, id: &Value| {
        view[list] = items(&view[list]).iter().filter(|it| it[key] == *id).cloned().collect();
    };
    let version = view["current-version-id"].clone();
    keep(view, "versions", "version-id", &version);
    keep(view, "version-log", "version-id", &version);
    let schema = view["versions"][0]["schema-id"].clone();
    keep(view, "schemas", "schema-id", &schema);
}
