use catalog::maintenance::Policy;
use metadata::TableMetadata;
use serde_json::{Value, json};

use super::retention::{Expired, Terms, expired};
use crate::Error;

const DAY: i64 = 86_400_000;
const NOW: i64 = 100 * DAY;

/// `main` is 1 to 6, which are 10, 8, 6, 4, 2 and 0 days old. 7 and 8 fork from 1, and are 9 and 1 days old.
fn table(properties: Value, mut refs: Value) -> TableMetadata {
    let snapshots = [(1, 0, 10), (2, 1, 8), (3, 2, 6), (4, 3, 4), (5, 4, 2), (6, 5, 0), (7, 1, 9), (8, 7, 1)];
    let snapshots = snapshots.map(|(id, parent, days): (i64, i64, i64)| {
        json!({"snapshot-id": id, "parent-snapshot-id": parent, "sequence-number": id,
            "timestamp-ms": NOW - days * DAY, "manifest-list": "s3://t/list"})
    });
    (refs["main"]["snapshot-id"], refs["main"]["type"]) = (6.into(), "branch".into());
    let document = json!({
        "format-version": 2, "table-uuid": uuid::Uuid::max(), "location": "s3://t", "last-sequence-number": 8,
        "last-updated-ms": NOW, "last-column-id": 0, "current-schema-id": 0, "default-spec-id": 0,
        "schemas": [{"type": "struct", "schema-id": 0, "fields": []}], "last-partition-id": 999,
        "partition-specs": [{"spec-id": 0, "fields": []}], "sort-orders": [{"order-id": 0, "fields": []}],
        "default-sort-order-id": 0, "current-snapshot-id": 6, "snapshots": snapshots, "refs": refs,
        "properties": properties,
    });
    TableMetadata::parse(document.to_string().into()).unwrap()
}

fn terms(older_than_ms: Option<u64>) -> Terms {
    Terms { now: NOW, older_than_ms, size_limit: u64::MAX, ..Terms::default() }
}

fn age(days: i64) -> Value {
    json!({"history.expire.max-snapshot-age-ms": (days * DAY).to_string()})
}

fn gone(properties: Value, refs: Value, configured_days: Option<u32>, older_than: Option<u64>) -> Vec<i64> {
    let mut policy = Policy::default();
    policy.snapshot_age_hours = configured_days.map(|days| days * 24);
    expired(&table(properties, refs), &policy, &terms(older_than)).unwrap().snapshots
}

#[test]
fn five_days_are_kept_on_a_branch_or_off_it() {
    let found = expired(&table(json!({}), json!({})), &Policy::default(), &terms(None)).unwrap();
    assert_eq!(found, Expired { refs: vec![], snapshots: vec![1, 2, 3, 7], next_at: Some(NOW + DAY) });
}

#[test]
fn a_setting_beats_the_default_and_the_longer_of_two_wins() {
    assert_eq!(gone(age(3), json!({}), None, None), [1, 2, 3, 4, 7]);
    assert_eq!(gone(json!({}), json!({}), Some(3), None), [1, 2, 3, 4, 7]);
    assert_eq!(gone(age(3), json!({}), Some(7), None), [1, 2, 7]);
    assert_eq!(gone(age(7), json!({}), Some(3), None), [1, 2, 7]);
}

#[test]
fn a_tag_keeps_its_snapshot_and_a_branch_its_own_share() {
    let refs = json!({
        "tag": {"snapshot-id": 2, "type": "tag"},
        "side": {"snapshot-id": 8, "type": "branch", "min-snapshots-to-keep": 2},
    });
    assert_eq!(gone(json!({}), refs, None, Some(0)), [1, 3, 4, 5]);
    let short = json!({"main": {"max-snapshot-age-ms": DAY}});
    assert_eq!(gone(age(30), short, None, None), [1, 2, 3, 4, 5]);
}

#[test]
fn an_age_for_one_run_leaves_the_other_limits_standing() {
    let count = json!({"history.expire.min-snapshots-to-keep": "3"});
    assert_eq!(gone(count, json!({}), Some(30), Some(0)), [1, 2, 3, 7, 8]);
    let long = json!({"main": {"max-snapshot-age-ms": 7 * DAY}});
    assert_eq!(gone(json!({}), long, None, Some(0)), [1, 2, 7, 8]);
}

#[test]
fn refs_lapse_but_never_main() {
    let refs = json!({
        "old": {"snapshot-id": 2, "type": "tag"},
        "own": {"snapshot-id": 1, "type": "tag", "max-ref-age-ms": 11 * DAY},
    });
    let table = table(json!({"history.expire.max-ref-age-ms": "0"}), refs);
    let found = expired(&table, &Policy::default(), &terms(None)).unwrap();
    assert_eq!((found.refs, found.snapshots), (vec!["old".to_owned()], vec![2, 3, 7]));
}

#[test]
fn a_limit_that_is_no_number_expires_nothing() {
    for text in ["30d", "-1", ""] {
        let table = table(json!({"history.expire.max-snapshot-age-ms": text}), json!({}));
        assert!(
            matches!(expired(&table, &Policy::default(), &terms(None)), Err(Error::Skipped(_))),
            "{text}"
        );
    }
}

/// `main` is a chain of snapshots with these summaries and ages in days, numbered from 1.
fn chain(properties: Value, snapshots: &[(Value, i64)]) -> TableMetadata {
    let mut document: Value = serde_json::from_slice(table(properties, json!({})).json()).unwrap();
    let snapshot = |(id, (summary, days)): (i64, &(Value, i64))| {
        json!({"snapshot-id": id, "parent-snapshot-id": id - 1, "sequence-number": 1, "summary": summary,
            "timestamp-ms": NOW - days * DAY, "manifest-list": "s3://t/list"})
    };
    document["snapshots"] = (1..).zip(snapshots).map(snapshot).collect();
    document["current-snapshot-id"] = snapshots.len().into();
    document["refs"]["main"]["snapshot-id"] = snapshots.len().into();
    TableMetadata::parse(document.to_string().into()).unwrap()
}

fn gone_of_chain(properties: Value, snapshots: &[(Value, i64)]) -> Vec<i64> {
    expired(&chain(properties, snapshots), &Policy::default(), &terms(Some(0))).unwrap().snapshots
}

fn flink(job: &str, operator: &str) -> Value {
    json!({"flink.job-id": job, "flink.operator-id": operator, "flink.max-committed-checkpoint-id": "1"})
}

#[test]
fn the_chain_reaches_the_last_snapshot_of_each_operator_of_each_job_for_30_days() {
    let gone = |days| {
        let history = [
            (flink("j", "a"), 40),
            (flink("j", "a"), days),
            (flink("j", "b"), 9),
            (flink("k", "b"), 8),
            (json!({}), 7),
        ];
        gone_of_chain(json!({}), &history)
    };
    assert_eq!((gone(29), gone(30)), (vec![1], vec![1, 2]));
}

#[test]
fn compactions_do_not_push_a_writer_out_of_the_least_number_to_keep() {
    let compaction = json!({"operation": "replace", metadata::COMPACTION_MARK: "3"});
    let history = [(flink("j", "a"), 90), (flink("j", "a"), 90), (compaction.clone(), 90)];
    assert_eq!(gone_of_chain(json!({}), &history), [1]);
    let bounded = json!({"floeberg.history.max-writer-age-ms": DAY.to_string()});
    assert_eq!(gone_of_chain(bounded, &history), [1, 2]);
    assert_eq!(gone_of_chain(json!({}), &[(json!({}), 1), (json!({}), 1), (compaction, 1)]), [1, 2]);
}

#[test]
fn a_writer_holds_at_most_10_000_snapshots() {
    for (later, gone) in [(9_999, 0), (10_000, 10_000)] {
        let mut history = vec![(flink("j", "a"), 1)];
        history.resize(1 + later, (json!({}), 1));
        assert_eq!(gone_of_chain(json!({}), &history).len(), gone);
    }
}

fn capped(cap: u32) -> Value {
    json!({"floeberg.history.max-snapshots": cap.to_string()})
}

#[test]
fn beyond_the_cap_the_first_snapshot_of_each_hour_is_kept_for_the_retention() {
    let history = [9, 9, 2, 2, 2, 1, 1, 0, 0, 0, 0].map(|days| (json!({}), days));
    let gone = |properties| {
        expired(&chain(properties, &history), &Policy::default(), &terms(None)).unwrap().snapshots
    };
    assert_eq!(gone(json!({})), [1, 2]);
    assert_eq!(gone(capped(2)), [1, 2, 4, 5, 7, 9]);
}

#[test]
fn the_cap_does_not_break_the_chain_to_a_writer() {
    let mut history = vec![(json!({}), 0); 6];
    history[2].0 = flink("j", "a");
    assert_eq!(
        expired(&chain(capped(1), &history), &Policy::default(), &terms(None)).unwrap().snapshots,
        [2]
    );
}

#[test]
fn a_document_that_is_nearly_full_loses_its_oldest_snapshots_unless_it_has_a_retention() {
    let gone = |properties, percent: u64| {
        let table = chain(properties, &vec![(json!({}), 0); 1000]);
        let terms = Terms { size_limit: table.json().len() as u64 * 100 / percent, ..terms(None) };
        expired(&table, &Policy::default(), &terms).unwrap().snapshots
    };
    assert_eq!((gone(json!({}), 89), gone(age(30), 99)), (vec![], vec![]));
    let oldest = gone(json!({}), 100);
    assert!((200..210).contains(&oldest.len()) && oldest.iter().copied().eq(1..=oldest.len() as i64));
}

#[test]
fn the_snapshot_before_a_new_compaction_stays_for_a_writer_that_began_from_it() {
    let compaction = json!({"operation": "replace", metadata::COMPACTION_MARK: "3"});
    let table = chain(json!({}), &[(json!({}), 9), (json!({}), 9), (compaction, 0)]);
    let gone = |now| {
        expired(&table, &Policy::default(), &Terms { now, grace_ms: 10, ..terms(None) }).unwrap().snapshots
    };
    assert_eq!((gone(NOW + 9), gone(NOW + 10)), (vec![1], vec![1, 2]));
}
