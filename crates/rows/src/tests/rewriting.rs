//! Rewrites that do not fit their memory at once.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, Date32Array, StringArray};
use manifest::DataFile;
use serde_json::json;

use super::fixture::{Lake, longs};
use crate::{FaultKind, Rewritten};

fn only_output(lake: &Lake) -> DataFile {
    let mut outputs =
        lake.with_rewriter(|rewriter, inputs| rewriter.rewrite(&inputs, || ())).unwrap().outputs.unwrap();
    assert_eq!(outputs.len(), 1);
    outputs.remove(0)
}

#[test]
fn more_equality_deletes_than_fit_are_applied_in_rounds_and_only_to_older_rows() {
    let mut lake = Lake::new(&[]);
    let data = |keys: std::ops::Range<i64>| lake.data(vec![(1, longs(keys))], None);
    let files = [(data(0..80_000), 1), (lake.keys(5..79_998), 2), (data(10..13), 2), (lake.keys([0, 11]), 3)];
    lake.commit(&files);
    assert_eq!(lake.read(&only_output(&lake)).column(0), &longs([1, 2, 3, 4, 79_998, 79_999, 10, 12]));
}

#[test]
fn a_sort_merges_its_runs_in_several_steps_and_knows_where_each_row_went() {
    let mut lake = Lake::new(&[json!("string")]);
    let field =
        json!({"transform": "identity", "source-id": 1, "direction": "asc", "null-order": "nulls-first"});
    lake.document["sort-orders"] = json!([{"order-id": 1, "fields": [field]}]);
    lake.document["default-sort-order-id"] = 1.into();
    let text = |key: i64| "x".repeat(if key % 1000 == 0 { 300_000 } else { key as usize % 7 });
    let keys = (0..10_007).map(|at| at * 7919 % 10_007);
    let texts: ArrayRef = Arc::new(StringArray::from_iter_values(keys.clone().map(text)));
    let data = lake.data(vec![(1, longs(keys)), (2, texts)], None);
    lake.commit(&[(data.clone(), 1)]);
    let Rewritten { outputs, receipt } = lake.with_rewriter(|it, inputs| it.rewrite(&inputs, || ())).unwrap();
    let rows = lake.read(&outputs.unwrap()[0]);
    assert_eq!(rows.column(0), &longs(0..10_007));
    assert!(rows.column(1).as_string::<i32>().iter().flatten().eq((0..10_007).map(text)));
    assert_eq!(
        lake.files.0.lock().keys().filter(|key| key.starts_with("spill/")).count(),
        1,
        "only the order is left"
    );

    lake.commit(&[(data.clone(), 1), (lake.positions(&data, &[1, 2]), 200)]);
    let moved = lake.with_rewriter(|it, now| receipt.positions(it.table, &now, 101)).unwrap().unwrap();
    assert_eq!(Vec::from_iter(&moved[0].rows), [2 * 7919 % 10_007, 7919]);
}

#[test]
fn columns_that_wait_their_turn_keep_their_rows_and_their_statistics() {
    let mut lake = Lake::new(&vec![json!("long"); 119]);
    let file =
        |first: i64| lake.data((1..=120).map(|id| (id, longs([first + i64::from(id)]))).collect(), None);
    let files: Vec<_> = (0..21).map(|at| (file(1000 * at), 1)).collect();
    lake.commit(&files);
    let output = only_output(&lake);
    assert_eq!(lake.read(&output).column(119), &longs((0..21).map(|at| 1000 * at + 120)));
    assert_eq!(output.metrics.upper_bounds.get(100), Some(&20_100_i64.to_le_bytes().to_vec()));
    assert_eq!(output.metrics.upper_bounds.get(101), None);
}

#[test]
fn every_file_that_cannot_be_rewritten_is_found_in_one_pass() {
    let mut lake = Lake::new(&[json!("timestamp")]);
    let dated = |day: i32| lake.data(vec![(2, Arc::new(Date32Array::from(vec![0, day])))], None);
    let damaged = DataFile { path: lake.put(b"PAR1".into()), ..dated(1) };
    let (far, far_but_deleted) = (dated(i32::MAX), dated(i32::MAX));
    let delete = lake.positions(&far_but_deleted, &[1]);
    lake.commit(&[dated(1), damaged.clone(), far.clone(), far_but_deleted, delete].map(|file| (file, 1)));
    let faults = lake.with_rewriter(|rewriter, inputs| rewriter.faults(&inputs)).unwrap();
    let found: Vec<_> = faults.into_iter().map(|fault| (fault.kind, fault.file.unwrap())).collect();
    assert_eq!(found, [(FaultKind::Damaged, damaged.path), (FaultKind::Unfit, far.path)]);
}
