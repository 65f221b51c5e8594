//! The walk from a document to every file that its snapshots reach.

use std::collections::{HashMap, HashSet};

use manifest::relocate::{self, Layout, Listed};
use manifest::{Columns, FileContent, Manifest, ManifestContent, ManifestFile, Status};
use parking_lot::Mutex;
use serde::Serialize;

use crate::document::Growth;
use crate::error::optional;
use crate::seen::Seen;
use crate::{Document, Error, Prefix, Progress, Result, Source, deletes, parallel};

/// How many files of each kind a run dealt with.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct Counts {
    /// Metadata documents, rewritten.
    pub documents: u64,
    /// Rewritten.
    pub manifest_lists: u64,
    /// Rewritten.
    pub manifests: u64,
    /// Position delete files and files of deletion vectors, rewritten.
    pub position_delete_files: u64,
    /// Unchanged.
    pub data_files: u64,
    /// Unchanged.
    pub equality_delete_files: u64,
    /// Unchanged.
    pub statistics_files: u64,
}

/// Takes each file of the new table once, by its key.
pub(crate) trait Sink: Sync {
    fn rewritten(&self, key: &str, bytes: &[u8]) -> Result<()>;
    /// `size` is what the table records.
    fn unchanged(&self, key: &str, size: u64) -> Result<()>;
}

type Counter = fn(&mut Counts) -> &mut u64;

/// A position delete file that has been rewritten.
struct NewDeletes {
    layout: Layout,
    /// Summaries count a vector's blob, which stays as it is, and not the file around it.
    is_vectors: bool,
}

pub(crate) struct Walk<'a> {
    source: &'a Source,
    to: &'a Prefix,
    sink: &'a dyn Sink,
    progress: Progress<'a>,
    seen: Seen,
    counts: Mutex<Counts>,
}

impl<'a> Walk<'a> {
    pub fn new(source: &'a Source, to: &'a Prefix, sink: &'a dyn Sink, progress: Progress<'a>) -> Self {
        Self { source, to, sink, progress, seen: Seen::default(), counts: Mutex::default() }
    }

    pub fn counts(&self) -> Counts {
        *self.counts.lock()
    }

    /// Keeps from the sink all that `start` reaches. What has expired since cannot be opened, so a file that
    /// only it would vouch for goes to the sink again.
    pub fn skip_reach_of(&self, start: &Document) -> Result<()> {
        let skip = |path: &str| self.source.prefix.key(path).is_ok_and(|key| self.seen.insert(key));
        let named = parallel::map(self.progress, "Reading the start version", &start.lists, |(_, list)| {
            skip(list);
            let listed = optional(self.source.with(list, |bytes| Ok(manifest::read_list(&bytes)?)))?;
            Ok(listed.into_iter().flatten().map(|it| it.path).filter(|path| skip(path)).collect::<Vec<_>>())
        })?;
        let mut manifests = named.concat();
        manifests.extend(start.manifests.iter().filter(|path| skip(path)).cloned());
        parallel::map(self.progress, "Reading the start version's manifests", &manifests, |path| {
            optional(self.source.with(path, |bytes| Ok(manifest::live_paths(&bytes, |file| _ = skip(file))?)))
        })?;
        start.statistics.iter().for_each(|(path, _)| _ = skip(path));
        Ok(())
    }

    /// Gives the sink every file below `end`, and says how each snapshot's files have grown.
    pub fn run(&self, end: &Document) -> Result<HashMap<i64, Growth>> {
        let manifests = self.manifests_of(end)?;
        let deletes = self.rewrite_deletes(&manifests)?;
        let manifests = parallel::map(self.progress, "Rewriting manifests", &manifests, |manifest| {
            Ok((manifest.path.as_str(), self.rewrite_manifest(manifest, &deletes)?))
        })?;
        let manifests = manifests.into_iter().collect();
        let growth =
            parallel::map(self.progress, "Rewriting manifest lists", &end.lists, |(snapshot, list)| {
                Ok((*snapshot, self.rewrite_list(*snapshot, list, &manifests)?))
            })?;
        for (path, size) in &end.statistics {
            self.unchanged(path, *size, |counts| &mut counts.statistics_files)?;
        }
        Ok(growth.into_iter().collect())
    }

    fn manifests_of(&self, end: &Document) -> Result<Vec<ManifestFile>> {
        let paths = Mutex::new(HashSet::new());
        let only_new = |mut manifests: Vec<ManifestFile>| {
            let mut paths = paths.lock();
            manifests
                .retain(|manifest| !paths.contains(&manifest.path) && paths.insert(manifest.path.clone()));
            manifests.shrink_to_fit();
            manifests
        };
        let mut found = parallel::map(self.progress, "Reading manifest lists", &end.lists, |(_, list)| {
            self.source.with(list, |bytes| Ok(only_new(manifest::read_list(&bytes)?)))
        })?;
        let unlisted = |path: &String| ManifestFile { path: path.clone(), ..ManifestFile::default() };
        found.push(only_new(end.manifests.iter().map(unlisted).collect()));
        Ok(found.into_iter().flatten().collect())
    }

    /// Only live files are opened: one that a DELETED entry names may have expired.
    fn rewrite_deletes(&self, manifests: &[ManifestFile]) -> Result<HashMap<String, NewDeletes>> {
        let manifests: Vec<_> =
            manifests.iter().filter(|it| it.content == ManifestContent::Deletes).collect();
        let (formats, no_columns) = (Mutex::new(HashMap::new()), Default::default());
        parallel::map(self.progress, "Reading delete manifests", &manifests, |manifest| {
            self.source.with(&manifest.path, |bytes| {
                for entry in Manifest::parse(&bytes)?.entries(Columns::Only(&no_columns)) {
                    let entry = entry?;
                    if entry.status.is_live() && entry.file.content == FileContent::PositionDeletes {
                        formats.lock().insert(entry.file.path, entry.file.format);
                    }
                }
                Ok(())
            })
        })?;
        let files = Vec::from_iter(formats.into_inner());
        let rewritten =
            parallel::map(self.progress, "Rewriting position deletes", &files, |(path, format)| {
                let (bytes, layout) = self
                    .source
                    .with(path, |bytes| deletes::rewrite(format, bytes, |path| self.moved(path)))?;
                self.rewritten(path, &bytes, |counts| &mut counts.position_delete_files)?;
                Ok((path.clone(), NewDeletes { layout, is_vectors: format.eq_ignore_ascii_case("puffin") }))
            })?;
        Ok(rewritten.into_iter().collect())
    }

    /// Gives the manifest's new length, and the growth of its files.
    fn rewrite_manifest(
        &self,
        manifest: &ManifestFile,
        deletes: &HashMap<String, NewDeletes>,
    ) -> Result<(i64, Growth)> {
        let (mut growth, mut entries) = (Growth::default(), 0);
        let bytes = self.source.with(&manifest.path, |old| {
            let visit = |file: Listed<'_>| {
                entries += 1;
                self.visit(file, deletes, &mut growth)
            };
            let new = relocate::manifest(&old, |path| self.moved(path), visit)?;
            check_whole(manifest, old.len(), entries).map(|()| new)
        })?;
        self.rewritten(&manifest.path, &bytes, |counts| &mut counts.manifests)?;
        Ok((bytes.len() as i64, growth))
    }

    fn visit<'d>(
        &self,
        Listed { status, content, path, size }: Listed<'_>,
        deletes: &'d HashMap<String, NewDeletes>,
        growth: &mut Growth,
    ) -> Result<Option<&'d Layout>> {
        let counter: Counter = match content {
            _ if !status.is_live() => return Ok(None),
            FileContent::Data => |counts| &mut counts.data_files,
            FileContent::EqualityDeletes => |counts| &mut counts.equality_delete_files,
            FileContent::PositionDeletes => {
                let misplaced =
                    || Error::Damaged(format!("it is listed as holding data, but names the deletes {path}"));
                let NewDeletes { layout, is_vectors } = deletes.get(path).ok_or_else(misplaced)?;
                let grown = if *is_vectors { 0 } else { layout.size.saturating_sub(size) };
                growth.add(Growth { live: grown, added: grown }, status == Status::Added);
                return Ok(Some(layout));
            }
        };
        self.unchanged(path, size.try_into().unwrap_or_default(), counter).map(|()| None)
    }

    fn rewrite_list(
        &self,
        snapshot: i64,
        path: &str,
        manifests: &HashMap<&str, (i64, Growth)>,
    ) -> Result<Growth> {
        let mut growth = Growth::default();
        let bytes = self.source.with(path, |old| {
            relocate::list(&old, |manifest, added_by| {
                let changed = || Error::Damaged("it changed while it was being read".into());
                let &(length, grown) = manifests.get(manifest).ok_or_else(changed)?;
                growth.add(grown, added_by == Some(snapshot));
                Ok((self.moved(manifest)?, length))
            })
        })?;
        self.rewritten(path, &bytes, |counts| &mut counts.manifest_lists)?;
        Ok(growth)
    }

    fn moved(&self, path: &str) -> Result<String> {
        self.source.prefix.replace(path, self.to)
    }

    fn rewritten(&self, path: &str, bytes: &[u8], counter: Counter) -> Result<()> {
        self.if_new(path, counter, |key| self.sink.rewritten(key, bytes))
    }

    fn unchanged(&self, path: &str, size: u64, counter: Counter) -> Result<()> {
        self.if_new(path, counter, |key| self.sink.unchanged(key, size))
    }

    fn if_new(&self, path: &str, counter: Counter, give: impl FnOnce(&str) -> Result<()>) -> Result<()> {
        let key = self.source.prefix.key(path)?;
        if !self.seen.insert(key) {
            return Ok(());
        }
        *counter(&mut self.counts.lock()) += 1;
        give(key)
    }
}

impl Growth {
    fn add(&mut self, part: Self, is_added: bool) {
        self.live = self.live.saturating_add(part.live);
        self.added = self.added.saturating_add(if is_added { part.added } else { 0 });
    }
}

/// Avro cannot tell a file that was cut between two blocks from a whole one. Some writers record a wrong
/// length or a wrong count, so it takes both to condemn a file.
fn check_whole(manifest: &ManifestFile, length: usize, entries: i64) -> Result<()> {
    let counts = [manifest.added_files, manifest.existing_files, manifest.deleted_files];
    let recorded = counts.into_iter().flatten().fold(0, i64::saturating_add);
    if (length as i64) < manifest.length && entries < recorded {
        return Err(Error::Damaged(format!("it is cut short, after {entries} of its {recorded} entries")));
    }
    Ok(())
}
