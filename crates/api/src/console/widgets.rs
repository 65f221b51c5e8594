//! The pieces that pages are made of. All text passes through `maud`, which escapes it.

use catalog::log::words::cell;
use catalog::{Error, Result};
use maud::{Markup, Render, html};
use serde_json::{Map, Value};

use super::Visit;

/// So much of a value is shown.
const MAX_CELL_BYTES: usize = 500;

pub(super) fn section(title: &str, content: impl Render) -> Markup {
    html! { section { h2 { (title) } (content) } }
}

/// A table of `tr` elements, or `otherwise` if there are none. A heading that starts with `>` is over numbers.
pub(super) fn rows(
    headings: &[&str],
    rows: impl IntoIterator<Item = Markup>,
    otherwise: impl Render,
) -> Markup {
    let mut rows = rows.into_iter().peekable();
    if rows.peek().is_none() {
        return empty(otherwise);
    }
    html! {
        div.card.rows {
            table {
                thead { tr { @for heading in headings {
                    th.number[heading.starts_with('>')] scope="col" { (heading.trim_start_matches('>')) }
                } } }
                tbody { @for row in rows { (row) } }
            }
        }
    }
}

pub(super) fn pairs<'a>(
    pairs: impl IntoIterator<Item = (&'a String, &'a String)>,
    otherwise: &str,
) -> Markup {
    let row =
        |(name, value): (&String, &String)| html! { tr { td { code { (name) } } td { code { (value) } } } };
    rows(&["Name", "Value"], pairs.into_iter().map(row), otherwise)
}

pub(super) fn totals<const N: usize>(totals: [(&str, String); N]) -> Markup {
    html! { dl.totals { @for (name, value) in totals { div.card { dt { (name) } dd { (value) } } } } }
}

pub(super) fn empty(text: impl Render) -> Markup {
    html! { p.empty { (text) } }
}

pub(super) fn problem(error: &Error) -> Markup {
    html! { p.problem role="alert" { (error) } }
}

/// A part of a page, or why it is missing. The rest of the page is still of use.
pub(super) fn part(content: Result<Markup>) -> Markup {
    content.unwrap_or_else(|error| match error {
        Error::Denied(cause) => html! { p.empty { "You may not see this." br; small { (cause) } } },
        other => problem(&other),
    })
}

/// Links to the parts of the page at `base`. Each is a path under it, and its text.
pub(super) fn tabs(base: &str, tabs: &[(&str, &str)], current: &str) -> Markup {
    html! {
        nav.tabs aria-label="Sections" { @for (path, text) in tabs {
            a href={ (base) @if !path.is_empty() { "/" (path) } } aria-current=[(*path == current).then_some("page")] { (text) }
        } }
    }
}

pub(super) fn pager(visit: &Visit, parameter: &str, next: Option<&str>) -> Markup {
    html! {
        p.pager {
            @if visit.query.get(parameter).is_some() { a.button href=(visit.url_with(parameter, None)) { "First page" } }
            @if next.is_some() { a.button href=(visit.url_with(parameter, next)) { "Next page" } }
        }
    }
}

/// A table's rows, from JSON lines. It scrolls sideways, also by keyboard.
pub(super) fn data(lines: &str, otherwise: &str) -> Markup {
    let rows = Vec::from_iter(lines.lines().flat_map(serde_json::from_str::<Map<String, Value>>));
    let Some(first) = rows.first() else { return empty(otherwise) };
    let text = |value: &Value| {
        let text = cell(value);
        let end = text.floor_char_boundary(MAX_CELL_BYTES);
        html! { (text[..end]) @if end < text.len() { span.hint { "…" } } }
    };
    html! {
        div.card.data role="region" aria-label="Rows" tabindex="0" { table {
            thead { tr { @for name in first.keys() { th.number[rows.iter().any(|row| row.get(name).is_some_and(Value::is_number))] scope="col" { (name) } } } }
            tbody { @for row in &rows { tr { @for value in row.values() {
                td.number[value.is_number()] { @if value.is_null() { i.hint { "null" } } @else { (text(value)) } }
            } } } }
        } }
    }
}

/// Text to copy.
pub(super) fn snippet(text: &str) -> Markup {
    html! { div.card.snippet { pre { code { (text) } } button type="button" data-copy { "Copy" } } }
}
