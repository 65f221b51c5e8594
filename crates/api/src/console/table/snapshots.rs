//! Branches, tags and snapshots.

use catalog::Result;
use maud::{Markup, html};
use metadata::{Properties, RefKind, Snapshot, SnapshotRef, TableMetadata};

use crate::console::widgets::{pager, rows, section};
use crate::console::{PAGE_SIZE, Visit, format};

const HEADINGS: [&str; 8] =
    ["Committed", "Snapshot", "Operation", ">Rows added", ">Rows removed", ">Rows", ">Files", ">Size"];

/// A number in a snapshot's summary, where writers may put anything or nothing.
pub(super) fn figure(summary: &Properties, name: &str) -> Option<u64> {
    summary.get(name)?.parse().ok()
}

pub(super) fn list(visit: &Visit, metadata: &TableMetadata) -> Result<Markup> {
    let (skip, size) = (visit.query.parsed::<usize>("skip")?.unwrap_or(0), PAGE_SIZE as usize);
    let page = metadata.snapshots().rev().skip(skip).take(size).map(|snapshot| row(metadata, snapshot));
    let next =
        skip.checked_add(size).filter(|next| *next < metadata.snapshots().len()).map(|it| it.to_string());
    let reference = |(name, it): (&String, &SnapshotRef)| {
        html! { tr {
            td { (name) }
            td { @if it.kind == RefKind::Branch { "Branch" } @else { "Tag" } }
            td { code { (it.snapshot_id) } }
            td { @if let Some(snapshot) = metadata.snapshot(it.snapshot_id) { (format::time(snapshot.timestamp_ms)) } }
        } }
    };
    let references = metadata.refs().iter().map(reference);
    Ok(html! {
        (section("Branches and tags", rows(&["Name", "Kind", "Snapshot", "Committed"], references, "There are none yet.")))
        (section("Snapshots", rows(&HEADINGS, page, "Nothing has been written yet.")))
        (pager(visit, "skip", next.as_deref()))
    })
}

fn row(metadata: &TableMetadata, snapshot: &Snapshot) -> Markup {
    let summary = metadata.summary(snapshot.id).unwrap_or_default();
    let is_current = metadata.current_snapshot().is_some_and(|it| it.id == snapshot.id);
    html! { tr {
        td { (format::time(snapshot.timestamp_ms)) }
        td { code { (snapshot.id) } @if is_current { " " span.badge.good { "Current" } } }
        td { @if let Some(operation) = snapshot.operation { (format!("{operation:?}")) } }
        @for name in ["added-records", "deleted-records", "total-records", "total-data-files"] {
            td.number { (figure(&summary, name).map(format::count).unwrap_or_default()) }
        }
        td.number { (figure(&summary, "total-files-size").map(format::bytes).unwrap_or_default()) }
    } }
}
