//! Reads the rows of a data file that no delete removes.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{ArrayRef, Int64Array, RecordBatch};
use arrow_select::filter::filter_record_batch;
use manifest::DataFile;
use metadata::{TableMetadata, Transform};
use parquet::arrow::arrow_reader::{
    ArrowReaderOptions, ParquetRecordBatchReader, ParquetRecordBatchReaderBuilder,
};
use parquet::basic::Type as Physical;

use super::conform::Resolver;
use super::layout::{LAST_UPDATED, ROW_ID};
use super::stream::Source;
use super::{Deleted, Layout};
use crate::compaction::plan::Input;
use crate::compaction::survey::{Located, is_vector};
use crate::error::skipped;
use crate::task::{Task, inside};
use crate::{Error, Result};

/// A batch has this many rows, or fewer if they would take more than this many bytes.
const BATCH_ROWS: i64 = 2048;
const BATCH_BYTES: i64 = 4 << 20;

/// Refuses a file that could not be read, before any work is spent on the others.
pub(crate) fn check_readable(metadata: &TableMetadata, input: &Input) -> Result<()> {
    for DataFile { path, format, key_metadata, .. } in
        input.deletes.iter().map(|it| &it.file).filter(|it| !is_vector(it)).chain([&input.data.file])
    {
        inside(metadata, path).map_err(|error| error.in_file(path))?;
        if !format.eq_ignore_ascii_case("parquet") {
            return Err(skipped!("{path} is in format {format}, and only Parquet is rewritten"));
        }
        if key_metadata.is_some() {
            return Err(skipped!("{path} is encrypted by its writer"));
        }
    }
    Ok(())
}

/// The batches of a Parquet file, as it stores them. Errors name the file.
pub(super) struct Batches<'a> {
    task: &'a Task,
    file: &'a DataFile,
    reader: ParquetRecordBatchReader,
    rows_read: i64,
}

impl<'a> Batches<'a> {
    pub fn open(task: &'a Task, metadata: &TableMetadata, file: &'a DataFile) -> Result<Self> {
        let reader = guarded(task, file, || {
            // The Parquet schema decides, not the Arrow schema that some writers add.
            let options = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
            let source = Source::new(task, task.open(metadata, &file.path)?)?;
            let builder = ParquetRecordBatchReaderBuilder::try_new_with_options(source, options)?;
            if builder
                .parquet_schema()
                .columns()
                .iter()
                .any(|column| column.physical_type() == Physical::INT96)
            {
                return Err(skipped!("A timestamp is stored as INT96, which is not rewritten"));
            }
            let groups = builder.metadata().row_groups().iter();
            let widest =
                groups.filter_map(|group| group.total_byte_size().checked_div(group.num_rows())).max();
            let rows = (BATCH_BYTES / widest.unwrap_or(1).max(1)).clamp(1, BATCH_ROWS);
            Ok(builder.with_batch_size(rows as usize).build()?)
        })?;
        Ok(Self { task, file, reader, rows_read: 0 })
    }

    /// What `work` makes of the next batch and the position of its first row.
    pub fn next<T>(&mut self, work: impl FnOnce(RecordBatch, i64) -> Result<T>) -> Result<Option<T>> {
        guarded(self.task, self.file, || {
            let (position, expected) = (self.rows_read, self.file.record_count);
            let Some(batch) = self.reader.next().transpose()? else {
                let short =
                    || Error::Failed(format!("it has {position} rows, and its manifest says {expected}"));
                return (position == expected).then_some(None).ok_or_else(short);
            };
            self.rows_read += batch.num_rows() as i64;
            work(batch, position).map(Some)
        })
    }
}

/// Clients write these files, and the Parquet reader panics on some kinds of damage.
fn guarded<T>(task: &Task, file: &DataFile, read: impl FnOnce() -> Result<T>) -> Result<T> {
    let result =
        catch_unwind(AssertUnwindSafe(read)).unwrap_or_else(|_| Err(Error::Failed("it is damaged".into())));
    task.check()?;
    result.map_err(|error| error.in_file(&file.path))
}

/// Gives `each` the rows of a data file that are not `deleted`, in the table's layout.
pub(crate) fn read_rows(
    task: &Task,
    metadata: &TableMetadata,
    layout: &Layout,
    data: &Located,
    deleted: &Deleted,
    mut each: impl FnMut(RecordBatch) -> Result<()>,
) -> Result<()> {
    let fields = metadata.spec(data.partition.0).into_iter().flat_map(|spec| &spec.fields).zip(&data.tuple);
    let identities = fields.filter(|(field, _)| field.transform == Transform::Identity);
    let constants = identities.filter_map(|(field, value)| Some((field.source_id, value.clone()?))).collect();
    let resolver = Resolver { names: layout.names.as_ref(), constants: Some(constants) };
    let conform = |stored: RecordBatch, position: i64| {
        let arrays = layout
            .columns
            .iter()
            .map(|column| inherit(column.id, resolver.column(column, &stored)?, data, position));
        let batch = RecordBatch::try_new(layout.arrow.clone(), arrays.collect::<Result<_>>()?)?;
        Ok(match deleted.survivors(data, &resolver, &stored, position)? {
            Some(survivors) => filter_record_batch(&batch, &survivors)?,
            None => batch,
        })
    };
    let mut batches = Batches::open(task, metadata, &data.file)?;
    while let Some(batch) = batches.next(conform)? {
        each(batch)?;
    }
    Ok(())
}

/// Fills in the row lineage that a reader would inherit, since the new file inherits another.
fn inherit(id: i32, array: ArrayRef, data: &Located, position: i64) -> Result<ArrayRef> {
    let (first, step) = match (id, data.file.first_row_id) {
        (ROW_ID, Some(first)) => (first.saturating_add(position), 1),
        (LAST_UPDATED, _) => (data.sequence, 0),
        _ => return Ok(array),
    };
    let stored =
        array.as_primitive_opt::<Int64Type>().ok_or_else(|| skipped!("The field id {id} is reserved"))?;
    let values = stored.iter().zip(0_i64..).map(|(own, at)| own.unwrap_or(first.saturating_add(step * at)));
    Ok(Arc::new(Int64Array::from_iter_values(values)))
}
