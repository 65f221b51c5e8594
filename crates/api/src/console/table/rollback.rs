//! Returning a table to an earlier state.

use catalog::log::words::counted;
use catalog::{Moment, Result, Rollback, Table, TableName, columns_beyond};
use maud::{Markup, html};
use metadata::{Schema, TableMetadata};

use crate::console::fields::button;
use crate::console::submit::Question;
use crate::console::{Done, Visit, format};

/// In place of the head that was shown, once the person has been told that writers are at work.
const ANY_HEAD: &str = "any";

pub(super) fn form(visit: &Visit, table: &Table) -> Markup {
    let form = visit.fields("roll back");
    form.form("inline", html! {
        (super::pin(table))
        label { "To" input name="to" value=(form.value("to", "")) required placeholder="2h, a tag, or 2026-03-02T09:30:00Z" size="34"; }
        (form.checkbox("With the columns of that time", "schema", false))
        (button("Roll back to that", "roll-back"))
    })
}

pub(super) async fn change(visit: &Visit, name: &TableName) -> Result<Done> {
    let how = Rollback {
        to: visit.typed("to").unwrap_or_default().into(),
        schema: visit.typed("schema").is_some(),
        schema_id: None,
    };
    let history = visit.app.worker.history(&visit.caller, name, false).await?;
    let metadata = history.metadata.clone();
    // Upkeep changes no row, so it is nobody's edit.
    let head = metadata
        .current_snapshot()
        .into_iter()
        .flat_map(|it| metadata.ancestors(it.id))
        .find(|it| !metadata.is_own_compaction(it));
    let (head, seen) = (head.map(|it| it.id.to_string()).unwrap_or_default(), visit.form.get("seen"));
    if visit.has_agreed() && seen.is_none_or(|seen| [&*head, ANY_HEAD].contains(&seen)) {
        let done = visit.catalog.iceberg.roll_back(visit.request()?, name.clone(), &how).await?;
        let undo = done
            .previous_snapshot_id
            .map(|id| format!(" To undo that, roll back to {id}."))
            .unwrap_or_default();
        return Ok(Done::said(format!("Rolled back to the snapshot {}.{undo}", done.snapshot_id)));
    }
    let to = Moment::find(&metadata, &how.to, visit.catalog.now())?.snapshot;
    let rows = |id: i64| {
        let counted = history.snapshots.iter().find(|it| it.snapshot_id == id).and_then(|it| it.rows);
        format::rows(counted, &metadata.summary(id).unwrap_or_default())
    };
    let current = metadata.current_snapshot().unwrap_or(to).id;
    let kept: std::collections::HashSet<i64> = metadata.ancestors(to.id).map(|it| it.id).collect();
    let undone = metadata.ancestors(current).take_while(|it| !kept.contains(&it.id)).count() as u64;
    let what = html! {
        @if visit.has_agreed() { p.problem role="alert" { "Someone has written to the table since you were asked. If you agree again, whatever is written until then is undone too." } }
        p { "The table returns to the snapshot " code { (to.id) } " of " (format::time(to.timestamp_ms)) "." }
        p { "This undoes " strong { (counted(undone, "snapshot")) } ". Its rows go from " strong { (rows(current)) } " to " strong { (rows(to.id)) } "." }
        (columns(&metadata, to.schema_id.and_then(|id| metadata.schema(id)), how.schema))
        p { "No file is deleted, so you can roll forward again until those snapshots expire." }
    };
    let pinned =
        vec![("to", to.id.to_string()), ("seen", if visit.has_agreed() { ANY_HEAD.into() } else { head })];
    Ok(Done::Ask(Question {
        title: format!("Roll back {}?", format::name(name)),
        what,
        verb: "Roll it back",
        pinned,
    }))
}

/// What becomes of the columns that differ between now and `then`.
fn columns(metadata: &TableMetadata, then: Option<&Schema>, are_restored: bool) -> Markup {
    let Some(then) = then else { return Markup::default() };
    let beyond = |schema, other| columns_beyond(schema, other).join(", ");
    let (lost, dropped) = (beyond(metadata.current_schema(), then), beyond(then, metadata.current_schema()));
    html! {
        @if are_restored && !lost.is_empty() { p { "These columns go: " strong { (lost) } "." } }
        @if !dropped.is_empty() {
            @if are_restored { p { "These columns come back: " strong { (dropped) } "." } }
            @else { p { "These columns were dropped since, and stay so: " strong { (dropped) } ". To bring them back, cancel, and roll back with the columns of that time." } }
        }
    }
}
