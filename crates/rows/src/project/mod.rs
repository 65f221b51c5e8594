//! Brings the columns of a file to the table's schema, by the spec's rules of column projection.

mod cast;
mod mapping;

use std::collections::HashMap;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, ListArray, MapArray, StructArray, new_null_array};
use arrow_schema::{DataType, Fields};
use metadata::{TableMetadata, Transform};
use scan::Value;

pub use self::cast::int96;
pub(crate) use self::mapping::NameMapping;
use crate::column::{Column, InitialDefault, Shape, is_reserved, items};
use crate::error::unfit;
use crate::memory::{fixed_bytes, too_large};
use crate::read::{Wanted, id_of};
use crate::{LiveFile, Result, variant};

/// The most that one column of one batch may be filled in with. Only a field inside a list can come near it.
const MAX_FILLED_BYTES: usize = 32 << 20;

/// A data file's identity partition values, by source id. They stand in for columns that it lacks.
pub(crate) type Constants = HashMap<i32, Option<Value>>;

pub(crate) fn constants(metadata: &TableMetadata, data: &LiveFile) -> Constants {
    let fields = metadata.spec(data.partition.0).into_iter().flat_map(|spec| &spec.fields);
    let identities =
        fields.zip(data.tuple.iter().flatten()).filter(|(it, _)| it.transform == Transform::Identity);
    identities.map(|(field, value)| (field.source_id, value.clone())).collect()
}

/// Where each of some columns comes from in one file.
pub(crate) struct Projection<'a> {
    columns: &'a [Column],
    origins: Vec<Origin>,
}

enum Origin {
    /// The position among the stored fields, and the origins of the column's own children within that.
    Stored(usize, Vec<Origin>),
    /// The same value, or null, in every row.
    Filled(Option<Value>),
}

/// How the columns of one file are found.
struct Resolver<'a> {
    names: Option<&'a NameMapping>,
    /// `None` for a delete file, which must have every column.
    constants: Option<&'a Constants>,
}

impl<'a> Projection<'a> {
    pub fn new(
        columns: &'a [Column],
        stored: &Fields,
        names: Option<&NameMapping>,
        constants: Option<&Constants>,
    ) -> Result<Self> {
        Ok(Self { columns, origins: Resolver { names, constants }.members(None, columns, stored)? })
    }

    /// The stored columns that it reads, and what it adds to them.
    pub fn wanted(&self) -> Wanted {
        let stored = |origin: &Origin| if let Origin::Stored(at, _) = origin { Some(*at) } else { None };
        let columns = Some(self.origins.iter().filter_map(stored).collect());
        Wanted { columns, added_bytes: filled_bytes(self.columns, &self.origins) }
    }

    /// One array for each of its columns.
    pub fn apply(&self, stored: &[ArrayRef], rows: usize) -> Result<Vec<ArrayRef>> {
        members(self.columns, &self.origins, stored, rows)
    }
}

impl Resolver<'_> {
    fn members(&self, parent: Option<i32>, columns: &[Column], stored: &Fields) -> Result<Vec<Origin>> {
        let (mut by_id, mut by_name, mut unmapped) = (HashMap::new(), HashMap::new(), None);
        for (at, field) in stored.iter().enumerate().rev() {
            match (id_of(field), self.names.and_then(|names| names.id(parent, field.name()))) {
                (Some(id), _) => drop(by_id.insert(id, at)),
                (None, Some(id)) => by_name.extend(id.map(|id| (id, at))),
                (None, None) => unmapped = Some(field.name()),
            }
        }
        let origin = |column: &Column| {
            let constant = self.constants.and_then(|constants| constants.get(&column.id));
            match (by_id.get(&column.id), constant, by_name.get(&column.id)) {
                (Some(at), ..) | (None, None, Some(at)) => self.stored(column, *at, stored[*at].data_type()),
                (None, Some(value), _) => Ok(Origin::Filled(value.clone())),
                (None, None, None) => self.absent(column, unmapped.filter(|_| !is_reserved(column.id))),
            }
        };
        columns.iter().map(origin).collect()
    }

    fn stored(&self, column: &Column, at: usize, from: &DataType) -> Result<Origin> {
        let children = match (&column.shape, from, column.children.as_slice()) {
            (_, DataType::Null, _) => return Ok(Origin::Filled(None)),
            (Shape::Variant, DataType::Struct(_), _) => Vec::new(),
            (Shape::Struct, DataType::Struct(found), members) => {
                self.members(Some(column.id), members, found)?
            }
            (Shape::List, DataType::List(found), [element]) => {
                vec![self.stored(element, 0, found.data_type())?]
            }
            (Shape::Map, DataType::Map(entry, _), parts)
                if let DataType::Struct(found) = entry.data_type() =>
            {
                let parts = parts.iter().zip(found).enumerate();
                parts
                    .map(|(at, (part, found))| self.stored(part, at, found.data_type()))
                    .collect::<Result<_>>()?
            }
            (Shape::Leaf(_), ..) if cast::is_lossless(from, column.arrow.data_type()) => Vec::new(),
            _ => {
                let (name, to) = (column.name(), column.arrow.data_type());
                return Err(unfit!("The column {name} is stored as {from}, which is not read as {to}"));
            }
        };
        Ok(Origin::Stored(at, children))
    }

    /// A stored column that is `unmapped` may be this one: not every engine keeps the name mapping up to date.
    fn absent(&self, column: &Column, unmapped: Option<&String>) -> Result<Origin> {
        let name = column.name();
        match (unmapped, &column.default) {
            (Some(_), _) if self.names.is_none() => {
                Err(unfit!("Columns have no field ids, and the table has no name mapping"))
            }
            (Some(other), _) => Err(unfit!("The name mapping lacks the column {other}, which may be {name}")),
            _ if self.constants.is_none() => Err(unfit!("The column {name} is missing")),
            (_, InitialDefault::Value(value)) => Ok(Origin::Filled(Some(value.clone()))),
            (_, InitialDefault::Nested) => {
                Err(unfit!("The column {name} is missing, and has a nested default"))
            }
            _ if column.arrow.is_nullable() => Ok(Origin::Filled(None)),
            _ => Err(unfit!("The required column {name} is missing")),
        }
    }
}

/// The bytes that are filled in for one row, or for one item of each list.
fn filled_bytes(columns: &[Column], origins: &[Origin]) -> usize {
    let bytes = |(column, origin): (&Column, &Origin)| match origin {
        Origin::Stored(_, children) => filled_bytes(&column.children, children),
        Origin::Filled(Some(Value::Bytes(bytes))) => fixed_bytes(column.arrow.data_type()) + bytes.len(),
        Origin::Filled(_) => fixed_bytes(column.arrow.data_type()),
    };
    columns.iter().zip(origins).map(bytes).sum()
}

fn members(
    columns: &[Column],
    origins: &[Origin],
    stored: &[ArrayRef],
    rows: usize,
) -> Result<Vec<ArrayRef>> {
    let member = |(column, origin): (&Column, &Origin)| {
        let (kind, one) =
            (column.arrow.data_type(), (std::slice::from_ref(column), std::slice::from_ref(origin)));
        match origin {
            Origin::Stored(at, children) => convert(column, children, &stored[*at]),
            _ if filled_bytes(one.0, one.1).saturating_mul(rows) > MAX_FILLED_BYTES => {
                Err(too_large(&format!("The missing column {}", column.name()), MAX_FILLED_BYTES))
            }
            Origin::Filled(Some(value)) => cast::repeat(value, kind, rows),
            Origin::Filled(None) => Ok(new_null_array(kind, rows)),
        }
    };
    columns.iter().zip(origins).map(member).collect()
}

fn convert(column: &Column, children: &[Origin], array: &ArrayRef) -> Result<ArrayRef> {
    let (to, nulls) = (column.arrow.data_type(), array.nulls().cloned());
    let record = |kind: &DataType, stored: &StructArray| {
        let members = members(&column.children, children, stored.columns(), stored.len())?;
        let DataType::Struct(fields) = kind else { return Err(unfit!("{kind} is not a struct")) };
        Ok(StructArray::try_new(fields.clone(), members, stored.nulls().cloned())?)
    };
    Ok(match (to, items(array)) {
        _ if column.shape == Shape::Variant => Arc::new(variant::unshredded(array)?),
        (DataType::Struct(_), _) => Arc::new(record(to, array.as_struct())?),
        (DataType::List(field), Some((offsets, values))) => {
            let mut values =
                members(&column.children, children, std::slice::from_ref(&values), values.len())?;
            Arc::new(ListArray::try_new(field.clone(), offsets, values.remove(0), nulls)?)
        }
        (DataType::Map(field, _), Some((offsets, entries))) => {
            let entries = record(field.data_type(), entries.as_struct())?;
            Arc::new(MapArray::try_new(field.clone(), offsets, entries, nulls, false)?)
        }
        _ => cast::cast(array, to)
            .map_err(|cause| unfit!("A value of column {} does not fit its type ({cause})", column.name()))?,
    })
}
