//! Writes rows to Parquet files of the target size.

mod deletes;
mod dictionary;
mod metrics;
mod row_group;

use std::sync::Arc;

use arrow_array::RecordBatch;
use manifest::DataFile;
use metadata::TableMetadata;
use parquet::file::writer::SerializedFileWriter;
use snapshot::{new_key, path_of};
use uuid::Uuid;

pub use self::deletes::DeleteWriter;
pub(crate) use self::deletes::write_positions;
pub(crate) use self::metrics::Leaf;
use self::row_group::RowGroup;
use crate::memory::{cut, row_bytes};
use crate::{Layout, NewFile, NewFiles, Result};

/// A footer is held in memory until its file ends, and is read whole. So a file ends early once it has this many
/// column chunks, or ten times as many pages.
pub(crate) const MAX_CHUNKS: usize = 40_000;
const MAX_PAGES: usize = 10 * MAX_CHUNKS;

/// New data files. If this is dropped before [`Writer::keep`], they are removed.
pub(crate) struct Writer<'a> {
    metadata: &'a TableMetadata,
    new_files: &'a dyn NewFiles,
    layout: &'a Layout,
    open: Option<Open<'a>>,
    done: Vec<DataFile>,
    keys: Vec<String>,
}

struct Open<'a> {
    key: String,
    file: SerializedFileWriter<Box<dyn NewFile>>,
    group: Option<RowGroup<'a>>,
    /// For each leaf.
    nans: Vec<i64>,
    pages: usize,
}

impl<'a> Writer<'a> {
    pub fn new(metadata: &'a TableMetadata, new_files: &'a dyn NewFiles, layout: &'a Layout) -> Self {
        Self { metadata, new_files, layout, open: None, done: Vec::new(), keys: Vec::new() }
    }

    /// A file can only end between two parts, so each is small beside the target.
    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        let part_bytes = usize::try_from(self.layout.target_size / 4).unwrap_or(usize::MAX);
        let (sizes, mut first) = (row_bytes(batch.columns(), batch.num_rows()), 0);
        for rows in cut(sizes.iter().copied(), part_bytes) {
            self.write_part(&batch.slice(first, rows), sizes[first..first + rows].iter().sum())?;
            first += rows;
        }
        Ok(())
    }

    fn write_part(&mut self, batch: &RecordBatch, decoded_bytes: usize) -> Result<()> {
        let mut open = self.open.take().map_or_else(|| self.start(batch), Ok)?;
        let mut group =
            open.group.take().map_or_else(|| RowGroup::new(self.layout, open.file.properties()), Ok)?;
        group.write(batch, decoded_bytes)?;
        // Rows in memory are not compressed yet, so the size is only known once they are flushed. A little
        // over the target is better than a file for the few rows that are left.
        let target = self.layout.target_size;
        let is_due = (open.file.bytes_written() + group.encoded_bytes()) as u64 >= target + target / 8;
        let is_full = group.is_full();
        open.group = Some(group);
        if is_due || is_full {
            open.flush()?;
            let chunks = open.file.flushed_row_groups().len() * self.layout.leaves.len();
            let is_large = is_due && open.file.bytes_written() as u64 >= target / 8 * 7;
            if is_large || chunks >= MAX_CHUNKS || open.pages >= MAX_PAGES {
                return self.close(open);
            }
        }
        self.open = Some(open);
        Ok(())
    }

    /// Ends the last file, and gives them all, without their partition.
    pub fn finish(&mut self) -> Result<Vec<DataFile>> {
        self.open.take().map_or(Ok(()), |open| self.close(open))?;
        Ok(std::mem::take(&mut self.done))
    }

    pub fn keep(mut self) {
        self.keys.clear();
    }

    fn start(&self, first: &RecordBatch) -> Result<Open<'a>> {
        let Layout { parquet, leaves, .. } = self.layout;
        let key = new_key(self.metadata, "write.data.path", "data", &format!("{}.parquet", Uuid::now_v7()));
        let properties = Arc::new(dictionary::properties_for(self.layout, first));
        let file =
            SerializedFileWriter::new(self.new_files.create(&key)?, parquet.root_schema_ptr(), properties)?;
        Ok(Open { key, file, group: None, nans: vec![0; leaves.len()], pages: 0 })
    }

    fn close(&mut self, mut open: Open) -> Result<()> {
        open.flush()?;
        let footer = open.file.finish()?;
        self.keys.push(open.key.clone());
        let size = open.file.inner_mut().finish()?;
        let starts = footer.row_groups().iter().filter_map(|group| group.columns().first());
        let order = self.layout.order.as_ref().filter(|_| !self.layout.z_order);
        self.done.push(DataFile {
            path: path_of(self.metadata, &open.key),
            format: "PARQUET".into(),
            record_count: footer.file_metadata().num_rows(),
            size: size.cast_signed(),
            metrics: metrics::of_file(&self.layout.leaves, &footer, &open.nans),
            split_offsets: Some(starts.map(|chunk| chunk.byte_range().0.cast_signed()).collect()),
            // The spec takes none for the unsorted order, 0, but Trino fails on it.
            sort_order_id: Some(order.map_or(0, |order| order.order_id)),
            ..DataFile::default()
        });
        Ok(())
    }
}

impl Drop for Writer<'_> {
    fn drop(&mut self) {
        self.new_files.remove(std::mem::take(&mut self.keys));
    }
}

impl Open<'_> {
    fn flush(&mut self) -> Result<()> {
        let Some(group) = self.group.take() else { return Ok(()) };
        self.nans.iter_mut().zip(&group.nans).for_each(|(total, more)| *total += more);
        self.pages += group.append_to(&mut self.file)?;
        Ok(())
    }
}
