//! Puts an append that lost its race on top of the snapshots that won it.
//!
//! The caller reads the files that a [`Race`] names, then those that its [`Plan`] names, and gets the new
//! files and the fields of the snapshot. Whatever cannot be proved is an error. Any other change is a [`Contest`].

mod change;
mod edit;
mod fold;
mod proof;
mod summary;

use std::collections::{BTreeMap, HashMap, HashSet};

use bytes::Bytes;
use manifest::{Columns, Entry, ManifestContent, ManifestFile, Walk};
use metadata::{Operation, Rebase, Snapshot, TableMetadata, key_in};

pub use self::change::{Contest, Edits, Lists, RebasedChange};
use self::proof::Source;
use crate::error::unfit;
use crate::list::{Counters, List};
use crate::{Error, ManifestWriter, Partitioning, Result, has_counts, list_key, manifest_key, path_of};

/// How far a snapshot's time may be put ahead of the server's, to follow that of its parent.
const MAX_LEAD_MS: i64 = 10_000;

/// Files by the paths that name them.
#[derive(Default)]
pub struct Files(pub HashMap<String, Bytes>);

impl Walk for Files {
    type Error = Error;

    fn parse<T>(&self, path: &str, parse: impl FnOnce(&[u8]) -> Result<T>) -> Result<T> {
        let bytes = self.0.get(path).ok_or_else(|| Error::Failed("it is not in the table".into()));
        bytes.and_then(|bytes| parse(bytes)).map_err(|error| match error {
            Error::Failed(cause) => Error::Failed(format!("cannot read {path}: {cause}")),
            unfit => unfit,
        })
    }
}

impl Files {
    fn list(&self, snapshot: &Snapshot) -> Result<Vec<ManifestFile>> {
        let path = snapshot.manifest_list.as_ref();
        let path = path.ok_or_else(|| unfit!("snapshot {} has no manifest list", snapshot.id))?;
        self.manifests(Some(path), &[])
    }
}

/// An append, and what has come onto its branch since its parent.
pub struct Race {
    append: Snapshot,
    parent: Option<Snapshot>,
    head: Snapshot,
    /// The last snapshot before each that may have removed files. With the head, these hold every file that
    /// the rivals added.
    earlier: Vec<Snapshot>,
    /// The rivals that are the server's own compactions, whose manifests name no file that is new to it.
    compactions: HashSet<i64>,
}

impl Race {
    /// `rivals` are the snapshots after the append's parent, from `head` back.
    pub fn new(metadata: &TableMetadata, append: &Snapshot, head: &Snapshot, rivals: &[&Snapshot]) -> Self {
        let removes = |rival: &Snapshot| rival.operation != Some(Operation::Append);
        let earlier = rivals.array_windows().filter(|[later, _]| removes(later));
        let compactions = rivals.iter().filter(|rival| metadata.is_own_compaction(rival));
        Self {
            append: append.clone(),
            parent: append.parent_id.and_then(|id| metadata.snapshot(id)).cloned(),
            head: head.clone(),
            earlier: earlier.map(|[_, earlier]| Snapshot::clone(earlier)).collect(),
            compactions: compactions.map(|rival| rival.id).collect(),
        }
    }

    /// The manifest lists that [`Race::plan`] reads.
    pub fn lists(&self) -> impl Iterator<Item = &str> {
        let snapshots = [&self.append, &self.head].into_iter().chain(&self.parent).chain(&self.earlier);
        snapshots.filter_map(|snapshot| snapshot.manifest_list.as_deref())
    }

    /// Works out which manifests matter. Those that the append shares with its parent are never opened.
    ///
    /// Also gives the paths of those that hold what the rivals added. Committing an append that has one of the
    /// same files would double its rows.
    pub fn plan(self, metadata: &TableMetadata, lists: &Files) -> Result<(Plan, HashSet<String>)> {
        let (own, kept) = (lists.list(&self.append)?, lists.list(&self.head)?);
        let inherited = match (self.append.parent_id, &self.parent) {
            (None, _) => Vec::new(),
            (Some(_), Some(parent)) => lists.list(parent)?,
            (Some(id), None) => return Err(unfit!("its parent {id} has expired")),
        };
        if !kept.iter().all(has_counts) {
            return Err(unfit!("the branch's manifest list omits counts"));
        }
        let old: HashSet<&str> = inherited.iter().map(|row| row.path.as_str()).collect();
        let mut contested = HashSet::new();
        let mut contest = |rows: &[ManifestFile]| {
            let is_ours =
                |row: &ManifestFile| row.added_snapshot_id.is_some_and(|id| self.compactions.contains(&id));
            let data = rows.iter().filter(|row| row.content == ManifestContent::Data && !is_ours(row));
            contested.extend(data.filter(|row| !old.contains(row.path.as_str())).map(|row| row.path.clone()));
        };
        contest(&kept);
        for snapshot in &self.earlier {
            contest(&lists.list(snapshot)?);
        }
        let (dropped, fresh) = (without(&inherited, &own), without(&own, &inherited));
        // A manifest that is listed once more has its rows once more.
        if fresh.iter().any(|row| old.contains(row.path.as_str())) {
            return Err(unfit!("it lists a manifest of its parent twice"));
        }
        let small = fold::choose(metadata, &kept);
        Ok((Plan { append: self.append, head: self.head, dropped, fresh, kept, small }, contested))
    }
}

/// The rows of `rows` that are left once each of `others` has cancelled one of its path.
fn without(rows: &[ManifestFile], others: &[ManifestFile]) -> Vec<ManifestFile> {
    let mut counts = HashMap::<&str, usize>::new();
    others.iter().for_each(|row| *counts.entry(&row.path).or_default() += 1);
    let is_left = |row: &&ManifestFile| {
        counts.get_mut(row.path.as_str()).filter(|count| **count > 0).map(|count| *count -= 1).is_none()
    };
    rows.iter().filter(is_left).cloned().collect()
}

/// The manifests that a race is about.
pub struct Plan {
    append: Snapshot,
    head: Snapshot,
    /// The parent's that the append does not list.
    dropped: Vec<ManifestFile>,
    /// The append's that the parent does not list.
    fresh: Vec<ManifestFile>,
    /// The head's.
    kept: Vec<ManifestFile>,
    /// The positions in `kept` of those that are to become one.
    small: Vec<usize>,
}

/// An append as it would be on the head of its branch.
pub struct Rebased {
    /// What changes in the client's snapshot.
    pub fields: Rebase,
    /// The new manifests and the new list, by key.
    pub files: Vec<(String, Vec<u8>)>,
    /// The data files that it adds: the keys of those inside the table, and the paths of any others.
    pub added: HashSet<String>,
}

impl Plan {
    /// The manifests that [`Plan::rebase`] reads.
    pub fn manifests(&self) -> impl Iterator<Item = &str> {
        self.dropped.iter().chain(&self.fresh).chain(self.small_rows()).map(|row| row.path.as_str())
    }

    fn small_rows(&self) -> impl Iterator<Item = &ManifestFile> {
        self.small.iter().filter_map(|&at| self.kept.get(at))
    }

    /// Proves that the append only adds data files to its parent, and adds those to the head.
    pub fn rebase(mut self, metadata: &TableMetadata, manifests: &Files, now_ms: i64) -> Result<Rebased> {
        let added = proof::added_files(metadata, &self.append, &self.dropped, &self.fresh, manifests)?;
        let mut output = Output { metadata, files: Vec::new(), rows: Vec::new() };
        let mut to_copy = BTreeMap::<i32, Vec<&Source>>::new();
        for source in &added.sources {
            match &source.reusable {
                Some(row) => output.rows.push(row.clone()),
                None => to_copy.entry(source.row.spec_id).or_default().push(source),
            }
        }
        for (spec_id, sources) in to_copy {
            output.manifest(spec_id, |writer| {
                sources.iter().try_for_each(|source| copy_added(writer, self.append.id, source, manifests))
            })?;
        }
        // A longer list is no reason to refuse.
        if fold::write(&mut output, self.small_rows(), manifests).is_ok() {
            self.small.iter().rev().for_each(|&at| drop(self.kept.remove(at)));
        }

        let Self { append, head, kept, .. } = &self;
        let Output { mut files, rows, .. } = output;
        let List { bytes, sequence_number, row_ids, .. } = List::new(
            metadata.format_version(),
            Counters::of(metadata),
            append.id,
            Some(head.id),
            &rows,
            kept,
        )?;
        let key = list_key(metadata, append.id);
        let fields = Rebase {
            parent_id: head.id,
            sequence_number,
            timestamp_ms: timestamp_after(head, now_ms),
            manifest_list: path_of(metadata, &key),
            row_ids,
            summary: added.totals.on_top_of(&metadata.summary(head.id).unwrap_or_default()),
        };
        files.push((key, bytes));
        Ok(Rebased { fields, files, added: added.names })
    }
}

fn timestamp_after(parent: &Snapshot, now_ms: i64) -> i64 {
    parent.timestamp_ms.clamp(now_ms, now_ms.saturating_add(MAX_LEAD_MS))
}

/// What is equal for the spellings of one file's path.
fn name_of<'a>(metadata: &TableMetadata, path: &'a str) -> &'a str {
    key_in(metadata.root(), path).unwrap_or(path)
}

/// Copies a manifest's new entries without their sequence numbers and row ids, which they then inherit.
fn copy_added(writer: &mut ManifestWriter, id: i64, source: &Source, manifests: &Files) -> Result<()> {
    let mut is_new = source.is_new.iter();
    manifests.for_each_live(source.row, Columns::All, |Entry { mut file, .. }| {
        if is_new.next() != Some(&true) {
            return Ok(());
        }
        file.first_row_id = None;
        writer.add(&Entry { snapshot_id: Some(id), file, ..Entry::default() })
    })
}

/// The manifests that the new list has beside the head's, and the bytes of those that are new.
struct Output<'a> {
    metadata: &'a TableMetadata,
    files: Vec<(String, Vec<u8>)>,
    rows: Vec<ManifestFile>,
}

impl Output<'_> {
    /// Adds a data manifest with the entries that `fill` gives it, unless that fails or gives it none.
    fn manifest(&mut self, spec_id: i32, fill: impl FnOnce(&mut ManifestWriter) -> Result<()>) -> Result<()> {
        let (metadata, partitioning) = (self.metadata, Partitioning::new(self.metadata, spec_id)?);
        let mut writer =
            ManifestWriter::new(metadata.format_version(), &partitioning, ManifestContent::Data)?;
        fill(&mut writer)?;
        let key = manifest_key(metadata);
        let (bytes, row) = writer.finish(path_of(metadata, &key))?;
        if (row.added_files, row.existing_files) != (Some(0), Some(0)) {
            self.files.push((key, bytes));
            self.rows.push(row);
        }
        Ok(())
    }
}
