//! Table and view documents. The first line is a document or a request to create one, and each further line
//! is a commit. Every document that the engine writes must be one that it reads.
#![no_main]

use bytes::Bytes;
use metadata::{CommitContext, TableMetadata, ViewMetadata};
use serde_json::from_slice;
use uuid::Uuid;

const CONTEXT: CommitContext = CommitContext {
    now_ms: 1_700_000_000_000,
    location: "s3://t",
    base_metadata_location: Some("s3://t/0.json"),
};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let lines: Vec<&[u8]> = input.split(|byte| *byte == b'\n').collect();
    table(lines[0], &lines[1..]);
    view(lines[0], &lines[1..]);
});

fn table(first: &[u8], commits: &[&[u8]]) -> Option<()> {
    let mut table = TableMetadata::parse(Bytes::copy_from_slice(first))
        .ok()
        .or_else(|| TableMetadata::create(&from_slice(first).ok()?, Uuid::max(), &CONTEXT).ok())
        .or_else(|| TableMetadata::commit(None, &from_slice(first).ok()?, &CONTEXT).ok()?)?;
    for change in commits.iter().filter_map(|line| from_slice(line).ok()) {
        if let Ok(Some(next)) = TableMetadata::commit(Some(&table), &change, &CONTEXT) {
            table = next;
        }
    }
    let again = TableMetadata::parse(table.json().clone()).unwrap();
    assert!(again.snapshots().map(|it| it.id).eq(table.snapshots().map(|it| it.id)));
    assert_eq!(again.properties(), table.properties());
    TableMetadata::parse(table.json_with_referenced_snapshots()).unwrap();
    Some(())
}

fn view(first: &[u8], commits: &[&[u8]]) -> Option<()> {
    let mut view = ViewMetadata::parse(Bytes::copy_from_slice(first))
        .ok()
        .or_else(|| ViewMetadata::create(&from_slice(first).ok()?, Uuid::max(), &CONTEXT).ok())?;
    for change in commits.iter().filter_map(|line| from_slice(line).ok()) {
        if let Ok(Some(next)) = view.commit(&change, &CONTEXT) {
            view = next;
        }
    }
    assert_eq!(ViewMetadata::parse(view.json().clone()).unwrap().properties(), view.properties());
    Some(())
}
