//! A job reads and writes the files of its table.

use std::ops::Range;
use std::time::Duration;

use bytes::Bytes;
use futures_util::{Stream, TryStreamExt};
use objects::index::{self, Due};
use objects::{Object, UNREAD};
use store::Tx;

use super::{Lease, MaintenanceQueue};
use crate::{Error, Result};

/// How long a job's file may go uncommitted. Reclaim then takes it, so a killed job leaves nothing behind.
const SCRATCH_LIFETIME: Duration = Duration::from_secs(24 * 3600);

impl Lease {
    /// The object under a key. One in the trash counts: a delete may have raced the commit that named it.
    pub async fn open(&self, key: String) -> Result<Option<Object>> {
        let table = self.table;
        let held = move |tx: &mut Tx| index::held(tx, table, std::slice::from_ref(&key));
        match self.maintenance.store.read(held).await?.pop().flatten() {
            None if self.is_overtaken().await? => Err(Error::stale(&self.permit)),
            found => Ok(found),
        }
    }

    /// A range of an object, clipped to its size.
    pub async fn read(&self, object: &Object, range: Range<u64>) -> Result<Bytes> {
        let length = range.end.min(object.size).saturating_sub(range.start);
        let mut bytes = Vec::with_capacity(usize::try_from(length).unwrap_or_default());
        let mut chunks = self.maintenance.objects.read(object, range);
        while let Some(chunk) = chunks.try_next().await? {
            bytes.extend_from_slice(&chunk);
        }
        Ok(bytes.into())
    }

    /// Writes a new file. It lasts only if a commit under this lease names it.
    pub async fn write(
        &self,
        key: String,
        body: impl Stream<Item = Result<Bytes, objects::Error>>,
    ) -> Result<Object> {
        let staged = self.maintenance.objects.stage_paced(body).await?;
        let (at, now) = (self.maintenance.clock.after(SCRATCH_LIFETIME), self.now());
        let due = Due { table: self.table, key, version: staged.version, at };
        self.scratch.lock().insert(due.key.clone(), due.clone());
        let keep = self.keep();
        let name = move |tx: &mut Tx| {
            let Due { table, key, .. } = &due;
            keep(tx)?;
            let creation = index::send_create(tx, *table, key, &staged, now)?;
            let object = creation.wait(tx, || Error::Exists(format!("The file {key} exists already")))?;
            index::expire_at(tx, *table, key, at)?;
            Ok(object)
        };
        self.maintenance.store.write(name).await
    }

    /// What makes files that were written under this lease last, in the transaction of the swap that names them.
    pub(super) fn keeper(&self, keys: &[String]) -> Result<impl Fn(&mut Tx) -> Result<()> + use<>> {
        let lost =
            |key: &str| Error::Unavailable(format!("The new file {key} was deleted before its commit"));
        let files = keys.iter().map(|key| self.scratch.lock().get(key).cloned().ok_or_else(|| lost(key)));
        let (files, table): (Vec<Due>, _) = (files.collect::<Result<_>>()?, self.table);
        Ok(move |tx: &mut Tx| {
            let locked = index::lock_all(tx, table, files.iter().map(|file| file.key.as_str()))?;
            for (Due { key, version, .. }, found) in files.iter().zip(locked) {
                found.filter(|file| file.version == *version).ok_or_else(|| lost(key))?;
                index::keep(tx, table, key)?;
            }
            Ok(())
        })
    }

    /// Deletes those of the files written under this lease that `unwanted` picks, and frees their space.
    /// A commit takes the expiry off its files, so they stay even if its outcome is not known here.
    pub async fn discard(&self, unwanted: impl Fn(&str) -> bool) -> Result<()> {
        let files: Vec<Due> = self.scratch.lock().extract_if(|key, _| unwanted(key)).map(|it| it.1).collect();
        if files.is_empty() {
            return Ok(());
        }
        let remove = move |tx: &mut Tx| {
            files.iter().try_for_each(|due| index::remove_expired(tx, due, UNREAD).map(drop))
        };
        self.maintenance.store.write(remove).await?;
        Ok(self.maintenance.objects.reclaim_unread(self.now()).await?)
    }

    /// The bytes that jobs may still write, if there is a limit. They leave writers the disk's reserve, and as much again.
    pub async fn room(&self) -> Result<Option<u64>> {
        let MaintenanceQueue { store, objects, quotas, .. } = &*self.maintenance;
        let on_disk =
            objects.storage_disk().map(|disk| disk.free.saturating_sub(disk.reserve.saturating_mul(2)));
        let id = self.table;
        let in_quota = match store.read(move |tx| records::table::by_id(tx, id)).await? {
            Some(table) => quotas.room(table.bucket.id).await?,
            None => None,
        };
        Ok(on_disk.into_iter().chain(in_quota).min())
    }
}
