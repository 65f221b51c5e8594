use access::{Action, Permit};
use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use objects::index::Existing;
use objects::{Algorithm, Expected, Headers, Object, Piece, Refusal, Staged, index, multipart};
use store::Tx;

use super::guard::{self, Retries};
use super::{ByteRange, Conditions, Download, FileName, Files, Selection, StreamError};
use crate::quotas::Charge;
use crate::{Caller, Error, Result, State};

/// A request to write a file.
#[derive(Debug, Clone)]
pub struct NewFile {
    pub name: FileName,
    /// What must hold of whatever the key holds now.
    pub conditions: Conditions,
}

/// The file that a copy reads.
#[derive(Debug, Clone)]
pub struct CopySource {
    pub name: FileName,
    pub conditions: Conditions,
}

/// Bytes that are ready, and the key that is to name them.
#[derive(Clone)]
pub(super) struct Install {
    pub(super) file: NewFile,
    pub(super) staged: Staged,
    /// Whether this completes the upload whose id is the staged version.
    pub(super) closes_upload: bool,
}

impl Files {
    /// Writes a file. The body is not read unless the caller may write and the conditions hold.
    pub async fn put_file(
        &self,
        caller: &Caller,
        file: NewFile,
        headers: Headers,
        expected: &Expected,
        body: impl Stream<Item = Result<Piece, StreamError>>,
    ) -> Result<Object> {
        let (table, existing) = self.open_target(caller, &file).await?;
        let (mut staged, _charge) = self.transfers.stage(&table, body, expected).await?;
        staged.headers = headers;
        self.install(table, existing, Install { file, staged, closes_upload: false }).await
    }

    /// Copies a file, with `headers` in place of its own if they are given. The two share their bytes,
    /// unless `algorithm` asks for a checksum that the source lacks, or the source is a link.
    pub async fn copy_file(
        &self,
        caller: &Caller,
        source: CopySource,
        file: NewFile,
        headers: Option<Headers>,
        algorithm: Option<Algorithm>,
    ) -> Result<Object> {
        let (table, existing) = self.open_target(caller, &file).await?;
        let source = self.open_source(caller, source, None).await?;
        let original = source.object.clone();
        let lacking =
            algorithm.filter(|wanted| original.checksum.as_ref().is_none_or(|it| it.algorithm != *wanted));
        let (mut staged, _charge) = if lacking.is_some() || original.is_link() {
            self.stage_copy(&table, source, lacking).await?
        } else {
            let shared = original.copy();
            let charge = self.transfers.charge(&table, shared.stored_size()).await?;
            (shared, charge)
        };
        staged.headers = headers.unwrap_or(original.headers);
        self.install(table, existing, Install { file, staged, closes_upload: false }).await
    }

    pub(super) async fn open_source(
        &self,
        caller: &Caller,
        CopySource { name, conditions }: CopySource,
        range: Option<ByteRange>,
    ) -> Result<Download> {
        let download =
            self.read_file(caller, &name, &Selection { conditions, range, if_range: None }).await?;
        let unchanged = Refusal::PreconditionFailed("If-None-Match or If-Modified-Since of the source");
        if download.bytes.is_some() { Ok(download) } else { Err(unchanged.into()) }
    }

    pub(super) async fn stage_copy(
        &self,
        table: &Permit,
        Download { object, range, bytes }: Download,
        algorithm: Option<Algorithm>,
    ) -> Result<(Staged, Charge)> {
        let length = Some(range.map_or(object.size, |range| range.end - range.start));
        let expected = Expected { length, algorithms: Vec::from_iter(algorithm), ..Expected::default() };
        self.transfers.stage(table, stream::iter(bytes).flatten().map_ok(Piece::Data), &expected).await
    }

    async fn open_target(&self, caller: &Caller, file: &NewFile) -> Result<(Permit, Existing)> {
        let (table, existing) = self
            .open_file(caller, &file.name, Action::PutTableData, |tx, id, key| Ok(Existing::of(tx, id, key)?))
            .await?;
        self.formats.of(&table).check_write(&table, &file.name.key)?;
        file.conditions.check_write(&file.name.key, existing.current.as_ref())?;
        Ok((table, existing))
    }

    /// The one way in which S3 names bytes. `existing` was read together with `table`.
    pub(super) async fn install(
        &self,
        table: Permit,
        mut existing: Existing,
        install: Install,
    ) -> Result<Object> {
        let mut retries = Retries::new(table);
        loop {
            let tried = self.try_install(&retries.table, existing, install.clone()).await;
            if let Some(object) = retries.settle(&self.guard, tried).await? {
                if install.file.name.key.contains(".metadata.json") {
                    self.metrics.metadata_uploads.inc();
                }
                self.writers.note_upload(retries.table.id);
                return Ok(object);
            }
            let (id, key) = (retries.table.id, install.file.name.key.clone());
            existing = self.store.read(move |tx| Existing::of(tx, id, &key)).await?;
        }
    }

    async fn try_install(&self, table: &Permit, existing: Existing, mut install: Install) -> Result<Object> {
        self.formats.of(table).check_write(table, &install.file.name.key)?;
        install.file.conditions.check_write(&install.file.name.key, existing.current.as_ref())?;
        if let Some(previous) = existing.current.as_ref().or(existing.trashed.as_ref()) {
            self.check_overwrite(table, previous, &mut install).await?;
        }
        let (exact, table, now) =
            (self.formats.of(table).writable_keys_vary(), table.clone(), self.clock.now());
        let apply = move |tx: &mut Tx| {
            if !exact && existing.current.is_none() && existing.trashed.is_none() {
                return install.create(tx, &table, now);
            }
            let stands = guard::lock_table(tx, &table)?;
            if exact && !stands {
                return Err(Error::stale(&table));
            }
            install.apply(tx, &table, stands, &existing, now)
        };
        self.store.write(apply).await
    }

    /// A live file, or any file that an undrop may need, takes only the bytes that it has, and keeps
    /// its headers. That lets a client resend an upload whose reply it lost.
    async fn check_overwrite(&self, table: &Permit, previous: &Object, install: &mut Install) -> Result<()> {
        let key = &install.file.name.key;
        let refusal = if table.state == State::Dropped {
            Error::Denied(format!("{key} belongs to a dropped table and cannot be overwritten"))
        } else if self.guard.is_protected(table, key).await? {
            guard::refuse_live(key, "overwritten")
        } else {
            return Ok(());
        };
        if !Box::pin(self.objects.same_bytes(previous, &install.staged)).await? {
            self.metrics.live_refusals.inc();
            return Err(refusal);
        }
        install.staged.headers = previous.headers.clone();
        Ok(())
    }
}

impl Install {
    /// A key that never held anything is free in every version of the table, so this needs no lock on its row. The
    /// trash is looked at last, when no other write of the key can get in between.
    fn create(&self, tx: &mut Tx, table: &Permit, now: i64) -> Result<Object> {
        let (key, held) = (&self.file.name.key, records::table::hold(tx, table.id)?);
        self.close_upload(tx, now)?;
        let creation = index::send_create(tx, table.id, key, &self.staged, now)?;
        let trashed = index::ask_trashed(tx, table.id, key)?;
        if !held.exists(tx)? {
            return Err(Error::NoBucket(table.s3_bucket()));
        }
        let object = creation.wait(tx, || Error::stale(table))?;
        if trashed.one(tx)?.is_none() { Ok(object) } else { Err(Error::stale(table)) }
    }

    fn close_upload(&self, tx: &mut Tx, now: i64) -> Result<()> {
        if self.closes_upload && !multipart::close(tx, self.staged.version, now)? {
            return Err(Refusal::NoSuchUpload.into());
        }
        Ok(())
    }

    /// `stands` says whether `table`, which is locked, is still the current version.
    fn apply(
        &self,
        tx: &mut Tx,
        table: &Permit,
        stands: bool,
        judged: &Existing,
        now: i64,
    ) -> Result<Object> {
        let key = &self.file.name.key;
        self.close_upload(tx, now)?;
        let current = index::lock(tx, table.id, key)?;
        let still_valid = match (&judged.current, &judged.trashed) {
            (Some(_), _) => stands && current.is_some(),
            (None, Some(_)) => stands,
            (None, None) => current.is_none() && index::trashed(tx, table.id, key)?.is_none(),
        };
        if !still_valid {
            return Err(Error::stale(table));
        }
        self.file.conditions.check_write(key, current.as_ref())?;
        if current.is_some() {
            index::trash(tx, table.id, key, now)?;
        }
        index::send_create(tx, table.id, key, &self.staged, now)?.wait(tx, || Error::stale(table))
    }
}
