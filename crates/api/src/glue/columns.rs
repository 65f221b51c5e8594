//! An Iceberg schema as Glue's columns, whose types are Hive's.

use metadata::{Field, PrimitiveType, Schema, Type};
use serde_json::{Value, json};

pub(super) fn encode(schema: &Schema) -> Value {
    schema.fields.iter().map(column).collect()
}

fn column(field: &Field) -> Value {
    json!({
        "Name": field.name,
        "Type": hive_type(&field.field_type),
        "Comment": field.doc,
        "Parameters": {
            "iceberg.field.id": field.id.to_string(),
            "iceberg.field.optional": (!field.required).to_string(),
            "iceberg.field.current": "true",
        },
    })
}

fn hive_type(iceberg: &Type) -> String {
    let member = |field: &Field| format!("{}:{}", field.name, hive_type(&field.field_type));
    match iceberg {
        Type::Primitive(primitive) => hive_primitive(primitive),
        Type::Variant => iceberg.to_string(),
        Type::Struct(it) => format!("struct<{}>", it.fields.iter().map(member).collect::<Vec<_>>().join(",")),
        Type::List(it) => format!("array<{}>", hive_type(&it.element.field_type)),
        Type::Map(it) => {
            format!("map<{},{}>", hive_type(&it.key().field_type), hive_type(&it.value().field_type))
        }
    }
}

fn hive_primitive(iceberg: &PrimitiveType) -> String {
    match iceberg {
        PrimitiveType::Long => "bigint".into(),
        PrimitiveType::Time | PrimitiveType::Uuid => "string".into(),
        PrimitiveType::Timestamptz => "timestamp".into(),
        PrimitiveType::Fixed(_) => "binary".into(),
        PrimitiveType::Decimal { precision, scale } => format!("decimal({precision},{scale})"),
        same => same.to_string(),
    }
}
