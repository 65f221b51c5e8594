//! Writes a manifest.

use manifest::avro::{Codec, Writer};
use manifest::{DataFile, Entry, FileContent, ManifestContent, ManifestFile, Status};

use super::record::Record;
use super::{Partitioning, Range, Tuple};
use crate::Result;

/// Bytes of entries that are compressed together.
const BLOCK_BYTES: usize = 64 << 10;
/// Format v1 requires a block size, which nothing reads.
const V1_BLOCK_SIZE: i64 = 64 << 20;

/// A manifest being written.
pub struct ManifestWriter<'a> {
    version: u8,
    partitioning: &'a Partitioning<'a>,
    file: Writer,
    block: Record,
    in_block: usize,
    row: ManifestFile,
    ranges: Vec<Range>,
}

impl<'a> ManifestWriter<'a> {
    /// Starts a manifest of one format version, spec and kind of content.
    pub fn new(version: u8, partitioning: &'a Partitioning<'a>, content: ManifestContent) -> Result<Self> {
        let Partitioning { spec, schema, kinds } = partitioning;
        let avro = Record::schema("manifest_entry", |record| {
            describe(record, version, partitioning, &Entry::default(), &Tuple::new());
        });
        let header = [
            ("schema", serde_json::to_string(schema)?),
            ("schema-id", schema.schema_id.to_string()),
            ("partition-spec", serde_json::to_string(&spec.fields)?),
            ("partition-spec-id", spec.spec_id.to_string()),
            ("format-version", version.to_string()),
            ("content", if content == ManifestContent::Data { "data" } else { "deletes" }.into()),
        ];
        let header = header.each_ref().map(|(name, value)| (*name, value.as_str()));
        let file = Writer::new(&avro.to_string(), Codec::Deflate, &header);
        let none = Some(0);
        let row = ManifestFile {
            spec_id: spec.spec_id,
            content,
            min_sequence_number: i64::MAX,
            added_files: none,
            existing_files: none,
            deleted_files: none,
            added_rows: none,
            existing_rows: none,
            deleted_rows: none,
            ..ManifestFile::default()
        };
        let ranges = vec![Range::default(); kinds.len()];
        Ok(Self { version, partitioning, file, block: Record::default(), in_block: 0, row, ranges })
    }

    /// Appends an entry.
    pub fn add(&mut self, entry: &Entry) -> Result<()> {
        let tuple = self.partitioning.tuple(&entry.file)?;
        describe(&mut self.block, self.version, self.partitioning, entry, &tuple);
        self.in_block += 1;
        self.ranges.iter_mut().zip(tuple).for_each(|(range, value)| range.add(value));
        let row = &mut self.row;
        let (files, rows) = match entry.status {
            Status::Added => (&mut row.added_files, &mut row.added_rows),
            Status::Existing => (&mut row.existing_files, &mut row.existing_rows),
            Status::Deleted => (&mut row.deleted_files, &mut row.deleted_rows),
        };
        (*files, *rows) =
            (files.map(|files| files + 1), rows.map(|rows| rows.saturating_add(entry.file.record_count)));
        if let Some(number) = entry.sequence_number.filter(|_| entry.status.is_live()) {
            row.min_sequence_number = row.min_sequence_number.min(number);
        }
        if self.block.bytes.len() >= BLOCK_BYTES { self.flush() } else { Ok(()) }
    }

    /// About how large the file is so far.
    pub fn size(&self) -> usize {
        self.file.size()
    }

    /// The file, and its row for [`write_list`](super::write_list), which gives it its sequence number.
    pub fn finish(mut self, path: String) -> Result<(Vec<u8>, ManifestFile)> {
        self.flush()?;
        // Either every field has a summary or none has.
        let fields = self.ranges.iter().zip(&self.partitioning.kinds);
        let partitions: Option<_> = fields.map(|(range, kind)| range.summary(kind)).collect();
        let partitions = partitions.unwrap_or_default();
        let bytes = self.file.finish();
        let length = bytes.len() as i64;
        Ok((bytes, ManifestFile { path, length, partitions, ..self.row }))
    }

    fn flush(&mut self) -> Result<()> {
        if self.in_block > 0 {
            self.file.block(std::mem::take(&mut self.in_block), &self.block.bytes)?;
            self.block.bytes.clear();
        }
        Ok(())
    }
}

fn describe(record: &mut Record, version: u8, partitioning: &Partitioning, entry: &Entry, tuple: &Tuple) {
    record.required((0, "status"), &(entry.status as i32));
    if version == 1 {
        record.required((1, "snapshot_id"), &entry.snapshot_id.unwrap_or_default());
    } else {
        record.optional((1, "snapshot_id"), entry.snapshot_id.as_ref());
        record.optional((3, "sequence_number"), entry.sequence_number.as_ref());
        record.optional((4, "file_sequence_number"), entry.file_sequence_number.as_ref());
    }
    record
        .nested((2, "data_file"), |record| describe_file(record, version, partitioning, &entry.file, tuple));
}

fn describe_file(
    record: &mut Record,
    version: u8,
    partitioning: &Partitioning,
    file: &DataFile,
    tuple: &Tuple,
) {
    if version > 1 {
        let content = match file.content {
            FileContent::Data => 0,
            FileContent::PositionDeletes => 1,
            FileContent::EqualityDeletes => 2,
        };
        record.required::<i32>((134, "content"), &content);
    }
    record.required((100, "file_path"), &file.path);
    record.required((101, "file_format"), &file.format);
    record.nested((102, "partition"), |record| partitioning.describe(record, tuple));
    record.required((103, "record_count"), &file.record_count);
    record.required((104, "file_size_in_bytes"), &file.size);
    if version == 1 {
        record.required((105, "block_size_in_bytes"), &V1_BLOCK_SIZE);
    }
    record.map((108, "column_sizes"), (117, 118), &file.metrics.column_sizes);
    record.map((109, "value_counts"), (119, 120), &file.metrics.value_counts);
    record.map((110, "null_value_counts"), (121, 122), &file.metrics.null_counts);
    record.map((137, "nan_value_counts"), (138, 139), &file.metrics.nan_counts);
    record.map((125, "lower_bounds"), (126, 127), &file.metrics.lower_bounds);
    record.map((128, "upper_bounds"), (129, 130), &file.metrics.upper_bounds);
    record.optional((131, "key_metadata"), file.key_metadata.as_ref());
    record.list((132, "split_offsets"), 133, file.split_offsets.as_deref());
    if version > 1 {
        record.list((135, "equality_ids"), 136, file.equality_ids.as_deref());
    }
    record.optional((140, "sort_order_id"), file.sort_order_id.as_ref());
    if version > 2 {
        record.optional((142, "first_row_id"), file.first_row_id.as_ref());
    }
    if version > 1 {
        record.optional((143, "referenced_data_file"), file.referenced_data_file.as_ref());
    }
    if version > 2 {
        record.optional((144, "content_offset"), file.content_offset.as_ref());
        record.optional((145, "content_size_in_bytes"), file.content_size.as_ref());
    }
}
