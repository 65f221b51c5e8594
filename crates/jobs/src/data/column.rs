//! A table's columns, with their forms in Arrow and in Parquet.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, BooleanArray};
use arrow_schema::{DataType, Field as ArrowField, FieldRef, Fields, TimeUnit};
use metadata::{Field, PrimitiveType, Type};
use parquet::basic::{LogicalType, Repetition, TimeUnit as Unit, Type as Physical};
use parquet::schema::types::{Type as ParquetType, TypePtr};
use scan::Value;

use crate::Result;
use crate::error::skipped;
use crate::manifests::decimal_bytes;

/// A field at any depth.
#[derive(Debug, Clone)]
pub(super) struct Column {
    pub id: i32,
    /// Timestamps have no zone here: whether they are in UTC is only said in the Parquet schema.
    pub arrow: FieldRef,
    pub shape: Shape,
    /// A struct's fields, a list's element, or a map's key and value.
    pub children: Vec<Column>,
    /// The value in files that are older than the field.
    pub default: Option<Value>,
}

#[derive(Debug, Clone, PartialEq)]
pub(super) enum Shape {
    Leaf(PrimitiveType),
    Struct,
    List,
    Map,
}

impl Column {
    /// Refuses a type that would not survive a rewrite.
    pub fn new(field: &Field) -> Result<Self> {
        let children = field.field_type.children().iter().map(Self::new).collect::<Result<_>>()?;
        Self::with_children(field, children)
    }

    /// The path from a top-level field down through structs to the leaf `id`, as a column of its own.
    pub fn leading_to(field: &Field, id: i32) -> Option<Result<Self>> {
        match &field.field_type {
            Type::Primitive(_) if field.id == id => Some(Self::new(field)),
            Type::Struct(record) => {
                let child = record.fields.iter().find_map(|child| Self::leading_to(child, id))?;
                Some(child.and_then(|child| Self::with_children(field, vec![child])))
            }
            _ => None,
        }
    }

    /// An optional `long` that is no part of the table's schema.
    pub fn reserved(id: i32, name: &str) -> Self {
        let arrow = Arc::new(ArrowField::new(name, DataType::Int64, true));
        Self { id, arrow, shape: Shape::Leaf(PrimitiveType::Long), children: Vec::new(), default: None }
    }

    fn with_children(field: &Field, children: Vec<Self>) -> Result<Self> {
        let Field { id, name, field_type, .. } = field;
        let unsupported = || skipped!("The column {name} is of type {field_type}, which is not rewritten");
        let fields: Fields = children.iter().map(|child| child.arrow.clone()).collect();
        let (shape, data_type) = match (field_type, fields.first()) {
            (Type::Primitive(kind), _) => {
                (Shape::Leaf(kind.clone()), arrow_type(kind).ok_or_else(unsupported)?)
            }
            (Type::Variant, _) | (_, None) => return Err(unsupported()),
            (Type::Struct(_), _) => (Shape::Struct, DataType::Struct(fields)),
            (Type::List(_), Some(element)) => (Shape::List, DataType::List(element.clone())),
            (Type::Map(_), _) => {
                let entry = ArrowField::new("key_value", DataType::Struct(fields), false);
                (Shape::Map, DataType::Map(entry.into(), false))
            }
        };
        let default = match (&field.initial_default, &shape) {
            (Some(json), Shape::Leaf(kind)) => {
                let value = scan::read_literal(kind, &serde_json::value::to_raw_value(json)?).ok().flatten();
                Some(value.ok_or_else(|| skipped!("The default of column {name} is not a {kind}"))?)
            }
            _ => None,
        };
        let arrow = Arc::new(ArrowField::new(name, data_type, !field.required));
        Ok(Self { id: *id, arrow, shape, children, default })
    }

    /// The values of the leaf `id` within this column's `array`, if only structs lie between. A value is
    /// null where any of those is.
    pub fn leaf(&self, array: &ArrayRef, id: i32) -> Option<Result<ArrayRef>> {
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
    pub fn parquet(&self) -> Result<TypePtr> {
        let name = self.arrow.name();
        let repetition = if self.arrow.is_nullable() { Repetition::OPTIONAL } else { Repetition::REQUIRED };
        let mut fields = self.children.iter().map(Self::parquet).collect::<Result<Vec<_>>>()?;
        let repeated = match &self.shape {
            Shape::Leaf(kind) => return Ok(Arc::new(parquet_leaf(name, kind, repetition, self.id)?)),
            Shape::Struct => None,
            Shape::List => Some(("list", LogicalType::List)),
            Shape::Map => Some(("key_value", LogicalType::Map)),
        };
        if let Some((inner, _)) = repeated {
            let inner = ParquetType::group_type_builder(inner).with_repetition(Repetition::REPEATED);
            fields = vec![Arc::new(inner.with_fields(fields).build()?)];
        }
        let group = ParquetType::group_type_builder(name).with_repetition(repetition).with_id(Some(self.id));
        Ok(Arc::new(
            group.with_logical_type(repeated.map(|(_, logical)| logical)).with_fields(fields).build()?,
        ))
    }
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
        P::String => DataType::Utf8,
        P::Uuid => DataType::FixedSizeBinary(16),
        P::Fixed(length @ 1..) => DataType::FixedSizeBinary(length.try_into().ok()?),
        P::Binary => DataType::Binary,
        P::Decimal { .. } | P::Fixed(_) | P::Unknown | P::Geometry { .. } | P::Geography { .. } => {
            return None;
        }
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
        P::Binary | P::Unknown | P::Geometry { .. } | P::Geography { .. } => of(Physical::BYTE_ARRAY, None),
    };
    Ok(leaf.with_repetition(repetition).with_id(Some(id)).build()?)
}
