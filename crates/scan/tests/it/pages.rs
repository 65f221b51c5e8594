use floeberg_scan::limits::PageSize;
use serde_json::json;

use crate::deletes::{equalities, positions};
use crate::fixture::{File, Table, data, describe};

fn files(prefix: &str, count: i64) -> Vec<File> {
    (0..count).map(|at| data(&format!("{prefix}{at}")).partition(at % 3 * 10)).collect()
}

#[test]
fn a_task_has_the_protocols_form() {
    let table = Table::with(&[data("first").partition(0), data("a").partition(10).ids(11, 12)]);
    let filter = json!({"type": "eq", "term": "id", "value": 11});
    let request = json!({"filter": filter, "stats-fields": ["id"], "select": ["id", "_file"]});
    let column = |value| json!({"keys": [1], "values": [value]});
    let file = json!({
        "content": "data", "file-path": "a", "file-format": "parquet", "spec-id": 1, "partition": [10],
        "file-size-in-bytes": 100, "record-count": 10, "first-row-id": 1010,
        "value-counts": column(json!(10)), "null-value-counts": column(json!(0)), "nan-value-counts": column(json!(0)),
        "lower-bounds": column(json!("0B00000000000000")), "upper-bounds": column(json!("0C00000000000000")),
    });
    let page =
        json!({"delete-files": [], "file-scan-tasks": [{"data-file": file, "residual-filter": filter}]});
    assert_eq!(table.pages(&request.to_string(), PageSize::default()).unwrap(), [page]);
}

#[test]
fn pages_of_any_size_add_up_to_the_same_plan() {
    let mut table = Table::default();
    for prefix in ["a", "b", "c"] {
        table.commit("append", &[&files(prefix, 7), &files(&prefix.repeat(2), 5)]);
        let positions: Vec<_> =
            (0..3).map(|at| positions(&format!("p{prefix}{at}")).partition(at * 10)).collect();
        table.commit("delete", &[&positions, &[equalities(&format!("e{prefix}"))]]);
    }
    let whole = PageSize::default();
    let filter = json!({"type": "gt", "term": "id", "value": 9});
    for request in
        [json!({}), json!({"filter": filter}), json!({"start-snapshot-id": 1, "end-snapshot-id": 6})]
    {
        let row_ids = |pages: &[serde_json::Value]| -> Vec<_> {
            let tasks = pages.iter().flat_map(|page| page["file-scan-tasks"].as_array().unwrap());
            tasks.map(|task| task["data-file"]["first-row-id"].as_i64().unwrap()).collect()
        };
        let expected = table.pages(&request.to_string(), whole).unwrap();
        for size in [
            PageSize { files: 1, ..whole },
            PageSize { files: 5, ..whole },
            PageSize { bytes: 3000, ..whole },
            PageSize { read_bytes: 1, ..whole },
            PageSize { read_bytes: 4000, ..whole },
        ] {
            let pages = table.pages(&request.to_string(), size).unwrap();
            assert!(pages.len() > 1, "{size:?}");
            assert_eq!(describe(&pages), describe(&expected), "{size:?} {request}");
            assert_eq!(row_ids(&pages), row_ids(&expected));
        }
    }
}

#[test]
fn a_file_whose_deletes_fit_no_page_is_refused_and_not_served_without_them() {
    let mut table = Table::with(&[data("a")]);
    table.commit("delete", &[&vec![positions("p"); 100]]);
    let refusal = table.pages("{}", PageSize { bytes: 3000, ..PageSize::default() }).unwrap_err();
    assert!(refusal.to_string().contains("more delete files than fit"));
}

#[test]
fn an_incremental_scan_gives_the_files_that_appends_added() {
    let mut table = Table::with(&[data("a")]);
    table.commit("append", &[&[data("b"), File { status: 0, ..data("merged") }]]);
    table.commit("overwrite", &[&[data("rewritten")], &[positions("p")]]);
    table.commit("append", &[&[data("c")]]);
    let range = |start: i64, end: i64| json!({"start-snapshot-id": start, "end-snapshot-id": end});
    assert_eq!(table.plan(range(1, 4)), "b c");
    assert_eq!(table.plan(range(1, 3)), "b");
    assert_eq!(table.plan(range(4, 4)), "");
    assert!(table.refusal(range(4, 2)).contains("not an ancestor"));
    assert!(table.refusal(range(1, 5)).contains("Cannot find snapshot with ID 5"));
    assert!(table.refusal(json!({"start-snapshot-id": 1})).contains("needs both"));
    assert!(table.refusal(json!({"snapshot-id": 1, "end-snapshot-id": 2})).contains("cannot be given with"));
    table.snapshots.drain(..2);
    assert_eq!(table.plan(range(2, 4)), "c");
    assert!(table.refusal(range(1, 4)).contains("not an ancestor"));
}

#[test]
fn a_snapshot_of_format_v1_may_name_its_manifests_itself() {
    let mut table = Table::default();
    table.commit("append", &[&[data("a"), data("b")], &[data("c"), File { status: 2, ..data("removed") }]]);
    table.snapshots[0] =
        json!({"snapshot-id": 1, "timestamp-ms": 1, "manifests": ["manifest-0", "manifest-1"]});
    for size in
        [PageSize { files: 1, ..PageSize::default() }, PageSize { read_bytes: 1, ..PageSize::default() }]
    {
        assert_eq!(describe(&table.pages("{}", size).unwrap()), "a b c");
    }
}

#[test]
fn a_table_without_snapshots_has_no_tasks() {
    let pages = Table::default().pages("{}", PageSize::default()).unwrap();
    assert_eq!(pages, [json!({"delete-files": [], "file-scan-tasks": []})]);
}

#[test]
fn a_plan_ends_early_only_when_it_surely_has_the_rows_requested() {
    let mut table = Table::with(&[data("a"), data("b")]);
    table.commit("append", &[&[data("c"), data("d")]]);
    for (rows, files) in [(0, "a b c d"), (1, "a"), (10, "a"), (11, "a b"), (21, "a b c"), (99, "a b c d")] {
        assert_eq!(table.plan(json!({"min-rows-requested": rows})), files);
    }
    let opaque = json!({"type": "not-null", "term": "list"});
    for (filter, files) in [(json!(true), "a"), (json!({"type": "true"}), "a"), (opaque, "a b c d")] {
        assert_eq!(table.plan(json!({"min-rows-requested": 1, "filter": filter})), files);
    }
    assert!(table.refusal(json!({"min-rows-requested": -1})).contains("negative"));
    table.commit("delete", &[&[equalities("e")]]);
    assert_eq!(table.plan(json!({"min-rows-requested": 1})), "a-e b-e c-e d-e");
}
