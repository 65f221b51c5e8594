//! Puts any change of files on top of the appends and the compactions that overtook it.
//!
//! A delete or an overwrite names files, and positions in them, that a compaction may have replaced. Then the
//! compaction gives way: a `replace` snapshot of our own undoes it, and the change follows that. No snapshot leaves the
//! branch's ancestry, since streaming readers hold on to it.
//!
//! The caller reads the files that a [`Contest`] names, then those that its [`Lists`] name, and then the position
//! delete files that its [`Edits`] name.

use std::collections::HashSet;

use manifest::{Columns, DataFile, Entry, FileContent, ManifestFile, Status, Walk, walk};
use metadata::{COMPACTION_MARK, Rebase, Snapshot, TableMetadata, UNDO_MARK};
use serde_json::{Value as Json, json};

use super::edit::{Edit, Name, Tip, name};
use super::{Files, name_of, timestamp_after};
use crate::error::unfit;
use crate::list::Counters;
use crate::{Result, has_counts, new_snapshot_id};

/// A client's snapshots, each the parent of the next, and what has come onto their branch since they began.
pub struct Contest {
    pub snapshots: Vec<Snapshot>,
    pub parent: Snapshot,
    pub head: Snapshot,
    /// Those of the rivals that are the server's own, from the newest.
    pub compactions: Vec<Snapshot>,
}

impl Contest {
    /// The manifest lists that [`Contest::read`] reads.
    pub fn lists(&self) -> impl Iterator<Item = &str> {
        let all = self.snapshots.iter().chain(&self.compactions).chain([&self.parent, &self.head]);
        all.filter_map(|snapshot| snapshot.manifest_list.as_deref())
    }

    pub fn read(self, lists: &Files) -> Result<Lists> {
        let chain = [&self.parent].into_iter().chain(&self.snapshots).map(|it| lists.list(it));
        let (chain, head) = (chain.collect::<Result<Vec<_>>>()?, lists.list(&self.head)?);
        if !head.iter().all(has_counts) {
            return Err(unfit!("the branch's manifest list omits counts"));
        }
        let mut shared: HashSet<_> = head.iter().map(|row| row.path.clone()).collect();
        for rows in &chain {
            shared = rows.iter().filter_map(|row| shared.take(&row.path)).collect();
        }
        let mut compacted = Vec::new();
        for compaction in &self.compactions {
            let own = |row: &ManifestFile| row.added_snapshot_id == Some(compaction.id);
            compacted.push(lists.list(compaction)?.into_iter().filter(own).collect());
        }
        Ok(Lists { contest: self, chain, head, compacted, shared })
    }
}

/// The manifests that a contest is about.
pub struct Lists {
    contest: Contest,
    /// Those of the parent, and of each of the client's snapshots.
    chain: Vec<Vec<ManifestFile>>,
    head: Vec<ManifestFile>,
    /// Those that each compaction wrote.
    compacted: Vec<Vec<ManifestFile>>,
    /// The paths of those that the chain and the head all have, which are never opened.
    shared: HashSet<String>,
}

impl Lists {
    /// The manifests that [`Lists::edits`] and [`Edits::rebase`] read.
    pub fn manifests(&self) -> impl Iterator<Item = &str> {
        let rows = self.chain.iter().chain(&self.compacted).chain([&self.head]).flatten();
        rows.map(|row| row.path.as_str()).filter(|path| !self.shared.contains(*path))
    }

    pub fn edits(self, metadata: &TableMetadata, manifests: &Files) -> Result<Edits> {
        let between = |[before, after]: &[Vec<_>; 2]| Edit::between(metadata, before, after, manifests);
        let own = self.chain.array_windows().map(between).collect::<Result<_>>()?;
        let (mut undo, mut compacted) = (Edit::default(), HashSet::new());
        for rows in &self.compacted {
            let mut changed = Vec::new();
            for row in rows {
                manifests.parse(&row.path, |bytes| {
                    let all = walk::entries(bytes, row, Columns::All)?.map(|entry| Ok((row.spec_id, entry?)));
                    let is_change =
                        |it: &Result<(_, Entry)>| !matches!(it, Ok((_, it)) if it.status == Status::Existing);
                    changed.extend(all.filter(is_change).collect::<Result<Vec<_>>>()?);
                    Ok(())
                })?;
            }
            // What one compaction added and a later one removed, or the other way round, needs no undoing.
            for (spec_id, entry) in changed {
                let name = name(metadata, &entry.file);
                compacted
                    .extend(entry.file.referenced_data_file.as_ref().map(|path| data_file(metadata, path)));
                compacted.insert(name.clone());
                match entry.status {
                    Status::Added if undo.added.remove(&name).is_none() => drop(undo.removed.insert(name)),
                    Status::Deleted if !undo.removed.remove(&name) => undo.add(name, spec_id, entry)?,
                    _ => {}
                }
            }
        }
        Ok(Edits { lists: self, own, undo, compacted })
    }
}

fn data_file(metadata: &TableMetadata, path: &str) -> Name {
    (name_of(metadata, path).into(), None)
}

/// What each side of a contest did.
pub struct Edits {
    lists: Lists,
    /// Of each of the client's snapshots.
    own: Vec<Edit>,
    /// What takes the compactions back.
    undo: Edit,
    /// The files that they added or removed, and the data files whose deletes they did.
    compacted: HashSet<Name>,
}

/// A change as it would be on the head of its branch.
pub struct RebasedChange {
    /// A snapshot that goes first, and undoes the compactions.
    pub undo: Option<Json>,
    /// What changes in each of the client's snapshots.
    pub fields: Vec<Rebase>,
    /// The new manifests and lists, by key.
    pub files: Vec<(String, Vec<u8>)>,
    /// The keys of the files that the client adds.
    pub added: Vec<String>,
}

impl Edits {
    /// The client's position delete files, if it matters what they name.
    pub fn position_delete_files(&self) -> Vec<DataFile> {
        let is_wanted = |file: &&DataFile| file.content == FileContent::PositionDeletes && !file.is_vector();
        let all = self.own.iter().flat_map(Edit::added_files).filter(|_| !self.compacted.is_empty());
        all.filter(is_wanted).cloned().collect()
    }

    /// `named` are the paths in the [position delete files](Self::position_delete_files), unless one could not be read.
    pub fn rebase(
        mut self,
        metadata: &TableMetadata,
        manifests: &Files,
        named: Option<HashSet<String>>,
        now_ms: i64,
    ) -> Result<RebasedChange> {
        self.check_rivals(metadata, manifests)?;
        self.check_row_ids(metadata)?;
        let gives_way =
            self.inherit_numbers() || named.is_none_or(|named| self.touches_compacted(metadata, &named));
        let Self {
            lists: Lists { contest: Contest { snapshots, head, compactions, .. }, head: rows, shared, .. },
            own,
            undo,
            ..
        } = self;
        let mut tip = Tip {
            metadata,
            files: Files(manifests.0.clone()),
            written: Vec::new(),
            shared,
            id: head.id,
            rows,
            summary: metadata.summary(head.id).unwrap_or_default(),
            counters: Counters::of(metadata),
            timestamp_ms: timestamp_after(&head, now_ms),
        };
        let is_needed = gives_way && !(undo.removed.is_empty() && undo.added.is_empty());
        let undo = is_needed.then(|| undo_snapshot(&mut tip, &undo, &head, &compactions)).transpose()?;
        let fields = snapshots.iter().zip(&own).map(|(snapshot, edit)| tip.apply(snapshot.id, edit));
        let added = own.iter().flat_map(|edit| edit.added.keys()).map(|(key, _)| key.clone()).collect();
        Ok(RebasedChange { undo, fields: fields.collect::<Result<_>>()?, files: tip.written, added })
    }

    /// Proves that, but for the compactions, the head has the parent's files and only data files besides, none of
    /// which the client adds too.
    fn check_rivals(&self, metadata: &TableMetadata, manifests: &Files) -> Result<()> {
        let Lists { chain, head, .. } = &self.lists;
        let (since, undo) = (Edit::between(metadata, &chain[0], head, manifests)?, &self.undo);
        if let Some((path, _)) = since.removed.iter().find(|name| !undo.added.contains_key(*name)) {
            return Err(unfit!("another writer has removed {path}"));
        }
        let by_writers = since.added.iter().filter(|(name, _)| !undo.removed.contains(*name));
        for (name, (_, entry)) in
            by_writers.chain(undo.added.iter().filter(|(name, _)| !since.removed.contains(*name)))
        {
            if entry.file.content != FileContent::Data
                || self.own.iter().any(|edit| edit.added.contains_key(name))
            {
                return Err(unfit!("another writer has added {}", entry.file.path));
            }
        }
        Ok(())
    }

    /// The lowest row id that the client took for free. DuckDB numbers its files from there, in another order than its
    /// snapshots.
    fn first_row_id(&self) -> Option<i64> {
        self.lists.contest.snapshots.first()?.first_row_id
    }

    /// An update copies the ids of its rows into its files, where they cannot be changed. Those of rows that the client
    /// has itself just inserted may since have gone to another writer's.
    fn check_row_ids(&self, metadata: &TableMetadata) -> Result<()> {
        let Some(first) = self.first_row_id() else { return Ok(()) };
        let took_ids = |it: &Snapshot| it.first_row_id >= Some(first) && it.added_rows > Some(0);
        if !metadata.snapshots().any(|it| took_ids(it) && !metadata.is_own_compaction(it)) {
            return Ok(());
        }
        let mut own = HashSet::new();
        for edit in &self.own {
            let targets = edit.added_files().filter_map(|file| file.referenced_data_file.as_ref());
            let mut changed =
                targets.map(|path| data_file(metadata, path)).chain(edit.removed.iter().cloned());
            let adds_rows = edit.added_files().any(|file| file.content == FileContent::Data);
            if adds_rows && changed.any(|name| own.contains(&name)) {
                return Err(unfit!(
                    "it updates rows that it also writes, and another writer has taken their row ids"
                ));
            }
            own.extend(
                edit.added
                    .iter()
                    .filter(|(_, (_, it))| it.file.content == FileContent::Data)
                    .map(|(name, _)| name),
            );
        }
        Ok(())
    }

    /// Lets the client's new files take their sequence numbers and row ids from their new snapshots. Says whether any
    /// has an older sequence number, and so depends on the deletes that its parent had.
    fn inherit_numbers(&mut self) -> bool {
        let (first_row_id, mut has_older) = (self.first_row_id(), false);
        for (edit, snapshot) in self.own.iter_mut().zip(&self.lists.contest.snapshots) {
            for (_, entry) in edit.added.values_mut() {
                entry.sequence_number.take_if(|number| *number >= snapshot.sequence_number);
                entry.file.first_row_id.take_if(|first| Some(*first) >= first_row_id);
                has_older |= entry.sequence_number.is_some();
            }
        }
        has_older
    }

    fn touches_compacted(&self, metadata: &TableMetadata, named: &HashSet<String>) -> bool {
        let vectors = self.own.iter().flat_map(Edit::added_files).filter(|file| file.is_vector());
        let mut targets = vectors.filter_map(|file| file.referenced_data_file.as_ref()).chain(named);
        targets.any(|path| self.compacted.contains(&data_file(metadata, path)))
            || self.own.iter().any(|edit| !edit.removed.is_disjoint(&self.compacted))
    }
}

/// It bears the mark of a compaction, since it changes no row either.
fn undo_snapshot(tip: &mut Tip, undo: &Edit, head: &Snapshot, compactions: &[Snapshot]) -> Result<Json> {
    let id = new_snapshot_id();
    let Rebase { parent_id, sequence_number, timestamp_ms, manifest_list, row_ids, summary } =
        tip.apply(id, undo)?;
    let undone: Vec<_> = compactions.iter().map(|compaction| compaction.id.to_string()).collect();
    let mut snapshot = json!({
        "snapshot-id": id, "parent-snapshot-id": parent_id, "timestamp-ms": timestamp_ms, "manifest-list": manifest_list,
        "summary": {"operation": "replace", "engine-name": "floeberg", COMPACTION_MARK: id.to_string(), UNDO_MARK: undone.join(",")},
    });
    let numbers = [
        ("schema-id", head.schema_id.map(i64::from)),
        ("sequence-number", sequence_number),
        ("first-row-id", row_ids.map(|(first, _)| first)),
        ("added-rows", row_ids.map(|(_, count)| count)),
    ];
    for (name, number) in numbers.into_iter().filter_map(|(name, number)| Some((name, number?))) {
        snapshot[name] = number.into();
    }
    for (name, total) in summary.into_iter().filter_map(|(name, total)| Some((name, total?))) {
        snapshot["summary"][name] = total.to_string().into();
    }
    Ok(snapshot)
}
