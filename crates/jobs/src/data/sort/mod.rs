//! An external merge sort. Runs spill to uncommitted files of the table, so they are encrypted like the rest.

mod key;
mod transform;

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{BinaryArray, RecordBatch};
use arrow_ipc::reader::StreamReader;
use arrow_ipc::writer::StreamWriter;
use arrow_schema::{DataType, Field, Schema, SchemaRef};
use arrow_select::interleave::interleave_record_batch;
use catalog::files::Object;
use uuid::Uuid;

use self::key::SortKey;
use super::Layout;
use super::stream::{Sink, Source};
use crate::Result;
use crate::task::Task;

/// About the size of a sorted batch. A merge holds one for each run.
const BATCH_BYTES: usize = 256 << 10;
/// What sorting takes for each row, beside the row.
const ROW_OVERHEAD: usize = size_of::<(&[u8], usize, usize)>();

/// Takes rows in any order, and gives them back in the table's.
pub(crate) struct Sorter<'a> {
    task: &'a Task,
    key: SortKey<'a>,
    /// The key, then the table's columns.
    schema: SchemaRef,
    held: Vec<RecordBatch>,
    held_bytes: usize,
    folder: String,
    runs: Vec<Object>,
}

impl<'a> Sorter<'a> {
    /// `None` if the table's rows are kept as they come.
    pub fn new(task: &'a Task, layout: &'a Layout) -> Result<Option<Self>> {
        let Some(order) = &layout.order else { return Ok(None) };
        let key = Arc::new(Field::new("key", DataType::Binary, false));
        let fields: Vec<_> = [key].into_iter().chain(layout.arrow.fields().iter().cloned()).collect();
        let (key, schema) = (SortKey::new(layout, order)?, Arc::new(Schema::new(fields)));
        let folder = format!("spill/{}/", Uuid::new_v4());
        Ok(Some(Self { task, key, schema, held: Vec::new(), held_bytes: 0, folder, runs: Vec::new() }))
    }

    pub fn add(&mut self, batch: &RecordBatch) -> Result<()> {
        let mut columns = batch.columns().to_vec();
        columns.insert(0, Arc::new(self.key.of(batch)?));
        let keyed = RecordBatch::try_new(self.schema.clone(), columns)?;
        self.held_bytes += keyed.get_array_memory_size() + ROW_OVERHEAD * keyed.num_rows();
        self.held.push(keyed);
        if self.held_bytes >= self.task.worker.sort_memory() { self.spill() } else { Ok(()) }
    }

    /// Gives all rows to `each`, in order.
    pub fn finish(mut self, mut each: impl FnMut(RecordBatch) -> Result<()>) -> Result<()> {
        let columns: Vec<usize> = (1..self.schema.fields().len()).collect();
        let without_key = |batch: RecordBatch| each(batch.project(&columns)?);
        if self.runs.is_empty() {
            return self.sort_held(without_key);
        }
        self.spill()?;
        let runs =
            self.runs.into_iter().map(|run| StreamReader::try_new(Source::stream(self.task, run), None));
        merge(runs.collect::<Result<_, _>>()?, without_key)?;
        self.task.discard(move |key| key.starts_with(&self.folder));
        Ok(())
    }

    fn spill(&mut self) -> Result<()> {
        let sink = Sink::new(self.task, format!("{}{}", self.folder, self.runs.len()));
        let mut writer = StreamWriter::try_new(sink, &self.schema)?;
        self.sort_held(|batch| Ok(writer.write(&batch)?))?;
        self.runs.push(writer.into_inner()?.finish()?);
        Ok(())
    }

    fn sort_held(&mut self, mut each: impl FnMut(RecordBatch) -> Result<()>) -> Result<()> {
        let (held, bytes) = (std::mem::take(&mut self.held), std::mem::take(&mut self.held_bytes));
        let mut rows = Vec::with_capacity(held.iter().map(RecordBatch::num_rows).sum());
        for (at, batch) in held.iter().enumerate() {
            rows.extend((0..batch.num_rows()).map(|row| (keys(batch).value(row), at, row)));
        }
        rows.sort_unstable();
        let batches: Vec<_> = held.iter().collect();
        for chunk in rows.chunks((BATCH_BYTES * rows.len() / bytes.max(1)).max(1)) {
            let places: Vec<_> = chunk.iter().map(|&(_, at, row)| (at, row)).collect();
            each(interleave_record_batch(&batches, &places)?)?;
        }
        Ok(())
    }
}

fn keys(batch: &RecordBatch) -> &BinaryArray {
    batch.column(0).as_binary()
}

/// Merges sorted runs whose batches are not empty. Rows are given out whenever a run's batch is used up.
fn merge<R>(runs: Vec<R>, mut each: impl FnMut(RecordBatch) -> Result<()>) -> Result<()>
where
    R: Iterator<Item = Result<RecordBatch, arrow_schema::ArrowError>>,
{
    let mut heads = Vec::new();
    for mut run in runs {
        heads.extend(run.next().transpose()?.map(|batch| (run, batch, 0)));
    }
    while !heads.is_empty() {
        let batches: Vec<&RecordBatch> = heads.iter().map(|(_, batch, _)| batch).collect();
        let entry = |at: usize, row| Reverse((keys(batches[at]).value(row), at, row));
        let mut heap: BinaryHeap<_> =
            heads.iter().enumerate().map(|(at, (_, _, row))| entry(at, *row)).collect();
        let (mut places, mut used_up) = (Vec::new(), 0);
        while let Some(Reverse((_, at, row))) = heap.pop() {
            places.push((at, row));
            if row + 1 == batches[at].num_rows() {
                used_up = at;
                break;
            }
            heap.push(entry(at, row + 1));
        }
        each(interleave_record_batch(&batches, &places)?)?;
        places.into_iter().for_each(|(at, row)| heads[at].2 = row + 1);
        let (mut run, ..) = heads.remove(used_up);
        heads.extend(run.next().transpose()?.map(|batch| (run, batch, 0)));
    }
    Ok(())
}
