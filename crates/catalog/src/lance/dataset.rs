//! Opens a dataset, and finds what it lacks.

use lance::{Manifest, ManifestName, VERSIONS};
use objects::index::{self, ListQuery};
use store::Tx;
use uuid::Uuid;

use super::Datasets;
use crate::documents::offload;
use crate::files::MAX_ENTRIES;
use crate::format::{FileProblem, FileProblems};
use crate::{Error, Holder, Reservation, Result, Table};

/// A manifest's bytes, its message and what is made of that, as a multiple of its size.
const COPIES_OF_A_MANIFEST: u64 = 8;
/// The most missing files that are reported for one dataset.
const MAX_MISSING: usize = 10_000;

/// A prefix of a table's bucket.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Dataset {
    pub table: Uuid,
    /// Without a slash at its end.
    pub prefix: String,
}

impl Dataset {
    /// The current dataset of a Lance table.
    pub fn of(table: &Table) -> Self {
        Self { table: table.id, prefix: table.document.clone().unwrap_or_default() }
    }

    pub fn key(&self, path: &str) -> String {
        format!("{}/{path}", self.prefix)
    }

    pub fn location(&self) -> String {
        format!("{}/{}", Table::location_of(self.table), self.prefix)
    }

    /// Up to `limit` keys under `directory`, from the first after `after`.
    pub fn keys(&self, tx: &mut Tx, directory: &str, after: &str, limit: usize) -> Result<Vec<String>> {
        let query =
            ListQuery { prefix: self.key(directory), after: after.into(), limit, ..ListQuery::default() };
        Ok(index::list(tx, self.table, &query)?.entries.into_iter().map(|entry| entry.name).collect())
    }

    /// The manifest of the newest version.
    pub fn latest(&self, tx: &mut Tx) -> Result<Option<ManifestName>> {
        let (directory, mut after, mut limit) = (self.key(VERSIONS), String::new(), 1);
        let mut newest = None::<ManifestName>;
        while !newest.is_some_and(|name| name.inverted) {
            let mut keys = self.keys(tx, VERSIONS, &after, limit)?;
            let names = keys.iter().filter_map(|key| ManifestName::parse(key.strip_prefix(&directory)?));
            newest = names.chain(newest).max_by_key(|name| name.version);
            let Some(last) = keys.pop() else { break };
            (after, limit) = (last, MAX_ENTRIES);
        }
        Ok(newest)
    }

    /// The manifest of one version.
    pub fn find(&self, tx: &mut Tx, version: u64) -> Result<Option<ManifestName>> {
        for name in [true, false].map(|inverted| ManifestName { version, inverted }) {
            if index::get(tx, self.table, &self.key(&name.path()))?.is_some() {
                return Ok(Some(name));
            }
        }
        Ok(None)
    }
}

impl Datasets {
    pub(super) async fn latest_manifest(&self, dataset: &Dataset) -> Result<Option<ManifestName>> {
        let dataset = dataset.clone();
        self.store.scan(move |tx| dataset.latest(tx)).await
    }

    pub(super) async fn open_manifest(
        &self,
        reservation: &Reservation,
        dataset: &Dataset,
        name: ManifestName,
    ) -> Result<Result<Manifest, FileProblem>> {
        let (id, key) = (dataset.table, dataset.key(&name.path()));
        let Some(object) = self.store.read(move |tx| index::get(tx, id, &key)).await? else {
            return Ok(Err(FileProblem::Missing));
        };
        let limit = self.settings.max_metadata_size;
        if object.size > limit {
            return Ok(Err(FileProblem::Unreadable(format!("it is over the limit of {limit} bytes"))));
        }
        let _extension = reservation.extend(object.size.saturating_mul(COPIES_OF_A_MANIFEST)).await?;
        let file = match self.objects.read_all(&object).await {
            Ok(file) => file,
            Err(error) => return FileProblem::of(error).map(Err),
        };
        let parse =
            move || Ok(Manifest::parse(&file).map_err(|cause| FileProblem::Unreadable(cause.to_string())));
        offload(object.size, parse).await
    }

    /// The flaws of one version: of its manifest, or else of the files of its rows.
    pub(super) async fn problems_of(&self, dataset: &Dataset, name: ManifestName) -> Result<FileProblems> {
        let reservation = self.memory.reserve_nothing(Holder::SERVER);
        let manifest = match self.open_manifest(&reservation, dataset, name).await? {
            Ok(manifest) => manifest,
            Err(problem) => return Ok([(dataset.key(&name.path()), problem)].into()),
        };
        let dataset = dataset.clone();
        let find = move |tx: &mut Tx| {
            let mut problems = FileProblems::new();
            for key in manifest.files().map(|path| dataset.key(&path)) {
                if problems.len() < MAX_MISSING && index::get(tx, dataset.table, &key)?.is_none() {
                    problems.insert(key, FileProblem::Missing);
                }
            }
            Ok(problems)
        };
        self.store.scan(find).await
    }

    /// The newest version of a dataset, if that opens and has all its files. A refusal names `original`,
    /// which the dataset is, or is a copy of.
    pub(super) async fn validate(&self, dataset: &Dataset, original: &Dataset) -> Result<u64> {
        let refusal =
            |cause| Error::Invalid(format!("{} is not a Lance dataset: {cause}", original.location()));
        let name =
            self.latest_manifest(dataset).await?.ok_or_else(|| refusal("it has no manifest".to_owned()))?;
        match self.problems_of(dataset, name).await?.pop_first() {
            None => Ok(name.version),
            Some((key, problem)) => {
                Err(refusal(format!("{} {problem}", key.strip_prefix(&dataset.key("")).unwrap_or(&key))))
            }
        }
    }
}
