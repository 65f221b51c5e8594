//! Parquet files, whose footers and pages are measured before they are decoded. The input overwrites bytes of a whole
//! file, since a fuzzer would hardly ever make one.
#![no_main]

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use arrow_array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use bytes::Bytes;
use manifest::{DataFile, FileContent};
use metadata::TableMetadata;
use parquet::arrow::ArrowWriter;
use parquet::basic::{Compression, Encoding};
use parquet::file::properties::{WriterProperties, WriterVersion};

const ROWS: i64 = 40;

static FILES: LazyLock<Vec<Vec<u8>>> = LazyLock::new(|| {
    let paths: ArrayRef = Arc::new(StringArray::from_iter_values((0..ROWS).map(|at| format!("s3://t/{}", at / 8))));
    let batch =
        RecordBatch::try_from_iter([("file_path", paths), ("pos", Arc::new(Int64Array::from_iter_values(0..ROWS)))]);
    let batch = batch.unwrap();
    let plain = |encoding| {
        let properties = WriterProperties::builder().set_dictionary_enabled(false);
        properties.set_column_encoding("file_path".into(), encoding)
    };
    let all = [
        WriterProperties::builder(),
        WriterProperties::builder().set_compression(Compression::SNAPPY),
        plain(Encoding::PLAIN),
        plain(Encoding::DELTA_BYTE_ARRAY).set_writer_version(WriterVersion::PARQUET_2_0),
        plain(Encoding::DELTA_LENGTH_BYTE_ARRAY),
    ];
    Vec::from(all.map(|properties| {
        let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), Some(properties.build())).unwrap();
        writer.write(&batch).unwrap();
        writer.into_inner().unwrap()
    }))
});

static TABLE: LazyLock<TableMetadata> = LazyLock::new(|| {
    let document = r#"{"format-version": 1, "location": "s3://t", "last-updated-ms": 0, "last-column-id": 0,
        "schema": {"type": "struct", "fields": []}, "partition-spec": []}"#;
    TableMetadata::parse(document.into()).unwrap()
});

libfuzzer_sys::fuzz_target!(
    // The reader turns the decoders' panics into errors, and libFuzzer's hook would abort first.
    init: std::panic::set_hook(Box::new(|_| {})),
    |input: &[u8]| {
        let Some((which, changes)) = input.split_first() else { return };
        let mut bytes = FILES[usize::from(*which) % FILES.len()].clone();
        let size = bytes.len();
        for &[high, low, byte] in changes.as_chunks().0 {
            bytes[usize::from(u16::from_be_bytes([high, low])) % size] = byte;
        }
        let file = DataFile {
            content: FileContent::PositionDeletes,
            path: "s3://t/deletes".into(),
            format: "PARQUET".into(),
            record_count: ROWS,
            size: size as i64,
            ..DataFile::default()
        };
        let files = HashMap::from([("deletes".to_owned(), Bytes::from(bytes))]);
        let found = rows::paths_in(&rows::Table::new(&TABLE, Arc::new(files), 16 << 20), &file);
        assert!(changes.len() >= 3 || found.is_ok_and(|paths| paths.len() == 5));
    }
);
