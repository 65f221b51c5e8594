//! Bugs are planted in a rewrite and in its commit, and the proofs must refuse each.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::TimestampMicrosecondType as Micros;
use arrow_array::{ArrayRef, Date32Array, RecordBatch, StringArray, UInt32Array, new_null_array};
use arrow_select::concat::concat_batches;
use arrow_select::take::take;
use manifest::DataFile;
use serde_json::json;

use super::fixture::{Lake, Listed, in_partition, longs};
use crate::proof::{Comparison, Opened, Receipt, compare, prove_commit};
use crate::{Error, FaultKind, Input, Result, Rewritten};

const READ_AT: i64 = 101;

/// Two files of five rows, whose dates have since become timestamps; a position delete that is listed in the wrong
/// partition, with bounds that name another file; and an equality delete. Seven rows are left.
fn lake() -> (Lake, Vec<Listed>) {
    let mut lake = Lake::new(&[json!("timestamp"), json!("string")]);
    let [a, b] = [0, 5].map(|first| {
        let days: ArrayRef = Arc::new(Date32Array::from(vec![0, 1, 2_932_896, 3, 4]));
        let texts: ArrayRef =
            Arc::new(StringArray::from(vec![Some("a"), None, Some("c"), Some("d"), Some("e")]));
        lake.data(vec![(1, longs(first..first + 5)), (2, days), (3, texts)], None)
    });
    let mut misfiled = in_partition(1, lake.positions(&a, &[0, 1]));
    let elsewhere = vec![(2_147_483_546, b"s3://t/elsewhere".to_vec())];
    (misfiled.metrics.lower_bounds, misfiled.metrics.upper_bounds) =
        (elsewhere.clone().into(), elsewhere.into());
    let files = vec![(a, 1), (b, 2), (misfiled, 3), (lake.keys([9]), 4)];
    lake.commit(&files);
    (lake, files)
}

fn rewrite(
    lake: &Lake,
    choose: impl Fn(&mut Vec<Input>),
    step: impl FnMut(RecordBatch) -> RecordBatch,
) -> Result<Rewritten> {
    lake.with_rewriter(|rewriter, mut inputs| {
        choose(&mut inputs);
        rewriter.rewrite_through(&inputs, || (), step)
    })
}

#[track_caller]
fn assert_refused<T>(result: Result<T>, because: &str) {
    match result {
        Err(Error::Fault(fault)) if fault.kind == FaultKind::Unproven => {
            assert!(fault.reason.contains(because), "{fault}")
        }
        other => panic!("not refused by the proof: {:?}", other.map(drop)),
    }
}

/// A bug that changes one column of each batch.
fn in_column(at: usize, change: impl Fn(&ArrayRef) -> ArrayRef) -> impl FnMut(RecordBatch) -> RecordBatch {
    move |batch| {
        let mut columns = batch.columns().to_vec();
        columns[at] = change(&columns[at]);
        RecordBatch::try_new(batch.schema(), columns).unwrap()
    }
}

#[test]
fn a_rewrite_without_a_bug_passes() {
    let (lake, _) = lake();
    let [output] = &rewrite(&lake, |_| (), |batch| batch).unwrap().outputs.unwrap()[..] else { panic!() };
    assert_eq!(lake.read(output).column(0), &longs(2..9));
}

#[test]
fn a_dropped_delete_is_refused_and_leaves_no_file() {
    let (lake, files) = lake();
    let stored = lake.files.0.lock().len();
    for ((dropped, _), written) in files[2..].iter().zip([9, 8]) {
        let forget = |inputs: &mut Vec<Input>| {
            inputs.iter_mut().for_each(|it| it.deletes.retain(|it| it.file.path != dropped.path))
        };
        assert_refused(
            rewrite(&lake, forget, |batch| batch),
            &format!("3 are deleted, and {written} were written"),
        );
    }
    assert_eq!(lake.files.0.lock().len(), stored);
}

#[test]
fn a_lost_row_is_refused_also_when_another_is_doubled() {
    let (lake, _) = lake();
    assert_refused(rewrite(&lake, |_| (), |it| it.slice(1, it.num_rows() - 1)), "5 were written");
    let doubled = |it: RecordBatch| {
        concat_batches(&it.schema(), &[it.slice(1, 1), it.slice(1, it.num_rows() - 1)]).unwrap()
    };
    assert_refused(rewrite(&lake, |_| (), doubled), "other values");
}

#[test]
fn a_wrapped_cast_is_refused() {
    let wrapped = |it: &ArrayRef| -> ArrayRef {
        Arc::new(it.as_primitive::<Micros>().unary::<_, Micros>(|micros| micros.wrapping_mul(1000) / 1000))
    };
    assert_refused(rewrite(&lake().0, |_| (), in_column(1, wrapped)), "other values");
}

#[test]
fn a_nulled_column_is_refused() {
    assert_refused(
        rewrite(&lake().0, |_| (), in_column(2, |it| new_null_array(it.data_type(), it.len()))),
        "other values",
    );
}

#[test]
fn values_that_change_rows_are_refused() {
    let reversed =
        |it: &ArrayRef| take(it, &UInt32Array::from_iter_values((0..it.len() as u32).rev()), None).unwrap();
    assert_refused(rewrite(&lake().0, |_| (), in_column(2, reversed)), "other values");
}

fn prove(lake: &Lake, files: &[Listed], receipts: &[&Receipt]) -> Result<()> {
    let (snapshot, metadata) = (lake.snapshot(files), lake.metadata());
    let list = snapshot["manifest-list"].as_str().unwrap();
    prove_commit(&lake.table(&metadata), &Opened::default(), list, READ_AT, receipts)
}

#[test]
fn a_commit_that_only_drops_deletes_may_drop_only_those_that_apply_to_nothing() {
    let (mut lake, files) = lake();
    let without = |at: usize| [&files[..at], &files[at + 1..]].concat();
    assert_refused(prove(&lake, &without(2), &[]), &format!("which applies to {}", files[0].0.path));
    assert_refused(prove(&lake, &without(3), &[]), "which applies to");
    assert_refused(prove(&lake, &without(1), &[]), "loses a data file");
    assert_refused(
        prove(&lake, &[without(1), vec![(files[1].0.clone(), 50)]].concat(), &[]),
        "as no snapshot did",
    );

    let gone = DataFile { path: "s3://t/gone".into(), ..DataFile::default() };
    let unread = DataFile { path: lake.put(b"not Parquet".into()), ..lake.positions(&gone, &[0]) };
    let (dangling, too_old) = ((lake.positions(&gone, &[0]), 5), (lake.keys([0]), 1));
    let kept = [files.clone(), vec![(unread, 5)]].concat();
    lake.commit(&[kept.clone(), vec![dangling, too_old]].concat());
    prove(&lake, &kept, &[]).unwrap();
    assert_refused(prove(&lake, &files, &[]), "could not be opened");
}

#[test]
fn a_commit_of_a_group_needs_the_deletes_that_it_was_proved_with() {
    let (mut lake, files) = lake();
    let Rewritten { outputs, receipt } = rewrite(&lake, |_| (), |batch| batch).unwrap();
    let output = (in_partition(0, outputs.unwrap().remove(0)), READ_AT);
    let only = std::slice::from_ref(&output);
    prove(&lake, only, &[&receipt]).unwrap();
    assert_refused(prove(&lake, &[], &[&receipt]), "does not add");
    assert_refused(
        prove(&lake, &[(in_partition(1, output.0.clone()), READ_AT)], &[&receipt]),
        "another place",
    );

    let by_key = (lake.keys([2]), READ_AT + 1);
    lake.commit(&[files.clone(), vec![by_key.clone()]].concat());
    prove(&lake, &[output.clone(), by_key.clone()], &[&receipt]).unwrap();
    assert_refused(prove(&lake, only, &[&receipt]), "which applies to");
    assert_refused(prove(&lake, &[(output.0.clone(), READ_AT + 1), by_key], &[&receipt]), "another place");

    for fewer in [files[..3].to_vec(), [&files[..2], &files[3..]].concat()] {
        lake.commit(&fewer);
        assert_refused(prove(&lake, only, &[&receipt]), "other deletes");
    }
}

#[test]
fn a_position_delete_that_arrives_meanwhile_must_follow_its_row() {
    let (mut lake, files) = lake();
    let Rewritten { outputs, receipt } = rewrite(&lake, |_| (), |batch| batch).unwrap();
    let output = in_partition(0, outputs.unwrap().remove(0));
    lake.commit(&[files.clone(), vec![(lake.positions(&files[1].0, &[1, 4, 99]), READ_AT + 1)]].concat());
    let with = |rows: &[i64]| [(output.clone(), READ_AT), (lake.positions(&output, rows), READ_AT)];
    prove(&lake, &with(&[4]), &[&receipt]).unwrap();
    for wrong in [&with(&[4])[..1], &with(&[1]), &with(&[4, 5])] {
        assert_refused(prove(&lake, wrong, &[&receipt]), "deletes other rows");
    }
}

#[test]
fn deletes_that_are_resolved_must_all_be_written() {
    let (lake, files) = lake();
    let resolve = |forgets: bool| {
        lake.with_rewriter(|rewriter, mut inputs| {
            inputs.iter_mut().for_each(|input| input.deletes.retain(|it| !forgets || it.sequence != 4));
            rewriter.resolve_deletes(&inputs)
        })
    };
    assert_refused(resolve(true), "other rows of");
    let receipt = resolve(false).unwrap().receipt;
    let with = |rows: &[i64]| [&files[..3], &[(lake.positions(&files[1].0, rows), READ_AT)]].concat();
    prove(&lake, &with(&[4]), &[&receipt]).unwrap();
    assert_refused(prove(&lake, &with(&[3]), &[&receipt]), "deletes other rows");
    assert_refused(prove(&lake, &files[..3], &[&receipt]), "deletes other rows");
}

#[test]
fn a_comparison_counts_the_rows_of_snapshots_that_differ() {
    let (mut lake, files) = lake();
    let output = rewrite(&lake, |_| (), |batch| batch).unwrap().outputs.unwrap().remove(0);
    lake.commit(&[(in_partition(0, output), READ_AT)]);
    lake.commit(&[&files[..2], &files[3..]].concat());
    let metadata = lake.metadata();
    let [first, compacted, revived] = [1, 2, 3].map(|id| metadata.snapshot(id).unwrap());
    let with = |other| compare(&lake.table(&metadata), &Opened::default(), first, other).unwrap();
    assert_eq!(
        [with(compacted), with(revived)],
        [Comparison::Same, Comparison::Changed { before: 7, after: 9 }]
    );
}
