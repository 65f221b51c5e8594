//! Keeps the jobs of a node from filling its disk.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::Result;
use crate::task::Task;

/// Space that is set aside for one rewrite, until this is dropped.
pub(crate) struct Room {
    promised: Arc<AtomicU64>,
    bytes: u64,
}

impl Task {
    /// Sets `bytes` aside, if the storage has them besides what other threads were promised.
    pub fn room_for(&self, bytes: u64) -> Result<Option<Room>> {
        let Some(free) = self.call(|lease| async move { lease.room().await })? else {
            return Ok(Some(Room { promised: Arc::default(), bytes: 0 }));
        };
        let promised = self.worker.promised.clone();
        let add = |others: u64| others.checked_add(bytes).filter(|all| bytes == 0 || *all <= free);
        let fits = promised.fetch_update(Ordering::Relaxed, Ordering::Relaxed, add).is_ok();
        Ok(fits.then(|| Room { promised, bytes }))
    }
}

impl Drop for Room {
    fn drop(&mut self) {
        self.promised.fetch_sub(self.bytes, Ordering::Relaxed);
    }
}
