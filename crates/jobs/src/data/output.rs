//! Writes rows to Parquet files of the target size.

use arrow_array::RecordBatch;
use arrow_array::cast::AsArray;
use arrow_array::types::{Float32Type, Float64Type};
use manifest::DataFile;
use metadata::TableMetadata;
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use uuid::Uuid;

use super::stream::Sink;
use super::{Layout, dictionary, metrics};
use crate::Result;
use crate::task::{Task, new_key, path_of};

pub(crate) struct Output<'a> {
    task: &'a Task,
    metadata: &'a TableMetadata,
    layout: &'a Layout,
    open: Option<Open>,
    done: Vec<DataFile>,
}

struct Open {
    key: String,
    writer: ArrowWriter<Sink>,
    nan_counts: Vec<(i32, i64)>,
}

impl<'a> Output<'a> {
    pub fn new(task: &'a Task, metadata: &'a TableMetadata, layout: &'a Layout) -> Self {
        Self { task, metadata, layout, open: None, done: Vec::new() }
    }

    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        self.task.check()?;
        if batch.num_rows() == 0 {
            return Ok(());
        }
        let mut open = self.open.take().map_or_else(|| self.start(batch), Ok)?;
        for (id, count) in &mut open.nan_counts {
            let values = self.layout.leaf(batch, *id)?;
            let floats = values
                .as_primitive_opt::<Float32Type>()
                .into_iter()
                .flatten()
                .flatten()
                .filter(|it| it.is_nan());
            let doubles = values
                .as_primitive_opt::<Float64Type>()
                .into_iter()
                .flatten()
                .flatten()
                .filter(|it| it.is_nan());
            *count += (floats.count() + doubles.count()) as i64;
        }
        open.writer.write(batch)?;
        // Rows in memory are not compressed yet, so the size is only known once they are flushed. A little
        // over the target is better than a file for the few rows that are left.
        let target = self.layout.target_size;
        if (open.writer.bytes_written() + open.writer.in_progress_size()) as u64 >= target + target / 8 {
            open.writer.flush()?;
            if open.writer.bytes_written() as u64 >= target / 8 * 7 {
                return self.close(open);
            }
        }
        self.open = Some(open);
        Ok(())
    }

    /// The files, without their partition.
    pub fn finish(mut self) -> Result<Vec<DataFile>> {
        self.open.take().map_or(Ok(()), |open| self.close(open))?;
        Ok(self.done)
    }

    fn start(&self, first: &RecordBatch) -> Result<Open> {
        let Layout { arrow, parquet, leaves, .. } = self.layout;
        let key = new_key(self.metadata, "write.data.path", "data", &format!("{}.parquet", Uuid::now_v7()));
        let properties = dictionary::properties_for(self.layout, first);
        let options = ArrowWriterOptions::new().with_properties(properties).with_skip_arrow_metadata(true);
        let options = options.with_parquet_schema(parquet.clone());
        let writer =
            ArrowWriter::try_new_with_options(Sink::new(self.task, key.clone()), arrow.clone(), options)?;
        let nan_counts = leaves.iter().filter(|leaf| leaf.counts_nans()).map(|leaf| (leaf.id, 0)).collect();
        Ok(Open { key, writer, nan_counts })
    }

    fn close(&mut self, Open { key, mut writer, nan_counts }: Open) -> Result<()> {
        let footer = writer.finish()?;
        let object = writer.inner_mut().finish()?;
        let starts = footer.row_groups().iter().filter_map(|group| group.columns().first());
        self.done.push(DataFile {
            path: path_of(self.metadata, &key),
            format: "PARQUET".into(),
            record_count: footer.file_metadata().num_rows(),
            size: object.size.cast_signed(),
            metrics: metrics::of_file(&self.layout.leaves, &footer, nan_counts),
            split_offsets: Some(starts.map(|chunk| chunk.byte_range().0.cast_signed()).collect()),
            sort_order_id: self
                .layout
                .order
                .as_ref()
                .filter(|_| !self.layout.z_order)
                .map(|order| order.order_id),
            ..DataFile::default()
        });
        Ok(())
    }
}
