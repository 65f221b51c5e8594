//! `floeberg head`.

use std::io::{IsTerminal, Write, stdout};

use anyhow::Result;
use futures_util::TryStreamExt;
use http::Method;

use crate::bucket::Within;
use crate::client::{Client, encoded};
use crate::output::printable;
use crate::table_name::TableName;

#[derive(clap::Args)]
pub struct Options {
    #[arg(value_name = "NAMESPACE.TABLE")]
    table: TableName,
    #[command(flatten)]
    within: Within,
    /// How many rows to show, up to 10000
    #[arg(short = 'n', long, value_name = "N", default_value_t = 10)]
    rows: usize,
    /// Only the rows that pass this condition, in SQL
    #[arg(long = "where", value_name = "EXPR", allow_hyphen_values = true)]
    filter: Option<String>,
    /// Only these columns
    #[arg(long, value_name = "A,B")]
    columns: Option<String>,
    /// The table as of a snapshot's id, a branch, a tag, a time such as 2026-03-02T09:30:00Z, or an age such as 2h
    #[arg(long, value_name = "WHEN", allow_negative_numbers = true)]
    at: Option<String>,
    /// Print CSV
    #[arg(long, conflicts_with = "json")]
    csv: bool,
    /// Print JSON, one row to a line
    #[arg(long)]
    json: bool,
}

pub async fn run(Options { table, within, rows, filter, columns, at, csv, json }: Options) -> Result<()> {
    let format = [(csv, "csv"), (json, "json")].into_iter().find(|it| it.0).map_or("table", |it| it.1);
    let given = [("where", filter), ("columns", columns), ("at", at)].into_iter();
    let query =
        String::from_iter(given.filter_map(|(name, value)| Some(format!("&{name}={}", encoded(&value?)))));
    let (client, route) = (
        Client::from_env()?,
        table.route(&within.bucket, &format!("rows?limit={rows}&format={format}{query}")),
    );
    let mut text = client.download(Method::GET, &route).await?.try_collect::<Vec<_>>().await?.concat();
    // CSV has no escapes, so it is exact only where no terminal shows it.
    if stdout().is_terminal() {
        let lines = String::from_utf8_lossy(&text).split('\n').map(printable).collect::<Vec<_>>();
        text = lines.join("\n").into();
    }
    Ok(stdout().write_all(&text)?)
}
