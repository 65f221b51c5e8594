//! A table in memory, with just the manifest fields that planning reads.

use std::collections::HashMap;
use std::sync::Arc;

use floeberg_scan::limits::PageSize;
use floeberg_scan::{Planner, Position, Request, Result};
use manifest::avro::{Codec, Writer, put_bytes, put_long};
use metadata::TableMetadata;
use serde_json::{Value, json};

pub const ID: i64 = 1;
pub const TEXT: i64 = 2;
pub const REAL: i64 = 3;
pub const AT: i64 = 4;
pub const PATH: i64 = 2_147_483_546;

/// One entry of a manifest. With a partition, it is of the spec `truncate[10](id)`.
#[derive(Clone, Default)]
pub struct File {
    pub path: String,
    pub status: i64,
    pub content: i64,
    pub vector: bool,
    pub partition: Option<i64>,
    /// The column, and its counts of nulls and NaNs, in a file of ten rows.
    pub counts: Vec<(i64, i64, i64)>,
    pub bounds: Vec<(i64, Vec<u8>, Vec<u8>)>,
    pub target: Option<String>,
}

pub fn data(path: &str) -> File {
    File { path: path.into(), status: 1, ..File::default() }
}

impl File {
    pub fn partition(self, value: i64) -> Self {
        Self { partition: Some(value), ..self }
    }

    pub fn bounds(mut self, column: i64, lower: impl AsRef<[u8]>, upper: impl AsRef<[u8]>) -> Self {
        self.bounds.push((column, lower.as_ref().into(), upper.as_ref().into()));
        self
    }

    pub fn counts(mut self, column: i64, nulls: i64, nans: i64) -> Self {
        self.counts.push((column, nulls, nans));
        self
    }

    pub fn ids(self, lower: i64, upper: i64) -> Self {
        self.bounds(ID, lower.to_le_bytes(), upper.to_le_bytes()).counts(ID, 0, 0)
    }

    fn encode(&self, out: &mut Vec<u8>) {
        longs(out, [self.status, self.content]);
        put_bytes(out, self.path.as_bytes());
        put_bytes(out, if self.vector { b"PUFFIN" } else { b"PARQUET" });
        longs(out, self.partition.into_iter().chain([10, 100]));
        array(out, &self.counts, |out, count| longs(out, [count.0, 10]));
        array(out, &self.counts, |out, count| longs(out, [count.0, count.1]));
        array(out, &self.counts, |out, count| longs(out, [count.0, count.2]));
        for upper in [false, true] {
            array(out, &self.bounds, |out, bound| {
                put_long(out, bound.0);
                put_bytes(out, if upper { &bound.2 } else { &bound.1 });
            });
        }
        array(out, if self.content == 2 { &[ID] } else { &[] }, |out, id| put_long(out, *id));
        put_long(out, self.target.is_some().into());
        self.target.iter().for_each(|path| put_bytes(out, path.as_bytes()));
    }
}

fn longs(out: &mut Vec<u8>, values: impl IntoIterator<Item = i64>) {
    values.into_iter().for_each(|value| put_long(out, value));
}

fn array<T>(out: &mut Vec<u8>, items: &[T], encode: impl Fn(&mut Vec<u8>, &T)) {
    for item in items {
        put_long(out, 1);
        encode(out, item);
    }
    put_long(out, 0);
}

fn record(name: &str, fields: &[(&str, Value)]) -> Value {
    let fields: Vec<_> = fields.iter().map(|(name, kind)| json!({"name": name, "type": kind})).collect();
    json!({"type": "record", "name": name, "fields": fields})
}

fn container(schema: &Value, count: usize, records: &[u8]) -> Vec<u8> {
    let mut writer = Writer::new(&schema.to_string(), Codec::Null, &[]);
    writer.packed_block(count, records);
    writer.finish()
}

fn manifest(files: &[File]) -> Vec<u8> {
    let map = |name: &'static str, value| {
        (
            name,
            json!({"type": "array", "items": record(name, &[("key", json!("int")), ("value", json!(value))])}),
        )
    };
    let partition: Vec<_> = files[0].partition.iter().map(|_| ("p", json!("long"))).collect();
    let file = record(
        "file",
        &[
            ("content", json!("int")),
            ("file_path", json!("string")),
            ("file_format", json!("string")),
            ("partition", record("partition", &partition)),
            ("record_count", json!("long")),
            ("file_size_in_bytes", json!("long")),
            map("value_counts", "long"),
            map("null_value_counts", "long"),
            map("nan_value_counts", "long"),
            map("lower_bounds", "bytes"),
            map("upper_bounds", "bytes"),
            ("equality_ids", json!({"type": "array", "items": "int"})),
            ("referenced_data_file", json!(["null", "string"])),
        ],
    );
    let mut records = Vec::new();
    files.iter().for_each(|file| file.encode(&mut records));
    container(&record("entry", &[("status", json!("int")), ("data_file", file)]), files.len(), &records)
}

/// Snapshots are numbered from 1, and each keeps the manifests of the one before.
#[derive(Default)]
pub struct Table {
    pub files: HashMap<String, Vec<u8>>,
    pub snapshots: Vec<Value>,
    manifests: Vec<Vec<u8>>,
}

impl Table {
    pub fn with(files: &[File]) -> Self {
        let mut table = Self::default();
        table.commit("append", &[files]);
        table
    }

    pub fn commit(&mut self, operation: &str, manifests: &[&[File]]) {
        let id = self.snapshots.len() as i64 + 1;
        for files in manifests {
            let (path, mut row) = (format!("manifest-{}", self.manifests.len()), Vec::new());
            put_bytes(&mut row, path.as_bytes());
            longs(
                &mut row,
                [1, files[0].partition.is_some().into(), files[0].content.min(1), id, id, id * 1000],
            );
            let values = || files.iter().filter_map(|file| file.partition);
            array(&mut row, values().min().zip(values().max()).as_slice(), |out, (lower, upper)| {
                out.push(0);
                put_bytes(out, &lower.to_le_bytes());
                put_bytes(out, &upper.to_le_bytes());
            });
            self.manifests.push(row);
            self.files.insert(path, manifest(files));
        }
        let summary = [
            ("contains_null", json!("boolean")),
            ("lower_bound", json!("bytes")),
            ("upper_bound", json!("bytes")),
        ];
        let numbers = [
            "manifest_length",
            "partition_spec_id",
            "content",
            "sequence_number",
            "added_snapshot_id",
            "first_row_id",
        ];
        let mut fields = vec![("manifest_path", json!("string"))];
        fields.extend(numbers.map(|name| (name, json!("long"))));
        fields.push(("partitions", json!({"type": "array", "items": record("summary", &summary)})));
        let list = container(&record("row", &fields), self.manifests.len(), &self.manifests.concat());
        self.files.insert(format!("list-{id}"), list);
        let mut snapshot = json!({
            "snapshot-id": id, "sequence-number": id, "timestamp-ms": id, "manifest-list": format!("list-{id}"),
            "schema-id": 0, "summary": {"operation": operation, "total-equality-deletes": "1"},
        });
        if id > 1 {
            snapshot["parent-snapshot-id"] = json!(id - 1);
        }
        self.snapshots.push(snapshot);
    }

    fn metadata(&self) -> Arc<TableMetadata> {
        let field = |id: i64, name: &str, kind: Value| json!({"id": id, "name": name, "type": kind, "required": false});
        let list = json!({"type": "list", "element-id": 6, "element": "long", "element-required": true});
        let fields = |text| {
            let plain = [
                (ID, "id", "long"),
                (TEXT, text, "string"),
                (REAL, "real", "double"),
                (AT, "at", "timestamp"),
            ];
            let mut fields = plain.map(|(id, name, kind)| field(id, name, json!(kind))).to_vec();
            fields.push(field(5, "list", list.clone()));
            fields
        };
        let by_tens = json!({"name": "p", "transform": "truncate[10]", "source-id": ID, "field-id": 1000});
        let document = json!({
            "format-version": 2, "table-uuid": "9c12d441-03fe-4693-9a96-a0705ddf69c1", "location": "s3://t",
            "last-sequence-number": 1000, "last-updated-ms": 1000, "last-column-id": 6, "current-schema-id": 1,
            "schemas": [
                {"type": "struct", "schema-id": 0, "fields": fields("old_text")},
                {"type": "struct", "schema-id": 1, "fields": fields("text")},
            ],
            "partition-specs": [{"spec-id": 0, "fields": []}, {"spec-id": 1, "fields": [by_tens]}],
            "default-spec-id": 1, "last-partition-id": 1000,
            "sort-orders": [{"order-id": 0, "fields": []}], "default-sort-order-id": 0,
            "current-snapshot-id": self.snapshots.last().map_or(json!(-1), |last| last["snapshot-id"].clone()),
            "snapshots": self.snapshots,
        });
        Arc::new(TableMetadata::parse(document.to_string().into()).unwrap())
    }

    /// Every page of a plan.
    pub fn pages(&self, request: &str, size: PageSize) -> Result<Vec<Value>> {
        let table = self.metadata();
        let plan = serde_json::from_str::<Request>(request).unwrap().pin(&table)?;
        let (mut pages, mut next) = (Vec::new(), Some(Position::default()));
        while let Some(start) = next {
            let mut planner = Planner::new(table.clone(), plan.clone(), start, size)?;
            while let Some(path) = planner.needs() {
                planner.feed(&self.files[path])?;
            }
            let tasks;
            (tasks, next) = planner.finish();
            assert_ne!(next, Some(start));
            pages.push(serde_json::to_value(tasks).unwrap_or_default());
        }
        Ok(pages)
    }

    /// The tasks of a plan, as `describe` gives them.
    pub fn plan(&self, request: Value) -> String {
        describe(&self.pages(&request.to_string(), PageSize::default()).unwrap())
    }

    pub fn refusal(&self, request: Value) -> String {
        self.pages(&request.to_string(), PageSize::default()).unwrap_err().to_string()
    }
}

/// Each data file followed by its deletes, such as `a b-d1-d2`.
pub fn describe(pages: &[Value]) -> String {
    let mut tasks = Vec::new();
    for page in pages {
        for task in page["file-scan-tasks"].as_array().unwrap() {
            let references = task["delete-file-references"].as_array().into_iter().flatten();
            let deletes = references.map(|at| &page["delete-files"][at.as_u64().unwrap() as usize]);
            let mut paths: Vec<_> = deletes.map(|file| file["file-path"].as_str().unwrap()).collect();
            paths.sort_unstable();
            paths.insert(0, task["data-file"]["file-path"].as_str().unwrap());
            tasks.push(paths.join("-"));
        }
    }
    tasks.join(" ")
}
