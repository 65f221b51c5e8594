//! Documents that others wrote, and what becomes of their text.

use bytes::Bytes;
use floeberg_metadata::TableMetadata;
use serde_json::{Value, json};

use crate::support::*;

#[test]
fn unknown_fields_survive_a_commit_at_every_level() {
    let mut document = value(&table_with(1));
    let places = [
        "",
        "/schemas/0",
        "/schemas/0/fields/1",
        "/partition-specs/0",
        "/sort-orders/0",
        "/snapshots/0",
        "/snapshot-log/0",
        "/metadata-log/0",
        "/refs/main",
    ];
    for place in places {
        document.pointer_mut(place).unwrap()["x-new"] = json!({"at": place, "nothing": null});
    }
    let updates = json!([add(2, json!({"x-new": [1.5]})), set_ref("other", 2)]);
    let next = value(&changed(&parse(&document).unwrap(), updates));
    for place in places {
        assert_eq!(next.pointer(place).unwrap()["x-new"], json!({"at": place, "nothing": null}));
    }
    assert_eq!(next["snapshots"][1]["x-new"], json!([1.5]));
}

#[test]
fn an_unknown_number_keeps_every_digit() {
    let member = r#""x":123456789012345678901234567890.10"#;
    let text = value(&table(2)).to_string().replacen('{', &format!("{{{member},"), 1);
    let next = changed(&TableMetadata::parse(text.into()).unwrap(), json!([set_property("a", "b")]));
    assert!(str::from_utf8(next.json()).unwrap().contains(member));
}

#[test]
fn white_space_in_the_base_makes_no_difference() {
    let compact = table_with(5);
    let spaced = TableMetadata::parse(format!(" {:#}\n", value(&compact)).into()).unwrap();
    let updates = json!([add(6, json!({})), remove(&[2])]);
    assert_eq!(value(&changed(&spaced, updates.clone())), value(&changed(&compact, updates)));
}

#[test]
fn a_commit_lets_go_of_the_text_before_it() {
    let text = Bytes::from(table_with(3).json().to_vec());
    let base = TableMetadata::parse(text.clone()).unwrap();
    let next = changed(&base, json!([add(4, json!({}))]));
    assert!(!text.is_unique());
    drop(base);
    assert!(text.is_unique());
    assert_eq!(next.summary(1).unwrap()["operation"], "append");
    assert!(next.heap_size() > next.json().len());
}

#[test]
fn only_named_snapshots_are_referenced() {
    let metadata = changed(&table_with(5), json!([set_ref("old", 2)]));
    let mut expected = value(&metadata);
    expected["snapshots"] = json!([expected["snapshots"][1], expected["snapshots"][4]]);
    let short = metadata.json_with_referenced_snapshots();
    assert_eq!(serde_json::from_slice::<Value>(&short).unwrap(), expected);
    assert_eq!(table(2).json_with_referenced_snapshots(), table(2).json());
}

#[test]
fn old_snapshots_that_no_ref_names_can_be_brief() {
    for version in 1..=3 {
        let mut metadata = table(version);
        for id in 1..=6 {
            let operation =
                ["append", "overwrite", "delete", "replace", "unheard-of", "append"][id as usize - 1];
            let more = json!({
                "summary": {"operation": operation, "total-records": "7"}, "first-row-id": 10 * id, "added-rows": 3,
            });
            let sequence = json!({"sequence-number": if version == 1 { 0 } else { id }});
            metadata = changed(&metadata, json!([add(id, with(more, sequence)), set_ref("main", id)]));
        }
        let metadata = changed(&metadata, json!([set_ref("old", 2), set_ref("main", 3)]));
        let brief = TableMetadata::parse(metadata.json_with_brief_snapshots(1).unwrap()).unwrap();

        assert!(brief.snapshots().eq(metadata.snapshots()));
        let is_whole = |id: &i64| brief.summary(*id) == metadata.summary(*id);
        assert_eq!((1..=6).filter(is_whole).collect::<Vec<_>>(), [2, 3, 5, 6]);
        assert_eq!(value(&brief)["snapshots"][3]["summary"], json!({"operation": "replace"}));
        let rest = |it| with(value(it), json!({"snapshots": []}));
        assert_eq!(rest(&brief), rest(&metadata));
        assert_eq!(metadata.json_with_brief_snapshots(6).unwrap(), metadata.json());
    }
}

#[test]
fn the_oldest_form_of_version_1_is_read_and_brought_up_to_date() {
    let old = json!({
        "format-version": 1, "table-uuid": UUID, "location": LOCATION, "last-updated-ms": NOW, "last-column-id": 2,
        "schema": {"type": "struct", "fields": schema()["fields"]},
        "partition-spec": [{"name": "s", "transform": "identity", "source-id": 2}],
        "current-snapshot-id": 7,
        "snapshots": [{"snapshot-id": 7, "timestamp-ms": NOW, "manifests": ["m.avro"]}],
    });
    let metadata = parse(&old).unwrap();
    assert_eq!(metadata.current_snapshot().unwrap().manifests, ["m.avro"]);

    let next = value(&changed(&metadata, json!([set_property("a", "b")])));
    assert_eq!(next["refs"], json!({"main": {"snapshot-id": 7, "type": "branch"}}));
    assert_eq!((&next["schema"], &next["schemas"][0]), (&schema(), &schema()));
    assert_eq!(next["partition-spec"], next["partition-specs"][0]["fields"]);
    assert_eq!(
        (&next["partition-spec"][0]["field-id"], &next["last-partition-id"]),
        (&json!(1000), &json!(1000))
    );
}

#[test]
fn no_snapshot_is_written_as_the_version_says_and_read_in_every_form() {
    assert_eq!(
        [1, 2, 3].map(|version| value(&table(version))["current-snapshot-id"].clone()),
        [json!(-1), json!(-1), json!(null)]
    );
    for none in [json!(-1), json!(null)] {
        let document = with(value(&table(3)), json!({"current-snapshot-id": none}));
        assert_eq!(parse(&document).unwrap().current_snapshot(), None);
    }
}

#[test]
fn a_document_that_java_could_not_read_is_refused() {
    let good = value(&table_with(2));
    let cases = [
        ("/format-version", json!(4), "Unsupported format version: v4"),
        ("/format-version", json!(3), "next-row-id must exist in format v3"),
        ("/table-uuid", json!("x"), "table-uuid: expected a UUID"),
        ("/properties", json!(null), "null cannot be read by Java"),
        ("/current-schema-id", json!(5), "Cannot find schema"),
        ("/schemas", json!([schema(), schema()]), "More than one schema"),
        ("/default-spec-id", json!(5), "Cannot find partition spec"),
        ("/default-sort-order-id", json!(5), "Cannot find sort order"),
        ("/last-sequence-number", json!(1), "greater than last sequence number"),
        ("/snapshots/0/snapshot-id", json!(2), "More than one snapshot"),
        ("/snapshots/1/parent-snapshot-id", json!(null), "null cannot be read by Java"),
        ("/snapshots/1/summary/operation", json!(1), "expected a string"),
        ("/refs/main/snapshot-id", json!(9), "does not exist"),
        ("/current-snapshot-id", json!(1), "does not match main branch"),
        ("/snapshot-log/1/timestamp-ms", json!(NOW - 61_000), "steps back"),
        ("/snapshot-log/0/timestamp-ms", json!(i64::MIN), "steps back"),
        ("/metadata-log/1/timestamp-ms", json!(NOW + 61_000), "before last metadata log entry"),
    ];
    for (place, wrong, cause) in cases {
        let mut document = good.clone();
        *document.pointer_mut(place).unwrap() = wrong;
        assert_invalid(parse(&document), cause);
    }
    let twice = good.to_string().replacen('{', r#"{"location":"s3://other","#, 1);
    assert_invalid(TableMetadata::parse(twice.into()), "Duplicate field: location");
    assert_invalid(TableMetadata::parse(format!("{good}{{}}").into()), "trailing characters");
    assert_invalid(TableMetadata::parse(Bytes::from_static(b"{\"\xff\":1}")), "Invalid JSON");
}

#[test]
fn a_successor_keeps_the_identity_and_the_counters() {
    let rows = |first: i64| json!({"first-row-id": first, "added-rows": 5});
    let first = changed(&table(3), json!([add(1, rows(0))]));
    let second = value(&changed(&first, json!([add(2, rows(5))])));
    let check = |more| parse(&with(second.clone(), more))?.check_succeeds(&first);
    let only = |snapshot: Value| json!({"snapshots": [with(second["snapshots"][1].clone(), snapshot)]});

    check(json!({})).unwrap();
    assert_invalid(check(json!({"table-uuid": uuid::Uuid::nil()})), "UUID does not match");
    assert_invalid(check(json!({"format-version": 2})), "Cannot downgrade v3 table to v2");
    assert_invalid(
        check(json!({"snapshots": [], "last-sequence-number": 0})),
        "Cannot lower last-sequence-number",
    );
    assert_invalid(check(json!({"snapshots": [], "next-row-id": 4})), "Cannot lower next-row-id");
    assert_invalid(check(json!({"next-row-id": 9})), "ids below 10 are in use");
    assert_invalid(check(only(rows(4))), "behind table next-row-id");
    assert_invalid(check(only(json!({"first-row-id": null}))), "first-row-id is null");
}

#[test]
fn a_document_from_the_future_is_noticed() {
    table(2).check_clock(NOW - 60_000).unwrap();
    assert_invalid(table(2).check_clock(NOW - 60_001), "check the writer's clock");
}
