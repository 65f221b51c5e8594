//! Dropped tables: bringing them back, and destroying them.

use catalog::browse::{Document, Match};
use catalog::{BucketName, Error, Namespace, Page, Paging, Result, Table, TableName};
use maud::{Markup, html};

use super::fields::{button, hidden};
use super::{Done, Visit, format, links, no_action, widgets};

/// The document of each is read.
const PAGE_SIZE: u32 = 25;

pub(super) async fn list(visit: &Visit, bucket: &BucketName) -> Result<Markup> {
    let Visit { catalog, caller, .. } = visit;
    let page = match visit.query.get("q") {
        Some(text) => Page { items: matching(visit, bucket, text).await?, next: None },
        None => {
            catalog
                .tables
                .usable(caller, bucket, true, Paging { limit: Some(PAGE_SIZE), ..visit.paging("page") })
                .await?
        }
    };
    let mut rows = Vec::new();
    for table in &page.items {
        let (offered, [count, size]) =
            (catalog.tables.may_undrop(caller, table).await, contents(visit, table).await);
        rows.push(html! { tr {
            td { (format::name(&table.full_name())) }
            td { (format::kind(table)) }
            td.number { (count) }
            td.number { (size) }
            td { (format::time(table.modified_at)) " by " (format::principal(&table.modified_by)) }
            td { @if let Some(end) = catalog.tables.kept_until(table) { (format::time(end)) } @else { "Someone purges it" } }
            td { @if offered { (form(visit, table)) } }
        } });
    }
    let none = "No table has been dropped. One that is waits here, and can be brought back.";
    Ok(html! {
        (widgets::rows(&["Name", "Kind", ">Rows", ">Size", "Dropped", "Kept until", "Bring back as"], rows, none))
        (widgets::pager(visit, "page", page.next.as_deref()))
    })
}

async fn matching(visit: &Visit, bucket: &BucketName, text: &str) -> Result<Vec<Table>> {
    let found = visit.catalog.browser.search(&visit.caller, Some(bucket), text).await?;
    let tables =
        found.into_iter().filter_map(|it| if let Match::Table(table) = it { Some(*table) } else { None });
    Ok(tables.filter(|it| !it.is_listed()).collect())
}

/// Its rows and its size, as far as its last document tells this caller.
async fn contents(visit: &Visit, table: &Table) -> [String; 2] {
    let opened = visit.catalog.browser.open_dropped(&visit.caller, table).await;
    let Ok(Some(Document::Table(metadata))) = opened.as_ref().map(|it| it.as_ref().map(|it| &it.document))
    else {
        return Default::default();
    };
    let Some(head) = metadata.current_snapshot() else { return ["0".into(), format::bytes(0)] };
    let summary = metadata.summary(head.id).unwrap_or_default();
    [
        format::rows(None, &summary),
        format::figure(&summary, "total-files-size").map(format::bytes).unwrap_or_default(),
    ]
}

fn form(visit: &Visit, table: &Table) -> Markup {
    let (form, name) = (visit.fields(table.id), catalog::dotted::join([&table.name]));
    form.form("inline", html! {
        (hidden("id", &table.id.to_string())) (hidden("namespace", &table.namespace.path())) (hidden("name", &table.name))
        input name="as" value=(form.value("as", &name)) size="14" aria-label="New name";
        (button("Undrop", "undrop")) (button("Purge", "purge"))
    })
}

pub(super) async fn change(visit: &Visit, bucket: BucketName) -> Result<Done> {
    let (form, tables) = (&visit.form, &visit.catalog.tables);
    let name = TableName {
        bucket,
        namespace: Namespace::from_path(form.required("namespace")?),
        name: form.required("name")?.into(),
    };
    let (id, shown) = (form.parsed("id")?, format::name(&name));
    match visit.action()? {
        "undrop" => {
            let to = visit.typed_table("as", &name)?;
            tables.undrop(&visit.request()?, &name, id, &to).await?;
            Ok(Done::Said(
                format!("Brought back {shown} as {}.", format::name(&to)),
                Some(links::table(&to).url),
            ))
        }
        "purge" if !visit.has_agreed() => {
            let table = tables.describe_dropped(&visit.caller, &name, id).await?;
            let [rows, size] = contents(visit, &table).await;
            Ok(Done::ask(
                format!("Purge {shown}?"),
                "Purge for good",
                html! {
                    p { "This destroys the table that was dropped at " (format::time(table.modified_at)) ", with all of its files and history. It cannot be undone." }
                    @if !rows.is_empty() { p { "Rows: " (rows) ". Size: " (size) "." } }
                },
            ))
        }
        "purge" => {
            tables
                .purge(
                    &visit.request()?,
                    &name,
                    Some(id.ok_or_else(|| Error::Invalid("The parameter id is missing".into()))?),
                )
                .await?;
            Ok(Done::said(format!("Purged {shown}. Its space is freed shortly.")))
        }
        _ => Err(no_action()),
    }
}
