//! Walks from a document to every file of its snapshots, and finds those that are not there.

use std::collections::BTreeSet;
use std::sync::Arc;

use access::Permit;
use metadata::TableMetadata;

use super::manifests::Manifests;
use super::roots::Roots;
use crate::catalog::Services;
use crate::documents::Documents;
use crate::format::{FileProblem, FileProblems};
use crate::swap::Swap;
use crate::{Error, Memory, Reservation, Result};

/// Keys that are looked up together.
const BATCH: usize = 10_000;

/// A walk stops once it has found this many flaws.
const MAX_FLAWS: usize = 10_000;

/// Finds the files that an Iceberg table needs and lacks.
pub(crate) struct Verifier {
    memory: Arc<Memory>,
    documents: Arc<Documents>,
    manifests: Arc<Manifests>,
}

impl Verifier {
    pub(crate) fn new(
        services: &Services,
        documents: &Arc<Documents>,
        manifests: &Arc<Manifests>,
    ) -> Arc<Self> {
        Arc::new(Self {
            memory: services.memory.clone(),
            documents: documents.clone(),
            manifests: manifests.clone(),
        })
    }

    /// The location of `document`, or of a file that its snapshots need, if that is not even in the trash.
    async fn first_missing_file(
        &self,
        reservation: &Reservation,
        table: &Permit,
        document: Arc<TableMetadata>,
    ) -> Result<Option<String>> {
        let roots = Roots { statistics: Vec::new(), ..Roots::of(table, document).await? };
        let mut problems = self.problems_under(reservation, table, roots).await?;
        self.find_missing(table, table.document.as_slice(), &mut problems).await?;
        let missing = problems.into_iter().find(|(_, problem)| matches!(problem, FileProblem::Missing));
        Ok(missing.map(|(key, _)| format!("{}/{key}", table.location())))
    }

    /// The flaws of the table's document, and of its statistics files, manifest lists, manifests and data
    /// files. Older documents are not needed to read a table, so they may be gone.
    pub(crate) async fn find_problems(&self, table: &Permit) -> Result<FileProblems> {
        let (mut problems, reservation) = (FileProblems::new(), self.memory.reserve_nothing(table));
        match Roots::current(table, &self.documents, &self.memory).await {
            Ok(roots) => problems = self.problems_under(&reservation, table, roots).await?,
            Err(Error::Internal(cause)) => {
                problems.extend(table.document.clone().map(|key| (key, FileProblem::Damaged(cause))))
            }
            Err(error) => return Err(error),
        }
        self.find_missing(table, table.document.as_slice(), &mut problems).await?;
        Ok(problems)
    }

    async fn problems_under(
        &self,
        reservation: &Reservation,
        table: &Permit,
        roots: Roots,
    ) -> Result<FileProblems> {
        let mut problems = FileProblems::new();
        let mut manifests = BTreeSet::from_iter(roots.manifests);
        for (key, object) in self.manifests.find_objects(table, roots.lists).await? {
            match self.manifests.manifests_in(reservation, table, object.as_ref()).await? {
                Ok((_, named)) => manifests.extend(named),
                Err(problem) => drop(problems.insert(key, problem)),
            }
        }
        self.find_missing(table, &roots.statistics, &mut problems).await?;
        for (key, object) in self.manifests.find_objects(table, manifests.into_iter().collect()).await? {
            if problems.len() >= MAX_FLAWS {
                break;
            }
            match self.manifests.files_in(reservation, table, object.as_ref(), str::to_owned).await? {
                Ok((_, files)) => self.find_missing(table, &files, &mut problems).await?,
                Err(problem) => drop(problems.insert(key, problem)),
            }
        }
        Ok(problems)
    }

    async fn find_missing(&self, table: &Permit, keys: &[String], problems: &mut FileProblems) -> Result<()> {
        for batch in keys.chunks(BATCH) {
            let missing = self
                .manifests
                .find_objects(table, batch.to_vec())
                .await?
                .into_iter()
                .filter(|(_, object)| object.is_none());
            problems.extend(
                missing
                    .map(|(key, _)| (key, FileProblem::Missing))
                    .take(MAX_FLAWS.saturating_sub(problems.len())),
            );
        }
        Ok(())
    }

    /// Refuses a document that reaches a file which is gone for good, and makes `swap` stale if one may go
    /// before it applies.
    pub(crate) async fn with_all_files(
        &self,
        reservation: &Reservation,
        swap: Swap,
        metadata: &Arc<TableMetadata>,
    ) -> Result<Swap> {
        let mark = self.manifests.sweep_mark(&swap.base).await?;
        match self.first_missing_file(reservation, &swap.result(), metadata.clone()).await? {
            Some(path) => Err(Error::Invalid(format!("The table needs the file {path}, which is gone"))),
            None => Ok(Swap { unswept_since: Some(mark), ..swap }),
        }
    }
}
