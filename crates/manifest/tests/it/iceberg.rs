//! Manifests and lists in the shapes that engines write.

use apache_avro::types::Value;
use floeberg_manifest::*;
use serde_json::json;

/// A field's name, id, Avro type and value.
type Column = (&'static str, i32, serde_json::Value, Value);

/// How a writer spells `field-id`.
type Spelling = fn(i32) -> serde_json::Value;

const SPELLINGS: [Spelling; 3] = [|id| json!(id), |id| json!(id.to_string()), |_| json!(null)];

fn record(name: &str, columns: Vec<Column>, spell: Spelling) -> (serde_json::Value, Value) {
    let fields: Vec<_> =
        columns.iter().map(|c| json!({"name": c.0, "field-id": spell(c.1), "type": c.2})).collect();
    let values = columns.into_iter().map(|column| (column.0.to_owned(), column.3)).collect();
    (json!({"type": "record", "name": name, "fields": fields}), Value::Record(values))
}

fn nested(name: &'static str, id: i32, columns: Vec<Column>, spell: Spelling) -> Column {
    let (schema, value) = record(&format!("r{id}"), columns, spell);
    (name, id, schema, value)
}

fn long(name: &'static str, id: i32, value: i64) -> Column {
    (name, id, json!("long"), Value::Long(value))
}

fn text(name: &'static str, id: i32, value: &str) -> Column {
    (name, id, json!("string"), Value::String(value.into()))
}

fn bytes(name: &'static str, id: i32, value: &[u8]) -> Column {
    (name, id, json!("bytes"), Value::Bytes(value.into()))
}

fn optional((name, id, schema, value): Column) -> Column {
    (name, id, json!(["null", schema]), Value::Union(1, Box::new(value)))
}

fn array((name, id, schema, value): Column) -> Column {
    optional((name, id, json!({"type": "array", "items": schema}), Value::Array(vec![value])))
}

fn file((schema, value): (serde_json::Value, Value)) -> Vec<u8> {
    let avro = apache_avro::Schema::parse(&schema).unwrap();
    let header = [("partition-spec-id", "4")];
    let mut writer = avro::Writer::new(&schema.to_string(), avro::Codec::Deflate, &header);
    writer.block(1, &apache_avro::to_avro_datum(&avro, value).unwrap()).unwrap();
    writer.finish()
}

/// A manifest with every field of format v3 and one that nobody knows, not in the usual order.
pub fn full_manifest(spell: Spelling) -> Vec<u8> {
    let map = |name, id, value| array(nested(name, id, vec![long("key", 900, 5), value], spell));
    let partition = vec![optional(text("status", 1000, "ok")), long("day", 1001, -3)];
    let data_file = vec![
        text("from_the_future", 999, "skipped"),
        long("content", 134, 1),
        text("file_path", 100, "s3://b/d.puffin"),
        text("file_format", 101, "PUFFIN"),
        nested("partition", 102, partition, spell),
        long("record_count", 103, 10),
        long("file_size_in_bytes", 104, 11),
        map("column_sizes", 108, long("value", 901, 12)),
        map("value_counts", 109, long("value", 901, 13)),
        map("null_value_counts", 110, long("value", 901, 14)),
        map("nan_value_counts", 137, long("value", 901, 15)),
        map("lower_bounds", 125, bytes("value", 901, b"a")),
        map("upper_bounds", 128, bytes("value", 901, b"z")),
        optional(bytes("key_metadata", 131, b"k")),
        array(long("split_offsets", 132, 16)),
        array(long("equality_ids", 135, 17)),
        optional(long("sort_order_id", 140, 18)),
        optional(long("first_row_id", 142, 19)),
        optional(text("referenced_data_file", 143, "s3://b/r.parquet")),
        optional(long("content_offset", 144, 20)),
        optional(long("content_size_in_bytes", 145, 21)),
    ];
    let entry = vec![
        nested("data_file", 2, data_file, spell),
        optional(long("snapshot_id", 1, 22)),
        optional(long("sequence_number", 3, 23)),
        optional(long("file_sequence_number", 4, 24)),
        long("status", 0, 0),
    ];
    file(record("manifest_entry", entry, spell))
}

#[test]
fn reads_every_field_of_an_entry_by_id_or_by_name() {
    for spell in SPELLINGS {
        let declared = |id| (!spell(id).is_null()).then_some(id);
        let file = DataFile {
            content: FileContent::PositionDeletes,
            path: "s3://b/d.puffin".into(),
            format: "PUFFIN".into(),
            partition: vec![
                (declared(1000), PartitionValue::String("ok".into())),
                (declared(1001), PartitionValue::Long(-3)),
            ],
            record_count: 10,
            size: 11,
            metrics: Metrics {
                column_sizes: vec![(5, 12)].into(),
                value_counts: vec![(5, 13)].into(),
                null_counts: vec![(5, 14)].into(),
                nan_counts: vec![(5, 15)].into(),
                lower_bounds: vec![(5, b"a".to_vec())].into(),
                upper_bounds: vec![(5, b"z".to_vec())].into(),
            },
            key_metadata: Some(b"k".to_vec()),
            split_offsets: Some(vec![16]),
            equality_ids: Some(vec![17]),
            sort_order_id: Some(18),
            first_row_id: Some(19),
            referenced_data_file: Some("s3://b/r.parquet".into()),
            content_offset: Some(20),
            content_size: Some(21),
        };
        let (snapshot_id, sequence_number, file_sequence_number) = (Some(22), Some(23), Some(24));
        let entry =
            Entry { status: Status::Existing, snapshot_id, sequence_number, file_sequence_number, file };
        let bytes = full_manifest(spell);
        let manifest = Manifest::parse(&bytes).unwrap();
        assert_eq!(manifest.entries(Columns::All).collect::<Vec<_>>(), [Ok(entry)]);
        assert_eq!(manifest.spec_id(), Some(4));

        let other_column = [6].into();
        let narrow = Manifest::parse(&bytes).unwrap().entries(Columns::Only(&other_column)).next();
        assert_eq!(narrow.unwrap().unwrap().file.metrics, Metrics::default());

        let mut live = Vec::new();
        walk::live_files(&bytes, |file| live.push(file.path)).unwrap();
        assert_eq!(live, ["s3://b/d.puffin"]);
    }
}

#[test]
fn reads_lists_of_v1_and_v3() {
    for spell in SPELLINGS {
        let summary = vec![
            ("contains_null", 509, json!("boolean"), Value::Boolean(false)),
            optional(bytes("lower_bound", 510, b"a")),
            optional(bytes("upper_bound", 511, b"z")),
        ];
        let mut columns = vec![
            text("manifest_path", 500, "s3://b/m.avro"),
            long("manifest_length", 501, 1),
            long("partition_spec_id", 502, 2),
            optional(long("added_snapshot_id", 503, 3)),
            optional(long("added_data_files_count", 504, 4)),
            array(nested("partitions", 507, summary, spell)),
        ];
        let (lower_bound, upper_bound) = (Some(b"a".to_vec()), Some(b"z".to_vec()));
        let v1 = ManifestFile {
            path: "s3://b/m.avro".into(),
            length: 1,
            spec_id: 2,
            added_snapshot_id: Some(3),
            added_files: Some(4),
            partitions: vec![FieldSummary { lower_bound, upper_bound, ..Default::default() }],
            ..Default::default()
        };
        assert_eq!(read_list(&file(record("manifest_file", columns.clone(), spell))), Ok(vec![v1.clone()]));

        columns.extend([
            long("content", 517, 1),
            long("sequence_number", 515, 6),
            long("min_sequence_number", 516, 5),
            optional(long("first_row_id", 520, 1 << 60)),
        ]);
        let (content, first_row_id) = (ManifestContent::Deletes, Some(1 << 60));
        let v3 = ManifestFile { content, sequence_number: 6, min_sequence_number: 5, first_row_id, ..v1 };
        assert_eq!(read_list(&file(record("manifest_file", columns, spell))), Ok(vec![v3]));
    }
}

#[test]
fn deleted_entries_are_not_live() {
    let manifest =
        write::manifest(&[(Status::Added, "a"), (Status::Deleted, "d"), (Status::Existing, "e")], 1);
    let mut live = Vec::new();
    walk::live_files(&manifest, |file| live.push(file.path)).unwrap();
    assert_eq!(live, ["a", "e"]);
}

#[test]
fn one_kind_of_file_does_not_pass_for_the_other() {
    assert_eq!(read_list(&write::manifest(&[(Status::Added, "a")], 1)), Err(Error::Missing("manifest_path")));
    assert_eq!(walk::live_files(&write::list(&[("m", 1)], 1), drop), Err(Error::Missing("status")));
}

#[test]
fn entries_inherit_only_what_the_spec_gives_them() {
    let first = (1 << 53) + 1;
    let manifest = ManifestFile {
        sequence_number: 9,
        added_snapshot_id: Some(7),
        first_row_id: Some(first),
        ..Default::default()
    };
    let mut inheritance = Inheritance::new(&manifest);
    let mut inherit = |status, sequence_number, first_row_id, record_count| {
        let file = DataFile { first_row_id, record_count, ..Default::default() };
        let mut entry = Entry { status, sequence_number, file, ..Default::default() };
        inheritance
            .apply(&mut entry)
            .map(|()| (entry.snapshot_id, entry.sequence_number, entry.file.first_row_id))
    };
    assert_eq!(inherit(Status::Added, None, None, 10), Ok((Some(7), Some(9), Some(first))));
    assert_eq!(inherit(Status::Deleted, Some(2), None, 10), Ok((Some(7), Some(2), None)));
    assert_eq!(inherit(Status::Added, Some(3), Some(5), 10), Ok((Some(7), Some(3), Some(5))));
    assert_eq!(inherit(Status::Existing, None, None, 10), Ok((Some(7), None, Some(first + 10))));
    assert!(matches!(inherit(Status::Added, None, None, i64::MAX), Err(Error::Invalid { .. })));
}
