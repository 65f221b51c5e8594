//! The words for a record of the change log, from its JSON. The commands and the console share them.

use serde_json::Value;

/// Who made a change, from the `principal` and the `job` of its record.
pub fn author(record: &Value) -> String {
    match (record["principal"].as_str().map(short), record["job"].as_str()) {
        (Some(principal), Some(job)) => format!("{job} for {principal}"),
        (principal, job) => principal.or(job).unwrap_or_default().into(),
    }
}

/// An ARN of the first account without what all of those have. Any other is left whole.
pub fn short(arn: &str) -> &str {
    let own =
        arn.split_once("::").and_then(|(_, rest)| rest.strip_prefix(crate::FIRST_ACCOUNT)?.strip_prefix(':'));
    own.unwrap_or(arn)
}

/// The details of a record, such as `removed columns: email`.
pub fn describe(record: &Value) -> String {
    let details = record["details"].as_object().into_iter().flatten();
    let phrase = |(name, value): (&String, &Value)| match (name.as_str(), value) {
        ("current-snapshot-id", _) | (_, Value::Bool(false)) => None,
        ("added-snapshots", list) => Some(items(list).iter().map(snapshot).collect::<Vec<_>>().join(", ")),
        ("receipt", receipt) => {
            let [tables, left] = ["tables", "left"].map(|name| items(&receipt[name]));
            let rows = tables.first().and_then(|it| it["rows"].as_u64()).unwrap_or_default();
            Some(format!(
                "erased {}; tables: {}; not reached: {}",
                counted(rows, "row"),
                tables.len(),
                left.len()
            ))
        }
        ("source", arn) => Some(format!("copied from {}", cell(arn))),
        ("rolled-back-from", id) => {
            Some(format!("rolled back from {id} to {}", record["details"]["current-snapshot-id"]))
        }
        (_, Value::Bool(true)) => Some(name.clone()),
        (_, Value::Array(list)) => Some(format!(
            "{}: {}",
            name.replace('-', " "),
            list.iter().map(cell).collect::<Vec<_>>().join(", ")
        )),
        _ => Some(format!(
            "{}: {}",
            name.replace('-', " "),
            value.as_str().map_or_else(|| value.to_string(), Into::into)
        )),
    };
    details.filter_map(phrase).collect::<Vec<_>>().join("; ")
}

fn snapshot(added: &Value) -> String {
    format!("{} {}", cell(&added["operation"]), added["snapshot-id"]).trim_start().into()
}

pub fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// A value without JSON's quotes. A missing one is blank.
pub fn cell(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

/// The items of an array. Anything else has none.
pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}
