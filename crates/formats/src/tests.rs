use arrow_array::ArrayRef;
use arrow_ipc::reader::StreamReader;
use bytes::Bytes;
use fastrand::Rng;
use metadata::Schema;
use rows::Column;
use serde_json::{Value, json};

use crate::{ErrorKind, Format, Payload, Result, Rows, Rules, Style, show};

const MEMORY: usize = 1 << 20;

fn columns() -> Vec<Column> {
    let list = json!({"type": "list", "element-id": 9, "element-required": false, "element": "int"});
    let kinds = ["long", "double", "decimal(9, 2)", "string", "date", "boolean"].map(Value::from);
    let fields = (kinds.into_iter().chain([list]).zip('a'..).zip(1..))
        .map(|((kind, name), id)| json!({"id": id, "name": name, "type": kind, "required": false}));
    let schema = json!({"type": "struct", "schema-id": 0, "fields": Vec::from_iter(fields)});
    Column::all(&serde_json::from_str::<Schema>(&schema.to_string()).unwrap()).unwrap()
}

fn random_rows(rng: &mut Rng) -> Vec<Value> {
    let row = |_| {
        let text = String::from_iter(
            (0..rng.usize(0..6)).filter_map(|_| rng.choice(['"', ',', ';', '\n', 'é', ' '])),
        );
        let values = [
            json!(rng.i64(..)),
            json!(f64::from(rng.i32(..)) / 64.0),
            json!(format!("{}.{:02}", rng.u32(..10_000_000), rng.u8(..100))),
            json!(format!("x{text}x")),
            json!(format!("{}-{:02}-{:02}", rng.u16(1000..3000), rng.u8(1..13), rng.u8(1..29))),
            json!(rng.bool()),
            json!(Vec::from_iter((0..rng.usize(0..3)).map(|_| rng.bool().then(|| rng.i32(..))))),
        ];
        let named = values.into_iter().zip('a'..);
        named
            .map(|(value, name)| (name, if name > 'a' && rng.u8(..5) == 0 { Value::Null } else { value }))
            .collect()
    };
    (0..5).map(row).collect()
}

fn json_lines(rows: &[Value]) -> Vec<u8> {
    String::from_iter(rows.iter().map(|row| format!("{row}\n"))).into()
}

fn packed(format: Format, body: &[u8], max_bytes: usize) -> Result<Vec<u8>> {
    let columns = columns();
    let mut rows =
        Rows::new(Rules { columns: &columns, key: &[], is_lenient: false, max_rows: 100, max_bytes });
    Payload { format, body: Bytes::copy_from_slice(body), is_gzipped: false }.read(MEMORY, &mut rows)?;
    Ok(rows.take()?.unwrap_or_default())
}

fn shown(format: Format, body: &[u8], style: Style) -> String {
    let stream = packed(format, body, MEMORY).unwrap();
    let batches = StreamReader::try_new(&stream[..], None).unwrap().map(|it| it.unwrap().columns().to_vec());
    show(&columns(), &batches.collect::<Vec<Vec<ArrayRef>>>(), style).unwrap()
}

/// The same rows in each format that this crate also writes.
fn encodings(rows: &[Value]) -> [(Format, Vec<u8>); 3] {
    let json = json_lines(rows);
    let (csv, arrow) = (shown(Format::Json, &json, Style::Csv), packed(Format::Json, &json, MEMORY).unwrap());
    [(Format::Json, json), (Format::Csv, csv.into()), (Format::Arrow, arrow)]
}

#[test]
fn rows_come_back_as_they_were_sent() {
    for seed in 0..200 {
        let rows = random_rows(&mut Rng::with_seed(seed));
        for (format, body) in encodings(&rows) {
            let text = shown(format, &body, Style::Json);
            let found: Vec<Value> = text.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
            assert_eq!(found, rows, "seed {seed}, {format:?}");
        }
    }
}

#[test]
fn a_damaged_body_is_refused_or_gives_whole_rows() {
    let mut refused = 0;
    for seed in 0..1000 {
        let rng = &mut Rng::with_seed(seed);
        for (format, mut body) in encodings(&random_rows(rng)) {
            let at = rng.usize(..body.len());
            body[at] = rng.u8(..);
            body.truncate(if rng.u8(..4) == 0 { at + 1 } else { body.len() });
            match packed(format, &body, MEMORY) {
                Ok(stream) => {
                    assert!(stream.is_empty() || rows::Packed::parse(stream.into()).is_ok(), "seed {seed}")
                }
                Err(_) => refused += 1,
            }
        }
    }
    assert!(refused > 1000, "{refused}");
}

#[test]
fn rows_stay_within_their_allowance() {
    let body = json_lines(&vec![json!({"d": "x".repeat(100)}); 50]);
    assert_eq!(packed(Format::Json, &body, 1000).unwrap_err().kind(), ErrorKind::NoRoom);
}
