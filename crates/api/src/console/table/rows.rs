//! A table's first rows, now or at an earlier time.

use catalog::TableName;
use formats::Style;
use jobs::Preview;
use maud::{Markup, html};

use crate::console::visit::filled;
use crate::console::{Visit, widgets};

const LIMITS: [usize; 3] = [50, 200, 1000];

pub(super) async fn show(visit: &Visit, name: &TableName) -> Markup {
    let typed = |name| filled(&visit.query, name);
    let limit = LIMITS.into_iter().find(|it| typed("limit") == Some(&it.to_string())).unwrap_or(LIMITS[0]);
    let names = typed("columns").into_iter().flat_map(|list| list.split(',')).map(str::trim);
    let columns = names.filter(|name| !["", "*"].contains(name)).map(Into::into).collect();
    let preview = Preview {
        limit,
        filter: typed("where").map(Into::into),
        columns,
        at: typed("at").map(Into::into),
        style: Style::Json,
    };
    let rows = visit.app.worker.preview(&visit.caller, name, preview).await.map(|lines| {
        let lines = String::from_utf8_lossy(&lines);
        let (count, none) = (lines.lines().count(), if typed("where").is_some() { "No row matches." } else { "It has no rows." });
        html! {
            (widgets::data(&lines, none))
            @if count == limit { p.hint { "These are the first " (limit) " rows that were found, in no particular order." } }
            @else if count > 0 { p.hint { "That is all: " (catalog::log::words::counted(count as u64, "row")) "." } }
        }
    });
    let field = |class, label, name, hint| {
        html! { label class=(class) { (label) input name=(name) value=[visit.query.get(name)] placeholder=(hint) spellcheck="false" autocapitalize="none"; } }
    };
    html! {
        form.inline.filter {
            (field("wide", "Where", "where", "city = 'Oslo' AND \"Order total\" > 10"))
            (field("", "Columns", "columns", "all"))
            (field("", "As of", "at", "now, or 2h, a tag, a time"))
            label { "At most" select name="limit" aria-label="At most" { @for it in LIMITS { option selected[it == limit] { (it) } } } }
            button.primary { "Show" }
        }
        @if rows.is_err() && typed("where").is_some() { p.hint { "Text goes in single quotes, and the name of a column that has spaces in double quotes." } }
        (widgets::part(rows))
    }
}
