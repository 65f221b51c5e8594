//! Finding buckets, namespaces and tables by a part of their names.

use catalog::browse::{MAX_MATCHES, Match};
use catalog::{BucketName, Result, dotted};
use maud::{Markup, html};

use super::layout::Page;
use super::links::{self, Link};
use super::widgets::rows;
use super::{Visit, format};

pub(super) async fn show(visit: &Visit) -> Result<Page> {
    let (text, bucket) =
        (visit.query.required("q")?.trim(), visit.query.get("bucket").map(BucketName::parse));
    let found = visit.catalog.browser.search(&visit.caller, bucket.as_ref(), text).await?;
    let body = html! {
        (matches(visit, &found, "Nothing that you may see has that in its name."))
        @if found.len() == MAX_MATCHES { p.hint { "These are the first " (MAX_MATCHES) ". Type more of the name to narrow them." } }
    };
    Ok(Page::new(format!("Search for “{text}”"), body))
}

pub(super) fn matches(visit: &Visit, found: &[Match], otherwise: &str) -> Markup {
    let row = |found: &Match| {
        let (link, kind, bucket) = match found {
            Match::Bucket(bucket) => {
                (links::bucket(&links::short_name(visit, bucket)), "Table bucket", bucket)
            }
            Match::Namespace(bucket, name) => {
                let link = links::namespace(&links::short_name(visit, bucket), name);
                (Link { text: dotted::join(&name.0), ..link }, "Namespace", bucket)
            }
            Match::Table(table) if table.is_listed() => {
                (links::dotted_table(visit, table), format::kind(table), &table.bucket)
            }
            Match::Table(table) => {
                let name = links::name_of(visit, table);
                let url = links::with_query(
                    &(links::bucket(&name.bucket).url + "/dropped"),
                    [("q", &*name.to_string())],
                );
                (Link { text: format::name(&name), url }, "Dropped", &table.bucket)
            }
        };
        html! { tr { td { (link) } td { (kind) } td { (bucket.name) } } }
    };
    rows(&["Name", "Kind", "Table bucket"], found.iter().map(row), otherwise)
}
