//! How long a table keeps its history and its rows, and which jobs look after it.

use catalog::access::Action;
use catalog::aws::{Policy, Subject, Upkeep, retention_column};
use catalog::log::words::counted;
use catalog::{Error, Result, Table, TableName};
use formats::Style;
use jobs::Preview;
use maud::{Markup, html};
use metadata::{PrimitiveType, TableMetadata};
use serde_json::json;

use crate::console::fields::{self, primary};
use crate::console::{Done, Visit, format};

const AGE_PROPERTY: &str = "history.expire.max-snapshot-age-ms";
const COUNT_PROPERTY: &str = "history.expire.min-snapshots-to-keep";
const MAX_COUNTED: usize = 10_000;
const HOUR_MS: i64 = 3_600_000;

pub(super) async fn show(visit: &Visit, name: &TableName, table: &Table) -> Result<Markup> {
    let now = visit.catalog.configuration.upkeep(&visit.caller, &Subject::Table(name.clone())).await?;
    if !visit.may(Action::PutTableMaintenanceConfiguration, table).await {
        return Ok(html! { p { (words(now)) } });
    }
    let form = visit.fields("upkeep");
    let number = |label, name, value: Option<u32>, hint: String| {
        form.optional(label, name, &value.map(|it| it.to_string()).unwrap_or_default(), &hint)
    };
    Ok(form.form("stacked", html! {
        (super::pin(table)) (form.seen(Some(&json!(now).to_string()))) (form.theirs(words(now)))
        div.inline {
            (form.checkbox("Expire old snapshots", "expires", now.expires_snapshots))
            (number("Hours of history", "hours", now.snapshot_age_hours, Policy::SNAPSHOT_AGE_HOURS.to_string()))
            (number("Snapshots to keep at least", "snapshots", now.min_snapshots, Policy::MIN_SNAPSHOTS.to_string()))
        }
        div.inline {
            (form.checkbox("Compact small files", "compacts", now.compacts))
            (number("Target file size in MB", "size", now.target_file_size_mb, Policy::TARGET_FILE_SIZE_MB.to_string()))
        }
        p.hint { "Where a " code { "history.expire." } " property is set too, the longer history is kept." }
        div.inline { (number("Days to keep rows", "days", now.row_days, "for ever".into())) }
        div.inline { (primary("Save retention and upkeep", "upkeep")) }
    }))
}

fn words(it: Upkeep) -> String {
    let (hours, least) = (
        it.snapshot_age_hours.unwrap_or(Policy::SNAPSHOT_AGE_HOURS),
        it.min_snapshots.unwrap_or(Policy::MIN_SNAPSHOTS),
    );
    let history = match it.expires_snapshots {
        true => {
            format!(
                "Snapshots expire after {}, and the table keeps at least {least}.",
                counted(hours.into(), "hour")
            )
        }
        false => "Snapshots do not expire.".into(),
    };
    let files = match it.compacts {
        true => format!(
            "Small files are compacted to {} MB.",
            it.target_file_size_mb.unwrap_or(Policy::TARGET_FILE_SIZE_MB)
        ),
        false => "Files are not compacted.".into(),
    };
    let rows = it.row_days.map_or("for ever".into(), |days| format!("for {}", counted(days.into(), "day")));
    format!("{history} {files} Rows are kept {rows}.")
}

pub(super) async fn change(visit: &Visit, name: &TableName, table: &Table) -> Result<Done> {
    let (configuration, subject) = (&visit.catalog.configuration, Subject::Table(name.clone()));
    let number = |field, what| {
        let parse = |text: &str| {
            text.parse()
                .ok()
                .filter(|it| *it > 0)
                .ok_or_else(|| Error::Invalid(format!("{what} must be a whole number above 0, not {text:?}")))
        };
        visit.typed(field).map(parse).transpose()
    };
    let new = Upkeep {
        compacts: visit.typed("compacts").is_some(),
        target_file_size_mb: number("size", "The target file size")?,
        expires_snapshots: visit.typed("expires").is_some(),
        snapshot_age_hours: number("hours", "The hours of history")?,
        min_snapshots: number("snapshots", "The snapshots to keep")?,
        row_days: number("days", "The days to keep rows")?,
    };
    let old = configuration.upkeep(&visit.caller, &subject).await?;
    fields::seen(visit).check(Some(&json!(old).to_string()))?;
    if !visit.has_agreed() {
        let (metadata, now) = (super::open(visit, name).await?.0, visit.catalog.now());
        let ([old_age, old_count], [age, count]) = (retention(&metadata, old), retention(&metadata, new));
        let keeps_fewer_rows = new.row_days.filter(|days| old.row_days.is_none_or(|old| *days < old));
        let lost_rows = match keeps_fewer_rows {
            Some(days) => Some(lost_rows(visit, (name, table), &metadata, days).await?),
            None => None,
        };
        if age < old_age || count < old_count || lost_rows.is_some() {
            let due = metadata
                .snapshots()
                .rev()
                .skip(count.try_into().unwrap_or(usize::MAX))
                .filter(|it| it.timestamp_ms < now.saturating_sub(age));
            return Ok(Done::ask(
                "Keep less than before?".into(),
                "Save it",
                html! {
                    @if age < old_age || count < old_count {
                        p { "Of the table's " (metadata.snapshots().len()) " snapshots, up to " strong { (due.count()) } " expire at the next upkeep, and later ones sooner than before. Nobody can travel or roll back to them then." }
                    }
                    @if let Some(rows) = &lost_rows { (rows) }
                },
            ));
        }
    }
    configuration.set_upkeep(&visit.caller, &subject, new).await?;
    Ok(Done::said(format!("Saved. {}", words(new))))
}

/// Says which rows are older than `days`.
async fn lost_rows(
    visit: &Visit,
    (name, table): (&TableName, &Table),
    metadata: &TableMetadata,
    days: u32,
) -> Result<Markup> {
    let defaults = visit.catalog.ingest.defaults(table).await?;
    let (column, kind) = retention_column(metadata, &defaults).map_err(Error::Invalid)?;
    let pattern = match kind {
        PrimitiveType::Date => "%F",
        PrimitiveType::Timestamp | PrimitiveType::TimestampNs => "%FT%T",
        _ => "%FT%T+00:00",
    };
    let cutoff = format::date(visit.catalog.now().saturating_sub(i64::from(days) * 24 * HOUR_MS), pattern);
    let filter = Some(format!("\"{}\" < '{cutoff}'", column.name.replace('"', "\"\"")));
    let preview = Preview {
        limit: MAX_COUNTED,
        filter,
        columns: vec![column.name.clone()],
        at: None,
        style: Style::Json,
    };
    let found = visit
        .app
        .worker
        .preview(&visit.caller, name, preview)
        .await
        .map(|lines| lines.iter().filter(|it| **it == b'\n').count());
    Ok(html! { p {
        "From now on, every row whose " code { (column.name) } " is over " (counted(days.into(), "day")) " old is deleted. "
        @match found {
            Ok(count) => { "Today that is " strong { @if count == MAX_COUNTED { "at least " } (counted(count as u64, "row")) } "." },
            Err(_) => "Those that are so old today could not be counted.",
        }
    } })
}

/// The age in milliseconds, and the number, of the snapshots that are kept.
fn retention(metadata: &TableMetadata, it: Upkeep) -> [i64; 2] {
    let property = |name| metadata.property(name).and_then(|text| text.trim().parse::<i64>().ok());
    let hours = |hours| i64::from(hours) * HOUR_MS;
    let age = property(AGE_PROPERTY)
        .max(it.snapshot_age_hours.map(hours))
        .unwrap_or(hours(Policy::SNAPSHOT_AGE_HOURS));
    let count =
        property(COUNT_PROPERTY).max(it.min_snapshots.map(i64::from)).unwrap_or(Policy::MIN_SNAPSHOTS.into());
    if it.expires_snapshots { [age, count] } else { [i64::MAX; 2] }
}
