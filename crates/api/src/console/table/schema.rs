//! Columns, how they changed, and how rows are laid out by them.

use std::collections::BTreeMap;

use maud::{Markup, html};
use metadata::{Field, NullOrder, PartitionField, Schema, SortDirection, SortField, TableMetadata};

use crate::console::widgets::{rows, section};

/// The most schemas whose changes are shown.
const MAX_HISTORY: usize = 100;

/// Every field, nested ones too, under its dotted name.
fn flattened(schema: &Schema) -> Vec<(String, &Field)> {
    let mut pending: Vec<_> = schema.fields.iter().rev().map(|field| (field.name.clone(), field)).collect();
    let mut all = Vec::new();
    while let Some((name, field)) = pending.pop() {
        pending
            .extend(field.field_type.children().iter().rev().map(|it| (format!("{name}.{}", it.name), it)));
        all.push((name, field));
    }
    all
}

fn by_id(schema: &Schema) -> BTreeMap<i32, (String, &Field)> {
    flattened(schema).into_iter().map(|(name, field)| (field.id, (name, field))).collect()
}

pub(super) fn columns(schema: &Schema) -> Markup {
    let row = |(name, field): (String, &Field)| {
        html! { tr {
            td { code { (name) } @if schema.identifier_field_ids.contains(&field.id) { " " span.badge { "Identifier" } } }
            td { code.datatype { (field.field_type) } }
            td { @if field.required { "Required" } @else { "Optional" } }
            td { (field.doc.as_deref().unwrap_or_default()) }
            td.number { (field.id) }
        } }
    };
    rows(
        &["Name", "Type", "Values", "Comment", ">Id"],
        flattened(schema).into_iter().map(row),
        "It has no columns.",
    )
}

pub(super) fn with_history(metadata: &TableMetadata) -> Markup {
    let (current, mut schemas) = (metadata.current_schema(), Vec::from_iter(metadata.schemas()));
    schemas.sort_by_key(|schema| std::cmp::Reverse(schema.schema_id));
    let row = |(index, schema): (usize, &&Schema)| {
        html! { tr {
            td { (schema.schema_id) @if schema.schema_id == current.schema_id { " " span.badge.good { "Current" } } }
            td { @match schemas.get(index + 1) {
                Some(earlier) => { @for change in changes(earlier, schema) { div { (change) } } },
                None => { "The oldest that is kept. Columns: " (schema.fields.len()) },
            } }
        } }
    };
    html! {
        (columns(current))
        (section("History", rows(&["Schema", "Changes"], schemas.iter().enumerate().take(MAX_HISTORY).map(row), "")))
    }
}

fn changes(before: &Schema, after: &Schema) -> Vec<String> {
    let (mut before, mut changes) = (by_id(before), Vec::new());
    for (name, new) in flattened(after) {
        let kind = new.field_type.to_string();
        let Some((old_name, old)) = before.remove(&new.id) else {
            changes.push(format!("Added {name} ({kind})"));
            continue;
        };
        let values = if new.required { "required" } else { "optional" };
        changes.extend((old.name != new.name).then(|| format!("Renamed {old_name} to {name}")));
        changes.extend(
            (old.field_type.to_string() != kind)
                .then(|| format!("Changed {name} from {} to {kind}", old.field_type)),
        );
        changes.extend((old.required != new.required).then(|| format!("Made {name} {values}")));
    }
    changes.extend(before.values().map(|(name, _)| format!("Dropped {name}")));
    if changes.is_empty() {
        changes.push("Changed only order, comments, defaults or identifiers".into());
    }
    changes
}

pub(super) fn partitioning(metadata: &TableMetadata) -> Markup {
    let source = sources(metadata);
    let row = |it: &PartitionField| {
        html! { tr { td { code { (source(it.source_id)) } } td { code.datatype { (it.transform) } } td { code { (it.name) } } } }
    };
    rows(
        &["Column", "Transform", "Field"],
        metadata.default_spec().fields.iter().map(row),
        "It is not partitioned.",
    )
}

pub(super) fn sort_order(metadata: &TableMetadata) -> Markup {
    let source = sources(metadata);
    let row = |it: &SortField| {
        html! { tr {
            td { code { (source(it.source_id)) } }
            td { code.datatype { (it.transform) } }
            td {
                @if it.direction == SortDirection::Asc { "Ascending" } @else { "Descending" }
                @if it.null_order == NullOrder::NullsFirst { ", nulls first" } @else { ", nulls last" }
            }
        } }
    };
    rows(
        &["Column", "Transform", "Order"],
        metadata.default_sort_order().fields.iter().map(row),
        "It is not sorted.",
    )
}

/// Names a column by its id.
fn sources(metadata: &TableMetadata) -> impl Fn(i32) -> String {
    let fields = by_id(metadata.current_schema());
    move |id| fields.get(&id).map_or_else(|| format!("dropped column {id}"), |(name, _)| name.clone())
}
