//! A plain Iceberg client of one table, whose rows are numbers, partitioned by their parity.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use bytes::Bytes;
use catalog::Result;
use manifest::{Columns, DataFile, Entry, FileContent, Inheritance, Manifest, ManifestFile, puffin};
use parking_lot::Mutex;
use parquet::arrow::arrow_reader::ParquetRecordBatchReader;
use roaring::RoaringTreemap;
use serde_json::json;

use crate::fixture::{Node, Seen, name, plain};
use crate::writes::partition;

#[derive(Clone)]
pub struct Client {
    pub node: Node,
    pub name: String,
    files: Arc<Mutex<HashMap<String, Bytes>>>,
}

/// A row as a reader finds it.
#[derive(Debug, Clone)]
pub struct Row {
    pub x: i64,
    /// Its row id and the sequence number of its last update, in format v3.
    pub lineage: Option<(i64, i64)>,
    pub path: String,
    pub position: i64,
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
        Self { node: node.clone(), name: "t".into(), files: Arc::default() }
    }

    /// The client of another table with the same columns.
    pub fn of(&self, name: &str) -> Self {
        Self { name: name.into(), ..self.clone() }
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
        self.node.load(&self.name).await.unwrap()
    }

    /// Points a tag, or the branch `main`, at a snapshot.
    pub async fn point(&self, name: &str, snapshot: i64) -> Result<()> {
        let kind = if name == "main" { "branch" } else { "tag" };
        let update =
            json!({"action": "set-snapshot-ref", "ref-name": name, "type": kind, "snapshot-id": snapshot});
        self.node.send(&self.node.load(&self.name).await?.commit(json!([update]))).await.map(drop)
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
        let mut with_vector = HashSet::new();
        for Entry { file, sequence_number, .. } in self.entries(seen, snapshot).await? {
            if let Some(path) = file.referenced_data_file.as_ref().filter(|_| file.is_vector()) {
                assert!(with_vector.insert(path.clone()), "{path} has two vectors");
                positions.extend(self.vector(seen, &file).await?.iter().map(|at| (path.clone(), at as i64)));
                continue;
            }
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
        if let Some(known) = self.files.lock().get(path) {
            return Ok(known.clone());
        }
        let bytes = Bytes::from(self.node.read(&seen.table, &seen.key(path)).await?);
        self.files.lock().insert(path.into(), bytes.clone());
        Ok(bytes)
    }

    pub async fn manifests(&self, seen: &Seen, snapshot: i64) -> Result<Vec<ManifestFile>> {
        let list = seen.metadata.snapshot(snapshot).unwrap().manifest_list.as_ref().unwrap();
        Ok(manifest::read_list(&self.read(seen, list).await?).unwrap())
    }

    pub async fn entries(&self, seen: &Seen, snapshot: i64) -> Result<Vec<Entry>> {
        let mut entries = Vec::new();
        for manifest in self.manifests(seen, snapshot).await? {
            entries.extend(self.entries_of(seen, &manifest).await?);
        }
        Ok(entries)
    }

    /// The live ones.
    pub async fn entries_of(&self, seen: &Seen, manifest: &ManifestFile) -> Result<Vec<Entry>> {
        let (bytes, mut inheritance) = (self.read(seen, &manifest.path).await?, Inheritance::new(manifest));
        let mut entries = Vec::new();
        for mut entry in Manifest::parse(&bytes).unwrap().entries(Columns::All).map(|it| it.unwrap()) {
            inheritance.apply(&mut entry).unwrap();
            entries.extend(entry.status.is_live().then_some(entry));
        }
        Ok(entries)
    }

    pub async fn vector(&self, seen: &Seen, file: &DataFile) -> Result<RoaringTreemap> {
        let (bytes, start) = (self.read(seen, &file.path).await?, file.content_offset.unwrap() as usize);
        let bitmap = puffin::bitmap_of(&bytes[start..][..file.content_size.unwrap() as usize]).unwrap();
        Ok(RoaringTreemap::deserialize_from(bitmap).unwrap())
    }
}
