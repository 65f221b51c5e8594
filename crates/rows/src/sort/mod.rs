//! An external merge sort. Runs spill to uncommitted files of the table, so they are encrypted like the rest.

mod key;
mod transform;

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};
use std::io::{self, Read};
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::UInt64Type;
use arrow_array::{ArrayRef, BinaryArray, RecordBatch, UInt64Array};
use arrow_ipc::reader::StreamReader;
use arrow_ipc::writer::StreamWriter;
use arrow_schema::{DataType, Field, Schema, SchemaRef};
use arrow_select::interleave::interleave_record_batch;
use metadata::PartitionField;
use uuid::Uuid;

pub(crate) use self::key::SortKey;
use crate::memory::{cut, row_bytes};
use crate::{File, Layout, NewFiles, Result, Table};

/// About the size of a sorted batch, and the least that it gives each primitive column.
const BATCH_BYTES: usize = 256 << 10;
const COLUMN_BYTES: usize = 1 << 10;
/// What sorting takes for each row, beside the row.
const ROW_OVERHEAD: usize = size_of::<(&[u8], usize, usize)>() + size_of::<usize>();
const ARRAY_OVERHEAD: usize = 256;
/// What reading a run takes, beside its batch.
const RUN_OVERHEAD: usize = 1 << 20;
/// Runs are compressed, since the rows of a small file can be gigabytes of repetition.
const SPILL_LEVEL: i32 = -1;

type Each<'e> = &'e mut dyn FnMut(RecordBatch) -> Result<()>;

/// Takes rows in any order, and gives them back in the table's.
pub(crate) struct Sorter<'a> {
    table: &'a Table<'a>,
    new_files: &'a dyn NewFiles,
    key: SortKey<'a>,
    /// The key, the row's number, and then the table's columns.
    schema: SchemaRef,
    /// The bytes of rows that are held before they spill, and that a merge holds.
    memory: usize,
    batch_bytes: usize,
    held: Vec<RecordBatch>,
    held_bytes: usize,
    rows: u64,
    runs: VecDeque<Run>,
}

/// Sorted rows in a file.
struct Run {
    key: String,
    largest_batch: usize,
}

impl<'a> Sorter<'a> {
    /// `None` if rows are kept as they come. Those of one value of `partition` come out together.
    pub fn new(
        table: &'a Table<'a>,
        new_files: &'a dyn NewFiles,
        layout: &'a Layout,
        partition: &[PartitionField],
        memory: usize,
    ) -> Result<Option<Self>> {
        let order = SortKey::new(layout, partition)?;
        if order.is_empty() {
            return Ok(None);
        }
        let key = Arc::new(Field::new("key", DataType::Binary, false));
        let number = Arc::new(Field::new("number", DataType::UInt64, false));
        let fields: Vec<_> = [key, number].into_iter().chain(layout.arrow.fields().iter().cloned()).collect();
        let (key, schema) = (order, Arc::new(Schema::new(fields)));
        let batch_bytes = BATCH_BYTES.max(COLUMN_BYTES * layout.leaves.len());
        let (held, held_bytes, rows, runs) = Default::default();
        Ok(Some(Self { table, new_files, key, schema, memory, batch_bytes, held, held_bytes, rows, runs }))
    }

    pub fn add(&mut self, batch: &RecordBatch) -> Result<()> {
        let first = self.rows;
        self.rows = first + batch.num_rows() as u64;
        let own: [ArrayRef; 2] =
            [Arc::new(self.key.of(batch)?), Arc::new(UInt64Array::from_iter_values(first..self.rows))];
        let columns = own.into_iter().chain(batch.columns().iter().cloned()).collect();
        let keyed = RecordBatch::try_new(self.schema.clone(), columns)?;
        // Arrays may be parts of one buffer, which must not count for each.
        let sizes = keyed.columns().iter().map(|array| array.to_data().get_slice_memory_size());
        let bytes = sizes.sum::<Result<usize, _>>()? + ARRAY_OVERHEAD * keyed.num_columns();
        self.held_bytes += bytes + ROW_OVERHEAD * keyed.num_rows();
        self.held.push(keyed);
        if self.held_bytes >= self.memory { self.spill() } else { Ok(()) }
    }

    /// Gives all rows to `each`, in order, with the place of each among the rows that were added.
    pub fn finish(mut self, mut each: impl FnMut(RecordBatch, &[u64]) -> Result<()>) -> Result<()> {
        let columns: Vec<usize> = (2..self.schema.fields().len()).collect();
        let without_key = &mut |batch: RecordBatch| {
            each(batch.project(&columns)?, batch.column(1).as_primitive::<UInt64Type>().values())
        };
        if self.runs.is_empty() {
            return sort(&self.held, self.batch_bytes, without_key);
        }
        self.spill()?;
        loop {
            let sizes = self.runs.iter().map(|run| 2 * run.largest_batch + RUN_OVERHEAD);
            let count = cut(sizes, self.memory).first().map_or(0, |fitting| *fitting).max(2);
            if count >= self.runs.len() {
                return self.merge_first(self.runs.len(), without_key);
            }
            let merged = self.write_run(|each| self.merge_first(count, each))?;
            self.runs.push_back(merged);
            self.new_files.remove(self.runs.drain(..count).map(|run| run.key).collect());
        }
    }

    fn spill(&mut self) -> Result<()> {
        let held = std::mem::take(&mut self.held);
        let run = self.write_run(|each| sort(&held, self.batch_bytes, each))?;
        self.runs.push_back(run);
        self.held_bytes = 0;
        Ok(())
    }

    fn write_run(&self, fill: impl FnOnce(Each) -> Result<()>) -> Result<Run> {
        let (key, mut largest_batch) = (format!("spill/{}", Uuid::new_v4()), 0);
        let file = zstd::Encoder::new(self.new_files.create(&key)?, SPILL_LEVEL)?;
        let mut writer = StreamWriter::try_new(file, &self.schema)?;
        fill(&mut |batch| {
            self.table.files.checkpoint()?;
            // A merge gives batches of any size up to all that it holds.
            let (sizes, mut first) = (row_bytes(batch.columns(), batch.num_rows()), 0);
            for rows in cut(sizes.iter().copied(), self.batch_bytes) {
                largest_batch = largest_batch.max(sizes[first..first + rows].iter().sum());
                writer.write(&batch.slice(first, rows))?;
                first += rows;
            }
            Ok(())
        })?;
        writer.into_inner()?.finish()?.finish()?;
        Ok(Run { key, largest_batch })
    }

    fn merge_first(&self, count: usize, each: Each) -> Result<()> {
        let open = |run: &Run| {
            let file = zstd::Decoder::new(Sequential { file: self.table.files.open(&run.key)?, at: 0 })?;
            Ok(StreamReader::try_new(file, None)?)
        };
        merge(self.runs.iter().take(count).map(open).collect::<Result<_>>()?, each)
    }
}

impl Drop for Sorter<'_> {
    fn drop(&mut self) {
        self.new_files.remove(self.runs.drain(..).map(|run| run.key).collect());
    }
}

/// Reads a file from its start.
struct Sequential {
    file: Arc<dyn File>,
    at: u64,
}

impl Read for Sequential {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let end = self.file.size().min(self.at + buffer.len() as u64);
        let bytes = self.file.read(std::mem::replace(&mut self.at, end)..end).map_err(io::Error::other)?;
        (&*bytes).read(buffer)
    }
}

fn sort(held: &[RecordBatch], batch_bytes: usize, each: Each) -> Result<()> {
    let mut rows = Vec::with_capacity(held.iter().map(RecordBatch::num_rows).sum());
    for (at, batch) in held.iter().enumerate() {
        rows.extend((0..batch.num_rows()).map(|row| (keys(batch).value(row), at, row)));
    }
    rows.sort_unstable();
    let sizes: Vec<_> = held.iter().map(|batch| row_bytes(batch.columns(), batch.num_rows())).collect();
    let (batches, mut places) = (Vec::from_iter(held), rows.iter().map(|&(_, at, row)| (at, row)));
    for count in cut(places.clone().map(|(at, row)| sizes[at][row]), batch_bytes) {
        each(interleave_record_batch(&batches, &Vec::from_iter(places.by_ref().take(count)))?)?;
    }
    Ok(())
}

fn keys(batch: &RecordBatch) -> &BinaryArray {
    batch.column(0).as_binary()
}

/// Merges sorted runs whose batches are not empty. Rows are given out whenever a run's batch is used up.
fn merge<R>(runs: Vec<R>, each: Each) -> Result<()>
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
