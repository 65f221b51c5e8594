//! Reads the rows of a data file that no delete removes, in the table's schema.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{Array, ArrayRef, BooleanArray, Int64Array, RecordBatch};
use arrow_select::filter::FilterBuilder;
use roaring::RoaringBitmap;

use crate::column::{LAST_UPDATED, ROW_ID};
use crate::error::unfit;
use crate::project::{Projection, constants};
use crate::read::{ParquetFile, Stored};
use crate::{Layout, LiveFile, Result, Table};

/// A data file, and the deletes that apply to it.
#[derive(Debug, Clone)]
pub struct Input {
    pub data: LiveFile,
    pub deletes: Vec<Arc<LiveFile>>,
}

impl Input {
    /// Whether the file at `path` is this one or one of its deletes.
    pub fn needs(&self, path: &str) -> bool {
        self.data.file.path == path || self.deletes.iter().any(|delete| delete.file.path == path)
    }
}

/// An open data file.
pub(crate) struct FileScan<'a> {
    layout: &'a Layout,
    data: &'a LiveFile,
    pub file: ParquetFile<'a>,
    pub projection: Projection<'a>,
}

impl<'a> FileScan<'a> {
    pub fn open(table: &'a Table<'a>, layout: &'a Layout, data: &'a LiveFile) -> Result<Self> {
        let (file, constants) = (ParquetFile::open(table, &data.file)?, constants(table.metadata, data));
        let projection =
            Projection::new(&layout.columns, file.fields(), layout.names.as_ref(), Some(&constants));
        Ok(Self {
            layout,
            data,
            file,
            projection: projection.map_err(|error| error.in_file(&data.file.path))?,
        })
    }

    /// The rows of a batch that are not `deleted`. They go first, since a deleted row need not fit the schema.
    pub fn rows(&self, stored: &Stored, deleted: &RoaringBitmap) -> Result<RecordBatch> {
        let all = stored.position..stored.position + stored.rows as u32;
        let mut stays = vec![true; stored.rows];
        deleted.range(all.clone()).for_each(|row| stays[(row - stored.position) as usize] = false);
        let positions: Vec<u32> = all.zip(&stays).filter(|(_, stays)| **stays).map(|(row, _)| row).collect();
        let arrays = if positions.len() == stored.rows {
            self.projection.apply(&stored.columns, stored.rows)?
        } else {
            let filter = FilterBuilder::new(&BooleanArray::from(stays)).optimize().build();
            let kept =
                stored.columns.iter().map(|array| filter.filter(array)).collect::<Result<Vec<_>, _>>()?;
            self.projection.apply(&kept, positions.len())?
        };
        let arrays = self.layout.columns.iter().zip(arrays).map(|(column, array)| match array.null_count() {
            0 => Ok(array),
            _ if !column.arrow.is_nullable() => {
                Err(unfit!("The required column {} has a null", column.name()))
            }
            _ => self.inherit(column.id, array, &positions),
        });
        Ok(RecordBatch::try_new(self.layout.arrow.clone(), arrays.collect::<Result<_>>()?)?)
    }

    /// Fills in the row lineage that a reader would inherit, since a new file inherits another.
    fn inherit(&self, id: i32, array: ArrayRef, positions: &[u32]) -> Result<ArrayRef> {
        let (first, step) = match (id, self.data.file.first_row_id) {
            (ROW_ID, Some(first)) => (first, 1),
            (LAST_UPDATED, _) => (self.data.sequence, 0),
            _ => return Ok(array),
        };
        let stored =
            array.as_primitive_opt::<Int64Type>().ok_or_else(|| unfit!("The field id {id} is reserved"))?;
        let inherited = positions.iter().map(|&at| first.saturating_add(step * i64::from(at)));
        Ok(Arc::new(Int64Array::from_iter_values(
            stored.iter().zip(inherited).map(|(own, it)| own.unwrap_or(it)),
        )))
    }
}
