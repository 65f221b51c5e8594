//! Lance tables, behind the seam that all formats share.

use std::collections::HashSet;

use access::Permit;
use async_trait::async_trait;
use bytes::Bytes;

use super::dataset::Dataset;
use super::{DATASETS, Datasets};
use crate::format::{Document, FileProblems, Format};
use crate::{Error, Reservation, Result, Table};

#[async_trait]
impl Format for Datasets {
    /// Lance's clients manage their own files.
    async fn live_keys(&self, _: &Permit, _: HashSet<String>) -> Result<HashSet<String>> {
        Ok(HashSet::new())
    }

    /// Only the newest version has to be whole. Clients clean up the older ones as they please.
    async fn find_problems(&self, table: &Permit) -> Result<FileProblems> {
        let dataset = Dataset::of(table);
        let Some(name) = self.latest_manifest(&dataset).await? else { return Ok(FileProblems::new()) };
        let problems = self.problems_of(&dataset, name).await?;
        Ok(if self.latest_manifest(&dataset).await? == Some(name) { problems } else { FileProblems::new() })
    }

    async fn read_json(&self, _: &Reservation, table: &Permit) -> Result<Bytes> {
        Err(Error::Unsupported(format!(
            "{} is a Lance table, and has no metadata document",
            table.full_name()
        )))
    }

    async fn read_document(&self, _: &Reservation, _: &Permit) -> Result<Option<Document>> {
        Ok(None)
    }

    /// Refuses a write to a dataset other than the current one: its writer would be told that rows are safe
    /// which no reader of the table will see.
    fn check_write(&self, table: &Table, key: &str) -> Result<()> {
        if key.starts_with(DATASETS) && !key.starts_with(&Dataset::of(table).key("")) {
            return Err(Error::Denied(format!(
                "{key} is not in the table's current dataset; if the table was overwritten, open it again"
            )));
        }
        Ok(())
    }

    fn writable_keys_vary(&self) -> bool {
        true
    }
}
