use std::collections::BTreeMap;
use std::fs;

use floeberg_rewrite::Prefix;
use manifest::avro::Codec;
use manifest::{Columns, Manifest, ManifestContent, Status, read_list};
use serde_json::{Value, json};

use crate::fixture::{Options, PATH_COLUMN, Table, document, files};

fn random_prefix(random: &mut fastrand::Rng) -> String {
    let scheme =
        random.choice(["ofs://om:9862", "s3://b", "hdfs://nn", "file://", "abfss://c@a", ""]).unwrap();
    let segment = |_| {
        format!("/{}", random.choice(["t", "é \"q\\", "a+b%20", "x"]).unwrap().repeat(random.usize(1..40)))
    };
    scheme.to_owned() + &(0..3).map(segment).collect::<String>()
}

fn random_table(random: &mut fastrand::Rng) -> Table {
    let mut table = Table::new(&random_prefix(random));
    table.codec = random.choice(Codec::ALL).unwrap();
    for step in 0..random.usize(1..6) {
        let key = format!("data/{step}");
        match random.choice(["AVRO", "PUFFIN", "data"]).unwrap() {
            "data" => table.append(&[&key]),
            format => table.delete(
                format,
                random.choice([Status::Added, Status::Deleted]).unwrap(),
                &key,
                usize::MAX,
            ),
        }
    }
    let statistics = json!([{"statistics-path": table.path("metadata/stats"), "file-size-in-bytes": 1}]);
    let properties =
        json!({"write.data.path": table.path("data/"), "write.metadata.path": table.path("metadata")});
    table.publish(
        &json!({"statistics": statistics, "partition-statistics": statistics, "properties": properties}),
    );
    table
}

/// Every path is under `prefix`, and every recorded size is true.
fn assert_true(files: &BTreeMap<String, Vec<u8>>, prefix: &str, version: i64) {
    let prefix: Prefix = prefix.parse().unwrap();
    let file = |path: &str| &files[prefix.key(path).unwrap()];
    let json: Value = serde_json::from_slice(&files[&document(version)]).unwrap();
    assert_eq!(json["properties"]["write.data.path"], prefix.join("data/"));
    assert_eq!(json["partition-statistics"][0]["statistics-path"], prefix.join("metadata/stats"));
    for snapshot in json["snapshots"].as_array().unwrap() {
        let mut total = 0;
        for listed in read_list(file(snapshot["manifest-list"].as_str().unwrap())).unwrap() {
            assert_eq!(listed.length, file(&listed.path).len() as i64);
            for entry in
                Manifest::parse(file(&listed.path)).unwrap().entries(Columns::All).map(Result::unwrap)
            {
                prefix.key(&entry.file.path).unwrap();
                if listed.content == ManifestContent::Deletes && entry.status.is_live() {
                    let (bytes, target) = (file(&entry.file.path), entry.file.referenced_data_file.unwrap());
                    prefix.key(&target).unwrap();
                    assert_eq!(entry.file.size, bytes.len() as i64);
                    assert_eq!(entry.file.metrics.upper_bounds.get(PATH_COLUMN).unwrap(), target.as_bytes());
                    total += if entry.file.format == "AVRO" { bytes.len() } else { 0 };
                }
            }
        }
        assert_eq!(snapshot["summary"]["total-files-size"], total.to_string());
    }
}

#[test]
fn there_and_back_gives_the_same_bytes() {
    for seed in 0..24 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (mut table, elsewhere) = (random_table(&mut random), random_prefix(&mut random));
        let original = files(&table.folder());
        table.stage(&format!("{elsewhere}/"), Options::default()).unwrap();
        assert_eq!(files(&table.folder()), original, "seed {seed}");
        assert_true(&files(&table.staging()), &elsewhere, table.version);

        fs::remove_dir_all(table.folder()).unwrap();
        fs::rename(table.staging(), table.folder()).unwrap();
        let home = std::mem::replace(&mut table.prefix, elsewhere);
        table.stage(&home, Options::default()).unwrap();
        assert_eq!(files(&table.staging()), original, "seed {seed}");
    }
}

#[test]
fn prefixes_match_on_whole_segments() {
    let key = |prefix: &str, path: &'static str| prefix.parse::<Prefix>().unwrap().key(path).ok();
    assert_eq!(key("s3://b/t/", "s3a://b/t/x..y/..z"), Some("x..y/..z"));
    assert_eq!(key("file:///a/t", "file:/a/t/x"), Some("x"));
    assert_eq!(key("file:/a/t", "/a/t"), Some(""));
    assert_eq!(key("/", "/a/k=1:2"), Some("a/k=1:2"));
    for path in ["s3://b/t2/x", "gs://b/t/x", "s3://b/t/../u/x", "s3://b", "/b/t/x"] {
        assert_eq!(key("s3://b/t", path), None, "{path}");
    }
    assert!("s3://".parse::<Prefix>().is_err());
}

#[test]
fn bounds_go_that_were_cut_within_the_prefix_or_spell_it_in_two_ways() {
    let cut = ["s3://old/a/long/"; 2];
    for bounds in [cut, ["s3://old/a/long/prefix/data/9", "s3a://old/a/long/prefix/data/0"]] {
        let mut table = Table::new("s3://old/a/long/prefix");
        table.delete_between("AVRO", Status::Added, &table.path("data/9"), bounds.map(str::as_bytes));
        table.stage("s3://b", Options::default()).unwrap();
        let manifest = &files(&table.staging())["metadata/m1.avro"];
        let entry = Manifest::parse(manifest).unwrap().entries(Columns::All).next().unwrap().unwrap();
        assert_eq!(entry.file.metrics, Default::default());
    }
}

#[test]
fn a_v1_snapshot_may_name_its_manifests() {
    let mut table = Table::new("hdfs://nn/t");
    table.append(&["data/a,b"]);
    table.snapshots = vec![json!({"snapshot-id": 1, "manifests": [table.path("metadata/m1.avro")]})];
    table.publish(&json!({"format-version": 1}));
    let counts = table.stage("s3://b", Options::default()).unwrap().counts;
    assert_eq!((counts.manifest_lists, counts.manifests, counts.data_files), (0, 1, 1));
    let json: Value = serde_json::from_slice(&files(&table.staging())[&document(2)]).unwrap();
    assert_eq!(json["snapshots"][0]["manifests"], json!(["s3://b/metadata/m1.avro"]));
    let plan = fs::read_to_string(table.staging().join("file-list")).unwrap();
    assert!(plan.contains("/table/data/a,b\",\"s3://b/data/a,b\"\n"), "{plan}");
}
