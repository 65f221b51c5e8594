//! The columns of a table that is made for some files.

use metadata::{Field, PrimitiveType, Schema, Type};
use serde_json::json;

use crate::error::invalid;
use crate::{Guess, Result};

impl Guess {
    /// The schema that it stands for, in which the columns that `types` names have those types.
    pub fn into_schema(mut self, types: &[(String, Type)]) -> Result<Schema> {
        let guessed = match &mut self {
            Self::Struct(guessed) if !guessed.is_empty() => guessed,
            _ => return Err(invalid!("the files have no columns")),
        };
        for (column, kind) in types {
            let found = guessed.iter_mut().find(|(name, _)| name.eq_ignore_ascii_case(column));
            found.ok_or_else(|| invalid!("--type names {column}, and the files have no such column"))?.1 =
                kind.as_primitive().cloned().map_or(Self::Variant, Self::Leaf);
        }
        self.settle();
        let mut schema = json!({"type": "struct", "schema-id": 0, "fields": []});
        self.extend(&mut schema, &mut 0)?;
        serde_json::from_str(&schema.to_string()).map_err(|cause| invalid!("{cause}"))
    }
}

/// A type without fields, as it is typed.
pub fn parse_type(text: &str) -> Result<Type, String> {
    Ok(match text.trim().to_lowercase().as_str() {
        "variant" => Type::Variant,
        other => Type::Primitive(other.parse().map_err(|_| {
            "expected one of Iceberg's types: boolean, int, long, float, double, decimal(P,S), date, time, timestamp, \
             timestamptz, timestamp_ns, timestamptz_ns, string, uuid, fixed[N], binary or variant"
        })?),
    })
}

/// The oldest format that can hold these columns, but no older than 2.
pub fn format_version(schema: &Schema) -> &'static str {
    let needs_v3 = |field: &Field| {
        matches!(
            field.field_type,
            Type::Variant | Type::Primitive(PrimitiveType::TimestampNs | PrimitiveType::TimestamptzNs)
        )
    };
    if schema.all_fields().any(needs_v3) { "3" } else { "2" }
}

/// A type with all that is inside it.
pub fn spelt(kind: &Type) -> String {
    let part = |field: &Field| match kind {
        Type::Struct(_) => format!("{}: {}", field.name, spelt(&field.field_type)),
        _ => spelt(&field.field_type),
    };
    match kind.children() {
        [] => kind.to_string(),
        children => format!("{kind}<{}>", Vec::from_iter(children.iter().map(part)).join(", ")),
    }
}
