//! Schemas of tables and views.

mod columns;
mod default_value;
pub(crate) mod primitive;
mod types;

use std::borrow::Cow;
use std::collections::{BTreeSet, HashMap};

use serde::Serialize;

pub(crate) use self::columns::Columns;
pub use self::primitive::PrimitiveType;
pub use self::types::{Field, ListType, MapType, StructType, Type};
use crate::Result;
use crate::error::{ensure, invalid};
use crate::json::{Decode, Json, Object, Unknown, deserialize_request};

/// The columns of a table or view. Field ids and full names are unique within it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[serde(tag = "type", rename = "struct", rename_all = "kebab-case")]
pub struct Schema {
    pub schema_id: i32,
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub identifier_field_ids: BTreeSet<i32>,
    pub fields: Vec<Field>,
    #[serde(flatten)]
    unknown: Unknown,
}

impl Schema {
    /// Every field at every depth, parents first.
    pub fn all_fields(&self) -> impl Iterator<Item = &Field> {
        let mut pending: Vec<&Field> = self.fields.iter().rev().collect();
        std::iter::from_fn(move || {
            let field = pending.pop()?;
            pending.extend(field.field_type.children().iter().rev());
            Some(field)
        })
    }

    /// The field with this id, at any depth.
    pub fn field(&self, id: i32) -> Option<&Field> {
        self.all_fields().find(|field| field.id == id)
    }

    /// The field with this dotted name. `element` and `value` may be left out before a struct's member.
    pub fn field_by_name(&self, name: &str, case_sensitive: bool) -> Option<&Field> {
        find(&self.fields, name, case_sensitive)
    }

    /// The highest field id, or 0.
    pub fn highest_field_id(&self) -> i32 {
        self.all_fields().map(|field| field.id).max().unwrap_or(0)
    }

    /// A schema of only these primitives and variants, and what leads to them.
    pub fn select(&self, ids: &BTreeSet<i32>) -> Self {
        self.edited(|field| ids.contains(&field.id) || !field.field_type.children().is_empty())
    }

    /// A schema of the fields that `edit` keeps, as it leaves them. A struct, list or map goes if it lacks what it needs.
    pub fn edited(&self, mut edit: impl FnMut(&mut Field) -> bool) -> Self {
        let mut fields = self.fields.clone();
        fields.retain_mut(|field| edit_field(field, &mut edit));
        Self { schema_id: 0, identifier_field_ids: BTreeSet::new(), fields, unknown: Unknown::default() }
    }

    /// Whether the two differ in nothing but their id.
    pub(crate) fn same_columns(&self, other: &Self) -> bool {
        self.fields == other.fields && self.identifier_field_ids == other.identifier_field_ids
    }

    pub(crate) fn with_id(&self, schema_id: i32) -> Self {
        Self { schema_id, ..self.clone() }
    }

    /// This schema with its fields numbered from 1, and the new id for each old one.
    pub(crate) fn renumbered(&self) -> (Self, HashMap<i32, i32>) {
        let (mut schema, mut ids) = (self.with_id(0), HashMap::new());
        renumber(&mut schema.fields, &mut ids, &mut 0);
        schema.identifier_field_ids =
            self.identifier_field_ids.iter().filter_map(|id| ids.get(id)).copied().collect();
        (schema, ids)
    }

    /// Refuses types and defaults that came with a later format version.
    pub(crate) fn check_format(&self, version: u8) -> Result<()> {
        for Field { name, field_type, initial_default, write_default, .. } in
            self.all_fields().filter(|_| version < 3)
        {
            ensure!(
                *field_type != Type::Variant
                    && !field_type.as_primitive().is_some_and(PrimitiveType::needs_v3),
                "Invalid schema for v{version}:\n- Invalid type for {name}: {field_type} is not supported until v3"
            );
            ensure!(
                write_default.is_none() || field_type.as_primitive().is_some(),
                "Invalid schema for v{version}:\n- Invalid write default for {name}: {{}} is not supported until v3"
            );
            if let Some(value) = initial_default {
                return Err(invalid!(
                    "Invalid schema for v{version}:\n- Invalid initial default for {name}: \
                     non-null default ({value}) is not supported until v3"
                ));
            }
        }
        Ok(())
    }
}

fn edit_field(field: &mut Field, edit: &mut impl FnMut(&mut Field) -> bool) -> bool {
    let is_map = matches!(field.field_type, Type::Map(_));
    edit(field)
        && match &mut field.field_type {
            Type::Struct(record) => {
                record.fields.retain_mut(|member| edit_field(member, edit));
                !record.fields.is_empty()
            }
            other => other.children_mut().iter_mut().enumerate().all(|(at, child)| {
                let stays = edit_field(child, edit);
                child.required |= is_map && at == 0;
                stays
            }),
        }
}

fn find<'a>(fields: &'a [Field], name: &str, case_sensitive: bool) -> Option<&'a Field> {
    fields.iter().find_map(|field| {
        let rest = strip_name(name, &field.name, case_sensitive)?;
        if rest.is_empty() {
            return Some(field);
        }
        let rest = rest.strip_prefix('.')?;
        find(field.field_type.children(), rest, case_sensitive).or_else(|| {
            let inner = match &field.field_type {
                Type::List(list) => &list.element,
                Type::Map(map) => map.value(),
                _ => return None,
            };
            let Type::Struct(record) = &inner.field_type else { return None };
            find(&record.fields, rest, case_sensitive)
        })
    })
}

fn strip_name<'a>(text: &'a str, name: &str, case_sensitive: bool) -> Option<&'a str> {
    let mut rest = text.chars();
    let same = |a: char, b: char| a == b || (!case_sensitive && a.to_lowercase().eq(b.to_lowercase()));
    name.chars().all(|wanted| rest.next().is_some_and(|found| same(found, wanted))).then_some(rest.as_str())
}

/// Numbers siblings before their children, as clients expect.
fn renumber(fields: &mut [Field], ids: &mut HashMap<i32, i32>, last: &mut i32) {
    for field in fields.iter_mut() {
        *last += 1;
        ids.insert(std::mem::replace(&mut field.id, *last), *last);
    }
    for field in fields {
        renumber(field.field_type.children_mut(), ids, last);
    }
}

impl Decode<'_> for Schema {
    fn decode(json: Json<'_>) -> Result<Self> {
        let mut object: Object = json.read()?;
        let kind: Cow<str> = object.required("type")?;
        ensure!(kind == "struct", "Cannot create schema, not a struct type: {kind}");
        let identifiers = object.nullable::<Vec<i32>>("identifier-field-ids")?;
        let schema = Self {
            schema_id: object.nullable("schema-id")?.unwrap_or(0),
            identifier_field_ids: identifiers.into_iter().flatten().collect(),
            fields: object.required("fields")?,
            unknown: object.unknown(),
        };
        let columns = Columns::of(&schema)?;
        schema.identifier_field_ids.iter().try_for_each(|id| columns.check_identifier(*id))?;
        Ok(schema)
    }
}

deserialize_request!(Schema);
