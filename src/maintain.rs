//! `floeberg maintain`.

use std::time::Duration;

use anyhow::{Result, bail};
use catalog::maintenance::{Change, Job, JobReport, LeftFile, Outcome, Progress, Report, Tally, Wish};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use http::Method;
use indicatif::HumanBytes;
use serde_json::json;

use crate::bucket::Within;
use crate::client::Client;
use crate::meter::Meter;
use crate::output::{Format, Output, printable};
use crate::settings::duration;
use crate::table_name::TableName;

/// The pause between two looks at a run grows from the first of these to the second.
const PAUSES: (Duration, Duration) = (Duration::from_millis(20), Duration::from_millis(250));

#[derive(clap::Args)]
pub struct Options {
    #[arg(value_name = "NAMESPACE.TABLE")]
    table: TableName,
    #[command(flatten)]
    within: Within,
    /// Run one job, even if it is disabled for the table
    #[arg(long, value_name = "JOB")]
    #[arg(value_parser = PossibleValuesParser::new(Job::ALL.map(Job::label)).try_map(|text| serde_json::from_value::<Job>(text.into())))]
    only: Option<Job>,
    /// Expire snapshots and remove orphans of this age, whatever the table's settings say
    #[arg(long, value_name = "TIME", value_parser = duration)]
    older_than: Option<Duration>,
    /// Report what would be done, and change nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    format: Format,
}

pub async fn run(Options { table, within, only, older_than, dry_run, format }: Options) -> Result<()> {
    let client = Client::from_env()?;
    let route = table.route(&within.bucket, "runs");
    let older_than_ms = older_than.map(|age| u64::try_from(age.as_millis()).unwrap_or(u64::MAX));
    let started =
        client.call(Method::POST, &route, Some(&json!(Wish { only, older_than_ms, dry_run }))).await?;
    let report = follow(&client, &format!("{route}/{}", started["id"].as_str().unwrap_or_default())).await?;
    let mut lines: Vec<_> = report.jobs.iter().flat_map(describe).collect();
    lines.extend(dry_run.then(|| "Nothing was changed: this was a dry run.".into()));
    format
        .print(Output { text: lines.join("\n"), json: json!({"dry-run": dry_run, "jobs": report.jobs}) })?;
    let failed = report.jobs.iter().filter(|job| matches!(job.outcome, Outcome::Failed(_)));
    match failed.map(|job| job.job.label()).collect::<Vec<_>>().as_slice() {
        [] => Ok(()),
        jobs => bail!("{} failed on {table}", jobs.join(" and ")),
    }
}

/// Waits for a run's end.
async fn follow(client: &Client, route: &str) -> Result<Report> {
    let (meter, mut pause) = (Meter::new(), PAUSES.0);
    loop {
        let report: Report = serde_json::from_value(client.call(Method::GET, route, None).await?)?;
        match report.progress {
            _ if report.done => return Ok(report),
            Some(Progress { job, done, total }) => meter.show(job.label(), done, total),
            None => meter.show("waiting", 0, 0),
        }
        tokio::time::sleep(pause).await;
        pause = PAUSES.1.min(pause * 2);
    }
}

fn describe(report: &JobReport) -> Vec<String> {
    let change =
        |Change { what, before, after }: &Change| format!("{what}: {} -> {}", tally(before), tally(after));
    let left = |it: &LeftFile| format!("{}: {}", if it.damaged { "failed" } else { "skipped" }, it.reason);
    let mut lines: Vec<_> = report.changes().iter().map(change).chain(report.left.iter().map(left)).collect();
    lines.extend(match &report.outcome {
        _ if report.unlisted > 0 => Some(format!("{} more files were left alone", report.unlisted)),
        _ if !report.left.is_empty() => None,
        Outcome::Done(_) => None,
        Outcome::Disabled(reason) => Some(format!("not run: {reason}")),
        Outcome::Skipped(reason) => Some(format!("skipped: {reason}")),
        Outcome::Failed(cause) => Some(format!("failed: {cause}")),
    });
    lines.iter().map(|line| format!("{:<11} {}", report.job.label(), printable(line))).collect()
}

fn tally(&Tally { count, bytes }: &Tally) -> String {
    if bytes == 0 { count.to_string() } else { format!("{count} ({})", HumanBytes(bytes)) }
}
