//! The walk from a document to every file that its snapshots reach.

use std::collections::{HashMap, HashSet};

use manifest::relocate::{self, Layout, Listed};
use manifest::{Columns, FileContent, Manifest, ManifestContent, ManifestFile, Status};
use parking_lot::Mutex;
use serde::Serialize;

use crate::document::{Growth, List};
use crate::error::optional;
use crate::seen::Seen;
use crate::{Document, Error, Prefix, Progress, Result, Source, deletes, parallel, whole};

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

/// What lies below a manifest or a manifest list.
#[derive(Clone, Copy, Default)]
struct Below {
    growth: Growth,
    live_data_files: u64,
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
        let named = parallel::map(self.progress, "Reading the start version", &start.lists, |list| {
            skip(&list.path);
            let listed = optional(self.source.with(&list.path, |bytes| Ok(manifest::read_list(&bytes)?)))?;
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
        let lists = parallel::map(self.progress, "Rewriting manifest lists", &end.lists, |list| {
            Ok((list.snapshot, self.rewrite_list(list, &manifests)?))
        })?;
        let lists: HashMap<_, _> = lists.into_iter().collect();
        let files_in = |id: Option<i64>| id.and_then(|id| lists.get(&id)).map_or(0, |it| it.live_data_files);
        for list in &end.lists {
            let checked = whole::check_list(list, files_in(Some(list.snapshot)), files_in(list.parent));
            self.source.blame(&list.path, checked)?;
        }
        for (path, size) in &end.statistics {
            self.unchanged(path, *size, |counts| &mut counts.statistics_files)?;
        }
        Ok(lists.into_iter().map(|(snapshot, below)| (snapshot, below.growth)).collect())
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
        let mut found = parallel::map(self.progress, "Reading manifest lists", &end.lists, |list| {
            self.source.with(&list.path, |bytes| Ok(only_new(manifest::read_list(&bytes)?)))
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

    /// Gives the manifest's new length too.
    fn rewrite_manifest(
        &self,
        manifest: &ManifestFile,
        deletes: &HashMap<String, NewDeletes>,
    ) -> Result<(i64, Below)> {
        let (mut below, mut entries) = (Below::default(), 0);
        let bytes = self.source.with(&manifest.path, |old| {
            let visit = |file: Listed<'_>| {
                entries += 1;
                below.live_data_files +=
                    u64::from(file.status.is_live() && file.content == FileContent::Data);
                self.visit(file, deletes, &mut below.growth)
            };
            let new = relocate::manifest(&old, |path| self.moved(path), visit)?;
            whole::check_manifest(manifest, old.len(), entries).map(|()| new)
        })?;
        self.rewritten(&manifest.path, &bytes, |counts| &mut counts.manifests)?;
        Ok((bytes.len() as i64, below))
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

    fn rewrite_list(&self, list: &List, manifests: &HashMap<&str, (i64, Below)>) -> Result<Below> {
        let mut all = Below::default();
        let bytes = self.source.with(&list.path, |old| {
            relocate::list(&old, |manifest, added_by| {
                let changed = || Error::Damaged("it changed while it was being read".into());
                let &(length, below) = manifests.get(manifest).ok_or_else(changed)?;
                all.growth.add(below.growth, added_by == Some(list.snapshot));
                all.live_data_files += below.live_data_files;
                Ok((self.moved(manifest)?, length))
            })
        })?;
        self.rewritten(&list.path, &bytes, |counts| &mut counts.manifest_lists)?;
        Ok(all)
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
