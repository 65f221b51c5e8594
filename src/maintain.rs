//! `floeberg maintain`.

use std::io::{IsTerminal, Write, stderr, stdout};
use std::time::Duration;

use anyhow::{Result, bail};
use catalog::Namespace;
use catalog::maintenance::{Change, Job, JobReport, Outcome, Progress, Report, Tally, Wish};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use http::Method;
use serde_json::json;

use crate::client::{Client, encoded};
use crate::settings::duration;
use crate::table_name::TableName;

/// The pause between two looks at a run grows from the first of these to the second.
const PAUSES: (Duration, Duration) = (Duration::from_millis(20), Duration::from_millis(250));

#[derive(clap::Args)]
pub struct Options {
    #[arg(value_name = "NAMESPACE.TABLE")]
    table: TableName,
    /// The table bucket, by name or ARN
    #[arg(long, default_value = catalog::DEFAULT_BUCKET)]
    bucket: String,
    /// Run one job, even if it is disabled for the table
    #[arg(long, value_name = "JOB")]
    #[arg(value_parser = PossibleValuesParser::new(Job::ALL.map(name)).try_map(|text| serde_json::from_value::<Job>(text.into())))]
    only: Option<Job>,
    /// Expire snapshots and remove orphans of this age, whatever the table's settings say
    #[arg(long, value_name = "TIME", value_parser = duration)]
    older_than: Option<Duration>,
    /// Report what would be done, and change nothing
    #[arg(long)]
    dry_run: bool,
}

pub async fn run(Options { table, bucket, only, older_than, dry_run }: Options) -> Result<()> {
    let client = Client::from_env()?;
    let namespace = Namespace(table.namespace.clone()).path();
    let route = format!("{}/tables/{}/{}/runs", encoded(&bucket), encoded(&namespace), encoded(&table.name));
    let older_than_ms = older_than.map(|age| u64::try_from(age.as_millis()).unwrap_or(u64::MAX));
    let started =
        client.call(Method::POST, &route, Some(&json!(Wish { only, older_than_ms, dry_run }))).await?;
    let report = follow(&client, &format!("{route}/{}", started["id"].as_str().unwrap_or_default())).await?;
    report.jobs.iter().try_for_each(print)?;
    if dry_run {
        writeln!(stdout(), "Nothing was changed: this was a dry run.")?;
    }
    let failed = report.jobs.iter().filter(|job| matches!(job.outcome, Outcome::Failed(_)));
    match failed.map(|job| name(job.job)).collect::<Vec<_>>().as_slice() {
        [] => Ok(()),
        jobs => bail!("{} failed on {table}", jobs.join(" and ")),
    }
}

fn name(job: Job) -> &'static str {
    match job {
        Job::Compaction => "compaction",
        Job::SnapshotManagement => "expiry",
        Job::UnreferencedFileRemoval => "orphans",
    }
}

/// Waits for a run's end. Progress goes to standard error: on one line of a terminal, else a line a change.
async fn follow(client: &Client, route: &str) -> Result<Report> {
    let (start, end) = if stderr().is_terminal() { ("\r\x1b[K", "") } else { ("", "\n") };
    let (mut pause, mut shown) = (PAUSES.0, None);
    loop {
        let report: Report = serde_json::from_value(client.call(Method::GET, route, None).await?)?;
        match report.progress.filter(|_| report.progress != shown) {
            _ if report.done => return Ok(write!(stderr(), "{start}").map(|()| report)?),
            Some(Progress { job, total: 0, .. }) => write!(stderr(), "{start}{}: working{end}", name(job))?,
            Some(Progress { job, done, total }) => {
                write!(stderr(), "{start}{}: {done} of {total} files{end}", name(job))?
            }
            None => {}
        }
        tokio::time::sleep(pause).await;
        (pause, shown) = (PAUSES.1.min(pause * 2), report.progress);
    }
}

fn print(JobReport { job, outcome }: &JobReport) -> std::io::Result<()> {
    let (mut out, job) = (stdout(), name(*job));
    match outcome {
        Outcome::Done(changes) => changes.iter().try_for_each(|Change { what, before, after }| {
            writeln!(out, "{job:<11} {what}: {} -> {}", tally(before), tally(after))
        }),
        Outcome::Disabled(reason) => writeln!(out, "{job:<11} not run: {reason}"),
        Outcome::Skipped(reason) => writeln!(out, "{job:<11} skipped: {reason}"),
        Outcome::Failed(cause) => writeln!(out, "{job:<11} failed: {cause}"),
    }
}

fn tally(&Tally { count, bytes }: &Tally) -> String {
    let units = [(40, "TiB"), (30, "GiB"), (20, "MiB"), (10, "KiB")];
    match units.into_iter().find(|(shift, _)| bytes >> shift > 0) {
        Some((shift, unit)) => format!("{count} ({:.1} {unit})", bytes as f64 / (1_u64 << shift) as f64),
        None if bytes == 0 => count.to_string(),
        None => format!("{count} ({bytes} B)"),
    }
}
