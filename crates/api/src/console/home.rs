//! The first page: what a person may use and, for the operator, what needs attention.

use catalog::browse::{MAX_MATCHES, Match};
use catalog::{BucketRecord, Error, Result};
use maud::{Markup, html};

use super::layout::Page;
use super::widgets::{pager, part, rows, section};
use super::{Visit, format, links, operator, search, space};

/// So many are shown, and the others are found by search or through their buckets.
const SHOWN: usize = 20;

pub(super) async fn show(visit: &Visit) -> Result<Page> {
    let Visit { catalog, caller, .. } = visit;
    let buckets = Error::unless_denied(catalog.buckets.list_buckets(caller, visit.paging("page")).await)?;
    let mut usable = catalog.browser.within_reach(caller).await?;
    let has_tables = usable.iter().any(|it| matches!(it, Match::Table(_)));
    let most = if buckets.is_some() { SHOWN } else { MAX_MATCHES };
    let has_more = usable.len() >= most;
    let mut upload = buckets.as_ref().map(|_| "/console/upload".to_owned());
    for found in &usable {
        if let (None, Match::Namespace(bucket, name)) = (&upload, found)
            && visit.may_create_in(bucket, name).await
        {
            upload = Some(links::upload(&links::short_name(visit, bucket), name));
        }
    }
    usable.truncate(most);
    let of_operator = match caller.is_operator() {
        true => Some(tokio::join!(operator::attention(visit), space::brief(visit))),
        false => None,
    };
    let bucket = |BucketRecord { bucket, created_at }: &BucketRecord| {
        html! { tr {
            td { (links::bucket(&links::short_name(visit, bucket))) }
            td { code { (bucket.arn()) } }
            td { (format::time(*created_at)) }
        } }
    };
    let none =
        html! { "There is no table bucket. Make one with " code { "floeberg bucket create NAME" } "." };
    let nothing =
        "Nothing has been granted to you yet. An administrator can do that on the Access tab of a table.";
    let body = html! {
        @if buckets.is_some() && !has_tables { (welcome()) }
        @if let Some((attention, _)) = &of_operator { (section("Needs attention", part(attention.clone()))) }
        @if buckets.is_none() || !usable.is_empty() {
            (section("What you may use", search::matches(visit, &usable, nothing)))
            @if has_more { p.hint { "These are the first " (most) ". Search finds the others." } }
        }
        @if let Some((_, space)) = of_operator.filter(|_| has_tables) { (section("Space", part(space))) }
        @if let Some(page) = &buckets {
            (section("Table buckets", rows(&["Name", "ARN", "Created"], page.items.iter().map(bucket), none)))
            (pager(visit, "page", page.next.as_deref()))
        }
    };
    let offer = html! { @if let Some(url) = upload.filter(|_| has_tables || buckets.is_none()) { a.button href=(url) { "Upload a file" } } };
    Ok(Page { offer, ..Page::new("Tables", body) })
}

fn welcome() -> Markup {
    html! {
        div.card.welcome {
            h2 { "Make your first table" }
            p { "Upload a file of CSV, JSON lines or Parquet. You see the columns that it would get before anything is made." }
            div.inline {
                a.button.primary href="/console/upload" { "Upload a file" }
                a.button href={ (links::bucket(&Default::default()).url) "/connect" } { "Connect a client" }
            }
        }
    }
}
