//! The value expressions that a predicate tests.

use metadata::{Field, PrimitiveType, Schema, Transform, Type};
use serde_json::value::RawValue;

use super::Term;
use super::node::{Member, Node, read};
use crate::Result;
use crate::error::{excerpt, invalid};
use crate::value::{Value, read_literal};

/// What names are resolved against.
#[derive(Clone, Copy)]
pub(crate) struct Scope<'a> {
    pub schema: &'a Schema,
    pub case_sensitive: bool,
}

pub(super) enum Operand<'a> {
    /// `required` if no row can hold a null there.
    Term {
        term: Term,
        required: bool,
    },
    Literal(Literal<'a>),
    /// Valid, but without statistics: a nested type, a member of a list or map, or another function.
    Opaque,
}

pub(super) struct Literal<'a> {
    pub value: &'a RawValue,
    pub data_type: Member<'a>,
}

impl Literal<'_> {
    pub fn read(&self, kind: &PrimitiveType) -> Result<Option<Value>> {
        // The one promotion that changes a constant's value: 0.1 as a float is not 0.1 as a double.
        let promoted =
            *kind == PrimitiveType::Double && self.data_type.is_some_and(|name| name.get() == "\"float\"");
        read_literal(if promoted { &PrimitiveType::Float } else { kind }, self.value)
    }
}

impl<'s> Scope<'s> {
    pub fn field(self, name: &str) -> Result<&'s Field> {
        let field = self.schema.field_by_name(name, self.case_sensitive);
        field.ok_or_else(|| {
            invalid!("Cannot find field '{}' in schema {}", excerpt(name), self.schema.schema_id)
        })
    }

    /// An operand in the older form, where a bare string is a column's name.
    pub(super) fn term<'a>(self, json: &'a RawValue) -> Result<Operand<'a>> {
        match Node::parse(json)? {
            Some(_) => self.operand(json),
            None => self.reference(json),
        }
    }

    /// An operand in the current form, where a bare value is a constant.
    pub(super) fn operand<'a>(self, json: &'a RawValue) -> Result<Operand<'a>> {
        let Some(node) = Node::parse(json)? else {
            return Ok(Operand::Literal(Literal { value: json, data_type: None }));
        };
        match node.kind.as_str() {
            "literal" => Ok(Operand::Literal(Literal {
                value: node.require("value", node.value)?,
                data_type: node.data_type,
            })),
            "reference" => self.reference(json),
            "transform" => {
                let name: String = read(node.require("transform", node.transform)?, "a transform")?;
                transformed(&name, self.reference(node.require("term", node.term)?)?)
            }
            "apply" => self.application(&node),
            other => Err(invalid!("Invalid filter: {} is not a value expression", excerpt(other))),
        }
    }

    /// A column, by bare name or by a `reference` object. Anything else is opaque, so nothing recurses.
    fn reference(self, json: &RawValue) -> Result<Operand<'static>> {
        let named = |json| Ok::<_, crate::Error>(self.field(&read::<String>(json, "a field name")?)?.id);
        let column = match Node::parse(json)? {
            None => named(json)?,
            Some(node) if node.kind != "reference" => return Ok(Operand::Opaque),
            Some(node) => match node.id {
                Some(id) => {
                    let id = read(id, "a field id")?;
                    self.schema.field(id).ok_or_else(|| invalid!("Cannot find field {id} in the schema"))?.id
                }
                None => named(node.require("name", node.name.or(node.term))?)?,
            },
        };
        Ok(locate(&self.schema.fields, column).map_or(Operand::Opaque, |(source, required)| Operand::Term {
            term: Term { column, source: source.clone(), transform: Transform::Identity },
            required,
        }))
    }

    fn application(self, node: &Node<'_>) -> Result<Operand<'static>> {
        let function: serde_json::Value = read(node.require("function", node.function)?, "a function")?;
        let arguments: Vec<&RawValue> = read(node.require("arguments", node.arguments)?, "a list")?;
        // Without that catalog, the name is of a user's function, which may do anything.
        let built_in = function.get("catalog").is_some_and(|catalog| catalog == "iceberg_functions");
        let name = match function.get("identifier").and_then(|parts| parts.as_array()).map(Vec::as_slice) {
            Some([serde_json::Value::String(name)]) if built_in => name,
            _ => return Ok(Operand::Opaque),
        };
        let (name, argument) = match arguments[..] {
            [argument] => (name.clone(), argument),
            [parameter, argument] => {
                let parameter =
                    Node::parse(parameter)?.and_then(|literal| literal.value).unwrap_or(parameter);
                (format!("{name}[{parameter}]"), argument)
            }
            _ => return Ok(Operand::Opaque),
        };
        if Node::parse(argument)?.is_none() {
            Ok(Operand::Opaque)
        } else {
            transformed(&name, self.reference(argument)?)
        }
    }
}

fn transformed(name: &str, operand: Operand<'static>) -> Result<Operand<'static>> {
    let transform: Transform = name.parse().map_err(|error| invalid!("Invalid filter: {error}"))?;
    match operand {
        Operand::Term { term, required } if !matches!(transform, Transform::Void | Transform::Unknown(_)) => {
            if !transform.accepts(&term.source) {
                return Err(invalid!("Invalid filter: {transform} does not take a {}", term.source));
            }
            Ok(Operand::Term { term: Term { transform, ..term }, required })
        }
        _ => Ok(Operand::Opaque),
    }
}

/// The type of a primitive column outside any list or map, and whether it and its parents are all required.
pub(super) fn locate(fields: &[Field], column: i32) -> Option<(&PrimitiveType, bool)> {
    fields.iter().find_map(|field| match &field.field_type {
        Type::Primitive(kind) => (field.id == column).then_some((kind, field.required)),
        Type::Struct(record) => {
            locate(&record.fields, column).map(|(kind, required)| (kind, required && field.required))
        }
        _ => None,
    })
}
