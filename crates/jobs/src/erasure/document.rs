//! A table's document after an erasure. Its snapshots keep their ids and times, and it loses its statistics, its log of
//! earlier documents, and the partition values in its summaries.

use std::collections::BTreeMap;

use bytes::Bytes;
use manifest::{DataFile, Status};
use metadata::{Snapshot, TableMetadata};
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Map, Value};

use crate::Result;
use crate::totals::Totals;

/// The entries of a manifest: the live ones, those of them that it adds, and those that it deletes.
#[derive(Clone, Copy, Default)]
pub(super) struct Sums {
    live: Totals,
    added: Totals,
    deleted: Totals,
}

impl Sums {
    pub fn add(&mut self, status: Status, file: &DataFile) {
        match status {
            Status::Deleted => self.deleted.add(file),
            Status::Existing => self.live.add(file),
            Status::Added => {
                [&mut self.live, &mut self.added].into_iter().for_each(|totals| totals.add(file))
            }
        }
    }
}

/// A snapshot's new manifest list, and by how much each number of its summary changes.
#[derive(Default)]
pub(super) struct Relisted {
    pub list: String,
    changes: BTreeMap<&'static str, i128>,
}

impl Relisted {
    /// Takes in a manifest, before and after. What it adds and deletes counts only in the snapshot whose own it is.
    pub fn count(&mut self, sums: &[Sums; 2], is_own: bool) {
        for (Sums { live, added, deleted }, sign) in sums.iter().zip([-1, 1]) {
            for (name, number) in live.numbers(added, deleted) {
                if is_own || name.starts_with("total-") {
                    *self.changes.entry(name).or_default() += sign * number;
                }
            }
        }
    }
}

pub(super) fn rewritten<'r>(
    metadata: &TableMetadata,
    relisted: impl Fn(&Snapshot) -> Option<&'r Relisted>,
) -> Result<Bytes> {
    let mut document: BTreeMap<String, &RawValue> = serde_json::from_slice(metadata.json())?;
    let texts: Option<Vec<&RawValue>> =
        serde_json::from_str(document.get("snapshots").map_or("null", |it| it.get()))?;
    let mut snapshots = Vec::new();
    for text in texts.unwrap_or_default() {
        let mut snapshot: Map<String, Value> = serde_json::from_str(text.get())?;
        let id = snapshot.get("snapshot-id").and_then(Value::as_i64);
        let new = id.and_then(|id| metadata.snapshot(id)).and_then(&relisted);
        if let Some(Value::Object(summary)) = snapshot.get_mut("summary") {
            summary
                .retain(|name, _| !name.starts_with("partitions.") && name != "partition-summaries-included");
            new.into_iter()
                .flat_map(|new| &new.changes)
                .for_each(|(name, change)| adjust(summary, name, *change));
        }
        if let Some(Relisted { list, .. }) = new {
            snapshot.remove("manifests");
            snapshot.insert("manifest-list".into(), list.as_str().into());
        }
        snapshots.push(to_raw_value(&snapshot)?);
    }
    let (snapshots, nothing) = (to_raw_value(&snapshots)?, to_raw_value::<[u8]>(&[])?);
    document.insert("snapshots".into(), &snapshots);
    document
        .extend(["statistics", "partition-statistics", "metadata-log"].map(|name| (name.into(), &*nothing)));
    Ok(serde_json::to_vec(&document)?.into())
}

/// Engines answer `count(*)` from the totals, so a number that cannot be right goes.
fn adjust(summary: &mut Map<String, Value>, name: &str, change: i128) {
    let Some(old) = summary.get(name).filter(|_| change != 0) else { return };
    let new =
        old.as_str().and_then(|it| it.parse::<i128>().ok()?.checked_add(change)).filter(|new| *new >= 0);
    match new {
        Some(new) => summary.insert(name.into(), new.to_string().into()),
        None => summary.shift_remove(name),
    };
}
