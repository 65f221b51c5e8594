//! `floeberg check`.

mod rows;

use std::collections::HashSet;
use std::io::{Write, stdout};

use anyhow::{Result, anyhow, ensure};
use catalog::{CheckCursor, CheckReport, Fault};
use http::Method;
use serde_json::json;

use crate::client::Client;
use crate::output::{Format, counted, printable, spinner};
use crate::table_name::TableName;

#[derive(clap::Args)]
pub struct Options {
    /// Also read and authenticate every byte
    #[arg(long)]
    deep: bool,
    /// First mend what is damaged from the continuous backup, and the backup from the server
    #[arg(long, requires = "deep")]
    repair: bool,
    /// Instead, compare each retained compaction with its parent, in one table or in all of your account
    #[arg(long, value_name = "NAMESPACE.TABLE", num_args = 0..=1, conflicts_with = "deep")]
    rows: Option<Option<TableName>>,
    /// With --rows: the table bucket, by name or ARN
    #[arg(long, requires = "rows")]
    bucket: Option<String>,
    #[command(flatten)]
    format: Format,
}

pub async fn run(options: &Options) -> Result<()> {
    if let Some(table) = &options.rows {
        return rows::run(table.as_ref(), options.bucket.as_deref(), &options.format).await;
    }
    let (client, route) = (Client::from_env()?, format!("check?deep={}", options.deep));
    let (mut tables, mut objects, mut bytes) = (0, 0, 0);
    let (mut faulty, mut found, mut next) = (HashSet::new(), Vec::new(), Some(CheckCursor::default()));
    let progress = spinner("Checking");
    let mended = if options.repair { repair(&client).await? } else { Vec::new() };
    let in_database: Vec<backup::Fault> =
        serde_json::from_value(client.call(Method::POST, "backup/integrity", None).await?)?;
    for fault in &in_database {
        faulty.insert(fault.to_string());
        found.push(json!({"table": "", "location": fault.location, "problem": fault.problem}));
    }
    if !options.format.json {
        let mended = mended.iter().map(|fault| format!("{fault} (mended)"));
        for line in mended.chain(in_database.iter().map(ToString::to_string)) {
            progress.suspend(|| print(&printable(&line)))?;
        }
    }
    while let Some(cursor) = next {
        let reply = client.call(Method::POST, &route, Some(&json!(cursor))).await?;
        let report: CheckReport = serde_json::from_value(reply)?;
        for Fault { table, location, problem } in report.faults {
            if !faulty.insert(location.clone()) {
                continue;
            }
            if options.format.json {
                found.push(json!({"table": table, "location": location, "problem": problem}));
            } else {
                progress.suspend(|| print(&printable(&format!("{table}: {location} {problem}"))))?;
            }
        }
        (tables, objects, bytes) = (tables + report.tables, objects + report.objects, bytes + report.bytes);
        progress.set_message(format!("Checked {}", totals(tables, objects, bytes)));
        next = report.next;
    }
    drop(progress);
    let faults = if faulty.is_empty() { "no faults".into() } else { counted(faulty.len() as u64, "fault") };
    let mut whole = json!({"tables": tables, "objects": objects, "bytes": bytes, "faults": found});
    if options.repair {
        whole["mended"] = json!(mended);
    }
    print(&if options.format.json {
        whole.to_string()
    } else {
        format!("Checked {}: {faults}", totals(tables, objects, bytes))
    })?;
    ensure!(faulty.is_empty(), "the check found {faults}");
    Ok(())
}

/// Scrubs every blob now, and returns what was mended. The check that follows names what was not.
async fn repair(client: &Client) -> Result<Vec<backup::Fault>> {
    let (mut mended, mut next) = (Vec::new(), Some(uuid::Uuid::nil()));
    while let Some(after) = next {
        let reply = client.call(Method::POST, &format!("backup/repair/{after}"), None).await?;
        let report: backup::ScrubReport = serde_json::from_value(reply)?;
        mended.extend(report.mended);
        next = report.next;
    }
    Ok(mended)
}

fn totals(tables: u64, objects: u64, bytes: u64) -> String {
    format!("{} and {} of {}", counted(tables, "table"), counted(objects, "object"), counted(bytes, "byte"))
}

/// A closed pipe is a failure here, since a check that was cut short has proved nothing.
fn print(line: &str) -> Result<()> {
    writeln!(stdout(), "{line}").map_err(|error| anyhow!("cannot print: {error}"))
}
