//! `floeberg trash`.

use std::collections::BTreeSet;

use anyhow::{Result, bail};
use catalog::files::MAX_ENTRIES;
use catalog::trash::Restored;
use http::{Method, StatusCode};
use indicatif::HumanBytes;
use serde::Deserialize;
use serde_json::{Value, json};
use uuid::Uuid;

use crate::client::{Client, unless};
use crate::output::{Output, cell, counted, printable, time};
use crate::settings::instant;
use crate::table;
use crate::table_name::TableName;

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the files that were deleted or overwritten, and can still be restored
    #[command(after_help = "Example:\n  floeberg trash list sales.orders --since 2h")]
    List {
        /// [default: every table of the bucket]
        #[arg(value_name = "NAMESPACE.TABLE")]
        table: Option<TableName>,
        /// Only those deleted since a time such as 2026-03-02T09:30:00Z, or within an age such as 2h
        #[arg(long, value_name = "TIME", value_parser = instant)]
        since: Option<i64>,
    },
    /// Put deleted files back under their keys
    #[command(after_help = "Examples:\n  floeberg trash restore sales.orders data/part-0.parquet\n  \
                            floeberg trash restore sales.orders --since 2h")]
    #[command(group = clap::ArgGroup::new("which").required(true))]
    #[command(
        override_usage = "floeberg trash restore [OPTIONS] <NAMESPACE.TABLE> <KEY...|--since <TIME>|--all>"
    )]
    Restore {
        #[arg(value_name = "NAMESPACE.TABLE")]
        table: TableName,
        /// A file's key, or its whole s3:// path
        #[arg(value_name = "KEY", group = "which")]
        keys: Vec<String>,
        /// All that were deleted since a time, or within an age
        #[arg(long, value_name = "TIME", value_parser = instant, group = "which")]
        since: Option<i64>,
        /// All that are in the trash
        #[arg(long, group = "which")]
        all: bool,
        /// Which of a key's files, as `trash list` shows it [default: the one deleted last]
        #[arg(long, requires = "keys")]
        version: Option<Uuid>,
    },
}

pub async fn run(client: &Client, bucket: &str, command: Command) -> Result<Output> {
    match command {
        Command::List { table, since } => list(client, bucket, table, since).await,
        Command::Restore { table, keys, since, version, .. } => {
            let keys: BTreeSet<String> = match keys[..] {
                [] => files(client, bucket, &table, since)
                    .await?
                    .iter()
                    .map(|file| cell(&file["key"]))
                    .collect(),
                _ => keys.iter().map(|text| key_of(text).into()).collect(),
            };
            restore(client, bucket, &table, Vec::from_iter(keys), version).await
        }
    }
}

fn key_of(text: &str) -> &str {
    text.strip_prefix("s3://").and_then(|path| path.split_once('/')).map_or(text, |(_, key)| key)
}

async fn files(client: &Client, bucket: &str, table: &TableName, since: Option<i64>) -> Result<Vec<Value>> {
    let target = format!("/floeberg/v1/{}", table.route(bucket, "trash?"));
    let mut files = client.list(&target, "files", ["pageToken", "next-page-token"]).await?;
    files.retain(|file| file["deleted-at-ms"].as_i64() >= since);
    files.iter_mut().for_each(|file| file["table"] = table.to_string().into());
    Ok(files)
}

async fn list(client: &Client, bucket: &str, table: Option<TableName>, since: Option<i64>) -> Result<Output> {
    let mut all = Vec::new();
    if let Some(table) = &table {
        all = files(client, bucket, table, since).await?;
    } else {
        for listed in table::all(client, bucket, false).await? {
            let found = files(client, bucket, &TableName::deserialize(listed)?, since).await;
            all.extend(unless(StatusCode::FORBIDDEN, found)?.unwrap_or_default());
        }
    }
    Ok(Output::list(all, ["TABLE", "KEY", "SIZE", "DELETED", "KEPT UNTIL", "VERSION"], |file| {
        let size = HumanBytes(file["size"].as_u64().unwrap_or(0)).to_string();
        let [table, key, version] = ["table", "key", "version"].map(|name| cell(&file[name]));
        [table, key, size, time(&file["deleted-at-ms"]), time(&file["kept-until-ms"]), version]
    }))
}

async fn restore(
    client: &Client,
    bucket: &str,
    table: &TableName,
    keys: Vec<String>,
    version: Option<Uuid>,
) -> Result<Output> {
    let mut all = Restored::default();
    for batch in keys.chunks(MAX_ENTRIES) {
        let files: Value = batch.iter().map(|key| json!({"key": key, "version": version})).collect();
        let reply = client
            .call(Method::POST, &table.route(bucket, "trash/restore"), Some(&json!({"files": files})))
            .await?;
        let Restored { restored, occupied, missing } = Restored::deserialize(reply)?;
        all.restored.extend(restored);
        all.occupied.extend(occupied);
        all.missing.extend(missing);
    }
    let mut text = format!("Restored {} of {table}", counted(all.restored.len() as u64, "file"));
    for key in &all.occupied {
        text += &format!(
            "\n{} holds a file, which stays: delete that first, and name the other with --version",
            printable(key)
        );
    }
    if let Some(key) = all.missing.first() {
        bail!("the trash has no file {} (see floeberg trash list). {text}", printable(key));
    }
    Ok(Output { text, json: json!(all) })
}
