//! AWS's record expiration: for how long a table keeps its rows.

use access::Action;
use metadata::{Field, PrimitiveType, TableMetadata, Transform};
use records::log::{Change, Verb};
use records::table;
use serde::{Deserialize, Serialize};
use store::Tx;
use uuid::Uuid;

use super::maintenance::{POSITIVE, Status, within};
use super::{Configuration, Job, JobStatus, Subject, configuration};
use crate::maintenance::{Outcome, Tally, queue};
use crate::properties::{Defaults, RETENTION_COLUMN};
use crate::swap::until_fresh;
use crate::{Caller, Error, Result};

/// What the job's report counts.
pub const EXPIRED_ROWS: &str = "expired rows";
pub const EXPIRED_FILES: &str = "files of expired rows alone";

/// The configuration, in AWS's form.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct RowExpiry {
    status: Status,
    settings: Option<Settings>,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
struct Settings {
    days: Option<u32>,
}

/// How the job stands, and what its last run removed.
pub struct RowExpiryStatus {
    pub job: JobStatus,
    pub rows: Option<u64>,
    pub files: Option<Tally>,
}

impl RowExpiry {
    pub(super) fn stored(tx: &mut Tx, table: Uuid) -> Result<Self> {
        let stored = configuration::read(tx, table, Job::RecordExpiration.name())?;
        Ok(stored.unwrap_or(Self { status: Status::Disabled, settings: None }))
    }

    /// For how many days rows are kept, if they expire.
    pub(super) fn days(&self) -> Option<u32> {
        self.settings?.days.filter(|_| self.status == Status::Enabled)
    }
}

/// The field that says how old a row is, and its type. Fails with the cause if the table has none.
pub fn retention_column<'a>(
    metadata: &'a TableMetadata,
    defaults: &Defaults,
) -> Result<(&'a Field, &'a PrimitiveType), String> {
    let schema = metadata.current_schema();
    let timed = |field: &'a Field| {
        Some((
            field,
            field.field_type.as_primitive().filter(|it| **it == PrimitiveType::Date || it.is_timestamp())?,
        ))
    };
    if let Some(name) = defaults.get(metadata, RETENTION_COLUMN) {
        let field = schema.field_by_name(name, true).or_else(|| schema.field_by_name(name, false));
        let field = field
            .ok_or_else(|| format!("The table has no column {name:?}, which {RETENTION_COLUMN} names"))?;
        return timed(field).ok_or_else(|| format!("The column {name} is neither a date nor a timestamp"));
    }
    let by_time = metadata
        .default_spec()
        .fields
        .iter()
        .filter(|it| !matches!(it.transform, Transform::Bucket(_) | Transform::Void));
    let mut sources = by_time.filter_map(|it| timed(schema.field(it.source_id)?));
    let only = sources.next().filter(|(first, _)| sources.all(|(other, _)| other.id == first.id));
    only.ok_or_else(|| {
        format!("The table is not partitioned by one column of time: set {RETENTION_COLUMN} to the column by which rows expire")
    })
}

impl Configuration {
    /// A table's configuration of row expiry.
    pub async fn row_expiry(&self, caller: &Caller, subject: &Subject) -> Result<RowExpiry> {
        let id =
            subject.table(&self.resolver, caller, Action::GetTableRecordExpirationConfiguration).await?.id;
        self.store.read(move |tx| RowExpiry::stored(tx, id)).await
    }

    /// Replaces it. Without a number of days, that in force stays.
    pub async fn set_row_expiry(&self, caller: &Caller, subject: &Subject, new: RowExpiry) -> Result<()> {
        let given = new.settings.filter(|settings| settings.days.is_some());
        within("days", given.and_then(|settings| settings.days), POSITIVE)?;
        let table = until_fresh(|| async {
            let table =
                subject.table(&self.resolver, caller, Action::PutTableRecordExpirationConfiguration).await?;
            if new.status == Status::Enabled {
                let ((metadata, _reservation), record) =
                    (self.documents.open(&table, &self.memory).await?, table.clone());
                let defaults = self.store.read(move |tx| Defaults::of(tx, &record)).await?;
                retention_column(&metadata, &defaults).map_err(Error::Invalid)?;
            }
            Ok(table)
        })
        .await?;
        let (name, now) = (Job::RecordExpiration.name(), self.clock.now());
        let change = Change::of_table(caller.author(), Verb::Configure, &table).with(name, &new);
        let set = move |tx: &mut Tx| {
            table::lock_listed(tx, &table)?;
            let new = RowExpiry {
                status: new.status,
                settings: given.or(RowExpiry::stored(tx, table.id)?.settings),
            };
            if new.status == Status::Enabled && new.days().is_none() {
                return Err(Error::Invalid("Record expiration needs a number of days".into()));
            }
            configuration::write(tx, table.id, name, &new)?;
            queue::mark(tx, table.id, now)
        };
        self.log.write_one(change, set).await
    }

    /// How row expiry stands for a table.
    pub async fn row_expiry_status(&self, caller: &Caller, subject: &Subject) -> Result<RowExpiryStatus> {
        let id = subject.table(&self.resolver, caller, Action::GetTableRecordExpirationJobStatus).await?.id;
        let read = move |tx: &mut Tx| {
            let last = queue::last_runs(tx, id)?.remove(&Job::RecordExpiration);
            let removed = |what| match last.as_ref().map(|last| &last.outcome) {
                Some(Outcome::Done(changes)) => {
                    changes.iter().find(|it| it.what == what).map(|it| it.before.without(it.after))
                }
                _ => None,
            };
            let (rows, files) = (removed(EXPIRED_ROWS).map(|it| it.count), removed(EXPIRED_FILES));
            Ok(RowExpiryStatus {
                job: JobStatus::new(RowExpiry::stored(tx, id)?.days().is_some(), last),
                rows,
                files,
            })
        };
        self.store.read(read).await
    }
}
