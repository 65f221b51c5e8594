//! Removes the rows that are older than a table keeps them.

use catalog::aws::{EXPIRED_FILES, EXPIRED_ROWS, retention_column};
use catalog::maintenance::{Change, Head, Origin, Policy, Tally};
use metadata::{ROW_EXPIRY_MARK, TableMetadata};
use rows::{DeleteWriter, Layout, Removal, Remover};
use scan::{Predicate, Value, nanos_per_unit};

use crate::properties::target_size;
use crate::row_commit::{BACKDATING_MS, RowCommit};
use crate::task::{DAY, Done, Task};
use crate::{Error, Result};

/// Rows grow old without a commit, so the job comes round again after this long.
const PERIOD_MS: i64 = 3_600_000;

pub(crate) fn run(task: &Task, policy: &Policy) -> Result<Done> {
    let (start, now) = (task.head()?, task.lease.now());
    let rule = Rule::of(task, &start.metadata, policy)?;
    let mut remover = Remover::matching(rule.older_rows(now));
    let (table, mut writer) = (task.large_table(&start.metadata), DeleteWriter::new(&start.metadata, task));
    // The columns are read before the commit, which then has to read only the files that have come since.
    let mut removals = remover.find(&table, &RowCommit::new(task, &table, &start)?.deletes()?)?;
    if !removals.is_empty() && !task.wish().dry_run {
        removals = task.between_writes(|head: Head| {
            let (policy, table) = (task.policy()?, task.large_table(&head.metadata));
            if Rule::of(task, &head.metadata, &policy)? != rule {
                return Err(Error::Stopped);
            }
            let mut next = RowCommit::new(task, &table, &head)?;
            let removals = remover.find(&table, &next.deletes()?)?;
            removals.iter().try_for_each(|removal| remove(task, &mut next, removal, &mut writer, &policy))?;
            next.commit(Origin::Upkeep, task.lease.now() - BACKDATING_MS, Some(ROW_EXPIRY_MARK))?;
            Ok(removals)
        })?;
    }
    let (mut rows, mut files) = (Tally::default(), Tally::default());
    for removal in &removals {
        rows.count += removal.count;
        removal.empties.then(|| files.add(removal.data.file.size.unsigned_abs()));
    }
    let gone = |(what, before): (&str, _)| Change { what: what.into(), before, after: Tally::default() };
    let changes = [(EXPIRED_ROWS, rows), (EXPIRED_FILES, files)].map(gone).into();
    Ok(Done { changes, due_at: Some(now + PERIOD_MS), ..Done::default() })
}

fn remove(
    task: &Task,
    next: &mut RowCommit,
    removal: &Removal,
    writer: &mut DeleteWriter,
    policy: &Policy,
) -> Result<()> {
    let metadata = next.table.metadata;
    if !removal.empties && metadata.format_version() > 1 {
        return next.delete_rows(removal, writer);
    }
    next.drop_file(removal);
    if !removal.empties {
        let rest = removal.copy_rest(
            next.table,
            task,
            &Layout::new(metadata, rows::Order::Unsorted, target_size(metadata, policy)?)?,
        )?;
        rest.into_iter().for_each(|file| next.add(removal.data.beside(file, 0)));
    }
    Ok(())
}

/// All that decides which rows go, and how.
#[derive(PartialEq)]
struct Rule {
    days: u32,
    column: i32,
    kind: metadata::PrimitiveType,
    format_version: u8,
}

impl Rule {
    fn of(task: &Task, metadata: &TableMetadata, policy: &Policy) -> Result<Self> {
        let off = || {
            Error::Disabled("The table keeps its rows for ever (see floeberg table set --keep-rows)".into())
        };
        let (days, defaults) =
            (policy.row_days.ok_or_else(off)?, task.call(|lease| async move { lease.defaults().await })?);
        let (field, kind) = retention_column(metadata, &defaults).map_err(Error::Skipped)?;
        Ok(Self { days, column: field.id, kind: kind.clone(), format_version: metadata.format_version() })
    }

    /// A date is old once all of its day is. A time without a zone is taken for UTC.
    fn older_rows(&self, now: i64) -> Predicate {
        let cutoff = i128::from(now) * 1_000_000 - i128::from(self.days) * DAY.as_nanos().cast_signed();
        let limit = cutoff.div_euclid(nanos_per_unit(&self.kind).unwrap_or(1));
        Predicate::below(self.column, &self.kind, Value::Integer(limit))
    }
}
