//! Table buckets, namespaces, and the search of both.

use catalog::PolicyHolder;
use catalog::browse::{MAX_MATCHES, Match};
use catalog::{BucketName, BucketRecord, DEFAULT_BUCKET, Error, Namespace, NamespaceRecord, Result, Table};
use maud::{Markup, html};

use super::layout::Page;
use super::links::{self, Link};
use super::widgets::{self, pager, part, rows, section};
use super::{Visit, connect, dropped, format, no_page, policy};

const BUCKET_TABS: [(&str, &str); 4] =
    [("", "Namespaces"), ("dropped", "Dropped tables"), ("policy", "Policy"), ("connect", "Connect")];

pub(super) async fn home(visit: &Visit<'_>) -> Result<Page> {
    let listed = visit.catalog.buckets.list_buckets(&visit.caller, visit.paging("page")).await;
    let Some(page) = Error::unless_denied(listed)? else {
        let body = html! {
            p { "You may not list the table buckets. To open a table that you have been granted, give its whole name." }
            form.inline action="/console/search" {
                label { "Table bucket" input name="bucket" value=(DEFAULT_BUCKET) required; }
                label { "Table" input name="q" placeholder="namespace.table" required; }
                button.primary { "Find" }
            }
        };
        return Ok(Page::new("Table buckets", body));
    };
    let row = |BucketRecord { bucket, created_at }: &BucketRecord| {
        html! { tr {
            td { (links::bucket(&links::short_name(visit, bucket))) }
            td { code { (bucket.arn()) } }
            td { (format::time(*created_at)) }
        } }
    };
    let none =
        html! { "There is no table bucket. Make one with " code { "floeberg bucket create NAME" } "." };
    let body = html! {
        (rows(&["Name", "ARN", "Created"], page.items.iter().map(row), none))
        (pager(visit, "page", page.next.as_deref()))
    };
    Ok(Page::new("Table buckets", body))
}

pub(super) async fn bucket(visit: &Visit<'_>, name: &BucketName, tab: &str) -> Result<Page> {
    visit.catalog.buckets.probe_bucket(&visit.caller, name).await?;
    let content = match tab {
        "" => namespaces(visit, name, &Namespace::default()).await.map(|listing| {
            listing.unwrap_or_else(|| {
                widgets::empty(html! {
                    "There is no namespace yet. " a href={ (links::bucket(name).url) "/connect" } { "Connect a client" }
                    ", or run " code { "floeberg namespace create NAME" } "."
                })
            })
        }),
        "dropped" => dropped::list(visit, name).await,
        "policy" => policy::show(visit, PolicyHolder::Bucket(name)).await,
        "connect" => Ok(connect::snippets(visit, name, None)),
        _ => return Err(no_page()),
    };
    let body = html! { (widgets::tabs(&links::bucket(name).url, &BUCKET_TABS, tab)) (part(content)) };
    let mut trail = links::trail(name, &[]);
    trail.pop();
    Ok(Page { trail, kind: Some("Table bucket"), ..Page::new(&name.name, body) })
}

pub(super) async fn namespace(visit: &Visit<'_>, bucket: &BucketName, name: &Namespace) -> Result<Page> {
    let Visit { catalog, caller, .. } = visit;
    let (title, outer) = name.0.split_last().ok_or_else(no_page)?;
    let page = catalog.browser.list_contents(caller, bucket, name, visit.paging("page")).await?;
    let inner = Error::unless_denied(namespaces(visit, bucket, name).await)?.flatten();
    let loaded = Error::unless_denied(catalog.namespaces.load_namespace(caller, bucket, name).await)?;
    let row = |table: &Table| {
        html! { tr {
            td { (links::table(&links::name_of(visit, table))) }
            td { (format::kind(table.kind)) }
            td { (format::time(table.modified_at)) }
            td { (format::time(table.created_at)) }
        } }
    };
    let none = html! {
        "There is no table here yet. " a href={ (links::bucket(bucket).url) "/connect" } { "Connect a client" } " to make one."
    };
    let body = html! {
        (section("Tables and views", rows(&["Name", "Kind", "Changed", "Created"], page.items.iter().map(row), none)))
        (pager(visit, "page", page.next.as_deref()))
        @if let Some(inner) = inner { (section("Namespaces", inner)) }
        @if let Some(loaded) = loaded.filter(|it| !it.properties.is_empty()) {
            (section("Properties", widgets::pairs(&loaded.properties, "")))
        }
    };
    Ok(Page { trail: links::trail(bucket, outer), kind: Some("Namespace"), ..Page::new(title, body) })
}

/// The namespaces directly inside `parent`, if there are any.
async fn namespaces(visit: &Visit<'_>, bucket: &BucketName, parent: &Namespace) -> Result<Option<Markup>> {
    let (_, page) = visit
        .catalog
        .namespaces
        .list_namespaces(&visit.caller, bucket, parent, visit.paging("namespaces"))
        .await?;
    let row = |record: &NamespaceRecord| {
        html! { tr {
            td { (links::namespace(bucket, &record.namespace)) }
            td { (format::time(record.created_at)) }
            td { (format::principal(&record.created_by)) }
        } }
    };
    Ok((!page.items.is_empty()).then(|| {
        html! {
            (rows(&["Name", "Created", "By"], page.items.iter().map(row), ""))
            (pager(visit, "namespaces", page.next.as_deref()))
        }
    }))
}

pub(super) async fn search(visit: &Visit<'_>) -> Result<Page> {
    let (text, bucket) =
        (visit.query.required("q")?.trim(), visit.query.get("bucket").map(BucketName::parse));
    let found = visit.catalog.browser.search(&visit.caller, bucket.as_ref(), text).await?;
    let row = |found: &Match| {
        let (link, kind, bucket) = match found {
            Match::Bucket(bucket) => {
                (links::bucket(&links::short_name(visit, bucket)), "Table bucket", bucket)
            }
            Match::Namespace(bucket, name) => {
                let link = links::namespace(&links::short_name(visit, bucket), name);
                (Link { text: name.to_string(), ..link }, "Namespace", bucket)
            }
            Match::Table(table) => {
                let name = links::name_of(visit, table);
                (
                    Link { text: name.to_string(), ..links::table(&name) },
                    format::kind(table.kind),
                    &table.bucket,
                )
            }
        };
        html! { tr { td { (link) } td { (kind) } td { (bucket.name) } } }
    };
    let none = "Nothing that you may see has that in its name.";
    let body = html! {
        (rows(&["Name", "Kind", "Table bucket"], found.iter().map(row), none))
        @if found.len() == MAX_MATCHES { p.hint { "These are the first " (MAX_MATCHES) ". Type more of the name to narrow them." } }
    };
    Ok(Page::new(format!("Search for “{text}”"), body))
}
