//! Maintenance: how it stands for one table, and what runs in the account.

use catalog::aws::{JobState, JobStatus, Subject};
use catalog::maintenance::{Activity, Change, Job, JobReport, Outcome, Tally, Wish};
use catalog::{Error, Result, Table, TableName};
use maud::{Markup, html};

use super::layout::{Page, Section};
use super::widgets::{rows, section};
use super::{Done, Visit, format, links, no_action};

/// How often a question looks whether its dry run has ended, and for how long.
const POLL: std::time::Duration = std::time::Duration::from_millis(100);
const POLLS: u32 = 100;

pub(super) async fn jobs(visit: &Visit) -> Result<Page> {
    let activity = visit.catalog.maintenance.activity(&visit.caller).await?;
    let row = |it: &Activity| {
        let name = links::name_of(visit, &it.table);
        html! { tr { td { a href={ (links::table(&name).url) "/maintenance" } { (format::name(&name)) } } (run_cells(it)) } }
    };
    let none =
        "Nothing is running. Maintenance starts by itself after a table changes, or from the table's page.";
    let body = rows(&["Table", "Requested", "State", "Result"], activity.iter().map(row), none);
    Ok(Page { section: Section::Jobs, reloads: is_busy(&activity), ..Page::new("Jobs", body) })
}

/// A table's part, and whether it shows a run that has not ended.
pub(super) async fn of_table(visit: &Visit, name: &TableName, table: &Table) -> Result<(Markup, bool)> {
    let Visit { catalog, caller, .. } = visit;
    let ((_, mut states), runs) = (
        catalog.configuration.job_states(caller, name).await?,
        catalog.maintenance.runs_of(caller, name).await?,
    );
    let rows_job = Error::unless_denied(
        catalog.configuration.row_expiry_status(caller, &Subject::Table(name.clone())).await,
    )?;
    states.extend(
        rows_job.filter(|it| it.job.state != JobState::Disabled).map(|it| (Job::RecordExpiration, it.job)),
    );
    // A mirror that shares its source's files is compacted with that.
    let is_idle =
        |job| table.mirror_of.is_some() && states.get(&job).is_some_and(|it| it.state == JobState::Disabled);
    let offered = catalog.maintenance.may_maintain(caller, name).await;
    let offer = |job: Job| html! { @if offered && !is_idle(job) { (visit.lone_button(&format!("Run {}", self::name(job).to_lowercase()), "run", &[("job", job.label())])) } };
    let job_rows =
        states.iter().map(|(job, status)| html! { tr { (state_cells(*job, status)) td { (offer(*job)) } } });
    let run_rows = runs.iter().map(|run| html! { tr { (run_cells(run)) } });
    let content = html! {
        (rows(&["Job", "Status", "Last run", "Note", "Now"], job_rows, ""))
        @if offered { (visit.lone_button("Dry run of all", "dry-run", &[])) }
        (section("Runs on request", rows(&["Requested", "State", "Result"], run_rows, "No run was requested lately.")))
    };
    Ok((content, is_busy(&runs)))
}

pub(super) async fn run_now(visit: &Visit, table: &TableName) -> Result<Done> {
    let request = |only, dry_run| {
        visit.catalog.maintenance.request_run(&visit.caller, table, Wish { only, dry_run, ..Wish::default() })
    };
    let job = Job::ALL.into_iter().find(|job| visit.form.get("job") == Some(job.label()));
    match (visit.action()?, job) {
        ("dry-run", _) => {
            request(None, true).await.map(|_| Done::said("Asked for a dry run, which changes nothing."))
        }
        ("run", Some(job)) if job == Job::Compaction || visit.has_agreed() => request(Some(job), false)
            .await
            .map(|_| Done::said(format!("Asked for {}.", name(job).to_lowercase()))),
        ("run", Some(job)) => {
            let foreseen = foresee(visit, table, &request(Some(job), true).await?.to_string()).await?;
            let what = html! {
                p { @match job {
                    Job::SnapshotManagement => "Snapshots past the table's retention go, even if expiry is switched off. Nobody can travel or roll back to them afterwards.",
                    Job::RecordExpiration => "Rows past the table's retention are deleted.",
                    _ => "Files that no snapshot names, and that are old enough, go to the trash.",
                } }
                @if foreseen.is_empty() { p { "A dry run has not ended yet. To see its result first, cancel, and look under Runs on request." } }
                @for report in &foreseen { p { "A dry run has just found this. " strong { (outcome(report)) } } }
            };
            Ok(Done::ask(
                format!("Run {} on {}?", name(job).to_lowercase(), format::name(table)),
                "Run it",
                what,
            ))
        }
        _ => Err(no_action()),
    }
}

/// The reports of a dry run, if it ends soon.
async fn foresee(visit: &Visit, table: &TableName, run: &str) -> Result<Vec<JobReport>> {
    for _ in 0..POLLS {
        let report = visit.catalog.maintenance.run_report(&visit.caller, table, run).await?;
        if report.done {
            return Ok(report.jobs);
        }
        tokio::time::sleep(POLL).await;
    }
    Ok(Vec::new())
}

fn is_busy(activity: &[Activity]) -> bool {
    activity.iter().any(|it| !it.report.done)
}

fn state_cells(job: Job, status: &JobStatus) -> Markup {
    let (class, text) = match status.state {
        JobState::NotYetRun => ("", "Not yet run"),
        JobState::Successful => ("good", "Successful"),
        JobState::Failed if status.is_skipped => ("warn", "Skipped"),
        JobState::Failed => ("bad", "Failed"),
        JobState::Disabled => ("", "Disabled"),
    };
    html! {
        td { (name(job)) }
        td { span class={ "badge " (class) } { (text) } }
        td { @if let Some(at) = status.last_run_at { (format::time(at)) } }
        td { (status.message.as_deref().unwrap_or_default().trim_start_matches("Skipped: ")) }
    }
}

fn run_cells(Activity { requested_at, started, report, dry_run, .. }: &Activity) -> Markup {
    let failed = report.jobs.iter().any(|it| matches!(it.outcome, Outcome::Failed(_)));
    let (class, state) = match (report.done, started) {
        (true, _) if failed => ("bad", "Failed"),
        (true, _) if report.jobs.iter().any(|it| matches!(it.outcome, Outcome::Skipped(_))) => {
            ("warn", "Skipped")
        }
        (true, _) => ("good", "Done"),
        (false, true) => ("busy", "Running"),
        (false, false) => ("", "Waiting"),
    };
    html! {
        td { @if let Some(at) = requested_at { (format::time(*at)) } @else { "In the background" } }
        td { span class={ "badge " (class) } { (state) } @if *dry_run { " " span.badge { "Dry run" } } }
        td {
            @for job in &report.jobs { div { (outcome(job)) } }
            @if let Some(it) = report.progress.filter(|_| !report.done) {
                div { (name(it.job)) ": " @if it.total == 0 { "working" } @else { (it.done) " of " (it.total) " files" } }
            }
        }
    }
}

fn outcome(report: &JobReport) -> String {
    let change =
        |Change { what, before, after }: &Change| format!("{what} {} → {}", tally(before), tally(after));
    let mut parts: Vec<_> = report.changes().iter().filter(|it| it.before != it.after).map(change).collect();
    parts.extend(match &report.outcome {
        Outcome::Done(_) => parts.is_empty().then(|| "nothing to do".into()),
        Outcome::Disabled(reason) => Some(format!("not run, {reason}")),
        Outcome::Skipped(reason) => Some(format!("skipped, {reason}")),
        Outcome::Failed(cause) => Some(format!("failed, {cause}")),
    });
    format!("{}: {}", name(report.job), parts.join(", "))
}

fn tally(&Tally { count, bytes }: &Tally) -> String {
    if bytes == 0 {
        format::count(count)
    } else {
        format!("{} ({})", format::count(count), format::bytes(bytes))
    }
}

fn name(job: Job) -> &'static str {
    match job {
        Job::Compaction => "Compaction",
        Job::SnapshotManagement => "Snapshot expiry",
        Job::UnreferencedFileRemoval => "Orphan removal",
        Job::RecordExpiration => "Row expiry",
    }
}
