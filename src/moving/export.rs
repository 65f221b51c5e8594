//! `floeberg export`.

use anyhow::{Context, Result};
use http::Method;
use rewrite::{Place, Source};

use crate::bucket::Within;
use crate::client::Client;
use crate::output::{Format, Output};
use crate::table_name::TableName;

#[derive(clap::Args)]
pub struct Options {
    #[arg(value_name = "NAMESPACE.TABLE")]
    table: TableName,
    /// The folder of the plain table, as a path or URL
    url: String,
    #[command(flatten)]
    within: Within,
    #[command(flatten)]
    format: Format,
}

pub async fn run(Options { table, url, within, format }: Options) -> Result<()> {
    let client = Client::from_env()?;
    super::check_reachable(&url)?;
    format.print(export(&client, &within.bucket, &table, &url).await?)
}

/// Writes a table of the client's server to the folder `url`.
pub async fn export(client: &Client, bucket: &str, table: &TableName, url: &str) -> Result<Output> {
    let route = format!("{}?snapshots=refs", table.iceberg_route(bucket));
    let loaded = client.call_at(Method::GET, &route, None).await?;
    let metadata = loaded["metadata-location"].as_str().context("the table has no metadata yet")?;
    let exported = super::with_progress(|progress| {
        let (source, document) = Source::around(metadata, None, &client.variables())?;
        let target = Place::open(url, &super::remote_variables(&[url])?)?;
        Ok(rewrite::export(&source, &document, &target, progress)?)
    })?;
    let text =
        format!("Exported {table} as {}\n{}", exported.metadata_location, super::describe(exported.sent));
    Ok(Output { text, json: serde_json::to_value(exported)? })
}
