//! Properties as a person sets them, in a command or in the console. Engines set them unchecked.

use records::log::words::counted;

use super::{ALL, ISOLATION_LEVELS, MAX_SNAPSHOTS, MERGE_APPENDS, PREFIX, Values};

/// What sets a table up for a stream.
pub const STREAMING: [(&str, &str); 5] = [
    (MERGE_APPENDS, "true"),
    (MAX_SNAPSHOTS, "1000"),
    (ISOLATION_LEVELS[0], "snapshot"),
    (ISOLATION_LEVELS[1], "snapshot"),
    (ISOLATION_LEVELS[2], "snapshot"),
];
/// How alike a name must be to one of Floeberg's to be taken for a slip.
const SIMILARITY: f64 = 0.85;
/// What Iceberg shows among the properties, but keeps elsewhere.
const RESERVED: [&str; 6] = [
    "format-version",
    "uuid",
    "current-snapshot-id",
    "current-schema",
    "default-partition-spec",
    "default-sort-order",
];
/// Iceberg's properties with these endings are whole numbers, and upkeep skips a table on which one is not.
const NUMBERS: [&str; 4] = ["-bytes", "-ms", "-snapshots-to-keep", "-row-limit"];
const CODECS: [&str; 7] = ["zstd", "gzip", "snappy", "lz4", "lz4_raw", "brotli", "uncompressed"];

/// Refuses a slip in the name, and a value that the property does not take.
pub fn check(name: &str, value: &str) -> Result<(), String> {
    let wanted = match ALL.iter().find(|(known, _)| *known == name) {
        Some((_, values)) => values.check(value),
        None if ISOLATION_LEVELS.contains(&name)
            && !["snapshot", "serializable"].contains(&&*value.to_lowercase()) =>
        {
            Err("snapshot or serializable".into())
        }
        None if RESERVED.contains(&name) => {
            return Err(format!("{name} is not a property; change it with an engine"));
        }
        None if name == "write.parquet.compression-codec" && !CODECS.contains(&&*value.to_lowercase()) => {
            Err(format!("one of {}", CODECS.join(", ")))
        }
        None if is_iceberg_number(name) => Values::From(0).check(value),
        None => return check_name(name),
    };
    wanted.map_err(|wanted| format!("{name} must be {wanted}"))
}

fn is_iceberg_number(name: &str) -> bool {
    ["write.", "history.", "commit."].iter().any(|it| name.starts_with(it))
        && NUMBERS.iter().any(|it| name.ends_with(it))
}

/// Refuses a name that Floeberg does not have, if it is meant to be one of its own.
pub fn check_name(name: &str) -> Result<(), String> {
    let likeness = |known: &&str| strsim::normalized_damerau_levenshtein(&name.to_lowercase(), known);
    let names = ALL.map(|(known, _)| known);
    if let Some(whole) = names.iter().find(|known| known.strip_prefix(PREFIX) == Some(name)) {
        return Err(format!("there is no property {name}; did you mean {whole}?"));
    }
    match names.iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b))) {
        Some(nearest) if name.starts_with(PREFIX) || likeness(nearest) >= SIMILARITY => {
            Err(format!("Floeberg has no property {name}; did you mean {nearest}?"))
        }
        _ => Ok(()),
    }
}

/// What [`STREAMING`] gives up, on a table whose history is capped at `cap` snapshots.
pub fn cost_of_streaming(cap: Option<&str>) -> Vec<String> {
    let mut costs = vec![
        "Writers no longer notice each other's appends. Two that insert the same missing row both succeed, and a delete \
         or an update does not touch the rows that arrive while it runs."
            .into(),
    ];
    if let Some(cap) = cap.and_then(|cap| cap.trim().parse::<u64>().ok()) {
        let lag = if cap < 480 { counted(cap / 4, "second") } else { counted(cap / 240, "minute") };
        costs.push(format!(
            "Only the last {cap} snapshots are kept, and one an hour before those, which are reached by their ids. At four \
             commits a second, a streaming reader may lag by only {lag}."
        ));
    }
    costs
}
