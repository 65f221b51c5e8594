//! Snapshots, refs and the two logs.

use floeberg_metadata::TableMetadata;
use serde_json::json;

use crate::support::*;

fn logged(metadata: &TableMetadata) -> Vec<(i64, i64)> {
    metadata.snapshot_log().map(|entry| (entry.snapshot_id, entry.timestamp_ms - NOW)).collect()
}

#[test]
fn a_stale_sequence_number_can_be_retried_and_a_replace_needs_none() {
    let base = table_with(3);
    assert_conflict(
        commit(&base, json!([add(4, json!({"sequence-number": 3}))])),
        "older than last sequence number 3",
    );
    let replace = add(4, json!({"sequence-number": 2, "parent-snapshot-id": null}));
    assert_eq!(changed(&base, json!([replace, set_ref("main", 4)])).last_sequence_number(), 3);
    assert_invalid(commit(&base, json!([add(3, json!({}))])), "Snapshot already exists for id: 3");
    assert_invalid(commit(&table(1), json!([add(1, json!({}))])), "Sequence number must be 0 in v1");
}

#[test]
fn a_second_first_insert_without_requirements_is_a_conflict() {
    for parent in [json!(null), json!(-1)] {
        let insert = json!({"updates": [add(7, json!({"parent-snapshot-id": parent})), set_ref("main", 7)]});
        let first = send(Some(&table(2)), &insert, NOW).unwrap().unwrap();
        assert_eq!(value(&first)["snapshots"][0].get("parent-snapshot-id"), None);
        assert_conflict(send(Some(&table_with(1)), &insert, NOW), "created concurrently");
    }
}

#[test]
fn the_log_holds_what_readers_could_see() {
    let updates = json!([
        add(2, json!({})),
        set_ref("main", 2),
        add(3, json!({})),
        set_ref("main", 3),
        set_ref("b", 1)
    ]);
    let skipped = changed(&table_with(1), updates);
    assert_eq!(logged(&skipped), [(1, 1), (3, 3)]);
    let rollback = json!({"updates": [set_ref("main", 1)]});
    assert_eq!(
        logged(&send(Some(&skipped), &rollback, NOW + 500).unwrap().unwrap()),
        [(1, 1), (3, 3), (1, 500)]
    );
}

#[test]
fn removing_a_snapshot_takes_its_refs_its_statistics_and_the_log_up_to_it() {
    let statistics = |id: i64| {
        let file = json!({"snapshot-id": id, "statistics-path": format!("s{id}"), "file-size-in-bytes": 1});
        json!({"action": "set-partition-statistics", "partition-statistics": file})
    };
    let base = changed(&table_with(4), json!([set_ref("old", 2), statistics(2), statistics(3)]));
    let next = changed(&base, json!([remove(&[2, 99])]));
    assert!(next.snapshots().map(|snapshot| snapshot.id).eq([1, 3, 4]));
    assert!(next.refs().keys().eq(["main"]) && next.statistics_paths().eq(["s3"]));
    assert_eq!(logged(&next), [(3, 3), (4, 4)]);

    assert_eq!(changed(&base, json!([remove(&[4])])).current_snapshot(), None);
    assert!(commit(&base, json!([remove(&[99])])).unwrap().is_none());
    assert_invalid(
        commit(&base, json!([remove(&[1]), set_ref("b", 1)])),
        "Cannot set b to unknown snapshot: 1",
    );
}

#[test]
fn each_snapshot_can_be_removed_by_an_update_of_its_own() {
    let base = changed(&table(2), (1..=2000).map(|id| add(id, json!({}))).collect());
    assert_eq!(base.ancestors(2000).count(), 2000);
    let next = changed(&base, (1..=2000).filter(|id| id % 500 != 0).map(|id| remove(&[id])).collect());
    assert!(next.snapshots().map(|snapshot| snapshot.id).eq([500, 1000, 1500, 2000]));
}

#[test]
fn ancestors_end_when_parents_form_a_circle() {
    let circle = changed(&table(2), json!([add(1, json!({"parent-snapshot-id": 2})), add(2, json!({}))]));
    assert!(circle.ancestors(2).map(|snapshot| snapshot.id).eq([2, 1]));
}

#[test]
fn an_implausible_time_is_logged_as_the_servers() {
    let cases =
        [(5_000, 5_000), (-59_000, -59_000), (11_000, 0), (-61_000, 0), (i64::MAX - NOW, 0), (-2 * NOW, 0)];
    for (offset, logged_offset) in cases {
        let next = changed(
            &table_with(1),
            json!([add(2, json!({"timestamp-ms": NOW + offset})), set_ref("main", 2)]),
        );
        assert_eq!(logged(&next)[1], (2, logged_offset));
        assert_eq!((next.snapshot(2).unwrap().timestamp_ms, next.last_updated_ms()), (NOW + offset, NOW));
    }
}

#[test]
fn the_servers_clock_may_step_back() {
    let change = json!({"updates": [set_ref("main", 1)]});
    let next = send(Some(&table_with(2)), &change, NOW - 3_600_000).unwrap().unwrap();
    assert_eq!((next.last_updated_ms(), logged(&next)[2]), (NOW, (1, 0)));
}

#[test]
fn the_metadata_log_keeps_as_many_as_asked() {
    let name = "write.metadata.previous-versions-max";
    let base = table_with(105);
    assert_eq!(base.metadata_log().len(), 100);
    for (limit, length) in [("200", 101), ("3", 3), ("0", 1), ("-5", 1)] {
        assert_eq!(changed(&base, json!([set_property(name, limit)])).metadata_log().len(), length);
    }
    assert_invalid(commit(&base, json!([set_property(name, "many")])), name);
    assert_invalid(create(json!({"properties": {name: "many"}})), name);
    assert_invalid(parse(&with(value(&base), json!({"properties": {name: "many"}}))), name);
}

#[test]
fn row_ids_only_go_up() {
    let rows = |first: i64, added: i64| json!({"first-row-id": first, "added-rows": added});
    let base = changed(&table(3), json!([add(1, rows(0, (1 << 53) + 1))]));
    assert_eq!(base.next_row_id(), (1 << 53) + 1);
    assert_conflict(commit(&base, json!([add(2, rows(1 << 53, 1))])), "behind table next-row-id");
    assert_invalid(commit(&base, json!([add(2, rows(i64::MAX, 1))])), "overflow");
    assert_invalid(commit(&base, json!([add(2, json!({}))])), "first-row-id is null");

    let upgrade = json!({"action": "upgrade-format-version", "format-version": 3});
    assert_eq!(changed(&table(2), json!([add(1, rows(3, 4)), upgrade])).next_row_id(), 7);
}
