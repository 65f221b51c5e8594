use floeberg_metadata::{Result, ViewMetadata};
use serde_json::{Value, json};

use crate::support::*;

fn version(sql: &str, dialects: &[&str]) -> Value {
    let queries = dialects.iter().map(|dialect| json!({"type": "sql", "sql": sql, "dialect": dialect}));
    json!({
        "version-id": 1, "schema-id": 0, "timestamp-ms": NOW - 5, "summary": {}, "default-namespace": ["n"],
        "representations": Value::from_iter(queries), "x-new": true,
    })
}

fn view() -> ViewMetadata {
    let first = with(version("q1", &["spark"]), json!({"schema-id": 5}));
    let body = json!({"name": "v", "schema": schema(), "view-version": first, "location": "file:/tmp/v"});
    ViewMetadata::create(&request(&body).unwrap(), UUID, &at(NOW)).unwrap()
}

fn update(base: &ViewMetadata, updates: Value) -> Result<Option<ViewMetadata>> {
    base.commit(&request(&json!({"updates": updates}))?, &at(NOW))
}

fn replace(base: &ViewMetadata, sql: &str, dialects: &[&str]) -> Result<Option<ViewMetadata>> {
    let add = json!({"action": "add-view-version", "view-version": version(sql, dialects)});
    update(base, json!([add, {"action": "set-current-view-version", "view-version-id": -1}]))
}

fn document(view: &ViewMetadata) -> Value {
    serde_json::from_slice(view.json()).unwrap()
}

#[test]
fn a_new_view_is_read_back() {
    let read = ViewMetadata::parse(view().json().clone()).unwrap();
    assert_eq!((read.uuid(), read.location(), json!(read.current_schema())), (UUID, LOCATION, schema()));
    assert!(read.current_version().queries().eq([("spark", "q1")]));
    assert_eq!(document(&read)["versions"], json!([version("q1", &["spark"])]));
    assert_eq!(document(&read)["version-log"], json!([{"timestamp-ms": NOW - 5, "version-id": 1}]));

    let dangling = with(document(&read), json!({"current-version-id": 2}));
    assert_invalid(ViewMetadata::parse(dangling.to_string().into()), "Cannot find current version 2");
}

#[test]
fn an_equal_version_keeps_its_id() {
    assert!(replace(&view(), "q1", &["spark"]).unwrap().is_none());
    let second = replace(&view(), "q2", &["spark"]).unwrap().unwrap();
    let back = replace(&second, "q1", &["spark"]).unwrap().unwrap();
    assert_eq!((second.current_version().version_id, back.current_version().version_id), (2, 1));
    assert_eq!(document(&back)["version-log"][2], json!({"timestamp-ms": NOW, "version-id": 1}));
}

#[test]
fn a_dialect_comes_once_and_is_not_lost_by_accident() {
    assert_invalid(replace(&view(), "q2", &["spark", "Spark"]), "multiple queries for dialect spark");
    assert_invalid(replace(&view(), "q2", &["trino"]), "Previous dialects: [spark]\nNew dialects: [trino]");
    let allowing =
        update(&view(), json!([set_property("replace.drop-dialect.allowed", "true")])).unwrap().unwrap();
    assert!(replace(&allowing, "q2", &["trino"]).unwrap().is_some());
}

#[test]
fn old_versions_expire() {
    let last =
        (2..=13).fold(view(), |base, n| replace(&base, &format!("q{n}"), &["spark"]).unwrap().unwrap());
    let lengths =
        |view| ["versions", "version-log"].map(|list| document(view)[list].as_array().unwrap().len());
    assert_eq!(lengths(&last), [10, 10]);
    let limit = |count| update(&last, json!([set_property("version.history.num-entries", count)]));
    assert_eq!(lengths(&limit("1").unwrap().unwrap()), [1, 1]);
    assert_invalid(limit("0"), "must be positive but was 0");
}

#[test]
fn a_view_keeps_its_identity_and_place() {
    let stale = json!({"requirements": [{"type": "assert-view-uuid", "uuid": uuid::Uuid::nil()}]});
    assert_conflict(view().commit(&request(&stale).unwrap(), &at(NOW)), "view UUID does not match");
    assert!(
        update(&view(), json!([{"action": "set-location", "location": "s3://other"}])).unwrap().is_none()
    );
    assert_invalid(
        update(&view(), json!([set_property("write.metadata.path", "s3://other")])),
        "must lie inside",
    );
    assert_invalid(update(&view(), json!([remove(&[1])])), "Unknown view update");
}
