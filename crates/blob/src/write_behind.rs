//! Writes a file so that the disk works while more bytes arrive.

use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread::{self, JoinHandle};

/// Unsynced bytes at which a sync starts in the background, unless one is running. With more the disk idles at the start
/// of an upload, and with fewer each sync's fixed cost shows.
const EARLY_SYNC_BYTES: u64 = 1 << 20;

/// A new file that is only appended to.
pub(crate) struct WriteBehind {
    shared: Arc<Shared>,
    written: u64,
    syncer: Option<JoinHandle<io::Result<()>>>,
}

/// The counts only time the early syncs. Durability does not rest on them.
struct Shared {
    file: File,
    /// How far the background is to sync.
    wanted: AtomicU64,
    synced: AtomicU64,
}

impl WriteBehind {
    pub(crate) fn new(file: File) -> Self {
        let shared = Arc::new(Shared { file, wanted: 0.into(), synced: 0.into() });
        Self { shared, written: 0, syncer: None }
    }

    /// Appends bytes. It also fails if a sync in the background has.
    pub(crate) fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        (&self.shared.file).write_all(bytes)?;
        self.written += bytes.len() as u64;
        self.shared.wanted.store(self.written, Ordering::Relaxed);
        if self.shared.due().is_some() && self.syncer.as_ref().is_none_or(JoinHandle::is_finished) {
            self.join_syncer()?;
            let shared = self.shared.clone();
            self.syncer =
                Some(thread::Builder::new().name("blob-sync".into()).spawn(move || shared.catch_up())?);
        }
        Ok(())
    }

    /// Makes all that was written durable.
    pub(crate) fn sync(&mut self) -> io::Result<()> {
        self.shared.wanted.store(0, Ordering::Relaxed);
        self.shared.file.sync_data().and(self.join_syncer())?;
        self.shared.synced.store(self.written, Ordering::Relaxed);
        Ok(())
    }

    /// The kernel reports a failed write to one sync only, so no sync's result may be dropped.
    fn join_syncer(&mut self) -> io::Result<()> {
        let Some(syncer) = self.syncer.take() else { return Ok(()) };
        syncer.join().unwrap_or_else(|_| Err(ErrorKind::Other.into()))
    }
}

impl Shared {
    /// How far the next early sync would reach, if it is time for one.
    fn due(&self) -> Option<u64> {
        let wanted = self.wanted.load(Ordering::Relaxed);
        (wanted >= self.synced.load(Ordering::Relaxed) + EARLY_SYNC_BYTES).then_some(wanted)
    }

    /// One sync follows another at once, so that a disk that is behind never waits for the writer.
    fn catch_up(&self) -> io::Result<()> {
        while let Some(reach) = self.due() {
            self.file.sync_data()?;
            self.synced.store(reach, Ordering::Relaxed);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failed_early_sync_is_reported_although_later_ones_succeed() {
        let failing = || {
            let mut file = WriteBehind::new(tempfile::tempfile().unwrap());
            let syncer = thread::spawn(|| Err(ErrorKind::StorageFull.into()));
            while !syncer.is_finished() {
                thread::yield_now();
            }
            file.syncer = Some(syncer);
            file
        };
        assert_eq!(failing().sync().unwrap_err().kind(), ErrorKind::StorageFull);
        let enough = vec![0; EARLY_SYNC_BYTES as usize];
        assert_eq!(failing().write(&enough).unwrap_err().kind(), ErrorKind::StorageFull);
    }
}
