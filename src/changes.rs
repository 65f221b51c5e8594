//! `floeberg changes`.

use std::io::{Write, stdout};
use std::time::Duration;

use anyhow::Result;
use catalog::log::words::{author, describe, short};
use http::{Method, StatusCode};
use serde_json::Value;

use crate::client::{Client, encoded, is_refusal, unless};
use crate::output::{cell, items, printable, time};
use crate::table_name::TableName;

/// How long one request waits for a change, in seconds, and the pause after one that failed.
const WAIT: u32 = 25;
const PAUSE: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
pub struct Options {
    /// Only the changes to this table, and to any other that had its name
    #[arg(long, value_name = "NAMESPACE.TABLE")]
    table: Option<TableName>,
    /// The table bucket of --table, by name or ARN
    #[arg(long, requires = "table", default_value = catalog::DEFAULT_BUCKET)]
    bucket: String,
    /// Start after the change with this cursor, or with `now`, after the last [default: start with the oldest]
    #[arg(long, value_name = "CURSOR")]
    after: Option<String>,
    /// Go on printing changes as they happen
    #[arg(long, short)]
    follow: bool,
    /// Print JSON, one change to a line
    #[arg(long)]
    json: bool,
}

pub async fn run(Options { table, bucket, after, follow, json }: Options) -> Result<()> {
    let client = Client::from_env()?;
    let about = table.as_ref().map(|it| {
        format!(
            "&bucket={}&namespace={}&table={}",
            encoded(&bucket),
            it.namespace_segment(),
            encoded(&it.name)
        )
    });
    let (about, mut after, mut wait) = (about.unwrap_or_default(), after.unwrap_or_default(), 0);
    let mut is_empty = true;
    loop {
        let route = format!("changes?after={}&wait={wait}{about}", encoded(after.trim()));
        let page = match unless(StatusCode::TOO_MANY_REQUESTS, client.call(Method::GET, &route, None).await) {
            Ok(Some(page)) => page,
            Err(error) if wait == 0 || is_refusal(&error) => return Err(error),
            failed => {
                failed.err().inspect(|error| eprintln!("warning: {error:#}; trying again"));
                tokio::time::sleep(PAUSE).await;
                continue;
            }
        };
        for record in items(&page["changes"]) {
            is_empty = false;
            writeln!(stdout(), "{}", if json { record.to_string() } else { printable(&line(record)) })?;
        }
        if page["more"] != true && !follow {
            if let Some(table) = table.filter(|_| is_empty) {
                eprintln!("There are no such changes to {table} in {bucket} (see floeberg table list)");
            }
            return Ok(());
        }
        (after, wait) = (cell(&page["cursor"]), if follow { WAIT } else { 0 });
    }
}

fn line(record: &Value) -> String {
    let subject = match (&record["bucket"], &record["name"]) {
        (Value::Null, _) => short(&cell(&record["subject"])).into(),
        (bucket, Value::Null) => cell(bucket),
        (bucket, name) => format!("{}/{}", cell(bucket), cell(name)),
    };
    let (cursor, kind, at) = (cell(&record["cursor"]), cell(&record["type"]), time(&record["time-ms"]));
    format!("{cursor:<6}  {at}  {kind:<18}  {subject}  by {}  {}", author(record), describe(record))
        .trim_end()
        .into()
}
