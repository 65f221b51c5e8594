//! `floeberg usage`.

use anyhow::Result;
use catalog::space::{BucketUsage, Bytes, ServerUsage, Usage};
use http::Method;
use indicatif::HumanBytes;
use serde::Deserialize;

use crate::client::{Client, encoded};
use crate::output::{Format, Output, columns, spinner};
use crate::table_name::NamespaceName;

#[derive(clap::Args)]
pub struct Options {
    /// Only this table bucket, by name or ARN [default: all]
    #[arg(long)]
    bucket: Option<String>,
    #[command(flatten)]
    format: Format,
}

pub async fn run(Options { bucket, format }: Options) -> Result<()> {
    let query = bucket.map(|name| format!("?bucket={}", encoded(&name))).unwrap_or_default();
    let counting = spinner("Counting");
    let json = Client::from_env()?.call(Method::GET, &format!("usage{query}"), None).await?;
    drop(counting);
    let Usage { bytes, buckets, server } = Usage::deserialize(&json)?;
    let mut rows = Vec::new();
    for BucketUsage { name, arn, bytes, namespaces } in &buckets {
        let is_ambiguous = buckets.iter().filter(|other| other.name == *name).count() > 1;
        rows.push(row(if is_ambiguous { arn } else { name }, bytes));
        for namespace in namespaces {
            rows.push(row(&format!("  {}", NamespaceName(namespace.namespace.0.clone())), &namespace.bytes));
            for table in &namespace.tables {
                let state = if matches!(&*table.state, "live" | "empty") {
                    String::new()
                } else {
                    format!(" ({})", table.state)
                };
                rows.push(row(&format!("    {}{state}", table.name), &table.bytes));
            }
        }
    }
    rows.push(row("All tables", &bytes));
    if let Some(ServerUsage { unreclaimed_bytes, catalog_bytes, total_bytes }) = server {
        let totals = [
            ("Waiting for reclaim", unreclaimed_bytes),
            ("The catalog", catalog_bytes),
            ("The server", total_bytes),
        ];
        rows.extend(totals.map(|(name, total_bytes)| row(name, &Bytes { total_bytes, ..Bytes::default() })));
    }
    let headings = ["NAME", "TOTAL", "CURRENT", "HISTORY", "TRASH", "DROPPED", "SHARED, COUNTED ELSEWHERE"];
    format.print(Output { text: columns(headings.map(Into::into), rows), json })
}

fn row(name: &str, bytes: &Bytes) -> [String; 7] {
    let Bytes { current_bytes, history_bytes, trash_bytes, dropped_bytes, total_bytes, shared_bytes } =
        *bytes;
    let [current, history, trash, dropped, shared] =
        [current_bytes, history_bytes, trash_bytes, dropped_bytes, shared_bytes]
            .map(|bytes| if bytes == 0 { "-".into() } else { HumanBytes(bytes).to_string() });
    [name.into(), HumanBytes(total_bytes).to_string(), current, history, trash, dropped, shared]
}
