//! The shape of the data, parsed from a header's JSON.

use std::collections::HashMap;
use std::sync::Arc;

use serde_json::{Map, Value};

use crate::{Error, Result, limits};

/// The Iceberg ids of fields, by name, for writers that leave `field-id` out of the schema.
pub type IdsByName = &'static [(&'static str, i32)];

/// An Avro type, reduced to what decides its encoding.
#[derive(Debug, Clone, PartialEq)]
pub enum Schema {
    /// No bytes.
    Null,
    /// One byte.
    Boolean,
    /// A variable-length integer: `int`, `long` or an enum's index.
    Long,
    /// Four bytes.
    Float,
    /// Eight bytes.
    Double,
    /// A length, then bytes.
    Bytes,
    /// A length, then UTF-8.
    String,
    /// That many bytes.
    Fixed(usize),
    /// Blocks of items.
    Array(Arc<Schema>),
    /// Blocks of string keys and values.
    Map(Arc<Schema>),
    /// An index, then that branch.
    Union(Arc<[Schema]>),
    /// Each field in turn.
    Record(Arc<[Field]>),
}

/// One field of a record.
#[derive(Debug, Clone, PartialEq)]
pub struct Field {
    /// The `field-id` that the writer declared.
    pub declared_id: Option<i32>,
    /// The declared id or, without one, the id that the field's name implies.
    pub id: Option<i32>,
    /// The field's type.
    pub schema: Schema,
}

impl Schema {
    /// Parses a schema. Recursive types are refused: Iceberg has none.
    pub fn parse(json: &[u8], ids: IdsByName) -> Result<Self> {
        if json.len() > limits::SCHEMA_BYTES {
            return Err(Error::limit("bytes in an Avro schema", limits::SCHEMA_BYTES));
        }
        let value = serde_json::from_slice(json).map_err(|cause| Error::Schema(cause.to_string()))?;
        Ok(Parser { ids, named: HashMap::new() }.parse(&value, "")?.schema)
    }
}

/// A type and its depth, which counts the named types that it refers to.
#[derive(Clone)]
struct Parsed {
    schema: Schema,
    depth: usize,
}

impl Parsed {
    fn leaf(schema: Schema) -> Self {
        Self { schema, depth: 1 }
    }

    fn above(schema: Schema, deepest_child: usize) -> Result<Self> {
        if deepest_child >= limits::SCHEMA_DEPTH {
            return Err(Error::limit("levels of nesting in an Avro schema", limits::SCHEMA_DEPTH));
        }
        Ok(Self { schema, depth: deepest_child + 1 })
    }
}

struct Parser<'a> {
    ids: IdsByName,
    /// Finished named types, by namespace and name.
    named: HashMap<(&'a str, &'a str), Parsed>,
}

impl<'a> Parser<'a> {
    // This recursion is bounded by serde_json's own limit on nesting.
    fn parse(&mut self, value: &'a Value, namespace: &'a str) -> Result<Parsed> {
        match value {
            Value::String(name) => self.by_name(name, namespace),
            Value::Object(object) => self.complex(object, namespace),
            Value::Array(branches) => {
                let parsed = branches.iter().map(|b| self.parse(b, namespace)).collect::<Result<Vec<_>>>()?;
                let depth = parsed.iter().map(|branch| branch.depth).max().unwrap_or(0);
                Parsed::above(Schema::Union(parsed.into_iter().map(|branch| branch.schema).collect()), depth)
            }
            _ => Err(Error::Schema("a type must be a name, an object or a union".into())),
        }
    }

    fn by_name(&self, name: &'a str, namespace: &'a str) -> Result<Parsed> {
        Ok(Parsed::leaf(match name {
            "null" => Schema::Null,
            "boolean" => Schema::Boolean,
            "int" | "long" => Schema::Long,
            "float" => Schema::Float,
            "double" => Schema::Double,
            "bytes" => Schema::Bytes,
            "string" => Schema::String,
            _ => {
                let found = self.named.get(&qualify(name, namespace)).or_else(|| self.named.get(&("", name)));
                return found
                    .cloned()
                    .ok_or_else(|| Error::Schema(format!("unknown or recursive type \"{name:.100}\"")));
            }
        }))
    }

    fn complex(&mut self, object: &'a Map<String, Value>, namespace: &'a str) -> Result<Parsed> {
        let kind = member(object, "type")?;
        let own_namespace = object.get("namespace").and_then(Value::as_str).unwrap_or(namespace);
        let name = object.get("name").and_then(Value::as_str).map(|name| qualify(name, own_namespace));
        let parsed = match kind.as_str() {
            Some("array") => {
                let items = self.parse(member(object, "items")?, namespace)?;
                return Parsed::above(Schema::Array(Arc::new(items.schema)), items.depth);
            }
            Some("map") => {
                let values = self.parse(member(object, "values")?, namespace)?;
                return Parsed::above(Schema::Map(Arc::new(values.schema)), values.depth);
            }
            Some("record" | "error") => self.record(object, name.map_or(namespace, |(space, _)| space))?,
            Some("enum") => Parsed::leaf(Schema::Long),
            Some("fixed") => {
                let size = member(object, "size")?.as_u64().and_then(|size| usize::try_from(size).ok());
                Parsed::leaf(Schema::Fixed(size.ok_or_else(|| Error::Schema("invalid fixed size".into()))?))
            }
            _ => return self.parse(kind, namespace),
        };
        if let Some(name) = name {
            self.named.insert(name, parsed.clone());
        }
        Ok(parsed)
    }

    fn record(&mut self, object: &'a Map<String, Value>, namespace: &'a str) -> Result<Parsed> {
        let malformed = || Error::Schema("a record's fields must be an array of objects".into());
        let mut fields = Vec::new();
        let mut depth = 0;
        for field in member(object, "fields")?.as_array().ok_or_else(malformed)? {
            let field = field.as_object().ok_or_else(malformed)?;
            let parsed = self.parse(member(field, "type")?, namespace)?;
            depth = depth.max(parsed.depth);
            let declared_id = field.get("field-id").and_then(field_id);
            let name = field.get("name").and_then(Value::as_str);
            let implied = || self.ids.iter().find(|(known, _)| Some(*known) == name).map(|&(_, id)| id);
            fields.push(Field { declared_id, id: declared_id.or_else(implied), schema: parsed.schema });
        }
        Parsed::above(Schema::Record(fields.into()), depth)
    }
}

fn member<'a>(object: &'a Map<String, Value>, key: &str) -> Result<&'a Value> {
    object.get(key).ok_or_else(|| Error::Schema(format!("{key:?} is missing")))
}

fn qualify<'a>(name: &'a str, namespace: &'a str) -> (&'a str, &'a str) {
    name.rsplit_once('.').unwrap_or((namespace, name))
}

/// Avro's C++ library writes custom attributes as strings.
fn field_id(value: &Value) -> Option<i32> {
    match value {
        Value::String(digits) => digits.parse().ok(),
        _ => i32::try_from(value.as_i64()?).ok(),
    }
}
