//! The catalog's side of an erasure: which tables it reaches, with whose rights, and what it leaves. A worker erases each
//! table through a lease.
//!
//! The condition is stored nowhere, so nothing resumes an erasure that was cut off. Each table's rows go in one swap, and
//! all that follows is done again by the next run.

mod receipt;

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use access::{Action, Authorizer, Permit, Resource};
use objects::{Object, Objects};
use records::log::{Change, ChangeLog, Verb};
use records::table;
use store::{Store, Tx};
use uuid::Uuid;

pub use self::receipt::{Erased, ErasureReceipt, Left, LeftKind, Subject};
use crate::catalog::Services;
use crate::copies::{self, Mirrors, lineage};
use crate::ingest::{Backlog, channel};
use crate::maintenance::{Lease, MaintenanceQueue};
use crate::{Caller, Clock, Error, Reclaimer, Resolver, Result, State, Table, TableName};

/// Begins erasures.
pub struct Erasures {
    store: Store,
    objects: Objects,
    clock: Clock,
    log: Arc<ChangeLog>,
    authorizer: Arc<Authorizer>,
    resolver: Arc<Resolver>,
    backlog: Arc<Backlog>,
    mirrors: Arc<Mirrors>,
    maintenance: Arc<MaintenanceQueue>,
    reclaimer: Arc<Reclaimer>,
}

/// One erasure, from its first table to its receipt.
pub struct Erasure {
    parts: Arc<Erasures>,
    caller: Caller,
    table: Permit,
    began_at: i64,
    /// The table whose lease was given out last.
    current: Subject,
    visited: HashSet<Uuid>,
    /// For each table, the data files that held matches.
    replaced: Vec<(Subject, Vec<Object>)>,
    receipt: ErasureReceipt,
}

/// What a worker did to one table.
pub struct Outcome {
    pub erased: Erased,
    /// The data files that held matches.
    pub replaced: Vec<Object>,
    /// Why some files could not be searched or copied.
    pub unreadable: Vec<String>,
    /// The rows that match only by a name that a column used to have.
    pub doubtful_rows: u64,
}

impl Erasures {
    pub(crate) fn new(
        services: &Services,
        mirrors: &Arc<Mirrors>,
        maintenance: &Arc<MaintenanceQueue>,
        reclaimer: &Arc<Reclaimer>,
    ) -> Arc<Self> {
        Arc::new(Self {
            store: services.store.clone(),
            objects: services.objects.clone(),
            clock: services.clock.clone(),
            log: services.log.clone(),
            authorizer: services.authorizer.clone(),
            resolver: services.resolver.clone(),
            backlog: services.backlog.clone(),
            mirrors: mirrors.clone(),
            maintenance: maintenance.clone(),
            reclaimer: reclaimer.clone(),
        })
    }

    /// The caller must be able to read the table too, since the counts tell what it holds.
    pub async fn begin(
        self: &Arc<Self>,
        caller: &Caller,
        name: &TableName,
        dry_run: bool,
    ) -> Result<Erasure> {
        let table = self.resolver.table_to_read(caller, name, crate::Kind::Iceberg).await?;
        self.authorizer.authorize(caller, Action::EraseRows, Resource::Table(&table)).await?;
        if table.state != State::Live {
            return Err(Error::Invalid(format!("Table {name} has no metadata yet")));
        }
        let (current, visited, replaced) = Default::default();
        let receipt =
            ErasureReceipt { dry_run, has_postgres: self.store.is_shared(), ..ErasureReceipt::default() };
        let (parts, caller, began_at) = (self.clone(), caller.clone(), self.clock.now());
        Ok(Erasure { parts, caller, table, began_at, current, visited, replaced, receipt })
    }
}

impl Erasure {
    /// The next table to erase from: the one that was named, and then each copy that the caller may change. Copies are looked
    /// for each time, since one may be made meanwhile.
    pub async fn next(&mut self) -> Result<Option<Lease>> {
        if self.visited.insert(self.table.id) {
            return self.open(self.table.id).await.map(Some);
        }
        while let Some(copy) = self.copies(false).await?.into_iter().find(|it| !self.visited.contains(&it.id))
        {
            self.visited.insert(copy.id);
            self.current = self.subject(&copy).await?;
            match copy.state {
                State::Live => match self.open(copy.id).await {
                    Ok(lease) => return Ok(Some(lease)),
                    Err(error) => self.note_failure(&error),
                },
                State::Dropped => self.leave(LeftKind::Copy, "It is a dropped copy: purge it".into()),
                _ => self
                    .leave(LeftKind::Copy, "It is a copy that is being made: run the erasure again".into()),
            }
        }
        Ok(None)
    }

    /// Rows that wait are committed first, and so are erased like any other.
    async fn open(&mut self, id: Uuid) -> Result<Lease> {
        let Erasures { store, authorizer, resolver, backlog, maintenance, .. } = &*self.parts.clone();
        let record = store
            .read(move |tx| table::by_id(tx, id))
            .await?
            .ok_or_else(|| Error::NoTable(id.to_string()))?;
        self.current = self.subject(&record).await?;
        let as_writable = Table { mirror_of: None, ..record.clone() };
        authorizer.authorize(&self.caller, Action::EraseRows, Resource::Table(&as_writable)).await?;
        let last = store.read(move |tx| channel::last_waiting(tx, id)).await?;
        let table = backlog.flushed(resolver.permit_to_read(&self.caller, record).await?).await?;
        if store.read(move |tx| channel::get(tx, id)).await?.is_some_and(|it| Some(it.committed) < last) {
            let reason = "Rows wait for it that cannot be committed: see `floeberg table show`";
            self.leave(LeftKind::WaitingRows, reason.into());
        }
        Ok(maintenance.for_rewrite(table))
    }

    /// Takes in what became of the table of the last lease.
    pub fn note(&mut self, Outcome { erased, replaced, unreadable, doubtful_rows }: Outcome) {
        self.receipt.tables.push(Erased { table: self.current.clone(), ..erased });
        if let [first, more @ ..] = &unreadable[..] {
            let others =
                if more.is_empty() { String::new() } else { format!(", and so are {} more", more.len()) };
            self.leave(
                LeftKind::UnreadableFiles,
                format!("A file that may hold matches is unchanged{others}: {first}"),
            );
        }
        if doubtful_rows > 0 {
            let reason = format!(
                "In earlier snapshots {doubtful_rows} more of its rows match, by a column that has been renamed since. If they \
                 are meant, erase by its present name"
            );
            self.leave(LeftKind::RenamedColumn, reason);
        }
        if let links @ 1.. = replaced.iter().filter(|it| it.is_link()).count() {
            let reason = format!(
                "The originals of {links} of its linked files hold matches, and lie outside this server"
            );
            self.leave(LeftKind::LinkedFiles, reason);
        }
        self.replaced.push((self.current.clone(), replaced));
    }

    /// Takes in that the copy of the last lease is unchanged.
    pub fn note_failure(&mut self, error: &Error) {
        self.leave(LeftKind::Copy, format!("It is a copy that could not be changed: {error}"));
    }

    /// Empties the restricted mirrors, destroys the keys, and writes the receipt to the change log. `backup` is how long the
    /// continuous backup keeps what is deleted.
    pub async fn conclude(mut self, backup: Option<Duration>) -> Result<ErasureReceipt> {
        self.empty_restricted_mirrors().await?;
        self.look_for_namesakes().await?;
        if !self.receipt.dry_run {
            self.destroy_keys().await?;
        }
        self.receipt.backup_forgets_at_ms = backup.map(|memory| self.parts.clock.after(memory));
        if !self.receipt.dry_run {
            let change = Change::of_table(self.caller.author(), Verb::Erase, &self.table);
            let change = change.with("receipt", self.receipt.clone().without_names());
            self.parts.log.write_one(change, |_| Ok(())).await?;
        }
        Ok(self.receipt)
    }

    /// The condition may mean nothing in what a rule has left, so a mirror is built anew, and its own copies are only named.
    async fn empty_restricted_mirrors(&mut self) -> Result<()> {
        for copy in self.copies(true).await? {
            self.current = self.subject(&copy).await?;
            let id = copy.id;
            let is_emptied = match self.receipt.dry_run {
                true => {
                    copy.mirror_of.is_some()
                        && copy.is_listed()
                        && self.parts.store.read(move |tx| copies::is_restricted(tx, id)).await?
                }
                false => self.parts.mirrors.empty_after_erasure(id, self.began_at).await?,
            };
            if is_emptied {
                self.receipt.rebuilt.push(self.current.clone());
            } else {
                let reason = "It has rows that went through the rule of a mirror, and does not follow this table: it cannot be \
                              searched by this condition, and is named until it is purged. Erase from it by its own columns";
                self.leave(LeftKind::Copy, reason.into());
            }
        }
        Ok(())
    }

    async fn look_for_namesakes(&mut self) -> Result<()> {
        let (bucket, name) = (self.table.bucket.id, self.table.full_name());
        for dropped in
            self.parts.store.scan(move |tx| table::unlisted(tx, bucket, &name, State::Dropped)).await?
        {
            if !self.visited.contains(&dropped.id) {
                self.current = self.subject(&dropped).await?;
                self.leave(
                    LeftKind::DroppedTable,
                    format!("A dropped table had this name: purge it, with --id {}", dropped.id),
                );
            }
        }
        Ok(())
    }

    async fn destroy_keys(&mut self) -> Result<()> {
        let Erasures { store, objects, clock, reclaimer, .. } = &*self.parts.clone();
        reclaimer.reclaim_tables().await?;
        for (table, replaced) in std::mem::take(&mut self.replaced) {
            if let shared @ 1.. = objects.count_shared(replaced).await? {
                let sources = self.sources().await?;
                self.current = table;
                self.leave(
                    LeftKind::SharedFiles,
                    format!("Another table still shares {shared} of its old data files{sources}"),
                );
            }
        }
        self.current = self.subject(&self.table).await?;
        let obstacle = match (objects.destroy_released(clock.now()).await?, store.wipe().await) {
            (false, _) => "A backup is being taken, and holds the keys of the old files".into(),
            (_, Ok(false)) => "A long read keeps the database's log from being emptied".into(),
            (_, Err(cause)) => format!("The database's free pages could not be wiped ({cause})"),
            (true, Ok(true)) => return Ok(()),
        };
        self.leave(LeftKind::Keys, obstacle + ": run the erasure again");
        Ok(())
    }

    /// Words that name the tables which this one was copied from.
    async fn sources(&self) -> Result<String> {
        let id = self.table.id;
        let find = move |tx: &mut Tx| records_of(tx, id, lineage::ancestors, false);
        let mut words = String::new();
        for source in self.parts.store.scan(find).await? {
            let Subject { arn, name } = self.subject(&source).await?;
            words += &format!(". It was copied from {}", name.unwrap_or(arn));
        }
        Ok(words)
    }

    /// The tables that descend from this one, with or without a rule on the way.
    async fn copies(&self, are_restricted: bool) -> Result<Vec<Table>> {
        let id = self.table.id;
        self.parts.store.scan(move |tx| records_of(tx, id, lineage::descendants, are_restricted)).await
    }

    async fn subject(&self, table: &Table) -> Result<Subject> {
        let may_know =
            self.parts.authorizer.may(&self.caller, Action::GetTable, Resource::Table(table)).await?;
        let name = match table.bucket.id == self.table.bucket.id {
            true => table.full_name().to_string(),
            false => format!("{} in {}", table.full_name(), table.bucket.name),
        };
        Ok(Subject { arn: table.arn(), name: may_know.then_some(name) })
    }

    fn leave(&mut self, kind: LeftKind, reason: String) {
        self.receipt.left.push(Left { kind, table: self.current.clone(), reason });
    }
}

/// The records of a table's `kin`, with or without a rule on the way.
fn records_of(tx: &mut Tx, id: Uuid, kin: lineage::Kin, are_restricted: bool) -> Result<Vec<Table>> {
    let ids = kin(tx, id)?.into_iter().filter(|(_, it)| *it == are_restricted);
    ids.filter_map(|(id, _)| table::by_id(tx, id).transpose()).collect()
}
