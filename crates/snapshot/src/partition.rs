//! Partition tuples: typed by their spec, so that they compare whoever wrote them and whenever.

use manifest::avro::{put_bytes, put_long};
use manifest::{DataFile, FileContent, PartitionValue};
use metadata::{PartitionField, PartitionSpec, PrimitiveType, Schema, TableMetadata, Transform};
use scan::{Value, result_type};
use serde_json::{Value as Json, json};

use super::record::Record;
use crate::Result;
use crate::error::unfit;

/// A value for each field of a spec.
pub type Tuple = Vec<Option<Value>>;

/// A partition spec, with the types of its fields.
pub struct Partitioning<'a> {
    /// The spec.
    pub spec: &'a PartitionSpec,
    /// The newest schema that has all of the spec's sources.
    pub(super) schema: &'a Schema,
    pub(super) kinds: Vec<PrimitiveType>,
}

impl<'a> Partitioning<'a> {
    /// Refuses a spec whose values could not be written back as they are.
    pub fn new(metadata: &'a TableMetadata, spec_id: i32) -> Result<Self> {
        let spec =
            metadata.spec(spec_id).ok_or_else(|| unfit!("The table has no partition spec {spec_id}"))?;
        let typed = |schema: &'a Schema| {
            let kind = |field: &PartitionField| {
                let source = schema.field(field.source_id)?.field_type.as_primitive()?;
                Some(result_type(&field.transform, source))
                    .filter(|kind| *kind != PrimitiveType::Unknown && !kind.is_spatial())
            };
            Some(Self { spec, schema, kinds: spec.fields.iter().map(kind).collect::<Option<_>>()? })
        };
        let found = newest_first(metadata).find_map(typed);
        found.ok_or_else(|| unfit!("Partition spec {spec_id} has an unknown transform or source column"))
    }

    /// Whether every row falls in one partition.
    pub fn is_single(&self) -> bool {
        self.spec.fields.iter().all(|field| field.transform == Transform::Void)
    }

    /// A file's values: by field id, or by position if its writer declared none or others.
    pub fn tuple(&self, file: &DataFile) -> Result<Tuple> {
        let value = |(at, (field, kind)): (usize, (&PartitionField, &PrimitiveType))| {
            let declared = file.partition.iter().find(|(id, _)| *id == Some(field.field_id));
            match declared.or(file.partition.get(at)) {
                None | Some((_, PartitionValue::Null)) => Ok(None),
                Some((_, value)) => Value::from_partition(kind, value)
                    .filter(|value| fits(kind, value))
                    .map(Some)
                    // A position delete that is listed under the wrong spec is still matched by its path.
                    .or((file.content == FileContent::PositionDeletes).then_some(None))
                    .ok_or_else(|| {
                        unfit!("The value of partition field {} of {} is not a {kind}", field.name, file.path)
                    }),
            }
        };
        self.spec.fields.iter().zip(&self.kinds).enumerate().map(value).collect()
    }

    /// A tuple as the entry of a new file holds it.
    pub fn values(&self, tuple: &Tuple) -> Vec<(Option<i32>, PartitionValue)> {
        let stored = |kind: &PrimitiveType, value: &Value| match (kind, value) {
            (PrimitiveType::Boolean, Value::Integer(value)) => PartitionValue::Boolean(*value != 0),
            (PrimitiveType::Decimal { .. }, _) | (_, Value::Bytes(_)) => {
                PartitionValue::Bytes(bound(kind, value))
            }
            (_, Value::Integer(value)) => PartitionValue::Long(*value as i64),
            (_, Value::Float(value)) => PartitionValue::Double(*value),
        };
        let fields = self.spec.fields.iter().zip(&self.kinds).zip(tuple);
        fields
            .map(|((field, kind), value)| {
                (
                    Some(field.field_id),
                    value.as_ref().map_or(PartitionValue::Null, |value| stored(kind, value)),
                )
            })
            .collect()
    }

    /// Bytes that are equal for equal partitions of this spec.
    pub fn key(&self, tuple: &Tuple) -> Vec<u8> {
        let mut record = Record::default();
        self.describe(&mut record, tuple);
        record.bytes
    }

    pub(super) fn describe(&self, record: &mut Record, tuple: &[Option<Value>]) {
        for (at, (field, kind)) in self.spec.fields.iter().zip(&self.kinds).enumerate() {
            let (name, value) = (avro_name(&field.name), tuple.get(at).and_then(Option::as_ref));
            let avro = || avro_type(kind, field.field_id);
            record.nullable((field.field_id, &name), avro, value, |record, value| {
                put(&mut record.bytes, kind, value)
            });
        }
    }
}

/// The current schema, then the others from the newest.
pub fn newest_first(metadata: &TableMetadata) -> impl Iterator<Item = &Schema> {
    std::iter::once(metadata.current_schema()).chain(metadata.schemas().rev())
}

/// The fewest bytes that hold any decimal of this precision.
pub fn decimal_bytes(precision: u32) -> usize {
    (1..16).find(|bytes| 1_u128 << (8 * bytes - 1) >= 10_u128.pow(precision)).unwrap_or(16)
}

/// A value in Iceberg's single-value encoding.
pub fn bound(kind: &PrimitiveType, value: &Value) -> Vec<u8> {
    use PrimitiveType as P;
    match (kind, value) {
        (P::Boolean, Value::Integer(value)) => vec![u8::from(*value != 0)],
        (P::Int | P::Date, Value::Integer(value)) => (*value as i32).to_le_bytes().into(),
        (P::Decimal { .. }, Value::Integer(value)) => {
            let sign_bits = if *value < 0 { value.leading_ones() } else { value.leading_zeros() };
            value.to_be_bytes().into_iter().skip((sign_bits as usize - 1) / 8).collect()
        }
        (_, Value::Integer(value)) => (*value as i64).to_le_bytes().into(),
        (P::Float, Value::Float(value)) => (*value as f32).to_le_bytes().into(),
        (_, Value::Float(value)) => value.to_le_bytes().into(),
        (_, Value::Bytes(bytes)) => bytes.clone(),
    }
}

/// Whether a value can be written in the fixed width of its type.
fn fits(kind: &PrimitiveType, value: &Value) -> bool {
    match (kind, value) {
        (PrimitiveType::Fixed(length), Value::Bytes(bytes)) => bytes.len() == *length as usize,
        (PrimitiveType::String, Value::Bytes(bytes)) => std::str::from_utf8(bytes).is_ok(),
        (PrimitiveType::Decimal { precision, .. }, _) => {
            bound(kind, value).len() <= decimal_bytes(*precision)
        }
        (PrimitiveType::Int | PrimitiveType::Date, Value::Integer(value)) => i32::try_from(*value).is_ok(),
        _ => true,
    }
}

fn put(out: &mut Vec<u8>, kind: &PrimitiveType, value: &Value) {
    use PrimitiveType as P;
    match (kind, value) {
        (P::Decimal { precision, .. }, Value::Integer(value)) => {
            out.extend(value.to_be_bytes().into_iter().skip(16 - decimal_bytes(*precision)));
        }
        (P::String | P::Binary, Value::Bytes(bytes)) => put_bytes(out, bytes),
        // All NaNs are one partition.
        _ if value.is_nan() => out.extend(bound(kind, &Value::Float(f64::NAN))),
        (P::Boolean, _) | (_, Value::Float(_) | Value::Bytes(_)) => out.extend(bound(kind, value)),
        (_, Value::Integer(value)) => put_long(out, *value as i64),
    }
}

fn avro_type(kind: &PrimitiveType, id: i32) -> Json {
    use PrimitiveType as P;
    let name = format!("fixed_{}", id.unsigned_abs());
    let timestamp =
        |unit: &str, utc: bool| json!({"type": "long", "logicalType": unit, "adjust-to-utc": utc});
    match kind {
        P::Date => json!({"type": "int", "logicalType": "date"}),
        P::Time => json!({"type": "long", "logicalType": "time-micros"}),
        P::Timestamp | P::Timestamptz => timestamp("timestamp-micros", *kind == P::Timestamptz),
        P::TimestampNs | P::TimestamptzNs => timestamp("timestamp-nanos", *kind == P::TimestamptzNs),
        P::Uuid => json!({"type": "fixed", "name": name, "size": 16, "logicalType": "uuid"}),
        P::Fixed(size) => json!({"type": "fixed", "name": name, "size": size}),
        P::Decimal { precision, scale } => json!({
            "type": "fixed", "name": name, "size": decimal_bytes(*precision),
            "logicalType": "decimal", "precision": precision, "scale": scale,
        }),
        P::Binary => "bytes".into(),
        plain => plain.to_string().into(),
    }
}

/// Avro takes only letters, digits and underscores. Readers go by field id.
fn avro_name(name: &str) -> String {
    let escaped = name.chars().enumerate().map(|(at, c)| match c {
        '0'..='9' if at == 0 => format!("_{c}"),
        _ if c.is_ascii_alphanumeric() || c == '_' => c.into(),
        _ => format!("_x{:X}", u32::from(c)),
    });
    escaped.collect()
}
