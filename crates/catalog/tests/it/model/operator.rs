//! Actors that end tables, bring them back, and free space.

use catalog::{Error, Kind, Request, Result};
use metadata::NewTable;
use serde_json::json;

use super::ledger::Holder;
use super::{Seat, TABLES, clients};
use crate::fixture::{DAY, Node, is_refusal, keyed, name, new_table};

/// Brings back or replaces a dropped table, or else sometimes drops one. No other actor does either, so
/// it knows what each answer must be.
pub async fn manage(seat: &Seat) {
    let dropped = TABLES.into_iter().find(|table| !seat.ledger.lock().is_live(table));
    match dropped {
        Some(table) if seat.chance(5) => replace(seat, table).await,
        Some(table) if !seat.chance(4) => undrop(seat, table).await,
        None if seat.chance(4) => drop_table(seat, clients::busy_table(seat)).await,
        _ => {}
    }
}

/// Runs a pass. The clock may jump past the grace period first, under whatever is running.
pub async fn reclaim(seat: &Seat) {
    if seat.chance(3) {
        seat.cluster.clock.advance(DAY / 12);
    }
    if !seat.chance(3) {
        drop(seat.call(async |node| node.reclaimer.reclaim().await).await);
    }
}

async fn drop_table(seat: &Seat, table: &str) {
    let (purge, seen) = (seat.chance(3), seat.call(async |node| node.load(table).await).await);
    let lapses_at = purge.then(|| seat.cluster.clock.after(seat.cluster.settings.trash_retention));
    let holder = Holder { dropped: true, lapses_at, ..holder(seat, table) };
    *seat.ledger.lock().holder(table) = holder;
    let request = async |node: &Node, request: &Request| {
        node.tables.drop_table(request, &name(table), Kind::Iceberg, purge, None).await
    };
    insist(seat, request).await.expect("a table is lost");
    // Spark purges by deleting the files itself.
    if let (Ok(seen), true) = (seen, seat.chance(2)) {
        let keys = seat.call(async |node| node.keys(&seen.table).await).await.unwrap_or_default();
        clients::delete(seat, &seen, &keys[..seat.below(keys.len() + 1)]).await;
    }
}

async fn undrop(seat: &Seat, table: &str) {
    let (name, id) = (name(table), Some(holder(seat, table).id));
    let answer =
        insist(seat, async |node, request| node.tables.undrop(request, &name, id, &name).await).await;
    let holder = holder(seat, table);
    match answer {
        Ok(()) => {
            *seat.ledger.lock().holder(table) =
                Holder { dropped: false, lapses_at: None, raided: false, ..holder };
        }
        Err(error) => {
            let emptied = holder.raided && matches!(error, Error::Invalid(_));
            assert!(emptied || has_lapsed(seat, &holder), "a dropped table is lost: {error}");
            replace(seat, table).await;
        }
    }
}

/// Purges a dropped table, and creates another under its name.
async fn replace(seat: &Seat, table: &str) {
    let (name, holder) = (name(table), holder(seat, table));
    let purged =
        insist(seat, async |node, request| node.tables.purge(request, &name, Some(holder.id)).await).await;
    assert!(purged.is_ok() || has_lapsed(seat, &holder), "a dropped table is lost: {purged:?}");
    let new = forgetful(table, seat.chance(2));
    let created =
        insist(seat, async |node, request| node.iceberg.create_table(request, &name, &new).await).await;
    seat.ledger.lock().created(&created.expect("answers disagree").table);
}

/// A table with a short log, so that documents leave it: `at_once`, or after the grace period.
pub fn forgetful(table: &str, at_once: bool) -> NewTable {
    let mut properties = json!({"write.metadata.previous-versions-max": "1"});
    if at_once {
        properties["write.metadata.delete-after-commit.enabled"] = "true".into();
    }
    new_table(table, false, properties)
}

fn holder(seat: &Seat, table: &str) -> Holder {
    *seat.ledger.lock().holder(table)
}

fn has_lapsed(seat: &Seat, holder: &Holder) -> bool {
    holder.lapses_at.is_some_and(|at| at <= seat.cluster.clock.now())
}

/// Sends a request under one key until the answer is definite.
async fn insist<T>(seat: &Seat, send: impl AsyncFn(&Node, &Request) -> Result<T>) -> Result<T> {
    let request = keyed(&seat.ledger.lock().new_key());
    for _ in 0..100 {
        match seat.call(async |node| send(node, &request).await).await {
            Err(error) if !is_refusal(&error) || matches!(error, Error::Stale(_)) => {}
            answer => return answer,
        }
    }
    panic!("a request never gets an answer");
}
