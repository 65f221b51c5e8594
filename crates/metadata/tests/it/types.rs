//! Types, defaults and the lookup of columns.

use floeberg_metadata::{PrimitiveType, Result, Schema, Transform};
use serde_json::{Value, json};

use crate::support::*;

#[test]
fn names_are_written_in_one_spelling() {
    for (given, written) in
        [("LONG", "long"), ("decimal( 9,2 )", "decimal(9, 2)"), ("fixed[ 16 ]", "fixed[16]")]
    {
        assert_eq!(given.parse::<PrimitiveType>().unwrap().to_string(), written);
    }
    for wrong in ["decimal(39, 0)", "decimal(9)", "fixed[-1]", "geometry()", "geography(a, flat)", "é"] {
        assert!(wrong.parse::<PrimitiveType>().is_err(), "{wrong}");
    }
    assert_eq!("Bucket[16]".parse(), Ok(Transform::Bucket(16)));
    assert_eq!("zorder".parse(), Ok(Transform::Unknown("zorder".into())));
    assert_invalid("truncate[0]".parse::<Transform>(), "must be from 1");
}

#[test]
fn a_default_must_fit_its_type() {
    let read = |kind: &str, default: &Value| -> Result<Schema> {
        request(&schema_of(&[with(column(1, "c", kind), json!({"write-default": default}))]))
    };
    let cases = [
        ("int", json!(i32::MIN), json!(1_i64 << 31)),
        ("double", json!(1), json!("NaN")),
        ("decimal(9, 2)", json!("-14.20"), json!("14.2")),
        ("date", json!("2000-02-29"), json!("1900-02-29")),
        ("date", json!("2023-12-31"), json!("2023-12-32")),
        ("time", json!("23:59"), json!("23:60")),
        ("timestamptz", json!("2017-11-16T22:31:08Z"), json!("2017-11-16T22:31:08+01:00")),
        ("timestamp_ns", json!("2262-04-11T23:47:16.854775807"), json!("2262-04-11T23:47:16.854775808")),
        ("fixed[2]", json!("00ff"), json!("00")),
        ("variant", json!(null), json!("x")),
    ];
    for (kind, good, bad) in cases {
        read(kind, &good).unwrap();
        assert_invalid(read(kind, &bad), "Invalid default value for c");
    }
}

#[test]
fn columns_are_found_by_their_full_names() {
    let point = json!({"type": "struct", "fields": [column(3, "X", "int")]});
    let path = json!({"type": "list", "element-id": 2, "element-required": true, "element": point});
    let schema: Schema = request(&schema_of(&[column(1, "path", path), column(4, "a.b", "int")])).unwrap();
    let id = |name, case_sensitive| schema.field_by_name(name, case_sensitive).map(|field| field.id);
    assert_eq!([id("path.element.X", true), id("path.X", true), id("PATH.x", false)], [Some(3); 3]);
    assert_eq!([id("a.b", true), id("path.x", true), id("pat", true)], [Some(4), None, None]);

    let with_metrics = |name| {
        let property = format!("write.metadata.metrics.column.{name}");
        create(json!({"schema": schema, "properties": {property: "full"}}))
    };
    assert!(["path.element.X", "path.X", "a.b"].into_iter().all(|name| with_metrics(name).is_ok()));
    assert_invalid(with_metrics("path.x"), "could not find column path.x");
}

#[test]
fn ids_and_names_are_unique_and_identifiers_are_required() {
    let read = |schema| request::<Schema>(&schema);
    assert_invalid(
        read(schema_of(&[column(1, "a", "int"), column(1, "b", "int")])),
        "multiple fields with id 1",
    );
    assert_invalid(
        read(schema_of(&[column(1, "a", "int"), column(2, "a", "int")])),
        "multiple fields for name a",
    );
    assert_invalid(read(with(schema(), json!({"identifier-field-ids": [1]}))), "not a required field");
}
