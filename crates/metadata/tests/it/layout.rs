//! Creating tables, and changing schemas, partition specs and sort orders.

use serde_json::{Value, json};

use crate::support::*;

fn add_schema(fields: &[Value]) -> [Value; 2] {
    [
        json!({"action": "add-schema", "schema": schema_of(fields)}),
        json!({"action": "set-current-schema", "schema-id": -1}),
    ]
}

fn spec(source_id: i32, transform: &str) -> Value {
    json!({"spec-id": 9, "fields": [{"name": "p", "source-id": source_id, "field-id": 1007, "transform": transform}]})
}

fn order(source_id: i32) -> Value {
    let field = json!({"source-id": source_id, "transform": "identity", "direction": "asc", "null-order": "nulls-last"});
    json!({"order-id": 9, "fields": [field]})
}

#[test]
fn create_numbers_everything_anew() {
    let point = json!({"type": "struct", "fields": [column(30, "x", "int")]});
    let created = create(json!({
        "schema": schema_of(&[column(20, "point", point), column(10, "s", "string")]),
        "partition-spec": spec(30, "bucket[4]"),
        "write-order": order(10),
        "location": "file:/tmp/elsewhere",
        "properties": {"format-version": "1", "uuid": "reserved", "owner": "ana"},
    }))
    .unwrap();
    let ids = created.current_schema().all_fields().map(|field| (field.name.as_str(), field.id));
    assert!(ids.eq([("point", 1), ("x", 3), ("s", 2)]));
    let (spec, order) = (created.default_spec(), created.default_sort_order());
    assert_eq!((spec.spec_id, spec.fields[0].source_id, spec.fields[0].field_id), (0, 3, 1000));
    assert_eq!((order.order_id, order.fields[0].source_id), (1, 2));
    assert_eq!((created.format_version(), created.location()), (1, LOCATION));
    assert_eq!(
        json!(created.properties()),
        json!({"owner": "ana", "write.parquet.compression-codec": "zstd"})
    );
}

#[test]
fn the_commit_of_a_staged_table_keeps_its_ids() {
    let [add, set_current] = add_schema(&[column(7, "s", "string")]);
    let body = json!({"requirements": [{"type": "assert-create"}], "updates": [
        {"action": "assign-uuid", "uuid": UUID},
        {"action": "upgrade-format-version", "format-version": 3},
        add,
        {"action": "add-spec", "spec": spec(7, "identity")},
        {"action": "add-sort-order", "sort-order": {"order-id": 0, "fields": []}},
        {"action": "set-location", "location": "s3://elsewhere"},
        set_current,
    ]});
    let created = send(None, &body, NOW).unwrap().unwrap();
    assert_eq!((created.uuid(), created.format_version(), created.location()), (UUID, 3, LOCATION));
    assert_eq!((created.current_schema().fields[0].id, created.default_spec().fields[0].field_id), (7, 1007));
    assert_eq!(created.metadata_log().len(), 0);

    assert_conflict(send(Some(&created), &body, NOW), "Requirement failed: table already exists");
    assert_invalid(send(None, &with(body.clone(), json!({"requirements": []})), NOW), "assert-create");
    assert_invalid(send(None, &with(body, json!({"updates": []})), NOW), "Cannot find schema");
}

#[test]
fn an_equal_schema_keeps_its_id_and_column_ids_are_never_reused() {
    let wide = changed(&table(2), json!(add_schema(&[column(9, "z", "int")])));
    assert_eq!(wide.current_schema().schema_id, 1);
    let back = changed(&wide, json!(add_schema(schema()["fields"].as_array().unwrap())));
    assert_eq!((back.current_schema().schema_id, back.schemas().len()), (0, 2));
    assert_eq!(value(&back)["last-column-id"], 9);
}

#[test]
fn what_new_files_are_written_with_must_fit_the_schema() {
    let partitioned =
        create(json!({"partition-spec": spec(2, "truncate[2]"), "write-order": order(1)})).unwrap();
    let cases = [
        (json!(add_schema(&[column(1, "id", "long")])), "Cannot find source column for partition field"),
        (json!(add_schema(&[column(2, "s", "string")])), "Cannot find source column for sort field"),
        (
            json!([{"action": "add-spec", "spec": spec(2, "day")}]),
            "Invalid source type string for transform: day",
        ),
        (json!([{"action": "set-default-spec", "spec-id": 4}]), "Cannot find partition spec"),
        (json!([{"action": "set-default-spec", "spec-id": -1}]), "no spec has been added"),
        (json!([{"action": "remove-partition-specs", "spec-ids": [0]}]), "Cannot remove the default"),
        (json!([{"action": "remove-schemas", "schema-ids": [0]}]), "Cannot remove the current schema"),
    ];
    for (updates, cause) in cases {
        assert_invalid(commit(&partitioned, updates), cause);
    }
}

#[test]
fn ids_do_not_wrap_around() {
    let mut document = with(value(&table(2)), json!({"current-schema-id": i32::MAX}));
    document["schemas"][0]["schema-id"] = json!(i32::MAX);
    assert_invalid(commit(&parse(&document).unwrap(), json!(add_schema(&[]))), "No id is left");
}

#[test]
fn an_old_spec_only_has_to_stay_readable() {
    let replace_source = |transform, kind: Value| {
        let mut updates = add_schema(&[column(2, "s", kind)]).to_vec();
        updates.push(json!({"action": "add-spec", "spec": {"fields": []}}));
        updates.push(json!({"action": "set-default-spec", "spec-id": -1}));
        commit(&create(json!({"partition-spec": spec(2, transform)})).unwrap(), updates.into())
    };
    replace_source("identity", json!({"type": "struct", "fields": []})).unwrap();
    assert_invalid(replace_source("bucket[2]", json!("double")), "Invalid source type double");
}
