//! Encodes one row group, in memory that does not grow with the number of columns.
//!
//! Each column that is being encoded has a dictionary and a compressor of its own, up to a megabyte in all. So only
//! the first columns are encoded as their rows arrive. The others wait as they are, and then take turns.

use std::io::Write;
use std::ops::Range;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Float32Type, Float64Type};
use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::Schema;
use arrow_select::concat::concat_batches;
use parquet::arrow::arrow_writer::{ArrowColumnWriter, ArrowRowGroupWriterFactory, compute_leaves};
use parquet::basic::Compression;
use parquet::file::properties::WriterPropertiesPtr;
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::ColumnPath;

use crate::layout::root;
use crate::{Layout, Result};

/// The primitive columns that are encoded at a time.
const STREAMED_LEAVES: usize = 64;
/// Above this level, one of Zstandard's compressors takes many megabytes.
const LIGHT_ZSTD_LEVEL: i32 = 3;
/// Other engines decode a row group at once, however well it compresses.
const MAX_DECODED_BYTES: usize = 1 << 30;
/// Waiting batches are joined up to this size, since each of their arrays has a cost of its own.
const JOINED_BYTES: usize = 4 << 20;

pub(super) struct RowGroup<'a> {
    layout: &'a Layout,
    properties: WriterPropertiesPtr,
    /// How many top-level columns are encoded as they arrive, and the writers of their leaves.
    streamed: usize,
    writers: Vec<ArrowColumnWriter>,
    /// The other columns, and the memory of each batch of them.
    waiting: Vec<(RecordBatch, usize)>,
    decoded_bytes: usize,
    /// For each leaf.
    pub nans: Vec<i64>,
}

impl<'a> RowGroup<'a> {
    pub fn new(layout: &'a Layout, properties: &WriterPropertiesPtr) -> Result<Self> {
        let leaves = match properties.compression(&ColumnPath::new(Vec::new())) {
            Compression::ZSTD(level) if level.compression_level() > LIGHT_ZSTD_LEVEL => 0,
            _ => STREAMED_LEAVES,
        };
        let streamed =
            layout.leaves.get(leaves).map_or(layout.columns.len(), |first_to_wait| first_to_wait.column);
        let (writers, nans) = (writers(layout, properties, 0..streamed)?, vec![0; layout.leaves.len()]);
        Ok(Self {
            layout,
            properties: properties.clone(),
            streamed,
            writers,
            waiting: Vec::new(),
            decoded_bytes: 0,
            nans,
        })
    }

    pub fn write(&mut self, batch: &RecordBatch, decoded_bytes: usize) -> Result<()> {
        for (leaf, count) in
            self.layout.leaves.iter().zip(&mut self.nans).filter(|(leaf, _)| leaf.may_be_nan())
        {
            *count += count_nans(&self.layout.values(batch, leaf)?);
        }
        self.decoded_bytes += decoded_bytes;
        encode(&mut self.writers, batch, 0..self.streamed)?;
        if self.streamed < batch.num_columns() {
            self.hold(batch.project(&Vec::from_iter(self.streamed..batch.num_columns()))?)?;
        }
        Ok(())
    }

    /// A batch joins the one before it unless that is larger, so no row is copied often.
    fn hold(&mut self, mut batch: RecordBatch) -> Result<()> {
        loop {
            let (rows, bytes) = (batch.num_rows(), batch.get_array_memory_size());
            let joins = |(last, size): &mut (RecordBatch, usize)| {
                last.num_rows() <= rows && *size + bytes <= JOINED_BYTES
            };
            let Some((last, _)) = self.waiting.pop_if(joins) else {
                self.waiting.push((batch, bytes));
                return Ok(());
            };
            batch = concat_batches(batch.schema_ref(), [&last, &batch])?;
        }
    }

    fn waiting_bytes(&self) -> usize {
        self.waiting.iter().map(|(_, bytes)| bytes).sum()
    }

    /// About the most that it would add to its file.
    pub fn encoded_bytes(&self) -> usize {
        self.waiting_bytes()
            + self.writers.iter().map(ArrowColumnWriter::get_estimated_total_bytes).sum::<usize>()
    }

    /// Whether it has the table's size of a row group. Dictionaries may take a little memory beyond that.
    pub fn is_full(&self) -> bool {
        let limit = self.properties.max_row_group_bytes().unwrap_or(usize::MAX);
        let memory =
            self.waiting_bytes() + self.writers.iter().map(ArrowColumnWriter::memory_size).sum::<usize>();
        self.encoded_bytes() >= limit
            || memory >= limit.saturating_add(self.writers.len().max(16) * (512 << 10))
            || self.decoded_bytes >= MAX_DECODED_BYTES
    }

    /// Writes it out, and says how many pages it has.
    pub fn append_to(self, file: &mut SerializedFileWriter<impl Write + Send>) -> Result<usize> {
        let (mut group, mut pages) = (file.next_row_group()?, 0);
        let mut leaves = self.layout.leaves.iter().zip(&self.nans);
        let mut append = |writers: Vec<ArrowColumnWriter>| {
            writers.into_iter().zip(&mut leaves).try_for_each(|(writer, (leaf, nans))| -> Result<()> {
                let mut chunk = writer.close()?;
                leaf.mend_footer(chunk.close_mut(), *nans > 0)?;
                pages += chunk.close().offset_index.as_ref().map_or(0, |index| index.page_locations().len());
                Ok(chunk.append_to_row_group(&mut group)?)
            })
        };
        append(self.writers)?;
        for (at, column) in (self.streamed..self.layout.columns.len()).enumerate() {
            let mut own = writers(self.layout, &self.properties, column..column + 1)?;
            self.waiting.iter().try_for_each(|(batch, _)| encode(&mut own, batch, at..at + 1))?;
            append(own)?;
        }
        group.close()?;
        Ok(pages)
    }
}

/// A writer for each leaf of some top-level columns. Parquet only makes them for a whole file.
fn writers(
    layout: &Layout,
    properties: &WriterPropertiesPtr,
    columns: Range<usize>,
) -> Result<Vec<ArrowColumnWriter>> {
    let parquet = root(layout.parquet.root_schema().get_fields()[columns.clone()].to_vec())?;
    let arrow = Arc::new(Schema::new(&layout.arrow.fields()[columns]));
    let file = SerializedFileWriter::new(std::io::sink(), parquet, properties.clone())?;
    Ok(ArrowRowGroupWriterFactory::new(&file, arrow).create_column_writers(0)?)
}

fn encode(writers: &mut [ArrowColumnWriter], batch: &RecordBatch, columns: Range<usize>) -> Result<()> {
    let mut writers = writers.iter_mut();
    for at in columns {
        let leaves = compute_leaves(batch.schema_ref().field(at), batch.column(at))?;
        leaves.iter().zip(&mut writers).try_for_each(|(leaf, writer)| writer.write(leaf))?;
    }
    Ok(())
}

fn count_nans(values: &ArrayRef) -> i64 {
    let floats = values
        .as_primitive_opt::<Float32Type>()
        .map(|it| it.iter().flatten().filter(|it| it.is_nan()).count());
    let doubles = values
        .as_primitive_opt::<Float64Type>()
        .map(|it| it.iter().flatten().filter(|it| it.is_nan()).count());
    floats.or(doubles).unwrap_or(0) as i64
}
