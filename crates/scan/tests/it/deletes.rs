use serde_json::json;

use crate::fixture::{File, ID, PATH, Table, data};

pub fn positions(path: &str) -> File {
    File { content: 1, ..data(path) }
}

pub fn equalities(path: &str) -> File {
    File { content: 2, ..data(path) }
}

fn vector(path: &str, target: &str) -> File {
    File { vector: true, target: Some(target.into()), ..positions(path) }
}

#[test]
fn position_deletes_apply_to_their_own_commit_and_equality_deletes_only_to_earlier_ones() {
    let mut table = Table::with(&[data("before")]);
    table.commit("overwrite", &[&[data("with")], &[positions("p"), equalities("e")]]);
    table.commit("append", &[&[data("after")]]);
    assert_eq!(table.plan(json!({})), "before-e-p with-p after");
    assert_eq!(table.plan(json!({"snapshot-id": 1})), "before");
}

#[test]
fn deletes_stay_in_their_partition_but_for_unpartitioned_equality_deletes() {
    let mut table = Table::default();
    table.commit("append", &[&[data("a").partition(0), data("b").partition(10)], &[data("c")]]);
    let partitioned = [positions("p0").partition(0), equalities("e10").partition(10)];
    table.commit("delete", &[&partitioned, &[equalities("e"), positions("p")]]);
    assert_eq!(table.plan(json!({})), "a-e-p0 b-e-e10 c-e-p");
}

#[test]
fn position_deletes_go_only_to_the_files_that_they_may_name() {
    let mut table = Table::with(&[data("a"), data("b"), data("c")]);
    let named = File { target: Some("c".into()), ..positions("named") };
    let removed = File { status: 2, ..positions("removed") };
    let deletes =
        [positions("one").bounds(PATH, "a", "a"), positions("two").bounds(PATH, "a", "b"), named, removed];
    table.commit("delete", &[&deletes]);
    assert_eq!(table.plan(json!({})), "a-one-two b-two c-named");
}

#[test]
fn a_vector_replaces_position_deletes_and_not_equality_deletes() {
    let mut table = Table::with(&[data("a"), data("b")]);
    table.commit("delete", &[&[positions("p"), equalities("e")]]);
    table.commit("delete", &[&[vector("v", "a"), vector("v", "gone")]]);
    assert_eq!(table.plan(json!({})), "a-e-v b-e-p");
    table.commit("delete", &[&[File { target: None, ..vector("v", "") }]]);
    assert_eq!(table.refusal(json!({})), "a deletion vector in v names no data file");
}

#[test]
fn equality_deletes_are_pruned_by_the_data_files_bounds_and_never_by_the_filter() {
    let with_null = data("null").bounds(ID, 50_i64.to_le_bytes(), 59_i64.to_le_bytes()).counts(ID, 1, 0);
    let mut table = Table::with(&[data("low").ids(0, 9), data("high").ids(20, 29), with_null]);
    table.commit("delete", &[&[equalities("e9").ids(9, 19), equalities("nulls").counts(ID, 10, 0)]]);
    assert_eq!(table.plan(json!({})), "low-e9 high null-nulls");
    assert_eq!(table.plan(json!({"filter": {"type": "eq", "term": "id", "value": 1}})), "low-e9");
}
