//! Shows the first rows of a table.

use catalog::Moment;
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
        let earlier = self.at.as_deref().map(|when| Moment::find(metadata, when, now)).transpose();
        let earlier = earlier.map_err(|cause| cause.to_string())?;
        let (schema, earlier) =
            (earlier.and_then(|it| metadata.schema(it.schema_id?)), earlier.map(|it| it.snapshot));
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
