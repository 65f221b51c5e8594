//! A plain Iceberg client of the table `t`, whose rows are numbers, partitioned by their parity.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use arrow_schema::{Field, Schema};
use bytes::Bytes;
use catalog::Result;
use manifest::{
    Columns, DataFile, Entry, FileContent, Inheritance, Manifest, ManifestContent, ManifestFile,
    PartitionValue,
};
use parking_lot::Mutex;
use parquet::arrow::arrow_reader::ParquetRecordBatchReader;
use parquet::arrow::{ArrowWriter, PARQUET_FIELD_ID_META_KEY};
use serde_json::json;
use snapshot::{ManifestWriter, NewSnapshot, Partitioning, write_list};
use uuid::Uuid;

use crate::fixture::{Node, Seen, name, plain};

#[derive(Clone)]
pub struct Client(pub Node, Arc<Mutex<HashMap<String, Bytes>>>);

/// A row as a reader finds it.
#[derive(Debug, Clone)]
pub struct Row {
    pub x: i64,
    /// Its row id and the sequence number of its last update, in format v3.
    pub lineage: Option<(i64, i64)>,
    path: String,
    position: i64,
}

impl Client {
    pub async fn create(node: &Node, version: u8) -> Self {
        let long = |id: i32, name: &str| json!({"id": id, "name": name, "type": "long", "required": false});
        let body = json!({
            "name": "t", "schema": {"type": "struct", "fields": [long(1, "x"), long(2, "parity")]},
            "partition-spec": {"fields": [{"name": "parity", "transform": "identity", "source-id": 2}]},
            "properties": {"format-version": version.to_string()},
        });
        node.iceberg
            .create_table(&plain(), &name("t"), &serde_json::from_str(&body.to_string()).unwrap())
            .await
            .unwrap();
        Self(node.clone(), Arc::default())
    }

    /// A table of 0 to 11 in six commits.
    pub async fn filled(node: &Node, version: u8) -> Self {
        let client = Self::create(node, version).await;
        for first in [0, 1, 4, 5, 8, 9] {
            client.append(&[first, first + 2]).await.unwrap();
        }
        client
    }

    pub async fn seen(&self) -> Seen {
        self.0.load("t").await.unwrap()
    }

    /// Adds a file of rows of one parity. That column is left to the partition value.
    pub async fn append(&self, rows: &[i64]) -> Result<()> {
        let file = parquet(vec![(1, "x", Arc::new(Int64Array::from(rows.to_vec())))]);
        self.add(&self.0.load("t").await?, FileContent::Data, rows[0], rows.len(), file).await
    }

    pub async fn delete_by_value(&self, x: i64) -> Result<()> {
        let file = parquet(vec![(1, "x", Arc::new(Int64Array::from(vec![x])))]);
        self.add(&self.0.load("t").await?, FileContent::EqualityDeletes, x, 1, file).await
    }

    pub async fn delete_by_position(&self, x: i64) -> Result<()> {
        let seen = self.0.load("t").await?;
        let rows = self.rows(&seen, seen.metadata.current_snapshot().unwrap().id).await?;
        let Row { path, position, .. } = rows.into_iter().find(|row| row.x == x).unwrap();
        let file = parquet(vec![
            (2_147_483_546, "file_path", Arc::new(StringArray::from(vec![path]))),
            (2_147_483_545, "pos", Arc::new(Int64Array::from(vec![position]))),
        ]);
        self.add(&seen, FileContent::PositionDeletes, x, 1, file).await
    }

    /// Points a tag, or the branch `main`, at a snapshot.
    pub async fn point(&self, name: &str, snapshot: i64) -> Result<()> {
        let kind = if name == "main" { "branch" } else { "tag" };
        let update =
            json!({"action": "set-snapshot-ref", "ref-name": name, "type": kind, "snapshot-id": snapshot});
        self.0.send(&self.0.load("t").await?.commit(json!([update]))).await.map(drop)
    }

    /// The current rows, in order.
    pub async fn values(&self) -> Vec<i64> {
        let seen = self.seen().await;
        let rows = self.rows(&seen, seen.metadata.current_snapshot().unwrap().id).await.unwrap();
        rows.into_iter().map(|row| row.x).collect()
    }

    /// How many data files, and how many delete files, the current snapshot has.
    pub async fn file_counts(&self) -> (usize, usize) {
        let seen = self.seen().await;
        let entries = self.entries(&seen, seen.metadata.current_snapshot().unwrap().id).await.unwrap();
        let data = entries.iter().filter(|entry| entry.file.content == FileContent::Data).count();
        (data, entries.len() - data)
    }

    /// The rows of a snapshot, in order.
    pub async fn rows(&self, seen: &Seen, snapshot: i64) -> Result<Vec<Row>> {
        let (mut rows, mut positions, mut keys) = (Vec::new(), HashSet::new(), Vec::new());
        for Entry { file, sequence_number, .. } in self.entries(seen, snapshot).await? {
            let bytes = self.read(seen, &file.path).await?;
            let batch = ParquetRecordBatchReader::try_new(bytes, 1 << 16).unwrap().next().unwrap().unwrap();
            let sequence = sequence_number.unwrap();
            for at in 0..batch.num_rows() {
                let long =
                    |name| batch.column_by_name(name).map(|it| it.as_primitive::<Int64Type>().value(at));
                match file.content {
                    FileContent::EqualityDeletes => keys.push((long("x").unwrap(), sequence)),
                    FileContent::PositionDeletes => {
                        positions.insert((
                            batch.column(0).as_string::<i32>().value(at).to_owned(),
                            long("pos").unwrap(),
                        ));
                    }
                    FileContent::Data => {
                        let (x, position) = (long("x").unwrap(), at as i64);
                        assert_eq!(file.partition, partition(x));
                        assert_eq!(long("parity").unwrap_or(x % 2), x % 2);
                        let id = long("_row_id").or(file.first_row_id.map(|first| first + position));
                        let lineage = id.zip(long("_last_updated_sequence_number").or(Some(sequence)));
                        rows.push((Row { x, lineage, path: file.path.clone(), position }, sequence));
                    }
                }
            }
        }
        rows.retain(|(row, sequence)| {
            !positions.contains(&(row.path.clone(), row.position))
                && !keys.iter().any(|(x, at)| *x == row.x && at > sequence)
        });
        rows.sort_by_key(|(row, _)| row.x);
        Ok(rows.into_iter().map(|(row, _)| row).collect())
    }

    /// Each file is fetched once. Whether it is still there is for the catalog's check to say.
    async fn read(&self, seen: &Seen, path: &str) -> Result<Bytes> {
        if let Some(known) = self.1.lock().get(path) {
            return Ok(known.clone());
        }
        let bytes = Bytes::from(self.0.read(&seen.table, &seen.key(path)).await?);
        self.1.lock().insert(path.into(), bytes.clone());
        Ok(bytes)
    }

    async fn manifests(&self, seen: &Seen, snapshot: i64) -> Result<Vec<ManifestFile>> {
        let list = seen.metadata.snapshot(snapshot).unwrap().manifest_list.as_ref().unwrap();
        Ok(manifest::read_list(&self.read(seen, list).await?).unwrap())
    }

    async fn entries(&self, seen: &Seen, snapshot: i64) -> Result<Vec<Entry>> {
        let mut entries = Vec::new();
        for manifest in self.manifests(seen, snapshot).await? {
            let bytes = self.read(seen, &manifest.path).await?;
            let mut inheritance = Inheritance::new(&manifest);
            for mut entry in Manifest::parse(&bytes).unwrap().entries(Columns::All).map(|it| it.unwrap()) {
                inheritance.apply(&mut entry).unwrap();
                entries.extend(entry.status.is_live().then_some(entry));
            }
        }
        Ok(entries)
    }

    /// Commits one file to the partition of `x`, unless `main` has moved since it was `seen`.
    async fn add(
        &self,
        seen: &Seen,
        content: FileContent,
        x: i64,
        rows: usize,
        bytes: Vec<u8>,
    ) -> Result<()> {
        let (metadata, id) = (&seen.metadata, (Uuid::new_v4().as_u64_pair().1 >> 2) as i64);
        let [data, manifest, list] = ["parquet", "avro", "list.avro"].map(|suffix| format!("{id}.{suffix}"));
        let file = DataFile {
            content,
            path: seen.path(&data),
            format: "PARQUET".into(),
            partition: partition(x),
            record_count: rows as i64,
            size: bytes.len() as i64,
            equality_ids: (content == FileContent::EqualityDeletes).then(|| vec![1]),
            ..DataFile::default()
        };
        let kind =
            if content == FileContent::Data { ManifestContent::Data } else { ManifestContent::Deletes };
        let partitioning = Partitioning::new(metadata, 0).unwrap();
        let mut writer = ManifestWriter::new(metadata.format_version(), &partitioning, kind).unwrap();
        writer.add(&Entry { snapshot_id: Some(id), file, ..Entry::default() }).unwrap();
        let (entries, row) = writer.finish(seen.path(&manifest)).unwrap();
        let parent = metadata.current_snapshot().map(|parent| parent.id);
        let kept = match parent {
            Some(parent) => self.manifests(seen, parent).await?,
            None => Vec::new(),
        };
        let (timestamp_ms, summary) = (self.0.now(), json!({"operation": "overwrite"}));
        let new = NewSnapshot {
            id,
            timestamp_ms,
            list_path: &seen.path(&list),
            summary,
            written: &[row],
            kept: &kept,
        };
        let (rows, updates) = write_list(metadata, &new).unwrap();
        for (key, body) in [(data, bytes), (manifest, entries), (list, rows)] {
            self.0.put(&seen.table, &key, &body).await?;
        }
        let mut commit = seen.commit(json!(updates));
        commit.body["requirements"] =
            json!([{"type": "assert-ref-snapshot-id", "ref": "main", "snapshot-id": parent}]);
        self.0.send(&commit).await.map(drop)
    }
}

fn partition(x: i64) -> Vec<(Option<i32>, PartitionValue)> {
    vec![(Some(1000), PartitionValue::Long(x % 2))]
}

fn parquet(columns: Vec<(i32, &str, ArrayRef)>) -> Vec<u8> {
    let fields = columns.iter().map(|(id, name, array)| {
        let id = [(PARQUET_FIELD_ID_META_KEY.to_owned(), id.to_string())];
        Field::new(*name, array.data_type().clone(), true).with_metadata(id.into())
    });
    let schema = Arc::new(Schema::new(fields.collect::<Vec<_>>()));
    let batch = RecordBatch::try_new(schema.clone(), columns.into_iter().map(|it| it.2).collect()).unwrap();
    let mut writer = ArrowWriter::try_new(Vec::new(), schema, None).unwrap();
    writer.write(&batch).unwrap();
    writer.into_inner().unwrap()
}
