//! Decodes the entries of a manifest.

use std::collections::BTreeSet;

use crate::avro::{Container, Cursor, IdsByName, Records, Scalar, Schema};
use crate::{ByColumn, DataFile, Entry, Error, FileContent, PartitionValue, Result, Status};

pub(crate) const STATUS: i32 = 0;
pub(crate) const DATA_FILE: i32 = 2;
pub(crate) const FILE_PATH: i32 = 100;
pub(crate) const FILE_SIZE: i32 = 104;

pub(crate) const IDS: IdsByName = &[
    ("status", STATUS),
    ("snapshot_id", 1),
    ("data_file", DATA_FILE),
    ("sequence_number", 3),
    ("file_sequence_number", 4),
    ("file_path", FILE_PATH),
    ("file_format", 101),
    ("partition", 102),
    ("record_count", 103),
    ("file_size_in_bytes", FILE_SIZE),
    ("column_sizes", 108),
    ("value_counts", 109),
    ("null_value_counts", 110),
    ("lower_bounds", 125),
    ("upper_bounds", 128),
    ("key_metadata", 131),
    ("split_offsets", 132),
    ("content", 134),
    ("equality_ids", 135),
    ("nan_value_counts", 137),
    ("sort_order_id", 140),
    ("first_row_id", 142),
    ("referenced_data_file", 143),
    ("content_offset", 144),
    ("content_size_in_bytes", 145),
];

static NO_COLUMNS: BTreeSet<i32> = BTreeSet::new();

/// The columns whose metrics are wanted. Metrics are most of a manifest, and most readers need few.
#[derive(Debug, Clone, Copy)]
pub enum Columns<'a> {
    /// Every column.
    All,
    /// The columns with these ids.
    Only(&'a BTreeSet<i32>),
}

impl Columns<'_> {
    /// No column.
    pub const NONE: Columns<'static> = Columns::Only(&NO_COLUMNS);

    fn contains(self, column: i32) -> bool {
        match self {
            Self::All => true,
            Self::Only(columns) => columns.contains(&column),
        }
    }
}

/// A manifest of format v1 to v3 whose header has been read.
#[derive(Debug)]
pub struct Manifest<'a>(Container<'a>);

impl<'a> Manifest<'a> {
    /// Reads the header.
    pub fn parse(bytes: &'a [u8]) -> Result<Self> {
        Container::parse(bytes, IDS).map(Self)
    }

    /// The partition spec that the header names. Only a v1 snapshot without a manifest list needs it.
    pub fn spec_id(&self) -> Option<i32> {
        std::str::from_utf8(self.0.metadata("partition-spec-id")?).ok()?.parse().ok()
    }

    /// Every entry, DELETED ones too, as it was written.
    pub fn entries(&self, columns: Columns<'a>) -> Entries<'a> {
        Entries { records: Some(self.0.records()), columns }
    }
}

/// The entries of a manifest. It ends after its first error.
pub struct Entries<'a> {
    records: Option<Records<'a>>,
    columns: Columns<'a>,
}

impl Iterator for Entries<'_> {
    type Item = Result<Entry>;

    fn next(&mut self) -> Option<Self::Item> {
        let next = self.records.as_mut()?.read(|cursor, schema| entry(cursor, schema, self.columns));
        if next.is_err() {
            self.records = None;
        }
        next.transpose()
    }
}

fn entry(cursor: &mut Cursor<'_>, schema: &Schema, columns: Columns<'_>) -> Result<Entry> {
    let (mut status, mut file) = (None, None);
    let (mut snapshot_id, mut sequence_number, mut file_sequence_number) = (None, None, None);
    for field in cursor.record(schema)? {
        let schema = &field.schema;
        match field.id {
            Some(STATUS) => status = cursor.long(schema)?,
            Some(1) => snapshot_id = cursor.long(schema)?,
            Some(DATA_FILE) => file = Some(data_file(cursor, schema, columns)?),
            Some(3) => sequence_number = cursor.long(schema)?,
            Some(4) => file_sequence_number = cursor.long(schema)?,
            _ => cursor.skip(schema)?,
        }
    }
    let status = Status::from_code(status)?;
    let file = file.ok_or(Error::Missing("data_file"))?;
    Ok(Entry { status, snapshot_id, sequence_number, file_sequence_number, file })
}

fn data_file(cursor: &mut Cursor<'_>, schema: &Schema, columns: Columns<'_>) -> Result<DataFile> {
    let mut file = DataFile::default();
    let (mut path, mut format, mut record_count, mut size) = (None, None, None, None);
    let counts = |cursor: &mut Cursor<'_>, schema| by_column(cursor, schema, columns, Cursor::long);
    let bounds = |cursor: &mut Cursor<'_>, schema| by_column(cursor, schema, columns, owned_bytes);
    for field in cursor.record(schema)? {
        let schema = &field.schema;
        match field.id {
            Some(FILE_PATH) => path = cursor.string(schema)?,
            Some(101) => format = cursor.string(schema)?,
            Some(102) => file.partition = partition(cursor, schema)?,
            Some(103) => record_count = cursor.long(schema)?,
            Some(FILE_SIZE) => size = cursor.long(schema)?,
            Some(108) => file.metrics.column_sizes = counts(cursor, schema)?,
            Some(109) => file.metrics.value_counts = counts(cursor, schema)?,
            Some(110) => file.metrics.null_counts = counts(cursor, schema)?,
            Some(125) => file.metrics.lower_bounds = bounds(cursor, schema)?,
            Some(128) => file.metrics.upper_bounds = bounds(cursor, schema)?,
            Some(131) => file.key_metadata = owned_bytes(cursor, schema)?,
            Some(132) => file.split_offsets = cursor.items(schema, Cursor::long)?,
            Some(134) => file.content = content(cursor.long(schema)?)?,
            Some(135) => file.equality_ids = cursor.items(schema, Cursor::int)?,
            Some(137) => file.metrics.nan_counts = counts(cursor, schema)?,
            Some(140) => file.sort_order_id = cursor.int(schema)?,
            Some(142) => file.first_row_id = cursor.long(schema)?,
            // DuckDB 1.5 turns a null into empty text when it rewrites a manifest.
            Some(143) => {
                file.referenced_data_file =
                    cursor.string(schema)?.filter(|it| !it.is_empty()).map(Into::into);
            }
            Some(144) => file.content_offset = cursor.long(schema)?,
            Some(145) => file.content_size = cursor.long(schema)?,
            _ => cursor.skip(schema)?,
        }
    }
    file.path = path.ok_or(Error::Missing("file_path"))?.to_owned();
    file.format = format.ok_or(Error::Missing("file_format"))?.to_owned();
    file.record_count = record_count.ok_or(Error::Missing("record_count"))?;
    file.size = size.ok_or(Error::Missing("file_size_in_bytes"))?;
    Ok(file)
}

pub(crate) fn content(code: Option<i64>) -> Result<FileContent> {
    match code {
        None | Some(0) => Ok(FileContent::Data),
        Some(1) => Ok(FileContent::PositionDeletes),
        Some(2) => Ok(FileContent::EqualityDeletes),
        Some(value) => Err(Error::Invalid { field: "file content", value }),
    }
}

fn owned_bytes(cursor: &mut Cursor<'_>, schema: &Schema) -> Result<Option<Vec<u8>>> {
    Ok(cursor.bytes(schema)?.map(<[u8]>::to_vec))
}

fn partition(cursor: &mut Cursor<'_>, schema: &Schema) -> Result<Vec<(Option<i32>, PartitionValue)>> {
    let mut values = Vec::new();
    for field in cursor.record(schema)? {
        let value = match cursor.scalar(&field.schema)? {
            Scalar::Null => PartitionValue::Null,
            Scalar::Boolean(value) => PartitionValue::Boolean(value),
            Scalar::Long(value) => PartitionValue::Long(value),
            Scalar::Float(value) => PartitionValue::Float(value),
            Scalar::Double(value) => PartitionValue::Double(value),
            Scalar::Bytes(value) => PartitionValue::Bytes(value.to_vec()),
            Scalar::String(value) => PartitionValue::String(value.to_owned()),
        };
        values.push((field.declared_id, value));
    }
    Ok(values)
}

/// Avro's own maps take only string keys, so Iceberg writes an array of key-value records.
pub(crate) fn by_column<'a, T>(
    cursor: &mut Cursor<'a>,
    schema: &Schema,
    columns: Columns<'_>,
    read: impl Fn(&mut Cursor<'a>, &Schema) -> Result<Option<T>>,
) -> Result<ByColumn<T>> {
    if matches!(columns, Columns::Only(wanted) if wanted.is_empty()) {
        return cursor.skip(schema).map(|()| Vec::new().into());
    }
    let pairs = cursor.items(schema, |cursor, pair| {
        let [key, value] = cursor.record(pair)? else { return Err(Error::WrongType("a key and a value")) };
        match cursor.int(&key.schema)?.filter(|&column| columns.contains(column)) {
            Some(column) => Ok(read(cursor, &value.schema)?.map(|value| (column, value))),
            None => cursor.skip(&value.schema).map(|()| None),
        }
    })?;
    Ok(pairs.unwrap_or_default().into())
}
