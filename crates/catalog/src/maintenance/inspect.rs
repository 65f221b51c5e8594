//! What is on record about a leased table, for the reports that its readers ask for.

use records::log::Record;
use store::Tx;

use super::{Job, LastRun, Lease, parking, queue};
use crate::feed::is_open_to_readers;
use crate::{Result, copies};

/// How upkeep has gone for a table.
#[derive(Debug, Default)]
pub struct Upkeep {
    pub last_runs: Vec<(Job, LastRun)>,
    pub parked: Vec<Job>,
}

impl Lease {
    /// Whether the table is a mirror, whose rows only its source changes.
    pub fn is_mirror(&self) -> bool {
        self.permit.mirror_of.is_some()
    }

    /// Whether it is one that has its source's files too.
    pub async fn shares_files(&self) -> Result<bool> {
        let table = self.permit.clone();
        self.maintenance.store.read(move |tx| copies::shares_files(tx, &table)).await
    }

    pub async fn upkeep(&self) -> Result<Upkeep> {
        let id = self.table;
        let read = move |tx: &mut Tx| {
            Ok(Upkeep {
                last_runs: queue::last_runs(tx, id)?.into_iter().collect(),
                parked: parking::of_table(tx, id)?,
            })
        };
        self.maintenance.store.read(read).await
    }

    /// The table's records before the cursor `before`, or else its last ones, the newest first, with the cursor to go on
    /// from. Those that take more than the right to read the table are left out.
    pub async fn changes_before(&self, before: Option<i64>) -> Result<(Vec<Record>, Option<i64>)> {
        let log = &self.maintenance.log;
        let before = match before {
            Some(cursor) => cursor,
            None => log.end().await? + 1,
        };
        let mut records = log.read_back(self.permit.arn(), before).await?;
        let next = records.last().map(|oldest| oldest.cursor);
        records.retain(|record| is_open_to_readers(&record.change));
        Ok((records, next))
    }
}
