//! Cloning, renaming and dropping.

use catalog::access::Action;
use catalog::lance::Detail;
use catalog::log::words::counted;
use catalog::{Kind, Result, State, Table, TableName, dotted};
use maud::{Markup, html};

use super::pin;
use crate::console::fields::button;
use crate::console::widgets::section;
use crate::console::{Done, Visit, format, links};

pub(super) async fn show(visit: &Visit, name: &TableName, table: &Table) -> Markup {
    let [clone, rename, drop] = ["clone", "rename", "drop"].map(|id| visit.fields(id));
    let copy = format::name(&TableName { name: format!("{}_copy", name.name), ..name.clone() });
    let may_clone = table.kind == Kind::Iceberg && visit.may(Action::GetTableData, table).await;
    let (may_rename, may_drop) =
        (visit.may(Action::RenameTable, table).await, visit.may(Action::DeleteTable, table).await);
    html! {
        @if may_clone { div #clone { (section("Clone", html! {
            p.hint { "A clone is an independent table that copies no data, and inherits no grant." }
            (clone.form("inline", html! {
                (pin(table)) (clone.text("Name of the clone", "to", &copy))
                (clone.optional("As of", "at", visit.query.get("at").unwrap_or_default(), "now")) (button("Clone", "clone"))
            }))
        })) } }
        @if may_rename { (section("Rename", rename.form("inline", html! {
            (pin(table)) (rename.text("New name", "to", &dotted::join(name.namespace.0.iter().chain([&name.name])))) (button("Rename", "rename"))
        }))) }
        @if may_drop { (section("Drop", drop.form("inline", html! { (pin(table)) (button("Drop", "drop")) }))) }
    }
}

pub(super) async fn change(visit: &Visit, name: &TableName, table: &Table) -> Result<Done> {
    let (catalog, shown) = (&visit.catalog, format::name(name));
    if visit.action()? == "drop" {
        if !visit.has_agreed() {
            return Ok(Done::ask(
                format!("Drop {shown}?"),
                "Drop it",
                what_a_drop_takes(visit, name, table).await,
            ));
        }
        catalog.tables.drop_table(&visit.request()?, name, table.kind, false, None).await?;
        return Ok(Done::Said(
            format!("Dropped {shown}."),
            Some(links::bucket(&name.bucket).url + "/dropped"),
        ));
    }
    let to = visit.typed_table("to", name)?;
    let words = if visit.action()? == "clone" {
        catalog
            .clones
            .clone_table(visit.request()?, name.clone(), to.clone(), visit.typed("at").map(Into::into))
            .await?;
        format!("Cloned {shown} as {}.", format::name(&to))
    } else {
        catalog.tables.rename(&visit.request()?, table.kind, name, (&to.namespace, &to.name), None).await?;
        format!("Renamed {shown} to {}.", format::name(&to))
    };
    Ok(Done::Said(words, Some(links::table(&to).url)))
}

async fn what_a_drop_takes(visit: &Visit, name: &TableName, table: &Table) -> Markup {
    let mut contents = None;
    if table.kind == Kind::Lance {
        let found = visit.catalog.lance.describe_lance(&visit.caller, name, None, Detail::Manifest).await;
        contents = found
            .ok()
            .and_then(|it| it.manifest?.rows())
            .map(|rows| format!("Rows: {}.", format::count(rows)));
    } else if table.kind == Kind::Iceberg {
        let rows = visit.app.worker.health(&visit.caller, name).await.ok().and_then(|it| it.rows);
        contents = super::open(visit, name).await.ok().map(|(metadata, _)| {
            let summary =
                metadata.current_snapshot().and_then(|it| metadata.summary(it.id)).unwrap_or_default();
            let size = format::bytes(format::figure(&summary, "total-files-size").unwrap_or(0));
            format!(
                "Rows: {}. Size: {size}. History: {}.",
                format::rows(rows, &summary),
                counted(metadata.snapshots().len() as u64, "snapshot")
            )
        });
    }
    html! {
        p { "Queries and jobs that use it fail from then on." }
        (super::mirrors(visit, table, "These mirrors stop following it: ").await)
        @if let Some(contents) = contents { p { strong { (contents) } } }
        p { @match (table.state, visit.catalog.settings().dropped_retention) {
            (State::Empty, _) => "It has no metadata, so it goes for good.",
            (_, Some(time)) => { "You can bring it back from Dropped tables for " (format::duration(time)) ". Then it is destroyed." },
            (_, None) => "You can bring it back from Dropped tables, until someone purges it.",
        } }
    }
}
