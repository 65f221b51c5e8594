//! Tables as replies show them.

use catalog::lance::{Column, LanceTable, Manifest};
use catalog::{Result, Table};
use serde_json::{Value, json};

use super::scope::Scope;

/// What every reply that gives a table's location holds. Clients ask again before the credentials expire.
pub(super) fn usable(scope: &Scope, found: &LanceTable, vend: Option<bool>) -> Result<Value> {
    let LanceTable { table, properties, credentials, version, .. } = found;
    let endpoint = scope.app.endpoint(&scope.call.parts)?;
    let mut options = json!({
        "allow_http": endpoint.starts_with("http://").to_string(),
        "aws_endpoint": endpoint,
        "aws_region": table.bucket.region,
        "aws_virtual_hosted_style_request": "false",
    });
    if vend != Some(false) {
        let keys = json!({
            "aws_access_key_id": credentials.access_key_id,
            "aws_secret_access_key": credentials.secret_access_key.expose(),
            "aws_session_token": credentials.session_token.expose(),
            "expires_at_millis": credentials.expires_at_ms.to_string(),
        });
        add(&mut options, keys);
    }
    let mut reply =
        json!({"location": table.dataset_location(), "properties": properties, "version": version});
    // `json!` would copy them.
    reply["storage_options"] = options;
    Ok(reply)
}

/// What only the manifest can tell.
pub(super) fn details(manifest: &Manifest) -> Value {
    json!({
        "schema": {"fields": fields(manifest.columns()), "metadata": manifest.schema_metadata()},
        "stats": {"num_fragments": manifest.fragments(), "num_deleted_rows": manifest.deleted_rows()},
        "metadata": manifest.table_metadata(),
    })
}

/// The id of a table's namespace.
pub(super) fn namespace_id(table: &Table) -> Vec<&str> {
    [&table.bucket.name].into_iter().chain(&table.namespace.0).map(String::as_str).collect()
}

/// Adds the members of one object to another.
pub(super) fn add(object: &mut Value, more: Value) {
    if let (Value::Object(object), Value::Object(more)) = (object, more) {
        object.extend(more);
    }
}

fn fields(columns: &[Column]) -> Vec<Value> {
    let field = |Column { name, nullable, metadata, kind }: &Column| {
        let mut shape = json!({"type": kind.name});
        if let Some(length) = kind.length {
            add(&mut shape, json!({"length": length}));
        }
        if !kind.fields.is_empty() {
            add(&mut shape, json!({"fields": fields(&kind.fields)}));
        }
        json!({"name": name, "nullable": nullable, "metadata": metadata, "type": shape})
    };
    columns.iter().map(field).collect()
}
