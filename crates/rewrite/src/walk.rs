//! The walk from a document to every file that its snapshots reach.

use std::collections::HashMap;

use bytes::Bytes;
use manifest::relocate::{self, Layout, Listed};
use manifest::walk::live_files;
use manifest::{FileContent, ManifestContent, ManifestFile, Status};
use parking_lot::Mutex;
use serde::Serialize;

use crate::document::{Growth, List};
use crate::error::optional;
use crate::seen::Seen;
use crate::{Document, Error, Origin, Prefix, Progress, Result, deletes, parallel, whole};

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
pub trait Sink: Sync {
    /// Takes a file that was written anew.
    fn rewritten(&self, key: &str, bytes: &[u8]) -> Result<()>;

    /// Takes a file that stays as it is. `size` is what the table records.
    fn unchanged(&self, key: &str, size: u64) -> Result<()>;

    /// What an earlier run made of this file, if that is to stay. Another release may have written other bytes.
    fn earlier(&self, _key: &str) -> Result<Option<Bytes>> {
        Ok(None)
    }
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

struct NewManifest {
    path: String,
    length: i64,
    below: Below,
}

/// What has been rewritten, by its old path or its snapshot.
#[derive(Default)]
struct Done {
    deletes: HashMap<String, NewDeletes>,
    manifests: HashMap<String, NewManifest>,
    lists: HashMap<i64, Below>,
}

pub(crate) struct Walk<'a> {
    source: &'a dyn Origin,
    to: &'a Prefix,
    sink: &'a dyn Sink,
    progress: Progress<'a>,
    seen: Seen,
    counts: Mutex<Counts>,
    /// Whether the files may have been cut short on their way here.
    doubts: bool,
}

impl<'a> Walk<'a> {
    pub fn new(source: &'a dyn Origin, to: &'a Prefix, sink: &'a dyn Sink, progress: Progress<'a>) -> Self {
        Self { source, to, sink, progress, seen: Seen::default(), counts: Mutex::default(), doubts: true }
    }

    /// For files that are known to be whole, whatever their writers recorded.
    pub fn trusting(self) -> Self {
        Self { doubts: false, ..self }
    }

    pub fn counts(&self) -> Counts {
        *self.counts.lock()
    }

    /// Keeps from the sink all that `start` reaches. What has expired since cannot be opened, so a file that
    /// only it would vouch for goes to the sink again.
    pub fn skip_reach_of(&self, start: &Document) -> Result<()> {
        let skip = |path: &str| self.source.prefix().key(path).is_ok_and(|key| self.seen.insert(key));
        let named = parallel::map(self.progress, "Reading the start version", &start.lists, |list| {
            skip(&list.path);
            let listed = optional(self.source.with(&list.path, |bytes| Ok(manifest::read_list(&bytes)?)))?;
            Ok(listed.into_iter().flatten().map(|it| it.path).filter(|path| skip(path)).collect::<Vec<_>>())
        })?;
        let mut manifests = named.concat();
        manifests.extend(start.manifests.iter().filter(|path| skip(path)).cloned());
        parallel::map(self.progress, "Reading the start version's manifests", &manifests, |path| {
            optional(self.source.with(path, |bytes| Ok(live_files(&bytes, |file| _ = skip(&file.path))?)))
        })?;
        start.statistics.iter().for_each(|(path, _)| _ = skip(path));
        Ok(())
    }

    /// Gives the sink every file below `end`, and says how each snapshot's files have grown.
    ///
    /// A list is rewritten once its manifests are. The newest goes first, since in a history of appends it names
    /// the manifests of all the others, which are then read only once. `known` has the key and new length of each manifest
    /// that the sink has already, with all below it.
    pub fn run(&self, end: &Document, known: HashMap<String, i64>) -> Result<HashMap<i64, Growth>> {
        let mut done = Done::default();
        done.manifests.extend(known.into_iter().map(|(key, length)| {
            let new = NewManifest { path: self.to.join(&key), length, below: Below::default() };
            (self.source.prefix().join(&key), new)
        }));
        let unlisted = |path: &String| ManifestFile { path: path.clone(), ..ManifestFile::default() };
        self.rewrite_manifests(end.manifests.iter().map(unlisted).collect(), &mut done)?;
        let mut lists: Vec<_> = end.lists.iter().collect();
        let newest = lists.split_off(lists.len().saturating_sub(1));
        lists.extend(self.advance(&newest, &mut done)?);
        let waiting = self.advance(&lists, &mut done)?;
        if let Some(list) = self.advance(&waiting, &mut done)?.first() {
            return self
                .source
                .blame(&list.path, Err(Error::Damaged("it changed while it was being read".into())));
        }
        let files_in =
            |id: Option<i64>| id.and_then(|id| done.lists.get(&id)).map_or(0, |it| it.live_data_files);
        for list in end.lists.iter().filter(|_| self.doubts) {
            let checked = whole::check_list(list, files_in(Some(list.snapshot)), files_in(list.parent));
            self.source.blame(&list.path, checked)?;
        }
        for (path, size) in &end.statistics {
            self.unchanged(path, *size, |counts| &mut counts.statistics_files)?;
        }
        Ok(done.lists.into_iter().map(|(snapshot, below)| (snapshot, below.growth)).collect())
    }

    /// Rewrites the lists whose manifests are done. Of the others, which it gives back, it rewrites the manifests.
    fn advance<'l>(&self, lists: &[&'l List], done: &mut Done) -> Result<Vec<&'l List>> {
        let needed = Mutex::new(HashMap::new());
        let tried = parallel::map(self.progress, "Rewriting manifest lists", lists, |&list| {
            let rewritten = self.source.with(&list.path, |old| {
                let rewritten = relocate_list(&old, list.snapshot, &done.manifests)?;
                if rewritten.is_none() {
                    let mut named = manifest::read_list(&old)?;
                    named.retain(|it| !done.manifests.contains_key(&it.path));
                    needed.lock().extend(named.into_iter().map(|it| (it.path.clone(), it)));
                }
                Ok(rewritten)
            })?;
            let Some((bytes, below)) = rewritten else { return Ok((list, None)) };
            self.rewritten(&list.path, &bytes, |counts| &mut counts.manifest_lists)?;
            Ok((list, Some(below)))
        })?;
        self.rewrite_manifests(needed.into_inner().into_values().collect(), done)?;
        done.lists.extend(tried.iter().filter_map(|(list, below)| Some((list.snapshot, (*below)?))));
        Ok(tried.into_iter().filter(|(_, below)| below.is_none()).map(|(list, _)| list).collect())
    }

    fn rewrite_manifests(&self, manifests: Vec<ManifestFile>, done: &mut Done) -> Result<()> {
        self.rewrite_deletes(&manifests, &mut done.deletes)?;
        done.manifests.extend(parallel::map(self.progress, "Rewriting manifests", &manifests, |manifest| {
            Ok((manifest.path.clone(), self.rewrite_manifest(manifest, &done.deletes)?))
        })?);
        Ok(())
    }

    /// Only live files are opened: one that a DELETED entry names may have expired.
    fn rewrite_deletes(
        &self,
        manifests: &[ManifestFile],
        done: &mut HashMap<String, NewDeletes>,
    ) -> Result<()> {
        let manifests: Vec<_> =
            manifests.iter().filter(|it| it.content == ManifestContent::Deletes).collect();
        let formats = Mutex::new(HashMap::new());
        parallel::map(self.progress, "Reading delete manifests", &manifests, |manifest| {
            self.source.with(&manifest.path, |bytes| {
                Ok(live_files(&bytes, |file| {
                    if file.content == FileContent::PositionDeletes {
                        formats.lock().insert(file.path, file.format);
                    }
                })?)
            })
        })?;
        let files: Vec<_> =
            formats.into_inner().into_iter().filter(|(path, _)| !done.contains_key(path)).collect();
        let rewritten =
            parallel::map(self.progress, "Rewriting position deletes", &files, |(path, format)| {
                let layout = self.rewrite_delete_file(path, format)?;
                Ok((path.clone(), NewDeletes { layout, is_vectors: format.eq_ignore_ascii_case("puffin") }))
            })?;
        done.extend(rewritten);
        Ok(())
    }

    fn rewrite_delete_file(&self, path: &str, format: &str) -> Result<Layout> {
        if let Some(earlier) = self.sink.earlier(self.source.prefix().key(path)?)? {
            return self.source.blame(path, deletes::layout_of(format, earlier));
        }
        let (bytes, layout) =
            self.source.with(path, |bytes| deletes::rewrite(format, bytes, |path| self.moved(path)))?;
        self.rewritten(path, &bytes, |counts| &mut counts.position_delete_files).map(|()| layout)
    }

    fn rewrite_manifest(
        &self,
        manifest: &ManifestFile,
        deletes: &HashMap<String, NewDeletes>,
    ) -> Result<NewManifest> {
        let (mut below, mut entries) = (Below::default(), 0);
        let bytes = self.source.with(&manifest.path, |old| {
            let visit = |file: Listed<'_>| {
                entries += 1;
                below.live_data_files +=
                    u64::from(file.status.is_live() && file.content == FileContent::Data);
                self.visit(file, deletes, &mut below.growth)
            };
            let new = relocate::manifest(&old, |path| self.moved(path), visit)?;
            if self.doubts {
                whole::check_manifest(manifest, old.len(), entries)?;
            }
            Ok(new)
        })?;
        let length = match self.sink.earlier(self.source.prefix().key(&manifest.path)?)? {
            Some(earlier) => earlier.len(),
            None => self
                .rewritten(&manifest.path, &bytes, |counts| &mut counts.manifests)
                .map(|()| bytes.len())?,
        };
        Ok(NewManifest { path: self.moved(&manifest.path)?, length: length as i64, below })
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

    fn moved(&self, path: &str) -> Result<String> {
        self.source.prefix().replace(path, self.to)
    }

    fn rewritten(&self, path: &str, bytes: &[u8], counter: Counter) -> Result<()> {
        self.if_new(path, counter, |key| self.sink.rewritten(key, bytes))
    }

    fn unchanged(&self, path: &str, size: u64, counter: Counter) -> Result<()> {
        self.if_new(path, counter, |key| self.sink.unchanged(key, size))
    }

    fn if_new(&self, path: &str, counter: Counter, give: impl FnOnce(&str) -> Result<()>) -> Result<()> {
        let key = self.source.prefix().key(path)?;
        if !self.seen.insert(key) {
            return Ok(());
        }
        *counter(&mut self.counts.lock()) += 1;
        give(key)
    }
}

/// The new list, or `None` if it names a manifest that is not among `manifests`.
fn relocate_list(
    old: &[u8],
    snapshot: i64,
    manifests: &HashMap<String, NewManifest>,
) -> Result<Option<(Vec<u8>, Below)>> {
    let mut all = Below::default();
    let new = relocate::list(old, |path, added_by| {
        let NewManifest { path, length, below } =
            manifests.get(path).ok_or_else(|| Error::Missing(path.into()))?;
        all.growth.add(below.growth, added_by == Some(snapshot));
        all.live_data_files += below.live_data_files;
        Ok((path, *length))
    });
    Ok(optional(new)?.map(|bytes| (bytes, all)))
}

impl Growth {
    fn add(&mut self, part: Self, is_added: bool) {
        self.live = self.live.saturating_add(part.live);
        self.added = self.added.saturating_add(if is_added { part.added } else { 0 });
    }
}
