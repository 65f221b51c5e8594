//! Rewrites the groups of a plan, several at a time. A file that cannot be rewritten costs only itself.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use metadata::TableMetadata;
use parking_lot::Mutex;
use rows::proof::{Ledger, Opened};
use rows::{Fault, FaultKind, Input, Layout, Rewriter, Rewritten, Table};
use tokio::sync::SemaphorePermit;

use super::packer::Group;
use super::plan::Plan;
use super::rules::Rules;
use crate::left::Left;
use crate::task::Task;
use crate::{Error, Result, priority};

/// The room that a sort takes on the disk, for each byte of its inputs: its runs, and then its outputs.
const SORT_ROOM: u64 = 3;
/// A smaller rewrite is over before requests feel it, and is not made to wait for an idle core.
const LONG_WORK_BYTES: u64 = 16 << 20;

/// A group, and what is to take its place.
pub(super) struct Replacement {
    pub inputs: Vec<Input>,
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
    task.advance(0, groups.iter().map(|group| group.inputs.len() as u64).sum());
    let is_long =
        groups.iter().map(|group| rules.bytes(&group.inputs)).fold(0, u64::saturating_add) >= LONG_WORK_BYTES;
    let (use_idle_time, left, next) = (AtomicBool::new(is_long), Mutex::new(left), AtomicUsize::new(0));
    let pass = Pass { task, metadata: table.metadata, rules: &rules, ledger, use_idle_time, left };
    let work = || {
        let mut done = Vec::new();
        while let Some(group) = groups.get(next.fetch_add(1, Ordering::Relaxed)) {
            done.extend(
                pass.work_on(group.clone()).inspect_err(|_| next.store(groups.len(), Ordering::Relaxed))?,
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
    fn work_on(&self, mut group: Group) -> Result<Option<Replacement>> {
        let shared = self.threads(1)?;
        let room = self.rules.bytes(&group.inputs).saturating_mul(if self.rules.layout.is_sorted() {
            SORT_ROOM
        } else {
            1
        });
        let Some(_room) = self.task.room_for(if group.rewrites { room } else { 0 })? else {
            self.leave_group(
                &group,
                unfit(format!(
                    "The disk, or the quota of the table bucket, lacks room for {} MiB more",
                    room.div_ceil(1 << 20)
                )),
            );
            return Ok(None);
        };
        if let Ok(new) = self.attempt(&group, &self.task.table(self.metadata))? {
            return Ok(self.if_gained(group, new));
        }
        drop(shared);
        let (_alone, table) = (self.threads(self.task.worker.threads)?, self.task.large_table(self.metadata));
        while if group.rewrites { self.rules.gains(&group.inputs) } else { !group.inputs.is_empty() } {
            let inputs = &mut group.inputs;
            let (faults, before) = (self.rewriter(&table).faults(inputs)?, inputs.len());
            inputs.retain(|input| {
                !faults.iter().any(|it| it.file.as_ref().is_some_and(|path| input.needs(path)))
            });
            if inputs.len() < before {
                faults.into_iter().for_each(|fault| self.leave(fault));
                continue;
            }
            match self.attempt(&group, &table)? {
                Ok(new) => return Ok(self.if_gained(group, new)),
                Err(fault) => self.leave_group(&group, fault),
            }
            break;
        }
        Ok(None)
    }

    fn if_gained(&self, group: Group, new: Rewritten) -> Option<Replacement> {
        if new.outputs.as_ref().is_some_and(|outputs| !self.rules.has_gained(&group.inputs, outputs)) {
            self.leave_group(&group, unfit("A rewrite gave no better files, and was discarded".into()));
            return None;
        }
        Some(Replacement { inputs: group.inputs, new })
    }

    fn attempt(&self, Group { inputs, rewrites }: &Group, table: &Table) -> Result<Result<Rewritten, Fault>> {
        let once = || {
            let (rewriter, mut files_read) = (self.rewriter(table), 0);
            let mut file_done = || {
                self.task.advance(1, 0);
                files_read += 1;
            };
            let done = match rewrites {
                true => rewriter.rewrite(inputs, file_done),
                false => {
                    rewriter.resolve_deletes(inputs).inspect(|_| inputs.iter().for_each(|_| file_done()))
                }
            };
            // They may be read again.
            self.task.advance(0, if done.is_ok() { 0 } else { files_read });
            Ok(done.map(Ok).or_else(|error| error.into_fault().map(Err))?)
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

    fn leave_group(&self, Group { inputs, .. }: &Group, fault: Fault) {
        let first = inputs.first().map(|input| input.data.file.path.clone());
        let reason = format!("{} (a group of {} files is left alone)", fault.reason, inputs.len());
        self.leave(Fault { file: fault.file.or(first), reason, ..fault });
    }

    fn leave(&self, mut fault: Fault) {
        if fault.kind == FaultKind::TooLarge {
            fault.reason += " (see --memory-budget)";
        }
        self.left.lock().add(fault);
    }
}

fn unfit(reason: String) -> Fault {
    Fault { kind: FaultKind::Unfit, reason, file: None }
}
