//! What fills the disk, by namespace and by table.

use std::cmp::Reverse;
use std::time::Duration;

use catalog::space::{Bytes, Usage};
use catalog::{BucketName, DEFAULT_BUCKET, Result, TableName, dotted};
use maud::{Markup, html};

use super::layout::Page;
use super::links::{self, Link};
use super::{Visit, charts, format, widgets};

/// How long the first page waits for the count, which reads the row of every file.
const BRIEF_TIME: Duration = Duration::from_secs(2);
const BRIEF_BARS: usize = 8;
const MAX_BARS: usize = 100;
const CLASSES: [&str; 4] = ["Current", "History", "Trash", "Dropped"];

pub(super) async fn show(visit: &Visit) -> Result<Page> {
    let usage = visit.catalog.space.usage(&visit.caller, None).await?;
    Ok(Page::new("Space", charted(visit, &usage, MAX_BARS)))
}

pub(super) async fn brief(visit: &Visit) -> Result<Markup> {
    Ok(match tokio::time::timeout(BRIEF_TIME, visit.catalog.space.usage(&visit.caller, None)).await {
        Ok(usage) => {
            html! { (charted(visit, &usage?, BRIEF_BARS)) p { a href="/console/space" { "More tables and namespaces" } } }
        }
        Err(_) => widgets::empty(
            html! { "Counting takes a while on this server. " a href="/console/space" { "Count now" } },
        ),
    })
}

fn charted(visit: &Visit, usage: &Usage, most: usize) -> Markup {
    let (mut namespaces, mut tables) = (Vec::new(), Vec::new());
    for bucket in &usage.buckets {
        let name = links::shortened(visit, BucketName::parse(&bucket.arn));
        let lead = if bucket.name == DEFAULT_BUCKET { String::new() } else { format!("{}/", bucket.name) };
        for namespace in &bucket.namespaces {
            let text = format!("{lead}{}", dotted::join(&namespace.namespace.0));
            namespaces
                .push((Link { text, ..links::namespace(&name, &namespace.namespace) }, namespace.bytes));
            for table in &namespace.tables {
                let full = TableName {
                    bucket: name.clone(),
                    namespace: namespace.namespace.clone(),
                    name: table.name.clone(),
                };
                let url = if table.state == "dropped" {
                    links::bucket(&name).url + "/dropped"
                } else {
                    links::table(&full).url
                };
                tables.push((Link { text: format!("{lead}{}", format::name(&full)), url }, table.bytes));
            }
        }
    }
    let chart = |title, mut bars: Vec<(Link, Bytes)>| {
        bars.sort_by_key(|(_, bytes)| Reverse(bytes.total_bytes));
        let bars = bars.into_iter().take(most).map(|(link, bytes)| (link, classes(bytes)));
        charts::stacked(title, CLASSES, &Vec::from_iter(bars))
    };
    html! {
        (widgets::totals(std::array::from_fn::<_, 4, _>(|at| (CLASSES[at], format::bytes(classes(usage.bytes)[at])))))
        div.charts { (chart("Space by namespace", namespaces)) (chart("Space by table", tables)) }
    }
}

fn classes(bytes: Bytes) -> [u64; 4] {
    [bytes.current_bytes, bytes.history_bytes, bytes.trash_bytes, bytes.dropped_bytes]
}
