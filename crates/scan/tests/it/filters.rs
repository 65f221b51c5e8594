use floeberg_scan::limits::{FILTER_BYTES, FILTER_DEPTH, PageSize};
use serde_json::{Value, json};

use crate::fixture::{AT, File, ID, REAL, TEXT, Table, data};

fn is(term: &str, operator: &str, value: impl Into<Value>) -> Value {
    json!({"type": operator, "term": term, "value": value.into()})
}

fn unary(term: &str, operator: &str) -> Value {
    json!({"type": operator, "term": term})
}

fn not(child: Value) -> Value {
    json!({"type": "not", "child": child})
}

fn expect(files: &[File], cases: &[(Value, &str)]) {
    let table = Table::with(files);
    for (filter, expected) in cases {
        assert_eq!(table.plan(json!({"filter": filter})), *expected, "{filter}");
    }
}

#[test]
fn bounds_and_null_counts_prune_and_missing_ones_do_not() {
    let files =
        [data("low").ids(0, 9), data("high").ids(10, 19), data("nulls").counts(ID, 10, 0), data("bare")];
    expect(
        &files,
        &[
            (is("id", "lt", 10), "low bare"),
            (is("id", "lt-eq", 10), "low high bare"),
            (is("id", "gt", 19), "bare"),
            (is("id", "gt-eq", 19), "high bare"),
            (is("id", "eq", 9), "low bare"),
            (is("id", "not-eq", 9), "low high nulls bare"),
            (json!({"type": "in", "term": "id", "values": [20, -1, 15]}), "high bare"),
            (json!({"type": "in", "term": "id", "values": []}), ""),
            (unary("id", "is-null"), "nulls bare"),
            (unary("id", "not-null"), "low high bare"),
            (not(json!({"type": "or", "left": is("id", "lt", 10), "right": false})), "high nulls bare"),
            (not(is("id", "gt-eq", 0)), "nulls bare"),
            (not(not(is("id", "lt", 10))), "low bare"),
            (json!({"type": "false"}), ""),
        ],
    );
}

#[test]
fn nan_passes_no_comparison_and_spoils_bounds() {
    let real =
        |path, lower: f64, upper: f64| data(path).bounds(REAL, lower.to_le_bytes(), upper.to_le_bytes());
    let files = [
        real("zero", -0.0, -0.0).counts(REAL, 0, 0),
        real("some", 1.0, 2.0).counts(REAL, 0, 3),
        real("spoilt", f64::NAN, 2.0),
        data("nans").counts(REAL, 0, 10),
    ];
    expect(
        &files,
        &[
            (unary("real", "is-nan"), "some spoilt nans"),
            (unary("real", "not-nan"), "zero some spoilt"),
            (is("real", "gt", 5), "spoilt"),
            (not(is("real", "lt-eq", 5)), "some spoilt nans"),
            (is("real", "eq", 0.0), "zero spoilt"),
        ],
    );
}

#[test]
fn truncated_text_bounds_keep_what_may_lie_between_them() {
    let text = |path, lower: &[u8], upper: &[u8]| data(path).bounds(TEXT, lower, upper).counts(TEXT, 0, 0);
    let files =
        [text("cut", b"ice", b"icf"), text("half", b"\xc3", b"\xc4"), text("berg", b"berg1", b"berg9")];
    expect(
        &files,
        &[
            (is("text", "eq", "iceberg"), "cut"),
            (is("text", "starts-with", "iceb"), "cut"),
            (is("text", "starts-with", "é"), "half"),
            (is("text", "starts-with", ""), "cut half berg"),
            (is("text", "not-starts-with", "ice"), "cut half berg"),
        ],
    );
}

#[test]
fn bounds_from_before_a_promotion_are_read_as_the_old_type() {
    let narrow = data("old")
        .bounds(ID, (-5_i32).to_le_bytes(), 5_i32.to_le_bytes())
        .bounds(REAL, 0.1_f32.to_le_bytes(), 0.1_f32.to_le_bytes())
        .bounds(AT, 1_i32.to_le_bytes(), 1_i32.to_le_bytes());
    expect(
        &[narrow],
        &[
            (is("id", "eq", -5), "old"),
            (is("id", "gt", 5), ""),
            (is("real", "eq", 0.1), ""),
            (is("real", "eq", json!({"type": "literal", "value": 0.1, "data-type": "float"})), "old"),
            (is("at", "eq", "1970-01-02T00:00:00"), "old"),
            (is("at", "lt", 86_400_000_000_i64), ""),
        ],
    );
}

#[test]
fn both_forms_of_the_protocol_mean_the_same() {
    let by_name = json!({"type": "reference", "name": "id"});
    let function = json!({"catalog": "iceberg_functions", "identifier": ["truncate"]});
    let applied = json!({"type": "apply", "function": function, "arguments": [10, by_name]});
    let literals = json!({"type": "literals", "values": [12], "data-type": "long"});
    let files = [data("low").partition(0), data("high").partition(10)];
    expect(
        &files,
        &[
            (json!({"type": "gt", "left": by_name, "right": 9}), "high"),
            (json!({"type": "lt", "left": 9, "right": {"type": "reference", "id": 1}}), "high"),
            (json!({"type": "gt-eq", "left": {"type": "literal", "value": 9}, "right": by_name}), "low"),
            (json!({"type": "in", "child": by_name, "values": literals}), "high"),
            (json!({"type": "is-null", "child": by_name}), ""),
            (json!({"type": "not-eq", "left": applied, "right": 0}), "high"),
            (
                json!({"type": "eq", "term": {"type": "transform", "transform": "truncate[10]", "term": "id"}, "value": 0}),
                "low",
            ),
            (json!({"type": "eq", "term": {"type": "reference", "term": "id"}, "value": 3}), "low"),
        ],
    );
}

#[test]
fn what_statistics_cannot_judge_keeps_the_file_under_not_too() {
    let id = json!({"type": "reference", "name": "id"});
    let own_function = json!({"type": "apply", "function": "identity", "arguments": [id]});
    for filter in [
        is("id", "eq", 100.5),
        is("list.element", "eq", 100),
        unary("list", "is-null"),
        json!({"type": "lt", "left": id, "right": id}),
        json!({"type": "eq", "left": own_function, "right": 100}),
        json!({"type": "eq", "term": {"type": "transform", "transform": "zorder", "term": "id"}, "value": 100}),
    ] {
        expect(
            &[data("a").ids(0, 0).bounds(6, [0; 8], [0; 8])],
            &[(not(filter.clone()), "a"), (filter, "a")],
        );
    }
}

#[test]
fn a_manifest_outside_the_filter_is_not_opened() {
    let mut table = Table::default();
    table.commit("append", &[&[data("a").partition(0)], &[data("b").partition(10), data("c").partition(20)]]);
    table.files.remove("manifest-0");
    assert_eq!(table.plan(json!({"filter": is("id", "gt", 19)})), "c");
}

#[test]
fn names_are_those_of_the_chosen_schema_and_case() {
    let table = Table::with(&[data("a")]);
    let old = unary("old_text", "not-null");
    assert_eq!(table.plan(json!({"filter": old, "snapshot-id": 1, "use-snapshot-schema": true})), "a");
    assert_eq!(
        table.refusal(json!({"filter": old, "snapshot-id": 1})),
        "Cannot find field 'old_text' in schema 1"
    );
    assert_eq!(table.plan(json!({"filter": is("ID", "eq", 1), "case-sensitive": false})), "a");
    assert!(table.refusal(json!({"filter": is("ID", "eq", 1)})).contains("'ID'"));
}

#[test]
fn a_bad_filter_is_refused_with_its_cause() {
    for (filter, cause) in [
        (is("id", "like", 1), "like is not a predicate"),
        (is("id", "eq", "one"), r#""one" is not a value of type long"#),
        (is("id", "eq", Value::Null), "eq needs a value"),
        (is("real", "eq", "NaN"), "is not a value of type double"),
        (is("id", "starts-with", "1"), "cannot be tested for a prefix"),
        (unary("text", "is-nan"), "cannot be tested for NaN"),
        (json!({"type": "and", "left": true}), "and needs a right"),
        (
            json!({"type": "is-null", "term": {"type": "transform", "transform": "day", "term": "id"}}),
            "day does not take",
        ),
        (json!([true]), "expected a predicate"),
        (is("text", "eq", "x".repeat(FILTER_BYTES)), "longer than"),
    ] {
        let refusal = Table::default().refusal(json!({"filter": filter}));
        assert!(refusal.contains(cause), "{refusal}");
    }
}

#[test]
fn nesting_is_served_up_to_the_limit_and_refused_past_it() {
    let table = Table::with(&[data("a").partition(0)]);
    let nested = |depth: usize| {
        let open: String =
            (0..depth).map(|at| format!(r#"{{"type":"{}","left":"#, ["and", "or"][at % 2])).collect();
        let close = format!(r#","right":{}}}"#, is("id", "eq", 1)).repeat(depth);
        table.pages(&format!(r#"{{"filter":{open}true{close}}}"#), PageSize::default())
    };
    assert_eq!(nested(FILTER_DEPTH - 1).unwrap().len(), 1);
    assert_eq!(table.plan(json!({"filter": is("text", "eq", r#"\"[{"#.repeat(FILTER_DEPTH))})), "a");
    assert!(nested(FILTER_DEPTH).unwrap_err().to_string().contains("nested deeper"));
}
