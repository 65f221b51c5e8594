use std::fmt::Debug;

use floeberg_metadata::{CommitContext, Error, Result, TableMetadata};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use uuid::Uuid;

pub const NOW: i64 = 1_800_000_000_000;
pub const LOCATION: &str = "s3://t--table-s3";
pub const UUID: Uuid = Uuid::from_u128(0xabc);

pub fn at(now_ms: i64) -> CommitContext<'static> {
    CommitContext { now_ms, location: LOCATION, base_metadata_location: Some("s3://t--table-s3/base.json") }
}

/// Reads a request as the server does.
pub fn request<T: DeserializeOwned>(body: &Value) -> Result<T> {
    serde_json::from_str(&body.to_string()).map_err(|error| Error::Invalid(error.to_string()))
}

/// `object` with the members of `more`.
pub fn with(mut object: Value, more: Value) -> Value {
    let Value::Object(more) = more else { panic!("not an object: {more}") };
    object.as_object_mut().unwrap().extend(more);
    object
}

pub fn column(id: i32, name: &str, kind: impl Into<Value>) -> Value {
    json!({"id": id, "name": name, "required": false, "type": kind.into()})
}

pub fn schema_of(fields: &[Value]) -> Value {
    json!({"type": "struct", "schema-id": 0, "fields": fields})
}

pub fn schema() -> Value {
    schema_of(&[column(1, "id", "long"), column(2, "s", "string")])
}

pub fn create(more: Value) -> Result<TableMetadata> {
    TableMetadata::create(&request(&with(json!({"name": "t", "schema": schema()}), more))?, UUID, &at(NOW))
}

pub fn table(version: u8) -> TableMetadata {
    create(json!({"properties": {"format-version": version.to_string()}})).unwrap()
}

/// A table of version 2 with the snapshots 1 to `count` on `main`, each from a commit of its own.
pub fn table_with(count: i64) -> TableMetadata {
    (1..=count).fold(table(2), |base, id| changed(&base, json!([add(id, json!({})), set_ref("main", id)])))
}

/// Adds a snapshot whose sequence number is its id, and whose parent has the id before.
pub fn add(id: i64, more: Value) -> Value {
    let snapshot = json!({
        "snapshot-id": id,
        "parent-snapshot-id": (id > 1).then(|| id - 1),
        "sequence-number": id,
        "timestamp-ms": NOW + id,
        "manifest-list": format!("{LOCATION}/list-{id}.avro"),
        "summary": {"operation": "append"},
    });
    json!({"action": "add-snapshot", "snapshot": with(snapshot, more)})
}

pub fn set_ref(name: &str, id: i64) -> Value {
    json!({"action": "set-snapshot-ref", "ref-name": name, "type": "branch", "snapshot-id": id})
}

pub fn remove(ids: &[i64]) -> Value {
    json!({"action": "remove-snapshots", "snapshot-ids": ids})
}

pub fn set_property(name: &str, value: &str) -> Value {
    json!({"action": "set-properties", "updates": {name: value}})
}

/// Also asserts that whatever is committed can be read again.
pub fn send(base: Option<&TableMetadata>, body: &Value, now_ms: i64) -> Result<Option<TableMetadata>> {
    let next = TableMetadata::commit(base, &request(body)?, &at(now_ms))?;
    if let Some(next) = &next {
        let read = TableMetadata::parse(next.json().clone()).unwrap();
        assert!(read.snapshots().eq(next.snapshots()) && read.schemas().eq(next.schemas()));
    }
    Ok(next)
}

pub fn commit(base: &TableMetadata, updates: Value) -> Result<Option<TableMetadata>> {
    send(
        Some(base),
        &json!({"requirements": [{"type": "assert-table-uuid", "uuid": UUID}], "updates": updates}),
        NOW,
    )
}

#[track_caller]
pub fn changed(base: &TableMetadata, updates: Value) -> TableMetadata {
    commit(base, updates).unwrap().unwrap()
}

pub fn value(metadata: &TableMetadata) -> Value {
    serde_json::from_slice(metadata.json()).unwrap()
}

pub fn parse(document: &Value) -> Result<TableMetadata> {
    TableMetadata::parse(document.to_string().into())
}

#[track_caller]
pub fn assert_invalid<T: Debug>(result: Result<T>, cause: &str) {
    assert!(
        matches!(&result, Err(Error::Invalid(text)) if text.contains(cause)),
        "not {cause:?}: {result:?}"
    );
}

#[track_caller]
pub fn assert_conflict<T: Debug>(result: Result<T>, cause: &str) {
    assert!(
        matches!(&result, Err(Error::Conflict(text)) if text.contains(cause)),
        "not {cause:?}: {result:?}"
    );
}
