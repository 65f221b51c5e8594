//! The routes of tables.

use catalog::lance::Detail;
use catalog::{Error, Kind, Result};
use metadata::Properties;
use serde::Deserialize;
use serde_json::{Value, json};

use super::scope::{Scope, choice, create_mode, namespace_of};
use super::shapes::{add, details, namespace_id, usable};

/// A location in a declare is ignored, as it is for an Iceberg table.
#[derive(Default, Deserialize)]
struct Naming {
    location: Option<String>,
    mode: Option<String>,
    properties: Option<Properties>,
    vend_credentials: Option<bool>,
}

#[derive(Default, Deserialize)]
struct Describe {
    version: Option<u64>,
    tag: Option<String>,
    branch: Option<String>,
    with_table_uri: Option<bool>,
    load_detailed_metadata: Option<bool>,
    check_declared: Option<bool>,
    vend_credentials: Option<bool>,
}

#[derive(Default, Deserialize)]
struct Rename {
    new_table_name: String,
    new_namespace_id: Option<Vec<String>>,
}

pub(super) async fn declare(scope: &Scope<'_>) -> Result<Value> {
    let Naming { properties, vend_credentials, .. } = scope.body().await?;
    let (request, name) = (scope.call.request()?, scope.table()?);
    let declared =
        scope.catalog.lance.declare_lance(&request, &name, &properties.unwrap_or_default()).await?;
    usable(scope, &declared, vend_credentials)
}

/// The body is the Arrow stream, so all else is in the query.
pub(super) async fn create(scope: &Scope<'_>) -> Result<Value> {
    let Scope { catalog, call, .. } = scope;
    let mode = create_mode(call.query("mode").as_deref())?;
    let properties: Properties = serde_json::from_str(call.query("properties").as_deref().unwrap_or("{}"))
        .map_err(|error| Error::Invalid(format!("properties must be a JSON object of strings: {error}")))?;
    let (request, name, stream) = (call.request()?, scope.table()?, call.body()?);
    usable(scope, &catalog.lance.create_lance(&request, &name, mode, &stream, &properties).await?, None)
}

pub(super) async fn register(scope: &Scope<'_>) -> Result<Value> {
    let Naming { location, mode, properties, vend_credentials } = scope.body().await?;
    let location = location.ok_or_else(|| Error::Invalid("A register needs a location".into()))?;
    let overwrite = choice(mode.as_deref(), [("create", false), ("overwrite", true)])?;
    let (request, name) = (scope.call.request()?, scope.table()?);
    let found = scope
        .catalog
        .lance
        .register_lance(&request, &name, &location, overwrite, properties.as_ref())
        .await?;
    usable(scope, &found, vend_credentials)
}

pub(super) async fn describe(scope: &Scope<'_>) -> Result<Value> {
    let (asked, name) = (scope.body::<Describe>().await?, scope.table()?);
    let wants = |flag, in_body: Option<bool>| scope.call.flag(flag).map(|set| set || in_body == Some(true));
    let detail = if wants("load_detailed_metadata", asked.load_detailed_metadata)? {
        Detail::Manifest
    } else if wants("check_declared", asked.check_declared)? {
        Detail::Version
    } else {
        Detail::Record
    };
    // All tags and branches share the location, which is all that a plain describe tells.
    let on_main = asked.tag.is_none() && asked.branch.as_deref().is_none_or(|branch| branch == "main");
    if !on_main && (detail != Detail::Record || asked.version.is_some()) {
        return Err(Error::Unsupported("To look into a tag or a branch, open the table with pylance".into()));
    }
    let found = scope.catalog.lance.describe_lance(&scope.call.caller, &name, asked.version, detail).await?;
    let mut reply = usable(scope, &found, asked.vend_credentials)?;
    if wants("with_table_uri", asked.with_table_uri)? {
        add(&mut reply, json!({"table_uri": found.table.dataset_location()}));
    }
    if detail != Detail::Record {
        add(&mut reply, json!({"is_only_declared": found.version.is_none()}));
    }
    if detail == Detail::Manifest {
        add(&mut reply, json!({"table": found.table.name, "namespace": namespace_id(&found.table)}));
        add(&mut reply, found.manifest.as_ref().map(details).unwrap_or_default());
    }
    Ok(reply)
}

pub(super) async fn exists(scope: &Scope<'_>) -> Result<Value> {
    let (Describe { version, .. }, name) = (scope.body().await?, scope.table()?);
    if version.is_some() {
        scope.catalog.lance.describe_lance(&scope.call.caller, &name, version, Detail::Record).await?;
    } else {
        scope.catalog.tables.describe(&scope.call.caller, &name, Kind::Lance).await?;
    }
    Ok(json!({}))
}

pub(super) async fn rename(scope: &Scope<'_>) -> Result<Value> {
    let (Rename { new_table_name, new_namespace_id }, from) = (scope.body().await?, scope.table()?);
    let namespace = match new_namespace_id.as_deref().and_then(namespace_of) {
        None => from.namespace.clone(),
        Some((bucket, namespace)) if bucket == from.bucket => namespace,
        Some(_) => return Err(Error::Invalid("A table cannot move to another table bucket".into())),
    };
    scope
        .catalog
        .tables
        .rename(&scope.call.request()?, Kind::Lance, &from, (&namespace, &new_table_name), None)
        .await?;
    Ok(json!({}))
}

/// A drop purges, and a deregister does not.
pub(super) async fn drop(scope: &Scope<'_>, purge: bool) -> Result<Value> {
    scope.check_body().await?;
    let (table, properties) =
        scope.catalog.lance.drop_lance(&scope.call.request()?, &scope.table()?, purge).await?;
    let id = [namespace_id(&table), vec![&table.name]].concat();
    Ok(json!({"id": id, "location": table.dataset_location(), "properties": properties}))
}

pub(super) async fn list(scope: &Scope<'_>) -> Result<Value> {
    let (declared, paging) = (includes_declared(scope)?, scope.paging()?);
    let Some((bucket, namespace)) = scope.namespace() else { return Ok(json!({"tables": []})) };
    let page =
        scope.catalog.lance.list_lance(&scope.call.caller, (&bucket, &namespace), declared, paging).await?;
    let names: Vec<&str> = page.items.iter().map(|table| table.name.as_str()).collect();
    Ok(json!({"tables": names, "page_token": page.next}))
}

pub(super) async fn list_all(scope: &Scope<'_>) -> Result<Value> {
    let (declared, paging) = (includes_declared(scope)?, scope.paging()?);
    let page = scope.catalog.lance.list_all_lance(&scope.call.caller, declared, paging).await?;
    let ids = page
        .items
        .iter()
        .map(|table| [namespace_id(table), vec![&table.name]].concat().join(&scope.delimiter));
    Ok(json!({"tables": ids.collect::<Vec<_>>(), "page_token": page.next}))
}

fn includes_declared(scope: &Scope) -> Result<bool> {
    Ok(scope.call.query("include_declared").is_none() || scope.call.flag("include_declared")?)
}
