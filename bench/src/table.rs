//! A table as its one writer knows it: the snapshots that the server has acknowledged.

use std::collections::VecDeque;
use std::io::{self, ErrorKind, sink};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::api::Api;
use crate::client::Wrong;
use crate::store::now_ms;
use crate::wire::Connection;

/// How many commits add the bulk of a long history.
const BATCHES: usize = 5;
/// A table's set-up may take this many times as long as one request may.
const SET_UP_PATIENCE: u32 = 4;
/// The one manifest list. SeaweedFS takes only long names under `metadata/`, and this is in every snapshot.
const LIST: &str = "data/snaplist.avro";
/// How many documents `metadata-log` names by default.
const LOGGED_DOCUMENTS: usize = 100;

/// What each snapshot's summary holds.
#[derive(Clone, Copy)]
pub enum Summary {
    /// Only the operation. With full logs, 100 snapshots take about 50 KB.
    Bare,
    /// Counters too, as engines write them. A snapshot takes about 400 bytes.
    Counters,
    /// As DuckDB writes it: without `total-files-size`, which the server supplies from the manifests.
    DuckDb,
}

/// A table that nobody else writes to.
#[derive(Clone)]
pub struct Table {
    /// The table's REST path.
    pub path: String,
    location: String,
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
        let reply: Value = serde_json::from_slice(&connection.fetch(api.post(api.tables(), &body))?)?;
        let location = reply["metadata"]["location"].as_str().context("the new table has no location")?;
        let location = location.trim_end_matches('/').to_owned();
        let path = format!("{}/{name}", api.tables());
        Ok(Self { path, location, summary, snapshots: VecDeque::new(), sequence: 0 })
    }

    /// Creates a table of `count` snapshots, which all name one empty manifest list.
    pub fn with_snapshots(api: &Api, count: usize, summary: Summary) -> Result<Self> {
        let connection = &mut api.connect()?;
        let mut table = Self::create(api, connection, summary)?;
        let list = format!("{}/{LIST}", table.location);
        api.offer_file(&table.path, &list, &manifest::write::list(&[], 1))?;
        let (batch, began) = (count.div_ceil(BATCHES), Instant::now());
        while table.len() < count {
            let on_time = began.elapsed() < api.patience() * SET_UP_PATIENCE;
            ensure!(on_time, io::Error::new(ErrorKind::TimedOut, "the time limit has passed"));
            // The first commits are small, so that `metadata-log` fills while the document is short.
            let added = if table.len() < LOGGED_DOCUMENTS { 1 } else { batch.min(count - table.len()) };
            table.commit(api, connection, added, 0)?;
        }
        Ok(table)
    }

    /// The bucket of a Floeberg table.
    pub fn bucket(&self) -> &str {
        self.location.trim_start_matches("s3://")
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
            Wrong(format!(
                "a table holds {} snapshots, which are not the {} acknowledged",
                held.len(),
                self.len()
            ))
        );
        let last = self.snapshots.back().copied();
        ensure!(
            metadata.current_snapshot_id == last,
            Wrong("a table is not at the last acknowledged snapshot".into())
        );
        Ok(())
    }

    fn add_snapshot(&self, id: i64, parent: Option<i64>, sequence: usize) -> String {
        let (location, now) = (&self.location, now_ms());
        let parent = parent.map(|id| format!(r#""parent-snapshot-id":{id},"#)).unwrap_or_default();
        let counters = match self.summary {
            Summary::Bare => String::new(),
            Summary::DuckDb => r#","total-data-files":"0","total-records":"0""#.into(),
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
                r#""timestamp-ms":{},"manifest-list":"{}/{}","#,
                r#""summary":{{"operation":"append"{}}},"schema-id":0}}}},"#
            ),
            id, parent, sequence, now, location, LIST, counters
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
    #[serde(default)]
    snapshots: Vec<Snapshot>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Snapshot {
    snapshot_id: i64,
    sequence_number: i64,
}
