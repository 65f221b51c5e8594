//! Writes a manifest list, and with it the next snapshot.

use manifest::avro::{Codec, Writer};
use manifest::{FieldSummary, ManifestContent, ManifestFile};
use metadata::{MAIN_BRANCH, Snapshot, TableMetadata};
use serde_json::{Value as Json, json};
use uuid::Uuid;

use super::record::Record;
use crate::{Error, Result};

const BLOCK_ROWS: usize = 1000;

/// A snapshot to put on top of `main`.
pub struct NewSnapshot<'a> {
    pub id: i64,
    pub timestamp_ms: i64,
    /// Where its manifest list will be.
    pub list_path: &'a str,
    pub summary: Json,
    /// Manifests that were written for it.
    pub written: &'a [ManifestFile],
    /// Manifests of its parent that stay. All of their counts must be known.
    pub kept: &'a [ManifestFile],
}

/// Whether a manifest's row can be copied to a new list. Format v1 may leave its counts out.
pub fn has_counts(it: &ManifestFile) -> bool {
    let files = [it.added_files, it.existing_files, it.deleted_files];
    files
        .iter()
        .chain(&[it.added_rows, it.existing_rows, it.deleted_rows, it.added_snapshot_id])
        .all(Option::is_some)
}

/// A random id for a snapshot.
pub fn new_snapshot_id() -> i64 {
    (Uuid::new_v4().as_u64_pair().1 >> 2).cast_signed()
}

/// The numbers that a table's snapshots have taken.
#[derive(Clone, Copy)]
pub(crate) struct Counters {
    last_sequence_number: i64,
    next_row_id: i64,
}

impl Counters {
    pub fn of(metadata: &TableMetadata) -> Self {
        Self { last_sequence_number: metadata.last_sequence_number(), next_row_id: metadata.next_row_id() }
    }
}

/// The manifest list of a table's next snapshot, and the numbers that it takes.
pub(crate) struct List {
    pub bytes: Vec<u8>,
    /// From format v2 on.
    pub sequence_number: Option<i64>,
    /// The first, and how many; from format v3 on.
    pub row_ids: Option<(i64, i64)>,
    /// The table's, once it has the snapshot.
    pub counters: Counters,
}

impl List {
    /// `written` and `kept` are as in [`NewSnapshot`].
    pub fn new(
        version: u8,
        counters: Counters,
        id: i64,
        parent: Option<i64>,
        written: &[ManifestFile],
        kept: &[ManifestFile],
    ) -> Result<Self> {
        let overflow = || Error::Failed("The table's sequence numbers or row ids are used up".into());
        let number = if version == 1 {
            0
        } else {
            counters.last_sequence_number.checked_add(1).ok_or_else(overflow)?
        };
        let written = written.iter().map(|manifest| ManifestFile {
            sequence_number: number,
            min_sequence_number: manifest.min_sequence_number.min(number),
            added_snapshot_id: Some(id),
            ..manifest.clone()
        });
        let mut rows: Vec<ManifestFile> = written.chain(kept.iter().cloned()).collect();
        let (first_row_id, mut next_row_id) = (counters.next_row_id, counters.next_row_id);
        for row in rows
            .iter_mut()
            .filter(|row| version > 2 && row.content == ManifestContent::Data && row.first_row_id.is_none())
        {
            row.first_row_id = Some(next_row_id);
            let mut counts = row.added_rows.into_iter().chain(row.existing_rows);
            next_row_id = counts.try_fold(next_row_id, i64::checked_add).ok_or_else(overflow)?;
        }
        let mut list = Self {
            bytes: Vec::new(),
            sequence_number: (version > 1).then_some(number),
            row_ids: (version > 2).then_some((first_row_id, next_row_id - first_row_id)),
            counters: Counters { last_sequence_number: number, next_row_id },
        };
        let header =
            [("snapshot-id", id), ("format-version", version.into())].into_iter().chain(list.numbers(parent));
        let header: Vec<_> = header.map(|(name, value)| (name, value.to_string())).collect();
        list.bytes = encode(version, &header, &rows)?;
        Ok(list)
    }

    /// The fields that the list's header shares with its snapshot.
    fn numbers(&self, parent: Option<i64>) -> impl Iterator<Item = (&'static str, i64)> + use<> {
        let numbers = [
            ("parent-snapshot-id", parent),
            ("sequence-number", self.sequence_number),
            ("first-row-id", self.row_ids.map(|(first, _)| first)),
            ("added-rows", self.row_ids.map(|(_, count)| count)),
        ];
        numbers.into_iter().filter_map(|(name, value)| Some((name, value?)))
    }
}

/// The snapshot's manifest list, and the updates that commit it to this version of the table.
pub fn write_list(metadata: &TableMetadata, new: &NewSnapshot) -> Result<(Vec<u8>, [Json; 2])> {
    let (id, parent) = (new.id, metadata.current_snapshot().map(|parent| parent.id));
    let list =
        List::new(metadata.format_version(), Counters::of(metadata), id, parent, new.written, new.kept)?;
    let mut snapshot = json!({
        "snapshot-id": id,
        "timestamp-ms": new.timestamp_ms,
        "summary": new.summary,
        "manifest-list": new.list_path,
        "schema-id": metadata.current_schema().schema_id,
    });
    list.numbers(parent).for_each(|(name, value)| snapshot[name] = value.into());
    // The branch keeps its own retention.
    let mut main =
        metadata.refs().get(MAIN_BRANCH).map_or_else(|| json!({"type": "branch"}), |main| json!(main));
    (main["action"], main["ref-name"], main["snapshot-id"]) =
        ("set-snapshot-ref".into(), MAIN_BRANCH.into(), id.into());
    Ok((list.bytes, [json!({"action": "add-snapshot", "snapshot": snapshot}), main]))
}

/// Another manifest list for a snapshot that exists. The rows keep their numbers, and all of their counts must be known.
pub fn relist(version: u8, snapshot: &Snapshot, rows: &[ManifestFile]) -> Result<Vec<u8>> {
    let header = [
        ("snapshot-id", Some(snapshot.id)),
        ("format-version", Some(version.into())),
        ("parent-snapshot-id", snapshot.parent_id),
        ("sequence-number", (version > 1).then_some(snapshot.sequence_number)),
        ("first-row-id", snapshot.first_row_id),
    ];
    encode(
        version,
        &Vec::from_iter(header.iter().filter_map(|(name, it)| Some((*name, (*it)?.to_string())))),
        rows,
    )
}

fn encode(version: u8, header: &[(&str, String)], rows: &[ManifestFile]) -> Result<Vec<u8>> {
    let schema =
        Record::schema("manifest_file", |record| describe(record, version, &ManifestFile::default()));
    let header: Vec<_> = header.iter().map(|(name, value)| (*name, value.as_str())).collect();
    let mut file = Writer::new(&schema.to_string(), Codec::Deflate, &header);
    for rows in rows.chunks(BLOCK_ROWS) {
        let mut block = Record::default();
        rows.iter().for_each(|row| describe(&mut block, version, row));
        file.block(rows.len(), &block.bytes)?;
    }
    Ok(file.finish())
}

fn describe(record: &mut Record, version: u8, row: &ManifestFile) {
    record.required((500, "manifest_path"), &row.path);
    record.required((501, "manifest_length"), &row.length);
    record.required((502, "partition_spec_id"), &row.spec_id);
    if version > 1 {
        record.required((517, "content"), &i32::from(row.content == ManifestContent::Deletes));
        record.required((515, "sequence_number"), &row.sequence_number);
        record.required((516, "min_sequence_number"), &row.min_sequence_number);
    }
    record.required((503, "added_snapshot_id"), &row.added_snapshot_id.unwrap_or_default());
    let files = |count: Option<i64>| i32::try_from(count.unwrap_or_default()).unwrap_or(i32::MAX);
    record.required((504, "added_files_count"), &files(row.added_files));
    record.required((505, "existing_files_count"), &files(row.existing_files));
    record.required((506, "deleted_files_count"), &files(row.deleted_files));
    record.required((512, "added_rows_count"), &row.added_rows.unwrap_or_default());
    record.required((513, "existing_rows_count"), &row.existing_rows.unwrap_or_default());
    record.required((514, "deleted_rows_count"), &row.deleted_rows.unwrap_or_default());
    let summaries = Some(row.partitions.as_slice()).filter(|summaries| !summaries.is_empty());
    record.records((507, "partitions"), 508, summaries, describe_summary);
    record.optional((519, "key_metadata"), row.key_metadata.as_ref());
    if version > 2 {
        record.optional((520, "first_row_id"), row.first_row_id.as_ref());
    }
}

fn describe_summary(record: &mut Record, summary: &FieldSummary) {
    record.required((509, "contains_null"), &summary.contains_null);
    record.optional((518, "contains_nan"), summary.contains_nan.as_ref());
    record.optional((510, "lower_bound"), summary.lower_bound.as_ref());
    record.optional((511, "upper_bound"), summary.upper_bound.as_ref());
}
