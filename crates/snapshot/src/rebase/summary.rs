//! The fields of an append's summary that depend on its parent.

use metadata::Properties;

use super::proof::Added;

/// Java counts what it did to the list, which is not the list that is committed.
const MANIFEST_COUNTS: [&str; 4] =
    ["manifests-created", "manifests-kept", "manifests-replaced", "entries-processed"];

/// Each field with its new value, or `None` if it has to go. Engines answer `count(*)` from the totals, so
/// one that the head lacks is left out, as every writer does.
pub(super) fn corrections(head: &Properties, added: &Added) -> Vec<(&'static str, Option<i64>)> {
    let growth = [
        ("total-records", added.records),
        ("total-files-size", added.bytes),
        ("total-data-files", added.names.len() as i64),
        ("total-delete-files", 0),
        ("total-position-deletes", 0),
        ("total-equality-deletes", 0),
    ];
    let total = |name: &str, more: i64| head.get(name)?.parse::<i64>().ok()?.checked_add(more);
    let totals = growth.map(|(name, more)| (name, total(name, more)));
    totals.into_iter().chain(MANIFEST_COUNTS.map(|name| (name, None))).collect()
}
