//! Maintenance: how it stands for one table, and what runs in the account.

use catalog::aws::{JobState, JobStatus};
use catalog::maintenance::{Activity, Change, Job, JobReport, Outcome, Tally, Wish};
use catalog::{Result, TableName};
use maud::{Markup, html};

use super::layout::{Page, Section};
use super::widgets::{self, rows, section};
use super::{Done, Visit, format, links};

pub(super) async fn jobs(visit: &Visit<'_>) -> Result<Page> {
    let activity = visit.catalog.maintenance.activity(&visit.caller).await?;
    let row = |it: &Activity| {
        let name = links::name_of(visit, &it.table);
        html! { tr { td { a href={ (links::table(&name).url) "/maintenance" } { (name) } } (run_cells(it)) } }
    };
    let none =
        "Nothing is running. Maintenance starts by itself after a table changes, or from the table's page.";
    let body = rows(&["Table", "Requested", "State", "Result"], activity.iter().map(row), none);
    Ok(Page { section: Section::Jobs, reloads: is_busy(&activity), ..Page::new("Jobs", body) })
}

/// A table's part, and whether it shows a run that has not ended.
pub(super) async fn of_table(visit: &Visit<'_>, name: &TableName) -> Result<(Markup, bool)> {
    let Visit { catalog, caller, .. } = visit;
    let ((_, states), runs) = (
        catalog.configuration.job_states(caller, name).await?,
        catalog.maintenance.runs_of(caller, name).await?,
    );
    let offered = catalog.maintenance.may_maintain(caller, name).await;
    let buttons = html! { button.primary { "Run now" } (widgets::button("Dry run", "dry-run", None)) };
    let run_rows = runs.iter().map(|run| html! { tr { (run_cells(run)) } });
    let content = html! {
        (rows(&["Job", "Status", "Last run", "Note"], states.iter().map(state_row), ""))
        @if offered { (widgets::form(visit, "inline", buttons)) }
        (section("Runs on request", rows(&["Requested", "State", "Result"], run_rows, "No run was requested lately.")))
    };
    Ok((content, is_busy(&runs)))
}

pub(super) async fn run_now(visit: &Visit<'_>, name: &TableName) -> Result<Done> {
    let wish = Wish { dry_run: visit.form.get("action") == Some("dry-run"), ..Wish::default() };
    visit.catalog.maintenance.request_run(&visit.caller, name, wish).await.map(|_| Done::Reload)
}

fn is_busy(activity: &[Activity]) -> bool {
    activity.iter().any(|it| !it.report.done)
}

fn state_row((job, status): (&Job, &JobStatus)) -> Markup {
    let (class, text) = match status.state {
        JobState::NotYetRun => ("", "Not yet run"),
        JobState::Successful => ("good", "Successful"),
        JobState::Failed => ("bad", "Failed"),
        JobState::Disabled => ("", "Disabled"),
    };
    html! { tr {
        td { (name(*job)) }
        td { span class={ "badge " (class) } { (text) } }
        td { @if let Some(at) = status.last_run_at { (format::time(at)) } }
        td { (status.message.as_deref().unwrap_or_default()) }
    } }
}

fn run_cells(Activity { requested_at, started, report, dry_run, .. }: &Activity) -> Markup {
    let failed = report.jobs.iter().any(|it| matches!(it.outcome, Outcome::Failed(_)));
    let (class, state) = match (report.done, started) {
        (true, _) if failed => ("bad", "Failed"),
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
