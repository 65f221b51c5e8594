//! What the change log says of a commit.

use std::collections::HashSet;

use metadata::{Snapshot, TableMetadata};
use records::log::{MAX_LISTED, name_list};
use serde_json::{Map, Value, json};

/// The fields of a snapshot's summary that are kept.
const SUMMARY_FIELDS: [&str; 5] =
    ["operation", "added-records", "deleted-records", "added-position-deletes", "added-equality-deletes"];
/// A writer may put anything in a summary.
const MAX_FIELD_BYTES: usize = 32;

/// How `after`, which has the new snapshots `added`, differs from `before`.
pub(super) fn summarize(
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
    let (old, new) = (before.properties(), after.properties());
    let lists = [
        ("added-columns", columns_only_in(after, before)),
        ("removed-columns", columns_only_in(before, after)),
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

fn columns_only_in(one: &TableMetadata, other: &TableMetadata) -> Option<Value> {
    let (one, other) = (one.current_schema(), other.current_schema());
    if one.schema_id == other.schema_id {
        return None;
    }
    let shared: HashSet<_> = other.all_fields().map(|field| field.id).collect();
    name_list(one.all_fields().filter(|field| !shared.contains(&field.id)).map(|field| &field.name))
}
