//! Numbers, times and names, as people read them.

use std::time::Duration;

use catalog::log::words::counted;
use catalog::{Kind, Table, TableName, dotted};
use jiff::Timestamp;
use maud::{Markup, html};
use metadata::Properties;

const BYTE_UNITS: [&str; 7] = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
const COUNT_UNITS: [&str; 7] = ["", "k", "M", "B", "T", "Qa", "Qi"];

/// With a comma before each three digits.
pub(super) fn count(number: u64) -> String {
    let digits = number.to_string();
    let groups: Vec<_> = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).collect();
    groups.join(",")
}

pub(super) fn bytes(number: u64) -> String {
    let (figure, unit) = scaled(number, 1024.0, &BYTE_UNITS);
    format!("{figure} {unit}")
}

pub(super) fn rough_count(number: u64) -> String {
    let (figure, unit) = scaled(number, 1000.0, &COUNT_UNITS);
    figure + unit
}

fn scaled(number: u64, step: f64, units: &[&'static str]) -> (String, &'static str) {
    let (mut value, mut unit) = (number as f64, "");
    for next in units {
        unit = next;
        if value < step {
            break;
        }
        value /= step;
    }
    let figure = format!("{value:.*}", usize::from(value < 100.0));
    (figure.trim_end_matches(".0").into(), unit)
}

/// In UTC. A client may have written any number for a time, and one out of range is shown as it is.
pub(super) fn date(millis: i64, pattern: &str) -> String {
    Timestamp::from_millisecond(millis)
        .map_or_else(|_| millis.to_string(), |it| it.strftime(pattern).to_string())
}

pub(super) fn time(millis: i64) -> Markup {
    html! { time datetime=(date(millis, "%FT%TZ")) { (date(millis, "%F %T UTC")) } }
}

pub(super) fn duration(time: Duration) -> String {
    let units = [(86_400, "day"), (3600, "hour"), (60, "minute")];
    let (size, unit) =
        units.into_iter().find(|(size, _)| time.as_secs() >= 2 * size).unwrap_or((1, "second"));
    counted(time.as_secs() / size, unit)
}

pub(super) fn capital(text: &str) -> String {
    let mut chars = text.chars();
    chars.next().into_iter().flat_map(char::to_uppercase).chain(chars).collect()
}

/// As it is typed.
pub(super) fn name(table: &TableName) -> String {
    dotted::join(table.namespace.0.iter().chain([&table.name]))
}

/// A number in a snapshot's summary, where writers may put anything or nothing.
pub(super) fn figure(summary: &Properties, name: &str) -> Option<u64> {
    summary.get(name)?.parse().ok()
}

/// The rows that a summary records, if the snapshot has no deletes.
pub(super) fn exact_rows(summary: &Properties) -> Option<u64> {
    figure(summary, "total-records").filter(|_| figure(summary, "total-delete-files") == Some(0))
}

/// The rows of a snapshot as they were `counted` or, failing that, what its summary says, which ignores deletes.
pub(super) fn rows(counted: Option<u64>, summary: &Properties) -> String {
    match (counted.or(exact_rows(summary)), figure(summary, "total-records")) {
        (Some(rows), _) => count(rows),
        (None, Some(total)) => format!("at most {}", count(total)),
        (None, None) => "Unknown".into(),
    }
}

/// An ARN without its account.
pub(super) fn principal(arn: &str) -> &str {
    arn.splitn(6, ':').last().unwrap_or(arn).trim_start_matches("assumed-")
}

pub(super) fn kind(table: &Table) -> &'static str {
    match table.kind {
        _ if table.mirror_of.is_some() => "Mirror",
        Kind::Iceberg => "Iceberg table",
        Kind::View => "View",
        Kind::Lance => "Lance table",
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_number_has_a_short_form() {
        assert_eq!(
            [0, 1023, 1024, 1536, 200 << 20, u64::MAX].map(bytes),
            ["0 B", "1023 B", "1 KiB", "1.5 KiB", "200 MiB", "16 EiB"]
        );
        assert_eq!([10, 1200, 336_776].map(rough_count), ["10", "1.2k", "337k"]);
        assert_eq!([0, 999, 1_234_567].map(count), ["0", "999", "1,234,567"]);
        assert_eq!([0, i64::MAX].map(|it| date(it, "%F")), ["1970-01-01", "9223372036854775807"]);
    }
}
