//! Requirements, and requests that are refused or change nothing.

use floeberg_metadata::limits::{MAX_DEPTH, MAX_DIGITS, MAX_LAYOUT_UPDATES, MAX_NAME_BYTES};
use floeberg_metadata::{TableChange, TableMetadata, key_in};
use serde_json::{Value, json};

use crate::support::*;

#[test]
fn each_requirement_fails_in_javas_words() {
    let base = table_with(1);
    let check = |requirement: Value| send(Some(&base), &json!({"requirements": [requirement]}), NOW);
    let ids = [
        ("last-assigned-field-id", 2, "last assigned field id"),
        ("current-schema-id", 0, "current schema"),
        ("last-assigned-partition-id", 999, "last assigned partition id"),
        ("default-spec-id", 0, "default partition spec"),
        ("default-sort-order-id", 0, "default sort order"),
    ];
    for (name, id, words) in ids {
        assert!(check(json!({"type": format!("assert-{name}"), name: id})).unwrap().is_none());
        let message = format!("Requirement failed: {words} changed: expected id 7 != {id}");
        assert_conflict(check(json!({"type": format!("assert-{name}"), name: 7})), &message);
    }
    let at = |name: &str, id: Value| {
        check(json!({"type": "assert-ref-snapshot-id", "ref": name, "snapshot-id": id}))
    };
    assert_conflict(at("main", json!(null)), "Requirement failed: branch main was created concurrently");
    assert_conflict(at("main", json!(2)), "Requirement failed: branch main has changed: expected id 2 != 1");
    assert_conflict(at("b", json!(1)), "Requirement failed: branch or tag b is missing, expected 1");
    assert!(at("main", json!(1)).is_ok() && at("b", json!(null)).is_ok() && at("b", json!(-1)).is_ok());
    assert_conflict(check(json!({"type": "assert-table-uuid", "uuid": "x"})), "UUID does not match");
    assert_invalid(check(json!({"type": "assert-view-uuid", "uuid": UUID})), "Unknown table requirement");
}

#[test]
fn updates_that_change_nothing_make_no_document() {
    let updates = json!([
        {"action": "assign-uuid", "uuid": UUID},
        {"action": "upgrade-format-version", "format-version": 2},
        {"action": "set-location", "location": "file:/tmp/elsewhere"},
        {"action": "set-properties", "updates": {"absent": null}},
        {"action": "add-schema", "schema": schema()},
        {"action": "set-current-schema", "schema-id": -1},
        {"action": "remove-snapshot-ref", "ref-name": "absent"},
        {"action": "remove-statistics", "snapshot-id": 1},
        {"action": "remove-encryption-key", "key-id": "absent"},
        set_ref("main", 1),
    ]);
    assert!(commit(&table_with(1), updates).unwrap().is_none());
}

#[test]
fn an_explicit_null_is_left_out() {
    let nulls =
        json!({"summary": {"operation": "append", "a": null}, "schema-id": null, "first-row-id": null});
    let body = json!({"identifier": null, "requirements": null, "updates": [add(1, nulls)]});
    let next = send(Some(&table(2)), &body, NOW).unwrap().unwrap();
    assert!(!str::from_utf8(next.json()).unwrap().contains("null"));
    let created =
        create(json!({"partition-spec": null, "write-order": null, "properties": null, "location": null}));
    assert_eq!(created.unwrap().json(), table(2).json());
}

#[test]
fn a_malformed_update_is_named() {
    let cases = [
        (json!({"action": "add-view-version"}), "Unknown table update: add-view-version"),
        (json!({"action": "assign-uuid", "uuid": uuid::Uuid::nil()}), "Cannot reassign uuid"),
        (json!({"action": "set-properties", "updates": {"a": 1}}), "a: expected a string"),
        (set_property("write.metadata.compression-codec", "zip"), "Invalid codec name: zip"),
        (add(1, json!({"snapshot-id": u64::MAX})), "snapshot-id: expected a 64-bit integer"),
        (add(1, json!({"snapshot-id": -1})), "stands for no snapshot"),
        (add(1, json!({"manifest-list": null})), "Missing field: manifest-list"),
        (set_ref(&"r".repeat(MAX_NAME_BYTES), 1), "ref-name exceeds"),
        (set_property(&"p".repeat(MAX_NAME_BYTES + 1), "v"), "name exceeds"),
    ];
    for (update, cause) in cases {
        assert_invalid(commit(&table(2), json!([update])), cause);
    }
    let choose = json!({"action": "set-current-schema", "schema-id": 0});
    assert_invalid(commit(&table(2), json!(vec![choose; MAX_LAYOUT_UPDATES + 1])), "More than 1000 updates");
}

#[test]
fn writers_are_kept_inside_the_location() {
    for name in
        ["write.data.path", "write.metadata.path", "write.object-storage.path", "write.folder-storage.path"]
    {
        for inside in ["s3://t--table-s3", "s3a://t--table-s3/data/"] {
            changed(&table(2), json!([set_property(name, inside)]));
        }
        for outside in ["s3://t--table-s3x/data", "s3://t--table-s3/../u", "file://t--table-s3", "data", ""] {
            assert_invalid(commit(&table(2), json!([set_property(name, outside)])), name);
            assert_invalid(create(json!({"properties": {name: outside}})), name);
        }
    }
    assert_invalid(table(2).check_placement("s3://u--table-s3"), "Invalid location");
    assert_eq!(key_in(LOCATION, "s3n://t--table-s3/a//b"), Some("a//b"));
    assert_eq!(key_in(LOCATION, "s3://t--table-s3/"), None);
}

#[test]
fn nesting_is_accepted_only_as_far_as_it_can_be_read_again() {
    let nested = |levels| {
        let wrap = |inner, id| json!({"type": "struct", "fields": [column(id, "c", inner)]});
        create(json!({"schema": (1..=levels).fold(json!("int"), wrap)}))
    };
    TableMetadata::parse(nested(39).unwrap().json().clone()).unwrap();
    assert_invalid(nested(40), "levels deep");

    let abyss = format!(r#"{{"x":{}{}}}"#, "[".repeat(100_000), "]".repeat(100_000));
    assert_invalid(TableMetadata::parse(abyss.clone().into()), &format!("more than {MAX_DEPTH} levels"));
    assert!(serde_json::from_str::<TableChange>(&abyss).unwrap_err().to_string().contains("levels deep"));
    let long_number = format!(r#"{{"x":{}}}"#, "1".repeat(MAX_DIGITS + 1));
    assert_invalid(TableMetadata::parse(long_number.into()), "digits");
}
