//! Rewrites the files that name data files: position deletes and deletion vectors.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use arrow_array::builder::StringBuilder;
use arrow_array::cast::AsArray;
use arrow_array::{Array, RecordBatch};
use bytes::Bytes;
use manifest::relocate::{self, Layout};
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_reader::{ArrowReaderOptions, ParquetRecordBatchReaderBuilder};
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::errors::ParquetError;
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData, ParquetMetaDataReader};
use parquet::file::properties::WriterProperties;

use crate::{Error, Result};

/// The new file, and what a manifest must say of it. `format` is as the manifest has it.
pub(crate) fn rewrite(
    format: &str,
    bytes: Bytes,
    moved: impl Fn(&str) -> Result<String>,
) -> Result<(Vec<u8>, Layout)> {
    let (file, layout) = match format.to_ascii_lowercase().as_str() {
        "parquet" => parquet(bytes, moved)?,
        "avro" => (relocate::position_deletes(&bytes, moved)?, Layout::default()),
        "puffin" => (manifest::puffin::relocate(&bytes, moved)?, Layout::default()),
        _ => {
            return Err(Error::Invalid(format!(
                "position deletes in {format} format cannot be rewritten: rewrite them as Parquet, or compact \
                 the table, and then expire the snapshots that have them"
            )));
        }
    };
    let size = file.len() as i64;
    Ok((file, Layout { size, ..layout }))
}

/// What a manifest must say of a file that [`rewrite`] made.
pub(crate) fn layout_of(format: &str, file: Bytes) -> Result<Layout> {
    let size = file.len() as i64;
    if !format.eq_ignore_ascii_case("parquet") {
        return Ok(Layout { size, ..Layout::default() });
    }
    Ok(Layout { size, ..layout(&ParquetMetaDataReader::new().parse_and_finish(&file)?) })
}

/// The schema, the codec and the footer's properties stay.
fn parquet(bytes: Bytes, moved: impl Fn(&str) -> Result<String>) -> Result<(Vec<u8>, Layout)> {
    let options = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
    let reader = ParquetRecordBatchReaderBuilder::try_new_with_options(bytes, options)?;
    let old = reader.metadata();
    let codec = old.row_groups().iter().find_map(|group| Some(group.columns().first()?.compression()));
    let properties = WriterProperties::builder()
        .set_compression(codec.unwrap_or(parquet::basic::Compression::UNCOMPRESSED))
        .set_key_value_metadata(old.file_metadata().key_value_metadata().cloned())
        .set_statistics_truncate_length(None)
        .build();
    let options = ArrowWriterOptions::new()
        .with_properties(properties)
        .with_skip_arrow_metadata(true)
        .with_parquet_schema(reader.parquet_schema().clone());
    let mut file = Vec::new();
    let mut writer = ArrowWriter::try_new_with_options(&mut file, reader.schema().clone(), options)?;
    for batch in reader.build()? {
        writer.write(&with_new_paths(&batch.map_err(ParquetError::from)?, &moved)?)?;
    }
    let layout = layout(&writer.close()?);
    Ok((file, layout))
}

fn with_new_paths(batch: &RecordBatch, moved: impl Fn(&str) -> Result<String>) -> Result<RecordBatch> {
    let no_paths = || Error::Damaged("it has no file_path column of strings".into());
    let index = batch.schema().index_of("file_path").map_err(|_| no_paths())?;
    let old = batch.column(index).as_string_opt::<i32>().ok_or_else(no_paths)?;
    let mut new = StringBuilder::with_capacity(old.len(), old.value_data().len());
    // Rows are sorted by path, so most repeat the one before.
    let (mut last, mut last_moved) = (None, String::new());
    for path in old {
        let path = path.ok_or_else(no_paths)?;
        if last != Some(path) {
            (last, last_moved) = (Some(path), moved(path)?);
        }
        new.append_value(&last_moved);
    }
    let mut columns = batch.columns().to_vec();
    columns[index] = Arc::new(new.finish());
    Ok(RecordBatch::try_new(batch.schema(), columns).map_err(ParquetError::from)?)
}

/// Where a column chunk lies, unless its footer has a negative number.
pub(crate) fn bytes_of(column: &ColumnChunkMetaData) -> Option<Range<u64>> {
    let start = u64::try_from(column.dictionary_page_offset().unwrap_or(column.data_page_offset())).ok()?;
    Some(start..start.checked_add(column.compressed_size().try_into().ok()?)?)
}

pub(crate) fn layout(metadata: &ParquetMetaData) -> Layout {
    let (mut split_offsets, mut sizes) = (Vec::new(), BTreeMap::new());
    for group in metadata.row_groups() {
        split_offsets
            .extend(group.columns().first().and_then(bytes_of).map(|bytes| bytes.start.cast_signed()));
        for column in group.columns() {
            let field = column.column_descr().self_type().get_basic_info();
            if field.has_id() {
                *sizes.entry(field.id()).or_default() += column.compressed_size();
            }
        }
    }
    Layout { split_offsets, column_sizes: sizes.into_iter().collect(), ..Layout::default() }
}
