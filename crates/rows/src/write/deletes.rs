//! Writes the deleted positions of one data file: as a position delete file, or from format v3 on as a vector.

use std::collections::HashMap;
use std::io::Write;
use std::sync::Arc;

use arrow_array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use arrow_schema::{DataType, Field, Schema};
use manifest::{DataFile, FileContent, Metrics, PATH_COLUMNS, puffin};
use metadata::TableMetadata;
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::arrow::{ArrowWriter, PARQUET_FIELD_ID_META_KEY};
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;
use roaring::{RoaringBitmap, RoaringTreemap};
use snapshot::{new_key, path_of};
use uuid::Uuid;

use crate::deletes::positions::POSITION_COLUMN;
use crate::proof::Positions;
use crate::{NewFile, NewFiles, Result};

const BATCH_ROWS: usize = 4096;

/// Remembers what it wrote, since a commit may be drafted several times.
pub struct DeleteWriter<'a> {
    metadata: &'a TableMetadata,
    new_files: &'a dyn NewFiles,
    /// By the path of the data file.
    written: HashMap<String, (RoaringBitmap, DataFile)>,
}

impl<'a> DeleteWriter<'a> {
    pub fn new(metadata: &'a TableMetadata, new_files: &'a dyn NewFiles) -> Self {
        Self { metadata, new_files, written: HashMap::new() }
    }

    /// The file, without its partition.
    pub fn write(&mut self, Positions { path: target, rows, .. }: &Positions) -> Result<DataFile> {
        if let Some((_, file)) = self.written.get(target).filter(|(same, _)| same == rows) {
            return Ok(file.clone());
        }
        let is_vector = self.metadata.format_version() >= 3;
        let file = write_positions(self.metadata, self.new_files, (target, rows), is_vector)?;
        self.written.insert(target.clone(), (rows.clone(), file.clone()));
        Ok(file)
    }
}

/// Writes a vector or a position delete file for these `rows` of the data file `target`, and gives it without its partition.
pub(crate) fn write_positions(
    metadata: &TableMetadata,
    new_files: &dyn NewFiles,
    (target, rows): (&str, &RoaringBitmap),
    is_vector: bool,
) -> Result<DataFile> {
    let name = format!("{}-deletes.{}", Uuid::now_v7(), if is_vector { "puffin" } else { "parquet" });
    let key = new_key(metadata, "write.data.path", "data", &name);
    let mut new = new_files.create(&key)?;
    let own = if is_vector { vector(&mut new, target, rows)? } else { parquet(&mut new, target, rows)? };
    Ok(DataFile {
        content: FileContent::PositionDeletes,
        path: path_of(metadata, &key),
        record_count: rows.len().cast_signed(),
        size: new.finish()?.cast_signed(),
        referenced_data_file: Some(target.into()),
        ..own
    })
}

fn vector(new: &mut Box<dyn NewFile>, target: &str, rows: &RoaringBitmap) -> Result<DataFile> {
    let mut bitmap = Vec::new();
    RoaringTreemap::from_bitmaps([(0, rows.clone())]).serialize_into(&mut bitmap)?;
    let (bytes, place) = puffin::with_vector(&bitmap, target, rows.len());
    new.write_all(&bytes)?;
    let (content_offset, content_size) = (Some(place.start as i64), Some(place.len() as i64));
    Ok(DataFile { format: "PUFFIN".into(), content_offset, content_size, ..DataFile::default() })
}

fn parquet(new: &mut Box<dyn NewFile>, target: &str, rows: &RoaringBitmap) -> Result<DataFile> {
    let field = |id: i32, name, kind| {
        Field::new(name, kind, false)
            .with_metadata([(PARQUET_FIELD_ID_META_KEY.into(), id.to_string())].into())
    };
    let fields = vec![
        field(PATH_COLUMNS[0], "file_path", DataType::Utf8),
        field(POSITION_COLUMN, "pos", DataType::Int64),
    ];
    let properties = WriterProperties::builder()
        .set_compression(Compression::ZSTD(Default::default()))
        .set_column_dictionary_enabled("pos".into(), false)
        .set_statistics_truncate_length(None);
    let options =
        ArrowWriterOptions::new().with_properties(properties.build()).with_skip_arrow_metadata(true);
    let (schema, mut rest) = (Arc::new(Schema::new(fields)), rows.iter().map(i64::from));
    let mut writer = ArrowWriter::try_new_with_options(new, schema.clone(), options)?;
    while rest.len() > 0 {
        let positions: ArrayRef = Arc::new(Int64Array::from_iter_values(rest.by_ref().take(BATCH_ROWS)));
        let paths = Arc::new(StringArray::from_iter_values(std::iter::repeat_n(target, positions.len())));
        writer.write(&RecordBatch::try_new(schema.clone(), vec![paths, positions])?)?;
    }
    writer.close()?;
    // Readers that are older than `referenced_data_file` find the target by these.
    let bounds = || vec![(PATH_COLUMNS[0], target.as_bytes().to_vec())].into();
    let metrics = Metrics { lower_bounds: bounds(), upper_bounds: bounds(), ..Metrics::default() };
    Ok(DataFile { format: "PARQUET".into(), metrics, ..DataFile::default() })
}
