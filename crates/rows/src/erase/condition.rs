//! Which rows are to be erased.

use std::cell::RefCell;
use std::cmp::Ordering;
use std::collections::BTreeSet;

use arrow_array::ArrayRef;
use manifest::DataFile;
use metadata::{Field, Schema, TableMetadata};
use roaring::RoaringBitmap;
use scan::{Predicate, Value, parse_value};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value as Json};
use snapshot::newest_first;

use crate::column::Column;
use crate::error::unfit;
use crate::plain::{PlainColumns, values};
use crate::project::{NameMapping, constants};
use crate::{LiveFile, Result, Table};

/// The rows as a caller names them. It holds what is to be forgotten, so it is never stored or logged.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Selector {
    /// The condition of SQL's `WHERE`.
    Where(String),
    /// Each key has the same columns, by name.
    Keys(Vec<Map<String, Json>>),
}

/// A [`Selector`] in the terms of one table.
///
/// A name stands for the column that has it now, and also for any dropped column that had it, whose values are still in
/// the files. In a copy it stands first for the column that it means in the original, whatever that is called here. Each
/// further column, and each dropped one, selects only rows that have a value in it.
pub(super) struct Condition {
    readings: Vec<Reading>,
    pub(super) tested: PlainColumns,
    /// The numbers, from 1, of the selector's keys that no row has had so far.
    pub(super) unmatched: RefCell<RoaringBitmap>,
}

/// What the selector means under one schema.
struct Reading {
    predicate: Predicate,
    /// For keys: their columns, and the keys in order, each with its number.
    tuples: Option<(Vec<i32>, Vec<Numbered>)>,
    /// If there are any, a row must have a value in one of these.
    guards: Vec<i32>,
}

type Numbered = (Vec<Value>, u32);

impl Condition {
    /// `original` is the table that was named, if this is a copy of it.
    pub fn new(
        metadata: &TableMetadata,
        selector: &Selector,
        original: Option<&TableMetadata>,
    ) -> Result<Self> {
        let theirs =
            original.into_iter().flat_map(|it| meanings(it).map(|schema| as_in_copy(&schema, it, metadata)));
        let (mut readings, mut refusal) = (Vec::new(), None);
        for schema in theirs.chain(meanings(metadata)) {
            match Reading::new(selector, &schema) {
                Ok(reading) => reading.join(&mut readings, metadata.current_schema()),
                Err(error) => refusal = refusal.or(Some(error)),
            }
        }
        Self::of(metadata, readings)?
            .ok_or_else(|| refusal.unwrap_or_else(|| unfit!("The condition tests no column")))
    }

    /// What the selector means in retained snapshots where one of its names was that of a column which has another now.
    /// Nobody can tell whether those rows are meant.
    pub fn under_former_names(&self, metadata: &TableMetadata, selector: &Selector) -> Result<Option<Self>> {
        let used: BTreeSet<i32> = metadata.snapshots().filter_map(|snapshot| snapshot.schema_id).collect();
        let former = |reading: Reading| {
            let is_other =
                |id: &i32| !self.tested.ids.contains(id) && metadata.current_schema().field(*id).is_some();
            let guards = Vec::from_iter(reading.predicate.columns().into_iter().filter(is_other));
            (!guards.is_empty()).then_some(Reading { guards, ..reading })
        };
        let schemas = used.into_iter().filter_map(|id| metadata.schema(id));
        Self::of(
            metadata,
            schemas.filter_map(|schema| former(Reading::new(selector, schema).ok()?)).collect(),
        )
    }

    fn of(metadata: &TableMetadata, readings: Vec<Reading>) -> Result<Option<Self>> {
        let ids: BTreeSet<i32> = readings.iter().flat_map(|it| it.predicate.columns()).collect();
        let tested = PlainColumns::new(Vec::from_iter(ids), |id| Column::plain(newest_first(metadata), id))?;
        let keys =
            readings.first().and_then(|it| it.tuples.as_ref()).map_or(0, |(_, keys)| keys.len() as u32);
        let unmatched = RefCell::new((1..=keys).collect());
        Ok((!tested.ids.is_empty()).then_some(Self { readings, tested, unmatched }))
    }

    /// The positions of the matches in a file.
    pub(super) fn search(
        &self,
        table: &Table,
        names: Option<&NameMapping>,
        file: &LiveFile,
    ) -> Result<RoaringBitmap> {
        let mut found = RoaringBitmap::new();
        self.tested.read(table, names, file, Some(&constants(table.metadata, file)), |first, leaves| {
            found.extend(self.matches(leaves)?.into_iter().map(|row| first + row as u32));
            Ok(())
        })?;
        Ok(found)
    }

    /// The same among rows that are given as the values of each tested column.
    pub(super) fn matches(&self, leaves: &[ArrayRef]) -> Result<Vec<usize>> {
        let columns = leaves.iter().map(values).collect::<Result<Vec<_>>>()?;
        let column = |id| self.tested.ids.binary_search(&id).ok().and_then(|at| columns.get(at));
        let is_match = |row: &usize| {
            self.readings.iter().any(|it| it.selects(|id| column(id)?[*row].as_ref(), &self.unmatched))
        };
        Ok((0..columns.first().map_or(0, Vec::len)).filter(is_match).collect())
    }

    /// Whether the bounds of a file that cannot be read leave room for a match.
    pub(super) fn may_match(&self, file: &DataFile) -> bool {
        self.readings.iter().any(|reading| reading.predicate.may_match(file))
    }
}

/// The schemas by which a table's names are read: its current one first.
fn meanings(metadata: &TableMetadata) -> impl Iterator<Item = Schema> {
    newest_first(metadata).filter_map(|older| with_dropped(metadata.current_schema(), older))
}

/// Those columns of a schema of `original` that `copy` has from it, in the copy's types. Once they have parted, the two give
/// the same ids to other columns, so a column counts only if it has had one name in both.
fn as_in_copy(schema: &Schema, original: &TableMetadata, copy: &TableMetadata) -> Schema {
    schema.edited(|field| {
        let id = field.id;
        let is_shared =
            |own: &Field| original.schemas().any(|it| it.field(id).is_some_and(|it| it.name == own.name));
        let mut versions = newest_first(copy).filter_map(|it| it.field(id)).peekable();
        if let Some(newest) = versions.peek().filter(|it| it.field_type.as_primitive().is_some()) {
            field.field_type = newest.field_type.clone();
        }
        versions.any(is_shared)
    })
}

/// `current`, with the columns of `older` that have lost fields since. `None` if that would be nothing new.
fn with_dropped(current: &Schema, older: &Schema) -> Option<Schema> {
    fn has_lost(field: &Field, current: &Schema) -> bool {
        current.field(field.id).is_none()
            || field.field_type.children().iter().any(|it| has_lost(it, current))
    }
    let lost: Vec<&Field> = older.fields.iter().filter(|field| has_lost(field, current)).collect();
    (!lost.is_empty() || std::ptr::eq(current, older)).then(|| {
        let mut schema = current.clone();
        schema.fields.retain(|it| lost.iter().all(|old| old.id != it.id && old.name != it.name));
        schema.fields.splice(0..0, lost.into_iter().cloned());
        schema
    })
}

impl Reading {
    fn new(selector: &Selector, schema: &Schema) -> Result<Self> {
        let parse = |text: &str| Predicate::parse(text, schema).map_err(|cause| unfit!("{cause}"));
        let keys = match selector {
            Selector::Where(text) => {
                return Ok(Self { predicate: parse(text)?, tuples: None, guards: Vec::new() });
            }
            Selector::Keys(keys) => keys,
        };
        let first = keys.first().ok_or_else(|| unfit!("There are no keys"))?;
        if let Some(odd) = keys.iter().position(|key| key.len() != first.len()) {
            return Err(unfit!("Key {} has other columns than the first", odd + 1));
        }
        let (mut ids, mut parts, mut tuples) = (Vec::new(), Vec::new(), vec![Vec::new(); keys.len()]);
        for name in first.keys() {
            let id = parse(&format!("\"{}\" IS NULL", name.replace('"', "\"\"")))?.columns().pop_first();
            let column = id.and_then(|id| Some((id, schema.field(id)?.field_type.as_primitive()?)));
            let (id, kind) = column.ok_or_else(|| unfit!("The table has no column {name}"))?;
            for (at, (key, tuple)) in keys.iter().zip(&mut tuples).enumerate() {
                let text = match key.get(name) {
                    None | Some(Json::Null) => return Err(unfit!("Key {} has no value for {name}", at + 1)),
                    Some(Json::String(text)) => text.clone(),
                    Some(other) => other.to_string(),
                };
                // NaN has no place in an order.
                let value = parse_value(kind, &text).flatten().filter(|it| it.partial_cmp(it).is_some());
                tuple
                    .push(value.ok_or_else(|| unfit!("The {name} of key {} is not of type {kind}", at + 1))?);
            }
            parts.push(Predicate::among(
                id,
                kind,
                tuples.iter().filter_map(|it| it.last().cloned()).collect(),
            ));
            ids.push(id);
        }
        let mut tuples: Vec<Numbered> = tuples.into_iter().zip(1..).collect();
        tuples.sort_by(|a, b| a.partial_cmp(b).unwrap_or(Ordering::Equal));
        Ok(Self { predicate: Predicate::all(parts), tuples: Some((ids, tuples)), guards: Vec::new() })
    }

    /// Adds it to `readings`, unless one of those has the same columns.
    fn join(self, readings: &mut Vec<Self>, current: &Schema) {
        let (columns, first) = (self.predicate.columns(), readings.first().map(|it| it.predicate.columns()));
        if readings.iter().all(|it| it.predicate.columns() != columns) {
            let further = first.map(|first| &columns - &first).filter(|ids| !ids.is_empty());
            let dropped = || columns.iter().copied().filter(|id| current.field(*id).is_none()).collect();
            readings.push(Self { guards: Vec::from_iter(further.unwrap_or_else(dropped)), ..self });
        }
    }

    fn selects<'v>(
        &self,
        row: impl Fn(i32) -> Option<&'v Value>,
        unmatched: &RefCell<RoaringBitmap>,
    ) -> bool {
        let is_listed = |(ids, sorted): &(Vec<i32>, Vec<Numbered>)| {
            let key = Vec::from_iter(ids.iter().filter_map(|id| row(*id).cloned()));
            let equal =
                &sorted[sorted.partition_point(|it| it.0 < key)..sorted.partition_point(|it| it.0 <= key)];
            for (_, number) in equal {
                unmatched.borrow_mut().remove(*number);
            }
            !equal.is_empty()
        };
        self.predicate.matches(&row)
            && (self.guards.is_empty() || self.guards.iter().any(|id| row(*id).is_some()))
            && self.tuples.as_ref().is_none_or(is_listed)
    }
}
