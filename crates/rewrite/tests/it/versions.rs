use manifest::Status;

use crate::fixture::{Options, Table, document, files};

const TO: &str = "s3://bucket/a/much/longer/prefix";

fn three_versions() -> Table {
    let mut table = Table::new("ofs://om/t");
    ["data/a", "data/b", "data/c"].into_iter().for_each(|key| table.append(&[key]));
    table
}

#[test]
fn a_range_stages_what_its_start_lacks_and_agrees_with_a_whole_run() {
    let table = three_versions();
    let range =
        Options { start: Some("v1.metadata.json"), end: Some("v2.metadata.json"), ..Options::default() };
    assert_eq!(table.stage(TO, range).unwrap().metadata_location, format!("{TO}/{}", document(2)));
    assert_eq!(table.planned(TO), ["data/b", "metadata/m2.avro", "metadata/snap2.avro", &document(2)]);
    let part = files(&table.staging());
    table.stage(TO, Options::default()).unwrap();
    let whole = files(&table.staging());
    assert!(part.iter().all(|(key, bytes)| whole[key] == *bytes));

    let backwards = Options { start: range.end, end: range.start, ..range };
    let error = table.stage(TO, backwards).unwrap_err().to_string();
    assert!(error.starts_with("v2.metadata.json is not in the metadata log of"), "{error}");
}

#[test]
fn what_has_expired_is_not_opened_and_what_outlived_it_is_planned() {
    let mut table = three_versions();
    table.manifests.clear();
    table.snapshots.clear();
    table.commit_entries(&[(Status::Existing, "ofs://om/t/data/b"), (Status::Deleted, "ofs://om/t/data/c")]);
    (1..=3).for_each(|n| {
        ["m", "snap"].iter().for_each(|kind| table.remove(&format!("metadata/{kind}{n}.avro")))
    });
    table.remove(&document(2));

    let staged = table.stage(TO, Options::default()).unwrap();
    assert_eq!(staged.missing_documents, [table.path(&document(2))]);
    let reached = ["data/b", "metadata/m4.avro", "metadata/snap4.avro"].map(String::from);
    assert_eq!(table.planned(TO), [&reached[..], &[1, 3, 4].map(document)].concat());

    table.stage(TO, Options { start: Some("v3.metadata.json"), ..Options::default() }).unwrap();
    assert_eq!(table.planned(TO), [&reached[..], &[document(4)]].concat());
}

#[test]
fn manifests_that_only_older_snapshots_name_are_planned_once() {
    let mut table = three_versions();
    table.delete("AVRO", Status::Added, "data/a", usize::MAX);
    table.manifests.drain(1..);
    table.append(&["data/d"]);
    let counts = table.stage(TO, Options::default()).unwrap().counts;
    assert_eq!((counts.manifest_lists, counts.manifests), (5, 5));
    assert_eq!((counts.data_files, counts.position_delete_files), (4, 1));
    assert_eq!(table.planned(TO).len(), 20);
}

#[test]
fn a_dry_run_counts_the_same_and_writes_nothing() {
    let table = three_versions();
    let dry = table.stage(TO, Options { dry_run: true, ..Options::default() }).unwrap();
    assert!(!table.staging().exists() && dry.file_list.is_none());
    assert_eq!((dry.counts.documents, dry.counts.manifests, dry.counts.data_files), (3, 3, 3));
    assert_eq!(table.stage(TO, Options::default()).unwrap().counts, dry.counts);
}
