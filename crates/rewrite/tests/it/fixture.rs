//! A table on disk whose paths start with any prefix.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use floeberg_rewrite::{Place, Request, Result, Source, Staged, stage};
use manifest::avro::{Codec, Writer, put_bytes, put_long};
use manifest::{Status, write};
use serde_json::{Value, json};
use tempfile::TempDir;

const LIST: &str = r#"{"type":"record","name":"l","fields":[{"name":"manifest_path","type":"string"},
{"name":"manifest_length","type":"long"},{"name":"partition_spec_id","type":"int"},
{"name":"content","type":"int"},{"name":"added_snapshot_id","type":"long"},
{"name":"added_files_count","type":"int"},{"name":"unknown","type":"string"}]}"#;

const DELETE_MANIFEST: &str = r#"{"type":"record","name":"e","fields":[{"name":"status","type":"int"},
{"name":"data_file","type":{"type":"record","name":"f","fields":[{"name":"content","type":"int"},
{"name":"file_path","type":"string"},{"name":"file_format","type":"string"},
{"name":"record_count","type":"long"},{"name":"file_size_in_bytes","type":"long"},
{"name":"lower_bounds","type":["null",{"type":"array","items":{"type":"record","name":"kv","fields":[
{"name":"key","type":"int"},{"name":"value","type":"bytes"}]}}]},
{"name":"upper_bounds","type":[{"type":"array","items":"kv"},"null"]},
{"name":"referenced_data_file","type":["null","string"]},{"name":"unknown","type":"string"}]}}]}"#;

const DELETES: &str = r#"{"type":"record","name":"d","fields":[
{"name":"file_path","type":"string"},{"name":"pos","type":"long"}]}"#;

pub const PATH_COLUMN: i32 = 2_147_483_546;

pub struct Table {
    pub home: TempDir,
    pub prefix: String,
    pub codec: Codec,
    /// The key, length, content, adding snapshot and entry count of each of the next snapshot's manifests.
    pub manifests: Vec<(String, [i64; 4])>,
    pub snapshots: Vec<Value>,
    pub version: i64,
    live_bytes: usize,
}

#[derive(Default, Clone, Copy)]
pub struct Options<'a> {
    pub start: Option<&'a str>,
    pub end: Option<&'a str>,
    pub staging: Option<&'a Path>,
    pub dry_run: bool,
}

impl Table {
    pub fn new(prefix: &str) -> Self {
        let (home, manifests, snapshots) = (TempDir::new().unwrap(), Vec::new(), Vec::new());
        Self {
            home,
            prefix: prefix.into(),
            codec: Codec::Null,
            manifests,
            snapshots,
            version: 0,
            live_bytes: 0,
        }
    }

    pub fn folder(&self) -> PathBuf {
        self.home.path().join("table")
    }

    pub fn staging(&self) -> PathBuf {
        self.home.path().join("staging")
    }

    pub fn path(&self, key: &str) -> String {
        format!("{}/{key}", self.prefix)
    }

    pub fn put(&self, key: &str, bytes: &[u8]) {
        let file = self.folder().join(key);
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(file, bytes).unwrap();
    }

    pub fn remove(&self, key: &str) {
        fs::remove_file(self.folder().join(key)).unwrap();
    }

    /// Commits data files, which exist only if a test puts them.
    pub fn append(&mut self, keys: &[&str]) {
        let paths: Vec<_> = keys.iter().map(|key| self.path(key)).collect();
        self.commit_entries(&paths.iter().map(|path| (Status::Added, path.as_str())).collect::<Vec<_>>());
    }

    pub fn commit_entries(&mut self, entries: &[(Status, &str)]) {
        self.commit(&write::manifest(entries, self.version + 1), 0, entries.len());
    }

    /// Commits `data/deletes-N`, of deletes from `target`, with bounds cut to `bound_length`.
    pub fn delete(&mut self, format: &str, status: Status, target: &str, bound_length: usize) {
        let target = self.path(target);
        let bound = &target.as_bytes()[..bound_length.min(target.len())];
        self.delete_between(format, status, &target, [bound; 2]);
    }

    /// The same, for a whole path and any bounds.
    pub fn delete_between(&mut self, format: &str, status: Status, target: &str, bounds: [&[u8]; 2]) {
        let key = format!("data/deletes-{}", self.version + 1);
        let file = if format == "PUFFIN" { puffin(target) } else { self.avro(DELETES, 1, &position(target)) };
        if status.is_live() {
            self.put(&key, &file);
            self.live_bytes += if format == "PUFFIN" { 0 } else { file.len() };
        }
        let mut entry = Vec::new();
        [status as i64, 1].into_iter().for_each(|value| put_long(&mut entry, value));
        [&self.path(&key), format].into_iter().for_each(|text| put_bytes(&mut entry, text.as_bytes()));
        [1, file.len() as i64].into_iter().for_each(|value| put_long(&mut entry, value));
        for (branch, bound) in [1, 0].into_iter().zip(bounds) {
            [branch, 1, PATH_COLUMN.into()].into_iter().for_each(|value| put_long(&mut entry, value));
            put_bytes(&mut entry, bound);
            put_long(&mut entry, 0);
        }
        put_long(&mut entry, 1);
        [target, "kept"].into_iter().for_each(|text| put_bytes(&mut entry, text.as_bytes()));
        self.commit(&self.avro(DELETE_MANIFEST, 1, &entry), 1, 1);
    }

    fn commit(&mut self, manifest: &[u8], content: i64, entries: usize) {
        let id = self.version + 1;
        let key = format!("metadata/m{id}.avro");
        self.put(&key, manifest);
        self.manifests.push((key, [manifest.len() as i64, content, id, entries as i64]));
        let mut records = Vec::new();
        for (key, [length, content, added_by, entries]) in &self.manifests {
            put_bytes(&mut records, self.path(key).as_bytes());
            [*length, 0, *content, *added_by, *entries].into_iter().for_each(|it| put_long(&mut records, it));
            put_bytes(&mut records, b"kept");
        }
        let list = format!("metadata/snap{id}.avro");
        self.put(&list, &self.avro(LIST, self.manifests.len(), &records));
        let summary = json!({"total-files-size": self.live_bytes.to_string()});
        self.snapshots
            .push(json!({"snapshot-id": id, "manifest-list": self.path(&list), "summary": summary}));
        self.publish(&json!({}));
    }

    /// Writes the next document, with the members of `more`.
    pub fn publish(&mut self, more: &Value) {
        self.version += 1;
        let logged = |version| json!({"timestamp-ms": 1, "metadata-file": self.path(&document(version))});
        let mut json = json!({
            "format-version": 2,
            "last-column-id": 1,
            "metadata-log": (1..self.version).map(logged).collect::<Vec<_>>(),
            "location": self.prefix,
            "unknown": {"location": "ofs://not/a/path/of/the/table"},
            "snapshots": self.snapshots,
        });
        json.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        self.put(&document(self.version), format!("{json:#}").as_bytes());
    }

    pub fn stage(&self, to: &str, options: Options<'_>) -> Result<Staged> {
        let staging = options.staging.map_or_else(|| self.staging(), Path::to_owned);
        let metadata = self.path(&document(self.version));
        let (source, current) = Source::open(self.prefix.parse()?, self.folder().to_str(), &metadata, &[])?;
        let request = Request {
            source: &source,
            current: &current,
            to: &to.parse()?,
            staging: &Place::open(staging.to_str().unwrap(), &[])?,
            start_version: options.start,
            end_version: options.end,
            dry_run: options.dry_run,
        };
        stage(&request, &|_| {})
    }

    /// The keys that the plan's files are to have under `to`, sorted.
    pub fn planned(&self, to: &str) -> Vec<String> {
        let plan = fs::read_to_string(self.staging().join("file-list")).unwrap();
        let key = |line: &str| line.split_once(&format!(",{to}/")).unwrap().1.to_owned();
        let mut keys: Vec<_> = plan.lines().map(key).collect();
        keys.sort();
        keys
    }

    fn avro(&self, schema: &str, count: usize, records: &[u8]) -> Vec<u8> {
        let mut writer = Writer::new(schema, self.codec, &[("unknown", "kept")]);
        writer.block(count, records).unwrap();
        writer.finish()
    }
}

pub fn document(version: i64) -> String {
    format!("metadata/v{version}.metadata.json")
}

fn position(path: &str) -> Vec<u8> {
    let mut record = Vec::new();
    put_bytes(&mut record, path.as_bytes());
    put_long(&mut record, 7);
    record
}

fn puffin(path: &str) -> Vec<u8> {
    let blob = json!({"offset": 4, "length": 4, "properties": {"referenced-data-file": path}});
    let footer = json!({"blobs": [blob], "unknown": 1}).to_string();
    [b"PFA1blobPFA1", footer.as_bytes(), &(footer.len() as i32).to_le_bytes(), b"\0\0\0\0PFA1"].concat()
}

/// The files of a table's folder, by key.
pub fn files(folder: &Path) -> BTreeMap<String, Vec<u8>> {
    let below = |name: &'static str| {
        fs::read_dir(folder.join(name)).into_iter().flatten().map(move |entry| {
            let entry = entry.unwrap();
            (format!("{name}/{}", entry.file_name().display()), fs::read(entry.path()).unwrap())
        })
    };
    below("data").chain(below("metadata")).collect()
}
