//! The REST protocol's JSON for a page.

use std::collections::BTreeSet;

use manifest::{ByColumn, FileContent};
use serde::ser::SerializeMap;
use serde::{Serialize, Serializer};
use serde_json::value::RawValue;

use crate::Query;
use crate::deletes::Delete;
use crate::task::{Located, Task};

/// One page of a plan. It serialises as the `file-scan-tasks` and `delete-files` of the protocol's `ScanTasks`.
pub struct Tasks {
    /// Each data file, and the places in `deletes` of those that apply to it.
    files: Vec<(Located, Vec<usize>)>,
    deletes: Vec<Located>,
    query: Query,
}

impl Tasks {
    pub(crate) fn new(tasks: Vec<Task>, deletes: Vec<Delete>, query: Query) -> Self {
        let mut files: Vec<_> = tasks.into_iter().map(|task| (task.data, Vec::new())).collect();
        for (index, delete) in deletes.iter().enumerate() {
            for &task in &delete.tasks {
                if let Some((_, references)) = files.get_mut(task) {
                    references.push(index);
                }
            }
        }
        Self { files, deletes: deletes.into_iter().map(|delete| delete.located).collect(), query }
    }
}

impl Serialize for Tasks {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let content = |located| ContentFile { located, stats: &self.query.stats };
        let tasks = self.files.iter().map(|(data, references)| FileScanTask {
            data_file: content(data),
            delete_file_references: references,
            residual_filter: self.query.filter.as_deref(),
        });
        let mut map = serializer.serialize_map(Some(2))?;
        map.serialize_entry("delete-files", &self.deletes.iter().map(content).collect::<Vec<_>>())?;
        map.serialize_entry("file-scan-tasks", &tasks.collect::<Vec<_>>())?;
        map.end()
    }
}

#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
struct FileScanTask<'a> {
    data_file: ContentFile<'a>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    delete_file_references: &'a [usize],
    /// The client's own filter, in its own words. The spec allows none, but then Java fails and PyIceberg
    /// counts every row as a match.
    #[serde(skip_serializing_if = "Option::is_none")]
    residual_filter: Option<&'a RawValue>,
}

struct ContentFile<'a> {
    located: &'a Located,
    stats: &'a BTreeSet<i32>,
}

#[derive(Serialize)]
struct ColumnMap<T> {
    keys: Vec<i32>,
    values: Vec<T>,
}

impl ContentFile<'_> {
    fn columns<T, U>(&self, all: &ByColumn<T>, encode: impl Fn(&T) -> U) -> Option<ColumnMap<U>> {
        let wanted = all.as_slice().iter().filter(|(column, _)| self.stats.contains(column));
        let (keys, values): (Vec<_>, _) = wanted.map(|(column, value)| (*column, encode(value))).unzip();
        (!keys.is_empty()).then_some(ColumnMap { keys, values })
    }
}

impl Serialize for ContentFile<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Located { file, spec_id, partition, .. } = self.located;
        let content = match file.content {
            FileContent::Data => "data",
            FileContent::PositionDeletes => "position-deletes",
            FileContent::EqualityDeletes => "equality-deletes",
        };
        let counts = |counts| self.columns(counts, |count: &i64| *count);
        // Java reads bounds as their stored bytes, though the spec's example shows typed values.
        let bounds = |bounds| self.columns(bounds, |bytes: &Vec<u8>| hex::encode_upper(bytes));
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("content", content)?;
        map.serialize_entry("file-path", &file.path)?;
        map.serialize_entry("file-format", &file.format.to_ascii_lowercase())?;
        map.serialize_entry("spec-id", spec_id)?;
        map.serialize_entry("partition", partition)?;
        map.serialize_entry("file-size-in-bytes", &file.size)?;
        map.serialize_entry("record-count", &file.record_count)?;
        optional(&mut map, "key-metadata", file.key_metadata.as_ref().map(hex::encode_upper))?;
        optional(&mut map, "split-offsets", file.split_offsets.as_ref())?;
        optional(&mut map, "sort-order-id", file.sort_order_id)?;
        optional(&mut map, "first-row-id", file.first_row_id)?;
        optional(&mut map, "equality-ids", file.equality_ids.as_ref().filter(|ids| !ids.is_empty()))?;
        optional(&mut map, "referenced-data-file", file.referenced_data_file.as_ref())?;
        optional(&mut map, "content-offset", file.content_offset)?;
        optional(&mut map, "content-size-in-bytes", file.content_size)?;
        optional(&mut map, "column-sizes", counts(&file.metrics.column_sizes))?;
        optional(&mut map, "value-counts", counts(&file.metrics.value_counts))?;
        optional(&mut map, "null-value-counts", counts(&file.metrics.null_counts))?;
        optional(&mut map, "nan-value-counts", counts(&file.metrics.nan_counts))?;
        optional(&mut map, "lower-bounds", bounds(&file.metrics.lower_bounds))?;
        optional(&mut map, "upper-bounds", bounds(&file.metrics.upper_bounds))?;
        map.end()
    }
}

fn optional<M: SerializeMap>(map: &mut M, name: &str, value: Option<impl Serialize>) -> Result<(), M::Error> {
    value.map_or(Ok(()), |value| map.serialize_entry(name, &value))
}
