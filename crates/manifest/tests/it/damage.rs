//! Damaged and hostile files give an error that names the cause.

use floeberg_manifest::avro::{Codec, Container, Cursor, Writer, put_long};
use floeberg_manifest::*;

use crate::iceberg::full_manifest;
use crate::oracle::raw_records;

fn walk(file: &[u8]) -> Result<()> {
    let mut records = Container::parse(file, &[])?.records();
    while records.read(Cursor::skip)?.is_some() {}
    Ok(())
}

fn refusal(schema: &str, codec: Codec, count: usize, packed: &[u8]) -> String {
    let mut writer = Writer::new(schema, codec, &[]);
    writer.packed_block(count, packed);
    walk(&writer.finish()).unwrap_err().to_string()
}

fn long(value: i64) -> Vec<u8> {
    let mut out = Vec::new();
    put_long(&mut out, value);
    out
}

#[test]
fn a_cut_inside_the_header_or_a_block_is_noticed() {
    let file = write::manifest(&[(Status::Added, "a")], 1);
    let header = Container::parse(&file, &[]).unwrap().header().len();
    for length in (0..file.len()).filter(|&length| length != header) {
        assert!(walk::live_files(&file[..length], drop).is_err(), "cut at {length}");
    }
}

#[test]
fn skipping_metrics_gives_the_same_live_files_of_mutated_manifests() {
    let source = full_manifest(|id| id.into());
    let source = Container::parse(&source, &[]).unwrap();
    let schema = std::str::from_utf8(source.metadata("avro.schema").unwrap()).unwrap();
    let record = raw_records(&source).concat();
    let mut rng = fastrand::Rng::with_seed(1);
    let mut readable = 0;
    for codec in Codec::ALL {
        let mut writer = Writer::new(schema, codec, &[]);
        writer.block(1, &record).unwrap();
        let whole = writer.finish();
        for _ in 0..250 {
            let mut file = whole.clone();
            let reach = if rng.bool() { record.len() } else { file.len() };
            file[whole.len() - rng.usize(1..=reach)] = rng.u8(..);
            let mut fast = Vec::new();
            let outcome = walk::live_files(&file, |file| fast.push(file.path));
            let full =
                Manifest::parse(&file).and_then(|m| m.entries(Columns::All).collect::<Result<Vec<_>>>());
            if let Ok(entries) = full {
                let live = entries.into_iter().filter(|entry| entry.status.is_live());
                assert_eq!((outcome, fast), (Ok(()), live.map(|entry| entry.file.path).collect()));
                readable += 1;
            }
        }
    }
    assert!(readable > 0);
}

#[test]
fn broken_encodings_are_named() {
    let cases: [(&str, usize, &[u8], &str); 6] = [
        (r#""long""#, 1, &[0xff; 11], "more than 64 bits"),
        (r#""long""#, 1, &[1, 1], "bytes after its last record"),
        (r#""long""#, 2, &[1], "ends too early"),
        (r#""bytes""#, 1, &[1], "negative"),
        (r#"["null","long"]"#, 1, &[4], "no such branch"),
        (r#"{"type":"record","name":"r","fields":[{"name":"r","type":"r"}]}"#, 0, &[], "recursive"),
    ];
    for (schema, count, block, cause) in cases {
        let message = refusal(schema, Codec::Null, count, block);
        assert!(message.contains(cause), "{message}");
    }
    assert!(refusal(r#""long""#, Codec::Snappy, 1, &[1, 0, 2, 0, 0, 0, 0]).contains("checksum"));
    assert!(refusal(r#""long""#, Codec::Deflate, 1, &[]).contains("ends too early"));
    assert_eq!(walk(b"PAR1"), Err(Error::NotAvro));
    let bzip2 = Writer::new(r#""long""#, Codec::Null, &[("avro.codec", "bzip2")]).finish();
    assert_eq!(walk(&bzip2), Err(Error::UnsupportedCodec("bzip2".into())));
}

#[test]
fn values_that_take_no_bytes_cannot_make_endless_work() {
    assert!(refusal(r#""null""#, Codec::Null, 1 << 40, &[]).contains("records in an Avro file"));
    assert!(refusal(r#""null""#, Codec::Null, 1 << 20, &[]).contains("values for each byte"));
    let nulls = r#"{"type":"array","items":"null"}"#;
    assert!(refusal(nulls, Codec::Null, 1, &long(i64::MAX)).contains("items in an Avro array"));
    assert!(refusal(nulls, Codec::Null, 1, &long(100_000)).contains("values for each byte"));

    // Each type holds the one before it twice.
    let doubling = |levels: usize| {
        let mut types = vec![r#"{"type":"record","name":"t0","fields":[]}"#.to_owned()];
        types.extend((0..levels).map(|i| {
            format!(
                r#"{{"type":"record","name":"t{}","fields":[{{"type":"t{i}"}},{{"type":"t{i}"}}]}}"#,
                i + 1
            )
        }));
        refusal(&format!("[{}]", types.join(",")), Codec::Null, 1, &long(levels as i64))
    };
    assert!(doubling(30).contains("values for each byte"));
    assert!(doubling(5000).contains("levels of nesting"));
}

#[test]
fn inflation_is_bounded() {
    let mebibyte = zstd::bulk::compress(&[0; 1 << 20], 1).unwrap();
    let bomb = mebibyte.repeat((limits::BLOCK_BYTES >> 20) + 1);
    assert!(refusal(r#""long""#, Codec::Zstandard, 1, &bomb).contains("bytes in an Avro block"));
    let claims_a_gibibyte = [0x80, 0x80, 0x80, 0x80, 0x04, 0, 0, 0, 0];
    assert!(refusal(r#""long""#, Codec::Snappy, 1, &claims_a_gibibyte).contains("bytes in an Avro block"));
}
