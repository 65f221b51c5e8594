//! Works out one page of a plan, one manifest list or manifest at a time.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;

use manifest::{Columns, FileContent, ManifestContent, ManifestFile, Status, walk};
use metadata::{Snapshot, TableMetadata};

use crate::deletes::Deletes;
use crate::error::invalid;
use crate::limits::PageSize;
use crate::pruner::Pruner;
use crate::task::{Located, Task};
use crate::{Error, Plan, Position, Result, Tasks};

/// A file that is still to be read.
enum Step {
    /// The manifest list of the snapshot at this place in the scan.
    List(usize, String),
    /// A data manifest, from the entry that the position names.
    Data(Position, ManifestFile),
    /// The same, when a format v1 snapshot names it directly and so only its header tells the spec.
    Bare(Position, ManifestFile),
    Deletes(ManifestFile),
}

/// Call [`needs`](Self::needs) and [`feed`](Self::feed) in turn until nothing is needed, then
/// [`finish`](Self::finish). All but the first may compute for long.
pub struct Planner {
    plan: Plan,
    size: PageSize,
    start: Position,
    pruner: Pruner,
    /// The ids of the scan's snapshots.
    snapshots: Vec<i64>,
    /// Delete manifests come last, since they are matched against the finished list of tasks.
    steps: VecDeque<Step>,
    /// The columns whose metrics are kept of data files. `None` is all of them.
    columns: Option<BTreeSet<i32>>,
    tasks: Vec<Task>,
    deletes: Option<Deletes>,
    weight: usize,
    /// The rows in the files of `tasks`.
    rows: u64,
    read_bytes: usize,
    next: Option<Position>,
}

impl Planner {
    /// Starts the page at `start`. Fails if the filter is invalid, or the plan's snapshots have expired.
    pub fn new(table: Arc<TableMetadata>, plan: Plan, start: Position, size: PageSize) -> Result<Self> {
        let pruner = Pruner::new(table.clone(), &plan)?;
        let snapshots = plan.source.snapshots(&table)?;
        let steps = snapshots.iter().enumerate().skip(start.snapshot);
        let steps = steps.flat_map(|(at, snapshot)| first_steps(at, snapshot, start)).collect();
        let columns = pruner.columns().union(&plan.query.stats).copied().collect();
        // Equality deletes are matched by the bounds of columns that only their own manifests name.
        let by_equality = |snapshot: &&Snapshot| {
            let count =
                table.summary(snapshot.id).and_then(|mut summary| summary.remove("total-equality-deletes"));
            count.is_some_and(|count| count != "0")
        };
        Ok(Self {
            columns: (plan.source.is_incremental() || !snapshots.iter().any(by_equality)).then_some(columns),
            snapshots: snapshots.iter().map(|snapshot| snapshot.id).collect(),
            plan,
            size,
            start,
            pruner,
            steps,
            tasks: Vec::new(),
            deletes: None,
            weight: 0,
            rows: 0,
            read_bytes: 0,
            next: None,
        })
    }

    /// The path of the file to feed next, or `None` if the page is complete.
    pub fn needs(&self) -> Option<&str> {
        Some(match self.steps.front()? {
            Step::List(_, path) => path,
            Step::Data(_, manifest) | Step::Bare(_, manifest) | Step::Deletes(manifest) => &manifest.path,
        })
    }

    /// Takes the bytes of the file that [`needs`](Self::needs) named.
    pub fn feed(&mut self, bytes: &[u8]) -> Result<()> {
        self.read_bytes += bytes.len();
        match self.steps.pop_front() {
            Some(Step::List(snapshot, _)) => self.add_list(snapshot, bytes)?,
            Some(Step::Data(position, manifest)) => self.add_data(position, &manifest, bytes)?,
            Some(Step::Bare(position, manifest)) => {
                self.add_data(position, &walk::unlisted(&manifest.path, bytes)?, bytes)?;
            }
            Some(Step::Deletes(manifest)) => self.add_deletes(&manifest, bytes)?,
            None => {}
        }
        match self.steps.front() {
            Some(Step::Deletes(_)) | None => {}
            Some(_) if self.read_bytes < self.size.read_bytes => {}
            Some(&Step::List(snapshot, _)) => self.end_page(Position { snapshot, ..Position::default() }),
            // A page that ended before its first manifest would be followed by itself.
            Some(&(Step::Data(position, _) | Step::Bare(position, _))) => {
                if self.read_bytes > bytes.len() {
                    self.end_page(position);
                }
            }
        }
        self.skip_deletes_that_are_too_old();
        Ok(())
    }

    /// The page, and where the next one starts if there is more.
    pub fn finish(self) -> (Tasks, Option<Position>) {
        let deletes = self.deletes.unwrap_or_default().finish();
        (Tasks::new(self.tasks, deletes, self.plan.query), self.next)
    }

    /// The snapshot whose added files alone are wanted, in an incremental scan.
    fn only_added_by(&self, snapshot: usize) -> Option<i64> {
        self.snapshots.get(snapshot).copied().filter(|_| self.plan.source.is_incremental())
    }

    fn add_list(&mut self, snapshot: usize, bytes: &[u8]) -> Result<()> {
        let added_by = self.only_added_by(snapshot);
        for (at, manifest) in walk::listed(bytes)?.into_iter().enumerate().rev() {
            let is_new =
                added_by.is_none() || manifest.added_snapshot_id.is_none_or(|id| Some(id) == added_by);
            if !is_new || !self.pruner.may_hold(&manifest)? {
                continue;
            }
            match (manifest.content, self.start.within(snapshot, at)) {
                (ManifestContent::Data, Some(position)) => {
                    self.steps.push_front(Step::Data(position, manifest))
                }
                (ManifestContent::Deletes, _) if added_by.is_none() => {
                    self.steps.push_back(Step::Deletes(manifest))
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn add_data(&mut self, from: Position, manifest: &ManifestFile, bytes: &[u8]) -> Result<()> {
        let partitioning = self.pruner.partitioning(manifest.spec_id)?;
        let (added_by, columns) = (self.only_added_by(from.snapshot), self.columns.clone());
        let entries = walk::entries(bytes, manifest, columns.as_ref().map_or(Columns::All, Columns::Only))?;
        for (at, entry) in entries.enumerate() {
            let entry = entry?;
            let is_wanted = match added_by {
                Some(id) => entry.status == Status::Added && entry.snapshot_id == Some(id),
                None => entry.status.is_live(),
            };
            if at < from.entry
                || !is_wanted
                || !partitioning.may_match(&entry.file)
                || !self.pruner.may_match(&entry.file)
            {
                continue;
            }
            if entry.file.content != FileContent::Data {
                return Err(Error::Damaged(format!(
                    "a data manifest lists the delete file {}",
                    entry.file.path
                )));
            }
            let position = Position { entry: at, ..from };
            if !self.tasks.is_empty()
                && (self.tasks.len() >= self.size.files || self.weight >= self.size.bytes)
            {
                self.end_page(position);
                break;
            }
            let data = Located::new(entry, manifest, &partitioning)?;
            self.weight += data.weight() + self.plan.query.filter.as_ref().map_or(0, |json| json.get().len());
            self.rows = self.rows.saturating_add(data.file.record_count.try_into().unwrap_or(0));
            self.tasks.push(Task { data, position });
            if self.has_enough_rows() {
                self.steps.clear();
                break;
            }
        }
        Ok(())
    }

    fn add_deletes(&mut self, manifest: &ManifestFile, bytes: &[u8]) -> Result<()> {
        let partitioning = self.pruner.partitioning(manifest.spec_id)?;
        let deletes = self.deletes.get_or_insert_with(|| Deletes::of(&self.tasks));
        for entry in walk::entries(bytes, manifest, Columns::All)? {
            let entry = entry?;
            if !entry.status.is_live()
                || !(self.pruner.may_misfile(manifest) || partitioning.may_match(&entry.file))
            {
                continue;
            }
            if entry.file.content == FileContent::Data {
                return Err(Error::Damaged(format!(
                    "a delete manifest lists the data file {}",
                    entry.file.path
                )));
            }
            let delete = Located::new(entry, manifest, &partitioning)?;
            deletes.offer(delete, partitioning.is_single, &self.tasks, &self.pruner)?;
            while deletes.weight() > self.size.bytes {
                let kept = self.tasks.len() / 2;
                let Some(first_put_off) = self.tasks.get(kept).filter(|_| kept > 0) else {
                    return Err(invalid!(
                        "One data file has more delete files than fit in a reply: compact the table"
                    ));
                };
                self.next = Some(first_put_off.position);
                self.tasks.truncate(kept);
                deletes.truncate(kept);
            }
        }
        Ok(())
    }

    /// Any delete may take rows away, and its manifests are the last steps.
    fn has_enough_rows(&self) -> bool {
        self.plan.query.enough_rows.is_some_and(|enough| self.rows >= enough)
            && !matches!(self.steps.back(), Some(Step::Deletes(_)))
    }

    fn end_page(&mut self, next: Position) {
        self.next = Some(next);
        self.steps.retain(|step| matches!(step, Step::Deletes(_)));
    }

    /// No entry is newer than its manifest, and a delete never applies to data that is newer than itself.
    fn skip_deletes_that_are_too_old(&mut self) {
        if self.deletes.is_none() && matches!(self.steps.front(), Some(Step::Deletes(_))) {
            let oldest = self.tasks.iter().map(|task| task.data.sequence_number).min();
            let is_needed =
                |manifest: &ManifestFile| oldest.is_some_and(|oldest| manifest.sequence_number >= oldest);
            self.steps.retain(|step| matches!(step, Step::Deletes(manifest) if is_needed(manifest)));
        }
    }
}

impl Position {
    /// Where a page that starts here enters a manifest, unless it starts after it.
    fn within(self, snapshot: usize, manifest: usize) -> Option<Self> {
        let (entered, started) = ((snapshot, manifest), (self.snapshot, self.manifest));
        (entered >= started).then_some(Self {
            snapshot,
            manifest,
            entry: if entered == started { self.entry } else { 0 },
        })
    }
}

fn first_steps(at: usize, snapshot: &Snapshot, start: Position) -> Vec<Step> {
    if let Some(path) = &snapshot.manifest_list {
        return vec![Step::List(at, path.to_owned())];
    }
    let bare = |(index, path): (usize, &String)| {
        let manifest = ManifestFile { path: path.clone(), ..ManifestFile::default() };
        Some(Step::Bare(start.within(at, index)?, manifest))
    };
    snapshot.manifests.iter().enumerate().filter_map(bare).collect()
}
