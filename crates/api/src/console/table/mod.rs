//! The page of a table or view.

mod lance;
mod overview;
mod schema;
mod snapshots;

use catalog::PolicyHolder;
use catalog::browse::Document;
use catalog::{Kind, Result, Table, TableName};
use maud::{Markup, html};
use metadata::ViewMetadata;

use super::layout::Page;
use super::widgets::{self, part, section};
use super::{Visit, connect, format, links, maintenance, no_page, policy};

const OVERVIEW: (&str, &str) = ("", "Overview");
const POLICY: (&str, &str) = ("policy", "Policy");
const CONNECT: (&str, &str) = ("connect", "Connect");

fn tabs(kind: Kind) -> &'static [(&'static str, &'static str)] {
    match kind {
        Kind::Iceberg => &[
            OVERVIEW,
            ("schema", "Schema"),
            ("snapshots", "Snapshots"),
            ("maintenance", "Maintenance"),
            POLICY,
            CONNECT,
        ],
        Kind::View | Kind::Lance => &[OVERVIEW, POLICY, CONNECT],
    }
}

pub(super) async fn show(visit: &Visit<'_>, name: &TableName, tab: &str) -> Result<Page> {
    let table = visit.catalog.tables.describe_holder(&visit.caller, name).await?;
    let (tabs, mut reloads) = (tabs(table.kind), false);
    let content = match tab {
        _ if tabs.iter().all(|(path, _)| *path != tab) => return Err(no_page()),
        "maintenance" => maintenance::of_table(visit, name).await.map(|(content, busy)| {
            reloads = busy;
            content
        }),
        "policy" => policy::show(visit, PolicyHolder::Table(name)).await,
        "connect" => Ok(connect::snippets(visit, &name.bucket, Some(&table))),
        _ if table.kind == Kind::Lance => lance::show(visit, name).await,
        _ => from_document(visit, name, table.kind, tab).await,
    };
    let body = html! {
        (widgets::tabs(&links::table(name).url, tabs, tab))
        (part(content))
        @if tab.is_empty() { (section("Details", details(&table))) }
    };
    let (trail, kind) = (links::trail(&name.bucket, &name.namespace.0), Some(format::kind(table.kind)));
    Ok(Page { trail, kind, reloads, ..Page::new(table.name, body) })
}

async fn from_document(visit: &Visit<'_>, name: &TableName, kind: Kind, tab: &str) -> Result<Markup> {
    let opened = visit.catalog.browser.open_document(&visit.caller, name, kind).await?;
    Ok(match (opened.as_ref().map(|it| &it.document), tab) {
        (Some(Document::Table(metadata)), "schema") => schema::with_history(metadata),
        (Some(Document::Table(metadata)), "snapshots") => snapshots::list(visit, metadata)?,
        (Some(Document::Table(metadata)), _) => overview::show(visit, name, metadata).await,
        (Some(Document::View(metadata)), _) => view(metadata),
        (None, _) => widgets::empty(
            "This table has a name and a location, but no client has written its metadata yet.",
        ),
    })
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
