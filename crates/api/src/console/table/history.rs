//! Branches, tags, snapshots and the other changes, each with its author.

use std::cmp::Reverse;
use std::collections::HashMap;

use catalog::access::Action;
use catalog::log::{Record, words};
use catalog::{Result, Table, TableName};
use jobs::SnapshotFacts;
use maud::{Markup, html};
use metadata::{MAIN_BRANCH, RefKind, Snapshot, SnapshotRef, TableMetadata};
use serde_json::json;

use super::rollback;
use crate::console::widgets::{pager, rows, section};
use crate::console::{PAGE_SIZE, Visit, format, links};

const HEADINGS: [&str; 8] = ["When", "Who", "What", ">Added", ">Removed", ">Rows", "Snapshot", "Actions"];

enum Entry<'a> {
    Snapshot(&'a Snapshot),
    Change(&'a Record),
}

struct View<'a> {
    visit: &'a Visit,
    table: &'a Table,
    url: String,
    metadata: &'a TableMetadata,
    facts: HashMap<i64, &'a SnapshotFacts>,
    /// For each snapshot that a branch or tag leads to, the name of one, `main` before any other.
    lines: HashMap<i64, &'a str>,
    /// When `main` begins. What is older is a restore point, and was not rolled back.
    main_since: i64,
    may_roll_back: bool,
}

pub(super) async fn show(visit: &Visit, name: &TableName, table: &Table) -> Result<Markup> {
    let history = visit.app.worker.history(&visit.caller, name, true).await?;
    let may_roll_back = visit.may(Action::UpdateTableMetadataLocation, table).await;
    let metadata = &history.metadata;
    let main = metadata.current_snapshot().into_iter().flat_map(|head| metadata.ancestors(head.id));
    let view = View {
        visit,
        table,
        url: links::table(name).url,
        metadata,
        facts: history.snapshots.iter().map(|it| (it.snapshot_id, it)).collect(),
        lines: lines(metadata),
        main_since: main.last().filter(|it| it.parent_id.is_some()).map_or(i64::MIN, |it| it.timestamp_ms),
        may_roll_back,
    };
    let mut entries = Vec::from_iter(
        metadata.snapshots().rev().map(Entry::Snapshot).chain(history.changes.iter().map(Entry::Change)),
    );
    entries.sort_by_key(|entry| Reverse(view.time(entry)));
    let (skip, size) = (visit.query.parsed::<usize>("skip")?.unwrap_or(0), PAGE_SIZE as usize);
    let next = skip.checked_add(size).filter(|next| *next < entries.len()).map(|it| it.to_string());
    let page = entries.iter().skip(skip).take(size).map(|entry| view.row(entry));
    let reference = |(name, it): (&String, &SnapshotRef)| {
        html! { tr {
            td { a href=(links::with_query(&format!("{}/rows", view.url), [("at", &**name)])) { (name) } }
            td { @if it.kind == RefKind::Branch { "Branch" } @else { "Tag" } }
            td { code { (it.snapshot_id) } }
            td { @if let Some(snapshot) = metadata.snapshot(it.snapshot_id) { (format::time(snapshot.timestamp_ms)) } }
        } }
    };
    Ok(html! {
        (section("History", rows(&HEADINGS, page, "Nothing has been written yet.")))
        (pager(visit, "skip", next.as_deref()))
        @if may_roll_back && metadata.snapshots().len() > 1 { (section("Roll back to a time", rollback::form(visit, table))) }
        (section("Branches and tags", rows(&["Name", "Kind", "Snapshot", "Committed"], metadata.refs().iter().map(reference), "There are none yet.")))
    })
}

fn lines(metadata: &TableMetadata) -> HashMap<i64, &str> {
    let (mut lines, refs) = (HashMap::new(), metadata.refs());
    for (name, reference) in refs.get_key_value(MAIN_BRANCH).into_iter().chain(refs) {
        let new = Vec::from_iter(
            metadata.ancestors(reference.snapshot_id).take_while(|it| !lines.contains_key(&it.id)),
        );
        lines.extend(new.into_iter().map(|it| (it.id, name.as_str())));
    }
    lines
}

impl View<'_> {
    fn time(&self, entry: &Entry) -> i64 {
        match entry {
            Entry::Snapshot(it) => {
                self.facts.get(&it.id).and_then(|facts| facts.committed_at_ms).unwrap_or(it.timestamp_ms)
            }
            Entry::Change(record) => record.time,
        }
    }

    fn row(&self, entry: &Entry) -> Markup {
        html! { tr { td { (format::time(self.time(entry))) } @match entry {
            Entry::Snapshot(snapshot) => (self.snapshot_cells(snapshot)),
            Entry::Change(record) => {
                @let (json, verb) = (json!(record), record.change.kind.trim_start_matches("table."));
                td { (words::author(&json)) }
                td colspan="6" { @if verb != "commit" { (format::capital(verb)) " " } span.hint[verb != "commit"] { (format::capital(&words::describe(&json))) } }
            },
        } } }
    }

    fn snapshot_cells(&self, snapshot: &Snapshot) -> Markup {
        let (summary, unknown) =
            (self.metadata.summary(snapshot.id).unwrap_or_default(), SnapshotFacts::default());
        let (facts, id) =
            (self.facts.get(&snapshot.id).copied().unwrap_or(&unknown), snapshot.id.to_string());
        let before = snapshot.parent_id.and_then(|parent| self.facts.get(&parent)?.rows);
        let added = format::figure(&summary, "added-records").unwrap_or(0);
        let removed =
            jobs::removed_rows(before, added, facts.rows).or(format::figure(&summary, "deleted-records"));
        let changes_rows = !facts.upkeep.as_deref().is_some_and(|it| it.contains("compaction"));
        let is_current = self.metadata.current_snapshot().is_some_and(|it| it.id == snapshot.id);
        let refs = self.metadata.refs().iter().filter(|(_, it)| it.snapshot_id == snapshot.id);
        html! {
            td { (words::author(&json!(facts))) }
            td {
                (format::capital(facts.upkeep.as_ref().or(summary.get("operation")).map_or("", String::as_str)))
                @for (name, _) in refs { " " span.badge.good[name == MAIN_BRANCH] { (name) } }
                @match self.lines.get(&snapshot.id) {
                    Some(&MAIN_BRANCH) => {},
                    Some(line) => { " " span.hint { "on " (line) } },
                    None => @if snapshot.timestamp_ms >= self.main_since { " " span.badge.warn { "Not on main" } },
                }
            }
            @for count in [Some(added), removed] { td.number { (count.filter(|it| *it > 0 && changes_rows).map(format::count).unwrap_or_default()) } }
            td.number { (format::rows(facts.rows, &summary)) }
            td { code { (id) } }
            td { div.inline {
                a.button href={ (self.url) "/rows?at=" (id) } { "View" }
                a.button href={ (self.url) "/settings?at=" (id) "#clone" } { "Clone" }
                @if self.may_roll_back && !is_current {
                    (self.visit.lone_button("Roll back", "roll-back", &[("to", &id), ("id", &self.table.id.to_string())]))
                }
            } }
        }
    }
}
