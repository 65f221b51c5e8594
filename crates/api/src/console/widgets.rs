//! The pieces that pages are made of. All text passes through `maud`, which escapes it.

use catalog::{Error, Result};
use maud::{Markup, Render, html};

use super::{Visit, links};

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
            @if visit.query.get(parameter).is_some() { a.button href="?" { "First page" } }
            @if let Some(next) = next { a.button href={ "?" (parameter) "=" (links::encoded(next)) } { "Next page" } }
        }
    }
}

/// Text to copy.
pub(super) fn snippet(text: &str) -> Markup {
    html! { div.card.snippet { pre { code { (text) } } button type="button" data-copy { "Copy" } } }
}

pub(super) fn token(visit: &Visit) -> Markup {
    html! { input type="hidden" name="token" value=(visit.form_token); }
}

/// A form that posts to its own page.
pub(super) fn form(visit: &Visit, class: &str, fields: Markup) -> Markup {
    html! { form class=(class) method="post" { (token(visit)) (fields) } }
}

/// A button that asks for `action`. With a `question`, the browser asks that first.
pub(super) fn button(text: &str, action: &str, question: Option<&str>) -> Markup {
    html! { button.danger[question.is_some()] name="action" value=(action) data-confirm=[question] { (text) } }
}
