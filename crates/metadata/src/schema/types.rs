//! Fields and nested types.

use std::borrow::Cow;
use std::fmt;

use serde::ser::SerializeMap;
use serde::{Serialize, Serializer};
use serde_json::Value;

use super::{PrimitiveType, default_value};
use crate::Result;
use crate::error::{ensure, invalid};
use crate::json::{Decode, Json, Object, Unknown};

/// A column, a member of a struct, a list's `element`, or a map's `key` or `value`.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct Field {
    pub id: i32,
    pub name: String,
    pub required: bool,
    #[serde(rename = "type")]
    pub field_type: Type,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub doc: Option<String>,
    /// The value in rows written before the field existed, in Iceberg's JSON form.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub initial_default: Option<Box<Value>>,
    /// The value for writers that give none, in Iceberg's JSON form.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub write_default: Option<Box<Value>>,
    #[serde(flatten)]
    unknown: Unknown,
}

/// The type of a field.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Type {
    Primitive(PrimitiveType),
    Variant,
    Struct(StructType),
    List(Box<ListType>),
    Map(Box<MapType>),
}

/// A record of named fields.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct StructType {
    pub fields: Vec<Field>,
    unknown: Unknown,
}

/// A list of one type of element.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct ListType {
    pub element: Field,
    unknown: Unknown,
}

/// A map from one type to another.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct MapType {
    entry: [Field; 2],
    unknown: Unknown,
}

impl MapType {
    /// The keys, which are always required.
    pub fn key(&self) -> &Field {
        &self.entry[0]
    }

    /// The values.
    pub fn value(&self) -> &Field {
        &self.entry[1]
    }
}

impl Type {
    /// The primitive type, if this is one.
    pub fn as_primitive(&self) -> Option<&PrimitiveType> {
        match self {
            Self::Primitive(primitive) => Some(primitive),
            _ => None,
        }
    }

    /// The fields directly inside: a struct's, a list's element, or a map's key and value.
    pub fn children(&self) -> &[Field] {
        match self {
            Self::Primitive(_) | Self::Variant => &[],
            Self::Struct(record) => &record.fields,
            Self::List(list) => std::slice::from_ref(&list.element),
            Self::Map(map) => &map.entry,
        }
    }

    pub(super) fn children_mut(&mut self) -> &mut [Field] {
        match self {
            Self::Primitive(_) | Self::Variant => &mut [],
            Self::Struct(record) => &mut record.fields,
            Self::List(list) => std::slice::from_mut(&mut list.element),
            Self::Map(map) => &mut map.entry,
        }
    }
}

impl Field {
    fn new(id: i32, name: String, required: bool, field_type: Type) -> Result<Self> {
        ensure!(
            !required || field_type != Type::Primitive(PrimitiveType::Unknown),
            "Cannot create required field with unknown type: {name}"
        );
        let unknown = Unknown::default();
        Ok(Self {
            id,
            name,
            required,
            field_type,
            doc: None,
            initial_default: None,
            write_default: None,
            unknown,
        })
    }

    /// Reads a list's element or a map's key or value, which are spread over members such as `key-id`.
    fn inline(object: &mut Object, name: &str) -> Result<Self> {
        let required = name == "key" || object.required(&format!("{name}-required"))?;
        Self::new(object.required(&format!("{name}-id"))?, name.into(), required, object.required(name)?)
    }

    fn write_inline<M: SerializeMap>(&self, map: &mut M) -> Result<(), M::Error> {
        map.serialize_entry(&format!("{}-id", self.name), &self.id)?;
        map.serialize_entry(&self.name, &self.field_type)?;
        if self.name != "key" {
            map.serialize_entry(&format!("{}-required", self.name), &self.required)?;
        }
        Ok(())
    }
}

impl Decode<'_> for Field {
    fn decode(json: Json<'_>) -> Result<Self> {
        let mut object: Object = json.read()?;
        let (id, name) = (object.required("id")?, object.required("name")?);
        let field = Self::new(id, name, object.required("required")?, object.required("type")?)?;
        let mut default = |key| {
            let value = object.optional(key)?.map(|json| default_value::read(&field, json).map(Box::new));
            value.transpose()
        };
        let (initial_default, write_default) = (default("initial-default")?, default("write-default")?);
        let doc = object.nullable("doc")?;
        Ok(Self { doc, initial_default, write_default, unknown: object.unknown(), ..field })
    }
}

impl Decode<'_> for Type {
    fn decode(json: Json<'_>) -> Result<Self> {
        if json.is_string() {
            let name: Cow<str> = json.read()?;
            let is_variant = name.eq_ignore_ascii_case("variant");
            return if is_variant { Ok(Self::Variant) } else { name.parse().map(Self::Primitive) };
        }
        let mut object: Object = json.read()?;
        Ok(match &*object.required::<Cow<str>>("type")? {
            "struct" => {
                Self::Struct(StructType { fields: object.required("fields")?, unknown: object.unknown() })
            }
            "list" => {
                let element = Field::inline(&mut object, "element")?;
                Self::List(Box::new(ListType { element, unknown: object.unknown() }))
            }
            "map" => {
                let entry = [Field::inline(&mut object, "key")?, Field::inline(&mut object, "value")?];
                Self::Map(Box::new(MapType { entry, unknown: object.unknown() }))
            }
            other => return Err(invalid!("Cannot parse type from json: {other}")),
        })
    }
}

impl Serialize for Type {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let unknown = match self {
            Self::Primitive(_) | Self::Variant => return serializer.collect_str(self),
            Self::Struct(record) => &record.unknown,
            Self::List(list) => &list.unknown,
            Self::Map(map) => &map.unknown,
        };
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("type", &self.to_string())?;
        match self {
            Self::Struct(record) => map.serialize_entry("fields", &record.fields)?,
            _ => self.children().iter().try_for_each(|child| child.write_inline(&mut map))?,
        }
        unknown.iter().try_for_each(|(name, value)| map.serialize_entry(name, value))?;
        map.end()
    }
}

/// A nested type displays as its kind alone.
impl fmt::Display for Type {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Primitive(primitive) => primitive.fmt(formatter),
            Self::Variant => formatter.write_str("variant"),
            Self::Struct(_) => formatter.write_str("struct"),
            Self::List(_) => formatter.write_str("list"),
            Self::Map(_) => formatter.write_str("map"),
        }
    }
}
