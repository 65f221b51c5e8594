use fastrand::Rng;
use serde_json::value::RawValue;

use super::*;
use crate::value::{read_literal, to_json};

fn value(kind: &PrimitiveType, json: &str) -> Value {
    read_literal(kind, &RawValue::from_string(json.into()).unwrap()).unwrap().unwrap()
}

#[test]
fn hashes_are_those_of_the_table_spec() {
    for (kind, json, expected) in [
        ("int", "34", 2017239379),
        ("long", "34", 2017239379),
        ("decimal(9,2)", r#""14.20""#, -500754589),
        ("date", r#""2017-11-16""#, -653330422),
        ("time", r#""22:31:08""#, -662762989),
        ("timestamp", r#""2017-11-16T22:31:08""#, -2047944441),
        ("timestamptz", r#""2017-11-16T14:31:08.000001-08:00""#, -1207196810),
        ("timestamp_ns", r#""2017-11-16T22:31:08.000001001""#, -1207196810),
        ("string", r#""iceberg""#, 1210000089),
        ("uuid", r#""f79c3e09-677c-4bbd-a479-3f349cb785e7""#, 1488055340),
        ("binary", r#""00010203""#, -188683207),
    ] {
        let kind = kind.parse().unwrap();
        assert_eq!(hash(&kind, &value(&kind, json)).map(u32::cast_signed), Some(expected), "{kind}");
    }
}

#[test]
fn transforms_round_down_and_their_results_have_icebergs_json_form() {
    for (transform, kind, json, expected) in [
        ("truncate[10]", "int", "-1", "-10"),
        ("truncate[50]", "decimal(9,2)", r#""10.65""#, r#""10.50""#),
        ("truncate[50]", "decimal(9,2)", "-0.01", r#""-0.50""#),
        ("truncate[2]", "string", r#""é😀x""#, r#""é😀""#),
        ("truncate[2]", "binary", r#""c3a9ff""#, r#""C3A9""#),
        ("year", "date", r#""1969-12-31""#, "-1"),
        ("month", "timestamp", r#""1969-12-31T23:59:59.999999""#, "-1"),
        ("month", "timestamptz", r#""2024-03-01T00:30:00+01:00""#, "649"),
        ("day", "timestamp_ns", r#""1969-12-31T23:59:59.999999999""#, r#""1969-12-31""#),
        ("day", "timestamptz", r#""9999-12-31T23:59:59Z""#, r#""9999-12-31""#),
        ("hour", "timestamp", "-1", "-1"),
        ("identity", "time", r#""01:02:03""#, r#""01:02:03.000000""#),
        ("identity", "timestamptz", "1", r#""1970-01-01T00:00:00.000001+00:00""#),
        ("identity", "timestamp_ns", r#""2001-02-03""#, r#""2001-02-03T00:00:00.000000000""#),
        ("identity", "decimal(38,0)", r#""1.2E+3""#, r#""1200""#),
        ("identity", "float", "0.5", "0.5"),
        ("identity", "double", r#""-Infinity""#, r#""-Infinity""#),
        ("identity", "boolean", "true", "true"),
    ] {
        let (transform, kind) = (transform.parse().unwrap(), kind.parse().unwrap());
        let result = apply(&transform, &kind, &value(&kind, json)).unwrap();
        assert_eq!(
            to_json(&result_type(&transform, &kind), &result).unwrap().to_string(),
            expected,
            "{transform}"
        );
    }
}

#[test]
fn a_truncation_that_wraps_in_writers_is_not_projected() {
    let least = Test::one_of(vec![Value::Integer(i32::MIN.into())]);
    assert_eq!(project(&Transform::Truncate(10), &PrimitiveType::Int, &least), None);
}

fn passes(test: &Test, value: &Value) -> bool {
    let begins = |prefix: &Value| value.bytes().unwrap().starts_with(prefix.bytes().unwrap());
    match test {
        Test::IsNull | Test::IsNan => false,
        Test::NotNull | Test::NotNan => true,
        Test::Less(other) => value < other,
        Test::AtMost(other) => value <= other,
        Test::Greater(other) => value > other,
        Test::AtLeast(other) => value >= other,
        Test::In(others) => others.contains(value),
        Test::NotIn(others) => !others.contains(value),
        Test::StartsWith(prefix) => begins(prefix),
        Test::NotStartsWith(prefix) => !begins(prefix),
    }
}

/// Values crowd around the edges of partitions, where a projection can be off by one.
fn random_value(rng: &mut Rng, kind: &PrimitiveType) -> Value {
    if *kind == PrimitiveType::String {
        let text: String = (0..rng.usize(..5)).map(|_| rng.choice(['a', 'b', 'é', '😀']).unwrap()).collect();
        return Value::Bytes(text.into());
    }
    let per_day = nanos_per_unit(kind).map_or(1, |unit| NANOS_PER_DAY / unit);
    Value::Integer(rng.choice([-365, -31, -3, 0, 3, 31, 365]).unwrap() * per_day + rng.i128(-2..=2))
}

#[test]
fn a_projection_passes_the_partition_of_every_value_that_passes() {
    let mut rng = Rng::with_seed(7);
    let transforms = ["identity", "bucket[3]", "truncate[1]", "truncate[3]", "year", "month", "day", "hour"];
    let kinds = ["int", "decimal(9,2)", "date", "timestamp", "timestamptz_ns", "string"];
    let mut pruned = 0;
    for _ in 0..30_000 {
        let transform: Transform = rng.choice(transforms).unwrap().parse().unwrap();
        let kind: PrimitiveType = rng.choice(kinds).unwrap().parse().unwrap();
        let [row, a, b] = [(); 3].map(|()| random_value(&mut rng, &kind));
        let test = match rng.usize(..if kind == PrimitiveType::String { 8 } else { 6 }) {
            0 => Test::Less(a),
            1 => Test::AtMost(a),
            2 => Test::Greater(a),
            3 => Test::AtLeast(a),
            4 => Test::one_of(vec![a, b]),
            5 => Test::NotIn(vec![a]),
            6 => Test::StartsWith(a),
            _ => Test::NotStartsWith(a),
        };
        if let Some(projected) = project(&transform, &kind, &test).filter(|_| transform.accepts(&kind))
            && !passes(&projected, &apply(&transform, &kind, &row).unwrap())
        {
            assert!(!passes(&test, &row), "{transform} of {kind} {row:?} under {test:?}");
            pruned += 1;
        }
    }
    assert!(pruned > 4000, "only {pruned} were pruned");
}
