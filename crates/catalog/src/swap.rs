//! The one way in which a table's record changes: a compare-and-swap on its version token.

use std::sync::Arc;

use access::Permit;
use objects::Staged;
use objects::index::{self, Creation};
use records::log::{Change, ChangeLog, Receipt, Verb};
use records::sweep_mark::{self, SweepMark};
use records::{former_name, table};
use serde_json::{Map, Value};
use store::Tx;
use uuid::Uuid;

use crate::copies;
use crate::maintenance::queue;
use crate::writers::Writers;
use crate::{Error, Metrics, Result, State, Table};

/// How often a change is worked out anew after losing to another node.
const MAX_TRIES: usize = 8;

/// A change to one table, worked out from the record in its permit.
pub(crate) struct Swap {
    pub base: Permit,
    /// Whether `base` is not stored yet.
    pub inserts: bool,
    /// With the token of a stored `base`, nothing is written and that only has to stand.
    pub new: Table,
    /// When it is made. Upkeep leaves the record's own time as it is.
    pub now: i64,
    pub pointer: Pointer,
    /// The files that the server wrote to merge a commit, by key.
    pub files: Vec<(String, Staged)>,
    /// Manifest lists that the new document names, which must exist.
    pub needs: Vec<String>,
    /// For a swap whose files were all found, some perhaps in the trash: the mark from before the search.
    pub unswept_since: Option<SweepMark>,
    /// Documents that have left the metadata log.
    pub superseded: Vec<String>,
    /// Until when those stay readable; `None` removes them in the swap.
    pub superseded_until: Option<i64>,
    /// What the change log is to say of it, beyond what the two records show.
    pub details: Map<String, Value>,
    /// Whether upkeep should look at the table now.
    pub presses: bool,
    /// Whether it adds a snapshot that is not an append.
    pub changes_rows: bool,
}

/// Where the document of the new record comes from.
pub(crate) enum Pointer {
    Unchanged,
    Written(Staged),
    /// A client wrote it, and this version of the object was validated.
    Found(Uuid),
}

impl Swap {
    /// A swap that changes the record alone.
    pub(crate) fn update(base: Permit, new: Table) -> Self {
        let (needs, superseded) = (Vec::new(), Vec::new());
        Self {
            base,
            inserts: false,
            now: new.modified_at,
            new,
            pointer: Pointer::Unchanged,
            files: Vec::new(),
            needs,
            unswept_since: None,
            superseded,
            superseded_until: None,
            details: Map::new(),
            presses: false,
            changes_rows: false,
        }
    }

    /// A swap that stores a new table.
    pub(crate) fn insert(table: Permit) -> Self {
        let new = Table::clone(&table);
        Self { inserts: true, ..Self::update(table, new) }
    }

    /// A swap that leaves the table as it is, and fails if another has changed it.
    pub(crate) fn unchanged(table: Permit) -> Self {
        Self { inserts: false, ..Self::insert(table) }
    }

    /// The stored record that this replaces.
    pub(crate) fn old(&self) -> Option<&Table> {
        (!self.inserts).then_some(&self.base)
    }

    /// The table as this leaves it.
    pub(crate) fn result(&self) -> Permit {
        self.base.at(self.new.clone())
    }

    pub(crate) fn changes_nothing(&self) -> bool {
        self.old().is_some_and(|old| old.token == self.new.token)
    }

    /// Its record in the change log, unless it changes nothing.
    pub(crate) fn change(&self) -> Option<Change> {
        if self.changes_nothing() {
            return None;
        }
        let verb = match (self.old().map(|old| old.state), self.new.state) {
            (_, State::Purged) => Verb::Purge,
            (_, State::Dropped) => Verb::Drop,
            (_, State::Staged) => Verb::Stage,
            (None | Some(State::Staged), _) => Verb::Create,
            (Some(State::Dropped), _) => Verb::Undrop,
            _ if self.takes_name() => Verb::Rename,
            _ if self.detaches() => Verb::Detach,
            _ => Verb::Commit,
        };
        let change =
            Change { details: self.details.clone(), ..Change::of_table(self.base.author(), verb, &self.new) };
        Some(match verb {
            Verb::Drop => change.with("purge", self.new.lapses_at.is_some()),
            Verb::Rename => change.with("from", self.base.full_name().to_string()),
            _ => change,
        })
    }

    /// Whether a client wrote the document. Then there is no telling what its commit did.
    fn is_adopted(&self) -> bool {
        matches!(self.pointer, Pointer::Found(_))
    }

    fn detaches(&self) -> bool {
        self.base.mirror_of.is_some() && self.new.mirror_of.is_none()
    }

    fn takes_name(&self) -> bool {
        let new = &self.new;
        let had_it = |old: &Table| old.is_listed() && old.namespace == new.namespace && old.name == new.name;
        new.is_listed() && !self.old().is_some_and(had_it)
    }

    /// A table that is created without a snapshot has nothing to maintain.
    fn needs_upkeep(&self) -> bool {
        let is_bare = self.inserts && self.needs.is_empty();
        self.new.kind.is_maintained() && self.new.state == State::Live && !is_bare && !self.changes_nothing()
    }

    /// The record is written first: S3 deletes hold it, so the files checked afterwards cannot go. All that an ordinary
    /// commit writes is sent before any answer is waited for.
    pub(crate) fn apply(&self, tx: &mut Tx) -> Result<()> {
        let (new, now) = (&self.new, self.now);
        let is_ordinary = |old: &&Table| {
            !self.changes_nothing() && table::only_advances(old, new) && self.unswept_since.is_none()
        };
        let advanced = match self.old().filter(is_ordinary) {
            Some(old) => Some(table::advance(tx, old, new)?),
            None => self.write_record(tx).map(|()| None)?,
        };
        let mut create = |key, staged| index::send_create(tx, new.id, key, staged, now);
        let files: Vec<_> =
            self.files.iter().map(|(key, staged)| create(key, staged)).collect::<Result<_, _>>()?;
        let document = match &self.pointer {
            Pointer::Written(staged) => Some(create(self.document(), staged)?),
            Pointer::Unchanged | Pointer::Found(_) => None,
        };
        let needs: Vec<_> =
            self.needs.iter().map(|key| index::ask(tx, new.id, key)).collect::<Result<_, _>>()?;
        if advanced.map(|advanced| advanced.count(tx)).transpose()? == Some(0) {
            return Err(why_rejected(tx, &self.base)?);
        }
        for file in files {
            file.wait(tx, || Error::stale(new))?;
        }
        for (key, found) in self.needs.iter().zip(needs) {
            let missing =
                || Error::Invalid(format!("The manifest list {}/{key} does not exist", new.location()));
            found.one(tx)?.ok_or_else(missing)?;
        }
        self.point(tx, document)?;
        self.tidy_up(tx)
    }

    fn write_record(&self, tx: &mut Tx) -> Result<()> {
        let (old, new) = (self.old(), &self.new);
        match old {
            None => table::insert(tx, new)?,
            Some(old) if self.changes_nothing() && table::lock_token(tx, old.id)? == Some(old.token) => {}
            Some(old) if !self.changes_nothing() && table::replace(tx, old, new)? => {}
            Some(old) => return Err(why_rejected(tx, old)?),
        }
        if let Some(mark) = &self.unswept_since
            && sweep_mark::get(tx, new.id)? != *mark
        {
            return Err(Error::stale(new));
        }
        if self.takes_name() {
            former_name::forget(tx, new)?;
        }
        if self.takes_name() || self.detaches() {
            copies::enrol(tx, new)?;
        }
        if let Some(dropped_at) = old.and_then(|old| old.dropped_at).filter(|_| new.is_listed()) {
            index::restore_since(tx, new.id, dropped_at)?;
        }
        Ok(())
    }

    fn document(&self) -> &str {
        self.new.document.as_deref().unwrap_or_default()
    }

    /// Checks that the new record's document is in its place.
    fn point(&self, tx: &mut Tx, written: Option<Creation>) -> Result<()> {
        let (id, key) = (self.new.id, self.document());
        if let Pointer::Found(version) = &self.pointer {
            index::keep(tx, id, key)?;
            let changed =
                || Error::Conflict(format!("The metadata file {key} changed while it was being checked"));
            index::restore(tx, id, key)?.filter(|object| object.version == *version).ok_or_else(changed)?;
        }
        // Another try picks another key. The base of a patch can go too, once a client has put the same bytes over each
        // document that had it.
        match written.map(|written| written.wait(tx, || objects::Error::Reclaimed(id))) {
            Some(Err(objects::Error::Reclaimed(_))) => Err(Error::stale(&self.new)),
            created => Ok(created.transpose().map(drop)?),
        }
    }

    /// Tells upkeep of the change, and lets go of the documents that have left the log.
    fn tidy_up(&self, tx: &mut Tx) -> Result<()> {
        let (id, now) = (self.new.id, self.now);
        if self.needs_upkeep() {
            queue::mark_commit(tx, id, now, self.presses || self.is_adopted())?;
        }
        if self.changes_rows || self.is_adopted() {
            queue::note_scan(tx, id, None)?;
        }
        for key in &self.superseded {
            match self.superseded_until {
                Some(at) => index::expire_at(tx, id, key, at)?,
                None => index::retire(tx, id, key, now)?,
            }
        }
        Ok(())
    }
}

/// A stale token and a table that is gone are different answers.
fn why_rejected(tx: &mut Tx, old: &Table) -> Result<Error> {
    Ok(match table::by_id(tx, old.id)? {
        Some(now) if now.state != State::Dropped || old.state == State::Dropped => Error::stale(old),
        _ => old.kind.missing(&old.full_name()),
    })
}

/// Applies swaps.
pub(crate) struct TableWriter {
    log: Arc<ChangeLog>,
    metrics: Arc<Metrics>,
    writers: Arc<Writers>,
}

impl TableWriter {
    pub(crate) fn new(log: Arc<ChangeLog>, metrics: Arc<Metrics>, writers: Arc<Writers>) -> Self {
        Self { log, metrics, writers }
    }

    /// Applies all of `swaps` or none, and records the ids of their tables.
    pub(crate) async fn swap_all(&self, receipt: Receipt, swaps: Vec<Swap>) -> Result<Vec<Uuid>> {
        let ids: Vec<Uuid> = swaps.iter().map(|swap| swap.new.id).collect();
        if !receipt.is_kept() && swaps.len() == 1 && swaps.iter().all(Swap::changes_nothing) {
            return self.log.settle().await.map(|()| ids);
        }
        let adopted = swaps.iter().filter(|swap| swap.is_adopted()).count();
        let commits = swaps.iter().filter(|swap| !matches!(swap.pointer, Pointer::Unchanged));
        let commits: Vec<_> =
            commits.map(|swap| (swap.new.id, swap.changes_rows || swap.is_adopted())).collect();
        let changes: Vec<Change> = swaps.iter().filter_map(Swap::change).collect();
        let apply = move |tx: &mut Tx| swaps.iter().try_for_each(|swap| swap.apply(tx)).map(|()| ids.clone());
        let ids = self.log.apply(receipt, changes, apply).await?;
        self.metrics.metadata_adoptions.inc_by(adopted as u64);
        commits.into_iter().for_each(|(table, changes_rows)| self.writers.note_commit(table, changes_rows));
        Ok(ids)
    }

    /// Applies one swap, records its table's id, and gives the new record.
    pub(crate) async fn swap(&self, receipt: Receipt, swap: Swap) -> Result<Permit> {
        let new = swap.result();
        self.swap_all(receipt, vec![swap]).await.map(|_| new)
    }
}

/// Repeats `attempt`, which reads the record anew, while it loses to other writers.
pub(crate) async fn until_fresh<T, F>(mut attempt: impl FnMut() -> F) -> Result<T>
where
    F: Future<Output = Result<T>>,
{
    for _ in 1..MAX_TRIES {
        match attempt().await {
            Err(Error::Stale(_)) => {}
            result => return result,
        }
    }
    attempt().await
}
