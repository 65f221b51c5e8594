//! Turns stored batches of rows into data files, and commits those with the deletes that upserts need.

use std::sync::Arc;

use catalog::ingest::Batch;
use catalog::maintenance::Origin;
use metadata::TableMetadata;
use rows::{DeleteWriter, Inserter, LatestRows, Layout, LiveFile, Packed, Remover};

use super::Loaded;
use crate::error::skipped;
use crate::properties::target_size;
use crate::row_commit::RowCommit;
use crate::task::Task;
use crate::{Error, Result};

/// Data files that are ready to be committed.
pub(super) struct Writing<'a> {
    task: &'a Task,
    /// The version that they were written for.
    start: Arc<TableMetadata>,
    files: Vec<LiveFile>,
    /// The keys whose earlier rows go, if the batches are upserts.
    latest: Option<LatestRows>,
    /// Of the batches.
    pub rows: u64,
}

impl<'a> Writing<'a> {
    /// Of as many of the first `batches` as one commit takes. The others are removed from those.
    pub fn of_first(task: &'a Task, batches: &mut Vec<Batch>) -> Result<Self> {
        Self::new(task, batches, LatestRows::is_large)
    }

    /// Of all `batches`, which must be of one kind.
    pub fn of_all(task: &'a Task, batches: &mut Vec<Batch>) -> Result<Self> {
        let (count, writing) = (batches.len(), Self::new(task, batches, |_| false)?);
        (batches.len() == count)
            .then_some(writing)
            .ok_or_else(|| skipped!("The parts of a load must have one key"))
    }

    fn new(task: &'a Task, batches: &mut Vec<Batch>, is_enough: fn(&LatestRows) -> bool) -> Result<Self> {
        let start = task.head()?.metadata;
        let (table, layout) =
            (task.table(&start), Layout::for_new_rows(&start, target_size(&start, &task.policy()?)?)?);
        let mut inserter = Inserter::new(&table, task, &layout, task.worker.sort_memory())?;
        let (mut key, mut latest, mut taken, mut rows) = (None, None::<LatestRows>, 0, 0);
        for batch in batches.iter() {
            let batch = read(task, batch)?;
            if *key.get_or_insert_with(|| batch.key.clone()) != batch.key
                || latest.as_ref().is_some_and(is_enough)
            {
                break;
            }
            match &mut latest {
                _ if batch.key.is_empty() => inserter.add(&batch.rows(&layout, |_| ())?)?,
                Some(latest) => latest.note(&batch)?,
                none => none.insert(LatestRows::new(&start, &batch.key)?).note(&batch)?,
            }
            (taken, rows) = (taken + 1, rows + batch.count() as u64);
        }
        batches.truncate(taken);
        if let Some(latest) = &mut latest {
            for batch in batches.iter() {
                inserter.add(&latest.survivors(&read(task, batch)?, &layout)?)?;
            }
        }
        let files = inserter.finish()?;
        Ok(Self { task, start: start.clone(), files, latest, rows })
    }

    /// With `replaces`, all other rows go. `time` gives the snapshot's.
    pub fn commit(&self, origin: &Origin, replaces: bool, time: impl Fn() -> i64) -> Result<Loaded> {
        let (task, start) = (self.task, &self.start);
        let mut remover = self.latest.as_ref().filter(|_| !replaces).map(Remover::replaced_by);
        // The long search comes before the turn in the table's queue, which then holds up no writer for long.
        if let Some(remover) = &mut remover {
            let head = task.head()?;
            let table = task.large_table(&head.metadata);
            // An erasure may take this version's files away. A failure that lasts comes again below.
            if let Ok(deletes) = RowCommit::new(task, &table, &head).and_then(|next| next.deletes()) {
                let _ = remover.find(&table, &deletes);
            }
        }
        task.in_turn(|head| {
            if start.spec(start.default_spec().spec_id) != head.metadata.spec(start.default_spec().spec_id) {
                return Err(Error::failed("The table's partition spec was removed meanwhile"));
            }
            let table = task.large_table(&head.metadata);
            let (mut next, mut writer) =
                (RowCommit::new(task, &table, &head)?, DeleteWriter::new(&head.metadata, task));
            let mut removed_rows = 0;
            if replaces {
                next.drop_all()?;
            }
            if let Some(remover) = &mut remover {
                // A file that is emptied stays too. Were it dropped, a compaction that is reading it would be in vain.
                for removal in remover.find(&table, &next.deletes()?)? {
                    next.delete_rows(&removal, &mut writer)?;
                    removed_rows += removal.count;
                }
            }
            self.files.iter().for_each(|file| next.add(file.clone()));
            let added_rows = next.edit.added.records.unsigned_abs();
            Ok(Loaded { snapshot_id: next.commit(origin.clone(), time(), None)?, added_rows, removed_rows })
        })
    }
}

fn read(task: &Task, batch: &Batch) -> Result<Packed> {
    let object = batch.object.clone();
    Ok(Packed::parse(task.call(|lease| async move { lease.read(&object, 0..object.size).await })?)?)
}
