//! What a client asks for, and the same with everything that could change settled.

use std::collections::BTreeSet;

use metadata::{Operation, Schema, Snapshot, TableMetadata};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::error::invalid;
use crate::filter::{Scope, is_true};
use crate::{Result, limits};

/// The REST protocol's `PlanTableScanRequest`.
///
/// `select` is not read: a task names whole files, and engines list columns that no schema has.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Request {
    snapshot_id: Option<i64>,
    start_snapshot_id: Option<i64>,
    end_snapshot_id: Option<i64>,
    use_snapshot_schema: Option<bool>,
    filter: Option<Box<RawValue>>,
    case_sensitive: Option<bool>,
    stats_fields: Option<Vec<String>>,
    min_rows_requested: Option<i64>,
}

/// A scan that gives the same files whatever is committed later.
#[derive(Debug, Clone)]
pub struct Plan {
    /// Where the files come from.
    pub source: Source,
    /// Which of them are wanted.
    pub query: Query,
}

/// The snapshots and schema of a scan.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Source {
    /// `None` for a table without snapshots.
    snapshot: Option<i64>,
    /// The exclusive start of an incremental scan.
    after: Option<i64>,
    schema: i32,
}

/// The filter of a scan, and the columns to report statistics of.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Query {
    /// `None` selects every file, and makes no claim about the rows.
    pub(crate) filter: Option<Box<RawValue>>,
    pub(crate) case_sensitive: bool,
    pub(crate) stats: BTreeSet<i32>,
    /// The rows after which the plan may end. Only a scan without a filter has them: statistics cannot
    /// tell how many rows pass one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) enough_rows: Option<u64>,
}

/// Where a page starts. The default is the start of the scan.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Position {
    pub(crate) snapshot: usize,
    pub(crate) manifest: usize,
    pub(crate) entry: usize,
}

impl Request {
    /// Settles which snapshot and schema "current" means.
    pub fn pin(self, table: &TableMetadata) -> Result<Plan> {
        let snapshot = match (self.snapshot_id, self.start_snapshot_id, self.end_snapshot_id) {
            (None, None, None) => table.current_snapshot(),
            (Some(id), None, None) | (None, Some(_), Some(id)) => Some(find(table, id)?),
            (Some(_), ..) => {
                return Err(invalid!(
                    "snapshot-id cannot be given with start-snapshot-id or end-snapshot-id"
                ));
            }
            (None, ..) => {
                return Err(invalid!("An incremental scan needs both start-snapshot-id and end-snapshot-id"));
            }
        };
        let own_schema =
            snapshot.filter(|_| self.use_snapshot_schema == Some(true)).and_then(|s| s.schema_id);
        let schema = own_schema.and_then(|id| table.schema(id)).unwrap_or(table.current_schema());
        let scope = Scope { schema, case_sensitive: self.case_sensitive.unwrap_or(true) };
        let names = self.stats_fields.unwrap_or_default();
        if names.len() > limits::STATS_FIELDS {
            return Err(invalid!("stats-fields may name at most {} fields", limits::STATS_FIELDS));
        }
        let stats = names.iter().map(|name| Ok(scope.field(name)?.id)).collect::<Result<_>>()?;
        let filter = self.filter.unwrap_or_else(|| RawValue::TRUE.to_owned());
        if filter.get().len() > limits::FILTER_BYTES {
            return Err(invalid!("Invalid filter: longer than {} bytes", limits::FILTER_BYTES));
        }
        let wanted = self.min_rows_requested.map(u64::try_from).transpose();
        let wanted = wanted.map_err(|_| invalid!("min-rows-requested cannot be negative"))?;
        let snapshot = snapshot.map(|snapshot| snapshot.id);
        Ok(Plan {
            source: Source { snapshot, after: self.start_snapshot_id, schema: schema.schema_id },
            query: Query {
                enough_rows: wanted.filter(|&rows| rows > 0 && is_true(&filter)),
                filter: Some(filter),
                case_sensitive: scope.case_sensitive,
                stats,
            },
        })
    }
}

impl Query {
    /// Selects every file, and gives no residual filter: by the protocol, the client then applies its own.
    pub fn left_to_client() -> Self {
        Self { filter: None, case_sensitive: true, stats: BTreeSet::new(), enough_rows: None }
    }
}

impl Source {
    /// Fails if a snapshot or the schema has been removed from the table since.
    pub fn check(&self, table: &TableMetadata) -> Result<()> {
        self.snapshots(table).and(self.schema(table)).map(drop)
    }

    pub(crate) fn schema<'a>(&self, table: &'a TableMetadata) -> Result<&'a Schema> {
        table.schema(self.schema).ok_or_else(|| invalid!("Cannot find schema with ID {}", self.schema))
    }

    pub(crate) fn is_incremental(&self) -> bool {
        self.after.is_some()
    }

    /// The one snapshot to read, or for an incremental scan each append in its range, oldest first.
    pub(crate) fn snapshots<'a>(&self, table: &'a TableMetadata) -> Result<Vec<&'a Snapshot>> {
        let Some(end) = self.snapshot else { return Ok(Vec::new()) };
        let last = find(table, end)?;
        let Some(start) = self.after else { return Ok(vec![last]) };
        // The start itself may have expired.
        let mut range: Vec<_> = table.ancestors(end).take_while(|snapshot| snapshot.id != start).collect();
        if range.last().is_some_and(|first| first.parent_id != Some(start)) {
            return Err(invalid!("Starting snapshot {start} is not an ancestor of end snapshot {end}"));
        }
        range.retain(|snapshot| snapshot.operation == Some(Operation::Append));
        range.reverse();
        Ok(range)
    }
}

fn find(table: &TableMetadata, id: i64) -> Result<&Snapshot> {
    table.snapshot(id).ok_or_else(|| invalid!("Cannot find snapshot with ID {id}"))
}
