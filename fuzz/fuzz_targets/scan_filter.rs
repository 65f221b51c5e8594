//! Requests to plan a scan, against a table with a column of each type under each transform that takes it.
#![no_main]

use std::sync::{Arc, LazyLock};

use manifest::{Status, write};
use metadata::{TableMetadata, Transform};
use scan::limits::PageSize;
use scan::{Planner, Position, Request};
use serde_json::json;

const TYPES: &str =
    "boolean int long float double decimal(38,9) date time timestamptz timestamp_ns string uuid binary";
const TRANSFORMS: &str = "identity bucket[7] truncate[3] year month day hour void";

/// The columns are named `a`, `b` and so on, in the order of `TYPES`.
static TABLE: LazyLock<Arc<TableMetadata>> = LazyLock::new(|| {
    let (mut columns, mut partitions) = (Vec::new(), Vec::new());
    for ((kind, name), id) in TYPES.split(' ').zip('a'..).zip(1..) {
        columns.push(json!({"id": id, "name": name, "type": kind, "required": false}));
        let takes = |name: &&str| name.parse::<Transform>().unwrap().accepts(&kind.parse().unwrap());
        for transform in TRANSFORMS.split(' ').filter(takes) {
            partitions.push(
                json!({"name": format!("{name} {transform}"), "transform": transform, "source-id": id}),
            );
        }
    }
    let document = json!({
        "format-version": 1, "table-uuid": uuid::Uuid::max(), "location": "s3://t", "last-updated-ms": 1,
        "last-column-id": 99, "schema": {"type": "struct", "fields": columns}, "partition-spec": partitions,
        "current-snapshot-id": 1, "snapshots": [{"snapshot-id": 1, "timestamp-ms": 1, "manifests": ["m"]}],
    });
    Arc::new(TableMetadata::parse(document.to_string().into()).unwrap())
});

static MANIFEST: LazyLock<Vec<u8>> = LazyLock::new(|| write::manifest(&[(Status::Added, "f")], 1));

libfuzzer_sys::fuzz_target!(|body: &[u8]| {
    let Some(plan) = serde_json::from_slice::<Request>(body).ok().and_then(|it| it.pin(&TABLE).ok()) else {
        return;
    };
    let Ok(mut planner) = Planner::new(TABLE.clone(), plan, Position::default(), PageSize::default()) else {
        return;
    };
    while planner.needs().is_some() {
        planner.feed(&MANIFEST).unwrap();
    }
    serde_json::to_vec(&planner.finish().0).unwrap();
});
