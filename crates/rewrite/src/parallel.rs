//! Works on many files at once, and tells how far it is.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::Result;

/// Each holds one file in memory, and its rewritten form. More than the cores, since most wait for storage.
const WORKERS: usize = 8;

/// How far one part of a run has come.
#[derive(Debug, Clone, Copy)]
pub struct Step {
    /// What is being done.
    pub what: &'static str,
    /// Files finished.
    pub done: usize,
    /// Files in all.
    pub total: usize,
}

/// Told of every finished file, from any thread.
pub type Progress<'a> = &'a (dyn Fn(Step) + Sync);

/// The results of `work` on each item, in no order. The first failure ends it.
pub(crate) fn map<'a, T: Sync, R: Send>(
    progress: Progress<'_>,
    what: &'static str,
    items: &'a [T],
    work: impl Fn(&'a T) -> Result<R> + Sync,
) -> Result<Vec<R>> {
    let (next, done, total) = (AtomicUsize::new(0), AtomicUsize::new(0), items.len());
    let worker = || -> Result<Vec<R>> {
        let mut results = Vec::new();
        while let Some(item) = items.get(next.fetch_add(1, Relaxed)) {
            results.push(work(item).inspect_err(|_| next.store(total, Relaxed))?);
            progress(Step { what, done: done.fetch_add(1, Relaxed) + 1, total });
        }
        Ok(results)
    };
    std::thread::scope(|scope| {
        let workers: Vec<_> = (0..WORKERS.min(total)).map(|_| scope.spawn(worker)).collect();
        let mut results = Vec::with_capacity(total);
        for worker in workers {
            results.extend(worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?);
        }
        Ok(results)
    })
}
