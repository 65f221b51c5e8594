//! Takes out of a document what cannot come along, adds what readers need, and notes each change.

use std::collections::{BTreeSet, HashMap, HashSet};

use metadata::{CommitContext, Field, PATH_PROPERTIES, TableMetadata};
use serde_json::{Map, Value, json};

use crate::{Document, Error, Prefix, Result};

type Members = Map<String, Value>;

/// Drops these statistics files, which no reader needs, and the properties that would send writers outside `prefix`.
pub(crate) fn without_extras(
    document: &Document,
    prefix: &Prefix,
    statistics: &[&str],
    notes: &mut Vec<String>,
) -> Result<Option<Document>> {
    let astray = Vec::from_iter(document.folders.iter().filter(|(_, path)| prefix.key(path).is_err()));
    if statistics.is_empty() && astray.is_empty() {
        return Ok(None);
    }
    notes.extend(
        statistics
            .iter()
            .map(|path| format!("Left out the statistics {path}, which are gone or not as recorded")),
    );
    notes.extend(
        astray
            .iter()
            .map(|(name, path)| format!("Left out the property {name}, since {path} is outside the table")),
    );
    let edited = document.edited(|members| {
        retain_statistics(members, |file| !statistics.iter().any(|path| file["statistics-path"] == *path));
        remove_properties(members, astray.iter().map(|(name, _)| *name));
    });
    edited.map(Some)
}

/// Drops `broken` snapshots. A branch on one goes back to its nearest whole ancestor, and a tag goes.
pub(crate) fn without_snapshots(
    document: &Document,
    broken: Vec<(i64, Error)>,
    notes: &mut Vec<String>,
) -> Result<Document> {
    let gone: HashSet<i64> = broken.iter().map(|(id, _)| *id).collect();
    let parents: HashMap<i64, Option<i64>> =
        document.lists.iter().map(|it| (it.snapshot, it.parent)).collect();
    let whole_from = |id: i64| {
        let ancestors = std::iter::successors(Some(id), |id| {
            parents.get(id).copied().flatten().filter(|it| parents.contains_key(it))
        });
        ancestors.take(parents.len() + 1).find(|id| !gone.contains(id))
    };
    if let Some(current) = document.current.filter(|id| whole_from(*id).is_none()) {
        let cause = broken.into_iter().find(|(id, _)| *id == current).map(|(_, cause)| cause.to_string());
        return Err(Error::Invalid(format!(
            "no snapshot of the main branch is whole: {}",
            cause.unwrap_or_default()
        )));
    }
    notes.extend(broken.iter().map(|(id, cause)| format!("Left out snapshot {id}: {cause}")));
    let is_gone = |item: &Value| item["snapshot-id"].as_i64().is_some_and(|id| gone.contains(&id));
    let current = document.current.and_then(whole_from);
    if let Some(earlier) = current.filter(|_| current != document.current) {
        notes
            .push(format!("The current snapshot is broken, so the table is as it was at snapshot {earlier}"));
    }
    document.edited(|members| {
        list(members, "snapshots").into_iter().for_each(|all| all.retain(|it| !is_gone(it)));
        retain_statistics(members, |it| !is_gone(it));
        members.extend(current.map(|id| ("current-snapshot-id".into(), id.into())));
        if let Some(Value::Object(refs)) = members.get_mut("refs") {
            refs.retain(|name, it| {
                let Some(id) = it["snapshot-id"].as_i64().filter(|id| gone.contains(id)) else { return true };
                let earlier = whole_from(id).filter(|_| it["type"] == "branch");
                notes.push(earlier.map_or(format!("Left out the ref {name}"), |id| {
                    format!("Moved the branch {name} back to snapshot {id}")
                }));
                earlier.map(|id| it["snapshot-id"] = id.into()).is_some()
            });
        }
        if let Some(log) = list(members, "snapshot-log") {
            log.truncate(
                log.iter().rposition(|it| it["snapshot-id"].as_i64() == current).map_or(0, |at| at + 1),
            );
            // Time travel into a gap would find the snapshot before it.
            log.drain(..log.iter().rposition(is_gone).map_or(0, |at| at + 1));
        }
    })
}

/// Adds the name mapping by which readers find the columns of files that have no field ids, unless the table has one.
pub(crate) fn with_name_mapping(document: &Document, notes: &mut Vec<String>) -> Result<Option<Document>> {
    const PROPERTY: &str = "schema.name-mapping.default";
    fn mapped(fields: &[Field], table: &TableMetadata) -> Value {
        let entry = |field: &Field| {
            let former = table.schemas().filter_map(|it| Some(&it.field(field.id)?.name));
            let names: BTreeSet<_> = former.chain([&field.name]).collect();
            json!({"field-id": field.id, "names": names, "fields": mapped(field.field_type.children(), table)})
        };
        fields.iter().map(entry).collect()
    }
    /// Whether a name has stood for two of these fields, or for one that was dropped.
    fn is_ambiguous(levels: &[&[Field]]) -> bool {
        let (all, mut ids) = (Vec::from_iter(levels.iter().copied().flatten()), HashMap::new());
        let inner = |id: &i32| {
            Vec::from_iter(all.iter().filter(|it| it.id == *id).map(|it| it.field_type.children()))
        };
        all.iter().any(|it| *ids.entry(&it.name).or_insert(it.id) != it.id)
            || ids.values().any(|id| is_ambiguous(&inner(id)))
    }
    let table = TableMetadata::parse(document.json().to_owned().into())?;
    if table.property(PROPERTY).is_some() {
        return Ok(None);
    }
    if is_ambiguous(&Vec::from_iter(table.schemas().map(|it| &it.fields[..]))) {
        notes.push(format!(
            "Some data files have no field ids, and a name has stood for two columns: set {PROPERTY} yourself"
        ));
        return Ok(None);
    }
    notes.push(format!("Added the property {PROPERTY}, since some data files have no field ids"));
    let mapping = mapped(&table.current_schema().fields, &table).to_string();
    let add =
        |members: &mut Members| members.entry("properties").or_insert(Value::Null)[PROPERTY] = mapping.into();
    document.edited(add).map(Some)
}

/// The same table without any snapshot, at `location`.
pub(crate) fn emptied(document: &Document, location: &Prefix) -> Result<Document> {
    document.edited(|members| {
        for name in [
            "snapshots",
            "snapshot-log",
            "metadata-log",
            "statistics",
            "partition-statistics",
            "refs",
            "current-snapshot-id",
        ] {
            members.remove(name);
        }
        members.insert("location".into(), json!(location.to_string()));
        remove_properties(members, PATH_PROPERTIES);
    })
}

/// A document of format v1 may leave out the lists of schemas and specs, and some readers fail on that.
pub(crate) fn in_full(json: Vec<u8>) -> Result<Vec<u8>> {
    let table = TableMetadata::parse(json.into())?;
    let context = CommitContext {
        now_ms: table.last_updated_ms(),
        location: table.location(),
        base_metadata_location: None,
    };
    Ok(TableMetadata::follow(None, &table, table.uuid(), &context)?
        .as_ref()
        .unwrap_or(&table)
        .json()
        .to_vec())
}

fn list<'a>(members: &'a mut Members, name: &str) -> Option<&'a mut Vec<Value>> {
    members.get_mut(name)?.as_array_mut()
}

fn retain_statistics(members: &mut Members, keep: impl Fn(&Value) -> bool) {
    for name in ["statistics", "partition-statistics"] {
        list(members, name).into_iter().for_each(|files| files.retain(&keep));
    }
}

fn remove_properties<'a>(members: &mut Members, names: impl IntoIterator<Item = &'a str>) {
    if let Some(Value::Object(properties)) = members.get_mut("properties") {
        names.into_iter().for_each(|name| drop(properties.shift_remove(name)));
    }
}
