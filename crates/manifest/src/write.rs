//! Minimal valid format v2 files for an unpartitioned table, for tests and benchmarks.

use crate::Status;
use crate::avro::{Codec, Writer, put_bytes, put_long};

/// The row count and size in bytes that [`manifest`] records for every file.
pub const FILE_ROWS_AND_BYTES: i64 = 1;

const BLOCK_RECORDS: usize = 1000;

const LIST_SCHEMA: &str = r#"{"type":"record","name":"manifest_file","fields":[
{"name":"manifest_path","type":"string","field-id":500},
{"name":"manifest_length","type":"long","field-id":501},
{"name":"partition_spec_id","type":"int","field-id":502},
{"name":"content","type":"int","field-id":517},
{"name":"sequence_number","type":"long","field-id":515},
{"name":"min_sequence_number","type":"long","field-id":516},
{"name":"added_snapshot_id","type":"long","field-id":503},
{"name":"added_files_count","type":"int","field-id":504},
{"name":"existing_files_count","type":"int","field-id":505},
{"name":"deleted_files_count","type":"int","field-id":506},
{"name":"added_rows_count","type":"long","field-id":512},
{"name":"existing_rows_count","type":"long","field-id":513},
{"name":"deleted_rows_count","type":"long","field-id":514}]}"#;

const MANIFEST_SCHEMA: &str = r#"{"type":"record","name":"manifest_entry","fields":[
{"name":"status","type":"int","field-id":0},
{"name":"snapshot_id","type":["null","long"],"default":null,"field-id":1},
{"name":"sequence_number","type":["null","long"],"default":null,"field-id":3},
{"name":"file_sequence_number","type":["null","long"],"default":null,"field-id":4},
{"name":"data_file","field-id":2,"type":{"type":"record","name":"r2","fields":[
{"name":"content","type":"int","field-id":134},
{"name":"file_path","type":"string","field-id":100},
{"name":"file_format","type":"string","field-id":101},
{"name":"partition","type":{"type":"record","name":"r102","fields":[]},"field-id":102},
{"name":"record_count","type":"long","field-id":103},
{"name":"file_size_in_bytes","type":"long","field-id":104}]}}]}"#;

/// A manifest list of data manifests, given as path and length. Each is recorded with sequence number 1
/// and one added file, so that no reader skips it as empty.
pub fn list(manifests: &[(&str, u64)], snapshot_id: i64) -> Vec<u8> {
    let id = snapshot_id.to_string();
    let header = [("format-version", "2"), ("snapshot-id", &id), ("sequence-number", "1")];
    container(LIST_SCHEMA, &header, manifests, |out, &(path, length)| {
        put_bytes(out, path.as_bytes());
        for value in [length as i64, 0, 0, 1, 1, snapshot_id, 1, 0, 0, FILE_ROWS_AND_BYTES, 0, 0] {
            put_long(out, value);
        }
    })
}

/// A manifest of Parquet data files, each with sequence number 1.
pub fn manifest(files: &[(Status, &str)], snapshot_id: i64) -> Vec<u8> {
    let header = [
        ("format-version", "2"),
        ("content", "data"),
        ("schema", r#"{"type":"struct","schema-id":0,"fields":[]}"#),
        ("partition-spec", "[]"),
        ("partition-spec-id", "0"),
    ];
    container(MANIFEST_SCHEMA, &header, files, |out, &(status, path)| {
        put_long(out, status as i64);
        for value in [snapshot_id, 1, 1] {
            put_long(out, 1); // The union's branch that is not null.
            put_long(out, value);
        }
        put_long(out, 0);
        put_bytes(out, path.as_bytes());
        put_bytes(out, b"PARQUET");
        put_long(out, FILE_ROWS_AND_BYTES);
        put_long(out, FILE_ROWS_AND_BYTES);
    })
}

fn container<T>(
    schema: &str,
    header: &[(&str, &str)],
    rows: &[T],
    encode: impl Fn(&mut Vec<u8>, &T),
) -> Vec<u8> {
    let mut writer = Writer::new(schema, Codec::Null, header);
    for chunk in rows.chunks(BLOCK_RECORDS) {
        let mut block = Vec::new();
        chunk.iter().for_each(|row| encode(&mut block, row));
        writer.packed_block(chunk.len(), &block);
    }
    writer.finish()
}
