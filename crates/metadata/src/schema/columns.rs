//! An index over a schema's fields, for checking the schema and what refers to it.

use std::collections::HashMap;
use std::hash::{BuildHasher, DefaultHasher, Hasher, RandomState};

use super::{Field, PrimitiveType, Schema, Type};
use crate::Result;
use crate::error::{ensure, invalid};

/// A field, and what its ancestors make of it.
#[derive(Clone, Copy)]
pub(crate) struct Column<'a> {
    pub field: &'a Field,
    pub in_collection: bool,
    in_optional: bool,
}

/// The fields of a schema at every depth, by id and by full name.
pub(crate) struct Columns<'a> {
    by_id: HashMap<i32, Column<'a>>,
    /// Keyed by a hash, because full names repeat their parent's and could outgrow the document many times.
    by_name: HashMap<u64, i32>,
    /// Names that leave out `element` or `value` before a struct's member.
    by_short_name: HashMap<u64, i32>,
    keys: RandomState,
}

impl<'a> Columns<'a> {
    /// Fails if two fields share an id or a full name.
    pub fn of(schema: &'a Schema) -> Result<Self> {
        let count = schema.fields.len();
        let (by_id, by_name) = (HashMap::with_capacity(count), HashMap::with_capacity(count));
        let mut columns = Self { by_id, by_name, by_short_name: HashMap::new(), keys: RandomState::new() };
        for field in &schema.fields {
            let column = Column { field, in_collection: false, in_optional: false };
            columns.add(column, columns.keys.build_hasher(), columns.keys.build_hasher(), false)?;
        }
        Ok(columns)
    }

    /// The hashers hold the names of the column's ancestors. `implied` leaves its own out of short names.
    fn add(
        &mut self,
        column: Column<'a>,
        mut full: DefaultHasher,
        mut short: DefaultHasher,
        implied: bool,
    ) -> Result<()> {
        let Field { id, name, required, field_type, .. } = column.field;
        ensure!(self.by_id.insert(*id, column).is_none(), "Invalid schema: multiple fields with id {id}");
        full.write(name.as_bytes());
        if let Some(other) = self.by_name.insert(full.finish(), *id) {
            return Err(invalid!("Invalid schema: multiple fields for name {name}: {other} and {id}"));
        }
        full.write(b".");
        if !implied {
            short.write(name.as_bytes());
            if column.in_collection {
                self.by_short_name.entry(short.finish()).or_insert(*id);
            }
            short.write(b".");
        }
        let is_collection = !matches!(field_type, Type::Struct(_));
        let in_collection = column.in_collection || is_collection;
        let in_optional = column.in_optional || !required;
        field_type.children().iter().try_for_each(|field| {
            let implied = is_collection && field.name != "key" && matches!(field.field_type, Type::Struct(_));
            self.add(Column { field, in_collection, in_optional }, full.clone(), short.clone(), implied)
        })
    }

    pub fn get(&self, id: i32) -> Option<Column<'a>> {
        self.by_id.get(&id).copied()
    }

    pub fn id_of(&self, name: &str) -> Option<i32> {
        let mut hasher = self.keys.build_hasher();
        hasher.write(name.as_bytes());
        let key = hasher.finish();
        self.by_name.get(&key).or_else(|| self.by_short_name.get(&key)).copied()
    }

    pub(super) fn check_identifier(&self, id: i32) -> Result<()> {
        let column = self.get(id).ok_or_else(|| {
            invalid!("Cannot add fieldId {id} as an identifier field: field does not exist")
        })?;
        let problem = match column.field.field_type.as_primitive() {
            None => "not a primitive type field",
            Some(_) if !column.field.required => "not a required field",
            Some(PrimitiveType::Float | PrimitiveType::Double) => "must not be float or double field",
            Some(_) if column.in_collection => "must not be nested in a list or map",
            Some(_) if column.in_optional => "must not be nested in an optional field",
            Some(_) => return Ok(()),
        };
        Err(invalid!("Cannot add field {} as an identifier field: {problem}", column.field.name))
    }
}
