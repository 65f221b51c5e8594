//! The server's side of a one-off backup.

use std::collections::HashSet;
use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use objects::backup as blobs;
use store::{Cell, Tx, dump};
use uuid::Uuid;

use super::frames::{self, Kind};
use super::spool::stream_read;
use crate::format::{Keys, STORED_BLOBS, names};
use crate::{Chunks, Error, Fault, Guards, Problems, Result, copy, fault, millis, now, snapshot};

/// How long reclaim waits for a backup that has stopped renewing its hold.
const HOLD_TIME: Duration = Duration::from_secs(600);

/// Gives out snapshots and blobs. The caller has authorised the request.
pub struct Provider {
    pub(crate) guards: Guards,
    pub(crate) keys: Arc<Keys>,
    pub(crate) scratch: PathBuf,
}

impl Provider {
    /// Suspends the freeing of blobs for the backup `id`, renews that, or ends it.
    pub async fn hold(&self, id: Uuid, held: bool) -> Result<()> {
        let until = if held { now() + millis(HOLD_TIME) } else { 0 };
        Ok(self.guards.gated_store().write(move |tx| blobs::hold_blobs(tx, id, until, now())).await?)
    }

    /// The encrypted files of a snapshot of every record, and the list of the blobs that it needs.
    pub fn snapshot(&self) -> Chunks {
        let keys = self.keys.clone();
        stream_read(self.guards.store.clone(), self.scratch.clone(), move |tx, out| {
            let time = now();
            frames::write(out, Kind::Owner, blobs::lineage(tx)?.as_bytes())?;
            let mut encoded = snapshot::encode_all(tx, &keys, &HashSet::new(), &mut |name, bytes| {
                write_file(out, &name, &bytes)
            })?;
            for page in encoded.blobs.chunks(4096) {
                let entry = |id: Uuid| {
                    [&id.as_bytes()[..], &encoded.lengths.get(&id).unwrap_or(&0).to_be_bytes()].concat()
                };
                frames::write(
                    out,
                    Kind::Blobs,
                    &page.iter().flat_map(|blob| entry(blob.id)).collect::<Vec<_>>(),
                )?;
            }
            frames::write(
                out,
                Kind::Problems,
                &serde_json::to_vec(&encoded.problems).map_err(std::io::Error::from)?,
            )?;
            let (name, bytes) = keys.file()?;
            write_file(out, &name, &bytes)?;
            let name = names::one_off(time);
            encoded.point.time = time;
            write_file(out, &name, &encoded.seal(&keys, &name)?)?;
            Ok(frames::write(out, Kind::End, b"")?)
        })
    }

    /// A blob's stored bytes, and then whether they were authentic.
    pub async fn blob(&self, id: Uuid) -> Result<Chunks> {
        let blob = self.guards.store.read(move |tx| blobs::stored_blob(tx, id)).await?;
        let blob = blob.ok_or_else(|| {
            Error::Refused(format!("blob {id} was freed, so the backup must be made again"))
        })?;
        let opened = async {
            copy::authenticated(&self.keys, &blob, copy::read_stored(&self.guards.storage, id).await?.1)
        };
        let chunks = opened.await.unwrap_or_else(|error| stream::iter([Err(error)]).boxed());
        let frame = |chunk: Result<bytes::Bytes>| match chunk {
            Ok(bytes) => Ok(frames::encode(Kind::Bytes, &bytes)),
            Err(error) => Ok(frames::encode(Kind::Problems, error.into_problem()?.as_bytes())),
        };
        Ok(chunks.map(frame).chain(stream::iter([Ok(frames::encode(Kind::End, b""))])).boxed())
    }

    /// The files that these blobs belong to.
    pub async fn name(&self, problems: Problems) -> Result<Vec<Fault>> {
        self.guards.store.scan(move |tx| fault::name(tx, &problems)).await
    }

    /// A snapshot in format 1, which is not encrypted, for the command line of an earlier release.
    pub fn plain_records(&self) -> Chunks {
        stream_read(self.guards.store.clone(), self.scratch.clone(), |tx: &mut Tx, out| {
            let mut out = dump::Writer::new(out)?;
            dump::save(tx, &mut out)?;
            out.section(STORED_BLOBS)?;
            snapshot::for_each_blob(tx, blobs::stored_blobs, |blob| {
                Ok(out.row(&[blob.id.into(), Cell::Bytes(blob.wrapped_key)])?)
            })?;
            Ok(out.finish()?)
        })
    }

    /// The length and the stored bytes of a blob, for the same.
    pub async fn plain_blob(&self, id: Uuid) -> Result<(u64, Chunks)> {
        copy::read_stored(&self.guards.storage, id).await
    }
}

fn write_file(out: &mut dyn Write, name: &str, bytes: &[u8]) -> Result<()> {
    frames::write(out, Kind::Name, name.as_bytes())?;
    Ok(frames::write(out, Kind::Bytes, bytes)?)
}
