//! Seeded runs: snapshots against a model, and damaged input.

use std::collections::BTreeMap;

use fastrand::Rng;
use floeberg_metadata::TableMetadata;
use serde_json::{Value, json};

use crate::support::*;

#[test]
fn the_text_of_each_snapshot_follows_it_through_any_commits() {
    for seed in 0..20 {
        let mut rng = Rng::with_seed(seed);
        let (mut metadata, mut model, mut last) = (table(2), BTreeMap::new(), 0);
        for _ in 0..25 {
            let mut updates = vec![set_property("p", &"v".repeat(rng.usize(..50)))];
            for _ in 0..rng.usize(..6) {
                if rng.u8(..3) == 0 {
                    let id = rng.i64(0..=last);
                    model.remove(&id);
                    updates.push(remove(&[id]));
                } else {
                    last += 1;
                    let note: String = std::iter::repeat_with(|| rng.char(..)).take(9).collect();
                    let time = [rng.i64(..), NOW + rng.i64(-70_000..70_000)][rng.usize(..2)];
                    updates.push(add(last, json!({"summary": {"note": note}, "timestamp-ms": time})));
                    updates.push(set_ref("main", last));
                    model.insert(last, note);
                }
            }
            metadata = changed(&metadata, updates.into());
            let notes = metadata
                .snapshots()
                .map(|each| (each.id, metadata.summary(each.id).unwrap()["note"].clone()));
            assert!(notes.eq(model.clone()), "seed {seed}");
            if rng.u8(..8) == 0 {
                metadata = TableMetadata::parse(format!("{:#}", value(&metadata)).into()).unwrap();
            }
        }
    }
}

/// Replaces one value, at any depth, with an awkward one.
fn damage(json: &mut Value, rng: &mut Rng) {
    let inner = match json {
        Value::Array(items) => rng.choice(items.iter_mut()),
        Value::Object(members) => rng.choice(members.values_mut()),
        _ => None,
    };
    match inner {
        Some(inner) if rng.u8(..10) > 0 => damage(inner, rng),
        _ => {
            let awkward =
                json!([null, -1, 0, 1, 3, i32::MAX, i64::MAX, i64::MIN, 1.5, "", "main", [], {}, true]);
            *json = rng.choice(awkward.as_array().unwrap()).unwrap().clone();
        }
    }
}

#[test]
fn whatever_is_accepted_of_damaged_input_can_be_read_again() {
    let field = json!({"name": "p", "source-id": 2, "field-id": 1000, "transform": "identity"});
    let body = json!({"updates": [
        {"action": "upgrade-format-version", "format-version": 3},
        {"action": "add-schema", "schema": schema_of(&[column(2, "s", "string"), column(3, "v", "variant")])},
        {"action": "set-current-schema", "schema-id": -1},
        {"action": "add-spec", "spec": {"fields": [field]}},
        {"action": "set-default-spec", "spec-id": -1},
        add(3, json!({"first-row-id": 0, "added-rows": 2})),
        set_ref("main", 3),
        remove(&[1]),
    ]});
    let inputs = [value(&table_with(2)), body];
    let run = |[base, body]: &[Value; 2]| parse(base).and_then(|base| send(Some(&base), body, NOW));
    assert!(run(&inputs).unwrap().is_some());
    let accepted = (0..3000).filter(|seed| {
        let (mut rng, mut inputs) = (Rng::with_seed(*seed), inputs.clone());
        damage(&mut inputs[rng.usize(..2)], &mut rng);
        run(&inputs).is_ok()
    });
    let accepted = accepted.count();
    assert!(accepted > 100, "only {accepted} got as far as a document");
}

#[test]
fn a_document_that_is_cut_short_is_refused() {
    let text = table_with(1).json().clone();
    assert!((0..text.len()).all(|length| TableMetadata::parse(text.slice(..length)).is_err()));
}
