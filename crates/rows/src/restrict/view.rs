//! Reads rows of the source as the mirror has them.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{
    Array, ArrayRef, BinaryArray, BooleanArray, ListArray, MapArray, RecordBatch, StructArray, new_null_array,
};
use arrow_schema::DataType;
use arrow_select::filter::filter;
use roaring::RoaringBitmap;
use scan::{Predicate, Value};

use super::{Mask, Rule};
use crate::column::{Column, Shape, items};
use crate::plain::{PlainColumns, values};
use crate::project::{NameMapping, Projection, constants};
use crate::read::ParquetFile;
use crate::{Layout, LiveFile, Result, Table};

/// One version of a source, seen through a rule.
pub struct View<'a> {
    source: &'a Table<'a>,
    rule: &'a Rule,
    pub(super) layout: &'a Layout,
    hash: &'a dyn Fn(&[u8]) -> String,
    columns: Vec<Column>,
    predicate: Predicate,
    tested: PlainColumns,
    names: Option<NameMapping>,
}

impl<'a> View<'a> {
    /// `layout` is the mirror's, with the schema that the rule gives it. `hash` is the keyed hash.
    pub fn new(
        source: &'a Table<'a>,
        rule: &'a Rule,
        layout: &'a Layout,
        hash: &'a dyn Fn(&[u8]) -> String,
    ) -> Result<Self> {
        let (schema, predicate) = (source.metadata.current_schema(), rule.predicate()?);
        let (columns, tested) =
            (Column::all(&rule.columns_read(schema))?, PlainColumns::tested_by(&predicate, schema)?);
        Ok(Self {
            source,
            rule,
            layout,
            hash,
            columns,
            predicate,
            tested,
            names: NameMapping::of(source.metadata)?,
        })
    }

    /// Gives `each` what is left of these rows of some data files.
    pub fn read(
        &self,
        files: &[(LiveFile, RoaringBitmap)],
        mut each: impl FnMut(RecordBatch) -> Result<()>,
    ) -> Result<()> {
        for (data, rows) in files.iter().filter(|(_, rows)| !rows.is_empty()) {
            let (file, constants) =
                (ParquetFile::open(self.source, &data.file)?, constants(self.source.metadata, data));
            let project =
                |columns| Projection::new(columns, file.fields(), self.names.as_ref(), Some(&constants));
            let (shown, tested) = (project(&self.columns)?, project(&self.tested.columns)?);
            file.read(&shown.wanted().and(tested.wanted()), |stored| {
                if rows.range_cardinality(stored.position..stored.position + stored.rows as u32) == 0 {
                    return Ok(());
                }
                let leaves = self.tested.leaves(&tested.apply(&stored.columns, stored.rows)?)?;
                let passes = self.tested.select(&self.predicate, &leaves, stored.rows)?;
                let picks =
                    (stored.position..).zip(passes).map(|(row, passes)| Some(passes && rows.contains(row)));
                let picks = BooleanArray::from_iter(picks);
                let picked = stored
                    .columns
                    .iter()
                    .map(|array| filter(array, &picks))
                    .collect::<Result<Vec<_>, _>>()?;
                let arrays = self.masked(&self.layout.columns, &shown.apply(&picked, picks.true_count())?)?;
                each(RecordBatch::try_new(self.layout.arrow.clone(), arrays)?)
            })?;
        }
        Ok(())
    }

    fn masked(&self, columns: &[Column], arrays: &[ArrayRef]) -> Result<Vec<ArrayRef>> {
        columns.iter().zip(arrays).map(|(column, array)| self.mask(column, array)).collect()
    }

    fn mask(&self, column: &Column, array: &ArrayRef) -> Result<ArrayRef> {
        let (kind, nulls) = (column.arrow.data_type(), array.nulls().cloned());
        let record = |kind: &DataType, array: &ArrayRef| -> Result<StructArray> {
            let fields =
                if let DataType::Struct(fields) = kind { fields.clone() } else { Default::default() };
            let members = self.masked(&column.children, array.as_struct().columns())?;
            Ok(StructArray::try_new(fields, members, array.nulls().cloned())?)
        };
        Ok(match (self.rule.mask(column.id), kind, items(array)) {
            (Some(Mask::Null), ..) => new_null_array(kind, array.len()),
            (Some(Mask::Hash), ..) => {
                let hashes = values(array)?.into_iter().map(|value| Some((self.hash)(&canonical(value?))));
                Arc::new(BinaryArray::from_iter(hashes))
            }
            (None, DataType::List(field), Some((offsets, values))) => {
                let mut values = self.masked(&column.children, &[values])?;
                Arc::new(ListArray::try_new(field.clone(), offsets, values.remove(0), nulls)?)
            }
            (None, DataType::Map(field, _), Some((offsets, entries))) => Arc::new(MapArray::try_new(
                field.clone(),
                offsets,
                record(field.data_type(), &entries)?,
                nulls,
                false,
            )?),
            _ if column.shape == Shape::Struct => Arc::new(record(kind, array)?),
            _ => array.clone(),
        })
    }
}

/// What is hashed of a value. It must never change. A number is its digits, so that an int joins with a long or a text.
fn canonical(value: Value) -> Vec<u8> {
    match value {
        Value::Integer(number) => number.to_string().into(),
        Value::Float(number) => (number + 0.0).to_string().into(),
        Value::Bytes(bytes) => bytes,
    }
}
