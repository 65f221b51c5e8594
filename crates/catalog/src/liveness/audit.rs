//! Walks from a document to every file of its snapshots, and finds those that are not there.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use access::Permit;
use metadata::TableMetadata;

use super::{Flaw, Roots};
use crate::{Catalog, Error, Kind, Result};

/// Keys that are looked up together.
const BATCH: usize = 10_000;

/// A walk stops once it has found this many flaws.
const MAX_FLAWS: usize = 10_000;

/// The flawed files by key.
pub(crate) type Flaws = BTreeMap<String, Flaw>;

impl Catalog {
    /// The location of `document`, or of a file that its snapshots need, if that is not even in the trash.
    pub(crate) async fn first_missing_file(
        &self,
        table: &Permit,
        document: Arc<TableMetadata>,
    ) -> Result<Option<String>> {
        let roots = Roots { statistics: Vec::new(), ..Roots::of(table, document).await? };
        let mut flaws = self.audit_roots(table, roots).await?;
        self.find_missing(table, table.document.as_slice(), &mut flaws).await?;
        let missing = flaws.into_iter().find(|(_, flaw)| matches!(flaw, Flaw::Missing));
        Ok(missing.map(|(key, _)| format!("{}/{key}", table.location())))
    }

    /// The flaws of the table's document, and of its statistics files, manifest lists, manifests and data
    /// files. Older documents are not needed to read a table, so they may be gone.
    pub(crate) async fn audit(&self, table: &Permit) -> Result<Flaws> {
        if table.kind == Kind::Lance {
            return self.audit_dataset(table).await;
        }
        let mut flaws = Flaws::new();
        if table.kind == Kind::Iceberg {
            match self.current_roots(table).await {
                Ok(roots) => flaws = self.audit_roots(table, roots).await?,
                Err(Error::Internal(cause)) => {
                    flaws.extend(table.document.clone().map(|key| (key, Flaw::Damaged(cause))))
                }
                Err(error) => return Err(error),
            }
        }
        self.find_missing(table, table.document.as_slice(), &mut flaws).await?;
        Ok(flaws)
    }

    async fn audit_roots(&self, table: &Permit, roots: Roots) -> Result<Flaws> {
        let mut flaws = Flaws::new();
        let mut manifests = BTreeSet::from_iter(roots.manifests);
        for (key, object) in self.held(table, roots.lists).await? {
            match self.manifests_in(table, object.as_ref()).await? {
                Ok((_, named)) => manifests.extend(named),
                Err(flaw) => drop(flaws.insert(key, flaw)),
            }
        }
        self.find_missing(table, &roots.statistics, &mut flaws).await?;
        for (key, object) in self.held(table, manifests.into_iter().collect()).await? {
            if flaws.len() >= MAX_FLAWS {
                break;
            }
            match self.files_in(table, object.as_ref(), str::to_owned).await? {
                Ok((_, files)) => self.find_missing(table, &files, &mut flaws).await?,
                Err(flaw) => drop(flaws.insert(key, flaw)),
            }
        }
        Ok(flaws)
    }

    async fn find_missing(&self, table: &Permit, keys: &[String], flaws: &mut Flaws) -> Result<()> {
        for batch in keys.chunks(BATCH) {
            let missing =
                self.held(table, batch.to_vec()).await?.into_iter().filter(|(_, object)| object.is_none());
            flaws.extend(
                missing.map(|(key, _)| (key, Flaw::Missing)).take(MAX_FLAWS.saturating_sub(flaws.len())),
            );
        }
        Ok(())
    }
}
