//! Finds snapshots by id.

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use super::Snapshot;
use crate::list::{Item, List};

/// Building the map costs about as much as this many searches of the whole list.
const SEARCHES_BEFORE_MAP: usize = 16;

/// Most documents are asked for a few snapshots and then replaced, so a map is built only once it pays.
#[derive(Debug, Default)]
pub(super) struct SnapshotIndex {
    searches: AtomicUsize,
    positions: OnceLock<HashMap<i64, usize>>,
}

impl SnapshotIndex {
    /// `snapshots` must be the same on every call.
    pub fn find<'a>(&self, snapshots: &'a List<Arc<Snapshot>>, id: i64) -> Option<&'a Item<Arc<Snapshot>>> {
        if self.positions.get().is_none()
            && self.searches.fetch_add(1, Ordering::Relaxed) < SEARCHES_BEFORE_MAP
        {
            return snapshots.0.iter().rfind(|item| item.value.id == id);
        }
        let positions =
            self.positions.get_or_init(|| snapshots.values().map(|snapshot| snapshot.id).zip(0..).collect());
        snapshots.0.get(*positions.get(&id)?)
    }
}
