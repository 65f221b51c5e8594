//! A table as its one writer knows it: the snapshots that the server has acknowledged.

use std::collections::VecDeque;
use std::io::sink;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::api::{Api, now_ms};
use crate::wire::Connection;

/// Snapshots per commit while a long history is built.
const BATCH: usize = 2000;
/// How many documents `metadata-log` names by default.
const LOGGED_DOCUMENTS: usize = 100;

/// What each snapshot's summary holds.
#[derive(Clone, Copy)]
pub enum Summary {
    /// Only the operation. With full logs, 100 snapshots take about 50 KB.
    Bare,
    /// Counters too, as engines write them. A snapshot takes about 400 bytes.
    Counters,
}

/// A table that nobody else writes to.
#[derive(Clone)]
pub struct Table {
    /// The table's REST path.
    pub path: String,
    pub bucket: String,
    summary: Summary,
    snapshots: VecDeque<i64>,
    sequence: usize,
}

/// A commit's body, and what it does once acknowledged.
pub struct Commit {
    pub json: String,
    added: Vec<i64>,
    removed: usize,
}

impl Table {
    /// Creates a table without files or snapshots.
    pub fn create(api: &Api, connection: &mut Connection, summary: Summary) -> Result<Self> {
        let name = format!("t{:016x}", fastrand::u64(..));
        let schema = json!({"type": "struct", "fields": [
            {"id": 1, "name": "id", "type": "long", "required": false},
            {"id": 2, "name": "s", "type": "string", "required": false},
        ]});
        let body = json!({"name": name, "schema": schema}).to_string();
        let reply: Value = serde_json::from_slice(&connection.fetch(api.post(&Api::tables(), &body))?)?;
        let location = reply["metadata"]["location"].as_str().and_then(|text| text.strip_prefix("s3://"));
        let bucket = location.context("the new table has no S3 location")?.to_owned();
        let path = format!("{}/{name}", Api::tables());
        Ok(Self { path, bucket, summary, snapshots: VecDeque::new(), sequence: 0 })
    }

    /// Creates a table of `count` snapshots, which all name one empty manifest list.
    pub fn with_snapshots(api: &Api, count: usize, summary: Summary) -> Result<Self> {
        let connection = &mut api.connect()?;
        let mut table = Self::create(api, connection, summary)?;
        let upload = api.presign("PUT", &format!("/{}/metadata/list.avro", table.bucket))?;
        connection.fetch(upload.with(manifest::write::list(&[], 1).as_slice()))?;
        while table.len() < count {
            // The first commits are small, so that `metadata-log` fills while the document is short.
            let added = if table.len() < LOGGED_DOCUMENTS { 1 } else { BATCH.min(count - table.len()) };
            table.commit(api, connection, added, 0)?;
        }
        Ok(table)
    }

    /// How many snapshots the table holds.
    pub fn len(&self) -> usize {
        self.snapshots.len()
    }

    /// Adds snapshots to `main` and removes the oldest ones. Returns the reply's length.
    pub fn commit(
        &mut self,
        api: &Api,
        connection: &mut Connection,
        add: usize,
        remove: usize,
    ) -> Result<usize> {
        let commit = self.prepare(add, remove);
        let length = connection.exchange(api.post(&self.path, &commit.json), &mut sink())?;
        self.acknowledge(commit);
        Ok(length)
    }

    /// A commit that asserts `main`, adds `add` snapshots to it and removes the `remove` oldest.
    pub fn prepare(&self, add: usize, remove: usize) -> Commit {
        let base = self.snapshots.back().copied();
        let added: Vec<_> = std::iter::repeat_with(|| fastrand::i64(1..)).take(add).collect();
        let (mut head, mut updates) = (base, String::new());
        for (&id, sequence) in added.iter().zip(self.sequence + 1..) {
            updates += &self.add_snapshot(id, head.replace(id), sequence);
        }
        let (base, head) = (Value::from(base), Value::from(head));
        updates += &format!(
            r#"{{"action":"set-snapshot-ref","ref-name":"main","type":"branch","snapshot-id":{head}}}"#
        );
        for id in self.snapshots.iter().take(remove) {
            updates += &format!(r#",{{"action":"remove-snapshots","snapshot-ids":[{id}]}}"#);
        }
        let requirement = format!(r#"{{"type":"assert-ref-snapshot-id","ref":"main","snapshot-id":{base}}}"#);
        Commit {
            json: format!(r#"{{"requirements":[{requirement}],"updates":[{updates}]}}"#),
            added,
            removed: remove,
        }
    }

    /// Records that the server answered 200.
    pub fn acknowledge(&mut self, commit: Commit) {
        self.sequence += commit.added.len();
        self.snapshots.extend(commit.added);
        self.snapshots.drain(..commit.removed);
    }

    /// Fails unless the server's table holds exactly the acknowledged snapshots, with `main` at the last.
    pub fn check(&self, api: &Api) -> Result<()> {
        let Loaded { metadata } = serde_json::from_slice(&api.connect()?.fetch(api.get(&self.path))?)?;
        let mut held = metadata.snapshots;
        held.sort_by_key(|snapshot| snapshot.sequence_number);
        ensure!(
            held.iter().map(|snapshot| &snapshot.snapshot_id).eq(&self.snapshots),
            "{} holds {} snapshots, which are not the {} acknowledged",
            self.path,
            held.len(),
            self.len()
        );
        let last = self.snapshots.back().copied();
        ensure!(
            metadata.current_snapshot_id == last,
            "{} is not at the last acknowledged snapshot",
            self.path
        );
        Ok(())
    }

    fn add_snapshot(&self, id: i64, parent: Option<i64>, sequence: usize) -> String {
        let (bucket, now) = (&self.bucket, now_ms());
        let parent = parent.map(|id| format!(r#""parent-snapshot-id":{id},"#)).unwrap_or_default();
        let counters = match self.summary {
            Summary::Bare => String::new(),
            Summary::Counters => format!(
                concat!(
                    r#","added-data-files":"1","added-records":"{}","added-files-size":"{}","#,
                    r#""total-files-size":"{}","total-records":"{}""#
                ),
                fastrand::u32(..1_000_000),
                fastrand::u32(..),
                sequence * 2_000_003,
                sequence * 500_009
            ),
        };
        format!(
            concat!(
                r#"{{"action":"add-snapshot","snapshot":{{"snapshot-id":{},{}"sequence-number":{},"#,
                r#""timestamp-ms":{},"manifest-list":"s3://{}/metadata/list.avro","#,
                r#""summary":{{"operation":"append"{}}},"schema-id":0}}}},"#
            ),
            id, parent, sequence, now, bucket, counters
        )
    }
}

#[derive(Deserialize)]
struct Loaded {
    metadata: Metadata,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Metadata {
    current_snapshot_id: Option<i64>,
    snapshots: Vec<Snapshot>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Snapshot {
    snapshot_id: i64,
    sequence_number: i64,
}
