use manifest::{Status, write};
use serde_json::json;

use crate::fixture::{Options, Table, document, files};

const TO: &str = "s3://b/t";

fn table() -> Table {
    let mut table = Table::new("ofs://om/t");
    table.append(&["data/a"]);
    table.delete("AVRO", Status::Added, "data/a", usize::MAX);
    table.delete("PUFFIN", Status::Added, "data/a", usize::MAX);
    table
}

fn failure(table: &Table) -> String {
    let error = table.stage(TO, Options::default()).unwrap_err().to_string();
    for key in ["file-list", &document(table.version)] {
        assert!(!table.staging().join(key).exists(), "{key} is left after: {error}");
    }
    error
}

#[test]
fn a_missing_or_damaged_file_is_named_and_the_run_can_be_repeated() {
    let table = table();
    table.stage(TO, Options::default()).unwrap();
    let (whole, staged) = (files(&table.folder()), files(&table.staging()));
    for (key, bytes) in whole.iter().filter(|(key, _)| !key.ends_with(".json")) {
        table.remove(key);
        assert!(failure(&table).ends_with(&format!("/table/{key} does not exist")), "{key}");
        for length in [0, bytes.len() - 1] {
            table.put(key, &bytes[..length]);
            assert!(failure(&table).contains(&format!("/table/{key}: ")), "{key}");
        }
        table.put(key, bytes);
    }
    table.stage(TO, Options::default()).unwrap();
    assert_eq!(files(&table.staging()), staged);
}

#[test]
fn a_manifest_cut_between_blocks_is_noticed() {
    let table = table();
    table.put("metadata/m1.avro", &write::manifest(&[], 1));
    assert!(failure(&table).ends_with("m1.avro: it is cut short, after 0 of its 1 entries"));
}

#[test]
fn a_list_cut_between_blocks_is_noticed_and_a_wrong_total_alone_is_not() {
    let mut table = Table::new("ofs://om/t");
    ["data/a", "data/b"].into_iter().for_each(|key| table.append(&[key]));
    table.snapshots[1]["parent-snapshot-id"] = 1.into();
    table.snapshots[1]["summary"] =
        json!({"operation": "append", "added-data-files": "1", "total-data-files": "3"});
    table.publish(&json!({}));
    table.stage(TO, Options::default()).unwrap();
    table.put("metadata/snap2.avro", &files(&table.folder())["metadata/snap1.avro"]);
    assert!(failure(&table).ends_with("snap2.avro: it is cut short, after 1 of its snapshot's 3 data files"));
}

#[test]
fn a_missing_data_file_is_named_unless_all_are_missing() {
    let mut table = Table::new("ofs://om/t");
    let keys: Vec<_> = (0..200).map(|it| format!("data/{it}")).collect();
    table.append(&keys.iter().map(String::as_str).collect::<Vec<_>>());
    table.put("metadata/stats", b"x");
    let statistics = json!([{"statistics-path": table.path("metadata/stats"), "file-size-in-bytes": 1}]);
    table.publish(&json!({"statistics": statistics}));
    assert!(!table.stage(TO, Options::default()).unwrap().data_checked);

    let data = [0; write::FILE_ROWS_AND_BYTES as usize];
    table.put("data/199", &data);
    assert!(failure(&table).ends_with("/table/data/0 does not exist"));
    keys.iter().for_each(|key| table.put(key, &data));
    assert!(table.stage(TO, Options::default()).unwrap().data_checked);
    table.put("data/7", b"");
    assert!(failure(&table).contains("/table/data/7: it is cut short, after 0 of its"));
}

#[test]
fn a_path_outside_the_prefix_is_named() {
    for path in ["ofs://om/t2/data/a", "ofs://om/t/../u/a"] {
        let mut table = table();
        table.commit_entries(&[(Status::Added, path)]);
        assert!(failure(&table).ends_with(&format!("m4.avro: the path {path} is outside ofs://om/t")));
    }
}

#[test]
fn orc_deletes_are_refused() {
    let mut table = table();
    table.delete("ORC", Status::Added, "data/a", usize::MAX);
    assert!(failure(&table).contains("data/deletes-4: position deletes in ORC format cannot be rewritten"));
}

#[test]
fn staging_cannot_be_in_the_table() {
    let table = table();
    let (before, link) = (files(&table.folder()), table.home.path().join("link"));
    std::os::unix::fs::symlink(table.folder(), &link).unwrap();
    for staging in
        [table.folder(), table.folder().join("metadata/new"), table.staging().join("../table"), link]
    {
        let error = table.stage(TO, Options { staging: Some(&staging), ..Options::default() }).unwrap_err();
        assert!(error.to_string().ends_with("would write among the table's own files"), "{error}");
    }
    assert_eq!(files(&table.folder()), before);
}
