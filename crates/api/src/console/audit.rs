//! The latest entries of the audit log.

use catalog::Result;
use catalog::access::authorize_operator_read;
use maud::html;

use super::layout::{Page, Section};
use super::{Visit, format, widgets};
use crate::audit::{MAX_RECENT, Recent};

pub(super) fn recent(visit: &Visit) -> Result<Page> {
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
    let body = match visit.audit {
        Some(log) => html! {
            p.hint {
                "The last " (MAX_RECENT) " changes and refusals on this node since it started. "
                "Older ones, and those of other nodes, are in each node's audit log."
            }
            (widgets::rows(&headings, log.recent().into_iter().map(row), "Nothing has been changed or refused yet."))
        },
        None => widgets::empty(
            html! { "No audit log is kept. Start the server with " code { "--audit-log FILE" } "." },
        ),
    };
    Ok(Page { section: Section::Audit, ..Page::new("Audit log", body) })
}
