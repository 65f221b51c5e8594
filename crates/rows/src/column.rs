//! A table's columns, with their forms in Arrow and in Parquet.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, BooleanArray};
use arrow_buffer::OffsetBuffer;
use arrow_schema::{DataType, Field as ArrowField, FieldRef, Fields, TimeUnit};
use metadata::{Field, PrimitiveType, Schema, TableMetadata, Type};
use parquet::basic::{LogicalType, Repetition, TimeUnit as Unit, Type as Physical};
use parquet::schema::types::{Type as ParquetType, TypePtr};
use scan::Value;
use serde_json::value::{RawValue, to_raw_value};
use snapshot::{decimal_bytes, newest_first};

use crate::error::unfit;
use crate::{Result, variant};

pub(crate) const ROW_ID: i32 = 2_147_483_540;
pub(crate) const LAST_UPDATED: i32 = 2_147_483_539;

/// Iceberg reserves the highest 200 ids. Such columns are never found by name.
pub(crate) fn is_reserved(id: i32) -> bool {
    id > i32::MAX - 200
}

/// A field at any depth.
#[derive(Debug, Clone)]
pub struct Column {
    pub id: i32,
    /// Text is Binary here, since engines store some that is not UTF-8. Timestamps have no zone. Only the Parquet
    /// schema says either.
    pub arrow: FieldRef,
    pub shape: Shape,
    /// A struct's fields, a list's element, or a map's key and value.
    pub children: Vec<Column>,
    pub(crate) default: InitialDefault,
    /// Its value in a new row that gives none, in Iceberg's JSON form.
    pub write_default: Option<Arc<RawValue>>,
}

/// What kind of type a column has.
#[derive(Debug, Clone, PartialEq)]
pub enum Shape {
    Leaf(PrimitiveType),
    Variant,
    Struct,
    List,
    Map,
}

/// A field's value in files that are older than the field.
#[derive(Debug, Clone)]
pub(crate) enum InitialDefault {
    Null,
    Value(Value),
    /// One of a nested type, which engines do not read alike.
    Nested,
}

impl Column {
    /// The columns that a file of `schema` stores. Refuses a type that would not survive a rewrite.
    pub fn all(schema: &Schema) -> Result<Vec<Self>> {
        Self::stored(&schema.fields)
    }

    /// The two columns of row lineage.
    pub(crate) fn lineage() -> [Self; 2] {
        [(ROW_ID, "_row_id"), (LAST_UPDATED, "_last_updated_sequence_number")].map(|(id, name)| Self {
            id,
            arrow: Arc::new(ArrowField::new(name, DataType::Int64, true)),
            shape: Shape::Leaf(PrimitiveType::Long),
            children: Vec::new(),
            default: InitialDefault::Null,
            write_default: None,
        })
    }

    /// The path from a top-level field down through structs to the field `id`, as a column of its own that may be
    /// null at every level, and that field's type. The first of `schemas` that has the field counts.
    pub(crate) fn plain<'s>(
        schemas: impl IntoIterator<Item = &'s Schema>,
        id: i32,
    ) -> Result<(Self, PrimitiveType)> {
        let found = schemas.into_iter().find_map(|schema| {
            let kind = schema.field(id)?.field_type.as_primitive()?.clone();
            Some(schema.fields.iter().find_map(|it| Self::leading_to(it, id))?.map(|column| (column, kind)))
        });
        found.unwrap_or_else(|| {
            Err(unfit!("Rows are deleted by field {id}, which no schema has as a plain value"))
        })
    }

    /// The same for a field by which rows are told apart. It may since have been dropped.
    pub(crate) fn key(metadata: &TableMetadata, id: i32) -> Result<(Self, PrimitiveType)> {
        match Self::plain(newest_first(metadata), id)? {
            // Engines differ on whether NaNs are equal, and on whether the two zeros are.
            (column, PrimitiveType::Float | PrimitiveType::Double) => {
                Err(unfit!("Rows are deleted by the floating-point column {}", column.name()))
            }
            found => Ok(found),
        }
    }

    fn leading_to(field: &Field, id: i32) -> Option<Result<Self>> {
        let children = match &field.field_type {
            Type::Primitive(_) if field.id == id => Ok(Vec::new()),
            Type::Struct(record) => {
                record.fields.iter().find_map(|child| Self::leading_to(child, id))?.map(|child| vec![child])
            }
            _ => return None,
        };
        Some(children.and_then(|children| Self::with_children(field, children, true)))
    }

    /// A field of the type `unknown` is always null, and no file stores it.
    fn stored(fields: &[Field]) -> Result<Vec<Self>> {
        let is_stored = |field: &&Field| field.field_type.as_primitive() != Some(&PrimitiveType::Unknown);
        let column = |field: &Field| {
            Self::with_children(field, Self::stored(field.field_type.children())?, !field.required)
        };
        fields.iter().filter(is_stored).map(column).collect()
    }

    fn with_children(field: &Field, children: Vec<Self>, nullable: bool) -> Result<Self> {
        let Field { id, name, field_type, .. } = field;
        let unsupported = || unfit!("The column {name} is of type {field_type}, which is not rewritten");
        let fields: Fields = children.iter().map(|child| child.arrow.clone()).collect();
        let (shape, data_type) = match (field_type, &*fields) {
            (Type::Primitive(kind), _) => {
                (Shape::Leaf(kind.clone()), arrow_type(kind).ok_or_else(unsupported)?)
            }
            (Type::Variant, _) => (Shape::Variant, DataType::Struct(variant::fields())),
            (Type::Struct(_), [_, ..]) => (Shape::Struct, DataType::Struct(fields)),
            (Type::List(_), [element]) => (Shape::List, DataType::List(element.clone())),
            (Type::Map(_), [_, _]) => {
                let entry = ArrowField::new("key_value", DataType::Struct(fields), false);
                (Shape::Map, DataType::Map(entry.into(), false))
            }
            _ => return Err(unsupported()),
        };
        let default = match (field.initial_default.as_deref().filter(|json| !json.is_null()), &shape) {
            (None, _) => InitialDefault::Null,
            (Some(json), Shape::Leaf(kind)) => {
                let json = to_raw_value(json).ok();
                let value = json.and_then(|json| scan::read_literal(kind, &json).ok().flatten());
                InitialDefault::Value(
                    value.ok_or_else(|| unfit!("The default of column {name} is not a {kind}"))?,
                )
            }
            (Some(_), _) => InitialDefault::Nested,
        };
        Ok(Self {
            id: *id,
            arrow: Arc::new(ArrowField::new(name, data_type, nullable)),
            shape,
            children,
            default,
            write_default: field
                .write_default
                .as_ref()
                .and_then(|json| to_raw_value(json).ok())
                .map(Into::into),
        })
    }

    pub fn name(&self) -> &str {
        self.arrow.name()
    }

    /// The values of the leaf `id` within this column's `array`, if only structs lie between. A value is
    /// null where any of those is.
    pub(crate) fn leaf(&self, array: &ArrayRef, id: i32) -> Option<Result<ArrayRef>> {
        let Some(record) = array.as_struct_opt() else { return (self.id == id).then(|| Ok(array.clone())) };
        let leaf =
            self.children.iter().zip(record.columns()).find_map(|(child, array)| child.leaf(array, id))?;
        let Some(nulls) = record.nulls() else { return Some(leaf) };
        Some(
            leaf.and_then(|leaf| {
                Ok(arrow_select::nullif::nullif(&leaf, &BooleanArray::from(!nulls.inner()))?)
            }),
        )
    }

    /// The column as Iceberg's spec lays it out in Parquet.
    pub(crate) fn parquet(&self) -> Result<TypePtr> {
        let repetition = if self.arrow.is_nullable() { Repetition::OPTIONAL } else { Repetition::REQUIRED };
        let children = self.children.iter().map(Self::parquet).collect::<Result<Vec<_>>>()?;
        let repeated = |name, fields| {
            let group = ParquetType::group_type_builder(name).with_repetition(Repetition::REPEATED);
            group.with_fields(fields).build().map(|group| vec![Arc::new(group)])
        };
        let (logical, fields) = match &self.shape {
            Shape::Leaf(kind) => return Ok(Arc::new(parquet_leaf(self.name(), kind, repetition, self.id)?)),
            Shape::Variant => (Some(variant::LOGICAL_TYPE), variant::parquet_fields()?),
            Shape::Struct => (None, children),
            Shape::List => (Some(LogicalType::List), repeated("list", children)?),
            Shape::Map => (Some(LogicalType::Map), repeated("key_value", children)?),
        };
        let group =
            ParquetType::group_type_builder(self.name()).with_repetition(repetition).with_id(Some(self.id));
        Ok(Arc::new(group.with_logical_type(logical).with_fields(fields).build()?))
    }
}

/// The items of a list or the entries of a map, without those that a slice has left out, and offsets into them.
pub fn items(array: &ArrayRef) -> Option<(OffsetBuffer<i32>, ArrayRef)> {
    let (offsets, values): (_, &dyn Array) = match array.data_type() {
        DataType::List(_) => (array.as_list::<i32>().offsets(), array.as_list::<i32>().values()),
        DataType::Map(..) => (array.as_map().offsets(), array.as_map().entries()),
        _ => return None,
    };
    let (first, end) = (offsets[0] as usize, offsets[offsets.len() - 1] as usize);
    Some((OffsetBuffer::from_lengths(offsets.lengths()), values.slice(first, end - first)))
}

fn arrow_type(kind: &PrimitiveType) -> Option<DataType> {
    use PrimitiveType as P;
    Some(match *kind {
        P::Boolean => DataType::Boolean,
        P::Int => DataType::Int32,
        P::Long => DataType::Int64,
        P::Float => DataType::Float32,
        P::Double => DataType::Float64,
        P::Decimal { precision: precision @ 1.., scale } if scale <= precision => {
            DataType::Decimal128(precision.try_into().ok()?, scale.try_into().ok()?)
        }
        P::Date => DataType::Date32,
        P::Time => DataType::Time64(TimeUnit::Microsecond),
        P::Timestamp | P::Timestamptz => DataType::Timestamp(TimeUnit::Microsecond, None),
        P::TimestampNs | P::TimestamptzNs => DataType::Timestamp(TimeUnit::Nanosecond, None),
        P::Uuid => DataType::FixedSizeBinary(16),
        P::Fixed(length @ 1..) => DataType::FixedSizeBinary(length.try_into().ok()?),
        P::String | P::Binary | P::Geometry { .. } | P::Geography { .. } => DataType::Binary,
        P::Decimal { .. } | P::Fixed(_) | P::Unknown => return None,
    })
}

fn parquet_leaf(name: &str, kind: &PrimitiveType, repetition: Repetition, id: i32) -> Result<ParquetType> {
    use {LogicalType as L, PrimitiveType as P};
    let of =
        |physical, logical| ParquetType::primitive_type_builder(name, physical).with_logical_type(logical);
    let fixed =
        |length: usize, logical| of(Physical::FIXED_LEN_BYTE_ARRAY, logical).with_length(length as i32);
    let timestamp =
        |unit, is_adjusted_to_u_t_c| of(Physical::INT64, Some(L::Timestamp { is_adjusted_to_u_t_c, unit }));
    let leaf = match *kind {
        P::Boolean => of(Physical::BOOLEAN, None),
        P::Int => of(Physical::INT32, None),
        P::Long => of(Physical::INT64, None),
        P::Float => of(Physical::FLOAT, None),
        P::Double => of(Physical::DOUBLE, None),
        P::Decimal { precision: digits, scale } => {
            let (precision, scale) = (digits.cast_signed(), scale.cast_signed());
            let logical = Some(L::Decimal { precision, scale });
            let leaf = match digits {
                ..=9 => of(Physical::INT32, logical),
                10..=18 => of(Physical::INT64, logical),
                _ => fixed(decimal_bytes(digits), logical),
            };
            leaf.with_precision(precision).with_scale(scale)
        }
        P::Date => of(Physical::INT32, Some(L::Date)),
        P::Time => of(Physical::INT64, Some(L::Time { is_adjusted_to_u_t_c: false, unit: Unit::MICROS })),
        P::Timestamp | P::Timestamptz => timestamp(Unit::MICROS, *kind == P::Timestamptz),
        P::TimestampNs | P::TimestamptzNs => timestamp(Unit::NANOS, *kind == P::TimestamptzNs),
        P::String => of(Physical::BYTE_ARRAY, Some(L::String)),
        P::Uuid => fixed(16, Some(L::Uuid)),
        P::Fixed(length) => fixed(length as usize, None),
        P::Geometry { ref crs } => of(Physical::BYTE_ARRAY, Some(L::Geometry { crs: Some(crs.to_string()) })),
        P::Geography { ref crs, algorithm } => {
            let algorithm = algorithm.parse().ok();
            of(Physical::BYTE_ARRAY, Some(L::Geography { crs: Some(crs.to_string()), algorithm }))
        }
        P::Binary | P::Unknown => of(Physical::BYTE_ARRAY, None),
    };
    Ok(leaf.with_repetition(repetition).with_id(Some(id)).build()?)
}
