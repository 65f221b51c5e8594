//! `floeberg check`.

use std::collections::HashSet;
use std::io::{Write, stdout};

use anyhow::{Result, anyhow, ensure};
use catalog::{CheckCursor, CheckReport, Fault};
use http::Method;
use serde_json::json;

use crate::client::Client;
use crate::output::printable;

#[derive(clap::Args)]
pub struct Options {
    /// Also read and authenticate every byte
    #[arg(long)]
    deep: bool,
    /// Print the totals and the faults as one line of JSON
    #[arg(long)]
    json: bool,
}

pub async fn run(options: &Options) -> Result<()> {
    let (client, route) = (Client::from_env()?, format!("check?deep={}", options.deep));
    let (mut tables, mut objects, mut bytes) = (0, 0, 0);
    let (mut faulty, mut found, mut next) = (HashSet::new(), Vec::new(), Some(CheckCursor::default()));
    while let Some(cursor) = next {
        let reply = client.call(Method::POST, &route, Some(&json!(cursor))).await?;
        let report: CheckReport = serde_json::from_value(reply)?;
        for Fault { table, location, problem } in report.faults {
            if !faulty.insert(location.clone()) {
                continue;
            }
            if options.json {
                found.push(json!({"table": table, "location": location, "problem": problem}));
            } else {
                print(&printable(&format!("{table}: {location} {problem}")))?;
            }
        }
        (tables, objects, bytes) = (tables + report.tables, objects + report.objects, bytes + report.bytes);
        next = report.next;
    }
    let faults = if faulty.is_empty() { "no faults".into() } else { counted(faulty.len() as u64, "fault") };
    let whole = json!({"tables": tables, "objects": objects, "bytes": bytes, "faults": found});
    let [tables, objects, bytes] =
        [(tables, "table"), (objects, "object"), (bytes, "byte")].map(|(count, noun)| counted(count, noun));
    print(&if options.json {
        whole.to_string()
    } else {
        format!("Checked {tables} and {objects} of {bytes}: {faults}")
    })?;
    ensure!(faulty.is_empty(), "the check found {faults}");
    Ok(())
}

pub fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// A closed pipe is a failure here, since a check that was cut short has proved nothing.
fn print(line: &str) -> Result<()> {
    writeln!(stdout(), "{line}").map_err(|error| anyhow!("cannot print: {error}"))
}
