//! Who changed what, from the change log, and the requests that this node has lately refused or carried out.

use catalog::access::authorize_operator_read;
use catalog::feed::Filter;
use catalog::log::{Record, words};
use catalog::{Error, Result};
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use maud::{Markup, html};
use serde_json::json;

use super::layout::{Page, Section};
use super::visit::filled;
use super::widgets::{self, part};
use super::{PAGE_SIZE, Visit, format};
use crate::audit::{MAX_RECENT, Recent};

const TABS: [(&str, &str); 2] = [("", "Changes"), ("requests", "Requests and refusals")];

pub(super) async fn changes(visit: &Visit) -> Result<Page> {
    let field = |label, name, hint| html! { label { (label) input name=(name) value=[visit.query.get(name)] placeholder=(hint); } };
    let body = html! {
        form.inline.filter {
            (field("Who", "who", "alice")) (field("What", "what", "sales.orders")) (field("Type", "type", "drop"))
            label { "Before (UTC)" input type="datetime-local" name="until" value=[visit.query.get("until")]; }
            label.check { input type="checkbox" name="quiet" checked[visit.query.get("quiet").is_some()]; "Hide plain writes" }
            button.primary { "Filter" }
        }
        (part(found(visit).await))
    };
    Ok(page(visit, "", body))
}

async fn found(visit: &Visit) -> Result<Markup> {
    let text = |name| visit.query.get(name).unwrap_or_default().to_owned();
    let until = filled(&visit.query, "until").map(|text| {
        let time = text.parse::<DateTime>().and_then(|it| TimeZone::UTC.to_timestamp(it));
        time.map(|it| it.as_millisecond())
            .map_err(|_| Error::Invalid(format!("{text:?} is not a time such as 2026-03-02T09:30")))
    });
    let (skips_writes, until) = (visit.query.get("quiet").is_some(), until.transpose()?);
    let filter =
        Filter { author: text("who"), subject: text("what"), kind: text("type"), skips_writes, until };
    let (records, next) = visit
        .catalog
        .feed
        .search(&visit.caller, &filter, visit.query.parsed("before")?, PAGE_SIZE as usize)
        .await?;
    let row = |record: &Record| {
        let (json, change) = (json!(record), &record.change);
        let subject = match (record.bucket(), &change.name) {
            (Some(bucket), Some(name)) => format!("{}/{name}", bucket.name),
            (Some(bucket), None) => bucket.name,
            (None, _) => words::short(&change.subject).into(),
        };
        html! { tr {
            td { (format::time(record.time)) }
            td { (words::author(&json)) }
            td { code { (change.kind) } }
            td.anywhere title=(change.subject) { (subject) }
            td.anywhere { (words::describe(&json)) }
        } }
    };
    let none = if next.is_some() {
        "No change in this stretch matches. The next page looks further back."
    } else {
        "No change matches."
    };
    Ok(html! {
        (widgets::rows(&["Time", "Who", "Type", "What", "Details"], records.iter().map(row), none))
        (widgets::pager(visit, "before", next.map(|it| it.to_string()).as_deref()))
    })
}

pub(super) fn requests(visit: &Visit) -> Result<Page> {
    authorize_operator_read(&visit.caller)?;
    let row = |entry: Recent| {
        html! { tr {
            td { (format::time(entry.at)) }
            td { span.badge.good[entry.outcome == "done"].bad[entry.outcome != "done"] { (entry.outcome) } }
            td title=[&entry.principal] { (entry.principal.as_deref().map_or("Unknown", format::principal)) }
            td { (entry.what) }
            td { @if let Some(source) = entry.source { (source.to_string()) } }
            td.number { (entry.status) }
        } }
    };
    let headings = ["Time", "Outcome", "Who", "What", "From", ">Status"];
    let body = match &visit.app.audit {
        Some(log) => html! {
            p.hint {
                "The last " (MAX_RECENT) " changes and refusals on this node since it started. "
                "Older ones, and those of other nodes, are in each node's audit log."
            }
            (widgets::rows(&headings, log.recent().into_iter().map(row), "Nothing has been changed or refused yet."))
        },
        None => widgets::empty(
            html! { "Refusals are noted only in an audit log. Start the server with " code { "--audit-log FILE" } "." },
        ),
    };
    Ok(page(visit, "requests", body))
}

fn page(visit: &Visit, tab: &str, content: Markup) -> Page {
    let body =
        html! { @if visit.caller.is_operator() { (widgets::tabs("/console/audit", &TABS, tab)) } (content) };
    Page { section: Section::Audit, ..Page::new("Audit", body) }
}
