//! Rewrites the groups of a plan, several at a time.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use manifest::DataFile;
use metadata::TableMetadata;

use super::plan::{self, Group};
use crate::data::{self, Deleted, Layout, Output, Sorter};
use crate::task::Task;
use crate::{Error, Result, priority};

/// A smaller rewrite is over before requests feel it, and is not made to wait for an idle core.
const LONG_WORK_BYTES: u64 = 16 << 20;

/// A group, and the files that hold its rows now.
pub(super) struct Rewritten<'a> {
    pub inputs: &'a Group,
    pub outputs: Vec<DataFile>,
}

/// Rewrites every group, or fails as soon as one does.
pub(super) fn all<'a>(
    task: &Task,
    metadata: &TableMetadata,
    layout: &Layout,
    groups: &'a [Group],
) -> Result<Vec<Rewritten<'a>>> {
    groups.iter().flatten().try_for_each(|input| data::check_readable(metadata, input))?;
    task.advance(0, groups.iter().map(|group| group.len() as u64).sum());
    let next = AtomicUsize::new(0);
    let is_long = groups.iter().map(plan::bytes).fold(0, u64::saturating_add) >= LONG_WORK_BYTES;
    let use_idle_time = AtomicBool::new(is_long);
    let rewrite = |inputs| {
        let mut files_read = 0;
        if use_idle_time.load(Ordering::Relaxed) {
            match priority::in_idle_time(|| one(task, metadata, layout, inputs, &mut files_read)) {
                Some(outputs) => return outputs,
                None => use_idle_time.store(false, Ordering::Relaxed),
            }
        }
        task.advance(0, files_read);
        one(task, metadata, layout, inputs, &mut files_read)
    };
    let work = || {
        let mut done = Vec::new();
        while let Some(inputs) = groups.get(next.fetch_add(1, Ordering::Relaxed)) {
            let _permit =
                task.runtime.block_on(task.worker.rewriting.acquire()).map_err(|_| Error::Stopped)?;
            let outputs = rewrite(inputs).inspect_err(|_| next.store(groups.len(), Ordering::Relaxed))?;
            done.push(Rewritten { inputs, outputs });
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

fn one(
    task: &Task,
    metadata: &TableMetadata,
    layout: &Layout,
    inputs: &Group,
    files_read: &mut u64,
) -> Result<Vec<DataFile>> {
    let deleted = Deleted::load(task, metadata, layout, inputs)?;
    let mut output = Output::new(task, metadata, layout);
    let mut sorter = Sorter::new(task, layout)?;
    for input in inputs {
        data::read_rows(task, metadata, layout, &input.data, &deleted, |batch| match &mut sorter {
            Some(sorter) => sorter.add(&batch),
            None => output.write(&batch),
        })?;
        task.advance(1, 0);
        *files_read += 1;
    }
    drop(deleted);
    sorter.map_or(Ok(()), |sorter| sorter.finish(|batch| output.write(&batch)))?;
    let partition = inputs.first().map(|input| input.data.file.partition.clone()).unwrap_or_default();
    Ok(output.finish()?.into_iter().map(|file| DataFile { partition: partition.clone(), ..file }).collect())
}
