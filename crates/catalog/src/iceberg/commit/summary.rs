//! What the change log says of a commit.

use std::collections::HashMap;

use metadata::{Field, MAIN_BRANCH, Snapshot, TableMetadata};
use records::log::{MAX_LISTED, name_list};
use serde_json::{Map, Value, json};

/// The fields of a snapshot's summary that are kept.
const SUMMARY_FIELDS: [&str; 5] =
    ["operation", "added-records", "deleted-records", "added-position-deletes", "added-equality-deletes"];
/// A writer may put anything in a summary.
const MAX_FIELD_BYTES: usize = 32;

/// How `after`, which has the new snapshots `added`, differs from `before`.
pub(crate) fn summarize(
    before: Option<&TableMetadata>,
    after: &TableMetadata,
    added: &[&Snapshot],
) -> Map<String, Value> {
    let mut details = Map::new();
    if let Some(current) = after.current_snapshot() {
        details.insert("current-snapshot-id".into(), current.id.into());
    }
    if !added.is_empty() {
        let snapshots = added.iter().take(MAX_LISTED).map(|it| snapshot(after, it.id));
        details.insert("added-snapshots".into(), snapshots.collect());
    }
    let Some(before) = before else { return details };
    let removed = (before.snapshots().len() + added.len()).saturating_sub(after.snapshots().len());
    if removed > 0 {
        details.insert("removed-snapshots".into(), removed.into());
    }
    let (left, head) = (before.current_snapshot().map(|it| it.id), after.current_snapshot().map(|it| it.id));
    // Publishing a staged snapshot moves `main` to a known one too, but forwards.
    let is_ahead = |id| after.ancestors(id).any(|it| Some(it.id) == left);
    let is_known = |id: &i64| added.iter().all(|it| it.id != *id);
    if let (Some(left), Some(head)) = (left, head.filter(|id| Some(*id) != left).filter(is_known)) {
        details.insert(if is_ahead(head) { "advanced-from" } else { "rolled-back-from" }.into(), left.into());
    }
    let layout = |it: &TableMetadata| {
        [
            ("format-version", it.format_version().into()),
            ("schema-id", it.current_schema().schema_id),
            ("spec-id", it.default_spec().spec_id),
            ("sort-order-id", it.default_sort_order().order_id),
        ]
    };
    let changed = layout(after).into_iter().zip(layout(before)).filter(|(new, old)| new != old);
    details.extend(changed.map(|((name, value), _)| (name.into(), value.into())));
    let refs_only_in = |one: &TableMetadata, other: &TableMetadata| {
        name_list(one.refs().keys().filter(|name| *name != MAIN_BRANCH && !other.refs().contains_key(*name)))
    };
    let (old, new) = (before.properties(), after.properties());
    let lists = [
        ("added-columns", columns(after, before, |_, old| old.is_none())),
        ("removed-columns", columns(before, after, |_, new| new.is_none())),
        ("updated-columns", columns(after, before, |new, old| old.is_some_and(|old| differs(new, old)))),
        ("added-refs", refs_only_in(after, before)),
        ("removed-refs", refs_only_in(before, after)),
        ("updated-properties", name_list(new.keys().filter(|key| old.get(*key) != new.get(*key)))),
        ("removed-properties", name_list(old.keys().filter(|key| !new.contains_key(*key)))),
    ];
    details.extend(lists.into_iter().filter_map(|(name, list)| Some((name.into(), list?))));
    details
}

fn snapshot(metadata: &TableMetadata, id: i64) -> Value {
    let (summary, mut fields) = (metadata.summary(id).unwrap_or_default(), json!({"snapshot-id": id}));
    for name in SUMMARY_FIELDS {
        if let Some(text) = summary.get(name).filter(|text| text.len() <= MAX_FIELD_BYTES) {
            fields[name] = text.parse::<i64>().map_or_else(|_| text.as_str().into(), Value::from);
        }
    }
    fields
}

/// The names of those columns of `one` that `picks` takes, given each with its twin in `other`.
fn columns(
    one: &TableMetadata,
    other: &TableMetadata,
    picks: fn(&Field, Option<&Field>) -> bool,
) -> Option<Value> {
    let (one, other) = (one.current_schema(), other.current_schema());
    if one.schema_id == other.schema_id {
        return None;
    }
    let twins: HashMap<_, _> = other.all_fields().map(|field| (field.id, field)).collect();
    name_list(one.all_fields().filter(|it| picks(it, twins.get(&it.id).copied())).map(|field| &field.name))
}

/// Whether a column itself has changed, and not only one inside it.
fn differs(new: &Field, old: &Field) -> bool {
    (&new.name, new.required, &new.doc, new.field_type.as_primitive())
        != (&old.name, old.required, &old.doc, old.field_type.as_primitive())
}
