//! The page of a table or view.

mod history;
mod lance;
mod manage;
mod overview;
mod properties;
mod rollback;
mod rows;
mod schema;
mod upkeep;

use std::sync::Arc;

use catalog::browse::{Document, Opened};
use catalog::{Error, Kind, PolicyHolder, Reach, Result, State, Table, TableName};
use maud::{Markup, html};
use metadata::{TableMetadata, ViewMetadata};

use super::grants::{self, On};
use super::layout::Page;
use super::widgets::{self, part, section};
use super::{Done, Visit, connect, format, links, maintenance, no_action, no_page, policy};

const TABS: [(&str, &str); 9] = [
    ("", "Overview"),
    ("rows", "Rows"),
    ("snapshots", "History"),
    ("schema", "Schema"),
    ("maintenance", "Maintenance"),
    ("settings", "Settings"),
    ("access", "Access"),
    ("policy", "Policy"),
    ("connect", "Connect"),
];
const UNWRITTEN: &str = "This table has a name and a location, but no client has written its metadata yet.";
const ONLY_ICEBERG: [&str; 4] = ["rows", "snapshots", "schema", "maintenance"];

pub(super) async fn show(visit: &Visit, name: &TableName, tab: &str) -> Result<Page> {
    let (url, trail) = (links::table(name).url, links::trail(&name.bucket, &name.namespace.0));
    let table = match visit.catalog.tables.describe_holder(&visit.caller, name).await {
        Err(refusal @ Error::Denied(_)) => {
            // A policy that shuts everyone out can still be mended by whoever may edit it.
            let editor = policy::show(visit, PolicyHolder::Table(name)).await.map_err(|_| refusal.clone())?;
            let body = html! { (widgets::tabs(&url, &[("policy", "Policy")], tab)) @if tab == "policy" { (editor) } @else { (part(Err(refusal))) } };
            return Ok(Page { trail, ..Page::new(&name.name, body) });
        }
        described => described?,
    };
    let tabs = Vec::from_iter(
        TABS.into_iter().filter(|(path, _)| table.kind == Kind::Iceberg || !ONLY_ICEBERG.contains(path)),
    );
    let mut reloads = false;
    let content = match (tab, table.kind) {
        _ if tabs.iter().all(|(path, _)| *path != tab) => return Err(no_page()),
        ("" | "rows" | "snapshots" | "schema", Kind::Iceberg) if table.state == State::Empty => Ok(widgets::empty(UNWRITTEN)),
        ("rows", _) => Ok(rows::show(visit, name).await),
        ("snapshots", _) => history::show(visit, name, &table).await,
        ("schema", _) => open(visit, name).await.map(|(metadata, _)| schema::with_history(&metadata)),
        ("maintenance", _) => maintenance::of_table(visit, name, &table).await.map(|(content, busy)| {
            reloads = busy;
            content
        }),
        ("settings", _) => Ok(settings(visit, name, &table).await),
        ("access", _) => Ok(access(visit, name, &table).await),
        ("policy", _) => policy::show(visit, PolicyHolder::Table(name)).await,
        ("connect", _) => Ok(connect::snippets(visit, &name.bucket, Some(&table))),
        (_, Kind::Iceberg) => overview::show(visit, name, &table).await,
        (_, Kind::Lance) => lance::show(visit, name).await,
        (_, Kind::View) => visit.catalog.browser.open_document(&visit.caller, name, Kind::View).await.map(|opened| {
            html! { @if let Some(Opened { document: Document::View(metadata), .. }) = &opened { (view(metadata)) } }
        }),
    };
    let body = html! {
        (widgets::tabs(&url, &tabs, tab))
        (part(content))
        @if tab.is_empty() { (section("Details", details(&table))) }
    };
    let kind = Some(format::kind(&table));
    Ok(Page { trail, kind, reloads, ..Page::new(table.name, body) })
}

pub(super) async fn change(visit: &Visit, name: &TableName, tab: &str) -> Result<Done> {
    if tab == "policy" {
        return policy::change(visit, PolicyHolder::Table(name)).await;
    }
    let table = visit.catalog.tables.describe_holder(&visit.caller, name).await?;
    if visit.form.parsed::<uuid::Uuid>("id")?.is_some_and(|id| id != table.id) {
        return Err(Error::Conflict(format!(
            "Another table has taken the name {name} since you opened this page"
        )));
    }
    match (tab, visit.action()?) {
        ("maintenance", _) => maintenance::run_now(visit, name).await,
        ("access", _) => grants::change(visit, &On::table(visit, &table)).await,
        ("snapshots", "roll-back") => rollback::change(visit, name).await,
        ("settings", "upkeep") => upkeep::change(visit, name, &table).await,
        ("settings", "clone" | "rename" | "drop") => manage::change(visit, name, &table).await,
        ("settings", _) => properties::change(visit, name).await,
        _ => Err(no_action()),
    }
}

/// The current document of an Iceberg table, and what counts it against the memory budget. That must be dropped before
/// anything else is reserved.
async fn open(visit: &Visit, name: &TableName) -> Result<(Arc<TableMetadata>, Opened)> {
    let opened = visit.catalog.browser.open_document(&visit.caller, name, Kind::Iceberg).await?;
    let metadata = opened.as_ref().and_then(|it| {
        if let Document::Table(metadata) = &it.document { Some(metadata.clone()) } else { None }
    });
    metadata.zip(opened).ok_or_else(|| Error::NotFound(UNWRITTEN.into()))
}

/// Holds a form to this table, and not to whichever has its name when the form arrives.
fn pin(table: &Table) -> Markup {
    super::fields::hidden("id", &table.id.to_string())
}

async fn settings(visit: &Visit, name: &TableName, table: &Table) -> Markup {
    let mut parts = Vec::new();
    if table.kind == Kind::Iceberg {
        parts.push(section("Retention and upkeep", part(upkeep::show(visit, name, table).await)));
        parts.push(section("Properties", part(properties::show(visit, name, table).await)));
    }
    html! { @for part in parts { (part) } (manage::show(visit, name, table).await) }
}

async fn access(visit: &Visit, name: &TableName, table: &Table) -> Markup {
    let row = |Reach { entity, level }: &Reach| {
        html! { tr { td { (links::entity(entity)) } td { (entity.kind.as_str()) } td { (grants::label_of(*level)) } } }
    };
    let readers = visit.catalog.grants.readers(&visit.caller, name).await.map(|readers| {
        html! {
            (widgets::rows(&["Who", "Kind", "May"], readers.iter().map(row), "No user or role can."))
            p.hint {
                "Every grant, group and policy is weighed, as for a request that arrives now, from no particular address. "
                "Root is not listed, and neither is anyone of another account whom a policy names."
            }
        }
    });
    html! { (section("Who can use it", html! { (part(readers)) (mirrors(visit, table, "Whoever may read one of its mirrors sees rows of it too: ").await) })) (grants::show(visit, &On::table(visit, table)).await) }
}

/// The table's mirrors after these words, if it has any that the caller may see.
async fn mirrors(visit: &Visit, table: &Table, words: &str) -> Markup {
    part(visit.catalog.mirrors.of_source(&visit.caller, table).await.map(|all| {
        html! { @if !all.is_empty() { p { (words) @for (at, it) in all.iter().enumerate() { @if at > 0 { ", " } (links::dotted_table(visit, it)) } "." } } }
    }))
}

fn view(metadata: &ViewMetadata) -> Markup {
    html! {
        @for (dialect, sql) in metadata.current_version().queries() {
            (section(&format!("Query for {dialect}"), widgets::snippet(sql)))
        }
        (section("Columns", schema::columns(metadata.current_schema())))
        (section("Properties", widgets::pairs(metadata.properties(), "It has no properties.")))
    }
}

fn details(table: &Table) -> Markup {
    html! {
        dl.card {
            dt { "ARN" } dd { code { (table.arn()) } }
            dt { "Location" } dd { code { (table.location()) } }
            @if let Some(location) = table.metadata_location() {
                @if table.kind == Kind::Lance { dt { "Dataset" } dd { code { (table.dataset_location()) } } }
                @else { dt { "Metadata" } dd { code { (location) } } }
            }
            dt { "Owner" } dd { code { (table.owner) } }
            dt { "Created" } dd { (format::time(table.created_at)) " by " (format::principal(&table.created_by)) }
            dt { "Changed" } dd { (format::time(table.modified_at)) " by " (format::principal(&table.modified_by)) }
        }
    }
}
