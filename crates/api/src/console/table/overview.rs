//! An Iceberg table at a glance.

use catalog::TableName;
use catalog::browse::{FileSizes, SIZE_BOUNDS};
use maud::{Markup, html};
use metadata::{Properties, Snapshot, TableMetadata};

use super::schema;
use super::snapshots::figure;
use crate::console::widgets::{self, section};
use crate::console::{Visit, charts, format, links};

/// A longer history is sampled.
const MAX_POINTS: usize = 300;
const SIZES: &str = "Data files by size";

pub(super) async fn show(visit: &Visit<'_>, name: &TableName, metadata: &TableMetadata) -> Markup {
    let charts = match metadata.current_snapshot() {
        Some(current) => {
            let sizes = visit.catalog.browser.file_sizes(&visit.caller, name, current).await;
            let sizes =
                sizes.map_or_else(|error| charts::figure(SIZES, widgets::problem(&error)), |it| by_size(&it));
            html! { div.charts { (history(metadata, current)) (sizes) } }
        }
        None => widgets::empty(html! {
            "Nothing has been written yet. " a href={ (links::table(name).url) "/connect" } { "Connect a client" } "."
        }),
    };
    html! {
        (totals(metadata))
        (charts)
        (section("Columns", schema::columns(metadata.current_schema())))
        div.halves {
            (section("Partitioning", schema::partitioning(metadata)))
            (section("Sort order", schema::sort_order(metadata)))
        }
        (section("Properties", widgets::pairs(metadata.properties(), "It has no properties.")))
    }
}

fn totals(metadata: &TableMetadata) -> Markup {
    let summary = metadata.current_snapshot().map(|it| metadata.summary(it.id).unwrap_or_default());
    let total = |name, show: fn(u64) -> String| {
        summary.as_ref().map_or(Some(0), |summary| figure(summary, name)).map_or("Unknown".into(), show)
    };
    widgets::totals([
        ("Rows in data files", total("total-records", format::count)),
        ("Size", total("total-files-size", format::bytes)),
        ("Data files", total("total-data-files", format::count)),
        ("Delete files", total("total-delete-files", format::count)),
        ("Snapshots", format::count(metadata.snapshots().len() as u64)),
        ("Format version", metadata.format_version().to_string()),
    ])
}

fn history(metadata: &TableMetadata, current: &Snapshot) -> Markup {
    let stride = metadata.ancestors(current.id).count().div_ceil(MAX_POINTS).max(1);
    let sampled = metadata.ancestors(current.id).step_by(stride);
    let summaries: Vec<(i64, Properties)> =
        sampled.filter_map(|it| Some((it.timestamp_ms, metadata.summary(it.id)?))).collect();
    let series = |name| -> Vec<(i64, u64)> {
        summaries.iter().rev().filter_map(|(at, summary)| Some((*at, figure(summary, name)?))).collect()
    };
    html! {
        (charts::over_time("Rows over time", &series("total-records"), format::rough_count))
        (charts::over_time("Size over time", &series("total-files-size"), format::bytes))
    }
}

fn by_size(sizes: &FileSizes) -> Markup {
    let bounds = SIZE_BOUNDS.map(|bound| format::bytes(bound.unsigned_abs()).replace(' ', ""));
    let labels = bounds.iter().map(|bound| format!("<{bound}")).chain(["larger".into()]);
    let FileSizes { counts, manifests, manifests_read } = *sizes;
    let sample = if manifests_read < manifests {
        format!(", in {manifests_read} of {manifests} manifests")
    } else {
        String::new()
    };
    charts::bars(&format!("{SIZES}{sample}"), &labels.zip(counts).collect::<Vec<_>>())
}
