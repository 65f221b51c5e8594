//! Imports a view: its current version, and its properties.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use auth::sigv4::sha256_hex;
use http::{Method, StatusCode};
use metadata::PATH_PROPERTIES;
use serde_json::{Map, Value, json};

use crate::client::{Client, encoded, unless};
use crate::moving::report::Outcome;
use crate::output::items;
use crate::table_name::TableName;

/// In the summary of a version that an import made, a digest of what it brought. An engine that replaces the view
/// writes a summary of its own.
const MARK: &str = "floeberg.imported";
/// Beside it, a digest of the properties alone. They can be edited without a new version.
const PROPERTIES_MARK: &str = "floeberg.imported-properties";

/// `document` is the view's in the source.
pub(super) async fn bring(
    client: &Client,
    bucket: &str,
    name: &TableName,
    document: &Value,
) -> Result<Outcome> {
    let mut version = current_version(document).context("the view has no current version")?.clone();
    let schema = items(&document["schemas"]).iter().find(|it| it["schema-id"] == version["schema-id"]);
    let schema = schema.context("the view has no schema")?;
    let mut properties = document["properties"].as_object().cloned().unwrap_or_default();
    properties.retain(|name, _| !PATH_PROPERTIES.contains(&name.as_str()));
    let parts = json!([
        version["representations"],
        version["default-catalog"],
        version["default-namespace"],
        schema["fields"],
        properties
    ]);
    let mark = json!(sha256_hex(parts.to_string().as_bytes()));
    let mut summary = version["summary"].as_object().cloned().unwrap_or_default();
    summary.insert(MARK.into(), mark.clone());
    summary.insert(PROPERTIES_MARK.into(), digest(&properties));
    version["summary"] = summary.into();

    let views = format!("{}/views", name.namespace_route(bucket));
    let route = format!("{views}/{}", encoded(&name.name));
    let Some(loaded) = unless(StatusCode::NOT_FOUND, client.call_at(Method::GET, &route, None).await)? else {
        let body =
            json!({"name": name.name, "schema": schema, "view-version": version, "properties": properties});
        return client.call_at(Method::POST, &views, Some(&body)).await.map(|_| Outcome::Imported);
    };
    let here = &loaded["metadata"];
    let is_marked = |it: &Value| it["summary"][MARK] == mark;
    let own = here["properties"].as_object().cloned().unwrap_or_default();
    match current_version(here) {
        Some(current) if is_marked(current) => return Ok(Outcome::Unchanged),
        Some(current) if current["summary"][PROPERTIES_MARK] == digest(&own) => {}
        _ if items(&here["versions"]).iter().any(is_marked) => return Ok(Outcome::Unchanged),
        _ => {
            return Ok(Outcome::kept(
                "the view here was not made by an import, or was changed since. To take the source's, drop it here",
            ));
        }
    }
    (version["schema-id"], version["timestamp-ms"]) = (json!(-1), json!(catalog::Clock::default().now()));
    let body = json!({
        "requirements": [{"type": "assert-view-uuid", "uuid": here["view-uuid"]}],
        "updates": [
            {"action": "add-schema", "schema": schema},
            {"action": "add-view-version", "view-version": version},
            {"action": "set-current-view-version", "view-version-id": -1},
            {"action": "remove-properties", "removals": Vec::from_iter(own.keys().filter(|it| !properties.contains_key(*it)))},
            {"action": "set-properties", "updates": properties},
        ],
    });
    client.call_at(Method::POST, &route, Some(&body)).await.map(|_| Outcome::Updated)
}

fn digest(properties: &Map<String, Value>) -> Value {
    sha256_hex(json!(BTreeMap::from_iter(properties)).to_string().as_bytes()).into()
}

fn current_version(document: &Value) -> Option<&Value> {
    items(&document["versions"])
        .iter()
        .find(|it| it.is_object() && it["version-id"] == document["current-version-id"])
}
