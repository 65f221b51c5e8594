//! Appends to a table that merges them, among rollbacks, replaces, overwrites and changes of schema.
//!
//! No snapshot expires, so the table's history shows what became of each request: it is there once if it was
//! acknowledged, it is absent if it was refused, and a merged one is what its writer would have made of it.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use catalog::Result;
use metadata::{Operation, Snapshot};
use serde_json::json;
use store::testing::Backend;

use super::{Actor, Ledger, Seat, Stage, clients, failing, seeds};
use crate::fixture::{self, Append, Commit, Draft, Node, Seen, name, new_table, plain};

const TABLE: &str = "a";
const ROUNDS: usize = 4;
/// The field of a summary in which a writer notes the parent that it saw, or 0.
const DRAFTED_ON: &str = "drafted-on";

const ACTORS: [Actor; 6] = [
    |seat| Box::pin(write(seat, append)),
    |seat| Box::pin(write(seat, append)),
    |seat| Box::pin(write(seat, append)),
    |seat| Box::pin(disturb(seat)),
    |seat| Box::pin(clients::echo(seat)),
    |seat| Box::pin(litter(seat)),
];

async fn write(seat: &Seat, shape: impl AsyncFnOnce(&Seat, &Node, Draft) -> Result<Append>) {
    let prepare = async |node: &Node| {
        let seen = node.load(TABLE).await?;
        let id = seat.ledger.lock().new_row(seen.table.id);
        let parent = seen.metadata.current_snapshot().map_or(0, |parent| parent.id);
        let draft = node.draft(&seen, id).await?.saying(DRAFTED_ON, parent);
        Ok((seen, shape(seat, node, draft).await?))
    };
    if let Ok(prepared) = seat.call(prepare).await {
        clients::deliver(seat, vec![prepared]).await;
    }
}

async fn append(seat: &Seat, node: &Node, draft: Draft) -> Result<Append> {
    seat.pick::<fn(Draft) -> Draft>(&[|draft| draft, Draft::explicit, Draft::merging])(draft)
        .write(node)
        .await
}

async fn disturb(seat: &Seat) {
    // Late enough to fall among the appends' commits.
    for _ in 0..seat.below(6) {
        seat.give_way().await;
    }
    let Ok(seen) = seat.call(async |node| node.load(TABLE).await).await else { return };
    let commit = match seat.below(6) {
        0 => return write(seat, async |_, node, draft| draft.overwriting().write(node).await).await,
        1 => {
            let replace = async |_: &Seat, node: &Node, draft: Draft| {
                let draft = draft.overwriting().saying("operation", "append").saying(DRAFTED_ON, "nothing");
                Ok(draft.write(node).await?.replacing())
            };
            return write(seat, replace).await;
        }
        2 => change_schema(&seen),
        3 | 4 if !seen.snapshots().is_empty() => seen.roll_back(seat.pick(&seen.snapshots())),
        _ => return,
    };
    drop(seat.call(async |node| node.send(&commit).await).await);
}

/// Adds a column, and notes in a property how many snapshots came before it.
fn change_schema(seen: &Seen) -> Commit {
    let (mut commit, metadata) = (seen.add_column(), &seen.metadata);
    let head = metadata.current_snapshot().map(|head| head.id);
    let note = json!({end_of(metadata.current_schema().schema_id): metadata.snapshots().len().to_string()});
    commit.body["requirements"] =
        json!([{"type": "assert-ref-snapshot-id", "ref": "main", "snapshot-id": head}]);
    commit.body["updates"].as_array_mut().unwrap().push(json!({"action": "set-properties", "updates": note}));
    commit
}

fn end_of(schema_id: i32) -> String {
    format!("end-of-schema-{schema_id}")
}

/// Deletes files without asking whether they are needed.
async fn litter(seat: &Seat) {
    for _ in 0..seat.below(8) {
        seat.give_way().await;
    }
    let Ok(seen) = seat.call(async |node| node.load(TABLE).await).await else { return };
    let Ok(mut keys) = seat.call(async |node| node.keys(&seen.table).await).await else { return };
    keys.retain(|_| seat.chance(4));
    clients::delete(seat, &seen, &keys).await;
}

/// Runs one seed, and counts its merged appends.
fn run(seed: u64, backend: Backend) -> usize {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime.block_on(async {
        let (cluster, auditor) = fixture::start(backend).await;
        let properties = json!({
            "format-version": (1 + seed % 3).to_string(),
            "floeberg.commit.merge-appends": "true",
            "commit.manifest.min-count-to-merge": "3",
        });
        let created =
            auditor.iceberg.create_table(&plain(), &name(TABLE), &new_table(TABLE, false, properties)).await;
        let mut ledger = Ledger::default();
        ledger.merges = true;
        ledger.created(&created.unwrap().table);
        let stage = Arc::new(Stage::new(seed, cluster.test.store.clone(), cluster, ledger));
        let seats = ACTORS.map(|_| Seat::new(stage.clone()));
        for _ in 0..ROUNDS {
            stage.play(ACTORS.iter().zip(&seats).map(|(act, seat)| act(seat))).await;
            let seen = auditor.load(TABLE).await.unwrap();
            let mut ledger = stage.ledger.lock();
            ledger.outbox.clear();
            ledger.observed(seen.table.id, &seen.snapshots());
        }
        auditor.assert_whole().await;
        let merged = audit(&auditor, &auditor.load(TABLE).await.unwrap()).await;
        stage.cluster.empty_out(&auditor).await;
        merged
    })
}

async fn audit(auditor: &Node, seen: &Seen) -> usize {
    let (metadata, mut merged) = (&seen.metadata, 0);
    let log: Vec<i64> = metadata.snapshot_log().map(|entry| entry.snapshot_id).collect();
    let mut files = HashMap::<i64, Vec<i64>>::new();
    for snapshot in metadata.snapshots() {
        let mut expected = vec![snapshot.id];
        if let Some(parent) = snapshot.parent_id {
            let at = log.iter().position(|id| *id == snapshot.id).unwrap();
            assert_eq!(log[at - 1], parent, "{} displaced a snapshot", snapshot.id);
            expected.extend(files[&parent].iter().filter(|_| snapshot.operation == Some(Operation::Append)));
            expected.sort_unstable();
        }
        assert_eq!(auditor.sound_files(seen, snapshot).await, expected, "the files of {}", snapshot.id);
        files.insert(snapshot.id, expected);
        let drafted_on = metadata.summary(snapshot.id).unwrap()[DRAFTED_ON].parse().ok();
        if drafted_on.unwrap_or(0) != snapshot.parent_id.unwrap_or(0) {
            assert_may_merge(seen, snapshot, drafted_on.expect("a replace was merged"), &log);
            merged += 1;
        }
    }
    merged
}

fn assert_may_merge(seen: &Seen, snapshot: &Snapshot, drafted_on: i64, log: &[i64]) {
    let id = snapshot.id;
    let history: Vec<&Snapshot> = seen.metadata.ancestors(id).collect();
    assert_eq!(snapshot.operation, Some(Operation::Append), "{id} was merged");
    let end = seen.metadata.property(&end_of(snapshot.schema_id.unwrap())).map(|end| end.parse().unwrap());
    assert!(end.is_none_or(|end| seen.snapshots()[..end].contains(&id)), "{id} outlived its schema");
    if drafted_on == 0 {
        let is_grown =
            |logged: &i64| history.iter().any(|it| it.id == *logged && it.operation == snapshot.operation);
        assert!(log.iter().take_while(|logged| **logged != id).all(is_grown), "{id} is a late first append");
    } else {
        assert!(history.iter().any(|earlier| earlier.id == drafted_on), "{id} outlived its parent");
    }
}

fn assert_hold(seeds: Range<u64>, backend: Backend) {
    let (count, merged) = (seeds.clone().count(), AtomicUsize::new(0));
    let run = |seed| _ = merged.fetch_add(run(seed, backend), Ordering::Relaxed);
    assert_eq!(failing(seeds, run), []);
    assert!(merged.into_inner() >= count / 4, "too few appends were merged to show anything");
}

#[test]
fn promises_hold_on_sqlite() {
    let Range { start, end } = seeds();
    assert_hold(start..start + (end - start).div_ceil(3), Backend::Sqlite);
}

#[test]
fn promises_hold_on_postgres() {
    assert_hold(0..3, Backend::Postgres);
}
