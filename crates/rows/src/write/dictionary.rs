//! Which columns of a new file are worth a dictionary.

use std::collections::HashSet;

use arrow_array::{ArrayRef, RecordBatch};
use arrow_row::{RowConverter, SortField};
use parquet::file::properties::WriterProperties;

use crate::Layout;

/// Fewer rows say too little.
const MIN_SAMPLE: usize = 1000;

/// The table's properties, without dictionaries for the columns that hardly repeat in a file's `first` rows.
/// The writer would fill one to its limit in every row group before it gave up.
pub(super) fn properties_for(layout: &Layout, first: &RecordBatch) -> WriterProperties {
    let mut builder = layout.properties.clone().into_builder();
    for (leaf, column) in layout.leaves.iter().zip(layout.parquet.columns()) {
        if layout.values(first, leaf).ok().and_then(hardly_repeats) == Some(true) {
            builder = builder.set_column_dictionary_enabled(column.path().clone(), false);
        }
    }
    builder.build()
}

fn hardly_repeats(values: ArrayRef) -> Option<bool> {
    let count = Some(values.len()).filter(|count| *count >= MIN_SAMPLE)?;
    let converter = RowConverter::new(vec![SortField::new(values.data_type().clone())]).ok()?;
    let rows = converter.convert_columns(&[values]).ok()?;
    Some(rows.iter().collect::<HashSet<_>>().len() >= count - count / 100)
}
