//! Actors that use tables, with the bad habits of real engines.
//!
//! A data file is a list of row numbers, and a snapshot has the number of the row that it adds.

use catalog::{Error, Result};

use super::ledger::{Fate, Sent};
use super::{Seat, TABLES};
use crate::fixture::{Append, DAY, LARGE, Node, Seen, is_refusal};

/// The rows of a table's current snapshot.
pub async fn rows(node: &Node, seen: &Seen) -> Result<Vec<i64>> {
    let Some(snapshot) = seen.metadata.current_snapshot() else { return Ok(Vec::new()) };
    let (mut files, mut rows) = (Vec::new(), Vec::new());
    for (path, _) in node.manifests(seen, snapshot).await? {
        let manifest = node.read(&seen.table, &seen.key(&path)).await?;
        manifest::walk::live_files(&manifest, |file| files.push(seen.key(&file.path))).unwrap();
    }
    for key in files {
        let text = String::from_utf8(node.read(&seen.table, &key).await?).unwrap();
        rows.extend(text.trim_end_matches('\0').split(' ').map(|row| row.parse::<i64>().unwrap()));
    }
    Ok(rows)
}

/// Adds a row to one table, or to both in a transaction. Unless that is acknowledged, it may delete what
/// it wrote: the data file as DuckDB does, or all of it as ClickHouse does.
pub async fn write(seat: &Seat) {
    let tables = if seat.chance(6) { TABLES.to_vec() } else { vec![busy_table(seat)] };
    let mut prepared = Vec::new();
    for table in tables {
        let Ok(append) = seat.call(async |node| prepare(seat, node, table).await).await else { return };
        prepared.push(append);
    }
    deliver(seat, prepared).await;
}

/// Sends snapshots as one request, a few times at most, and may clean up after a failure.
pub async fn deliver(seat: &Seat, prepared: Vec<(Seen, Append)>) {
    let (mut commits, rows): (Vec<_>, _) = prepared.iter().map(|(_, it)| (it.commit.clone(), it.id)).unzip();
    commits[0].key = seat.chance(3).then(|| seat.ledger.lock().new_key());
    let sent = Sent { commits, rows, at: seat.cluster.clock.now() };
    let has_twin = seat.chance(3);
    seat.ledger.lock().outbox.extend(has_twin.then(|| sent.clone()));
    for _ in 0..=seat.below(4) {
        match send(seat, &sent, has_twin).await {
            Ok(()) => return seat.ledger.lock().acknowledged.push(sent),
            Err(error) if is_refusal(&error) => break,
            Err(_) => {}
        }
    }
    for (seen, append) in prepared {
        delete(seat, &seen, &append.files()[..seat.pick(&[0, 1, 3])]).await;
    }
}

/// Is a proxy that sends a request again while the first copy may still run, or else a client that
/// resends one that was acknowledged long ago.
pub async fn echo(seat: &Seat) {
    while !seat.is_alone() && seat.ledger.lock().outbox.is_empty() {
        seat.give_way().await;
    }
    let twin = seat.ledger.lock().outbox.pop();
    if let Some(twin) = twin {
        return drop(send(seat, &twin, true).await);
    }
    let old = seat.ledger.lock().acknowledged.clone();
    if !old.is_empty() {
        let sent = seat.pick(&old);
        let answer = seat.call(async |node| transmit(node, &sent).await).await;
        let forgotten = sent.at <= seat.cluster.clock.before(DAY);
        assert!(forgotten || !answer.as_ref().is_err_and(is_refusal), "answers disagree: {answer:?}");
    }
}

/// Expires snapshots, and then deletes and overwrites files without asking whether they are needed.
pub async fn tidy(seat: &Seat) {
    let table = busy_table(seat);
    let Ok(seen) = seat.call(async |node| node.load(table).await).await else { return };
    let current = seen.metadata.current_snapshot().map(|snapshot| snapshot.id);
    let old: Vec<i64> = seen.snapshots().into_iter().filter(|id| Some(*id) != current).collect();
    if !old.is_empty() && seat.chance(2) {
        drop(seat.call(async |node| node.send(&seen.expire(&old)).await).await);
    }
    if let Some(id) = current.filter(|_| seat.chance(3)) {
        drop(seat.call(async |node| node.put(&seen.table, &format!("data/{id}"), b"0").await).await);
    }
    let Ok(mut keys) = seat.call(async |node| node.keys(&seen.table).await).await else { return };
    keys.retain(|_| seat.chance(2));
    delete(seat, &seen, &keys).await;
}

/// Mostly the same one, so that actors meet.
pub fn busy_table(seat: &Seat) -> &'static str {
    TABLES[usize::from(seat.chance(4))]
}

/// Writes a snapshot that appends a file, or one that replaces all files as compaction does.
async fn prepare(seat: &Seat, node: &Node, table: &str) -> Result<(Seen, Append)> {
    let seen = node.load(table).await?;
    let (row, replaces) = (seat.ledger.lock().new_row(seen.table.id), seat.chance(3));
    let kept = if replaces { rows(node, &seen).await? } else { Vec::new() };
    let text: Vec<String> = kept.iter().chain([&row]).map(i64::to_string).collect();
    let mut bytes = text.join(" ").into_bytes();
    if seat.chance(8) {
        bytes.extend(vec![0; LARGE]);
    }
    let append = if replaces {
        node.prepare_beside(&seen, row, &bytes, Vec::new()).await?
    } else {
        node.prepare_with(&seen, row, &bytes).await?
    };
    Ok((seen, append))
}

async fn transmit(node: &Node, sent: &Sent) -> Result<()> {
    match &sent.commits[..] {
        [only] => node.send(only).await.map(drop),
        several => node.send_all(several).await,
    }
}

/// A refusal says that no copy has applied so far. Only a conflict also rules out a twin that comes later:
/// a table that was missing may be back by then.
async fn send(seat: &Seat, sent: &Sent, has_twin: bool) -> Result<()> {
    let answer = seat.call(async |node| transmit(node, sent).await).await;
    let is_final = |error: &Error| matches!(error, Error::Conflict(_)) && !seat.ledger.lock().merges;
    match &answer {
        Ok(()) => seat.ledger.lock().told(&sent.rows, Fate::Applied),
        Err(error) if is_final(error) || (is_refusal(error) && !has_twin) => {
            seat.ledger.lock().told(&sent.rows, Fate::Refused);
        }
        Err(_) => {}
    }
    answer
}

/// A dropped table protects nothing, so the ledger learns of a delete that may have met one.
pub async fn delete(seat: &Seat, seen: &Seen, keys: &[impl AsRef<str>]) {
    if keys.is_empty() {
        return;
    }
    drop(seat.call(async |node| node.delete_all(&seen.table, keys).await).await);
    let mut ledger = seat.ledger.lock();
    let holder = ledger.holder(&seen.table.name);
    holder.raided |= holder.dropped;
}
