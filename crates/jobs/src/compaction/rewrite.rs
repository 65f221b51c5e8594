//! Rewrites the groups of a plan, several at a time. A file that cannot be rewritten costs only itself.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use metadata::TableMetadata;
use parking_lot::Mutex;
use rows::proof::{Ledger, Opened};
use rows::{Fault, FaultKind, Layout, Rewriter, Rewritten, Table};
use tokio::sync::SemaphorePermit;

use super::plan::{Group, Plan, Rules};
use crate::left::Left;
use crate::task::Task;
use crate::{Error, Result, priority};

/// A smaller rewrite is over before requests feel it, and is not made to wait for an idle core.
const LONG_WORK_BYTES: u64 = 16 << 20;

/// A group, and the files that hold its rows now.
pub(super) struct Replacement {
    pub inputs: Group,
    pub new: Rewritten,
}

/// What the threads of one pass share.
struct Pass<'a> {
    task: &'a Task,
    metadata: &'a TableMetadata,
    rules: &'a Rules<'a>,
    ledger: Ledger,
    use_idle_time: AtomicBool,
    left: Mutex<&'a mut Left>,
}

/// Rewrites what it can of every group, and notes the rest in `left`.
pub(super) fn all(
    task: &Task,
    table: &Table,
    plan: Plan,
    opened: &Opened,
    left: &mut Left,
) -> Result<Vec<Replacement>> {
    let Plan { groups, rules, deletes, .. } = plan;
    let ledger = Ledger::new(table, if groups.is_empty() { &[] } else { &deletes }, opened)?;
    task.advance(0, groups.iter().map(|group| group.len() as u64).sum());
    let is_long =
        groups.iter().map(|group| rules.bytes(group)).fold(0, u64::saturating_add) >= LONG_WORK_BYTES;
    let (use_idle_time, left, next) = (AtomicBool::new(is_long), Mutex::new(left), AtomicUsize::new(0));
    let pass = Pass { task, metadata: table.metadata, rules: &rules, ledger, use_idle_time, left };
    let work = || {
        let mut done = Vec::new();
        while let Some(inputs) = groups.get(next.fetch_add(1, Ordering::Relaxed)) {
            done.extend(
                pass.rewrite(inputs.clone()).inspect_err(|_| next.store(groups.len(), Ordering::Relaxed))?,
            );
        }
        Ok(done)
    };
    std::thread::scope(|scope| {
        let threads: Vec<_> = (0..task.worker.threads.min(groups.len())).map(|_| scope.spawn(work)).collect();
        let ended = |_| Err(Error::Failed("A thread of compaction ended early".into()));
        let results: Vec<Result<Vec<_>>> =
            threads.into_iter().map(|thread| thread.join().unwrap_or_else(ended)).collect();
        Ok(results.into_iter().collect::<Result<Vec<_>>>()?.into_iter().flatten().collect())
    })
}

impl Pass<'_> {
    /// A group that meets a fault is tried again with the memory of all threads, and without its faulty files.
    fn rewrite(&self, mut inputs: Group) -> Result<Option<Replacement>> {
        let shared = self.threads(1)?;
        if let Ok(new) = self.attempt(&inputs, &self.task.table(self.metadata))? {
            return Ok(Some(Replacement { inputs, new }));
        }
        drop(shared);
        let (_alone, table) = (self.threads(self.task.worker.threads)?, self.task.large_table(self.metadata));
        while self.rules.gains(&inputs) {
            let (faults, before) = (self.rewriter(&table).faults(&inputs)?, inputs.len());
            inputs.retain(|input| {
                !faults.iter().any(|it| it.file.as_ref().is_some_and(|path| input.needs(path)))
            });
            if inputs.len() < before {
                faults.into_iter().for_each(|fault| self.leave(fault));
                continue;
            }
            match self.attempt(&inputs, &table)? {
                Ok(new) => return Ok(Some(Replacement { inputs, new })),
                Err(fault) => {
                    let first = inputs.first().map(|input| input.data.file.path.clone());
                    let reason = format!("{} (a group of {before} files is left alone)", fault.reason);
                    self.leave(Fault { file: fault.file.or(first), reason, ..fault });
                    break;
                }
            }
        }
        Ok(None)
    }

    fn attempt(&self, inputs: &Group, table: &Table) -> Result<Result<Rewritten, Fault>> {
        let once = || {
            let mut files_read = 0;
            let rewritten = self.rewriter(table).rewrite(inputs, || {
                self.task.advance(1, 0);
                files_read += 1;
            });
            // They may be read again.
            self.task.advance(0, if rewritten.is_ok() { 0 } else { files_read });
            Ok(rewritten.map(Ok).or_else(|error| error.into_fault().map(Err))?)
        };
        if self.use_idle_time.load(Ordering::Relaxed) {
            match priority::in_idle_time(once) {
                Some(outcome) => return outcome,
                None => self.use_idle_time.store(false, Ordering::Relaxed),
            }
        }
        once()
    }

    fn rewriter<'t>(&'t self, table: &'t Table) -> Rewriter<'t> {
        let (layout, sort_memory): (&Layout, _) = (self.rules.layout, self.task.worker.sort_memory());
        Rewriter { table, new_files: self.task, layout, ledger: &self.ledger, sort_memory }
    }

    /// Takes the turn, and the memory, of so many of the node's threads.
    fn threads(&self, count: usize) -> Result<SemaphorePermit<'_>> {
        let permits = self.task.worker.rewriting.acquire_many(u32::try_from(count).unwrap_or(u32::MAX));
        self.task.runtime.block_on(permits).map_err(|_| Error::Stopped)
    }

    fn leave(&self, mut fault: Fault) {
        if fault.kind == FaultKind::TooLarge {
            fault.reason += " (see --memory-budget)";
        }
        self.left.lock().add(fault);
    }
}
