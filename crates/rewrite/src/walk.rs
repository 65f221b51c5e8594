//! The walk from a document to every file that its snapshots reach.

use std::borrow::Cow;
use std::cell::RefCell;
use std::collections::HashMap;

use bytes::Bytes;
use manifest::relocate::{self, Layout, Listed, Moved};
use manifest::walk::live_files;
use manifest::{FileContent, ManifestContent, ManifestFile};
use parking_lot::Mutex;
use serde::Serialize;

use crate::document::{List, Totals};
use crate::error::optional;
use crate::inspect::Inspector;
use crate::seen::Seen;
use crate::tally::{Below, NamedPaths};
use crate::whole::Suspect;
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

#[derive(Default)]
struct NewManifest {
    moved: Moved,
    below: Below,
    suspect: Option<Suspect>,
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
    /// Checks the files that stay as they are. With it, the records of writers are corrected.
    inspector: Option<&'a Inspector<'a>>,
}

impl<'a> Walk<'a> {
    pub fn new(source: &'a dyn Origin, to: &'a Prefix, sink: &'a dyn Sink, progress: Progress<'a>) -> Self {
        Self {
            source,
            to,
            sink,
            progress,
            seen: Seen::default(),
            counts: Mutex::default(),
            doubts: true,
            inspector: None,
        }
    }

    /// For files that are known to be whole, whatever their writers recorded.
    pub fn trusting(self) -> Self {
        Self { doubts: false, ..self }
    }

    pub fn correcting(self, inspector: &'a Inspector<'a>) -> Self {
        Self { inspector: Some(inspector), ..self }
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

    /// Gives the sink every file below `end`, and says what each snapshot's summary is to say.
    ///
    /// A list is rewritten once its manifests are. The newest goes first, since in a history of appends it names
    /// the manifests of all the others, which are then read only once. `known` has the key and new length of each manifest
    /// that the sink has already, with all below it.
    pub fn run(&self, end: &Document, known: HashMap<String, i64>) -> Result<HashMap<i64, Totals>> {
        let mut done = Done::default();
        done.manifests.extend(known.into_iter().map(|(key, length)| {
            let moved = Moved { path: self.to.join(&key), length, counts: None };
            let new = NewManifest { moved, ..NewManifest::default() };
            (self.source.prefix().join(&key), new)
        }));
        self.rewrite_unlisted(end, &mut done)?;
        let mut lists: Vec<_> = end.lists.iter().collect();
        let newest = lists.split_off(lists.len().saturating_sub(1));
        lists.extend(self.advance(&newest, &mut done)?);
        let waiting = self.advance(&lists, &mut done)?;
        if let Some(list) = self.advance(&waiting, &mut done)?.first() {
            return self
                .source
                .blame(&list.path, Err(Error::Damaged("it changed while it was being read".into())));
        }
        end.lists.iter().try_for_each(|list| self.check_list(list, &done))?;
        for (path, size) in &end.statistics {
            self.unchanged(path, *size, |counts| &mut counts.statistics_files)?;
        }
        Ok(done.lists.into_iter().map(|(snapshot, below)| (snapshot, below.totals())).collect())
    }

    /// Goes through the snapshots one by one, and gives those that need a file which is gone or damaged, with the cause.
    pub fn broken_snapshots(&self, end: &Document) -> Result<Vec<(i64, Error)>> {
        let (mut done, mut broken) = (Done::default(), Vec::new());
        self.rewrite_unlisted(end, &mut done)?;
        for list in &end.lists {
            let walked =
                self.advance(&[list], &mut done).and_then(|waiting| self.advance(&waiting, &mut done));
            match walked.and_then(|_| self.check_list(list, &done)) {
                Err(cause) if cause.is_damage() => broken.push((list.snapshot, cause)),
                other => other?,
            }
        }
        Ok(broken)
    }

    fn rewrite_unlisted(&self, end: &Document, done: &mut Done) -> Result<()> {
        let unlisted = |path: &String| ManifestFile { path: path.clone(), ..ManifestFile::default() };
        self.rewrite_manifests(end.manifests.iter().map(unlisted).collect(), done)
    }

    fn check_list(&self, list: &List, done: &Done) -> Result<()> {
        let files_in = |id: Option<i64>| id.and_then(|id| done.lists.get(&id)).map_or(0, |it| it.files[0]);
        let checked = whole::check_list(list, files_in(Some(list.snapshot)), files_in(list.parent));
        if self.doubts { self.source.blame(&list.path, checked) } else { Ok(()) }
    }

    /// Rewrites the lists whose manifests are done. Of the others, which it gives back, it rewrites the manifests.
    fn advance<'l>(&self, lists: &[&'l List], done: &mut Done) -> Result<Vec<&'l List>> {
        let needed = Mutex::new(HashMap::new());
        let tried = parallel::map(self.progress, "Rewriting manifest lists", lists, |&list| {
            let rewritten = self.source.with(&list.path, |old| {
                let rewritten = relocate_list(&old, list, &done.manifests)?;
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
        if let Some(earlier) = self.sink.earlier(&self.source.key(path)?)? {
            return self.source.blame(path, deletes::layout_of(format, earlier));
        }
        let named = RefCell::new(NamedPaths::default());
        let moved = |path: &str| {
            let is_odd = matches!(self.source.key(path)?, Cow::Owned(_));
            self.moved(path).inspect(|new| named.borrow_mut().add(new, is_odd))
        };
        let (bytes, layout) = self.source.with(path, |bytes| deletes::rewrite(format, bytes, moved))?;
        let NamedPaths { bounds, has_odd } = named.into_inner();
        let layout = Layout { paths: bounds.filter(|_| has_odd), ..layout };
        self.rewritten(path, &bytes, |counts| &mut counts.position_delete_files).map(|()| layout)
    }

    fn rewrite_manifest(
        &self,
        manifest: &ManifestFile,
        deletes: &HashMap<String, NewDeletes>,
    ) -> Result<NewManifest> {
        let (mut below, mut counts, mut old_length) = (Below::default(), relocate::Counts::default(), 0);
        let bytes = self.source.with(&manifest.path, |old| {
            let visit = |file: Listed<'_>| {
                let layout = self.visit(file, deletes, &mut below)?;
                counts.add(file.status, layout.as_ref().and_then(|it| it.rows).unwrap_or(file.rows));
                Ok(layout)
            };
            old_length = old.len();
            let moved_bound = |bound: &str| self.source.prefix().replace(bound, self.to).ok();
            relocate::manifest(&old, |path| self.moved(path), moved_bound, visit)
        })?;
        let key = self.source.key(&manifest.path)?;
        let suspect = Suspect::of(manifest, self.source.url(&key), old_length, counts.entries())
            .filter(|_| self.doubts);
        let length = match self.sink.earlier(&key)? {
            Some(earlier) => earlier.len(),
            None => self
                .rewritten(&manifest.path, &bytes, |counts| &mut counts.manifests)
                .map(|()| bytes.len())?,
        };
        let counts = self.inspector.map(|_| counts);
        Ok(NewManifest {
            moved: Moved { path: self.moved(&manifest.path)?, length: length as i64, counts },
            below,
            suspect,
        })
    }

    fn visit<'d>(
        &self,
        file: Listed<'_>,
        deletes: &'d HashMap<String, NewDeletes>,
        below: &mut Below,
    ) -> Result<Option<Cow<'d, Layout>>> {
        let Listed { status, content, path, size, format, .. } = file;
        let counter: Counter = match content {
            _ if !status.is_live() => return Ok(None),
            FileContent::Data => |counts| &mut counts.data_files,
            FileContent::EqualityDeletes => |counts| &mut counts.equality_delete_files,
            FileContent::PositionDeletes => {
                let misplaced =
                    || Error::Damaged(format!("it is listed as holding data, but names the deletes {path}"));
                let NewDeletes { layout, is_vectors } = deletes.get(path).ok_or_else(misplaced)?;
                below.add_position_deletes(file, (!is_vectors).then_some(layout.size));
                return Ok(Some(Cow::Borrowed(layout)));
            }
        };
        let recorded = size.try_into().unwrap_or_default();
        let layout = match self.inspector {
            Some(inspector) => inspector.correct(&self.source.key(path)?, format, recorded)?,
            None => None,
        };
        below.add_unchanged(file, layout.as_ref());
        self.unchanged(path, layout.as_ref().map_or(recorded, |it| it.size.unsigned_abs()), counter)?;
        Ok(layout.map(Cow::Owned))
    }

    fn moved(&self, path: &str) -> Result<String> {
        self.source.moved(path, self.to)
    }

    fn rewritten(&self, path: &str, bytes: &[u8], counter: Counter) -> Result<()> {
        self.if_new(path, counter, |key| self.sink.rewritten(key, bytes))
    }

    fn unchanged(&self, path: &str, size: u64, counter: Counter) -> Result<()> {
        self.if_new(path, counter, |key| self.sink.unchanged(key, size))
    }

    fn if_new(&self, path: &str, counter: Counter, give: impl FnOnce(&str) -> Result<()>) -> Result<()> {
        let key = &self.source.key(path)?;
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
    list: &List,
    manifests: &HashMap<String, NewManifest>,
) -> Result<Option<(Vec<u8>, Below)>> {
    let (mut all, mut suspects) = (Below::default(), Vec::new());
    let new = relocate::list(old, |path, added_by| {
        let NewManifest { moved, below, suspect } =
            manifests.get(path).ok_or_else(|| Error::Missing(path.into()))?;
        all.add_manifest(below, added_by == Some(list.snapshot));
        suspects.extend(suspect);
        Ok(moved)
    });
    let Some(bytes) = optional(new)? else { return Ok(None) };
    suspects.into_iter().try_for_each(|suspect| suspect.check(list, all.files))?;
    Ok(Some((bytes, all)))
}
