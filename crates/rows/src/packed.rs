//! Rows that wait to be written to a table: an Arrow stream of one batch. Its fields bear their ids, so it is still
//! understood after a change of schema. Later releases must read it.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, BooleanArray, RecordBatch, RecordBatchOptions};
use arrow_ipc::MetadataVersion;
use arrow_ipc::reader::StreamDecoder;
use arrow_ipc::writer::{IpcWriteOptions, StreamWriter};
use arrow_schema::{DataType, Field, FieldRef, Schema};
use arrow_select::filter::filter_record_batch;
use bytes::Bytes;
use parquet::arrow::PARQUET_FIELD_ID_META_KEY;

use crate::column::{Column, Shape};
use crate::plain::PlainColumns;
use crate::project::{Constants, Projection};
use crate::read::guarded;
use crate::{Error, Layout, Result};

/// The field that marks a row of an upsert as the removal of its key.
pub const DELETED: &str = "__deleted";
/// An id that no field of a table has.
const DELETED_ID: i32 = i32::MAX;
/// The entry of the schema's metadata that lists the ids of an upsert's key.
const KEY: &str = "floeberg.key";

/// `arrays` are of `columns`. An upsert has the ids of its key, and says of each row whether it is [`DELETED`].
pub fn pack(
    columns: &[Column],
    mut arrays: Vec<ArrayRef>,
    upsert: Option<(&[i32], BooleanArray)>,
) -> Result<Vec<u8>> {
    let (mut fields, mut metadata) = (Vec::from_iter(columns.iter().map(numbered)), None);
    if let Some((key, deleted)) = upsert {
        fields.push(with_id(Field::new(DELETED, DataType::Boolean, false), DELETED_ID));
        arrays.push(Arc::new(deleted));
        metadata = Some((KEY.into(), serde_json::Value::from(key).to_string()));
    }
    let schema = Arc::new(Schema::new(fields).with_metadata(metadata.into_iter().collect()));
    let size: usize = arrays.iter().map(|array| array.get_buffer_memory_size()).sum();
    // Only the writer's schema is stored, and the batch gives its buffers.
    let batch = RecordBatch::try_from_iter(arrays.into_iter().map(|array| ("", array)))?;
    let options = IpcWriteOptions::try_new(8, false, MetadataVersion::V5)?;
    let mut writer = StreamWriter::try_new_with_options(Vec::with_capacity(size), &schema, options)?;
    writer.write(&batch)?;
    Ok(writer.into_inner()?)
}

fn numbered(column: &Column) -> FieldRef {
    let mut children = column.children.iter().map(numbered);
    let kind = match (&column.shape, column.arrow.data_type()) {
        (Shape::Struct, _) => DataType::Struct(children.collect()),
        (Shape::List, own) => children.next().map_or_else(|| own.clone(), DataType::List),
        (Shape::Map, DataType::Map(entry, _)) => DataType::Map(
            Field::clone(entry).with_data_type(DataType::Struct(children.collect())).into(),
            false,
        ),
        (_, own) => own.clone(),
    };
    with_id(Field::clone(&column.arrow).with_data_type(kind), column.id)
}

fn with_id(field: Field, id: i32) -> FieldRef {
    field.with_metadata([(PARQUET_FIELD_ID_META_KEY.into(), id.to_string())].into()).into()
}

/// What [`pack`] gave, read back.
pub struct Packed {
    batch: RecordBatch,
    /// The ids of the key, if the rows are upserts.
    pub key: Vec<i32>,
}

impl Packed {
    pub fn parse(bytes: Bytes) -> Result<Self> {
        let batch = guarded(|| Ok(StreamDecoder::new().decode(&mut bytes.into())?))?;
        let batch = batch.ok_or_else(|| Error::damaged("a batch of rows is empty"))?;
        let key = batch.schema_ref().metadata().get(KEY).map(|ids| serde_json::from_str(ids)).transpose();
        Ok(Self { key: key.map_err(Error::damaged)?.unwrap_or_default(), batch })
    }

    pub fn count(&self) -> usize {
        self.batch.num_rows()
    }

    /// The values of each of these columns.
    pub fn arrays(&self, columns: &[Column]) -> Result<Vec<ArrayRef>> {
        project(&self.batch, columns)
    }

    pub(crate) fn leaves(&self, plain: &PlainColumns) -> Result<Vec<ArrayRef>> {
        plain.leaves(&project(&self.batch, &plain.columns)?)
    }

    /// The rows that are not [`DELETED`], in the table's present schema. `narrow` may leave out more.
    pub fn rows(&self, layout: &Layout, narrow: impl FnOnce(&mut [bool])) -> Result<RecordBatch> {
        let deleted =
            self.batch.columns().last().filter(|_| !self.key.is_empty()).and_then(|it| it.as_boolean_opt());
        let mut stays =
            deleted.map_or_else(|| vec![true; self.count()], |it| it.values().iter().map(|is| !is).collect());
        narrow(&mut stays);
        let kept = filter_record_batch(&self.batch, &stays.into())?;
        let options = RecordBatchOptions::new().with_row_count(Some(kept.num_rows()));
        Ok(RecordBatch::try_new_with_options(
            layout.arrow.clone(),
            project(&kept, &layout.columns)?,
            &options,
        )?)
    }
}

fn project(batch: &RecordBatch, columns: &[Column]) -> Result<Vec<ArrayRef>> {
    let projection = Projection::new(columns, batch.schema_ref().fields(), None, Some(&Constants::new()))?;
    projection.apply(batch.columns(), batch.num_rows())
}
