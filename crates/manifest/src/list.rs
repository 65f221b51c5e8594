//! Manifest lists: the manifests of one snapshot.

use crate::avro::{Container, Cursor, IdsByName, Schema};
use crate::{Error, Result, limits};

/// Format v1 spelled the file counts with `data_`.
pub(crate) const IDS: IdsByName = &[
    ("manifest_path", 500),
    ("manifest_length", 501),
    ("partition_spec_id", 502),
    ("added_snapshot_id", 503),
    ("added_files_count", 504),
    ("added_data_files_count", 504),
    ("existing_files_count", 505),
    ("existing_data_files_count", 505),
    ("deleted_files_count", 506),
    ("deleted_data_files_count", 506),
    ("partitions", 507),
    ("contains_null", 509),
    ("lower_bound", 510),
    ("upper_bound", 511),
    ("added_rows_count", 512),
    ("existing_rows_count", 513),
    ("deleted_rows_count", 514),
    ("sequence_number", 515),
    ("min_sequence_number", 516),
    ("content", 517),
    ("contains_nan", 518),
    ("key_metadata", 519),
    ("first_row_id", 520),
];

/// Which kind of files a manifest lists.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum ManifestContent {
    /// Data files.
    #[default]
    Data,
    /// Delete files and deletion vectors.
    Deletes,
}

/// One row of a manifest list. A count of `None` is unknown, not zero.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct ManifestFile {
    /// Where the manifest is.
    pub path: String,
    /// Its size in bytes.
    pub length: i64,
    /// The partition spec of every file in it.
    pub spec_id: i32,
    /// Data or deletes.
    pub content: ManifestContent,
    /// The sequence number of the commit that added it; 0 in format v1.
    pub sequence_number: i64,
    /// The least data sequence number of its live files; 0 in format v1.
    pub min_sequence_number: i64,
    /// The snapshot that added it.
    pub added_snapshot_id: Option<i64>,
    /// Entries with status ADDED.
    pub added_files: Option<i64>,
    /// Entries with status EXISTING.
    pub existing_files: Option<i64>,
    /// Entries with status DELETED.
    pub deleted_files: Option<i64>,
    /// Rows in ADDED files.
    pub added_rows: Option<i64>,
    /// Rows in EXISTING files.
    pub existing_rows: Option<i64>,
    /// Rows in DELETED files.
    pub deleted_rows: Option<i64>,
    /// A summary for each field of the partition spec; empty if the writer left them out.
    pub partitions: Vec<FieldSummary>,
    /// Set if the client encrypted the manifest.
    pub key_metadata: Option<Vec<u8>>,
    /// The first row id for its data files that have none of their own.
    pub first_row_id: Option<i64>,
}

/// The values that one partition field takes in a manifest.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct FieldSummary {
    /// Whether any is null.
    pub contains_null: bool,
    /// Whether any is NaN, if known.
    pub contains_nan: Option<bool>,
    /// The least that is neither, in Iceberg's single-value encoding.
    pub lower_bound: Option<Vec<u8>>,
    /// The greatest that is neither.
    pub upper_bound: Option<Vec<u8>>,
}

impl ManifestFile {
    /// About how much memory this takes.
    pub fn weight(&self) -> usize {
        let length = |bytes: &Option<Vec<u8>>| bytes.as_ref().map_or(0, Vec::len);
        let summary = |s: &FieldSummary| size_of_val(s) + length(&s.lower_bound) + length(&s.upper_bound);
        let summaries: usize = self.partitions.iter().map(summary).sum();
        size_of::<Self>() + self.path.len() + length(&self.key_metadata) + summaries
    }
}

/// Reads a manifest list of format v1 to v3.
pub fn read_list(bytes: &[u8]) -> Result<Vec<ManifestFile>> {
    let mut records = Container::parse(bytes, IDS)?.records();
    let mut manifests = Vec::new();
    let mut weight = 0;
    while let Some(manifest) = records.read(manifest_file)? {
        weight += manifest.weight();
        if weight > limits::LIST_BYTES {
            return Err(Error::limit("bytes in a decoded manifest list", limits::LIST_BYTES));
        }
        manifests.push(manifest);
    }
    Ok(manifests)
}

fn manifest_file(cursor: &mut Cursor<'_>, schema: &Schema) -> Result<ManifestFile> {
    let mut file = ManifestFile::default();
    let (mut path, mut length, mut spec_id) = (None, None, None);
    for field in cursor.record(schema)? {
        let schema = &field.schema;
        match field.id {
            Some(500) => path = cursor.string(schema)?,
            Some(501) => length = cursor.long(schema)?,
            Some(502) => spec_id = cursor.int(schema)?,
            Some(503) => file.added_snapshot_id = cursor.long(schema)?,
            Some(504) => file.added_files = cursor.long(schema)?,
            Some(505) => file.existing_files = cursor.long(schema)?,
            Some(506) => file.deleted_files = cursor.long(schema)?,
            Some(507) => file.partitions = cursor.items(schema, summary)?.unwrap_or_default(),
            Some(512) => file.added_rows = cursor.long(schema)?,
            Some(513) => file.existing_rows = cursor.long(schema)?,
            Some(514) => file.deleted_rows = cursor.long(schema)?,
            Some(515) => file.sequence_number = cursor.long(schema)?.unwrap_or(0),
            Some(516) => file.min_sequence_number = cursor.long(schema)?.unwrap_or(0),
            Some(517) => {
                file.content = match cursor.long(schema)? {
                    None | Some(0) => ManifestContent::Data,
                    Some(1) => ManifestContent::Deletes,
                    Some(value) => return Err(Error::Invalid { field: "manifest content", value }),
                }
            }
            Some(519) => file.key_metadata = cursor.bytes(schema)?.map(<[u8]>::to_vec),
            Some(520) => file.first_row_id = cursor.long(schema)?,
            _ => cursor.skip(schema)?,
        }
    }
    file.path = path.ok_or(Error::Missing("manifest_path"))?.to_owned();
    file.length = length.ok_or(Error::Missing("manifest_length"))?;
    file.spec_id = spec_id.ok_or(Error::Missing("partition_spec_id"))?;
    Ok(file)
}

fn summary(cursor: &mut Cursor<'_>, schema: &Schema) -> Result<Option<FieldSummary>> {
    let mut summary = FieldSummary { contains_null: true, ..FieldSummary::default() };
    for field in cursor.record(schema)? {
        let schema = &field.schema;
        match field.id {
            Some(509) => summary.contains_null = cursor.boolean(schema)?.unwrap_or(true),
            Some(510) => summary.lower_bound = cursor.bytes(schema)?.map(<[u8]>::to_vec),
            Some(511) => summary.upper_bound = cursor.bytes(schema)?.map(<[u8]>::to_vec),
            Some(518) => summary.contains_nan = cursor.boolean(schema)?,
            _ => cursor.skip(schema)?,
        }
    }
    Ok(Some(summary))
}
