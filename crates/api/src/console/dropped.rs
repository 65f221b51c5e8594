//! Dropped tables, and bringing them back.

use catalog::{BucketName, Namespace, Result, Table, TableName};
use maud::{Markup, html};

use super::{Done, Visit, format, links, widgets};

pub(super) async fn list(visit: &Visit<'_>, bucket: &BucketName) -> Result<Markup> {
    let mut page = visit.catalog.tables.inventory(&visit.caller, bucket, true, visit.paging("page")).await?;
    page.items.sort_by_key(|table| std::cmp::Reverse(table.modified_at));
    let mut rows = Vec::new();
    for table in &page.items {
        let offered = visit.catalog.tables.may_undrop(&visit.caller, table).await;
        rows.push(html! { tr {
            td { (table.full_name()) }
            td { (format::kind(table.kind)) }
            td { (format::time(table.modified_at)) }
            td { @if let Some(end) = table.lapses_at { (format::time(end)) } @else { "Someone purges it" } }
            td { @if offered { (undrop_form(visit, table)) } }
        } });
    }
    let none = "No table has been dropped. One that is waits here, and can be brought back.";
    Ok(html! {
        (widgets::rows(&["Name", "Kind", "Dropped", "Kept until", "Bring back as"], rows, none))
        (widgets::pager(visit, "page", page.next.as_deref()))
    })
}

fn undrop_form(visit: &Visit, table: &Table) -> Markup {
    let fields = html! {
        input type="hidden" name="id" value=(table.id);
        input type="hidden" name="namespace" value=(table.namespace.path());
        input type="hidden" name="name" value=(table.name);
        input name="as" value=(table.name) required aria-label="New name";
        button { "Undrop" }
    };
    widgets::form(visit, "inline", fields)
}

pub(super) async fn undrop(visit: &Visit<'_>, bucket: BucketName) -> Result<Done> {
    let form = &visit.form;
    let namespace = Namespace::from_path(form.required("namespace")?);
    let name = TableName { bucket, namespace, name: form.required("name")?.into() };
    let to = TableName { name: form.required("as")?.into(), ..name.clone() };
    visit.catalog.tables.undrop(&visit.request()?, &name, form.parsed("id")?, &to).await?;
    Ok(Done::Go(links::table(&to).url))
}
