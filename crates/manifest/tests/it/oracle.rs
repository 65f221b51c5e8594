//! Random schemas and values, encoded by `apache-avro` and walked here.

use apache_avro::types::Value;
use fastrand::Rng;
use floeberg_manifest::avro::{Codec, Container, Cursor, Scalar, Schema, Writer, inflates_within};
use floeberg_manifest::{Result, Status, write};
use serde_json::json;

fn random_schema(rng: &mut Rng, depth: u32) -> serde_json::Value {
    let name = format!("n{}", rng.u64(..));
    match rng.u32(..if depth == 0 { 9 } else { 14 }) {
        kind @ 0..7 => json!(["boolean", "int", "long", "float", "double", "bytes", "string"][kind as usize]),
        7 => json!({"type": "fixed", "name": name, "size": rng.usize(..20)}),
        8 => json!({"type": "enum", "name": name, "symbols": ["a", "b"]}),
        9 => json!({"type": "array", "items": random_schema(rng, depth - 1)}),
        10 => json!({"type": "map", "values": random_schema(rng, depth - 1)}),
        11 => match random_schema(rng, depth - 1) {
            union if union.is_array() => union,
            inner => json!(["null", inner]),
        },
        _ => {
            let field = |i| json!({"name": format!("f{i}"), "type": random_schema(rng, depth - 1)});
            json!({"type": "record", "name": name, "fields": (0..depth + 1).map(field).collect::<Vec<_>>()})
        }
    }
}

fn random_value(rng: &mut Rng, schema: &apache_avro::Schema) -> Value {
    use apache_avro::Schema as S;
    let count = rng.usize(..4);
    match schema {
        S::Boolean => Value::Boolean(rng.bool()),
        S::Int => Value::Int(rng.i32(..)),
        S::Long => Value::Long([i64::MIN, i64::MAX, rng.i64(..), rng.i64(-99..99)][count]),
        S::Float => Value::Float(rng.f32()),
        S::Double => Value::Double(rng.f64()),
        S::Bytes => Value::Bytes((0..count).map(|_| rng.u8(..)).collect()),
        S::String => Value::String((0..count).map(|_| rng.char(..)).collect()),
        S::Fixed(fixed) => Value::Fixed(fixed.size, vec![rng.u8(..); fixed.size]),
        S::Enum(_) => Value::Enum(1, "b".into()),
        S::Array(array) => Value::Array((0..count).map(|_| random_value(rng, &array.items)).collect()),
        S::Map(map) => {
            Value::Map((0..count).map(|i| (i.to_string(), random_value(rng, &map.types))).collect())
        }
        S::Union(union) => {
            Value::Union(count as u32 % 2, Box::new(random_value(rng, &union.variants()[count % 2])))
        }
        S::Record(record) => Value::Record(
            record.fields.iter().map(|f| (f.name.clone(), random_value(rng, &f.schema))).collect(),
        ),
        _ => Value::Null,
    }
}

fn expect(cursor: &mut Cursor<'_>, schema: &Schema, value: &Value) -> Result<()> {
    let scalar = match value {
        Value::Union(_, inner) => return expect(cursor, schema, inner),
        Value::Map(_) => return cursor.skip(schema),
        Value::Record(values) => {
            let fields = cursor.record(schema)?;
            assert_eq!(fields.len(), values.len());
            return fields
                .iter()
                .zip(values)
                .try_for_each(|(f, (_, value))| expect(cursor, &f.schema, value));
        }
        Value::Array(values) => {
            let mut rest = values.iter();
            let seen = cursor.items(schema, |c, item| expect(c, item, rest.next().unwrap()).map(Some))?;
            assert_eq!(seen.unwrap().len(), values.len());
            return Ok(());
        }
        Value::Boolean(value) => Scalar::Boolean(*value),
        Value::Int(value) => Scalar::Long((*value).into()),
        Value::Enum(index, _) => Scalar::Long((*index).into()),
        Value::Long(value) => Scalar::Long(*value),
        Value::Float(value) => Scalar::Float(*value),
        Value::Double(value) => Scalar::Double(*value),
        Value::Bytes(value) | Value::Fixed(_, value) => Scalar::Bytes(value),
        Value::String(value) => Scalar::String(value),
        _ => Scalar::Null,
    };
    assert_eq!(cursor.scalar(schema)?, scalar);
    Ok(())
}

fn oracle_values(file: &[u8]) -> Vec<Value> {
    apache_avro::Reader::new(file).unwrap().map(|value| value.unwrap()).collect()
}

/// Every record's bytes, found by skipping it.
pub fn raw_records(container: &Container<'_>) -> Vec<Vec<u8>> {
    let mut records = container.records();
    let raw = |cursor: &mut Cursor<'_>, schema: &Schema| {
        let before = cursor.rest();
        cursor.skip(schema).map(|()| before[..before.len() - cursor.rest().len()].to_vec())
    };
    std::iter::from_fn(|| records.read(raw).unwrap()).collect()
}

#[test]
fn reads_skips_and_copies_what_the_oracle_writes() {
    for seed in 0..200 {
        let rng = &mut Rng::with_seed(seed);
        let fields = json!([{"name": "n", "type": "long"}, {"name": "v", "type": random_schema(rng, 3)}]);
        let schema = apache_avro::Schema::parse(&json!({"type": "record", "name": "top", "fields": fields}));
        let schema = schema.unwrap();
        let values: Vec<_> = (0..rng.usize(1..12)).map(|_| random_value(rng, &schema)).collect();
        let codec =
            [apache_avro::Codec::Null, apache_avro::Codec::Deflate(Default::default())][rng.usize(..2)];
        let mut writer = apache_avro::Writer::with_codec(&schema, Vec::new(), codec);
        for value in &values {
            writer.append_value_ref(value).unwrap();
            if rng.bool() {
                writer.flush().unwrap();
            }
        }
        let file = writer.into_inner().unwrap();

        let container = Container::parse(&file, &[]).unwrap();
        let mut records = container.records();
        for value in &values {
            assert_eq!(
                records.read(|cursor, schema| expect(cursor, schema, value)),
                Ok(Some(())),
                "seed {seed}"
            );
        }
        assert_eq!(records.read(Cursor::skip), Ok(None), "seed {seed}");

        let mut copy = Writer::like(&container);
        copy.block(values.len(), &raw_records(&container).concat()).unwrap();
        let copy = copy.finish();
        assert!(copy.starts_with(container.header()) && file.starts_with(container.header()));
        assert_eq!(oracle_values(&copy), values, "seed {seed}");
    }
}

#[test]
fn the_oracle_reads_the_minimal_files() {
    let paths: Vec<_> = (0..2500).map(|i| format!("s3://b/{i}.parquet")).collect();
    let files: Vec<_> = paths.iter().map(|path| (Status::Added, path.as_str())).collect();
    assert_eq!(oracle_values(&write::manifest(&files, 7)).len(), 2500);
    let rows = oracle_values(&write::list(&[("s3://b/m.avro", 99)], 7));
    let [Value::Record(fields)] = &rows[..] else { panic!("expected one record, got {rows:?}") };
    assert!(fields.contains(&("manifest_length".into(), Value::Long(99))));
    assert!(fields.contains(&("added_snapshot_id".into(), Value::Long(7))));
    assert_eq!(oracle_values(&write::list(&[], 7)), []);
}

#[test]
fn every_codec_returns_blocks_larger_than_its_buffer() {
    let record = [&[0x80, 0x80, 0x10][..], &[7; 1 << 17]].concat();
    for codec in Codec::ALL {
        let mut writer = Writer::new(r#""bytes""#, codec, &[]);
        writer.block(1, &record).unwrap();
        writer.block(0, &[]).unwrap();
        writer.block(1, &[0]).unwrap();
        let file = writer.finish();
        assert!(
            raw_records(&Container::parse(&file, &[]).unwrap()) == [record.clone(), vec![0]],
            "{codec:?}"
        );
    }
}

#[test]
fn no_codec_inflates_past_the_bound_that_is_given_for_it() {
    let zeros = vec![0; 8 << 20];
    for codec in Codec::ALL {
        let mut writer = Writer::new(r#""long""#, codec, &[]);
        writer.block(zeros.len(), &zeros).unwrap();
        let file = writer.finish();
        assert!(!inflates_within(&file, zeros.len() - 1), "{codec:?}");
        assert!(inflates_within(&file, 2 * zeros.len()), "{codec:?}");
    }
    assert!(!inflates_within(b"not Avro", usize::MAX));
}

#[test]
fn follows_named_types_and_sized_array_blocks() {
    let schema = r#"{"type":"record","name":"top","namespace":"a.b","fields":[
        {"name":"x","type":{"type":"fixed","name":"two","size":2}},
        {"name":"y","type":"two"},
        {"name":"z","type":{"type":"array","items":"a.b.two"}}]}"#;
    let record = [1, 2, 3, 4, 1, 4, 5, 6, 2, 7, 8, 0];
    let mut writer = Writer::new(schema, Codec::Null, &[]);
    writer.block(1, &record).unwrap();
    assert_eq!(raw_records(&Container::parse(&writer.finish(), &[]).unwrap()), [record]);
}
