//! Table buckets and namespaces.

use catalog::{BucketName, Error, Namespace, NamespaceRecord, PolicyHolder, Result, Table, dotted};
use maud::{Markup, html};
use metadata::Properties;

use super::layout::Page;
use super::widgets::{self, pager, part, rows, section};
use super::{Done, Visit, connect, dropped, fields, format, grants, links, no_page, policy, search};

const BUCKET_TABS: [(&str, &str); 4] =
    [("", "Namespaces"), ("dropped", "Dropped tables"), ("policy", "Policy"), ("connect", "Connect")];
const NAMESPACE_TABS: [(&str, &str); 2] = [("", "Contents"), ("access", "Access")];

pub(super) async fn bucket(visit: &Visit, name: &BucketName, tab: &str) -> Result<Page> {
    visit.catalog.buckets.probe_bucket(&visit.caller, name).await?;
    let content = match tab {
        "" => match namespaces(visit, name, &Namespace::default()).await {
            Err(refusal @ Error::Denied(_)) => usable(visit, name, "", refusal).await,
            listing => listing.map(|listing| {
                let form = visit.fields("namespace");
                html! {
                    (listing.unwrap_or_else(|| how_to_begin("There is no namespace yet.", name, &Namespace::default())))
                    (form.form("inline", html! { (form.text("Namespace", "name", "")) (fields::button("Create namespace", "create")) }))
                }
            }),
        },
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

pub(super) async fn create_namespace(visit: &Visit, bucket: &BucketName) -> Result<Done> {
    let name = Namespace(dotted::split(visit.typed("name").unwrap_or_default()).map_err(Error::Invalid)?);
    visit.catalog.namespaces.create_namespace(&visit.request()?, bucket, &name, &[].into()).await?;
    Ok(Done::Said(
        format!("Created the namespace {}.", dotted::join(&name.0)),
        Some(links::namespace(bucket, &name).url),
    ))
}

pub(super) async fn delete_namespace(visit: &Visit, bucket: &BucketName, name: &Namespace) -> Result<Done> {
    let shown = dotted::join(&name.0);
    if !visit.has_agreed() {
        let what = html! { p { "Its properties go. Grants on it stay, and apply to any namespace that gets its name." } };
        return Ok(Done::ask(format!("Delete the namespace {shown}?"), "Delete it", what));
    }
    visit.catalog.namespaces.drop_namespace(&visit.request()?, bucket, name).await?;
    Ok(Done::Said(format!("Deleted the namespace {shown}."), Some(links::bucket(bucket).url)))
}

pub(super) async fn namespace(
    visit: &Visit,
    bucket: &BucketName,
    name: &Namespace,
    tab: &str,
) -> Result<Page> {
    let (title, outer) = name.0.split_last().ok_or_else(no_page)?;
    let loaded =
        Error::unless_denied(visit.catalog.namespaces.load_namespace(&visit.caller, bucket, name).await)?;
    let content = match tab {
        "" => match contents(visit, bucket, name, loaded.as_ref().map(|it| &it.properties)).await {
            Err(refusal @ Error::Denied(_)) => usable(visit, bucket, &format!("{name}."), refusal).await?,
            contents => contents?,
        },
        "access" => grants::show(visit, &grants::On::namespace(visit, bucket, name).await?).await,
        _ => return Err(no_page()),
    };
    let body = html! { (widgets::tabs(&links::namespace(bucket, name).url, &NAMESPACE_TABS, tab)) (content) };
    let may_create = match &loaded {
        Some(loaded) => visit.may_create_in(&loaded.bucket, name).await,
        None => false,
    };
    let offer = html! { @if may_create { a.button href=(links::upload(bucket, name)) { "Upload a file" } } };
    Ok(Page { trail: links::trail(bucket, outer), kind: Some("Namespace"), offer, ..Page::new(title, body) })
}

/// For someone who may not list a place: what they may use there, if anything.
async fn usable(visit: &Visit, bucket: &BucketName, text: &str, refusal: Error) -> Result<Markup> {
    let found = visit.catalog.browser.search(&visit.caller, Some(bucket), text).await?;
    if found.is_empty() {
        Err(refusal)
    } else {
        Ok(section("What you may use", search::matches(visit, &found, "")))
    }
}

async fn contents(
    visit: &Visit,
    bucket: &BucketName,
    name: &Namespace,
    properties: Option<&Properties>,
) -> Result<Markup> {
    let Visit { catalog, caller, .. } = visit;
    let page = catalog.browser.list_contents(caller, bucket, name, visit.paging("page")).await?;
    let inner = Error::unless_denied(namespaces(visit, bucket, name).await)?.flatten();
    let row = |table: &Table| {
        html! { tr {
            td { (links::table(&links::name_of(visit, table))) }
            td { (format::kind(table)) }
            td { (format::time(table.modified_at)) }
            td { (format::time(table.created_at)) }
        } }
    };
    Ok(html! {
        @if page.items.is_empty() { (how_to_begin("There is no table here yet.", bucket, name)) }
        @else { (section("Tables and views", rows(&["Name", "Kind", "Changed", "Created"], page.items.iter().map(row), ""))) }
        (pager(visit, "page", page.next.as_deref()))
        @if page.items.is_empty() && inner.is_none() { (visit.lone_button("Delete namespace", "delete", &[])) }
        @if let Some(inner) = inner { (section("Namespaces", inner)) }
        @if let Some(properties) = properties.filter(|it| !it.is_empty()) {
            (section("Properties", widgets::pairs(properties, "")))
        }
    })
}

fn how_to_begin(lack: &str, bucket: &BucketName, namespace: &Namespace) -> Markup {
    widgets::empty(html! {
        (lack) " To make a table, " a href=(links::upload(bucket, namespace)) { "upload a file" } " or "
        a href={ (links::bucket(bucket).url) "/connect" } { "connect a client" } "."
    })
}

/// The namespaces directly inside `parent`, if there are any.
async fn namespaces(visit: &Visit, bucket: &BucketName, parent: &Namespace) -> Result<Option<Markup>> {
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
