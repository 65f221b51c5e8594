//! `floeberg erase`.

mod keys;

use anyhow::{Result, ensure};
use catalog::erasure::{Erased, ErasureReceipt, Subject};
use encoding_rs::Encoding;
use http::Method;
use jobs::Erase;
use rows::erase::Selector;
use serde::Deserialize;
use serde_json::json;

use crate::bucket::Within;
use crate::client::{Client, is_refusal};
use crate::output::{Format, Output, columns, counted, printable, spinner, time};
use crate::table_name::TableName;

#[derive(clap::Args)]
pub struct Options {
    #[arg(value_name = "NAMESPACE.TABLE")]
    table: TableName,
    #[command(flatten)]
    within: Within,
    /// The rows that pass this condition, in SQL
    #[arg(
        long = "where",
        value_name = "EXPR",
        allow_hyphen_values = true,
        required_unless_present = "where_file"
    )]
    filter: Option<String>,
    /// The rows that have one of the keys in this file of CSV, JSON lines or Parquet, which names the key's columns
    #[arg(long, value_name = "FILE", conflicts_with = "filter")]
    where_file: Option<String>,
    /// The encoding of that file [default: UTF-8, or what its byte order mark says]
    #[arg(long, value_name = "NAME", requires = "where_file", value_parser = formats::file::encoding)]
    encoding: Option<&'static Encoding>,
    /// Show what would be touched, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Go ahead, although it cannot be undone
    #[arg(long)]
    yes: bool,
    #[command(flatten)]
    format: Format,
}

pub async fn run(
    Options { table, within, filter, where_file, encoding, dry_run, yes, format }: Options,
) -> Result<()> {
    ensure!(
        yes || dry_run,
        "an erasure cannot be undone: add --dry-run to see what it would touch, or --yes to go ahead"
    );
    let client = Client::from_env()?;
    let rows = match where_file {
        Some(file) => {
            let document = crate::table::document(&client, &within.bucket, &table).await?;
            Selector::Keys(keys::read(&file, encoding, &document).await?)
        }
        None => Selector::Where(filter.unwrap_or_default()),
    };
    let waiting = spinner("Searching every snapshot");
    let (route, body) = (table.route(&within.bucket, "erase"), json!(Erase { rows, dry_run }));
    let json = client.call(Method::POST, &route, Some(&body)).await.map_err(|error| {
        match dry_run || is_refusal(&error) {
            true => error,
            false => error.context("the erasure may be only partly done, so run it again"),
        }
    })?;
    drop(waiting);
    let receipt = ErasureReceipt::deserialize(&json)?;
    format.print(Output { text: describe(&receipt), json })?;
    let left = counted(receipt.left.len() as u64, "place");
    ensure!(receipt.left.is_empty(), "the rows {} remain in {left}", if dry_run { "would" } else { "may" });
    Ok(())
}

fn describe(receipt: &ErasureReceipt) -> String {
    let ErasureReceipt { dry_run, tables, rebuilt, left, backup_forgets_at_ms, has_postgres } = receipt;
    let name = |table: &Subject| printable(table.name.as_ref().unwrap_or(&table.arn));
    let line = |it: &Erased| {
        let counts = [
            it.rows,
            it.stored_rows,
            it.snapshots,
            it.data_files,
            it.delete_files,
            it.statistics_files,
            it.trashed_files,
            it.other_files,
        ];
        std::array::from_fn(|at| {
            at.checked_sub(1).map_or_else(|| name(&it.table), |at| counts[at].to_string())
        })
    };
    let headings = [
        "TABLE",
        "ROWS",
        "WITH HISTORY",
        "SNAPSHOTS",
        "DATA FILES",
        "DELETE FILES",
        "STATISTICS",
        "TRASH",
        "OTHER FILES",
    ];
    let mut lines = vec![
        if *dry_run {
            "This is a dry run, and nothing was changed. An erasure would remove:"
        } else {
            "Erased:"
        }
        .into(),
        columns(headings.map(Into::into), tables.iter().map(line)),
    ];
    if tables.iter().all(|it| it.stored_rows == 0) {
        lines.push("No row of any snapshot matches.".into());
    }
    if let Some(Erased { table, unmatched_keys, first_unmatched_key: Some(first), .. }) = tables.first() {
        let (table, keys) = (name(table), counted(*unmatched_keys, "key"));
        lines.push(format!(
            "{table} has no row for {keys}, first of all key {first}. Text must match byte for byte."
        ));
    }
    let loses = "it loses its history and, if it has stopped following, its rows";
    lines.extend(
        rebuilt.iter().map(|it| format!("The restricted mirror {} starts afresh: {loses}.", name(it))),
    );
    lines.extend(
        left.iter().map(|it| format!("Not reached, in {}: {}.", name(&it.table), printable(&it.reason))),
    );
    lines.extend(
        backup_forgets_at_ms
            .map(|at| format!("The continuous backup keeps the rows until {}.", time(&at.into()))),
    );
    lines.extend(
        has_postgres
            .then(|| "PostgreSQL keeps the old keys in its dead rows, its log and its own backups.".into()),
    );
    lines.push("Backups and exports that were taken earlier still hold the rows.".into());
    lines.join("\n")
}
