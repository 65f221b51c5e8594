//! An Iceberg table at a glance.

use std::collections::HashMap;

use catalog::browse::{FileSizes, SIZE_BOUNDS};
use catalog::copies::Amendment;
use catalog::log::words::cell;
use catalog::{Result, Table, TableName};
use jobs::{Health, History};
use maud::{Markup, html};
use metadata::{Properties, Snapshot, TableMetadata};
use serde_json::json;

use super::schema;
use crate::console::format::figure;
use crate::console::widgets::{self, section};
use crate::console::{Visit, charts, format, links};

/// A longer history is sampled.
const MAX_POINTS: usize = 300;
const SIZES: &str = "Data files by size";

pub(super) async fn show(visit: &Visit, name: &TableName, table: &Table) -> Result<Markup> {
    let (worker, url) = (&visit.app.worker, links::table(name).url);
    let (health, counted) = worker.overview(&visit.caller, name).await?;
    let metadata = &counted.metadata;
    let charts = match metadata.current_snapshot() {
        Some(current) => {
            let sizes = visit.catalog.browser.file_sizes(&visit.caller, name, current).await;
            let sizes =
                sizes.map_or_else(|error| charts::figure(SIZES, widgets::problem(&error)), |it| by_size(&it));
            html! { div.charts { (history(&counted, current)) (sizes) } }
        }
        None => widgets::empty(
            html! { "Nothing has been written yet. " a href={ (url) "/connect" } { "Connect a client" } "." },
        ),
    };
    Ok(html! {
        (standing(visit, table).await?)
        @if !health.problems.is_empty() {
            div.notice.warn { @for problem in &health.problems { p { (problem.text) } } a href={ (url) "/maintenance" } { "Go to maintenance" } }
        }
        (totals(metadata, &health))
        (charts)
        (section("Columns", schema::columns(metadata.current_schema())))
        div.halves {
            (section("Partitioning", schema::partitioning(metadata)))
            (section("Sort order", schema::sort_order(metadata)))
        }
        (section("Properties", widgets::pairs(metadata.properties(), "It has no properties.")))
    })
}

/// Whom a mirror follows, and what keeps rows from arriving.
async fn standing(visit: &Visit, table: &Table) -> Result<Markup> {
    let mirror = visit.catalog.mirrors.status_of(&visit.caller, table).await?;
    let stuck =
        visit.catalog.ingest.channel_of(table).await?.and_then(|it| Some((it.waiting_rows, it.failure?)));
    Ok(html! {
        @if let Some((status, source)) = mirror {
            div.notice.warn[status.failure.is_some()] {
                "This is a read-only mirror" @if let Some(source) = source { " of " (format::name(&source)) } ". "
                @if let Some(rule) = &status.rule { (restriction(rule)) }
                @else if status.is_restricted { "It hides some rows or columns. " }
                @if let Some(cause) = status.failure { "It has stopped following: " (cause) }
            }
        }
        @if let Some((rows, cause)) = stuck { div.notice.warn { "Rows that wait and cannot be committed: " (rows) ". " (cause) } }
    })
}

fn restriction(Amendment { filter, hide, mask, .. }: &Amendment) -> Markup {
    let masks = Vec::from_iter(mask.iter().map(|(name, how)| format!("{name}={}", cell(&json!(how)))));
    html! {
        @if let Some(filter) = filter { "It has only the rows where " code { (filter) } ". " }
        @if !hide.is_empty() { "It hides " code { (hide.join(", ")) } ". " }
        @if !masks.is_empty() { "It masks " code { (masks.join(", ")) } ". " }
    }
}

fn totals(metadata: &TableMetadata, health: &Health) -> Markup {
    let summary = metadata.current_snapshot().map(|it| metadata.summary(it.id).unwrap_or_default());
    let total = |name, show: fn(u64) -> String| {
        summary.as_ref().map_or(Some(0), |summary| figure(summary, name)).map_or("Unknown".into(), show)
    };
    widgets::totals([
        ("Rows", summary.as_ref().map_or("0".into(), |summary| format::rows(health.rows, summary))),
        ("Size", total("total-files-size", format::bytes)),
        ("Data files", total("total-data-files", format::count)),
        ("Delete files", total("total-delete-files", format::count)),
        ("Snapshots", format::count(metadata.snapshots().len() as u64)),
        ("Format version", metadata.format_version().to_string()),
    ])
}

fn history(History { snapshots, metadata, .. }: &History, current: &Snapshot) -> Markup {
    let counted = snapshots.iter().filter_map(|it| Some((it.snapshot_id, it.rows?)));
    let (counted, stride) = (
        HashMap::<_, _>::from_iter(counted),
        metadata.ancestors(current.id).count().div_ceil(MAX_POINTS).max(1),
    );
    let sampled = metadata.ancestors(current.id).step_by(stride);
    let summaries: Vec<(&Snapshot, Properties)> =
        sampled.filter_map(|it| Some((it, metadata.summary(it.id)?))).collect();
    let series = |value: &dyn Fn(i64, &Properties) -> Option<u64>| -> Vec<(i64, u64)> {
        summaries
            .iter()
            .rev()
            .filter_map(|(it, summary)| Some((it.timestamp_ms, value(it.id, summary)?)))
            .collect()
    };
    let rows = series(&|id, summary| counted.get(&id).copied().or_else(|| format::exact_rows(summary)));
    html! {
        (charts::over_time("Rows over time", &rows, format::rough_count))
        (charts::over_time("Size over time", &series(&|_, summary| figure(summary, "total-files-size")), format::bytes))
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
