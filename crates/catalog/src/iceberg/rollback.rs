//! Returning a table to an earlier state. It is an ordinary commit, and removes nothing.

use metadata::{Schema, TableMetadata};
use serde::{Deserialize, Serialize};

use crate::documents::offload;
use crate::swap::until_fresh;
use crate::{Error, IcebergTables, Kind, Moment, Request, Result, TableName};

/// The state to return to.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct Rollback {
    /// See [`Moment`].
    pub to: String,
    /// Whether the table gets the columns that the snapshot was written with.
    #[serde(default)]
    pub schema: bool,
    /// Or else those of this schema.
    pub schema_id: Option<i32>,
}

/// What a rollback did, with all that it takes to undo it.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct RolledBack {
    pub snapshot_id: i64,
    pub previous_snapshot_id: Option<i64>,
    pub schema_id: i32,
    pub previous_schema_id: i32,
    /// The names of the columns that the table has again, and of those that it has no more.
    pub restored_columns: Vec<String>,
    pub removed_columns: Vec<String>,
}

impl IcebergTables {
    /// Puts `main` on another snapshot. Rows that were sent before are committed first, and so are undone too.
    pub async fn roll_back(&self, request: Request, name: TableName, how: &Rollback) -> Result<RolledBack> {
        let plan = || async {
            let table = self.resolver.table_to_write(&request.caller, &name, Kind::Iceberg).await?;
            let (before, _reservation) =
                self.documents.open(&self.backlog.flushed(table).await?, &self.memory).await?;
            let to = Moment::find(&before, &how.to, self.clock.now())?.snapshot;
            let unknown = || Error::Invalid(format!("The snapshot {} does not record its columns", to.id));
            let schema_id = match how.schema_id {
                None if how.schema => Some(to.schema_id.ok_or_else(unknown)?),
                given => given,
            };
            let (previous_snapshot_id, previous_schema_id) =
                (before.current_snapshot().map(|it| it.id), before.current_schema().schema_id);
            let (old, new) = (before.current_schema(), schema_id.and_then(|id| before.schema(id)));
            let planned = RolledBack {
                restored_columns: columns_beyond(new.unwrap_or(old), old),
                removed_columns: columns_beyond(old, new.unwrap_or(old)),
                snapshot_id: to.id,
                previous_snapshot_id,
                schema_id: previous_schema_id,
                previous_schema_id,
            };
            Ok((before.rollback(to, schema_id)?, planned))
        };
        let (change, planned) = until_fresh(plan).await?;
        let json = self.commits.commit_table(request, name, change).await?.json;
        let after = offload(json.len() as u64, move || Ok(TableMetadata::parse(json)?)).await?;
        // A writer may have come between the plan and the commit.
        let left = after.snapshot_log().rev().nth(1).map(|entry| entry.snapshot_id);
        let has_moved = planned.previous_snapshot_id != Some(planned.snapshot_id);
        let previous_snapshot_id = left.filter(|_| has_moved).or(planned.previous_snapshot_id);
        Ok(RolledBack { previous_snapshot_id, schema_id: after.current_schema().schema_id, ..planned })
    }
}

/// The names of the fields that `schema` has and `other` lacks.
pub fn columns_beyond(schema: &Schema, other: &Schema) -> Vec<String> {
    schema.all_fields().filter(|it| other.field(it.id).is_none()).map(|it| it.name.clone()).collect()
}
