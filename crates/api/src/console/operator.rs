//! What the operator should look at.

use std::time::Duration;

use catalog::attention::Concern;
use catalog::aws::{Job, Subject};
use catalog::{Result, Table};
use jobs::{Problem, Remedy};
use maud::{Markup, html};
use tokio::time::{Instant, timeout_at};

use super::widgets::rows;
use super::{Visit, format, links};

/// The health of so many tables is looked into, for so long. That reads their manifests.
const EXAMINED: usize = 50;
const EXAMINING_TIME: Duration = Duration::from_secs(2);

pub(super) async fn attention(visit: &Visit) -> Result<Markup> {
    let mut all = of_backup(visit);
    for concern in visit.catalog.attention.concerns(&visit.caller).await? {
        all.push(match concern {
            Concern::LowDisk { disk, free, reserve } => row("Little disk", None, html! {
                "The " (disk) "'s disk has " (format::bytes(free)) " free. Writes are refused below " (format::bytes(reserve)) ". "
                a href="/console/space" { "See what fills it" }
            }),
            Concern::Job(table, text) => of_table(visit, "Job in trouble", &table, "/maintenance", &text),
            Concern::StoppedMirror(table, cause) => of_table(visit, "Mirror stopped", &table, "", &cause),
            Concern::StuckRows(table, cause) => of_table(visit, "Rows stuck", &table, "", &cause),
        });
    }
    let (tables, deadline, mut examined) = (
        visit.catalog.attention.written_last(&visit.caller, EXAMINED).await?,
        Instant::now() + EXAMINING_TIME,
        0,
    );
    for table in &tables {
        let Ok(health) =
            timeout_at(deadline, visit.app.worker.health(&visit.caller, &table.full_name())).await
        else {
            break;
        };
        // One that a policy closes, or that has just gone, does not hide the others.
        let is_looked_after = is_looked_after(visit, table).await;
        let needs_someone =
            |it: &Problem| !(it.is_of_a_job || is_looked_after && it.remedy == Remedy::Run(Job::Compaction));
        let problems = health.map(|it| it.problems).unwrap_or_default().into_iter().filter(needs_someone);
        all.extend(
            problems.map(|problem| of_table(visit, "Unhealthy table", table, "/maintenance", &problem.text)),
        );
        examined += 1;
    }
    Ok(html! {
        (rows(&["What", "Where", "Why"], all, "Nothing does."))
        @if examined < tables.len() || examined == EXAMINED {
            p.hint { "This covers the health of only the " (examined) " most recently written tables. Each table's page shows its own health." }
        }
    })
}

/// Whether compaction will come by itself. A mirror is compacted with its source.
async fn is_looked_after(visit: &Visit, table: &Table) -> bool {
    let upkeep = visit.catalog.configuration.upkeep(&visit.caller, &Subject::Table(table.full_name())).await;
    let patience = visit.catalog.settings().maintenance.patience.as_millis().try_into().unwrap_or(i64::MAX);
    table.mirror_of.is_some()
        || (upkeep.is_ok_and(|it| it.compacts) && visit.catalog.now() - table.modified_at < patience)
}

fn of_backup(visit: &Visit) -> Vec<Markup> {
    let backup = &visit.app.backup;
    let state = match backup.lag() {
        None => Some((
            "No backup",
            html! { "If this disk is lost, so are the tables. Start the server with " code { "--backup URL" } "." },
        )),
        Some([lag, usual]) => (lag > usual).then(|| {
            ("Backup lags", html! { "It is " (format::duration(lag)) " behind. The server's log says why." })
        }),
    };
    let refusal = backup.refusal().map(|cause| ("Read-only", html! { (cause) }));
    let damage = (backup.unrepaired() > 0).then(|| {
        ("Damage", html! { "Stored bytes are damaged, and could not be mended. " code { "floeberg check --deep" } " names them." })
    });
    [state, refusal, damage].into_iter().flatten().map(|(what, why)| row(what, None, why)).collect()
}

fn of_table(visit: &Visit, what: &str, table: &Table, tab: &str, why: &str) -> Markup {
    let link = links::dotted_table(visit, table);
    row(what, Some(links::Link { url: link.url + tab, ..link }), html! { (why) })
}

fn row(what: &str, place: Option<links::Link>, why: Markup) -> Markup {
    html! { tr { td { span.badge.bad { (what) } } td { @if let Some(link) = place { (link) } @else { "This server" } } td { (why) } } }
}
