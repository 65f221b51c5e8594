//! Shows the first rows of a table.

use catalog::properties::duration;
use formats::Style;
use metadata::{Schema, Snapshot, TableMetadata};
use rows::{Column, Selection};
use scan::Predicate;

use crate::task::Task;
use crate::{Error, Result};

const MAX_ROWS: usize = 10_000;

/// What is to be shown, as it was typed.
#[derive(Debug, Clone)]
pub struct Preview {
    pub limit: usize,
    /// The condition of SQL's `WHERE`.
    pub filter: Option<String>,
    /// Empty for all.
    pub columns: Vec<String>,
    /// A snapshot's id, a branch, a tag, a timestamp or an age.
    pub at: Option<String>,
    pub style: Style,
}

/// Why what was typed does not fit the table.
type Mistake = String;

/// What was typed, in the terms of the table.
struct Bound<'a> {
    snapshot: Option<&'a Snapshot>,
    schema: &'a Schema,
    columns: Vec<Column>,
    predicate: Predicate,
}

impl Preview {
    pub(super) fn read(&self, task: &Task) -> Result<Result<String, Mistake>> {
        let metadata = task.head()?.metadata;
        let Bound { snapshot, schema, columns, predicate } = match self.bind(&metadata, task.lease.now()) {
            Ok(bound) => bound,
            Err(mistake) => return Ok(Err(mistake)),
        };
        let selection = Selection { schema, columns: &columns, predicate: &predicate, limit: self.limit };
        let batches = match snapshot.filter(|_| self.limit > 0) {
            Some(snapshot) => selection.read(&task.table(&metadata), snapshot, &task.worker.targets)?,
            None => Vec::new(),
        };
        formats::show(&columns, &batches, self.style).map(Ok).map_err(Error::failed)
    }

    fn bind<'a>(&self, metadata: &'a TableMetadata, now: i64) -> Result<Bound<'a>, Mistake> {
        if self.limit > MAX_ROWS {
            return Err(format!("At most {MAX_ROWS} rows are shown; an engine reads more"));
        }
        let earlier = self.at.as_deref().map(|when| snapshot_at(metadata, when, now)).transpose()?;
        // As in the engines, a branch has the table's present columns, and any other state those that it had.
        let is_branch = self
            .at
            .as_ref()
            .and_then(|it| metadata.refs().get(it))
            .is_some_and(|it| it.kind == metadata::RefKind::Branch);
        let schema = earlier.filter(|_| !is_branch).and_then(|it| metadata.schema(it.schema_id?));
        let schema = schema.unwrap_or(metadata.current_schema());
        let predicate =
            self.filter.as_deref().map_or(Ok(Predicate::all([])), |it| Predicate::parse(it, schema));
        let columns = self.pick(Column::all(schema).map_err(|cause| cause.to_string())?)?;
        let predicate = predicate.map_err(|cause| cause.to_string())?;
        Ok(Bound { snapshot: earlier.or(metadata.current_snapshot()), schema, columns, predicate })
    }

    fn pick(&self, all: Vec<Column>) -> Result<Vec<Column>, Mistake> {
        let mut picked = Vec::<Column>::new();
        for name in &self.columns {
            let found = all
                .iter()
                .find(|it| it.name() == name)
                .or(all.iter().find(|it| it.name().eq_ignore_ascii_case(name)));
            let found = found.ok_or_else(|| format!("The table has no column {name:?}"))?;
            if picked.iter().all(|it| it.id != found.id) {
                picked.push(found.clone());
            }
        }
        Ok(if picked.is_empty() { all } else { picked })
    }
}

fn snapshot_at<'a>(metadata: &'a TableMetadata, when: &str, now: i64) -> Result<&'a Snapshot, Mistake> {
    if let Some(id) = metadata.refs().get(when).map(|it| it.snapshot_id).or_else(|| when.parse().ok()) {
        return metadata.snapshot(id).ok_or_else(|| format!("The table has no snapshot {id}"));
    }
    let age = || Some(now.saturating_sub(duration(when)?.as_millis().try_into().ok()?));
    let time = when.parse().ok().map(jiff::Timestamp::as_millisecond).or_else(age).ok_or_else(|| {
        format!(
            "{when:?} is no snapshot, branch or tag of the table, no time with its zone such as 2026-03-02T09:30:00Z, \
             and no age such as 2h"
        )
    })?;
    let logged = metadata
        .snapshot_log()
        .rfind(|entry| entry.timestamp_ms <= time)
        .and_then(|it| metadata.snapshot(it.snapshot_id));
    // The log ends at the cap on history, and the restore points lie before that.
    let restore_point =
        || metadata.snapshots().filter(|it| it.timestamp_ms <= time).max_by_key(|it| it.timestamp_ms);
    logged.or_else(restore_point).ok_or_else(|| format!("The table has no snapshot as old as {when}"))
}
