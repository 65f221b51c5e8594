//! A table's properties.

use catalog::access::Action;
use catalog::properties::{self, MAX_SNAPSHOTS, RETENTION_COLUMN, STREAMING};
use catalog::{Error, Result, Table, TableName};
use maud::{Markup, html};
use serde_json::{Value, json};

use super::pin;
use crate::console::fields::{self, button, hidden};
use crate::console::widgets::{self, rows};
use crate::console::{Done, Visit, no_action};

const NONE: &str = "It has no properties.";

pub(super) async fn show(visit: &Visit, name: &TableName, table: &Table) -> Result<Markup> {
    let may_edit = visit.may(Action::UpdateTableMetadataLocation, table).await;
    let (metadata, _opened) = super::open(visit, name).await?;
    if !may_edit {
        return Ok(widgets::pairs(metadata.properties(), NONE));
    }
    let row = |(key, value): (&String, &String)| {
        let form = visit.fields(format!("property {key}"));
        html! { tr { td { code { (key) } } td { (form.form("inline", html! {
            (pin(table)) (hidden("key", key)) (form.seen(Some(value))) (form.theirs(html! { code { (value) } }))
            // An input would drop the ends of lines.
            @if value.contains('\n') { textarea name="value" aria-label={ "Value of " (key) } { "\n" (form.value("value", value)) } }
            @else { input.wide name="value" value=(form.value("value", value)) aria-label={ "Value of " (key) }; }
            (button("Save", "set")) (button("Remove", "remove"))
        })) } } }
    };
    let new = visit.fields("new property");
    let is_streaming = STREAMING.iter().all(|(key, _)| metadata.property(key).is_some());
    Ok(html! {
        (rows(&["Name", "Value"], metadata.properties().iter().map(row), NONE))
        (new.form("inline", html! {
            (pin(table))
            label { "Property" input name="key" value=(new.value("key", "")) list="properties" required size="34" autocomplete="off"; }
            datalist #properties { @for (key, _) in properties::ALL { option value=(key); } }
            (new.optional("Value", "value", "", "")) (button("Add property", "add"))
        }))
        @if !is_streaming { (visit.lone_button("Set up for a stream", "streaming", &[("id", &table.id.to_string())])) }
    })
}

pub(super) async fn change(visit: &Visit, name: &TableName) -> Result<Done> {
    let (metadata, action) = (super::open(visit, name).await?.0, visit.action()?);
    let key = if action == "add" { visit.typed("key") } else { visit.form.get("key") }.unwrap_or_default();
    let (old, value) =
        (metadata.property(key), visit.form.get("value").unwrap_or_default().replace("\r\n", "\n"));
    fields::seen(visit).check(old)?;
    let set = |updates: Value| json!({"action": "set-properties", "updates": updates});
    let (update, words) = match action {
        "streaming" if !visit.has_agreed() => {
            let costs = properties::cost_of_streaming(
                STREAMING.iter().find(|(key, _)| *key == MAX_SNAPSHOTS).map(|(_, cap)| *cap),
            );
            let what = html! { p { "Appends from many writers are merged, and no longer conflict. This gives up:" } ul { @for cost in costs { li { (cost) } } } };
            return Ok(Done::ask("Set the table up for a stream?".into(), "Set it up", what));
        }
        "streaming" => (set(Value::from_iter(STREAMING)), "The table is set up for a stream.".into()),
        "add" if key.is_empty() => return Err(Error::Invalid("A property needs a name".into())),
        "add" if old.is_some() => {
            return Err(Error::Exists(format!("The table has the property {key} already: edit it above")));
        }
        "add" | "set" => {
            properties::check(key, &value).map_err(Error::Invalid)?;
            (set(json!({key: value})), format!("Set {key} to {value}."))
        }
        "remove" => (
            json!({"action": "remove-properties", "removals": [key]}),
            format!("Removed {key}, which was {}.", old.unwrap_or_default()),
        ),
        _ => return Err(no_action()),
    };
    if !visit.has_agreed()
        && let Some(loss) = loss(key)
    {
        let what = html! { p { code { (key) } " decides " (loss) " It is " strong { (old.unwrap_or("not set")) } " now, and will be " strong { @if action == "remove" { "not set" } @else { (value) } } "." } };
        return Ok(Done::ask("Change what the table keeps?".into(), "Change it", what));
    }
    let change = json!({"requirements": [{"type": "assert-table-uuid", "uuid": metadata.uuid()}], "updates": [update]});
    let change =
        serde_json::from_str(&change.to_string()).map_err(|cause| Error::Invalid(cause.to_string()))?;
    visit.catalog.commits.commit_table(visit.request()?, name.clone(), change).await?;
    Ok(Done::said(words))
}

/// What can go when the property changes.
fn loss(key: &str) -> Option<&'static str> {
    if key == RETENTION_COLUMN {
        return Some(
            "which rows are too old. If the table has days to keep rows, those are deleted at the next upkeep.",
        );
    }
    (key.starts_with("history.expire.") || key.starts_with("floeberg.history."))
        .then_some("how much history is kept. Snapshots beyond that expire at the next upkeep, and nobody can roll back to them then.")
}
