//! A table in memory, whose snapshots are put together by hand.

use std::collections::HashMap;
use std::io::Write;
use std::sync::Arc;

use arrow_array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use arrow_schema::{Field, Schema};
use bytes::Bytes;
use manifest::{DataFile, Entry, FileContent, ManifestContent, PartitionValue};
use metadata::TableMetadata;
use parking_lot::Mutex;
use parquet::arrow::arrow_reader::ParquetRecordBatchReader;
use parquet::arrow::{ArrowWriter, PARQUET_FIELD_ID_META_KEY};
use parquet::file::properties::WriterProperties;
use serde_json::{Value, json};
use snapshot::{ManifestWriter, NewSnapshot, Partitioning, write_list};
use uuid::Uuid;

use crate::proof::{Ledger, Opened};
use crate::{
    DeleteIndex, File, Files, Input, Layout, Listing, NewFile, NewFiles, Order, Result, Rewriter, Table,
    TargetCache,
};

pub const MEMORY: usize = 8 << 20;

#[derive(Clone, Default)]
pub struct Memory(pub Arc<Mutex<HashMap<String, Bytes>>>);

impl Files for Memory {
    fn open(&self, key: &str) -> Result<Arc<dyn File>> {
        self.0.lock().open(key)
    }

    fn checkpoint(&self) -> Result<()> {
        Ok(())
    }
}

impl NewFiles for Memory {
    fn create(&self, key: &str) -> Result<Box<dyn NewFile>> {
        Ok(Box::new(Upload(self.clone(), key.into(), Vec::new())))
    }

    fn remove(&self, keys: Vec<String>) {
        self.0.lock().retain(|key, _| !keys.contains(key));
    }
}

struct Upload(Memory, String, Vec<u8>);

impl Write for Upload {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.2.write(bytes)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

impl NewFile for Upload {
    fn finish(&mut self) -> Result<u64> {
        self.0.0.lock().insert(self.1.clone(), self.2.clone().into());
        Ok(self.2.len() as u64)
    }
}

/// A file, and its data sequence number.
pub type Listed = (DataFile, i64);

/// A table of format v2 that is partitioned by the bucket of its first field, a `long`.
pub struct Lake {
    pub files: Memory,
    pub document: Value,
}

impl Lake {
    /// The fields after the first, by their types. Their ids count from 2.
    pub fn new(types: &[Value]) -> Self {
        let long = json!("long");
        let field = |(id, kind)| json!({"id": id, "name": format!("c{id}"), "type": kind, "required": false});
        let fields: Vec<_> = (1..).zip([&long].into_iter().chain(types)).map(field).collect();
        let partition = json!({"name": "p", "transform": "bucket[2]", "source-id": 1, "field-id": 1000});
        let document = json!({
            "format-version": 2, "table-uuid": Uuid::max(), "location": "s3://t", "last-sequence-number": 100,
            "last-updated-ms": 1, "last-column-id": 10_000, "current-schema-id": 0, "default-spec-id": 0,
            "schemas": [{"type": "struct", "schema-id": 0, "fields": fields}], "last-partition-id": 1000,
            "partition-specs": [{"spec-id": 0, "fields": [partition]}], "default-sort-order-id": 0,
            "sort-orders": [{"order-id": 0, "fields": []}], "snapshots": [],
        });
        Self { files: Memory::default(), document }
    }

    pub fn metadata(&self) -> TableMetadata {
        TableMetadata::parse(self.document.to_string().into()).unwrap()
    }

    pub fn table<'a>(&self, metadata: &'a TableMetadata) -> Table<'a> {
        Table::new(metadata, Arc::new(self.files.clone()), MEMORY)
    }

    pub fn put(&self, bytes: Vec<u8>) -> String {
        let key = Uuid::new_v4().to_string();
        self.files.0.lock().insert(key.clone(), bytes.into());
        format!("s3://t/{key}")
    }

    /// A data file of partition 0.
    pub fn data(&self, columns: Vec<(i32, ArrayRef)>, properties: Option<WriterProperties>) -> DataFile {
        let field = |(id, array): &(i32, ArrayRef)| {
            let id = [(PARQUET_FIELD_ID_META_KEY.to_owned(), id.to_string())];
            Field::new(format!("c{}", id[0].1), array.data_type().clone(), true).with_metadata(id.into())
        };
        let schema = Arc::new(Schema::new(columns.iter().map(field).collect::<Vec<_>>()));
        let batch =
            RecordBatch::try_new(schema.clone(), columns.into_iter().map(|it| it.1).collect()).unwrap();
        let mut writer = ArrowWriter::try_new(Vec::new(), schema, properties).unwrap();
        writer.write(&batch).unwrap();
        let bytes = writer.into_inner().unwrap();
        let (record_count, size) = (batch.num_rows() as i64, bytes.len() as i64);
        in_partition(
            0,
            DataFile {
                path: self.put(bytes),
                format: "parquet".into(),
                record_count,
                size,
                ..DataFile::default()
            },
        )
    }

    pub fn positions(&self, of: &DataFile, rows: &[i64]) -> DataFile {
        let paths = Arc::new(StringArray::from(vec![of.path.clone(); rows.len()]));
        let file = self.data(vec![(2_147_483_546, paths), (2_147_483_545, longs(rows.to_vec()))], None);
        DataFile { content: FileContent::PositionDeletes, ..file }
    }

    /// Equality deletes on the first field.
    pub fn keys(&self, keys: impl IntoIterator<Item = i64>) -> DataFile {
        let file = self.data(vec![(1, longs(keys))], None);
        DataFile { content: FileContent::EqualityDeletes, equality_ids: Some(vec![1]), ..file }
    }

    /// Writes the manifests and the list of a snapshot of `files`, and gives the snapshot.
    pub fn snapshot(&self, files: &[Listed]) -> Value {
        let (metadata, id) =
            (self.metadata(), self.document["snapshots"].as_array().unwrap().len() as i64 + 1);
        let partitioning = Partitioning::new(&metadata, 0).unwrap();
        let written = [ManifestContent::Data, ManifestContent::Deletes].map(|content| {
            let mut writer = ManifestWriter::new(2, &partitioning, content).unwrap();
            for (file, sequence) in files {
                if (file.content == FileContent::Data) == (content == ManifestContent::Data) {
                    writer
                        .add(&Entry {
                            sequence_number: Some(*sequence),
                            file: file.clone(),
                            ..Entry::default()
                        })
                        .unwrap();
                }
            }
            let (bytes, row) = writer.finish(String::new()).unwrap();
            manifest::ManifestFile { path: self.put(bytes), ..row }
        });
        let summary = json!({"operation": "overwrite"});
        let new = NewSnapshot { id, timestamp_ms: 1, list_path: "", summary, written: &written, kept: &[] };
        let (list, [mut added, _]) = write_list(&metadata, &new).unwrap();
        added["snapshot"]["manifest-list"] = self.put(list).into();
        added["snapshot"].take()
    }

    pub fn commit(&mut self, files: &[Listed]) {
        let snapshot = self.snapshot(files);
        self.document["current-snapshot-id"] = snapshot["snapshot-id"].clone();
        self.document["last-sequence-number"] = snapshot["sequence-number"].clone();
        self.document["snapshots"].as_array_mut().unwrap().push(snapshot);
    }

    /// Gives `work` all data files of the current snapshot, each with its deletes.
    pub fn with_rewriter<T>(&self, work: impl FnOnce(&Rewriter, Vec<Input>) -> T) -> T {
        let metadata = self.metadata();
        let (table, layout) = (self.table(&metadata), Layout::new(&metadata, Order::Auto, 1 << 30).unwrap());
        let (listing, mut inputs) = (Listing::current(&table).unwrap(), Vec::new());
        let index = DeleteIndex::new(&table, listing.deletes().unwrap(), &TargetCache::new(1 << 20)).unwrap();
        let collect = |data| {
            let matching = index.matching(&data);
            inputs.push(index.input(data, &matching));
            Ok(())
        };
        listing.for_each_data_file(collect).unwrap();
        let ledger = Ledger::new(&table, &index.all, &Opened::default()).unwrap();
        let sort_memory = 64 << 10;
        work(
            &Rewriter {
                table: &table,
                new_files: &self.files,
                layout: &layout,
                ledger: &ledger,
                sort_memory,
            },
            inputs,
        )
    }

    /// The rows of a file, as Arrow's own reader gives them.
    pub fn read(&self, file: &DataFile) -> RecordBatch {
        let bytes = self.files.0.lock()[file.path.strip_prefix("s3://t/").unwrap()].clone();
        ParquetRecordBatchReader::try_new(bytes, file.record_count as usize).unwrap().next().unwrap().unwrap()
    }
}

pub fn longs(values: impl IntoIterator<Item = i64>) -> ArrayRef {
    Arc::new(Int64Array::from_iter_values(values))
}

pub fn in_partition(bucket: i64, file: DataFile) -> DataFile {
    DataFile { partition: vec![(Some(1000), PartitionValue::Long(bucket))], ..file }
}
