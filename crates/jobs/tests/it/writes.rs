//! The commits of a [`Client`]. Each is made from one version of the table, and may be sent much later.

use std::sync::Arc;

use arrow_array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use arrow_schema::{Field, Schema};
use catalog::Result;
use manifest::{DataFile, Entry, FileContent, ManifestContent, PartitionValue, Status, puffin};
use parquet::arrow::{ArrowWriter, PARQUET_FIELD_ID_META_KEY};
use roaring::RoaringTreemap;
use serde_json::json;
use snapshot::{ManifestWriter, NewSnapshot, Partitioning, new_snapshot_id, write_list};
use uuid::Uuid;

use crate::client::{Client, Row};
use crate::fixture::{Commit, Seen};

/// What one commit does to the rows.
#[derive(Debug, Clone, Default)]
pub struct Write {
    /// Rows of one parity.
    pub insert: Vec<i64>,
    pub delete: Option<(i64, How)>,
}

#[derive(Debug, Clone, Copy)]
pub enum How {
    Value,
    /// With a position delete file, or in format v3 with a vector.
    Position,
    /// By writing the rest of its file anew.
    Copy,
}

/// A commit, and the files that are uploaded just before it.
pub struct Prepared {
    pub seen: Seen,
    commit: Commit,
    uploads: Vec<(String, Vec<u8>)>,
}

struct Draft<'a> {
    seen: &'a Seen,
    uploads: Vec<(String, Vec<u8>)>,
    added: Vec<DataFile>,
    /// The path of a file that it removes.
    removed: Option<String>,
}

impl Draft<'_> {
    fn upload(&mut self, bytes: Vec<u8>) -> String {
        let key = Uuid::new_v4().to_string();
        self.uploads.push((key.clone(), bytes));
        self.seen.path(&key)
    }

    /// Adds a file to the partition of `x`.
    fn add(&mut self, x: i64, rows: usize, bytes: Vec<u8>, file: DataFile) {
        let (partition, record_count, size) = (partition(x), rows as i64, bytes.len() as i64);
        let path = self.upload(bytes);
        self.added.push(DataFile { path, partition, record_count, size, ..file });
    }

    fn add_parquet(&mut self, x: i64, content: FileContent, columns: Vec<(i32, &str, ArrayRef)>) {
        let equality_ids = (content == FileContent::EqualityDeletes).then(|| vec![1]);
        let file = DataFile { content, format: "PARQUET".into(), equality_ids, ..DataFile::default() };
        self.add(x, columns[0].2.len(), parquet(columns), file);
    }
}

impl Client {
    pub async fn append(&self, rows: &[i64]) -> Result<()> {
        self.write(Write { insert: rows.to_vec(), delete: None }).await
    }

    pub async fn delete(&self, x: i64, how: How) -> Result<()> {
        self.write(Write { insert: Vec::new(), delete: Some((x, how)) }).await
    }

    async fn write(&self, write: Write) -> Result<()> {
        self.send(&self.prepare(&write).await?).await
    }

    pub async fn send(&self, prepared: &Prepared) -> Result<()> {
        for (key, body) in &prepared.uploads {
            self.node.put(&prepared.seen.table, key, body).await?;
        }
        self.resend(prepared).await
    }

    pub async fn resend(&self, prepared: &Prepared) -> Result<()> {
        self.node.send(&prepared.commit).await.map(drop)
    }

    /// The column `parity` is left to the partition value.
    pub async fn prepare(&self, write: &Write) -> Result<Prepared> {
        let seen = self.node.load(&self.name).await?;
        let mut draft = Draft { seen: &seen, uploads: Vec::new(), added: Vec::new(), removed: None };
        if let Some(&x) = write.insert.first() {
            draft.add_parquet(x, FileContent::Data, vec![(1, "x", longs(write.insert.clone()))]);
        }
        if let Some((x, how)) = write.delete {
            self.draft_delete(&mut draft, x, how).await?;
        }
        let commit =
            self.commit_of(&mut draft, if write.delete.is_some() { "overwrite" } else { "append" }).await?;
        Ok(Prepared { commit, uploads: draft.uploads, seen })
    }

    async fn draft_delete(&self, draft: &mut Draft<'_>, x: i64, how: How) -> Result<()> {
        let (seen, head) = (draft.seen, draft.seen.metadata.current_snapshot().unwrap().id);
        let rows = self.rows(seen, head).await?;
        let Row { path, position, .. } = rows.iter().find(|row| row.x == x).unwrap().clone();
        match how {
            How::Value => draft.add_parquet(x, FileContent::EqualityDeletes, vec![(1, "x", longs([x]))]),
            How::Position if seen.metadata.format_version() < 3 => {
                let paths = Arc::new(StringArray::from(vec![path]));
                let columns =
                    vec![(2_147_483_546, "file_path", paths as _), (2_147_483_545, "pos", longs([position]))];
                draft.add_parquet(x, FileContent::PositionDeletes, columns);
            }
            How::Position => {
                let mut files = self.entries(seen, head).await?.into_iter().map(|entry| entry.file);
                let mut positions = RoaringTreemap::from([position as u64]);
                if let Some(old) = files.find(|file| file.referenced_data_file.as_ref() == Some(&path)) {
                    positions |= self.vector(seen, &old).await?;
                    draft.removed = Some(old.path);
                }
                let mut bitmap = Vec::new();
                positions.serialize_into(&mut bitmap).unwrap();
                let (bytes, place) = puffin::with_vector(&bitmap, &path, positions.len());
                let file = DataFile {
                    content: FileContent::PositionDeletes,
                    format: "PUFFIN".into(),
                    referenced_data_file: Some(path),
                    content_offset: Some(place.start as i64),
                    content_size: Some(place.len() as i64),
                    ..DataFile::default()
                };
                draft.add(x, positions.len() as usize, bytes, file);
            }
            How::Copy => {
                let rest: Vec<_> = rows.iter().filter(|row| row.path == path && row.x != x).collect();
                let mut columns = vec![(1, "x", longs(rest.iter().map(|row| row.x)))];
                if let Some(lineage) = rest.iter().map(|row| row.lineage).collect::<Option<Vec<_>>>() {
                    columns.push((2_147_483_540, "_row_id", longs(lineage.iter().map(|it| it.0))));
                    columns.push((
                        2_147_483_539,
                        "_last_updated_sequence_number",
                        longs(lineage.iter().map(|it| it.1)),
                    ));
                }
                if !rest.is_empty() {
                    draft.add_parquet(x, FileContent::Data, columns);
                }
                draft.removed = Some(path);
            }
        }
        Ok(())
    }

    /// It requires `main` to be where it was seen.
    async fn commit_of(&self, draft: &mut Draft<'_>, operation: &str) -> Result<Commit> {
        let (seen, id) = (draft.seen, new_snapshot_id());
        let (metadata, parent) = (&seen.metadata, seen.metadata.current_snapshot().map(|parent| parent.id));
        let new =
            draft.added.drain(..).map(|file| vec![Entry { snapshot_id: Some(id), file, ..Entry::default() }]);
        let (mut manifests, mut kept) = (Vec::from_iter(new), Vec::new());
        for manifest in match parent {
            Some(parent) => self.manifests(seen, parent).await?,
            None => Vec::new(),
        } {
            let mut entries = self.entries_of(seen, &manifest).await?;
            if entries.iter().all(|entry| Some(&entry.file.path) != draft.removed.as_ref()) {
                kept.push(manifest);
                continue;
            }
            for entry in &mut entries {
                entry.status = Status::Existing;
                if Some(&entry.file.path) == draft.removed.as_ref() {
                    (entry.status, entry.snapshot_id) = (Status::Deleted, Some(id));
                }
            }
            manifests.push(entries);
        }
        let (partitioning, mut written) = (Partitioning::new(metadata, 0).unwrap(), Vec::new());
        for entries in manifests {
            let is_data = entries[0].file.content == FileContent::Data;
            let kind = if is_data { ManifestContent::Data } else { ManifestContent::Deletes };
            let mut writer = ManifestWriter::new(metadata.format_version(), &partitioning, kind).unwrap();
            entries.iter().for_each(|entry| writer.add(entry).unwrap());
            let (bytes, mut row) = writer.finish(String::new()).unwrap();
            row.path = draft.upload(bytes);
            written.push(row);
        }
        let (key, timestamp_ms, summary) =
            (format!("{id}.list.avro"), self.node.now(), json!({"operation": operation}));
        let new = NewSnapshot {
            id,
            timestamp_ms,
            list_path: &seen.path(&key),
            summary,
            written: &written,
            kept: &kept,
        };
        let (list, updates) = write_list(metadata, &new).unwrap();
        draft.uploads.push((key, list));
        let mut commit = seen.commit(json!(updates));
        commit.body["requirements"] =
            json!([{"type": "assert-ref-snapshot-id", "ref": "main", "snapshot-id": parent}]);
        Ok(commit)
    }
}

pub fn partition(x: i64) -> Vec<(Option<i32>, PartitionValue)> {
    vec![(Some(1000), PartitionValue::Long(x % 2))]
}

fn longs(values: impl IntoIterator<Item = i64>) -> ArrayRef {
    Arc::new(Int64Array::from_iter_values(values))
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
