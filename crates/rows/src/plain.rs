//! Columns with one value for each row, by which rows are found.

use arrow_array::ArrayRef;
use arrow_array::cast::AsArray;
use arrow_array::types::{Decimal128Type, Float64Type, Int64Type};
use arrow_cast::cast;
use arrow_schema::DataType;
use metadata::{PrimitiveType, Schema, Transform};
use scan::{Predicate, Value};

use crate::column::Column;
use crate::error::unfit;
use crate::project::{Constants, NameMapping, Projection};
use crate::read::ParquetFile;
use crate::{LiveFile, Result, Table};

/// Primitive fields that are in no list or map.
pub(crate) struct PlainColumns {
    pub ids: Vec<i32>,
    pub kinds: Vec<PrimitiveType>,
    /// What leads to each from the top level.
    pub columns: Vec<Column>,
}

impl PlainColumns {
    pub fn new(ids: Vec<i32>, find: impl Fn(i32) -> Result<(Column, PrimitiveType)>) -> Result<Self> {
        let (columns, kinds) = ids.iter().map(|id| find(*id)).collect::<Result<_>>()?;
        Ok(Self { ids, kinds, columns })
    }

    /// Those that a predicate on `schema` tests.
    pub fn tested_by(predicate: &Predicate, schema: &Schema) -> Result<Self> {
        Self::new(predicate.columns().into_iter().collect(), |id| Column::plain([schema], id))
    }

    /// The values of each field, from what a projection of [`Self::columns`] gives.
    pub fn leaves(&self, projected: &[ArrayRef]) -> Result<Vec<ArrayRef>> {
        let all = self.columns.iter().zip(projected).zip(&self.ids);
        all.filter_map(|((column, array), id)| column.leaf(array, *id)).collect()
    }

    /// Gives `each` the position of a batch's first row, and the values of each field.
    pub fn read(
        &self,
        table: &Table,
        names: Option<&NameMapping>,
        listed: &LiveFile,
        constants: Option<&Constants>,
        mut each: impl FnMut(u32, &[ArrayRef]) -> Result<()>,
    ) -> Result<()> {
        let file = ParquetFile::open(table, &listed.file)?;
        let projection = Projection::new(&self.columns, file.fields(), names, constants);
        let projection = projection.map_err(|error| error.in_file(&listed.file.path))?;
        file.read(&projection.wanted(), |stored| {
            each(stored.position, &self.leaves(&projection.apply(&stored.columns, stored.rows)?)?)
        })
    }

    /// For each of so many `rows`, whether the predicate that tests these fields selects it.
    pub fn select(&self, predicate: &Predicate, leaves: &[ArrayRef], rows: usize) -> Result<Vec<bool>> {
        let columns = leaves.iter().map(values).collect::<Result<Vec<_>>>()?;
        let column = |id| self.ids.binary_search(&id).ok().and_then(|at| columns.get(at));
        Ok((0..rows).map(|row| predicate.matches(|id| column(id)?[row].as_ref())).collect())
    }
}

/// The values of a primitive column.
pub fn values(column: &ArrayRef) -> Result<Vec<Option<Value>>> {
    Ok(match column.data_type() {
        DataType::Decimal128(..) => {
            column.as_primitive::<Decimal128Type>().iter().map(|it| it.map(Value::Integer)).collect()
        }
        DataType::Float32 | DataType::Float64 => {
            let wide = cast(column, &DataType::Float64)?;
            wide.as_primitive::<Float64Type>().iter().map(|it| it.map(Value::Float)).collect()
        }
        DataType::Binary | DataType::Utf8 | DataType::FixedSizeBinary(_) => {
            let bytes = cast(column, &DataType::LargeBinary)?;
            bytes.as_binary::<i64>().iter().map(|it| Some(Value::Bytes(it?.to_vec()))).collect()
        }
        _ => {
            let integers = cast(column, &DataType::Int64)?;
            integers.as_primitive::<Int64Type>().iter().map(|it| Some(Value::Integer(it?.into()))).collect()
        }
    })
}

/// What a transform makes of each value of a column.
pub(crate) fn transformed(
    transform: &Transform,
    source: &PrimitiveType,
    column: &ArrayRef,
) -> Result<Vec<Option<Value>>> {
    let result = |value| {
        scan::transform_value(transform, source, &value)
            .ok_or_else(|| unfit!("The transform {transform} has no result for a value of type {source}"))
    };
    match transform {
        Transform::Identity => values(column),
        Transform::Void => Ok(vec![None; column.len()]),
        _ => values(column)?.into_iter().map(|value| value.map(result).transpose()).collect(),
    }
}
