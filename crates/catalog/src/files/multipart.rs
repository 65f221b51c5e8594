use access::{Action, Permit};
use futures_util::Stream;
use objects::index::Existing;
use objects::multipart::{self, Completion, MAX_PARTS, Part, Upload};
use objects::{Algorithm, Expected, Headers, Object, Piece, Refusal, Staged, index};
use records::audit;
use store::Tx;
use uuid::Uuid;

use super::write::Install;
use super::{ByteRange, CopySource, FileName, Files, MAX_ENTRIES, NewFile, StreamError};
use crate::{Caller, Error, Result};

/// A request to start a multipart upload.
#[derive(Debug, Clone, Default)]
pub struct NewUpload {
    pub headers: Headers,
    pub algorithm: Option<Algorithm>,
    /// Whether the object's checksum is to be one of its parts' checksums. By default it is, if an
    /// algorithm other than CRC64NVME is named.
    pub composite: Option<bool>,
}

/// One part of one upload.
#[derive(Debug, Clone)]
pub struct PartTarget {
    pub file: FileName,
    pub upload: Uuid,
    pub number: u32,
}

impl Files {
    /// Starts a multipart upload.
    pub async fn create_upload(&self, caller: &Caller, file: &FileName, new: NewUpload) -> Result<Upload> {
        let (table, ()) = self.open_file(caller, file, Action::PutTableData, |_, _, _| Ok(())).await?;
        let NewUpload { headers, algorithm, composite } = new;
        let kept = algorithm.unwrap_or(Algorithm::DEFAULT);
        let composes = kept != Algorithm::Crc64Nvme;
        let composite = composite.unwrap_or(composes);
        let possible = if composite { composes } else { kept.combines() };
        if !possible {
            return Err(Error::Invalid(format!("{} does not allow this checksum type", kept.name())));
        }
        let (id, key, created_at) = (Uuid::now_v7(), file.key.clone(), self.clock.now());
        let upload = Upload { id, key, headers, algorithm, composite, created_at };
        let create = move |tx: &mut Tx| {
            if !records::table::hold(tx, table.id)?.exists(tx)? {
                return Err(Error::NoBucket(table.s3_bucket()));
            }
            multipart::create(tx, table.id, &upload)?;
            Ok(upload.clone())
        };
        self.store.write(create).await
    }

    /// Writes a part. The body is not read unless the caller may write and the upload exists.
    pub async fn put_part(
        &self,
        caller: &Caller,
        target: PartTarget,
        mut expected: Expected,
        body: impl Stream<Item = Result<Piece, StreamError>>,
    ) -> Result<Part> {
        let (table, algorithm) = self.open_part(caller, &target).await?;
        expected.algorithms.push(algorithm);
        let (staged, _charge) = self.transfers.stage(&table, body, &expected).await?;
        self.name_part(target, staged).await
    }

    /// Writes a part from a file, or from a range of one.
    pub async fn copy_part(
        &self,
        caller: &Caller,
        source: CopySource,
        range: Option<ByteRange>,
        target: PartTarget,
    ) -> Result<Part> {
        let (table, algorithm) = self.open_part(caller, &target).await?;
        let source = self.open_source(caller, source, range).await?;
        if matches!(range, Some(ByteRange::Span(_, last)) if last >= source.object.size) {
            return Err(Refusal::InvalidRange(source.object.size).into());
        }
        let (staged, _charge) = self.stage_copy(&table, source, Some(algorithm)).await?;
        self.name_part(target, staged).await
    }

    /// Makes the listed parts the file. A resend finds the object that the first request made.
    pub async fn complete_upload(
        &self,
        caller: &Caller,
        file: NewFile,
        id: Uuid,
        completion: &Completion,
    ) -> Result<Object> {
        let look = move |tx: &mut Tx, table, key: &str| {
            Ok((multipart::get(tx, table, key, id)?, Existing::of(tx, table, key)?))
        };
        let (table, (upload, existing)) =
            self.open_file(caller, &file.name, Action::PutTableData, look).await?;
        let (table_id, key) = (table.id, file.name.key.clone());
        let complete = async {
            let upload = upload.ok_or(Refusal::NoSuchUpload)?;
            let parts = self.store.scan(move |tx| multipart::parts(tx, id, 0, MAX_PARTS)).await?;
            let staged = multipart::assemble(&upload, &parts, completion)?;
            self.install(table, existing, Install { file, staged, closes_upload: true }).await
        };
        match complete.await {
            Err(refusal @ Error::File(_)) => {
                let current = self.store.read(move |tx| index::get(tx, table_id, &key)).await?;
                let made = current.filter(|object| object.version == id).ok_or(refusal)?;
                Ok(self.store.settle().await.map(|()| made)?)
            }
            completed => completed,
        }
    }

    /// Ends an upload and drops its parts.
    pub async fn abort_upload(&self, caller: &Caller, file: &FileName, id: Uuid) -> Result<()> {
        self.open_upload(caller, file, id).await?;
        let now = self.clock.now();
        let closed = self.store.write(move |tx| multipart::close(tx, id, now)).await?;
        if closed { Ok(()) } else { Err(Refusal::NoSuchUpload.into()) }
    }

    /// An upload, up to `limit` of its parts from the first above `after`, and whether more follow.
    pub async fn list_parts(
        &self,
        caller: &Caller,
        file: &FileName,
        id: Uuid,
        after: u32,
        limit: usize,
    ) -> Result<(Upload, Vec<Part>, bool)> {
        let (_, upload) = audit::as_read(self.open_upload(caller, file, id)).await?;
        let limit = limit.min(MAX_ENTRIES);
        let parts = self.store.scan(move |tx| multipart::parts(tx, id, after, limit as u32 + 1)).await?;
        let (parts, more) = cut(parts, limit);
        Ok((upload, parts, more))
    }

    /// Up to `limit` of a bucket's uploads from the first after a key and id, and whether more follow.
    pub async fn list_uploads(
        &self,
        caller: &Caller,
        bucket: &str,
        prefix: String,
        after: (String, Uuid),
        limit: usize,
    ) -> Result<(Vec<Upload>, bool)> {
        let (table, ()) =
            audit::as_read(self.open_bucket(caller, bucket, Action::PutTableData, |_, _| Ok(()))).await?;
        let limit = limit.min(MAX_ENTRIES);
        let list = move |tx: &mut Tx| multipart::list(tx, table.id, &prefix, (&after.0, after.1), limit + 1);
        Ok(cut(self.store.scan(list).await?, limit))
    }

    async fn open_upload(&self, caller: &Caller, file: &FileName, id: Uuid) -> Result<(Permit, Upload)> {
        let look = move |tx: &mut Tx, table, key: &str| {
            Ok(multipart::get(tx, table, key, id)?.ok_or(Refusal::NoSuchUpload)?)
        };
        self.open_file(caller, file, Action::PutTableData, look).await
    }

    /// Returns the table, and the algorithm of the checksum that the part must have.
    async fn open_part(&self, caller: &Caller, target: &PartTarget) -> Result<(Permit, Algorithm)> {
        if !(1..=MAX_PARTS).contains(&target.number) {
            return Err(Error::Invalid(format!("A part number must be from 1 to {MAX_PARTS}")));
        }
        let (table, upload) = self.open_upload(caller, &target.file, target.upload).await?;
        self.writers.note_upload(table.id);
        Ok((table, upload.kept_algorithm()))
    }

    async fn name_part(&self, PartTarget { upload, number, .. }: PartTarget, staged: Staged) -> Result<Part> {
        let now = self.clock.now();
        Ok(self.store.write(move |tx| multipart::put_part(tx, upload, number, &staged, now)).await?)
    }
}

/// The first `limit` items, and whether a further page would bring more.
fn cut<T>(mut items: Vec<T>, limit: usize) -> (Vec<T>, bool) {
    let more = limit > 0 && items.len() > limit;
    items.truncate(limit);
    (items, more)
}
