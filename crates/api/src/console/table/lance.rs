//! A Lance table, from the manifest of its newest version.

use catalog::lance::{Column, Detail};
use catalog::{Result, TableName};
use maud::{Markup, html};

use crate::console::widgets::{self, rows, section};
use crate::console::{Visit, format};

pub(super) async fn show(visit: &Visit, name: &TableName) -> Result<Markup> {
    let found = visit.catalog.lance.describe_lance(&visit.caller, name, None, Detail::Manifest).await?;
    let row = |column: &Column| {
        html! { tr {
            td { code { (column.name) } }
            td { code.datatype { (column.kind.name) } }
            td { @if column.nullable { "Optional" } @else { "Required" } }
        } }
    };
    Ok(html! {
        @if let Some(manifest) = &found.manifest {
            (widgets::totals([
                ("Rows", manifest.rows().map_or("Unknown".into(), format::count)),
                ("Version", manifest.version().to_string()),
                ("Fragments", format::count(manifest.fragments() as u64)),
                ("Deleted rows", format::count(manifest.deleted_rows())),
            ]))
            (section("Columns", rows(&["Name", "Type", "Values"], manifest.columns().iter().map(row), "It has no columns.")))
        } @else {
            (widgets::empty("This table is declared, but no client has written its dataset yet."))
        }
        (section("Properties", widgets::pairs(&found.properties, "It has no properties.")))
    })
}
