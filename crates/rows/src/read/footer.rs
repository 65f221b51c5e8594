//! A Parquet file's footer, and the Arrow types in which its columns are read.

use std::sync::Arc;

use arrow_schema::{DataType, Field, FieldRef, Fields};
use parquet::arrow::{PARQUET_FIELD_ID_META_KEY, parquet_to_arrow_schema};
use parquet::basic::{ConvertedType, Type as Physical};
use parquet::file::FOOTER_SIZE;
use parquet::file::metadata::{FooterTail, ParquetMetaData, ParquetMetaDataReader};
use parquet::schema::types::{SchemaDescriptor, Type, TypePtr};

use super::outline;
use super::window::Source;
use crate::error::unfit;
use crate::memory::{Charge, Meter};
use crate::{Error, Result};

/// About what a footer takes once it is decoded, for each of its bytes, and a column while it is read.
const BYTES_PER_BYTE: usize = 6;
const BYTES_PER_COLUMN: usize = 4 << 10;

pub(super) struct Footer {
    pub metadata: ParquetMetaData,
    /// The file's schema, [adapted](readable) for reading.
    pub schema: SchemaDescriptor,
    /// That schema decides, not the Arrow schema that some writers add.
    pub fields: Fields,
    _charges: [Charge; 2],
}

impl Footer {
    pub fn read(source: &Source, meter: &Arc<Meter>) -> Result<Self> {
        let before = |end: u64, length: usize| {
            end.checked_sub(length as u64).ok_or_else(|| Error::damaged("it is too short for a Parquet file"))
        };
        let end = before(source.size(), FOOTER_SIZE)?;
        let tail = FooterTail::try_from(&*source.read(end..source.size())?)?;
        if tail.is_encrypted_footer() {
            return Err(unfit!("The file is encrypted by its writer"));
        }
        let start = before(end, tail.metadata_length())?;
        let footer = meter.charge(tail.metadata_length() * BYTES_PER_BYTE, "The footer")?;
        let bytes = source.read(start..end)?;
        outline::check(&bytes)?;
        let metadata = ParquetMetaDataReader::decode_metadata(&bytes)?;
        let stored = metadata.file_metadata().schema_descr();
        let columns = meter.charge(stored.num_columns() * BYTES_PER_COLUMN, "The columns")?;
        let mut counts = metadata.row_groups().iter().map(|group| u32::try_from(group.num_rows()).ok());
        if counts.try_fold(0_u32, |sum, count| sum.checked_add(count?)).is_none() {
            return Err(unfit!("The file has over {} rows", u32::MAX));
        }
        let schema = SchemaDescriptor::new(readable(&stored.root_schema_ptr())?);
        let fields = parquet_to_arrow_schema(&schema, None)?.fields().iter().map(with_views).collect();
        Ok(Self { metadata, schema, fields, _charges: [footer, columns] })
    }

    pub fn rows(&self) -> u32 {
        self.metadata.row_groups().iter().map(|group| group.num_rows() as u32).sum()
    }
}

pub(crate) fn id_of(field: &Field) -> Option<i32> {
    field.metadata().get(PARQUET_FIELD_ID_META_KEY)?.parse().ok()
}

/// The same columns, in forms that Arrow reads without judging them. Text becomes bytes, since engines store some
/// that is not UTF-8. INT96 becomes its twelve bytes, since Arrow's conversion wraps around.
fn readable(stored: &TypePtr) -> Result<TypePtr> {
    let info = stored.get_basic_info();
    let (name, id) = (info.name(), info.has_id().then(|| info.id()));
    let leaf = |physical| {
        Type::primitive_type_builder(name, physical).with_repetition(info.repetition()).with_id(id)
    };
    Ok(Arc::new(match &**stored {
        // The shredded values of a variant are told apart by their annotations.
        _ if name == "typed_value" && id.is_none() => return Ok(stored.clone()),
        Type::GroupType { fields, .. } => {
            let fields = fields.iter().map(readable).collect::<Result<_>>()?;
            Type::GroupType { basic_info: info.clone(), fields }
        }
        Type::PrimitiveType { physical_type: Physical::INT96, .. } => {
            leaf(Physical::FIXED_LEN_BYTE_ARRAY).with_length(12).build()?
        }
        _ if matches!(info.converted_type(), ConvertedType::UTF8 | ConvertedType::JSON) => {
            leaf(Physical::BYTE_ARRAY).build()?
        }
        _ => return Ok(stored.clone()),
    }))
}

fn with_views(field: &FieldRef) -> FieldRef {
    let kind = match field.data_type() {
        DataType::Binary => DataType::BinaryView,
        DataType::Utf8 => DataType::Utf8View,
        DataType::Struct(members) => DataType::Struct(members.iter().map(with_views).collect()),
        DataType::List(element) => DataType::List(with_views(element)),
        DataType::Map(entry, sorted) => DataType::Map(with_views(entry), *sorted),
        _ => return field.clone(),
    };
    Arc::new(Field::clone(field).with_data_type(kind))
}
