//! The rows of a manifest.

use crate::{Error, Result};

/// The ids under which a position delete file has the bounds of its paths: that of its own column, and that of
/// the metadata column `_file`, which DuckDB 1.5 writes.
pub const PATH_COLUMNS: [i32; 2] = [2_147_483_546, 2_147_483_646];

/// What a snapshot did with a file.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Status {
    /// Kept it from an earlier snapshot.
    Existing = 0,
    /// Added it.
    #[default]
    Added = 1,
    /// Removed it. The file may no longer exist.
    Deleted = 2,
}

impl Status {
    pub(crate) fn from_code(code: Option<i64>) -> Result<Self> {
        match code {
            Some(0) => Ok(Self::Existing),
            Some(1) => Ok(Self::Added),
            Some(2) => Ok(Self::Deleted),
            Some(value) => Err(Error::Invalid { field: "entry status", value }),
            None => Err(Error::Missing("status")),
        }
    }

    /// Whether the file is part of the snapshot.
    pub fn is_live(self) -> bool {
        self != Self::Deleted
    }
}

/// What a file holds.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum FileContent {
    /// Rows.
    #[default]
    Data,
    /// Positions of deleted rows: a delete file or a deletion vector.
    PositionDeletes,
    /// Values that identify deleted rows.
    EqualityDeletes,
}

/// One row of a manifest. [`Inheritance`](crate::Inheritance) fills in what the writer left null.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Entry {
    /// What the snapshot did with the file.
    pub status: Status,
    /// The snapshot that added the file, or that deleted it.
    pub snapshot_id: Option<i64>,
    /// The data sequence number, which decides the deletes that apply.
    pub sequence_number: Option<i64>,
    /// The sequence number of the commit that added the file.
    pub file_sequence_number: Option<i64>,
    /// The file.
    pub file: DataFile,
}

/// A data file, delete file or deletion vector.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct DataFile {
    /// What it holds.
    pub content: FileContent,
    /// Where it is.
    pub path: String,
    /// Its format, in whichever letter case the writer used.
    pub format: String,
    /// Its partition values, each with the partition field id if the writer declared one.
    pub partition: Vec<(Option<i32>, PartitionValue)>,
    /// Rows in the file, or the cardinality of a deletion vector.
    pub record_count: i64,
    /// Its size in bytes.
    pub size: i64,
    /// Statistics of the columns that were asked for.
    pub metrics: Metrics,
    /// Set if the client encrypted the file.
    pub key_metadata: Option<Vec<u8>>,
    /// Where a reader may split it.
    pub split_offsets: Option<Vec<i64>>,
    /// The columns that equality deletes compare.
    pub equality_ids: Option<Vec<i32>>,
    /// How its rows are sorted.
    pub sort_order_id: Option<i32>,
    /// The `_row_id` of its first row.
    pub first_row_id: Option<i64>,
    /// The one data file that all of its deletes name.
    pub referenced_data_file: Option<String>,
    /// Where a deletion vector starts in its Puffin file.
    pub content_offset: Option<i64>,
    /// A deletion vector's length.
    pub content_size: Option<i64>,
}

impl DataFile {
    /// Whether it is a deletion vector.
    pub fn is_vector(&self) -> bool {
        self.format.eq_ignore_ascii_case("puffin")
    }

    /// About how much memory it takes beyond its own size and its partition values.
    pub fn heap_size(&self) -> usize {
        let Self { path, format, metrics, key_metadata, split_offsets, equality_ids, .. } = self;
        let counts =
            [&metrics.column_sizes, &metrics.value_counts, &metrics.null_counts, &metrics.nan_counts];
        let bounds = [&metrics.lower_bounds, &metrics.upper_bounds].into_iter().flat_map(ByColumn::as_slice);
        path.len()
            + format.len()
            + counts.iter().map(|counts| size_of_val(counts.as_slice())).sum::<usize>()
            + bounds.map(|pair| size_of_val(pair) + pair.1.len()).sum::<usize>()
            + key_metadata.as_deref().map_or(0, size_of_val)
            + split_offsets.as_deref().map_or(0, size_of_val)
            + equality_ids.as_deref().map_or(0, size_of_val)
            + self.referenced_data_file.as_deref().map_or(0, str::len)
    }
}

/// A partition value as Avro stores it. Its Iceberg type comes from the partition spec.
#[derive(Debug, Clone, PartialEq)]
pub enum PartitionValue {
    /// Null.
    Null,
    /// A boolean.
    Boolean(bool),
    /// An integer, date, time or timestamp.
    Long(i64),
    /// A 32-bit float.
    Float(f32),
    /// A 64-bit float.
    Double(f64),
    /// A decimal, UUID, fixed or binary value.
    Bytes(Vec<u8>),
    /// Text.
    String(String),
}

/// Per-column statistics of a file. A column that is absent is unknown.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Metrics {
    /// Bytes on disk.
    pub column_sizes: ByColumn<i64>,
    /// Values, nulls and NaNs included.
    pub value_counts: ByColumn<i64>,
    /// Nulls.
    pub null_counts: ByColumn<i64>,
    /// NaNs.
    pub nan_counts: ByColumn<i64>,
    /// No value is less; in Iceberg's single-value encoding.
    pub lower_bounds: ByColumn<Vec<u8>>,
    /// No value is greater.
    pub upper_bounds: ByColumn<Vec<u8>>,
}

/// Values by column id, in the order of the ids.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct ByColumn<T>(Vec<(i32, T)>);

impl<T> ByColumn<T> {
    /// The value for a column.
    pub fn get(&self, column: i32) -> Option<&T> {
        let index = self.0.binary_search_by_key(&column, |&(id, _)| id).ok()?;
        self.0.get(index).map(|(_, value)| value)
    }

    /// Every column and its value.
    pub fn as_slice(&self) -> &[(i32, T)] {
        &self.0
    }
}

impl<T> From<Vec<(i32, T)>> for ByColumn<T> {
    fn from(mut pairs: Vec<(i32, T)>) -> Self {
        pairs.sort_by_key(|&(id, _)| id);
        Self(pairs)
    }
}
