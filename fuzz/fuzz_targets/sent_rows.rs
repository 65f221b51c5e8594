//! Rows as they are sent, against the schema that they suggest. The first byte picks the format.
#![no_main]

use bytes::Bytes;
use formats::{Format, Payload, Rows, Rules};
use metadata::Schema;
use rows::{Column, Packed};
use serde_json::json;

const FORMATS: [Format; 5] = [Format::Json, Format::Csv, Format::Avro, Format::Parquet, Format::Arrow];
const MEMORY: usize = 4 << 20;

libfuzzer_sys::fuzz_target!(
    // The readers turn the decoders' panics into errors, and libFuzzer's hook would abort first.
    init: std::panic::set_hook(Box::new(|_| {})),
    |input: &[u8]| {
        let Some((which, body)) = input.split_first() else { return };
        let format = FORMATS[usize::from(*which) % FORMATS.len()];
        let payload = Payload { format, body: Bytes::copy_from_slice(body), is_gzipped: false };
        let mut schema = json!({"type": "struct", "schema-id": 0, "fields": []});
        if payload.guess(MEMORY).and_then(|guess| guess.extend(&mut schema, &mut 0)).is_err() {
            return;
        }
        let Ok(schema) = serde_json::from_str::<Schema>(&schema.to_string()) else { return };
        let last_line = body.rsplit(|byte| *byte == b'\n').next().unwrap_or_default();
        let _ = scan::Predicate::parse(&String::from_utf8_lossy(last_line), &schema);
        let Ok(columns) = Column::all(&schema) else { return };
        let is_lenient = *which >= 128;
        let mut rows = Rows::new(Rules { columns: &columns, key: &[], is_lenient, max_rows: 1000, max_bytes: MEMORY });
        if let Ok(Some(packed)) = payload.read(MEMORY, &mut rows).and_then(|()| rows.take()) {
            assert_eq!(Packed::parse(packed.into()).unwrap().count() as u64, rows.count());
        }
    }
);
